"""The option `--replay` of `simulate`, which compares intervals on past publication times."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from crawl_pipeline.cli import chart, output
from crawl_pipeline.features.learning.replay import STRATEGIES, WARM_UP_DAYS, Replay
from crawl_pipeline.features.learning.replay_trace import read_trace
from crawl_pipeline.features.learning.settings import LearningSettings
from crawl_pipeline.support.clock import DAY_MS
from crawl_pipeline.support.wording import counted

_FIGURES = {
    "fetches": ("fetches", ",d"),
    "fetches_per_day": ("fetches a day", ",d"),
    "busiest_day": ("on the busiest day", ",d"),
    "cost_per_month": (f"cost per {output.DAYS_PER_MONTH} days", ",.2f"),
    "mean_delay_minutes": ("mean delay (minutes)", ",.1f"),
    "p95_delay_minutes": ("95th-percentile delay", ",.1f"),
    "longest_delay_minutes": ("longest delay", ",.1f"),
    "missed_articles": ("articles gone before a fetch", ",d"),
    "fetches_relative_to_fixed": ("fetches, relative to fixed at the same delay", ".3f"),
}


def run_replay(path: Path, settings: LearningSettings, price: float | None) -> dict[str, Any]:
    """Return what `--json` prints."""
    replay = Replay(read_trace(path), settings)
    warnings = [replay.budget.warning] if replay.budget.warning else []
    warnings += replay.trace.warnings
    if replay.warm_up_days < WARM_UP_DAYS:
        warnings.append(f"The file is too short for {WARM_UP_DAYS} days of warm-up.")
    if settings.plan.cadence_rules_path:
        warnings.append("The rules are left out: a source has no surface, topic or host.")
    for warning in warnings:
        output.print_warning(warning)

    days = len(replay.ticks_ms) * replay.ticks_ms.step / DAY_MS
    with output.progress_bar("Replaying", days * len(STRATEGIES)) as update:
        result = replay.run(partial(update, advance=1))
    for name in STRATEGIES:
        result[name]["cost_per_month"] = output.cost_per_month(
            result[name]["fetches_per_day"], price
        )
    return result | {"warnings": warnings}


def print_replay(result: dict[str, Any], settings: LearningSettings) -> None:
    click.echo(
        f"Replayed {counted(result['articles'], 'article')} of "
        f"{counted(result['sources'], 'source')} over {result['days']:g} days, after "
        f"{counted(result['warm_up_days'], 'day')} of warm-up.\nThe learnt intervals had "
        f"{result['budget_per_day']:,} jobs a day (PAGE_JOBS_PER_DAY), and "
        f"{settings.floor_minutes:g} to {settings.ceiling_minutes:g} minutes."
    )
    output.print_table(
        ["", f"fixed {settings.plan.page_refresh_minutes:g} min", "Nutch-style", "learnt"],
        [
            [label, *(format(result[name][figure], style) for name in STRATEGIES)]
            for figure, (label, style) in _FIGURES.items()
            if any(result[name][figure] for name in STRATEGIES)
        ],
    )


def replay_chart(result: dict[str, Any]) -> str:
    articles = [count / result["days"] for count in result["articles_by_hour"]]
    learnt = [count / result["days"] for count in result["learnt"]["fetches_by_hour"]]
    fixed = [count / result["days"] for count in result["fixed"]["fetches_by_hour"]]
    most_fetches = max(learnt + fixed)
    panels = [
        chart.Panel("Fetches per hour, with the fixed interval", fixed, most_fetches),
        chart.Panel("Fetches per hour, with learnt intervals", learnt, most_fetches),
        chart.Panel("Articles published per hour", articles, max(articles)),
    ]
    title = "Articles and fetches by hour of the day"
    return chart.svg_panels(title, panels, "hour of the day (UTC)", values_per_hour=1)
