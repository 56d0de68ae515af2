"""Python runs this in each program that a test starts, as conftest.py puts it on PYTHONPATH."""

import atexit
import gc

# Scanning Dagster's modules for garbage, on import and on exit, is a third of a short program.
gc.set_threshold(100_000)
atexit.register(gc.freeze)
