"""`simulate --replay`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from crawl_pipeline.cli import output
from crawl_pipeline.features.learning.replay import STRATEGIES, WARM_UP_DAYS, Replay
from crawl_pipeline.features.learning.replay_trace import read_trace
from crawl_pipeline.settings.groups import PlanSettings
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
    "fetches_relative_to_fixed": ("fetches, relative to a fixed interval as fast", ".3f"),
}
_LEFT, _HOUR_WIDTH, _BAR_HEIGHT, _PANEL_HEIGHT = 64, 32, 120, 190


def run_replay(
    path: Path, settings: PlanSettings, *, svg: Path | None, price: float | None, as_json: bool
) -> None:
    replay = Replay(read_trace(path), settings)
    warnings = [replay.budget.warning] if replay.budget.warning else []
    if replay.warm_up_days < WARM_UP_DAYS:
        warnings.append(f"The file is too short for {WARM_UP_DAYS} days of warm-up.")
    if settings.cadence_rules_path:
        warnings.append("The rules are left out: a source has no surface, topic or host.")
    for warning in warnings:
        output.print_warning(warning)

    days = len(replay.ticks_ms) * replay.ticks_ms.step / DAY_MS
    with output.progress_bar("Replaying", days * len(STRATEGIES)) as advance:
        result = replay.run(advance)
    for name in STRATEGIES:
        result[name]["cost_per_month"] = output.cost_per_month(
            result[name]["fetches_per_day"], price
        )
    if svg:
        output.write_svg(svg, _svg(result))
    if as_json:
        output.print_json(result | {"warnings": warnings})
    else:
        _print_result(result, settings)


def _print_result(result: dict[str, Any], settings: PlanSettings) -> None:
    click.echo(
        f"Replayed {counted(result['articles'], 'article')} of "
        f"{counted(result['sources'], 'source')} over {result['days']:g} days, after "
        f"{counted(result['warm_up_days'], 'day')} of warm-up.\nThe learnt intervals had "
        f"{result['budget_per_day']:,} jobs a day (PAGE_JOBS_PER_DAY), and "
        f"{settings.floor_minutes:g} to {settings.ceiling_minutes:g} minutes."
    )
    output.print_table(
        ["", f"fixed {settings.page_refresh_minutes:g} min", "Nutch-style", "learnt"],
        [
            [label, *(format(result[name][figure], style) for name in STRATEGIES)]
            for figure, (label, style) in _FIGURES.items()
            if any(result[name][figure] for name in STRATEGIES)
        ],
    )


def _svg(result: dict[str, Any]) -> str:
    articles, learnt, fixed = (
        [count / result["days"] for count in counts]
        for counts in (
            result["articles_by_hour"],
            result["learnt"]["fetches_by_hour"],
            result["fixed"]["fetches_by_hour"],
        )
    )
    panels = [
        ("Articles published", articles, max(articles), "#047857"),
        ("Fetches, with learnt intervals", learnt, max(learnt + fixed), "#0369a1"),
        ("Fetches, with the fixed interval", fixed, max(learnt + fixed), "#c2410c"),
    ]
    width, height = _LEFT + 25 * _HOUR_WIDTH, len(panels) * _PANEL_HEIGHT
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="12" fill="#333">',
            "<title>Articles and fetches by hour of the day</title>",
            f'<rect width="{width}" height="{height}" fill="white"/>',
            *(
                f'<g transform="translate({_LEFT} {row * _PANEL_HEIGHT + 36})">{_bars(*panel)}</g>'
                for row, panel in enumerate(panels)
            ),
            "</svg>\n",
        ]
    )


def _bars(title: str, by_hour: Sequence[float], top: float, colour: str) -> str:
    heights = [value / (top or 1) * _BAR_HEIGHT for value in by_hour]
    return (
        f'<text y="-12" font-size="14" font-weight="bold">{title}, by hour of the day (UTC)</text>'
        f'<text x="-6" y="10" text-anchor="end">{top:,.{0 if top >= 10 else 1}f}</text>'
        f'<text x="-6" y="{_BAR_HEIGHT}" text-anchor="end">0</text>'
    ) + "".join(
        f'<rect x="{hour * _HOUR_WIDTH + 2}" y="{_BAR_HEIGHT - height:.1f}" '
        f'width="{_HOUR_WIDTH - 4}" height="{height:.1f}" fill="{colour}"/>'
        f'<text x="{(hour + 0.5) * _HOUR_WIDTH:g}" y="{_BAR_HEIGHT + 16}" '
        f'text-anchor="middle">{hour}</text>'
        for hour, height in enumerate(heights)
    )
