from collections import Counter
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import click

from crawl_pipeline.cli import output
from crawl_pipeline.contracts.items import KINDS, NOUNS
from crawl_pipeline.contracts.problems import MessageValidationError, Problem
from crawl_pipeline.contracts.publisher_list import MAX_PROBLEMS
from crawl_pipeline.diagnostics.dated_rules import dated_rules
from crawl_pipeline.diagnostics.throttles import throttle_effects, throttle_in_words
from crawl_pipeline.features import Settings, enabled_features
from crawl_pipeline.settings import load
from crawl_pipeline.sources.list_file import errors_naming, load_with_document
from crawl_pipeline.sources.rules_file import load_rules
from crawl_pipeline.state import open_store
from crawl_pipeline.state.owner import read_owner
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline.support.errors import ServiceError, SettingsError
from crawl_pipeline.support.wording import counted, masked, printable, quoted
from crawl_pipeline.tick.load import Inputs, check_clients
from crawl_pipeline.tick.report import pages_by_surface_and_topic


@dataclass
class _Outcome:
    """`summary` is empty if the list itself is not valid."""

    errors: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    warning_counts: Counter[str] = field(default_factory=Counter)
    summary: dict[str, Any] = field(default_factory=dict)


@click.command()
@click.argument("file", required=False, type=click.Path(readable=False))
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@output.json_option
def validate(file: str | None, strict: bool, as_json: bool) -> None:
    """Check the list, the rules and every setting. FILE defaults to PUBLISHERS_PATH."""
    settings = load(Settings)
    settings.check_services(needs_pubsub=False)
    check_clients(settings, enabled_features(settings))
    outcome = _check(Path(file or settings.plan.publishers_path), settings)
    name = masked(file or str(settings.plan.publishers_path))
    errors, warnings = outcome.errors, outcome.warnings
    is_ok = not errors and not (strict and warnings)

    if as_json:
        problems = {
            "errors": _as_json(errors),
            "warnings": _as_json(warnings),
            "warning_counts": dict(outcome.warning_counts.most_common()),
        }
        output.print_json({"ok": is_ok, "file": name, **outcome.summary, **problems})
    elif outcome.summary:
        _print_summary(name, outcome.summary)
    if not as_json:
        for warning in warnings:
            output.print_warning(warning)
    if not settings.names_a_queue:
        click.echo(_without_a_queue(settings), err=True)
    for error in errors:
        output.print_error(error)
    if errors or warnings:
        click.echo(f"{name}: {_totals(outcome)}.", err=True)
    raise SystemExit(0 if is_ok else output.BAD_INPUT)


def _without_a_queue(settings: Settings) -> str:
    """Return a note for settings that name Redis but no Pub/Sub.

    That is valid for a set with its own queues, so say who owns the store.
    """
    note = (
        "Pub/Sub is not set. Unless the scheduler has its own queues, a tick needs PROJECT_ID or "
        "PUBSUB_EMULATOR_HOST."
    )
    with suppress(ServiceError), closing(open_store(settings.store)) as store:
        if owner := read_owner(store):
            return f"{store.description} belongs to {owner}. {note}"
    return note


def _check(path: Path, settings: Settings) -> _Outcome:
    try:
        rules, errors = load_rules(settings.plan), []
    except SettingsError as error:
        rules, errors = (), [Problem("", str(error))]
    try:
        with errors_naming(path):
            loaded, document = load_with_document(path)
            inputs = Inputs(settings, enabled_features(settings), loaded, rules)
            now_ms = system_clock()
            advice = [w for each in inputs.monitors for w in each.warnings(inputs.pages, now_ms)]
            of_settings = [Problem("", w, kind="setting") for w in settings.warnings + advice]
            warnings, counts = _sample(chain(of_settings, inputs.problems(document, now_ms)))
    except MessageValidationError as error:
        return _Outcome(error.problems + errors)

    by_surface, by_topic = pages_by_surface_and_topic(loaded.items["pages"])
    tables = Counter(f"{rule.noun}s" for rule in rules)
    summary: dict[str, Any] = {kind: len(loaded.items[kind]) for kind in KINDS}
    summary |= {"rules": 0, **tables}
    summary |= {"by_surface": by_surface, "by_topic": by_topic, **dated_rules(inputs, now_ms)}
    summary |= throttle_effects(inputs, now_ms)
    return _Outcome(errors, warnings, counts, summary)


def _sample(warnings: Iterable[Problem]) -> tuple[list[Problem], Counter[str]]:
    """Count them all, and keep the first of each kind, so that a common kind hides no rare one."""
    counts: Counter[str] = Counter()
    candidates: list[Problem] = []
    ranks: list[int] = []
    for problem in warnings:
        counts[problem.kind] += 1
        if counts[problem.kind] <= MAX_PROBLEMS:
            candidates.append(problem)
            ranks.append(counts[problem.kind])
    kept = sorted(range(len(ranks)), key=ranks.__getitem__)[:MAX_PROBLEMS]
    return [candidates[index] for index in sorted(kept)], counts


def _totals(outcome: _Outcome) -> str:
    counts, shown = outcome.warning_counts, len(outcome.warnings)
    totals = f"{counted(len(outcome.errors), 'error')}, {counted(counts.total(), 'warning')}"
    if len(outcome.errors) >= MAX_PROBLEMS:
        return f"{totals}; there may be more"
    if counts.total() == shown:
        return totals
    by_kind = ", ".join(f"{kind.replace('_', ' ')} {n:,}" for kind, n in counts.most_common())
    return f"{totals}, of which {shown} are shown. By kind: {by_kind}"


def _as_json(problems: list[Problem]) -> list[dict[str, str | None]]:
    return [
        {"path": p.path, "message": p.message, "url": p.url and printable(p.url)} for p in problems
    ]


def _print_summary(name: str, summary: dict[str, Any]) -> None:
    items = " and ".join(counted(summary[kind], NOUNS[kind]) for kind in KINDS)
    nouns = {"rules": "rule", "blocks": "block", "throttles": "throttle"}
    rules = " and ".join(counted(summary[key], nouns[key]) for key in nouns if summary.get(key))
    with_rules = f", with {rules}" if rules else ""
    click.echo(f"{name} is a valid list of {items}{with_rules}.")
    if summary["pages"]:
        for key in ("surface", "topic"):
            output.print_table([key, "pages"], summary[f"by_{key}"].items())
    if "dated_rules" in summary:
        click.echo(
            "\n".join(["", *map(_effect_in_words, summary["dated_rules"]), *summary["notes"]])
        )
    if "by_throttle" in summary:
        click.echo("\n".join(["", *map(throttle_in_words, summary["by_throttle"])]))


def _effect_in_words(row: dict[str, Any]) -> str:
    jobs = row["extra_jobs"] if row["until"] else row["extra_jobs_per_day"]
    unit = "" if row["until"] else " a day"
    effect = f"saves {counted(-jobs, 'job')}" if jobs < 0 else f"sends {counted(jobs, 'extra job')}"
    dates = "".join(f" {key} {row[key]}" for key in ("from", "until") if row[key])
    return f"The rule {quoted(row['name'])},{dates}, {effect}{unit}."
