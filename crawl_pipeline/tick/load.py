"""The first step: the settings, the list and the rules, all checked."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from crawl_pipeline.contracts.items import KINDS, Items, Kind
from crawl_pipeline.contracts.problems import Problem
from crawl_pipeline.features import Settings, enabled_features
from crawl_pipeline.features.protocol import Feature
from crawl_pipeline.planning.forecast import Forecast
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.planning.policy import USUAL_LATENESS_MS, Policy
from crawl_pipeline.planning.rules import Rule
from crawl_pipeline.planning.selection import limit_pages
from crawl_pipeline.queues import check_credentials_file
from crawl_pipeline.settings.groups import PlanSettings
from crawl_pipeline.sources.list_file import LoadedList, load_list
from crawl_pipeline.sources.policy import policy_for
from crawl_pipeline.sources.rules_file import load_rules
from crawl_pipeline.state import open_store
from crawl_pipeline.support.clock import MINUTE_MS, SECOND_MS


@dataclass(frozen=True)
class ListInputs:
    """A list with its settings and rules. That is all a forecast needs."""

    settings: PlanSettings
    features: tuple[Feature, ...]
    loaded: LoadedList
    rules: tuple[Rule, ...]

    @property
    def article_source(self) -> Feature | None:
        """The feature whose live articles replace those of the list."""
        return next((f for f in self.features if f.supplies_live_articles), None)

    @property
    def proposer(self) -> Feature | None:
        """The feature that proposes an interval for each page."""
        return next((f for f in self.features if f.proposal_bounds_ms), None)

    @cached_property
    def items(self) -> Items:
        items = limit_pages(self.loaded.items, self.settings.publisher_page_limit)
        return {**items, "live_articles": []} if self.article_source else items

    @cached_property
    def pages(self) -> Planner:
        return Planner(self.items["pages"], self.policy("pages"))

    def planner(self, kind: Kind, items: Items | None = None) -> Planner:
        """Return one for these items, or else for the list's own."""
        wanted = (items or self.items)[kind]
        return self.pages if wanted is self.items["pages"] else Planner(wanted, self.policy(kind))

    def policy(self, kind: Kind) -> Policy:
        bounds_ms = self.proposer.proposal_bounds_ms if self.proposer else None
        return policy_for(kind, self.settings, self.rules, bounds_ms)

    def jobs_per_day(self, start_ms: int) -> float:
        """Forecast both queues for 24 hours, before any cap."""
        proposed_ms = (
            self.proposer.mean_interval_ms(self.pages, start_ms) if self.proposer else None
        )
        pages = Forecast(self.pages, start_ms).jobs_per_day(proposed_ms)
        return pages + Forecast(self.planner("live_articles"), start_ms).jobs_per_day()

    def interval_warnings(self, now_ms: int) -> list[str]:
        """Warn if ticks are so far apart that a late one lengthens an interval by much."""
        in_use = (k for k in KINDS if self.items[k] or (k != "pages" and self.article_source))
        current = replace(self, rules=tuple(r for r in self.rules if not r.has_ended(now_ms)))
        lengthened = [gap for k in in_use for gap in current.policy(k).lengthened_by_late_ticks()]
        return [
            f"With TICK_MINUTES={self.settings.tick_minutes}, a tick that starts a few seconds "
            f"late stretches an interval of {interval_ms / MINUTE_MS:g} minutes to "
            f"{gap_ms / MINUTE_MS:g}. Set DUE_TOLERANCE_SECONDS={USUAL_LATENESS_MS // SECOND_MS}, "
            "or tick more often."
            for interval_ms, gap_ms in lengthened[:1]
        ]

    def problems(self, document: Any, now_ms: int) -> Iterator[Problem]:
        """Yield every warning about the list and the rules. `document` is the list as written."""
        from crawl_pipeline.sources.lint import all_warnings
        from crawl_pipeline.sources.rule_lint import lint_rules

        listed = self.loaded.items
        articles = [] if self.article_source else listed["live_articles"]
        of_rules = lint_rules(listed["pages"], articles, self.policy("pages"), now_ms)
        return all_warnings(self.loaded, document, of_rules)


@dataclass(frozen=True)
class TickInputs(ListInputs):
    settings: Settings
    load_seconds: float


def load_inputs(
    settings: Settings,
    read_list: Callable[[Path], LoadedList] = load_list,
    now_ms: int | None = None,
) -> TickInputs:
    """Check all that can be checked without touching a service."""
    started = time.perf_counter()
    features = enabled_features(settings)
    check_clients(settings, features)
    rules = load_rules(settings, now_ms)
    loaded = read_list(settings.publishers_path)
    # Built here, so that its time and any lack of memory count as loading.
    _ = loaded.items
    return TickInputs(settings, features, loaded, rules, time.perf_counter() - started)


def list_inputs(loaded: LoadedList, settings: PlanSettings) -> ListInputs:
    return ListInputs(settings, enabled_features(settings), loaded, load_rules(settings))


def check_clients(settings: Settings, features: tuple[Feature, ...]) -> None:
    """Check the settings that only a service's own client can judge, and connect to nothing."""
    if settings.uses_pubsub:
        check_credentials_file(settings)
    open_store(settings).close()
    for feature in features:
        feature.check_settings()
