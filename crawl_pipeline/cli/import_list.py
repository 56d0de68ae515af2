import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NoReturn

import click

from crawl_pipeline.cli import output
from crawl_pipeline.cli.diff import print_diff, removed_share
from crawl_pipeline.editing import diff_report
from crawl_pipeline.editing.diff import Diff, compare
from crawl_pipeline.editing.sheet import saved_list
from crawl_pipeline.editing.sheet.reader import Sheet, read_sheet
from crawl_pipeline.features import forecast_settings
from crawl_pipeline.sources.list_file import check_document
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import counted, quoted

MAX_REMOVED_PERCENT = 20


def _markets(_context: click.Context, _option: click.Parameter, pairs: list[str]) -> dict[str, str]:
    markets: dict[str, str] = {}
    for pair in pairs:
        name, _, surface = map(str.strip, pair.rpartition("="))
        if not name or not surface:
            raise click.BadParameter(f"{quoted(pair)} must be NAME=SURFACE, as in NL=NEW_TAB_NL_NL")
        if markets.setdefault(name.upper(), surface) != surface:
            raise click.BadParameter(f"{quoted(name)} is given two surfaces")
    return markets


@click.command("import")
@click.argument(
    "files",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(path_type=Path, readable=False),
)
@click.option(
    "--output",
    "path",
    type=click.Path(path_type=Path, readable=False),
    help="The list to write or replace; standard output by default.",
)
@click.option(
    "--tab",
    "markets",
    multiple=True,
    callback=_markets,
    metavar="NAME=SURFACE",
    help="Add a market, or change one. May be repeated.",
)
@click.option(
    "--merge",
    is_flag=True,
    help="Replace only the surfaces that the files have, and keep the others in --output.",
)
@click.option(
    "--allow-shrink",
    is_flag=True,
    help="Write even if over a fifth of the pages, or a whole surface, would go.",
)
@output.json_option
def import_list(
    files: tuple[Path, ...],
    path: Path | None,
    markets: dict[str, str],
    merge: bool,
    allow_shrink: bool,
    as_json: bool,
) -> None:
    """Turn the editors' spreadsheet into a publisher list.

    FILE is an .xlsx workbook, the CSV file of one tab, or a plain table with the columns url,
    surface_id and topic.
    """
    path = None if path == Path("-") else path
    if merge and not path:
        raise SettingsError("--merge needs --output, the list to merge into.")
    settings = forecast_settings()
    old, old_document = saved_list.read_replaced(path)
    sheet = read_sheet(files, markets)
    if sheet.errors:
        _refuse(sheet, f"{counted(len(sheet.errors), 'error')} in the sheet.", as_json)
    if merge and not sheet.surfaces:
        _refuse(sheet, "The files have no market or surface to merge.", as_json)
    pages = sheet.pages(merge_into=old_document["pages"] if merge else ())
    if not pages and not old.items["live_articles"]:
        _refuse(sheet, "No tab has an approved row, so the list would be empty.", as_json)
    articles = old_document.get("live_articles") or []
    document = {**old_document, "pages": pages, "live_articles": articles}
    new = check_document(document)
    changes = compare(old, new, settings, system_clock())
    edited = [*changes.added, *changes.changed, *changes.former_spellings]
    sheet.warn_of_pages(edited, document, new)
    summary = diff_report.as_json(changes) if as_json else {}

    losses = _surface_losses(changes, sheet.surfaces) if merge else _list_losses(changes)
    if losses and not allow_shrink:
        if not as_json:
            print_diff(changes)
        reason = f"This removes {', and '.join(losses)}. If that is meant, add --allow-shrink."
        if not merge:
            reason += " To keep the surfaces that these files do not have, add --merge."
        _refuse(sheet, reason, as_json, summary)
    if path:
        saved_list.write_atomically(path, saved_list.as_bytes(document))
    else:
        saved_list.write_to_standard_output(saved_list.as_bytes(document))

    with redirect_stdout(sys.stdout if path else sys.stderr):
        if as_json:
            written = str(path) if path else None
            output.print_json({"ok": True, "output": written, **summary, **_as_json(sheet)})
            return
        print_diff(changes, in_full=bool(changes.old.contexts))
        click.echo()
        _print_notices(sheet)
        kept = f", and kept {counted(len(articles), 'live article')}" if articles else ""
        if merge:
            click.echo(f"Merged the pages of {', '.join(map(quoted, sorted(sheet.surfaces)))}.")
        click.echo(f"Wrote {counted(len(pages), 'page')} to {path or 'standard output'}{kept}.")


def _list_losses(changes: Diff) -> list[str]:
    """Describe the removals that need --allow-shrink."""
    losses = [removed_share(changes)] if changes.removes_over(MAX_REMOVED_PERCENT) else []
    if surfaces := sorted(changes.old.surfaces - changes.new.surfaces):
        losses.append(f"the whole of {', '.join(map(quoted, surfaces))}")
    return losses


def _surface_losses(changes: Diff, replaced: set[str]) -> list[str]:
    """Describe the removals that need --allow-shrink in a merge.

    Each replaced surface is checked on its own. One market is a small share of the whole list, so
    even losing most of it would stay under the list's limit.
    """
    losses = []
    for surface in sorted(replaced & changes.by_surface().keys()):
        removed, before = changes.removed_from(surface), len(changes.old.pages_of(surface))
        if removed * 100 > MAX_REMOVED_PERCENT * before:
            losses.append(f"{removed:,} of the {counted(before, 'page')} of {quoted(surface)}")
    return losses


def _refuse(
    sheet: Sheet, reason: str, as_json: bool, summary: dict[str, Any] | None = None
) -> NoReturn:
    message = f"Nothing was written. {reason}"
    if as_json:
        output.print_json({"ok": False, "error": message, **(summary or {}), **_as_json(sheet)})
    else:
        _print_notices(sheet)
    for error in sheet.errors:
        output.print_error(error)
    output.fail(message, output.BAD_INPUT)


def _print_notices(sheet: Sheet) -> None:
    for skipped in sheet.skipped_tabs:
        click.echo(f"Skipped {skipped}", err=True)
    for warning in sheet.warnings:
        output.print_warning(warning)


def _as_json(sheet: Sheet) -> dict[str, Any]:
    notices = {
        "errors": sheet.errors,
        "warnings": sheet.warnings,
        "skipped_tabs": sheet.skipped_tabs,
    }
    return {name: [notice._asdict() for notice in each] for name, each in notices.items()}
