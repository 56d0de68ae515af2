"""Measure `import` and `diff` as whole processes: python -m benchmarks.sheet"""

import os
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import chdir

from openpyxl import Workbook

from crawl_pipeline.editing.sheet.markets import MARKETS
from crawl_pipeline_tests.support.samples import realistic_pages
from crawl_pipeline_tests.support.sheets import HEADER, write_csv, write_workbook

_TAB_OF = {surface: tab for tab, surface in MARKETS.items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        small, large = _measure(3_400), _measure(34_000)
    print(f"CPU seconds for 3,400 and 34,000 pages, on {os.cpu_count()} cores")
    for name, seconds in small.items():
        print(f"{name:16} {seconds:5.1f} {large[name]:5.1f}  {large[name] / seconds:.1f} times")


def _measure(pages: int) -> dict[str, float]:
    tabs = defaultdict(lambda: [[*HEADER, "Publisher", "Notes", "Owner"]])
    topics = set()
    for page in realistic_pages(pages):
        for context in page["contexts"]:
            row = [context["topic"], page["url"], "yes", "A paper", "checked", "The desk"]
            tabs[_TAB_OF[context["surface_id"]]].append(row)
            topics.add(context["topic"])
    tabs["Topics"] = [["Topic display value", "Section id"], *([t, t] for t in topics)]
    files = [write_csv(f"{tab}.csv", rows) for tab, rows in tabs.items()]
    old, new = f"{pages}-old.json", f"{pages}-new.json"
    return {
        "import, workbook": _seconds("import", write_workbook(tabs, _link), "--output", old),
        "import, CSV": _seconds("import", *files, "--output", new),
        "diff": _seconds("diff", old, new),
    }


def _link(book: Workbook) -> None:
    for sheet in book:
        for cell in sheet["B"][1:] if sheet.title in MARKETS else ():
            cell.hyperlink = cell.value


def _seconds(*arguments: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "crawl_pipeline", *arguments]
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


if __name__ == "__main__":
    main()
