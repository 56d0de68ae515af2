"""What a run gathers on its way, for its report. What it decided is in its plan."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from crawl_pipeline.support.errors import plain_cause

if TYPE_CHECKING:
    from crawl_pipeline.features.protocol import Feature


@dataclass
class Findings:
    """Each step of a run, and each feature, adds to this."""

    # A tick prints these, and so does `status`.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # These fail the run, after everything else has been sent.
    errors: list[str] = field(default_factory=list)
    # For each of the features' checks, what is wrong and what to do, or None if it passed.
    checks: dict[str, str | None] = field(default_factory=dict)
    # Further keys for the report's JSON.
    sections: dict[str, Any] = field(default_factory=dict)
    skipped_live_articles: int = 0
    # How long each step took.
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def isolating(self, feature: "Feature") -> Iterator[None]:
        """An optional feature never stops the crawl: its failure warns, and fails its checks."""
        try:
            yield
        except Exception as error:
            cause = plain_cause(error)
            self.warnings.append(
                f"{feature.title} failed, so this tick goes on without it: {cause}"
            )
            self.checks |= dict.fromkeys(feature.checks, self.warnings[-1])
