"""An optional feature never stops the crawl."""

from collections.abc import Iterator
from contextlib import contextmanager

from crawl_pipeline.features.protocol import Feature, RunContext
from crawl_pipeline.support.errors import plain_cause


@contextmanager
def isolated(feature: Feature, run: RunContext) -> Iterator[None]:
    """Turn any failure of the feature into a warning, and fail its checks."""
    try:
        yield
    except Exception as error:
        message = f"{feature.title} failed, so this tick goes on without it: {plain_cause(error)}"
        run.warnings.append(message)
        run.checks |= dict.fromkeys(feature.checks, message)
