import math
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import click

from crawl_pipeline.cli import chart, output
from crawl_pipeline.cli.replay import print_replay, replay_chart, run_replay
from crawl_pipeline.diagnostics import simulation
from crawl_pipeline.diagnostics.simulation import Outcome
from crawl_pipeline.features import forecast_settings
from crawl_pipeline.sources.list_file import load_list
from crawl_pipeline.support.clock import (
    DAY_MS,
    HOUR_MS,
    MINUTE_MS,
    duration,
    next_tick_ms,
    parse_time,
    system_clock,
    timestamp,
)
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import listed, printable
from crawl_pipeline.tick.load import Inputs, list_inputs

_MIN_ROUNDS = 6
_SCALED_TO_CAP = (
    "The cap would not let a whole day be as busy as this span, so the figures per day are scaled "
    "down to the cap."
)

_FIGURES = {
    "jobs_per_day": ("jobs per day", ",.0f"),
    "cap_per_day": ("cap per day", ",.0f"),
    "jobs_per_day_without_cap": ("jobs per day without the cap", ",.0f"),
    "jobs": ("jobs in the span", ",.0f"),
    "mean_per_minute": ("mean per minute", ",.1f"),
    "peak_per_minute": ("peak per minute", ",.0f"),
    "peak_per_host": ("peak for one host", ",.0f"),
    "mean_wait_minutes": ("mean wait (minutes)", ",.1f"),
    "longest_wait_minutes": ("longest wait (minutes)", ",.1f"),
    "cost_per_month": (f"cost per {output.DAYS_PER_MONTH} days", ",.2f"),
}
_SURFACE_FIGURES = ("jobs_per_day", "cost_per_month", "mean_wait_minutes")


