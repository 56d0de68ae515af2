"""The tabs of an .xlsx file.

`openpyxl.load_workbook` will not do. Read-only, it has no links or merged cells. Otherwise it takes
quadratic time over links, and gives either a formula or its result. So its parts are used directly.
"""

import io
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from xml.etree.ElementTree import Element, SubElement, iterparse

from openpyxl.packaging.relationship import get_dependents, get_rels_path
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
from openpyxl.worksheet._reader import (
    FORMULA_TAG,
    INLINE_STRING,
    ROW_TAG,
    VALUE_TAG,
    WorkSheetParser,
)
from openpyxl.xml.constants import REL_NS, SHEET_MAIN_NS

from crawl_pipeline.editing.sheet.cells import formula_link
from crawl_pipeline.editing.sheet.tabs import EMPTY, MAX_ROWS, TOO_MANY_ROWS, Cell, Row, Tab, tidy
from crawl_pipeline.support.text_file import UnreadableFileError
from crawl_pipeline.support.wording import printable

MAX_UNPACKED_BYTES = 100 * 1024 * 1024
NOT_A_WORKBOOK = (
    "this is not an ordinary .xlsx workbook; "
    "save the sheet as .xlsx with no password, or each tab as CSV"
)

_Grid = dict[int, dict[int, Cell]]

_LINK_TAG = f"{{{SHEET_MAIN_NS}}}hyperlink"
_MERGE_TAG = f"{{{SHEET_MAIN_NS}}}mergeCell"
_TEXT_TAG = f"{{{SHEET_MAIN_NS}}}t"
_LINK_TO_CELL = re.compile(r"=\s*HYPERLINK\s*\(\s*(\$?[A-Z]+\$?\d+)\s*[,)]", re.IGNORECASE)
# How Excel writes a control character, such as the carriage return in a pasted line.
_ESCAPED_CONTROL = re.compile(r"_x00[01][0-9A-F]_")


def open_tabs(file: str, data: bytes) -> list[Tab]:
    with _unless_damaged():
        book = ExcelReader(io.BytesIO(data), keep_links=False)
        # zipfile never unpacks more than the size that an entry declares.
        if sum(entry.file_size for entry in book.archive.infolist()) > MAX_UNPACKED_BYTES:
            raise UnreadableFileError(
                f"the workbook unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes"
            )
        if "xl/workbook.xml" not in book.valid_files:
            raise UnreadableFileError(NOT_A_WORKBOOK)
        book.read_manifest()
        book.read_workbook()
        sheets = list(book.parser.find_sheets())
        if sum(_count_rows(book.archive.read(p)) for p in {p.target for _, p in sheets}) > MAX_ROWS:
            raise UnreadableFileError(TOO_MANY_ROWS)
        book.read_strings()
        tabs = [
            Tab(
                file,
                sheet.name,
                partial(_read_rows, book, part.target),
                in_workbook=True,
                is_hidden=sheet.state != "visible",
            )
            for sheet, part in sheets
        ]
    if not tabs:
        # As in Strict Open XML, which has other names for everything.
        raise UnreadableFileError(NOT_A_WORKBOOK)
    return tabs


@contextmanager
def _unless_damaged() -> Iterator[None]:
    try:
        yield
    except UnreadableFileError:
        raise
    # openpyxl has no error of its own for a damaged file, and lets through a dozen others.
    except Exception as error:
        raise UnreadableFileError(
            f"the workbook is damaged ({printable(str(error))}); download or save it again"
        ) from None


def _count_rows(xml: bytes) -> int:
    """Count end tags, since parsing as far as the limit would take a long time."""
    return xml.count(b"/row>") + xml.count(b":row>")


