"""What learning adds to `doctor` and `explain`. Recorded yields show with fixed intervals too."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from crawl_pipeline.features.inspection import DoctorInputs, Explained, Inspector, Subscription
from crawl_pipeline.features.learning.budget import Budget
from crawl_pipeline.features.learning.explanation import explain_page, explanation_fields
from crawl_pipeline.features.learning.intervals import read_estimates
from crawl_pipeline.features.learning.settings import LearningSettings
from crawl_pipeline.features.learning.summary import read_event_span
from crawl_pipeline.state.owner import Owner
from crawl_pipeline.support.checks import Check, guarded, ok, skipped, warning
from crawl_pipeline.support.clock import MINUTE_MS, timestamp
from crawl_pipeline.support.errors import ServiceError


class LearningDiagnostics(Inspector):
    title = "Learning"

    def __init__(self, settings: LearningSettings) -> None:
        self._settings = settings
        self._is_learnt = settings.page_intervals == "learnt"

    def explain(self, entry: dict[str, Any], asked: Explained) -> None:
        if applies := entry["set_by"] == "proposal":
            entry["set_by"] = "learnt"
        # A Redis ACL may allow only the keys that a tick with fixed intervals needs.
        with suppress(ServiceError):
            if found := explain_page(asked, self._settings):
                entry["learning"] = found
                if applies:
                    minutes = found["learnt_interval_minutes"]
                    entry["interval_minutes"] = found["interval_minutes"] = minutes

    def explain_fields(self, entry: Mapping[str, Any], ascii_only: bool) -> dict[str, str]:
        fields = explanation_fields(entry["learning"], ascii_only) if "learning" in entry else {}
        if entry["set_by"] == "learnt":
            minutes = round(entry["interval_minutes"], 2)
            fields["Interval"] = f"{minutes:g} minutes, set by PAGE_INTERVALS=learnt"
        return fields

    def redis_keys(self) -> Mapping[str, Sequence[str]]:
        if not self._is_learnt and not self._settings.discoveries_subscription:
            return {}
        keys = ["page:links:*", "page:rates:*", "crawl-pipeline:learning", Owner.key]
        return {"redis.learning_rights": [*keys, "crawl-pipeline:learning-lease"]}

    def subscriptions(self, project: str | None) -> list[Subscription]:
        remedy = (
            "Set DISCOVERIES_SUBSCRIPTION to a pull subscription of its own on the workers' topic "
            "article-discoveries."
        )
        path = self._settings.discoveries_path(project)
        return [Subscription("pubsub.discoveries", path, remedy)] if path else []

    def doctor(self, found: DoctorInputs) -> Iterator[Check]:
        if self._is_learnt:
            yield from guarded("budget", self._check_budget(found))
        for message in self._settings.warnings:
            yield warning("budget", message)
        # If learning is in use, the check of its Redis keys reports a denied read.
        with suppress(ServiceError):
            yield from self._check_yields(found)

    def _check_yields(self, found: DoctorInputs) -> Iterator[Check]:
        if found.store and found.pages and (span := read_event_span(found.store)):
            budget = Budget(found.pages, self._settings, found.now_ms)
            estimates = read_estimates(budget, found.pages.items, found.store, found.now_ms)
            if problems := estimates.describe_problems():
                yield warning("yields", problems)
            else:
                last_event = timestamp(span.last * MINUTE_MS)
                yield ok("yields", f"No page has a problem, as of {last_event}.")

    def _check_budget(self, found: DoctorInputs) -> Iterator[Check]:
        if found.pages is None:
            yield skipped("budget")
        elif (budget := Budget(found.pages, self._settings, found.now_ms)).warning:
            yield warning("budget", budget.warning)
        else:
            yield ok(
                "budget",
                f"{budget.jobs_per_day:,.0f} page jobs a day, where the bounds allow "
                f"{budget.lowest:,.0f} to {budget.highest:,.0f}.",
            )
