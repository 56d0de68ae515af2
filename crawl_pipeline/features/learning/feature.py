"""Learning's part in a tick: it proposes an interval for each page.

The modules that need numpy are imported only where they are used, as most set-ups never learn.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from crawl_pipeline.contracts.items import Item
from crawl_pipeline.features.learning.settings import LearningSettings
from crawl_pipeline.features.protocol import (
    DeclaredCheck,
    DoctorContext,
    Feature,
    RunContext,
    RunKind,
    Subscription,
)
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.support.checks import Check, guarded, ok, skipped, warning
from crawl_pipeline.support.clock import DAY_MS, duration, minutes_to_ms, parse_time
from crawl_pipeline.support.errors import ServiceError

if TYPE_CHECKING:
    from crawl_pipeline.features.learning.budget import Budget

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
_UNUSED_BUDGET = (
    "PAGE_JOBS_PER_DAY does nothing with fixed intervals. To limit the spend, set "
    "MAX_JOBS_PER_DAY. To share out a budget, set PAGE_INTERVALS=learnt."
)


class Learning(Feature):
    title = "Learning"

    def __init__(self, settings: LearningSettings) -> None:
        self._settings = settings
        self._is_learnt = settings.page_intervals == "learnt"
        self._budgets: dict[tuple[Planner, int], Budget] = {}
        self._min_mean_ms = 0
        if self._is_learnt:
            self.checks = _CHECKS
            bounds = settings.floor_minutes, settings.ceiling_minutes
            self.proposal_bounds_ms = minutes_to_ms(bounds[0]), minutes_to_ms(bounds[1])

    def warnings(self, pages: Planner, now_ms: int) -> list[str]:
        if not self._is_learnt:
            return [_UNUSED_BUDGET] if self._settings.page_jobs_per_day else []
        return list(filter(None, [self._budget(pages, now_ms).warning]))

    def mean_interval_ms(self, pages: Planner, now_ms: int) -> int:
        return self._budget(pages, now_ms).even_interval_ms

    def propose_intervals(
        self, pages: Planner, now_ms: int, min_mean_ms: int, run: RunContext | None
    ) -> list[int]:
        from crawl_pipeline.features.learning.intervals import read_estimates

        self._min_mean_ms = min_mean_ms
        budget = self._budget(pages, now_ms).lowered(min_mean_ms)
        if run is None:
            return budget.even_intervals(now_ms)
        try:
            estimates = read_estimates(budget, pages.items, run.store, now_ms)
        except ServiceError as error:
            fault = (
                f"Every page has the even interval, since what was learnt cannot be read: {error}"
            )
            run.warnings.append(fault)
            run.checks["pages_yield"] = fault
            return budget.even_intervals(now_ms)
        run.warnings += estimates.warnings()
        run.checks["pages_yield"] = estimates.yield_fault()
        return estimates.intervals_ms(now_ms)

    def read_report(
        self, report: Mapping[str, Any], kind: RunKind, pages: Planner, run: RunContext
    ) -> None:
        if not self._is_learnt:
            return
        budget = self._budget(pages, now_ms := run.clock())
        if today := report["today"]:
            counted_from_ms = parse_time(today["counted_from"])
            problem = budget.overspend(today["by_queue"]["pages"], counted_from_ms, now_ms)
        else:
            problem = "The budget cannot be checked, since the ledger cannot be read."
        run.warnings += filter(None, [problem])
        run.checks["within_budget"] = " ".join(filter(None, [problem, budget.warning])) or None

    def forecast_caveat(self, pages: Planner, now_ms: int) -> str | None:
        if not self._is_learnt:
            return None
        return (
            "What was learnt is not read, so pages have the even interval of "
            f"{duration(self.mean_interval_ms(pages, now_ms))}. --replay shows what learning gains."
        )

    def explain(self, entry: dict[str, Any], item: Item, pages: Planner, run: RunContext) -> None:
        from crawl_pipeline.features.learning.explanation import explain_page

        if applies := entry["set_by"] == "proposal":
            entry["set_by"] = "learnt"
        # A Redis ACL may allow only the keys that a tick with fixed intervals needs.
        with suppress(ServiceError):
            now_ms, settings = run.clock(), self._settings
            if found := explain_page(item, pages, run.store, settings, now_ms, self._min_mean_ms):
                entry["learning"] = found
                if applies:
                    minutes = found["learnt_interval_minutes"]
                    entry["interval_minutes"] = found["interval_minutes"] = minutes

    def explain_fields(self, entry: Mapping[str, Any], ascii_only: bool) -> dict[str, str]:
        from crawl_pipeline.features.learning.explanation import explanation_fields

        fields = explanation_fields(entry["learning"], ascii_only) if "learning" in entry else {}
        if entry["set_by"] == "learnt":
            minutes = round(entry["interval_minutes"], 2)
            fields["Interval"] = f"{minutes:g} minutes, set by PAGE_INTERVALS=learnt"
        return fields

    def redis_keys(self) -> Mapping[str, Sequence[str]]:
        if not self._is_learnt and not self._settings.discoveries_subscription:
            return {}
        keys = ["page:links:*", "page:rates:*", "crawl-pipeline:learning"]
        return {"redis.learning_rights": [*keys, "crawl-pipeline:learning-lease"]}

    def subscriptions(self, project: str | None) -> list[Subscription]:
        remedy = (
            "Set DISCOVERIES_SUBSCRIPTION to a pull subscription of its own on the workers' topic "
            "article-discoveries."
        )
        path = self._settings.discoveries_path(project)
        return [Subscription("pubsub.discoveries", path, remedy)] if path else []

    def doctor(self, found: DoctorContext) -> Iterator[Check]:
        if self._is_learnt:
            yield from guarded("budget", self._check_budget(found))
        elif self._settings.page_jobs_per_day:
            yield warning("budget", _UNUSED_BUDGET)
        # If learning is in use, the check of its Redis keys reports a denied read.
        with suppress(ServiceError):
            yield from self._check_yields(found)

    def _check_yields(self, found: DoctorContext) -> Iterator[Check]:
        from crawl_pipeline.features.learning.summary import read_event_span
        from crawl_pipeline.features.learning.yields import problems_warning, yields_report

        if found.store and found.pages and read_event_span(found.store):
            report = yields_report(found.pages, found.store, self._settings, found.now_ms)
            if problems := problems_warning(report):
                yield warning("yields", problems)
            else:
                yield ok("yields", f"No page has a problem, as of {report['last_event']}.")

    def _check_budget(self, found: DoctorContext) -> Iterator[Check]:
        if found.pages is None:
            yield skipped("budget")
        elif (budget := self._budget(found.pages, found.now_ms)).warning:
            yield warning("budget", budget.warning)
        else:
            yield ok(
                "budget",
                f"{budget.jobs_per_day:,.0f} page jobs a day, where the bounds allow "
                f"{budget.lowest:,.0f} to {budget.highest:,.0f}.",
            )

    def _budget(self, pages: Planner, now_ms: int) -> "Budget":
        from crawl_pipeline.features.learning.budget import Budget

        if (key := (pages, now_ms // DAY_MS)) not in self._budgets:
            self._budgets = {key: Budget(pages, self._settings, now_ms)}
        return self._budgets[key]
