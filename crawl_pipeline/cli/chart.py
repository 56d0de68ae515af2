"""Jobs per minute, drawn for the terminal and as an SVG."""

import math
from collections.abc import Mapping, Sequence

_COLUMNS = 72
_ROWS = 6
_BLOCKS = " ▁▂▃▄▅▆▇█"
_ASCII_BLOCKS = " ....:::#"

_WIDTH, _PANEL_HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 860, 200, 64, 24, 36, 44
_COLOURS = ("#c2410c", "#0369a1")


def terminal_chart(load: Sequence[int], top: int, *, plain: bool) -> list[str]:
    """Draw up to _COLUMNS minutes, one column each. Averaging more would hide the bursts."""
    blocks, shown = _ASCII_BLOCKS if plain else _BLOCKS, load[:_COLUMNS]
    eighths = [math.ceil(jobs / max(top, 1) * _ROWS * 8) for jobs in shown]
    lines = []
    for row in reversed(range(_ROWS)):
        label = {_ROWS - 1: f"{top:,}", 0: "0"}.get(row, "")
        bars = "".join(blocks[min(8, max(0, height - row * 8))] for height in eighths)
        lines.append(f"{label:>7} |{bars}".rstrip())
    axis = "".join(f"{minute:<10}" for minute in range(0, len(shown), 10))
    return [*lines, f"{'minute':>7}  {axis}".rstrip()]


def svg_chart(loads: Mapping[str, Sequence[int]]) -> str:
    """Draw a panel for each load, on one scale. The names are ours, and need no escaping."""
    top = max(1, *map(max, loads.values()))
    panels = [
        f'<g transform="translate(0 {number * _PANEL_HEIGHT})">'
        f"{_panel(name, load, top, _COLOURS[number])}</g>"
        for number, (name, load) in enumerate(loads.items())
    ]
    size = f'width="{_WIDTH}" height="{_PANEL_HEIGHT * len(loads)}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} '
            f'viewBox="0 0 {_WIDTH} {_PANEL_HEIGHT * len(loads)}" '
            'font-family="sans-serif" font-size="12" fill="#333">',
            f'<title>Jobs per minute</title><rect {size} fill="white"/>',
            *panels,
            "</svg>\n",
        ]
    )


def _panel(name: str, load: Sequence[int], top: int, colour: str) -> str:
    floor, width = _PANEL_HEIGHT - _BOTTOM, _WIDTH - _LEFT - _RIGHT
    minute_width = width / len(load)
    steps = "".join(
        f"H{_LEFT + minute * minute_width:.1f}V{floor - jobs / top * (floor - _TOP):.1f}"
        for minute, jobs in enumerate(load)
        if minute == 0 or jobs != load[minute - 1]
    )
    hour_step = math.ceil(len(load) / 60 / 12)
    hours = "".join(
        f'<text x="{_LEFT + hour * 60 * minute_width:.1f}" y="{floor + 16}" '
        f'text-anchor="middle">{hour}</text>'
        for hour in range(0, len(load) // 60 + 1, hour_step)
    )
    return (
        f'<text x="{_LEFT}" y="22" font-size="14" font-weight="bold">'
        f"{name.capitalize()}: jobs per minute, peak {max(load):,}</text>"
        f'<path d="M{_LEFT} {floor}{steps}H{_LEFT + width}V{floor}Z" fill="{colour}" '
        f'stroke="{colour}" stroke-width="0.5"/>'
        f'<path d="M{_LEFT} {_TOP}V{floor}h{width}" fill="none" stroke="#888"/>'
        f'<text x="{_LEFT - 6}" y="{_TOP + 4}" text-anchor="end">{top:,}</text>'
        f'<text x="{_LEFT - 6}" y="{floor + 4}" text-anchor="end">0</text>{hours}'
        f'<text x="{_LEFT + width / 2}" y="{floor + 32}" text-anchor="middle">'
        "hours from midnight UTC</text>"
    )
