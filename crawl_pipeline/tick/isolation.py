"""An optional feature never stops the crawl."""

from collections.abc import Iterator
from contextlib import contextmanager

from crawl_pipeline.features.protocol import Feature, RunContext
from crawl_pipeline.support.errors import ExpectedError


@contextmanager
def isolated(feature: Feature, run: RunContext) -> Iterator[None]:
    """Turn any failure of the feature into a warning, and fail its checks."""
    try:
        yield
    except Exception as error:
        # Only our own errors are known to hold no secret.
        cause = error if isinstance(error, ExpectedError) else type(error).__name__
        message = f"{feature.title} failed, so this tick goes on without it: {cause}"
        run.warnings.append(message)
        run.checks |= dict.fromkeys(feature.checks, message)
