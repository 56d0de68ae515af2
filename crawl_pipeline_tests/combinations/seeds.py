"""The seeds of the quick and the long profile.

To try others: COMBINATION_SEEDS=1000-1200 pytest crawl_pipeline_tests/combinations -m e2e
"""

import os

import pytest


def seeds(quick, long, known_failures=None):
    """Run a test for `quick` seeds in `make test`, and for `long` more in `make e2e`.

    `known_failures` has the reason for each seed that must fail. These run in `make e2e` too.
    """
    first, end = map(int, os.environ.get("COMBINATION_SEEDS", f"{quick}-{quick + long}").split("-"))
    slow = {seed: [pytest.mark.e2e] for seed in range(first, end)}
    for seed, reason in (known_failures or {}).items():
        failure = pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)
        slow[seed] = [pytest.mark.e2e, failure]
    marked = [pytest.param(seed, marks=marks) for seed, marks in slow.items()]
    return pytest.mark.parametrize("seed", [*range(quick), *marked])
