"""Pausing the garbage collector.

This affects the whole process, so the library's public functions never do it.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Turn the collector off within the block.

    Building millions of objects takes three times as long if the collector keeps scanning them.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
