"""What a run was asked to do, and so what kind of run it is."""

import math
from dataclasses import dataclass

from crawl_pipeline.features.protocol import RunKind
from crawl_pipeline.planning.selection import EVERYTHING, Selection


@dataclass(frozen=True)
class RunOptions:
    selection: Selection = EVERYTHING
    dry_run: bool = False
    force: bool = False
    is_backfill: bool = False
    # A backfill sends what has not been sent since this time.
    backfill_cutoff_ms: float | None = None
    adopt: bool = False
    discard_copy: bool = False
    may_call_services: bool = True

    @property
    def kind(self) -> RunKind:
        """The kind in the ledger and the metrics. A dry run has the kind that a real one would."""
        if self.is_backfill:
            return "backfill"
        if self.force or self.selection != EVERYTHING:
            return "manual"
        return "scheduled"

    @property
    def label(self) -> str:
        """The kind in the UI's list of runs, which draws finer distinctions than `kind`."""
        if self.dry_run:
            return "dry run"
        if self.kind != "manual":
            return "backfill" if self.is_backfill else "tick"
        if not self.force:
            return "filtered"
        return "forced" if self.selection == EVERYTHING else "forced, filtered"

    @property
    def is_real_tick(self) -> bool:
        """Whether it is a run such as the schedule starts: not forced, filtered or dry."""
        return self.kind == "scheduled" and not self.dry_run

    @property
    def covers_everything(self) -> bool:
        """Whether it looks at the whole list, forced or not. Only such a run counts for health."""
        return self.selection == EVERYTHING and not self.is_backfill

    @property
    def is_resend(self) -> bool:
        return self.resend_before_ms is not None

    @property
    def resend_before_ms(self) -> float | None:
        """If set, the run ignores intervals, and sends all that was not sent since then."""
        return math.inf if self.force else self.backfill_cutoff_ms


# The options with which `status`, `explain` and `doctor` ask what a tick would do now. They read
# the store, and call no other service.
LOOK_ONLY = RunOptions(dry_run=True, may_call_services=False)
