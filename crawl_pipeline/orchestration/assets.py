"""The two queues in the Catalog, with their freshness and their checks."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from datetime import timedelta
from typing import Any

import dagster as dg

from crawl_pipeline.contracts.items import KINDS, NOUNS, Kind
from crawl_pipeline.features.protocol import DeclaredCheck
from crawl_pipeline.orchestration.dagster_internals import AssetCheckEvaluation
from crawl_pipeline.orchestration.metadata import table
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.state.last_tick import HealthProblem
from crawl_pipeline.support.errors import ExpectedError
from crawl_pipeline.tick.health import (
    failure_problems,
    read_problems,
    stored_problems,
    unknown_results,
)
from crawl_pipeline.tick.load import load_inputs

_NAMES: dict[Kind, str] = {"pages": "crawl_article_discovery", "live_articles": "crawl_article"}


def queue_key(scope: Scope, kind: Kind) -> dg.AssetKey:
    return dg.AssetKey(scope.name(_NAMES[kind]))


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


def queue_checks(scope: Scope, checks: Mapping[str, DeclaredCheck]) -> dg.AssetChecksDefinition:
    """Declare the checks that ticks evaluate. The Catalog shows only declared checks."""
    specs = [
        dg.AssetCheckSpec(name, asset=queue_key(scope, kind), description=check.description)
        for name, check in checks.items()
        for kind in check.kinds
    ]

    @dg.multi_asset_check(name=scope.name("queue_checks"), specs=specs, can_subset=True)
    def by_hand(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        problems = _checked_anew(scope, checks)
        for key in context.selected_asset_check_keys:
            yield dg.AssetCheckResult(**_result(scope, key, problems))
        context.log.info(
            "Checked the list, the rules and the settings. The other results are the last "
            f"tick's. For new ones, launch {scope.name('crawl_tick')}."
        )

    return by_hand


def _checked_anew(scope: Scope, checks: Mapping[str, DeclaredCheck]) -> list[HealthProblem]:
    """Check the inputs, and read the rest from the store. Later problems replace earlier ones."""
    try:
        with closing(scope.backends()) as backends:
            problems = stored_problems(backends)
    except ExpectedError as error:
        problems = unknown_results(checks, str(error))
        problems += failure_problems(str(error), is_loading=False)
    try:
        load_inputs(scope.settings())
    except ExpectedError as error:
        problems += failure_problems(str(error), is_loading=True)
    return problems


def current_problems(scope: Scope) -> list[HealthProblem]:
    try:
        backends = scope.backends()
    except ExpectedError as error:
        return failure_problems(str(error), is_loading=True)
    with closing(backends):
        return read_problems(backends)


def check_keys(scope: Scope, names: Collection[str], kind: Kind) -> list[dg.AssetCheckKey]:
    return [dg.AssetCheckKey(queue_key(scope, kind), name) for name in names]


def evaluation(
    scope: Scope, key: dg.AssetCheckKey, problems: Sequence[HealthProblem]
) -> AssetCheckEvaluation:
    """The check passes unless it is among the problems."""
    return AssetCheckEvaluation(**_result(scope, key, problems))


def _result(
    scope: Scope, key: dg.AssetCheckKey, problems: Sequence[HealthProblem]
) -> dict[str, Any]:
    by_key = {dg.AssetCheckKey(queue_key(scope, p.queue), p.check): p for p in problems}
    result = {"asset_key": key.asset_key, "check_name": key.name, "passed": key not in by_key}
    if key not in by_key:
        return result | {"severity": dg.AssetCheckSeverity.ERROR, "metadata": {}}
    problem = by_key[key]
    # The UI drops the line breaks of plain text, and Markdown could let the list's text add links.
    lines = table(("problem",), [(line,) for line in problem.message.splitlines()])
    # Only an error shows in the Catalog's list.
    severity = dg.AssetCheckSeverity["WARN" if problem.severity == "warning" else "ERROR"]
    return result | {"severity": severity, "metadata": {"problem": lines}}