def _read_rows(book: Any, part: str) -> list[Row]:
    rows: _Grid = {}
    references: dict[tuple[int, int], str] = {}
    links, merged = [], []
    with _unless_damaged(), book.archive.open(part) as source:
        parser = WorkSheetParser(source, book.shared_strings, data_only=True)
        for _, element in iterparse(source):
            if element.tag == ROW_TAG:
                for number, column, cell, formula in _cells(parser, element):
                    rows.setdefault(number, {})[column] = cell
                    if formula and (match := _LINK_TO_CELL.match(formula)):
                        references[number, column] = match[1].replace("$", "")
                element.clear()
            elif element.tag == _LINK_TAG:
                links.append(element.attrib)
            elif element.tag == _MERGE_TAG:
                merged.append(element.attrib["ref"])

        for (number, column), reference in references.items():
            row, other = coordinate_to_tuple(reference)
            link = rows.get(row, {}).get(other, EMPTY).text
            rows[number][column] = Cell(rows[number][column].text, link)
        _attach_links(rows, _link_targets(book, part, links))
        _fill_merged(rows, merged)
    return [Row(number, rows[number]) for number in sorted(rows)]


def _cells(parser: Any, row: Element) -> Iterator[tuple[int, int, Cell, str]]:
    """Yield the row, column, content and formula of each cell that is not empty."""
    for element in row:
        # openpyxl reads unformatted inline text several times faster as a plain value.
        inline = element.find(INLINE_STRING)
        if inline is not None and len(inline) == 1 and inline[0].tag == _TEXT_TAG:
            element.set("t", "str")
            SubElement(element, VALUE_TAG).text = inline[0].text
    number, parsed = parser.parse_row(row)
    # It would keep the height of each row, and a formatted tab may have a million.
    parser.row_dimensions.clear()
    for fields, element in zip(parsed, row, strict=True):
        if len(element):
            formula = _formula(parser, element)
            if (cell := _cell(fields, formula)) != EMPTY:
                yield number, fields["column"], cell, formula


def _formula(parser: Any, element: Element) -> str:
    if element.find(FORMULA_TAG) is None:
        return ""
    formula = parser.parse_formula(element)
    return formula if isinstance(formula, str) else getattr(formula, "text", "=")


def _cell(fields: dict[str, Any], formula: str) -> Cell:
    value = fields["value"]
    if value is None:
        # The type "str" with no value is a result too: the empty text.
        return EMPTY if fields["data_type"] == "str" else Cell(formula)
    return Cell(tidy(_ESCAPED_CONTROL.sub(" ", str(value))), formula and formula_link(formula))


def _link_targets(book: Any, part: str, links: list[dict[str, str]]) -> Iterator[tuple[str, str]]:
    """Yield the cells and the target of each link that leads out of the workbook."""
    outward = [(link, link[key]) for link in links if (key := f"{{{REL_NS}}}id") in link]
    targets = get_dependents(book.archive, get_rels_path(part)).to_dict() if outward else {}
    for link, target_id in outward:
        # Excel keeps a URL's fragment apart from the rest.
        fragment = f"#{link['location']}" if link.get("location") else ""
        yield link["ref"], tidy(targets[target_id].Target + fragment)


def _attach_links(rows: _Grid, links: Iterator[tuple[str, str]]) -> None:
    numbers = sorted(rows)
    for area, link in links:
        left, top, right, bottom = range_boundaries(area)
        for number in _between(numbers, top, bottom):
            cells = rows[number]
            for column in {left, *(c for c in cells if left <= c <= right)}:
                cells[column] = Cell(cells.get(column, EMPTY).text, link)


def _fill_merged(rows: _Grid, areas: list[str]) -> None:
    """A merged cell counts for each row that it spans. Spacer rows stay empty."""
    numbers = sorted(rows)
    for area in areas:
        left, top, _, bottom = range_boundaries(area)
        if left in rows.get(top, {}):
            for number in _between(numbers, top, bottom):
                rows[number][left] = rows[top][left]


def _between(numbers: list[int], top: int, bottom: int) -> list[int]:
    return numbers[bisect_left(numbers, top) : bisect_right(numbers, bottom)]
