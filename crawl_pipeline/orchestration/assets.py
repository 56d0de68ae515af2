"""The two queues in the Catalog, with their freshness and their checks."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

import dagster as dg

from crawl_pipeline.contracts.items import KINDS, NOUNS, Kind
from crawl_pipeline.features.protocol import DeclaredCheck, Feature
from crawl_pipeline.orchestration.metadata import table
from crawl_pipeline.orchestration.queue_health import Problems, read_health
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.support.errors import ExpectedError
from crawl_pipeline.tick.load import load_inputs

# The UI shows a description above a failure too, where "All is well" would read as the result.
CHECKS = {
    "published": DeclaredCheck(KINDS, "Fails if a tick could not send and mark its jobs."),
    "list_valid": DeclaredCheck(KINDS, "Fails if the list, the rules or a setting is bad."),
    "list_size": DeclaredCheck(
        ("pages",), "Fails if the list loses a fifth of its pages, or doubles, in an hour."
    ),
    "not_paused": DeclaredCheck(KINDS, "Fails while sending is paused."),
    "within_cap": DeclaredCheck(KINDS, "Warns while a cap slows anything."),
    "on_time": DeclaredCheck(KINDS, "Fails if ticks stop, or an item is over two ticks late."),
}

_NAMES: dict[Kind, str] = {"pages": "crawl_article_discovery", "live_articles": "crawl_article"}


def queue_assets(scope: Scope, stale_after_minutes: float) -> list[dg.AssetSpec]:
    # Dagster accepts nothing under a minute.
    max_age = timedelta(minutes=max(1, stale_after_minutes))
    return [
        dg.AssetSpec(
            queue_key(scope, kind),
            description=f"The queue of {NOUNS[kind]} jobs. Each real run records what it sent.",
            group_name=scope.name("queues"),
            freshness_policy=dg.FreshnessPolicy.time_window(fail_window=max_age),
        )
        for kind in KINDS
    ]


def checks_of(features: Sequence[Feature], has_cap: bool) -> dict[str, DeclaredCheck]:
    core = {name: check for name, check in CHECKS.items() if has_cap or name != "within_cap"}
    return core | {name: check for f in features for name, check in f.checks.items()}


def declared_checks(
    scope: Scope, features: Sequence[Feature], has_cap: bool
) -> dg.AssetChecksDefinition:
    """Declare the checks that ticks evaluate. The Catalog shows only declared checks."""
    checks = checks_of(features, has_cap)
    specs = [
        dg.AssetCheckSpec(name, asset=queue_key(scope, kind), description=check.description)
        for name, check in checks.items()
        for kind in check.kinds
    ]

    @dg.multi_asset_check(name=scope.name("queue_checks"), specs=specs, can_subset=True)
    def by_hand(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        # A skipped check would replace a failed one, and turn its queue green.
        current: Problems = {"list_valid": None}
        try:
            load_inputs(scope.settings())
        except ExpectedError as error:
            current = failed_tick_problems(str(error), is_loading=True)
        for key in context.selected_asset_check_keys:
            problems = read_health(context.instance, key.asset_key).problems | current
            if key.name in problems:
                yield dg.AssetCheckResult(**_result(key.asset_key, key.name, problems[key.name]))
        context.log.info(
            "Checked the list, the rules and the settings. The other results are the last "
            f"tick's. For new ones, launch {scope.name('crawl_tick')}."
        )

    return by_hand


def failed_tick_problems(cause: str, *, is_loading: bool) -> Problems:
    remedy = "Nothing is sent until this is fixed. `crawl-pipeline validate` checks it."
    return {
        "list_valid": f"{cause}\n{remedy}" if is_loading else None,
        "published": unsent_problem(cause),
        "on_time": "The tick cannot send what is due. The check `published` has the cause.",
    }


def unsent_problem(cause: str) -> str:
    return f"{cause}\nOnce that is fixed, the next tick sends what is due."


def evaluations(queue: dg.AssetKey, problems: Problems) -> Iterator[dg.AssetCheckEvaluation]:
    for name, problem in problems.items():
        yield dg.AssetCheckEvaluation(**_result(queue, name, problem))


def _result(queue: dg.AssetKey, name: str, problem: str | None) -> dict[str, Any]:
    # The UI drops the line breaks of plain text, and Markdown could let the list's text add links.
    lines = [(line,) for line in (problem or "").splitlines()]
    return {
        "asset_key": queue,
        "check_name": name,
        "passed": not problem,
        "metadata": {"problem": table(("problem",), lines)} if problem else {},
        # Only an error shows in the Catalog's list. A cap that slows the crawl is not a fault.
        "severity": dg.AssetCheckSeverity["WARN" if name == "within_cap" else "ERROR"],
    }


def queue_key(scope: Scope, kind: Kind) -> dg.AssetKey:
    return dg.AssetKey(scope.name(_NAMES[kind]))
