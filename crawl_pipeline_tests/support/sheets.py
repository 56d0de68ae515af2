"""Spreadsheets to test with."""

import csv
import zipfile
from contextlib import contextmanager
from pathlib import Path

from openpyxl import Workbook

HEADER = ["Topic", "Section URL", "Approved"]
TOPICS = [["Topic display value", "Section id"], ["Science", "science"], ["Food & Drink", "food"]]
FIRST_TAB = "xl/worksheets/sheet1.xml"
US, DE = "NEW_TAB_EN_US", "NEW_TAB_DE_DE"


def approved(*urls, topic="Science"):
    return [HEADER, *([topic, url, "yes"] for url in urls)]


def write_workbook(tabs, edit=lambda book: None, name="sheet.xlsx"):
    """The tab Topics is added, unless it is given as None."""
    book = Workbook()
    book.remove(book.active)
    for title, rows in {**tabs, "Topics": tabs.get("Topics", TOPICS)}.items():
        if rows is not None:
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
    edit(book)
    book.save(name)
    return name


def rewrite_first_tab(name, old, new):
    """Put in the XML that other programs write and openpyxl does not."""
    with parts_of(name) as parts:
        assert old in parts[FIRST_TAB]
        parts[FIRST_TAB] = parts[FIRST_TAB].replace(old, new)


@contextmanager
def parts_of(name):
    """Give a workbook's XML by the name of each part, and save the changes."""
    with zipfile.ZipFile(name) as archive:
        parts = {
            part: archive.read(part).decode().replace(" />", "/>").replace("<v></v>", "<v/>")
            for part in archive.namelist()
        }
    yield parts
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for part, text in parts.items():
            archive.writestr(part, text)


def write_csv(name, rows, encoding="utf-8", **dialect):
    with Path(name).open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)
    return name
