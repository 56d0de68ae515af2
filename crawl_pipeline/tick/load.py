"""Loading the inputs: the settings, the list and the rules, all checked."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from crawl_pipeline.contracts.items import Kind
from crawl_pipeline.contracts.problems import Problem
from crawl_pipeline.features import Settings, enabled_features
from crawl_pipeline.features.protocol import (
    ArticleSource,
    Feature,
    IntervalProposer,
    Monitor,
    RunAccess,
    Watcher,
)
from crawl_pipeline.planning.forecast import jobs_per_day_of_both
from crawl_pipeline.planning.items import Items
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.planning.rules import Rule
from crawl_pipeline.planning.selection import limit_pages
from crawl_pipeline.queues import check_credentials_file
from crawl_pipeline.sources.list_file import LoadedList, load_list
from crawl_pipeline.sources.policy import policy_for
from crawl_pipeline.sources.rules_file import load_rules
from crawl_pipeline.sources.stored_blocks import block_rules
from crawl_pipeline.state import open_store
from crawl_pipeline.state.stops import Stop
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import system_clock


@dataclass(frozen=True)
class Inputs:
    """A list with its settings and rules."""

    settings: Settings
    features: tuple[Feature, ...]
    loaded: LoadedList
    # The cadence rules, the blocks and the throttles.
    rules: tuple[Rule, ...]
    load_seconds: float = 0

    @cached_property
    def article_source(self) -> ArticleSource | None:
        """The feature whose live articles replace those of the list."""
        return next((f for f in self.features if isinstance(f, ArticleSource)), None)

    @cached_property
    def proposer(self) -> IntervalProposer | None:
        return next((f for f in self.features if isinstance(f, IntervalProposer)), None)

    @property
    def monitors(self) -> list[Monitor]:
        return [feature for feature in self.features if isinstance(feature, Monitor)]

    @property
    def watchers(self) -> list[Watcher]:
        return [feature for feature in self.features if isinstance(feature, Watcher)]

    def throttles(self, now_ms: int) -> tuple[Rule, ...]:
        """Return those in force. `rules_by_url` finds the ones that cover a URL."""
        return tuple(rule for rule in self.rules if rule.is_throttle and rule.is_active(now_ms))

    @cached_property
    def items(self) -> Items:
        items = limit_pages(self.loaded.items, self.settings.plan.publisher_page_limit)
        return {**items, "live_articles": []} if self.article_source else items

    @cached_property
    def pages(self) -> Planner:
        return Planner(self.items["pages"], self.policy("pages"))

    def planner(self, kind: Kind, items: Items | None = None) -> Planner:
        """Return a planner for these items, or else for those of the list."""
        wanted = (items or self.items)[kind]
        return self.pages if wanted is self.items["pages"] else Planner(wanted, self.policy(kind))

    def policy(self, kind: Kind) -> Policy:
        bounds_ms = self.proposer.bounds_ms if self.proposer else None
        return policy_for(kind, self.settings.plan, self.rules, bounds_ms)

    def stored_items(self, store: StateStore) -> Items:
        """Return the items, with the live articles as a feature last stored them."""
        if not self.article_source:
            return self.items
        run = RunAccess(store, system_clock, may_write=False, may_call_services=False)
        return {**self.items, "live_articles": self.article_source.live_articles(run)}

    @property
    def has_blocks(self) -> bool:
        return any(rule.is_block for rule in self.rules)

    def with_blocks(self, blocks: Mapping[str, Stop]) -> Self:
        """Add the blocks that are kept in the store to those of the rules file."""
        return replace(self, rules=self.rules + block_rules(blocks)) if blocks else self

    def jobs_per_day(self, start_ms: int) -> float:
        """Forecast both queues for 24 hours, before any cap."""
        articles = self.planner("live_articles")
        return jobs_per_day_of_both(self.pages, articles, start_ms, self.proposed_ms(start_ms))

    def proposed_ms(self, now_ms: int) -> int | None:
        """Return the mean of the pages' intervals, if a feature proposes them."""
        return self.proposer.mean_interval_ms(self.pages, now_ms) if self.proposer else None

    def problems(self, document: Any, now_ms: int) -> Iterator[Problem]:
        """Yield every warning about the list and the rules. `document` is the list as written."""
        from crawl_pipeline.sources.lint import all_warnings
        from crawl_pipeline.sources.rule_lint import lint_rules

        listed = self.loaded.items
        articles = [] if self.article_source else listed["live_articles"]
        of_rules = lint_rules(listed["pages"], articles, self.policy("pages"), now_ms)
        return all_warnings(self.loaded, document, of_rules)


def load_inputs(
    settings: Settings,
    read_list: Callable[[Path], LoadedList] = load_list,
    now_ms: int | None = None,
) -> Inputs:
    """Check all that can be checked without touching a service."""
    started = time.perf_counter()
    features = enabled_features(settings)
    check_clients(settings, features)
    rules = load_rules(settings.plan, now_ms)
    loaded = read_list(settings.plan.publishers_path)
    # Build the items now, so that the time this takes, and any lack of memory, count as loading.
    _ = loaded.items
    return Inputs(settings, features, loaded, rules, time.perf_counter() - started)


def list_inputs(loaded: LoadedList, settings: Settings) -> Inputs:
    return Inputs(settings, enabled_features(settings), loaded, load_rules(settings.plan))


def check_clients(settings: Settings, features: tuple[Feature, ...]) -> None:
    """Check the settings that only a service's own client can judge, and connect to nothing."""
    check_credentials_file(settings.queue)
    open_store(settings.store).close()
    for feature in features:
        if isinstance(feature, ArticleSource):
            feature.check_settings()
