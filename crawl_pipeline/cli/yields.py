from collections.abc import Sequence
from contextlib import closing
from typing import Any

import click

from crawl_pipeline.cli import output
from crawl_pipeline.features import Settings
from crawl_pipeline.features.learning.yields import yields_report
from crawl_pipeline.settings import load
from crawl_pipeline.state import open_store
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import counted, printable
from crawl_pipeline.tick.load import load_inputs

_ROWS_SHOWN = 15
_FIGURES = {
    "fetches_per_day": "fetches a day",
    "new_articles_per_day": "new a day",
    "fetches_per_article": "fetches for each",
}
_CSV_COLUMNS = [
    "url",
    "host",
    "topics",
    *_FIGURES,
    "usual_articles_per_day",
    "last_links",
    "problem",
]
_HEADINGS = {
    "no_links": "No links (probably broken or blocked)",
    "changing_links": "Changing links (session ids, adverts, or too busy for the interval)",
    "nothing_new": "Nothing new for a week",
    "fell": "Far below their own rate",
}


@click.command()
@output.json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print every page as CSV, for a spreadsheet.")
def yields(as_json: bool, as_csv: bool) -> None:
    """Rank pages by fetches per new article, and name broken ones."""
    if as_json and as_csv:
        raise SettingsError("Give --json or --csv, not both.")
    inputs = load_inputs(load(Settings))
    with closing(open_store(inputs.settings.store)) as store:
        report = yields_report(inputs.pages, store, inputs.settings.learning, system_clock())
    if as_json:
        output.print_json(report)
        return
    for warning in report["warnings"]:
        output.print_warning(warning)
    if as_csv:
        pages = (page | {"topics": ", ".join(page["topics"])} for page in report["pages"])
        output.print_csv(_CSV_COLUMNS, pages)
    elif report["last_event"]:
        _print_report(report)
    else:
        click.echo("To record yields, set DISCOVERIES_SUBSCRIPTION, or run `crawl-pipeline learn`.")


def _print_report(report: dict[str, Any]) -> None:
    total = report["total"]
    click.echo(
        f"In the week to {report['last_event']}, {counted(total['pages'], 'page')} took "
        f"{total['fetches_per_day']:,.0f} fetches a day for "
        f"{total['new_articles_per_day'] or 0:,.0f} new articles."
    )
    _print_rows("costliest pages", "url", report["pages"])
    _print_rows("costliest hosts", "host", report["hosts"])
    for name, cost in report["problems"].items():
        share = cost["fetches_per_day"] / (total["fetches_per_day"] or 1)
        line = f"\n{_HEADINGS[name]}: {counted(cost['pages'], 'page')}"
        if share:
            line += f", at {cost['fetches_per_day']:,.0f} fetches a day ({share:.1%} of all)"
        click.echo(f"{line}.")
        if cost["pages"]:
            _print_rows("page", "url", [p for p in report["pages"] if p["problem"] == name])


def _print_rows(heading: str, name: str, rows: Sequence[dict[str, Any]]) -> None:
    output.print_table(
        [heading, *_FIGURES.values()],
        [
            [printable(row[name]), *("-" if row[f] is None else f"{row[f]:,.1f}" for f in _FIGURES)]
            for row in rows[:_ROWS_SHOWN]
        ],
    )
    if len(rows) > _ROWS_SHOWN:
        click.echo(f"... and {len(rows) - _ROWS_SHOWN:,} more, which --json lists")
