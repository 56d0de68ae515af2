"""The list and the rules, and what the settings make of them."""

from collections.abc import Iterator
from itertools import islice

from crawl_pipeline.contracts.items import KINDS, NOUNS, Items
from crawl_pipeline.contracts.problems import MessageValidationError, Problem
from crawl_pipeline.diagnostics.doctor.checks import (
    Check,
    bad_input,
    failed_with,
    ok,
    unchecked,
    warning,
)
from crawl_pipeline.planning.planner import Planner
from crawl_pipeline.planning.rules import Rule
from crawl_pipeline.settings import Settings
from crawl_pipeline.sources.lint import all_warnings
from crawl_pipeline.sources.list_file import load_with_document
from crawl_pipeline.sources.rules_file import load_rules
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import counted, printable
from crawl_pipeline.tick.load import policy_for, scheduled_items, setting_warnings


class Inputs:
    """Each part is None until its check has passed."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.rules: tuple[Rule, ...] | None = None
        self.items: Items | None = None

    def check_rules(self) -> Iterator[Check]:
        try:
            self.rules = load_rules(self._settings)
        except SettingsError as error:
            yield failed_with("rules", error)
        else:
            path = self._settings.cadence_rules_path
            found = f"{printable(str(path))} is valid." if path else "There is no rules file."
            yield ok("rules", found)

    def check_list(self) -> Iterator[Check]:
        settings, path = self._settings, printable(str(self._settings.publishers_path))
        try:
            loaded, document = load_with_document(settings.publishers_path)
        except MessageValidationError as error:
            yield bad_input("list", f"{path}: {_first_of(error.problems)}")
            return
        self.items = scheduled_items(loaded, settings)
        size = " and ".join(counted(len(loaded.items[kind]), NOUNS[kind]) for kind in KINDS)
        findings = all_warnings(
            loaded,
            document,
            policy_for("pages", settings, self.rules or ()),
            system_clock(),
            lists_articles=not settings.corpus_api_jwk_json,
        )
        if problems := list(islice(findings, 2)):
            yield warning("list", f"{path} has {size}, but {_first_of(problems)}")
        else:
            yield ok("list", f"{path} has {size}.")

    def check_intervals(self) -> Iterator[Check]:
        for message in setting_warnings(self._settings, self.rules or (), self.items):
            yield warning("settings.intervals", message)

    def check_budget(self) -> Iterator[Check]:
        if self.items is None or self.rules is None:
            yield unchecked("budget", "fix the list and the rules first.")
            return
        from crawl_pipeline.features.learning.budget import Budget, budget_warning

        settings, now_ms = self._settings, system_clock()
        planner = Planner(self.items["pages"], policy_for("pages", settings, self.rules))
        if message := budget_warning(planner, settings, now_ms):
            yield warning("budget", message)
        else:
            budget = Budget(planner, settings, now_ms)
            yield ok(
                "budget",
                f"{budget.jobs_per_day:,.0f} page jobs a day, where the bounds allow "
                f"{budget.lowest:,.0f} to {budget.highest:,.0f}.",
            )


def _first_of(problems: list[Problem]) -> str:
    more = " There is more: run `crawl-pipeline validate`." if len(problems) > 1 else ""
    first = str(problems[0])
    return first + ("" if first.endswith((".", "?")) else ".") + more
