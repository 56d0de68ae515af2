"""The seeds of the quick and the long profile.

To try others: COMBINATION_SEEDS=1000-1200 pytest crawl_pipeline_tests/combinations -m e2e
"""

import os

import pytest


def seeds(quick, long):
    """Run a test for `quick` seeds in `make test`, and for `long` more in `make e2e`."""
    first, end = map(int, os.environ.get("COMBINATION_SEEDS", f"{quick}-{quick + long}").split("-"))
    slow = [pytest.param(seed, marks=pytest.mark.e2e) for seed in range(first, end)]
    return pytest.mark.parametrize("seed", [*range(quick), *slow])
