import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from crawl_pipeline.cli import chart, output
from crawl_pipeline.support.clock import (
    DAY_MS,
    HOUR_MS,
    MINUTE_MS,
    duration,
    system_clock,
    timestamp,
)
from crawl_pipeline.support.wording import printable

if TYPE_CHECKING:
    from crawl_pipeline.diagnostics.simulation import Outcome
    from crawl_pipeline.features import ForecastSettings
    from crawl_pipeline.sources.list_file import LoadedList

_MIN_ROUNDS = 6

_FIGURES = {
    "jobs_per_day": ("jobs per day", ",.0f"),
    "mean_per_minute": ("mean per minute", ",.1f"),
    "peak_per_minute": ("peak per minute", ",.0f"),
    "peak_per_host": ("peak for one host", ",.0f"),
    "mean_wait_minutes": ("mean wait (minutes)", ",.1f"),
    "longest_wait_minutes": ("longest wait (minutes)", ",.1f"),
    "cost_per_month": (f"cost per {output.DAYS_PER_MONTH} days", ",.2f"),
}


@click.command()
@click.option(
    "--hours",
    type=click.FloatRange(0, 366 * 24, min_open=True),
    default=24,
    callback=output.finite,
    metavar="H",
    help="How long to simulate; 24 by default.",
)
@output.price_option
@click.option("--page-refresh-minutes", metavar="M", help="Try this interval for pages.")
@click.option("--live-article-refresh-minutes", metavar="M", help="Try this one for live articles.")
@click.option("--rules", "cadence_rules_path", metavar="FILE", help="Try these rules; '' for none.")
@click.option("--pacing", type=click.Choice(["off", "even"]), help="Try this pacing.")
@click.option(
    "--svg",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also draw the load to this file.",
)
@click.option(
    "--replay",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Play publication times (source,published_at) through the learner, in place of the list.",
)
@output.json_option
def simulate(
    hours: float,
    price: float | None,
    svg: Path | None,
    replay: Path | None,
    as_json: bool,
    **trial: str | None,
) -> None:
    """Forecast load and cost with the real planner. No service is touched.

    What you try is shown beside the current settings.
    """
    from crawl_pipeline.features import ForecastSettings
    from crawl_pipeline.settings import load, read_variables
    from crawl_pipeline.sources.list_file import load_list

    start_ms = system_clock() // DAY_MS * DAY_MS
    with output.plain_errors(as_json):
        settings = {"current": load(ForecastSettings)}
        if changes := {name.upper(): value for name, value in trial.items() if value is not None}:
            settings["proposed"] = load(ForecastSettings, read_variables() | changes)
        if replay:
            from crawl_pipeline.cli.replay import run_replay

            tried = settings.get("proposed", settings["current"])
            return run_replay(replay, tried, svg=svg, price=price, as_json=as_json)
        loaded = load_list(settings["current"].publishers_path)
        outcomes = _run(loaded, settings, start_ms, hours)
        loads = {name: outcome.jobs_per_minute for name, outcome in outcomes.items()}
        if svg:
            output.write_svg(svg, chart.svg_chart(loads))

    figures = {name: _figures(outcome, price) for name, outcome in outcomes.items()}
    if "proposed" in figures:
        figures["difference"] = _difference(figures["current"], figures["proposed"])
    if as_json:
        current = figures.pop("current")
        output.print_json({"start": timestamp(start_ms), "hours": hours, **current, **figures})
    else:
        click.echo(f"Simulated {hours:g} h from midnight UTC, starting with no markers.")
        _print_figures(figures)
        _print_charts(loads)


