import re
from xml.etree import ElementTree

import pytest

from crawl_pipeline.cli.chart import Panel, svg_panels, terminal_chart


def drawn(values, top):
    """Return the height of each step of the chart, and the chart's texts."""
    root = ElementTree.fromstring(svg_panels("All", [Panel("One", values, top)], "hours", 1))
    outline = root.find("{*}g/{*}path").get("d")
    *steps, floor = map(float, re.findall(r"V([\d.]+)", outline))
    return [floor - y for y in steps], [text.text for text in root.iterfind("{*}g/{*}text")]


def test_steps_are_in_proportion_to_the_values():
    heights, texts = drawn([0, 0.6, 0.6, 2.4], top=2.4)

    assert [height / max(heights) for height in heights] == pytest.approx([0, 0.25, 1])
    assert texts == ["One", "2.4", "0", "0", "1", "2", "3", "4", "hours"]


def test_a_chart_of_zeros_is_flat():
    assert drawn([0, 0], top=0)[0] == [0]


def test_the_terminal_chart_starts_at_the_first_job():
    *_, bottom, axis = terminal_chart([0] * 480 + [9, 0, 9] + [0] * 9, top=9, plain=True)
    assert (bottom.split("|")[1], axis.split()) == ("# #", ["minute", "480", "490"])
