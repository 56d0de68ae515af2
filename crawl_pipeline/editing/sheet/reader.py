"""Turns the tabs of a spreadsheet into pages, and collects every error and warning.

A market's tab lists the pages of one surface, with topics that the tab Topics maps. A plain table
has the columns url, surface_id and topic, and needs no mapping.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from crawl_pipeline.contracts.types import Page
from crawl_pipeline.editing.sheet import cells, headers
from crawl_pipeline.editing.sheet.files import open_files
from crawl_pipeline.editing.sheet.headers import Header, find_header
from crawl_pipeline.editing.sheet.markets import MARKETS
from crawl_pipeline.editing.sheet.tabs import MAX_ROWS, Limit, LimitError, Notice, Row, Tab, folded
from crawl_pipeline.planning.addresses import address_of
from crawl_pipeline.sources.lint import lint
from crawl_pipeline.sources.list_file import LoadedList
from crawl_pipeline.support.text_file import UnreadableFileError
from crawl_pipeline.support.wording import counted, did_you_mean, listed, printable, quoted

_MAX_LIST_WARNINGS = 20
_TOPICS_TAB = "topics"
_SCHEME_AND_WWW = re.compile(r"https?://(www\.)?", re.IGNORECASE)


@dataclass
class Sheet:
    """The result of reading the files. If there are errors, some rows are missing from `pages`."""

    errors: list[Notice] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    skipped_tabs: list[Notice] = field(default_factory=list)
    # Each URL's (surface, topic) pairs.
    contexts: dict[str, set[tuple[str, str]]] = field(default_factory=lambda: defaultdict(set))
    # The surfaces that the sheet covers. A surface is here even if none of its rows is approved,
    # because --merge must then empty it and not keep its old pages.
    surfaces: set[str] = field(default_factory=set)
    # The tab and row where each URL first appears, for warnings.
    first_rows: dict[str, tuple[Tab, int]] = field(default_factory=dict)

    def pages(self, merge_into: Sequence[Page] = ()) -> list[Page]:
        """Return the pages, sorted so that the order of rows and files does not change the list.

        The pages of `merge_into` keep their contexts on the surfaces that the sheet does not have.
        """
        pages: dict[str, Page] = {}
        for page in merge_into:
            kept = [c for c in page["contexts"] if c["surface_id"] not in self.surfaces]
            if kept or page["url"] in self.contexts:
                pages[page["url"]] = {**page, "contexts": kept}
        for url, pairs in self.contexts.items():
            contexts = pages.setdefault(url, {"url": url, "contexts": []})["contexts"]
            contexts += [{"surface_id": surface, "topic": topic} for surface, topic in pairs]
            contexts.sort(key=itemgetter("surface_id", "topic"))
        return [pages[url] for url in sorted(pages, key=_sort_key)]

    def warn_of_pages(self, urls: list[str], document: dict[str, Any], new: LoadedList) -> None:
        """Add the warnings that `validate` would give about the pages in `urls`.

        Other pages are left out, so that each import does not repeat the same old warnings.
        """
        if not urls:
            return
        edited = {address_of(url): url for url in urls if url in self.first_rows}
        notices = []
        for problem in lint(document, new.items):
            url = problem.url or ""
            # When an address is spelt in several ways, the warning names the first spelling. That
            # one may come from the old list and have no row, so find the row by the address.
            row_url = edited.get(address_of(url))
            if row_url and (problem.kind == "twins" or url in self.first_rows):
                tab, row = self.first_rows[row_url if problem.kind == "twins" else url]
                notices.append(tab.notice(f"{quoted(url)} {problem.message}", row))
        self.warnings += notices[:_MAX_LIST_WARNINGS]
        if len(notices) > _MAX_LIST_WARNINGS:
            self.warnings.append(Notice("There are more: `crawl-pipeline validate` lists them."))


def _sort_key(url: str) -> tuple[str, str, int, str]:
    """Sort by the URL without its scheme and www., as the editors' exporter does.

    The other parts of the key give a fixed order to URLs that would otherwise be equal.
    """
    bare = _SCHEME_AND_WWW.sub("", url, count=1)
    return bare.lower(), bare, -len(url), url


def read_sheet(paths: Sequence[Path], more_markets: Mapping[str, str]) -> Sheet:
    surfaces = {folded(tab): surface for tab, surface in [*MARKETS.items(), *more_markets.items()]}
    tabs, errors = open_files(paths, {*surfaces, _TOPICS_TAB})
    sheet = Sheet(errors)
    _Reader(sheet, surfaces).read(tabs)
    found = [tab.name for tab in tabs]
    for name in more_markets:
        if folded(name) not in map(folded, found):
            message = f"--tab names {quoted(name)}, but no tab does{did_you_mean(name, found)}"
            sheet.warnings.append(Notice(message))
    return sheet


class _Reader:
    def __init__(self, sheet: Sheet, surfaces: Mapping[str, str]) -> None:
        self._sheet = sheet
        self._surfaces = surfaces
        self._row_limit = Limit(MAX_ROWS, "rows")
        # This is None until a Topics tab has been read. If that tab is missing, we report one
        # error, and not an unmapped topic in every row.
        self._section_ids: dict[str, str] | None = None
        self._needs_topics = False
        self._hint = cache(lambda topic: did_you_mean(topic, self._section_ids or ()))

    def read(self, tabs: list[Tab]) -> None:
        first: dict[str, Tab] = {}
        files_with_markets = {tab.file for tab in tabs if folded(tab.name) in self._surfaces}
        for tab in sorted(tabs, key=lambda tab: folded(tab.name) != _TOPICS_TAB):
            name = folded(tab.name)
            try:
                if name in self._surfaces or name == _TOPICS_TAB:
                    if first.setdefault(name, tab) is not tab:
                        self._fail(tab, f"{printable(first[name].file)} has this tab too; give one")
                    elif name != _TOPICS_TAB:
                        self._read_market(tab, self._surfaces[name])
                    elif files_with_markets:
                        self._read_topics(tab)
                    else:
                        self._read_other(tab)
                elif name.startswith("draft "):
                    self._sheet.skipped_tabs.append(tab.notice("a draft"))
                elif tab.in_workbook and tab.file in files_with_markets:
                    self._sheet.skipped_tabs.append(tab.notice("not a market"))
                else:
                    self._read_other(tab)
            except UnreadableFileError as error:
                self._fail(tab, str(error))
                if isinstance(error, LimitError):
                    return
        if self._needs_topics and _TOPICS_TAB not in first:
            message = 'there is no tab "Topics" to map the topics; with CSV, give its file too'
            self._sheet.errors.append(Notice(message))

    def _read_topics(self, tab: Tab) -> None:
        rows = self._rows(tab)
        header = _check_header(find_header(rows, headers.TOPICS_COLUMNS), headers.TOPICS_COLUMNS)
        self._section_ids = {}
        for row in rows:
            shown = header.text(row, headers.DISPLAY_VALUE)
            section_id = header.text(row, headers.SECTION_ID)
            if row.number > header.row.number:
                for text in (shown, section_id):
                    with self._reporting(tab, row):
                        cells.check_formula(text)
            if shown and section_id and row is not header.row:
                earlier = self._section_ids.setdefault(folded(shown), section_id)
                if earlier != section_id:
                    both = f"{quoted(earlier)} and {quoted(section_id)}"
                    self._fail(tab, f"the topic {quoted(shown)} maps to both {both}", row.number)

    def _read_market(self, tab: Tab, surface: str) -> None:
        rows = self._rows(tab)
        header = find_header(rows, headers.MARKET_COLUMNS)
        if header.missing(headers.MARKET_COLUMNS):
            if self._read_plain(tab, rows):
                return
            if not any(
                cells.has_url(cell) or cells.approval(cell.text)
                for row in rows
                for cell in row.cells.values()
            ):
                self._sheet.skipped_tabs.append(tab.notice("it has no table"))
                return
        self._sheet.surfaces.add(surface)
        self._read_table(tab, rows, _check_header(header, headers.MARKET_COLUMNS), surface)

    def _read_other(self, tab: Tab) -> None:
        rows = self._rows(tab)
        if self._read_plain(tab, rows):
            return
        if not find_header(rows, headers.MARKET_COLUMNS).missing(headers.MARKET_COLUMNS):
            reason = "not a market; --tab NAME=SURFACE makes it one"
        else:
            missing = find_header(rows, headers.PLAIN_COLUMNS).missing(headers.PLAIN_COLUMNS)
            reason = f"not a market, and a plain table would need {_column_names(missing).lower()}"
        self._sheet.skipped_tabs.append(tab.notice(reason))

    def _read_plain(self, tab: Tab, rows: list[Row]) -> bool:
        """Read the tab if it is a plain table, and return whether it was one."""
        header = find_header(rows, headers.PLAIN_COLUMNS)
        if header.missing(headers.PLAIN_COLUMNS):
            return False
        for row in rows:
            surface = " ".join(header.text(row, headers.SURFACE_ID).split())
            if surface and cells.has_url(header.cell(row, headers.URL)):
                self._sheet.surfaces.add(surface)
        self._read_table(tab, rows, _check_header(header, headers.PLAIN_COLUMNS), None)
        return True

    def _read_table(self, tab: Tab, rows: list[Row], header: Header, market: str | None) -> None:
        """Read the approved rows. `market` is the tab's surface, or None for a plain table."""
        url_column = headers.SECTION_URL if market else headers.URL
        if tab.is_hidden:
            self._warn(tab, 'it is hidden, but was read; put "DRAFT " before its name to skip it')
        for row in self._approved(tab, rows, header, url_column):
            if row.width and max(row.cells) >= header.row.width:
                message = "it has more cells than the header; is a comma outside quotes?"
                self._warn(tab, message, row.number)
            # Each cell is read on its own, so that a row's faults are all reported at once.
            url = surface = topic = ""
            with self._reporting(tab, row):
                cell = header.cell(row, url_column)
                url = cells.url_in(cell)
                if cells.may_be_truncated(cell, url):
                    self._warn(tab, f"{quoted(cell.text)} is read only up to the space", row.number)
            with self._reporting(tab, row):
                surface = market or _required_text(header, row, headers.SURFACE_ID)
            with self._reporting(tab, row):
                shown = _required_text(header, row, headers.TOPIC)
                topic = self._section_id(shown) if market else shown
            if url and surface and topic:
                self._sheet.contexts[url].add((surface, topic))
                self._sheet.first_rows.setdefault(url, (tab, row.number))

    def _approved(
        self, tab: Tab, rows: list[Row], header: Header, url_column: str
    ) -> Iterator[Row]:
        """Yield the approved rows. If a plain table has no Approved column, that is every row."""
        used = [columns[0] for columns in header.columns.values()]
        unclear = defaultdict(list)
        for row in rows:
            url = header.cell(row, url_column)
            if not cells.has_url(url):
                is_title = row.number < header.row.number
                is_spacer = row.cells.keys().isdisjoint(used)
                is_header_again = folded(url.text) == folded(header.text(header.row, url_column))
                if is_title or is_spacer or is_header_again:
                    continue
            # A URL that is alone in a row above the header is only a note. A row with more cells is
            # read as data, since sorting the tab can move rows above the header.
            elif row.number < header.row.number and len(row.cells) == 1:
                continue
            word = (
                header.text(row, headers.APPROVED) if headers.APPROVED in header.columns else "yes"
            )
            with self._reporting(tab, row):
                if is_approved := cells.approval(cells.check_formula(word)):
                    yield row
                elif is_approved is None:
                    unclear[word].append(row.number)
        for word, numbers in unclear.items():
            more = f", with {counted(len(numbers) - 1, 'more row')}" if len(numbers) > 1 else ""
            self._warn(tab, f'left out{more}: Approved is {quoted(word)}, not "yes"', numbers[0])

    def _section_id(self, topic: str) -> str:
        self._needs_topics = True
        if self._section_ids is None:
            return topic
        if section_id := self._section_ids.get(folded(topic)):
            return section_id
        raise cells.CellError(
            f'the topic {quoted(topic)} has no Section id in the tab "Topics"{self._hint(topic)}'
        )

    def _rows(self, tab: Tab) -> list[Row]:
        rows = list(islice(tab.read(), MAX_ROWS + 1))
        self._row_limit.use(len(rows))
        return rows

    @contextmanager
    def _reporting(self, tab: Tab, row: Row) -> Iterator[None]:
        try:
            yield
        except cells.CellError as error:
            self._fail(tab, str(error), row.number)

    def _fail(self, tab: Tab, message: str, row: int | None = None) -> None:
        self._sheet.errors.append(tab.notice(message, row))

    def _warn(self, tab: Tab, message: str, row: int | None = None) -> None:
        self._sheet.warnings.append(tab.notice(message, row))


def _check_header(header: Header, names: Sequence[str]) -> Header:
    if not header.columns:
        raise UnreadableFileError(f"no row is a header with {_column_names(names)}")
    place = f"the header in row {header.row.number}"
    if missing := header.missing(names):
        raise UnreadableFileError(f"{place} lacks {_column_names(missing)}")
    if twice := [n for n in {*names, headers.APPROVED} if len(header.columns.get(n, ())) > 1]:
        raise UnreadableFileError(f"{place} repeats {_column_names(sorted(twice))}; rename one")
    return header


def _required_text(header: Header, row: Row, column: str) -> str:
    if text := header.text(row, column):
        return " ".join(cells.check_formula(text).split())
    raise cells.CellError(f"no {column.lower()}")


def _column_names(columns: Sequence[str]) -> str:
    noun = "column" if len(columns) == 1 else "columns"
    return f"the {noun} {listed(columns)}"
