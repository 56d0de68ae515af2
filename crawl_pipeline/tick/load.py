"""The first step: the settings, the list and the rules, all checked."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from crawl_pipeline.contracts.items import KINDS, Items, Kind
from crawl_pipeline.planning.policy import USUAL_LATENESS_MS, Policy
from crawl_pipeline.planning.rules import Rule
from crawl_pipeline.planning.selection import limit_pages
from crawl_pipeline.queues import check_credentials_file
from crawl_pipeline.settings import Settings
from crawl_pipeline.settings.groups import PlanSettings
from crawl_pipeline.sources.list_file import LoadedList, load_list
from crawl_pipeline.sources.rule_conflicts import tick_warnings
from crawl_pipeline.sources.rules_file import load_rules
from crawl_pipeline.state import open_store
from crawl_pipeline.support.clock import MINUTE_MS, SECOND_MS, minutes_to_ms, system_clock
from crawl_pipeline.support.errors import SettingsError

if TYPE_CHECKING:
    from crawl_pipeline.features.corpus.api import CorpusApi


@dataclass(frozen=True)
class TickInputs:
    settings: Settings
    loaded: LoadedList
    items: Items
    rules: tuple[Rule, ...]
    corpus: "CorpusApi | None"
    load_seconds: float

    def policy(self, kind: Kind) -> Policy:
        return policy_for(kind, self.settings, self.rules)

    @cached_property
    def warnings(self) -> list[str]:
        warnings = [str(warning) for warning in self.loaded.warnings]
        warnings += setting_warnings(self.settings, self.rules, self.items)
        warnings += tick_warnings(self.items["pages"], self.policy("pages"), system_clock())
        if self.corpus and self.loaded.items["live_articles"]:
            warnings.append("The list's live_articles are ignored: the Corpus API replaces them.")
        return warnings


def load_inputs(
    settings: Settings, read_list: Callable[[Path], LoadedList] = load_list
) -> TickInputs:
    """Check all that can be checked without touching a service."""
    started = time.perf_counter()
    corpus = check_services(settings)
    rules = load_rules(settings)
    loaded = read_list(settings.publishers_path)
    items = scheduled_items(loaded, settings)
    return TickInputs(settings, loaded, items, rules, corpus, time.perf_counter() - started)


def scheduled_items(loaded: LoadedList, settings: PlanSettings) -> Items:
    items = limit_pages(loaded.items, settings.publisher_page_limit)
    return {**items, "live_articles": []} if settings.corpus_api_jwk_json else items


def policy_for(kind: Kind, settings: PlanSettings, rules: tuple[Rule, ...]) -> Policy:
    is_learnt = kind == "pages" and settings.page_intervals == "learnt"
    return Policy(
        interval_ms=minutes_to_ms(settings.refresh_minutes(kind)),
        tick_ms=settings.tick_minutes * MINUTE_MS,
        tolerance_ms=round(settings.due_tolerance_seconds * SECOND_MS),
        paced=settings.pacing == "even",
        rules=tuple(rule for rule in rules if kind == "pages" or rule.is_block),
        ceiling_ms=minutes_to_ms(settings.ceiling_minutes) if is_learnt else None,
    )


def setting_warnings(
    settings: PlanSettings, rules: tuple[Rule, ...], items: Items | None = None
) -> list[str]:
    """Find what is legal, and yet will not do what was meant."""
    in_use = {kind for kind in KINDS if items[kind]} if items else {"pages"}
    in_use |= {"live_articles"} if settings.corpus_api_jwk_json else set()
    policies = [policy_for(kind, settings, rules) for kind in KINDS if kind in in_use]
    # Of the learnt intervals, only the floor cannot end early to allow for a late tick.
    floor_ms = minutes_to_ms(settings.floor_minutes)
    policies += [replace(each, interval_ms=floor_ms) for each in policies if each.ceiling_ms]
    stretches = [stretch for policy in policies for stretch in policy.stretches()]
    return [
        f"With TICK_MINUTES={settings.tick_minutes}, a tick that starts a few seconds late "
        f"stretches an interval of {interval_ms / MINUTE_MS:g} minutes to {gap_ms / MINUTE_MS:g}. "
        f"Set DUE_TOLERANCE_SECONDS={USUAL_LATENESS_MS // SECOND_MS}, or tick more often."
        for interval_ms, gap_ms in stretches[:1]
    ]


def check_services(settings: Settings) -> "CorpusApi | None":
    """Check the settings that only a service's own client can judge, and connect to nothing."""
    check_credentials_file(settings)
    open_store(settings).close()
    return corpus_api(settings)


def corpus_api(settings: Settings) -> "CorpusApi | None":
    if settings.corpus_api_jwk_json is None:
        return None
    try:
        from crawl_pipeline.features.corpus.api import CorpusApi
    except ImportError:
        raise SettingsError(
            "CORPUS_API_JWK_JSON is set, but the extra `corpus` is not installed. "
            "In the checkout: pip install '.[corpus]'"
        ) from None
    return CorpusApi(settings)