@click.command()
@click.option(
    "--start",
    "start_ms",
    type=parse_time,
    metavar="TIME",
    help="When to start, such as 2027-05-06T18:00:00+01:00; by default, the last midnight UTC.",
)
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
@click.option("--max-jobs-per-day", metavar="N", help="Try this cap; '' for none.")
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
    start_ms: int | None,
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
    settings = {"current": forecast_settings()}
    if changes := {name.upper(): value for name, value in trial.items() if value is not None}:
        settings["proposed"] = forecast_settings(changes)
    if replay and (start_ms is not None or trial["max_jobs_per_day"]):
        raise SettingsError("--replay cannot be used with --start or --max-jobs-per-day.")
    if replay:
        learning = settings.get("proposed", settings["current"]).learning
        result = run_replay(replay, learning, price)
        if svg:
            output.write_svg(svg, replay_chart(result))
        if as_json:
            output.print_json(result)
        else:
            print_replay(result, learning)
        return
    loaded = load_list(settings["current"].plan.publishers_path)
    trials = {name: list_inputs(loaded, each) for name, each in settings.items()}
    if start_ms is None:
        start_ms = system_clock() // DAY_MS * DAY_MS
    # Like real ticks, the first one falls on a multiple of TICK_MINUTES.
    tick_ms = trials["current"].policy("pages").tick_ms
    start_ms = first_ms = next_tick_ms(start_ms, tick_ms)
    if any(each.spend.has_cap for each in settings.values()):
        # What a cap leaves for the span depends on what the day has sent before it.
        first_ms = next_tick_ms(start_ms // DAY_MS * DAY_MS, tick_ms)
    times_ms = range(first_ms, start_ms + math.ceil(hours * HOUR_MS), tick_ms)
    outcomes = _run(trials, times_ms, start_ms, hours)
    loads = {name: outcome.jobs_per_minute for name, outcome in outcomes.items()}
    if svg:
        output.write_svg(svg, chart.svg_chart(loads))

    figures, notes = {}, []
    for name, outcome in outcomes.items():
        no_cost = None if price is None else _why_no_monthly_cost(trials[name], times_ms)
        figures[name] = _figures(outcome, None if no_cost else price)
        figures[name] |= _cap_figures(trials[name], outcome, start_ms)
        notes += [no_cost, _SCALED_TO_CAP if outcome.outruns_cap else None]
    shown_notes = list(dict.fromkeys(filter(None, notes)))
    if "proposed" in figures:
        figures["difference"] = _difference(figures["current"], figures["proposed"])
    if as_json:
        current = figures.pop("current")
        span = {"start": timestamp(start_ms), "hours": hours}
        output.print_json({**span, **current, **figures, "notes": shown_notes})
    else:
        origin = "starting with no markers"
        if first_ms < start_ms:
            origin += f" at {timestamp(first_ms)}, since a cap plans the whole UTC day"
        click.echo(f"Simulated {hours:g} h from {timestamp(start_ms)}, {origin}.")
        for note in shown_notes:
            click.echo(f"Note: {note}")
        _print_figures(figures)
        _print_surfaces(figures)
        _print_charts(loads)


def _run(
    trials: dict[str, Inputs], times_ms: range, start_ms: int, hours: float
) -> dict[str, Outcome]:
    """Play all of `times_ms`, and count the ticks from `start_ms`."""
    warnings = [w for inputs in trials.values() for w in simulation.caveats(inputs, start_ms)]
    for warning in dict.fromkeys(warnings):
        output.print_warning(warning)
    policies = [of.policy(kind) for of in trials.values() for kind in of.items if of.items[kind]]
    longest_ms = max((policy.longest_interval_ms for policy in policies), default=0)
    if hours < (enough_hours := longest_ms * _MIN_ROUNDS / HOUR_MS):
        output.print_warning(
            f"An interval of {duration(longest_ms)} is long for this span, so jobs may be "
            f"overstated and waits understated. Try --hours {math.ceil(enough_hours)}."
        )
    with output.progress_bar("Simulating", len(times_ms) * len(trials)) as update:
        advance, warm_up_ticks = partial(update, advance=1), times_ms.index(start_ms)
        return {
            name: simulation.simulate(of, times_ms, advance, warm_up_ticks)
            for name, of in trials.items()
        }


def _why_no_monthly_cost(inputs: Inputs, times_ms: range) -> str | None:
    days = output.DAYS_PER_MONTH
    if not (rules := simulation.passing_rules(inputs, times_ms, days)):
        return None
    return (
        f"There is no cost per {days} days, since this span is affected by a dated rule that "
        f"starts or ends within those days: {listed([rule.name for rule in rules])}. "
        "For the usual cost, give a --start on a day with no dated rule."
    )


def _figures(outcome: Outcome, price: float | None) -> dict[str, Any]:
    def minutes(span_ms: float | None) -> float | None:
        return round(span_ms / MINUTE_MS, 2) if span_ms else None

    jobs = sum(outcome.jobs_per_tick)
    per_day = round(outcome.per_day(jobs))
    return {
        "jobs": jobs,
        "jobs_per_day": per_day,
        "mean_per_minute": round(jobs / outcome.days / (24 * 60), 2),
        "peak_per_minute": max(outcome.jobs_per_tick),
        "peak_per_host": outcome.peak_host_jobs,
        "peak_host": outcome.peak_host,
        "mean_wait_minutes": minutes(outcome.mean_wait_ms),
        "longest_wait_minutes": minutes(outcome.longest_wait_ms),
        "cost_per_month": output.cost_per_month(per_day, price),
        "jobs_per_day_by_rule": {
            rule: round(outcome.per_day(n)) for rule, n in outcome.jobs_by_rule.items()
        },
        "by_surface": {
            surface: {
                "jobs_per_day": round(outcome.per_day(row.jobs), 2),
                "cost_per_month": output.cost_per_month(outcome.per_day(row.jobs), price),
                "mean_wait_minutes": minutes(row.mean_wait_ms),
            }
            for surface, row in sorted(outcome.by_surface.items(), key=lambda row: -row[1].jobs)
        },
    }


def _cap_figures(inputs: Inputs, outcome: Outcome, start_ms: int) -> dict[str, int | None]:
    cap = outcome.cap_per_day
    demand = None if cap is None else round(inputs.jobs_per_day(start_ms))
    return {"cap_per_day": cap, "jobs_per_day_without_cap": demand}


def _difference(current: dict[str, Any], proposed: dict[str, Any]) -> dict[str, Any]:
    before, after = current["jobs_per_day_by_rule"], proposed["jobs_per_day_by_rule"]
    return {
        **_minus(proposed, current, _FIGURES),
        "jobs_per_day_by_rule": {r: after.get(r, 0) - before.get(r, 0) for r in before | after},
        "by_surface": {
            surface: _minus(proposed["by_surface"][surface], row, _SURFACE_FIGURES)
            for surface, row in current["by_surface"].items()
        },
    }


def _minus(after: dict[str, Any], before: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {
        name: None if None in (before[name], after[name]) else round(after[name] - before[name], 2)
        for name in names
    }


def _cell(column: str, value: float | None, style: str) -> str:
    sign = "+" if column == "difference" and value else ""
    return "-" if value is None else format(value, sign + style)


def _print_figures(figures: dict[str, dict[str, Any]]) -> None:
    output.print_table(
        ["", *figures],
        [
            [label, *(_cell(column, of[name], style) for column, of in figures.items())]
            for name, (label, style) in _FIGURES.items()
            if any(of[name] is not None for of in figures.values())
        ],
    )
    by_rule = {column: of["jobs_per_day_by_rule"] for column, of in figures.items()}
    output.print_table(
        ["jobs per day by rule", *figures],
        [
            [printable(rule), *(_cell(column, of.get(rule), ",") for column, of in by_rule.items())]
            for rule in dict.fromkeys(rule for of in by_rule.values() for rule in of)
        ],
    )


def _print_surfaces(figures: dict[str, dict[str, Any]]) -> None:
    shown = {name: _FIGURES[name] for name in _SURFACE_FIGURES}
    if all(of["cost_per_month"] is None for of in figures.values()):
        del shown["cost_per_month"]
    for column, of in figures.items():
        output.print_table(
            [f"by surface, {column}", *(label for label, _ in shown.values())],
            [
                [printable(surface), *(_cell(column, row[n], shown[n][1]) for n in shown)]
                for surface, row in of["by_surface"].items()
            ],
        )


def _print_charts(loads: dict[str, list[int]]) -> None:
    top = max(map(max, loads.values()))
    for name, jobs in loads.items():
        click.echo(f"\nJobs per minute, {name}:")
        click.echo("\n".join(chart.terminal_chart(jobs, top, plain=output.is_ascii_only())))
