"""The two queues in the Catalog: what each run sent, their freshness, and their checks."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from datetime import timedelta
from typing import Any

import dagster as dg

from crawl_pipeline.contracts.items import KINDS, NOUNS, Kind
from crawl_pipeline.features.protocol import DeclaredCheck, Feature
from crawl_pipeline.orchestration.failures import Result, guarded
from crawl_pipeline.orchestration.metadata import table
from crawl_pipeline.orchestration.queue_health import Problems, QueueHealth, read_health
from crawl_pipeline.orchestration.run_tags import is_unfiltered_tick
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.support.errors import ExpectedError
from crawl_pipeline.tick.load import load_inputs
from crawl_pipeline.tick.report import Report

CHECKS = {
    "published": DeclaredCheck(KINDS, "The tick sent and marked every job that it meant to."),
    "list_valid": DeclaredCheck(KINDS, "The list, the rules and the settings can be used."),
    "list_size": DeclaredCheck(
        ("pages",), "The list has not lost a fifth of its pages, or doubled, in an hour."
    ),
    "not_paused": DeclaredCheck(KINDS, "Nobody has paused sending."),
    "within_cap": DeclaredCheck(KINDS, "The cap slows nothing."),
    "on_time": DeclaredCheck(
        KINDS, "Ticks are running, and nothing has been due for more than two."
    ),
}

_NAMES: dict[Kind, str] = {"pages": "crawl_article_discovery", "live_articles": "crawl_article"}
_PLOTTED = ("published", "late_seconds", "deferred", "failed")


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
            current = _tick_failed(str(error), is_loading=True)
        for key in context.selected_asset_check_keys:
            problems = read_health(context.instance, key.asset_key).problems | current
            if key.name in problems:
                yield dg.AssetCheckResult(**_result(key.asset_key, key.name, problems[key.name]))
        context.log.info(
            "Checked the list, the rules and the settings. The other results are the last "
            f"tick's. For new ones, launch {scope.name('crawl_tick')}."
        )

    return by_hand


def outcome_events(
    context: dg.OpExecutionContext, report: Report, features: Sequence[Feature]
) -> Iterator[object]:
    """Runs with nothing due count too, so a queue stays fresh between bursts, and plots show 0."""
    for kind, counts in report.counts.items():
        failure = report.failures.get(kind)
        found = {"published": failure and _unsent(failure), "list_valid": None, **report.checks}
        if not counts.overdue:
            found["on_time"] = None
        plotted = {name: getattr(counts, name) for name in _PLOTTED}
        yield from _queue_events(
            context, kind, plotted, found, has_failed=bool(failure), features=features
        )


def checked(
    context: dg.OpExecutionContext,
    step: Callable[[], Result],
    *,
    is_loading: bool = False,
    may_have_sent: bool = False,
) -> Generator[object, None, Result]:
    """Run a step of the tick, and let the Catalog know if it fails before there is a report."""
    try:
        return guarded(context, step)
    except Exception as error:
        # The text of any other error may quote a secret.
        cause = (
            error.description if isinstance(error, dg.Failure) else "The run's log has the cause."
        )
        if is_unfiltered_tick(context.run):
            found = _tick_failed(str(cause), is_loading=is_loading)
            plotted = {} if may_have_sent else {"published": 0}
            for kind in KINDS:
                yield from _queue_events(context, kind, plotted, found, has_failed=True)
        raise


def _tick_failed(cause: str, *, is_loading: bool) -> Problems:
    remedy = "Nothing is sent until this is fixed. `crawl-pipeline validate` checks it."
    return {
        "list_valid": f"{cause}\n{remedy}" if is_loading else None,
        "published": _unsent(cause),
        "on_time": "The tick cannot send what is due. The check `published` has the cause.",
    }


def _unsent(cause: str) -> str:
    return f"{cause}\nOnce that is fixed, the next tick sends what is due."


def _queue_events(
    context: dg.OpExecutionContext,
    kind: Kind,
    plotted: Mapping[str, float],
    found: Problems,
    *,
    has_failed: bool,
    features: Sequence[Feature] = (),
) -> Iterator[object]:
    queue = queue_key(context.resources.scope, kind)
    health = read_health(context.instance, queue)
    if is_unfiltered_tick(context.run):
        checks = checks_of(features, has_cap=True)
        found = {name: problem for name, problem in found.items() if kind in checks[name].kinds}
        # A tick that failed early did not reach every check.
        health = QueueHealth(health.problems | found if has_failed else found)
    else:
        # Other runs evaluate nothing, but their materialization would hide a failed check.
        found = health.failing
    # An observation keeps a failure in the plots, and does not make the queue fresh.
    event = dg.AssetObservation if has_failed else dg.AssetMaterialization
    yield event(queue, metadata={**plotted, **health.as_metadata()})
    yield from evaluations(queue, found)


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
        # The Catalog's list stays green for a warning.
        "severity": dg.AssetCheckSeverity.ERROR,
    }


def queue_key(scope: Scope, kind: Kind) -> dg.AssetKey:
    return dg.AssetKey(scope.name(_NAMES[kind]))
