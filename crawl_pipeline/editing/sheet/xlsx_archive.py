"""The XML parts of an .xlsx file, read within limits."""

import io
import posixpath
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, XMLPullParser
from zipfile import ZipFile

from openpyxl.packaging.relationship import get_rels_path
from openpyxl.xml.constants import PKG_REL_NS, REL_NS, SHEET_MAIN_NS

from crawl_pipeline.editing.sheet.tabs import Limit

MAX_UNPACKED_BYTES = 300 * 1024 * 1024
MAX_XML_ELEMENTS = 5_000_000

# The parser scans an unfinished tag again for each chunk, so small chunks can take quadratic time.
_CHUNK_BYTES = 4 * 1024 * 1024
# Strict Open XML has the same elements in other namespaces.
_STRICT_NAMESPACES = {
    b"http://purl.oclc.org/ooxml/spreadsheetml/main": SHEET_MAIN_NS.encode(),
    b"http://purl.oclc.org/ooxml/officeDocument/relationships": REL_NS.encode(),
}
# Formatting a whole column can put a million empty rows in the file. They are too slow to parse, so
# this pattern removes them first. A row with no number of its own is numbered by its position, so
# an empty row is removed only if the next row states its number. The pattern stops at 16,384 cells,
# which is the most that a real row has.
_EMPTY_ROW = re.compile(
    rb"""<(?:\w++:)?row\s [^<>]*+
         (?: (?<=/)>
           | > (?: \s*+ <(?:\w++:)?c\s [^<>]*+ (?: (?<=/)> | ></(?:\w++:)?c> ) ){0,16384}+
             \s*+ </(?:\w++:)?row> )
         (?= \s*+ < (?: (?:\w++:)?row [^<>]*? \sr= | / ) )""",
    re.VERBOSE,
)


class Archive:
    """Only the parts that are read count towards the limits, so a skipped tab costs nothing."""

    def __init__(self, data: bytes) -> None:
        self._zip = ZipFile(io.BytesIO(data))
        self.parts = {_part_name(entry.filename): entry for entry in self._zip.infolist()}
        self._bytes = Limit(MAX_UNPACKED_BYTES, "bytes when unpacked")
        self._elements = Limit(MAX_XML_ELEMENTS, "XML elements (cells, values and formatting)")

    def elements(self, part: str, *tags: str) -> Iterator[Element]:
        """Stream the elements with these tags. Each is cleared when the next is asked for."""
        xml = self._read(part)
        parser: XMLPullParser[Element] = XMLPullParser()
        for start in range(0, len(xml), _CHUNK_BYTES):
            parser.feed(xml[start : start + _CHUNK_BYTES])
            for *_, element in parser.read_events():
                if isinstance(element, Element) and element.tag in tags:
                    yield element
                    element.clear()
        parser.close()

    def relationships(self, part: str) -> dict[str, str]:
        """Return the parts and URLs that a part refers to, both by their id and by their type."""
        targets = {}
        if (path := get_rels_path(part)) in self.parts:
            for element in self.elements(path, f"{{{PKG_REL_NS}}}Relationship"):
                target = element.attrib["Target"]
                if element.get("TargetMode") != "External":
                    folder = posixpath.dirname(part)
                    target = _part_name(posixpath.join(folder, target.replace("\\", "/")))
                targets[element.attrib["Id"]] = targets[element.attrib["Type"]] = target
        return targets

    def _read(self, part: str) -> bytes:
        if not (entry := self.parts.get(part)):
            raise ValueError(f"{part} is missing")
        self._bytes.use(entry.file_size)
        with self._zip.open(entry) as file:
            xml = _EMPTY_ROW.sub(b"", file.read(entry.file_size))
        # Count the elements in the raw bytes, since parsing up to the limit would take a long time.
        self._elements.use(xml.count(b"<") - xml.count(b"</"))
        # A DOCTYPE can declare entities, which could expand past the limits. Removing the zero
        # bytes lets this search find it in UTF-16 too.
        if b"<!DOCTYPE" in xml.replace(b"\0", b""):
            raise ValueError(f"{part} has a DOCTYPE, which the format does not allow")
        for strict, usual in _STRICT_NAMESPACES.items():
            xml = xml.replace(strict, usual)
        return xml


def _part_name(path: str) -> str:
    """Part names ignore letter case, and some Windows programs write them with backslashes."""
    return posixpath.normpath(path.replace("\\", "/")).lstrip("/").lower()
