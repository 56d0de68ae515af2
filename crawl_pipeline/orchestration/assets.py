"""The two queues in the Catalog: what each run sent, their freshness, and their checks."""

from collections.abc import Callable, Generator, Iterator, Mapping
from datetime import timedelta
from typing import NamedTuple

import dagster as dg

from crawl_pipeline.contracts.items import KINDS, NOUNS, Kind
from crawl_pipeline.orchestration.failures import Result, guarded
from crawl_pipeline.orchestration.run_tags import is_unfiltered_tick
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.tick.report import Report


class Check(NamedTuple):
    kinds: tuple[Kind, ...]
    description: str
    stops_the_crawl: bool = False


CHECKS = {
    "published": Check(KINDS, "The tick sent and marked every job that it meant to.", True),
    "list_valid": Check(KINDS, "The list, the rules and the settings can be used.", True),
    "list_size": Check(("pages",), "The list has not lost over a fifth of its pages in an hour."),
    "on_time": Check(KINDS, "Nothing has been due for more than two ticks."),
}
OPTIONAL_CHECKS = {
    "workers_keep_up": Check(("pages",), "The workers take up the jobs that are sent."),
    "corpus_fresh": Check(("live_articles",), "The live articles are the Corpus API's latest."),
    "within_budget": Check(("pages",), "The learnt intervals keep to the budget of page jobs."),
    "pages_yield": Check(("pages",), "No page has stopped yielding new articles."),
}

_NAMES: dict[Kind, str] = {"pages": "crawl_article_discovery", "live_articles": "crawl_article"}
_PLOTTED = ("published", "late_seconds", "deferred", "failed")

# For each check of each queue: what is wrong and what to do, or None if it passed.
_Faults = dict[tuple[Kind, str], str | None]


def queue_assets(scope: Scope, stale_after_minutes: float) -> list[dg.AssetSpec]:
    # Dagster takes no window under a minute.
    window = timedelta(minutes=max(1, stale_after_minutes))
    return [
        dg.AssetSpec(
            _key(scope, kind),
            description=f"The queue of {NOUNS[kind]} jobs. Each real run records what it sent.",
            group_name=scope.name("queues"),
            freshness_policy=dg.FreshnessPolicy.time_window(fail_window=window),
        )
        for kind in KINDS
    ]


def declared_checks(scope: Scope, variables: Mapping[str, str]) -> dg.AssetChecksDefinition:
    """The Catalog shows only declared checks, and a declaration needs a body."""
    is_learnt = variables.get("PAGE_INTERVALS") == "learnt"
    is_on = {
        "workers_keep_up": variables.get("WORKER_WATCH") in ("report", "hold"),
        "corpus_fresh": bool(variables.get("CORPUS_API_JWK_JSON")),
        "within_budget": is_learnt,
        "pages_yield": is_learnt,
    }
    checks = CHECKS | {name: check for name, check in OPTIONAL_CHECKS.items() if is_on[name]}
    specs = [
        dg.AssetCheckSpec(name, asset=_key(scope, kind), description=check.description)
        for name, check in checks.items()
        for kind in check.kinds
    ]

    @dg.multi_asset_check(name=scope.name("queue_checks"), specs=specs, can_subset=True)
    def by_hand(context: dg.AssetCheckExecutionContext) -> Iterator[dg.AssetCheckResult]:
        tick = scope.name("crawl_tick")
        context.log.warning(f"Each tick evaluates these checks. For a result now, launch {tick}.")
        yield from ()

    return by_hand


def outcome_events(context: dg.OpExecutionContext, report: Report) -> Iterator[object]:
    """Runs with nothing due count too, so a queue stays fresh between bursts, and plots show 0."""
    faults: _Faults = {}
    for kind, counts in report.counts.items():
        failure = report.failures.get(kind)
        # An observation keeps a failure in the plots, and does not make the queue fresh.
        event = dg.AssetObservation if failure else dg.AssetMaterialization
        plotted = {name: getattr(counts, name) for name in _PLOTTED}
        yield event(_key(context.resources.scope, kind), metadata=plotted)

        found = {"published": failure and _unsent(failure), "list_valid": None, **report.checks}
        if not counts.overdue:
            found["on_time"] = None
        faults |= {(kind, name): fault for name, fault in found.items()}
    yield from _evaluations(context, faults)


def checked(
    context: dg.OpExecutionContext, step: Callable[[], Result], *, is_loading: bool = False
) -> Generator[dg.AssetCheckEvaluation, None, Result]:
    """Run a step of the tick, and let the Catalog know if it fails before there is a report."""
    try:
        return guarded(context, step)
    except Exception as error:
        # The text of any other error may quote a secret.
        cause = (
            error.description if isinstance(error, dg.Failure) else "The run's log has the cause."
        )
        found: dict[str, str | None] = {"list_valid": None, "published": _unsent(cause)}
        if is_loading:
            remedy = "Nothing is sent until this is fixed. `crawl-pipeline validate` checks it."
            found = {"list_valid": f"{cause}\n{remedy}"}
        faults = {(kind, name): fault for name, fault in found.items() for kind in KINDS}
        yield from _evaluations(context, faults)
        raise


def _unsent(cause: object) -> str:
    return f"{cause}\nOnce that is fixed, the next tick sends what is due."


def _evaluations(
    context: dg.OpExecutionContext, faults: _Faults
) -> Iterator[dg.AssetCheckEvaluation]:
    if not is_unfiltered_tick(context.run):
        return
    for (kind, name), fault in faults.items():
        if kind in (check := (CHECKS | OPTIONAL_CHECKS)[name]).kinds:
            yield dg.AssetCheckEvaluation(
                _key(context.resources.scope, kind),
                name,
                passed=not fault,
                # As text, since it may quote the list, and the UI reads a description as Markdown.
                metadata={"problem": dg.MetadataValue.text(fault)} if fault else {},
                severity=dg.AssetCheckSeverity["ERROR" if check.stops_the_crawl else "WARN"],
            )


def _key(scope: Scope, kind: Kind) -> dg.AssetKey:
    return dg.AssetKey(scope.name(_NAMES[kind]))
