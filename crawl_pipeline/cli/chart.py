"""The charts of `simulate`, for the terminal and as SVG."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_COLUMNS = 72
_ROWS = 6
_BLOCKS = " ▁▂▃▄▅▆▇█"
_ASCII_BLOCKS = " ....:::#"

_WIDTH, _PANEL_HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 860, 200, 64, 24, 36, 44
_COLOURS = ("#c2410c", "#0369a1", "#047857")


class Panel(NamedTuple):
    """One chart. `top` is the maximum of its y-axis."""

    title: str
    values: Sequence[float]
    top: float


def terminal_chart(load: Sequence[int], top: int, *, plain: bool) -> list[str]:
    """Draw a bar for each minute, for up to _COLUMNS minutes.

    Later minutes are left out. Averaging several minutes into one bar would hide the bursts.
    """
    # Skip a pause at the start, which would leave the chart empty.
    start = next((minute for minute, jobs in enumerate(load) if jobs), 0)
    blocks, shown = _ASCII_BLOCKS if plain else _BLOCKS, load[start : start + _COLUMNS]
    eighths = [math.ceil(jobs / max(top, 1) * _ROWS * 8) for jobs in shown]
    lines = []
    for row in reversed(range(_ROWS)):
        label = {_ROWS - 1: f"{top:,}", 0: "0"}.get(row, "")
        bars = "".join(blocks[min(8, max(0, height - row * 8))] for height in eighths)
        lines.append(f"{label:>7} |{bars}".rstrip())
    axis = "".join(f"{start + minute:<10}" for minute in range(0, len(shown), 10))
    return [*lines, f"{'minute':>7}  {axis}".rstrip()]


def svg_chart(loads: Mapping[str, Sequence[int]]) -> str:
    """Draw the jobs per minute of each simulation, all on one scale."""
    top = max(1, *map(max, loads.values()))
    panels = [
        Panel(f"{name.capitalize()}: jobs per minute, peak {max(load):,}", load, top)
        for name, load in loads.items()
    ]
    return svg_panels("Jobs per minute", panels, "hours from the start", values_per_hour=60)


def svg_panels(title: str, panels: Sequence[Panel], x_label: str, values_per_hour: int) -> str:
    """Draw step charts, one below the other. No text is escaped, so pass no user input."""
    height = _PANEL_HEIGHT * len(panels)
    size = f'width="{_WIDTH}" height="{height}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} viewBox="0 0 {_WIDTH} {height}" '
            'font-family="sans-serif" font-size="12" fill="#333">',
            f'<title>{title}</title><rect {size} fill="white"/>',
            *(
                f'<g transform="translate(0 {number * _PANEL_HEIGHT})">'
                f"{_panel(panel, _COLOURS[number], x_label, values_per_hour)}</g>"
                for number, panel in enumerate(panels)
            ),
            "</svg>\n",
        ]
    )


def _panel(panel: Panel, colour: str, x_label: str, values_per_hour: int) -> str:
    title, values, top = panel
    floor, width = _PANEL_HEIGHT - _BOTTOM, _WIDTH - _LEFT - _RIGHT
    step_width = width / len(values)
    steps = "".join(
        f"H{_LEFT + index * step_width:.1f}V{floor - value / (top or 1) * (floor - _TOP):.1f}"
        for index, value in enumerate(values)
        if index == 0 or value != values[index - 1]
    )
    hours = len(values) / values_per_hour
    hour_labels = "".join(
        f'<text x="{_LEFT + hour / hours * width:.1f}" y="{floor + 16}" '
        f'text-anchor="middle">{hour}</text>'
        for hour in range(0, int(hours) + 1, math.ceil(hours / 12))
    )
    top_label = f"{round(top, 1):g}" if top < 10 else f"{top:,.0f}"
    return (
        f'<text x="{_LEFT}" y="22" font-size="14" font-weight="bold">{title}</text>'
        f'<path d="M{_LEFT} {floor}{steps}H{_LEFT + width}V{floor}Z" fill="{colour}" '
        f'stroke="{colour}" stroke-width="0.5"/>'
        f'<path d="M{_LEFT} {_TOP}V{floor}h{width}" fill="none" stroke="#888"/>'
        f'<text x="{_LEFT - 6}" y="{_TOP + 4}" text-anchor="end">{top_label}</text>'
        f'<text x="{_LEFT - 6}" y="{floor + 4}" text-anchor="end">0</text>{hour_labels}'
        f'<text x="{_LEFT + width / 2}" y="{floor + 32}" text-anchor="middle">{x_label}</text>'
    )
