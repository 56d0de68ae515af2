"""The seeds that the combination tests play.

To try others: COMBINATION_SEEDS=1000-1200 make e2e ARGS=crawl_pipeline_tests/combinations
"""

import os

import pytest


def seeds(count, also=(), known_failures=None):
    """`also` has seeds with rare cases. `known_failures` has the reason for each that must fail.

    Both always run.
    """
    first, end = map(int, os.environ.get("COMBINATION_SEEDS", f"0-{count}").split("-"))
    marks = {seed: [] for seed in (*range(first, end), *also)}
    for seed, reason in (known_failures or {}).items():
        marks[seed] = [pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)]
    return pytest.mark.parametrize("seed", [pytest.param(s, marks=m) for s, m in marks.items()])
