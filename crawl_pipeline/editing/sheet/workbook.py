"""The tabs of an .xlsx file.

No library's reader gives all that is needed. openpyxl has no links or merged cells in read-only
mode, and otherwise takes quadratic time over links. calamine has no links and drops error cells.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple
from xml.etree.ElementTree import Element

from openpyxl.formula.translate import Translator
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
from openpyxl.xml.constants import REL_NS, SHEET_MAIN_NS

from crawl_pipeline.editing.sheet.cells import formula_link
from crawl_pipeline.editing.sheet.tabs import EMPTY, MAX_ROWS, Cell, Limit, Row, Tab, tidy
from crawl_pipeline.editing.sheet.xlsx_archive import Archive
from crawl_pipeline.support.text_file import UnreadableFileError
from crawl_pipeline.support.wording import printable

MAX_TABS = 1_000
MAX_COLUMNS = 16_384
MAX_RANGE_CELLS = 1_000_000
MAX_CHARACTERS = 100_000_000
NOT_A_WORKBOOK = (
    "this is not an ordinary .xlsx workbook; "
    "save the sheet as .xlsx with no password, or each tab as CSV"
)

_Grid = dict[int, dict[int, Cell]]

_SHEET, _ROW, _LINK, _MERGE, _VALUE, _FORMULA, _STRING, _INLINE_STRING, _RUN, _TEXT = (
    f"{{{SHEET_MAIN_NS}}}{name}"
    for name in ("sheet", "row", "hyperlink", "mergeCell", "v", "f", "si", "is", "r", "t")
)
_ID = f"{{{REL_NS}}}id"
_MAIN_PART = re.compile(r"(xl/)?workbook\d*\.xml")
_LINK_TO_CELL = re.compile(r"=\s*HYPERLINK\s*\(\s*(\$?[A-Z]+\$?\d+)\s*[,)]", re.IGNORECASE)
# Excel escapes control characters like this, such as the carriage return in a pasted line.
_ESCAPED_CONTROL = re.compile(r"_x00[01][0-9A-F]_")


class _PlacedCell(NamedTuple):
    column: int
    cell: Cell
    # If the cell has a formula such as =HYPERLINK(B7), this is the cell that holds the URL: "B7".
    reference: str = ""


def open_tabs(file: str, data: bytes) -> list[Tab]:
    with _reporting_damage():
        archive = Archive(data)
        main_part = next(filter(_MAIN_PART.fullmatch, archive.parts), None)
        if not main_part:
            raise UnreadableFileError(NOT_A_WORKBOOK)
        parts = archive.relationships(main_part)
        reader = _TabReader(archive, parts.get(f"{REL_NS}/sharedStrings", ""))
        tabs, limit = [], Limit(MAX_TABS, "tabs")
        for sheet in archive.elements(main_part, _SHEET):
            limit.use(1)
            # A macro module of an old workbook is listed as a sheet with no part.
            if sheet.get(_ID):
                read = partial(reader.read, parts[sheet.attrib[_ID]])
                hidden = sheet.get("state", "visible") != "visible"
                tabs.append(
                    Tab(file, sheet.attrib["name"], read, in_workbook=True, is_hidden=hidden)
                )
    return tabs


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except UnreadableFileError:
        raise
    # A damaged file can raise a dozen kinds of error in zipfile, zlib and the XML parser.
    except Exception as error:
        raise UnreadableFileError(
            f"the workbook is damaged ({printable(str(error))}); download or save it again"
        ) from None


class _TabReader:
    def __init__(self, archive: Archive, strings_part: str) -> None:
        self._archive = archive
        # Some programs refer to this part without writing it, when it would be empty.
        strings = archive.elements(strings_part, _STRING) if strings_part in archive.parts else ()
        self._shared_strings = list(map(_string, strings))
        # A range or a shared string takes a few bytes in the file, but can fill any number of
        # cells. So the size of the file does not bound our memory, and these limits do.
        self._range_cells = Limit(MAX_RANGE_CELLS, "merged or linked cells")
        self._characters = Limit(MAX_CHARACTERS, "characters")
        self._rows = Limit(MAX_ROWS, "rows")

    def read(self, part: str) -> list[Row]:
        rows: _Grid = {}
        referring: list[tuple[int, _PlacedCell]] = []
        shared_formulas: dict[str, tuple[str, str]] = {}
        links, merges, number = [], [], 0
        with _reporting_damage():
            targets = self._archive.relationships(part)
            for element in self._archive.elements(part, _ROW, _LINK, _MERGE):
                if element.tag == _ROW:
                    number = int(float(element.get("r", number + 1)))
                    for placed in self._cells(element, shared_formulas):
                        rows.setdefault(number, {})[placed.column] = placed.cell
                        if placed.reference:
                            referring.append((number, placed))
                    if number in rows:
                        self._rows.use(1)
                elif element.tag == _MERGE:
                    self._range_cells.use(1)
                    merges.append(element.attrib["ref"])
                elif _ID in element.attrib:
                    # Excel stores a URL's fragment apart from the rest.
                    fragment = f"#{element.get('location')}" if element.get("location") else ""
                    link = tidy(targets[element.attrib[_ID]] + fragment)
                    self._characters.use(len(link))
                    links.append((element.attrib["ref"], link))

            for number, placed in referring:
                other_row, other_column = coordinate_to_tuple(placed.reference)
                link = rows.get(other_row, {}).get(other_column, EMPTY).text
                rows[number][placed.column] = Cell(placed.cell.text, link)
            self._fill_ranges(rows, links, merges)
        self._characters.use(sum(len(t) + len(u) for row in rows.values() for t, u in row.values()))
        return [Row(number, rows[number]) for number in sorted(rows)]

    def _cells(
        self, row: Element, shared_formulas: dict[str, tuple[str, str]]
    ) -> Iterator[_PlacedCell]:
        """Yield the cells that are not empty."""
        Limit(MAX_COLUMNS, "columns").use(len(row))
        column = 0
        for element in row:
            place = element.get("r", "")
            column = coordinate_to_tuple(place)[1] if place else column + 1
            text = self._value(element)
            if (tag := element.find(_FORMULA)) is None:
                if text:
                    yield _PlacedCell(column, Cell(text))
                continue
            formula, origin = f"={tag.text or ''}", place
            if tag.get("t") == "shared":
                # A formula that was filled down is stored only in its first cell.
                formula, origin = shared_formulas.setdefault(tag.attrib["si"], (formula, place))
            self._characters.use(len(formula))
            reference = match[1] if (match := _LINK_TO_CELL.match(formula)) else ""
            if reference and origin != place:
                reference = Translator(f"={reference}", origin).translate_formula(place)[1:]
            cell = Cell(formula) if text is None else Cell(text, formula_link(formula))
            if text != "":
                yield _PlacedCell(column, cell, reference.replace("$", ""))

    def _value(self, cell: Element) -> str | None:
        """Return the cell's saved value, or None if it has none.

        An empty string is not the same as None, since it can be the saved result of a formula.
        """
        kind, value = cell.get("t"), cell.findtext(_VALUE)
        if (inline := cell.find(_INLINE_STRING)) is not None:
            return _string(inline)
        if not value:
            return "" if kind == "str" else None
        if kind == "s":
            return self._shared_strings[int(value)]
        return str(value in ("1", "true")) if kind == "b" else _unescaped(value)

    def _fill_ranges(self, rows: _Grid, links: list[tuple[str, str]], merges: list[str]) -> None:
        """Copy each link and each merged cell into the rows that it spans, except empty ones."""
        numbers = sorted(rows)

        def rows_between(top: int, bottom: int, width: int = 1) -> list[dict[int, Cell]]:
            spanned = numbers[bisect_left(numbers, top) : bisect_right(numbers, bottom)]
            self._range_cells.use(len(spanned) * width)
            return [rows[number] for number in spanned]

        for area, link in links:
            left, top, right, bottom = range_boundaries(area)
            columns = range(left, right + 1)
            for cells in rows_between(top, bottom, len(columns)):
                for column in (c for c in columns if c == left or c in cells):
                    cells[column] = Cell(cells.get(column, EMPTY).text, link)
        for area in merges:
            left, top, _, bottom = range_boundaries(area)
            for cells in rows_between(top, bottom):
                if left in rows.get(top, ()):
                    cells[left] = rows[top][left]


def _string(element: Element) -> str:
    """Return a string's text, which may be stored in several runs with different formatting."""
    return _unescaped("".join(e.findtext(_TEXT, "") for e in (element, *element.findall(_RUN))))


def _unescaped(text: str) -> str:
    return tidy(_ESCAPED_CONTROL.sub(" ", text).replace("_x005F_", "_"))
