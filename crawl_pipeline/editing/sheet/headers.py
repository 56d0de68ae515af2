"""The columns of a market tab, the Topics tab and a plain table, and how a header is found."""

from collections.abc import Sequence
from typing import NamedTuple

from crawl_pipeline.editing.sheet.tabs import EMPTY, Cell, Row
from crawl_pipeline.support.csv_table import column_key

TOPIC, SECTION_URL, APPROVED = MARKET_COLUMNS = ("Topic", "Section URL", "Approved")
DISPLAY_VALUE, SECTION_ID = TOPICS_COLUMNS = ("Topic display value", "Section id")
URL, SURFACE_ID, _ = PLAIN_COLUMNS = ("url", "surface_id", TOPIC)
ALL_COLUMNS = {*MARKET_COLUMNS, *TOPICS_COLUMNS, *PLAIN_COLUMNS}

_KNOWN = {column_key(name): name for name in ALL_COLUMNS}


class Header(NamedTuple):
    """A row, and the positions of each known column name in it."""

    row: Row
    columns: dict[str, list[int]]

    def missing(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self.columns]

    def cell(self, row: Row, name: str) -> Cell:
        return row.cells.get(self.columns[name][0], EMPTY)

    def text(self, row: Row, name: str) -> str:
        return self.cell(row, name).text


def _as_header(row: Row) -> Header:
    columns: dict[str, list[int]] = {}
    for column, cell in row.cells.items():
        if name := _KNOWN.get(column_key(cell.text)):
            columns.setdefault(name, []).append(column)
    return Header(row, columns)


def find_header(rows: Sequence[Row], names: Sequence[str]) -> Header:
    """Return the first row that has all of `names`, or else the one that has most."""
    best = Header(Row(0, {}), {})
    for header in map(_as_header, rows):
        if len(header.missing(names)) < len(best.missing(names)):
            best = header
            if not best.missing(names):
                break
    return best
