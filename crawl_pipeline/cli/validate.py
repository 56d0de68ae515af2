from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from crawl_pipeline.cli import output
from crawl_pipeline.contracts.items import KINDS, NOUNS, Item
from crawl_pipeline.contracts.problems import MessageValidationError, Problem
from crawl_pipeline.contracts.publisher_list import MAX_PROBLEMS
from crawl_pipeline.support.collector import collector_paused
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import counted, printable, quoted

if TYPE_CHECKING:
    from crawl_pipeline.planning.cadence import Rule
    from crawl_pipeline.settings.groups import PlanSettings


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path, readable=False))
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@output.json_option
def validate(file: Path | None, strict: bool, as_json: bool) -> None:
    """Check a publisher list (by default PUBLISHERS_PATH), the rules and every setting."""
    from crawl_pipeline.settings import Settings, load
    from crawl_pipeline.tick.load import check_services

    with output.plain_errors(as_json):
        settings = load(Settings)
        check_services(settings)
    path = file or settings.publishers_path
    with collector_paused():
        errors, warnings, summary = _check(path, settings)
    is_ok = not errors and not (strict and warnings)

    if as_json:
        problems = {"errors": _as_json(errors), "warnings": _as_json(warnings)}
        output.print_json({"ok": is_ok, "file": str(path), **summary, **problems})
    elif summary:
        _print_summary(path, summary)
    for warning in warnings if not as_json else ():
        output.print_warning(warning)
    for error in errors:
        output.print_error(error)
    if errors or warnings:
        capped = "; there may be more" if max(len(errors), len(warnings)) >= MAX_PROBLEMS else ""
        found = f"{counted(len(errors), 'error')}, {counted(len(warnings), 'warning')}{capped}"
        click.echo(f"{path}: {found}.", err=True)
    raise SystemExit(0 if is_ok else output.BAD_INPUT)


def _check(
    path: Path, settings: "PlanSettings"
) -> tuple[list[Problem], list[Problem], dict[str, Any]]:
    """Return the errors, the warnings, and a summary if the list itself is valid."""
    from crawl_pipeline.sources.lint import lint
    from crawl_pipeline.sources.list_file import load_with_document
    from crawl_pipeline.sources.rules_file import load_rules
    from crawl_pipeline.tick.report import pages_by_surface_and_topic

    try:
        rules, errors = load_rules(settings), []
    except SettingsError as error:
        rules, errors = (), [Problem("", str(error))]
    try:
        loaded, document = load_with_document(path)
    except MessageValidationError as error:
        return error.problems + errors, [], {}

    pages = loaded.items["pages"]
    warnings = chain(loaded.warnings, _idle_rules(pages, rules), lint(document, loaded.items))
    by_surface, by_topic = pages_by_surface_and_topic(pages)
    summary = {
        "pages": len(pages),
        "live_articles": len(loaded.items["live_articles"]),
        "rules": len(rules),
        "by_surface": by_surface,
        "by_topic": by_topic,
    }
    return errors, list(islice(warnings, MAX_PROBLEMS)), summary


def _idle_rules(pages: list[Item], rules: tuple["Rule", ...]) -> Iterator[Problem]:
    from crawl_pipeline.planning.cadence import Cadences

    for rule in Cadences(pages, 0, rules).unmatched_rules():
        yield Problem("", f"the rule {quoted(rule.name)} matches no page")


def _as_json(problems: list[Problem]) -> list[dict[str, str | None]]:
    return [{**p._asdict(), "url": p.url and printable(p.url)} for p in problems]


def _print_summary(path: Path, summary: dict[str, Any]) -> None:
    items = " and ".join(counted(summary[kind], NOUNS[kind]) for kind in KINDS)
    rules = f", with {counted(summary['rules'], 'cadence rule')}" if summary["rules"] else ""
    click.echo(f"{path} is a valid list of {items}{rules}.")
    for name in ("surface", "topic") if summary["pages"] else ():
        output.print_table([name, "pages"], summary[f"by_{name}"].items())