def _run(
    loaded: "LoadedList", settings: dict[str, "ForecastSettings"], start_ms: int, hours: float
) -> dict[str, "Outcome"]:
    from crawl_pipeline.diagnostics import simulation
    from crawl_pipeline.tick.load import list_inputs

    end_ms = start_ms + math.ceil(hours * HOUR_MS)
    times_ms = range(start_ms, end_ms, settings["current"].tick_minutes * MINUTE_MS)
    trials = {name: list_inputs(loaded, each) for name, each in settings.items()}
    warnings = [w for inputs in trials.values() for w in simulation.caveats(inputs, start_ms)]
    for warning in dict.fromkeys(warnings):
        output.print_warning(warning)
    policies = [of.policy(kind) for of in trials.values() for kind in of.items if of.items[kind]]
    _warn_if_short(hours, max((policy.longest_interval_ms for policy in policies), default=0))
    with output.progress_bar("Simulating", len(times_ms) * len(trials)) as advance:
        return {
            name: simulation.simulate(
                {kind: inputs.planner(kind) for kind in inputs.items},
                times_ms,
                advance,
                inputs.proposer.propose_intervals(inputs.pages, start_ms, 0, None)
                if inputs.proposer
                else None,
            )
            for name, inputs in trials.items()
        }


def _warn_if_short(hours: float, interval_ms: int) -> None:
    enough_hours = interval_ms * _MIN_ROUNDS / HOUR_MS
    if hours < enough_hours:
        output.print_warning(
            f"An interval of {duration(interval_ms)} is long for this span, so jobs may be "
            f"overstated and waits understated. Try --hours {math.ceil(enough_hours)}."
        )


def _figures(outcome: "Outcome", price: float | None) -> dict[str, Any]:
    def minutes(span_ms: float | None) -> float | None:
        return None if span_ms is None else round(span_ms / MINUTE_MS, 2)

    per_day = outcome.per_day(sum(outcome.jobs_per_tick))
    return {
        "jobs_per_day": per_day,
        "mean_per_minute": round(per_day / (24 * 60), 2),
        "peak_per_minute": max(outcome.jobs_per_tick),
        "peak_per_host": outcome.peak_host_jobs,
        "peak_host": outcome.peak_host,
        "mean_wait_minutes": minutes(outcome.mean_wait_ms),
        "longest_wait_minutes": minutes(max(outcome.waits_ms, default=None)),
        "cost_per_month": output.cost_per_month(per_day, price),
        "jobs_per_day_by_rule": {r: outcome.per_day(n) for r, n in outcome.jobs_by_rule.items()},
    }


def _difference(current: dict[str, Any], proposed: dict[str, Any]) -> dict[str, Any]:
    before, after = current["jobs_per_day_by_rule"], proposed["jobs_per_day_by_rule"]
    return {
        **{
            name: None
            if current[name] is None or proposed[name] is None
            else round(proposed[name] - current[name], 2)
            for name in _FIGURES
        },
        "jobs_per_day_by_rule": {r: after.get(r, 0) - before.get(r, 0) for r in before | after},
    }


def _print_figures(figures: dict[str, dict[str, Any]]) -> None:
    def cell(column: str, value: float | None, style: str) -> str:
        sign = "+" if column == "difference" and value else ""
        return "-" if value is None else format(value, sign + style)

    output.print_table(
        ["", *figures],
        [
            [label, *(cell(column, of[name], style) for column, of in figures.items())]
            for name, (label, style) in _FIGURES.items()
            if any(of[name] is not None for of in figures.values())
        ],
    )
    by_rule = {column: of["jobs_per_day_by_rule"] for column, of in figures.items()}
    output.print_table(
        ["jobs per day by rule", *figures],
        [
            [printable(rule), *(cell(column, of.get(rule), ",") for column, of in by_rule.items())]
            for rule in dict.fromkeys(rule for of in by_rule.values() for rule in of)
        ],
    )


def _print_charts(loads: dict[str, list[int]]) -> None:
    top = max(map(max, loads.values()))
    for name, load in loads.items():
        click.echo(f"\nJobs per minute, {name}:")
        click.echo("\n".join(chart.terminal_chart(load, top, plain=output.is_ascii_only())))
