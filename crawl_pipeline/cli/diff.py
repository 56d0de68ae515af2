from pathlib import Path

import click

from crawl_pipeline.cli import output
from crawl_pipeline.contracts.problems import MessageValidationError
from crawl_pipeline.editing import diff_report
from crawl_pipeline.editing.diff import Diff, compare
from crawl_pipeline.editing.sheet.saved_list import read_saved
from crawl_pipeline.features import forecast_settings
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline.support.errors import SettingsError


@click.command()
@click.argument("old", type=click.Path(path_type=Path, readable=False))
@click.argument("new", type=click.Path(path_type=Path, readable=False))
@click.option("--markdown", is_flag=True, help="Print a comment for a pull request.")
@output.price_option
@click.option(
    "--max-removed",
    type=click.FloatRange(0, 100),
    callback=output.finite,
    metavar="PERCENT",
    help="Exit 2 if more of the old pages than this are removed.",
)
@output.json_option
def diff(
    old: Path,
    new: Path,
    markdown: bool,
    price: float | None,
    max_removed: float | None,
    as_json: bool,
) -> None:
    """Show what a change of the list does to pages, jobs and cost."""
    if as_json and markdown:
        raise SettingsError("Give --json or --markdown, not both.")
    settings = forecast_settings()
    old_list, new_list = read_saved(old)[0], read_saved(new)[0]
    if not any(new_list.items.values()):
        raise MessageValidationError(f"{new}: the list has no pages and no live articles")
    changes = compare(old_list, new_list, settings, system_clock())

    refusal = None
    if max_removed is not None and changes.removes_over(max_removed):
        refusal = f"This removes {removed_share(changes)}, over the limit of {max_removed:g}%."
    if as_json:
        verdict = {"ok": not refusal} | ({"error": refusal} if refusal else {})
        output.print_json(verdict | diff_report.as_json(changes, price))
    elif markdown:
        click.echo(diff_report.as_markdown(changes, price, refusal))
    else:
        print_diff(changes, price)
    if refusal:
        output.fail(refusal, output.BAD_INPUT)


def removed_share(changes: Diff) -> str:
    before = len(changes.old.contexts)
    return f"{len(changes.removed):,} of {before:,} pages ({changes.removed_percent:.4g}%)"


def print_diff(changes: Diff, price: float | None = None, *, in_full: bool = True) -> None:
    """Print the totals last, so that they stay on the screen after a long diff."""
    if in_full:
        for title, lines in diff_report.listings(changes).items():
            click.echo("\n  ".join([f"{title}:", *lines]) + "\n")
    click.echo(diff_report.headline(changes))
    for header, rows in diff_report.tables(changes, price):
        output.print_table(header, rows)
