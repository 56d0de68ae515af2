"""Checks of the publisher list and the rules file."""

from collections.abc import Generator
from itertools import islice

from crawl_pipeline.contracts.items import KINDS, NOUNS
from crawl_pipeline.contracts.problems import MessageValidationError, Problem
from crawl_pipeline.features import Settings
from crawl_pipeline.features.protocol import Feature
from crawl_pipeline.planning.rules import Rule
from crawl_pipeline.settings.groups import PlanSettings
from crawl_pipeline.sources.list_file import load_with_document
from crawl_pipeline.sources.rules_file import load_rules
from crawl_pipeline.support.checks import Check, bad_input, ok, warning
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline.support.wording import counted, printable
from crawl_pipeline.tick.load import Inputs


def check_rules(settings: PlanSettings) -> Generator[Check, None, tuple[Rule, ...]]:
    rules, path = load_rules(settings), settings.cadence_rules_path
    yield ok("rules", f"{printable(str(path))} is valid." if path else "There is no rules file.")
    return rules


def check_list(
    settings: Settings, features: tuple[Feature, ...], rules: tuple[Rule, ...]
) -> Generator[Check, None, Inputs | None]:
    path = printable(str(settings.plan.publishers_path))
    try:
        loaded, document = load_with_document(settings.plan.publishers_path)
    except MessageValidationError as error:
        yield bad_input("list", f"{path}: {_first_of(error.problems)}")
        return None
    inputs = Inputs(settings, features, loaded, rules)
    size = " and ".join(counted(len(loaded.items[kind]), NOUNS[kind]) for kind in KINDS)
    if problems := list(islice(inputs.problems(document, system_clock()), 2)):
        yield warning("list", f"{path} has {size}, but {_first_of(problems)}")
    else:
        yield ok("list", f"{path} has {size}.")
    return inputs


def _first_of(problems: list[Problem]) -> str:
    more = " There is more: run `crawl-pipeline validate`." if len(problems) > 1 else ""
    first = str(problems[0])
    return f"{first}{more}" if first.endswith((".", "?")) else f"{first}.{more}"
