"""Opens the input files, each as a workbook or as CSV, and returns their tabs."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from crawl_pipeline.editing.sheet import csv_file, workbook
from crawl_pipeline.editing.sheet.tabs import Notice, Tab
from crawl_pipeline.support.text_file import UnreadableFileError, read_bytes

MAX_FILE_BYTES = 20 * 1024 * 1024

_ZIP = b"PK\x03\x04"
# An old .xls file starts with these bytes, and so does an .xlsx file that has a password.
_OLE = b"\xd0\xcf\x11\xe0"
_NOT_CSV = {".xlsx", ".xlsm", ".xls", ".ods", ".gsheet", ".json", ".html", ".pdf"}


def open_files(paths: Sequence[Path], known: Collection[str]) -> tuple[list[Tab], list[Notice]]:
    """Return the tabs, and an error for each file that cannot be read.

    `known` has the expected names of tabs, in the form that `folded` gives. They help to find a
    tab's name in the name of a CSV file.
    """
    paths = list(dict.fromkeys(paths))
    tabs: list[Tab] = []
    errors = []
    for path, csv_name in zip(paths, csv_file.tab_names(paths, known), strict=True):
        try:
            data = read_bytes(path, MAX_FILE_BYTES)
            if data.startswith(_ZIP):
                tabs += workbook.open_tabs(str(path), data)
            elif data.startswith(_OLE) or path.suffix.lower() in _NOT_CSV:
                raise UnreadableFileError(workbook.NOT_A_WORKBOOK)
            else:
                tabs.append(Tab(str(path), csv_name, partial(csv_file.read_rows, data)))
        except UnreadableFileError as error:
            errors.append(Notice(str(error), str(path)))
    return tabs, errors
