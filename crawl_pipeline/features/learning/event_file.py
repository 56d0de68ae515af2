"""Reading an export of the workers' discovery events, as JSON lines or CSV."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

from crawl_pipeline.features.learning import files
from crawl_pipeline.features.learning.record import Recorder, cached_if_short
from crawl_pipeline.support.csv_table import column_key, read_rows
from crawl_pipeline.support.text_file import UnreadableFileError

_COLUMNS = ("url", "source_url", "crawled_at")
# The format is recognised from this many lines at the start of the file.
_HEAD_LINES = 50
# An empty shard may hold an empty array.
_EMPTY = "[] \t\r\n"
_MESSAGE_DUMP = (
    "it is a dump of Pub/Sub messages, with each event inside `data` as JSON text or base64. "
    "Export the events' url, source_url and crawled_at instead: docs/learning.md has the query"
)
_iso_time = cached_if_short(files.iso_time)


def read_events(path: Path, recorder: Recorder, on_bytes: Callable[[int], object]) -> None:
    """Give the recorder each event in the file. An empty file is not an error."""
    with files.naming_file(path):
        lines = files.read_lines(path, on_bytes)
        head = list(islice(lines, _HEAD_LINES))
        if _is_csv(head):
            for number, cells in files.table_rows(chain(head, lines), _COLUMNS):
                recorder.add(_event(dict(zip(_COLUMNS, cells, strict=True))), f"{path}:{number}")
            return
        for number, line in enumerate(chain(head, lines), 1):
            if (fields := _parse(line)) is not None:
                recorder.add(_event(fields), f"{path}:{number}")
            elif line.strip(_EMPTY):
                recorder.skip("the line is not a JSON object", f"{path}:{number}")


def _is_csv(head: list[str]) -> bool:
    """Tell CSV from JSON lines, and refuse the formats that are easily mistaken for them."""
    # A quoted CSV cell can have a line that starts with a brace, but only after the header.
    before_json = list(takewhile(lambda line: not line.lstrip().startswith("{"), head))
    names: set[str] = set()
    with suppress(UnreadableFileError):
        for row in read_rows(before_json, (*_COLUMNS, "data")):
            names.update(map(column_key, row.cells))
    if names.issuperset(map(column_key, _COLUMNS)):
        return True
    text = "".join(head).strip()
    is_array = re.match(r"\[\s*\{", text)
    if not is_array and any("source_url" in (_parse(line) or ()) for line in head):
        return False
    if "data" in names or re.search(r'"data"\s*:', text, re.IGNORECASE):
        raise UnreadableFileError(_MESSAGE_DUMP)
    if is_array:
        raise UnreadableFileError("it is one JSON array. Write one event on each line: jq -c '.[]'")
    return before_json == head and bool(text.strip(_EMPTY))


def _parse(line: str) -> dict[str, Any] | None:
    """Return a JSON object's fields. Their names may be in capitals, as some warehouses write."""
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        return None
    if not isinstance(fields, dict):
        return None
    return fields if "url" in fields else {name.lower(): value for name, value in fields.items()}


def _event(fields: dict[str, Any]) -> dict[str, Any]:
    event = {name: fields[name] for name in _COLUMNS if name in fields}
    if type(event.get("crawled_at")) in (str, int, float):
        event["crawled_at"] = _iso_time(str(event["crawled_at"]))
    # The validator requires a surface. Learning does not use it, so an export may omit it.
    return event | {"surface_id": "-"}
