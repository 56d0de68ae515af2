"""A tick, free of Dagster. Start at `run.py`."""
