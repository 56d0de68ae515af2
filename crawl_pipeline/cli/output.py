"""How every command prints and fails."""

import csv
import io
import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import click

from crawl_pipeline.settings import load, read_variables
from crawl_pipeline.settings.groups import SpendSettings
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import masked, printable

SERVICE_FAILED = 1
BAD_INPUT = 2
DAYS_PER_MONTH = 30

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")


def finite(_context: click.Context, _option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not math.isfinite(value):
        raise click.BadParameter("must be a finite number")
    return value


def _price(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    name = "PRICE_PER_1000"
    if text is None:
        return load(SpendSettings, {name: read_variables().get(name)}).price_per_1000
    try:
        return load(SpendSettings, {name: text}).price_per_1000
    except SettingsError:
        raise click.BadParameter("must be a number from 0 to a billion, such as 1.50") from None


price_option = click.option(
    "--price-per-1000",
    "price",
    callback=_price,
    metavar="P",
    help="What 1,000 jobs cost. The default is PRICE_PER_1000.",
)


def fail(message: str, status: int) -> NoReturn:
    print_error(message)
    raise SystemExit(status)


def print_error(message: object) -> None:
    click.echo(f"{click.style('Error:', fg='red')} {message}", err=True)


def print_warning(message: object) -> None:
    click.echo(f"{click.style('Warning:', fg='yellow')} {message}", err=True)


def print_json(value: object) -> None:
    click.echo(masked(json.dumps(value, indent=2)))


def print_csv(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Print rows for a spreadsheet, with no cell that it would run as a formula."""
    text = io.StringIO()
    # Quoted, since a spreadsheet may split at semicolons too, and so start a cell inside a URL.
    writer = csv.writer(text, quoting=csv.QUOTE_ALL)
    writer.writerow(columns)
    writer.writerows([_not_a_formula(row[column]) for column in columns] for row in rows)
    # Excel reads UTF-8 only after a byte order mark, which other readers may trip on.
    encoding = "utf-8" if text.getvalue().isascii() else "utf-8-sig"
    click.echo(text.getvalue().encode(encoding), nl=False)


def _not_a_formula(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = printable(cell, limit=len(cell))
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) else text


def print_fields(fields: Mapping[str, object]) -> None:
    width = max(map(len, fields)) + 1
    for name, value in fields.items():
        click.echo(f"{name + ':':{width}} {value}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a column of names and columns of figures. Nothing is wrapped or read as markup."""
    from rich.console import Console
    from rich.table import Column, Table

    # A column with no heading holds bars, which start at the left.
    figures = (Column(name, justify="right" if name else "left") for name in header[1:])
    table = Table(header[0], *figures, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(f"{cell:,}" if isinstance(cell, int) else str(cell) for cell in row))
    click.echo()
    Console(width=10_000, markup=False, emoji=False, highlight=False).print(table)


def print_counts(counts: Mapping[str, Mapping[str, Any]], always: Sequence[str]) -> None:
    """Print a row for each kind, with the `always` columns and any other that is not zero."""
    names = [n for n in counts["pages"] if n in always or any(of[n] for of in counts.values())]
    print_table(
        ["", *(name.replace("_", " ") for name in names)],
        [[kind.replace("_", " "), *(of[n] for n in names)] for kind, of in counts.items()],
    )
    click.echo()


def is_ascii_only() -> bool:
    return not sys.stdout.encoding.lower().startswith("utf")


@contextmanager
def progress_bar(description: str, total: float) -> Iterator[Callable[..., None]]:
    """Give a function that takes `advance` or `completed`. The bar shows only on a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        yield partial(bar.update, bar.add_task(description, total=total))


def cost_per_month(jobs_per_day: float, price_per_1000: float | None) -> float | None:
    if price_per_1000 is None:
        return None
    return round(jobs_per_day * DAYS_PER_MONTH * price_per_1000 / 1000, 2)


def write_svg(path: Path, svg: str) -> None:
    try:
        path.write_text(svg, encoding="utf-8")
    except OSError as error:
        raise SettingsError(f"--svg: cannot write {path}: {error.strerror}") from None
