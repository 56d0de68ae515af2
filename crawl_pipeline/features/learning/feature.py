"""Learning's part in a tick: it proposes an interval for each page."""

from collections.abc import Mapping
from typing import Any

from crawl_pipeline.features.learning.budget import Budget
from crawl_pipeline.features.learning.intervals import read_estimates
from crawl_pipeline.features.learning.settings import LearningSettings
from crawl_pipeline.features.protocol import DeclaredCheck, RunAccess, RunKind
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.support.clock import DAY_MS, minutes_to_ms, parse_time
from crawl_pipeline.support.errors import ServiceError

_CHECKS = {
    "within_budget": DeclaredCheck(
        ("pages",),
        "Fails if today's page jobs are 3% over the budget, or the budget cannot be met.",
    ),
    "pages_yield": DeclaredCheck(
        ("pages",),
        "Fails if over 5% of pages have a problem, or events stop although jobs are sent.",
    ),
}


class Learning:
    title = "Learning"
    checks = _CHECKS

    def __init__(self, settings: LearningSettings) -> None:
        self._settings = settings
        self._budgets: dict[tuple[Planner, int], Budget] = {}
        shortest, longest = settings.floor_minutes, settings.ceiling_minutes
        self.bounds_ms = minutes_to_ms(shortest), minutes_to_ms(longest)

    def warnings(self, pages: Planner, now_ms: int) -> list[str]:
        warning = self._budget(pages, now_ms).warning
        return [warning] if warning else []

    def mean_interval_ms(self, pages: Planner, now_ms: int) -> int:
        return self._budget(pages, now_ms).even_interval_ms

    def propose_intervals(
        self, pages: Planner, now_ms: int, min_mean_ms: int, run: RunAccess | None
    ) -> list[int]:
        budget = self._budget(pages, now_ms).lowered(min_mean_ms)
        if run is None:
            return budget.even_intervals(now_ms)
        try:
            estimates = read_estimates(budget, pages.items, run.store, now_ms)
        except ServiceError as error:
            fault = (
                f"Every page has the even interval, since what was learnt cannot be read: {error}"
            )
            run.findings.warnings.append(fault)
            run.findings.checks["pages_yield"] = fault
            return budget.even_intervals(now_ms)
        run.findings.warnings += estimates.warnings()
        run.findings.checks["pages_yield"] = estimates.yield_fault()
        return estimates.intervals_ms(now_ms)

    def read_figures(
        self, figures: Mapping[str, Any], kind: RunKind, pages: Planner, run: RunAccess
    ) -> None:
        budget = self._budget(pages, now_ms := run.clock())
        if today := figures["today"]:
            counted_from_ms = parse_time(today["counted_from"])
            problem = budget.overspend(today["by_queue"]["pages"], counted_from_ms, now_ms)
        else:
            problem = "The budget cannot be checked, since the ledger cannot be read."
        if problem:
            run.findings.warnings.append(problem)
        run.findings.checks["within_budget"] = (
            " ".join(filter(None, [problem, budget.warning])) or None
        )

    def _budget(self, pages: Planner, now_ms: int) -> Budget:
        if (key := (pages, now_ms // DAY_MS)) not in self._budgets:
            self._budgets = {key: Budget(pages, self._settings, now_ms)}
        return self._budgets[key]
