"""Spreadsheets to test with."""

import csv
import zipfile
from pathlib import Path

from openpyxl import Workbook

HEADER = ["Topic", "Section URL", "Approved"]
TOPICS = [["Topic display value", "Section id"], ["Science", "science"], ["Food & Drink", "food"]]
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
    with zipfile.ZipFile(name) as archive:
        parts = {part: archive.read(part).decode() for part in archive.namelist()}
    part = "xl/worksheets/sheet1.xml"
    xml = parts[part].replace(" />", "/>").replace("<v></v>", "<v/>")
    assert old in xml
    parts[part] = xml.replace(old, new)
    with zipfile.ZipFile(name, "w") as archive:
        for part, text in parts.items():
            archive.writestr(part, text)


def write_csv(name, rows, encoding="utf-8", **dialect):
    with Path(name).open("w", newline="", encoding=encoding) as file:
        csv.writer(file, **dialect).writerows(rows)
    return name
