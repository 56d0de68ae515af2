"""The TOML in which cadence rules are written."""

import re
import tomllib
from datetime import time
from typing import Any
from zoneinfo import ZoneInfo, available_timezones

from crawl_pipeline.contracts.keys import MARKER_LIFETIME_DAYS
from crawl_pipeline.planning.addresses import normal_host
from crawl_pipeline.planning.cadence import Rule, Window
from crawl_pipeline.settings.groups import PlanSettings
from crawl_pipeline.support.clock import minutes_to_ms
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.text_file import UnreadableFileError, decode, read_bytes
from crawl_pipeline.support.wording import did_you_mean, printable, quoted

MAX_RULES_BYTES = 1_000_000
_KEYS = ("name", "surfaces", "topics", "hosts", "between", "timezone", "refresh_minutes", "pause")


class RulesError(Exception):
    """The text names the rule, but not the file."""


def load_rules(settings: PlanSettings) -> tuple[Rule, ...]:
    path = settings.cadence_rules_path
    if path is None:
        return ()
    try:
        return parse_rules(decode(read_bytes(path, MAX_RULES_BYTES)), settings.page_refresh_minutes)
    except (UnreadableFileError, RulesError) as error:
        raise SettingsError(f"{path} (CADENCE_RULES_PATH): {error}") from None


def parse_rules(text: str, page_refresh_minutes: float) -> tuple[Rule, ...]:
    document = _parse_toml(re.sub(r"\r\n?", "\n", text))
    _refuse_unknown_keys(document, ("rule",))
    tables = document.get("rule", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise RulesError("start each rule with [[rule]], in double brackets")
    rules: dict[str, Rule] = {}
    for number, table in enumerate(tables, start=1):
        name = table.get("name")
        label = quoted(name) if _is_text(name) else f"number {number}"
        try:
            rule = _rule(table, page_refresh_minutes)
            if rules.setdefault(rule.name, rule) is not rule:
                raise RulesError("an earlier rule has the same name")
        except RulesError as error:
            raise RulesError(f"rule {label}: {error}") from None
    return tuple(rules.values())


def _parse_toml(text: str) -> dict[str, Any]:
    # A save that failed must not lift every pause.
    if not text.strip():
        raise RulesError("the file is empty; for no rules, leave a # comment in it")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+), column \d+\)$", str(error))
        line = ": " + printable(text.split("\n")[int(place[1]) - 1]) if place else ""
        raise RulesError(f"not valid TOML: {printable(str(error))}{line}") from None


def _rule(table: dict[str, Any], page_refresh_minutes: float) -> Rule:
    _refuse_unknown_keys(table, _KEYS)
    if not _is_text(table.get("name")):
        raise RulesError('it needs a name, such as name = "evergreen"')
    return Rule(
        name=table["name"],
        interval_ms=_interval_ms(table, page_refresh_minutes),
        surfaces=_names(table, "surfaces"),
        topics=_names(table, "topics"),
        hosts=frozenset(map(_host, _names(table, "hosts"))),
        window=_window(table),
    )


def _refuse_unknown_keys(table: dict[str, Any], known: tuple[str, ...]) -> None:
    for key in table:
        if key not in known:
            hint = did_you_mean(key, known) or f" (known: {', '.join(known)})"
            raise RulesError(f"unknown key {quoted(key)}{hint}")


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _interval_ms(table: dict[str, Any], page_refresh_minutes: float) -> int | None:
    pause, minutes = table.get("pause", False), table.get("refresh_minutes")
    if not isinstance(pause, bool):
        raise RulesError("pause must be true or false, without quotes")
    if pause == (minutes is not None):
        raise RulesError("it needs either refresh_minutes or pause = true, and not both")
    if pause:
        return None
    if isinstance(minutes, bool) or not isinstance(minutes, int | float):
        raise RulesError("refresh_minutes must be a number, without quotes")
    if not 0 < minutes <= MARKER_LIFETIME_DAYS * 24 * 60:
        raise RulesError(f"refresh_minutes must be above 0 and at most {MARKER_LIFETIME_DAYS} days")
    if minutes < page_refresh_minutes:
        raise RulesError(
            f"refresh_minutes = {minutes:g} is faster than PAGE_REFRESH_MINUTES "
            f"({page_refresh_minutes:g}). A rule can only slow a page down: "
            "workers drop jobs that come sooner."
        )
    return minutes_to_ms(minutes)


def _names(table: dict[str, Any], key: str) -> frozenset[str]:
    if key not in table:
        return frozenset()
    names = table[key]
    if not isinstance(names, list) or not names or not all(map(_is_text, names)):
        raise RulesError(f'{key} must be an array of one or more strings, such as ["a", "b"]')
    return frozenset(names)


def _host(name: str) -> str:
    if not re.fullmatch(r"[\w-]+(\.[\w-]+)*", host := normal_host(name)):
        raise RulesError(
            f'hosts: {quoted(name)} must be a bare host, such as "example.com", '
            "which covers its subdomains too"
        )
    return host


def _window(table: dict[str, Any]) -> Window | None:
    between, zone = table.get("between"), table.get("timezone")
    if between is None and zone is None:
        return None
    if not isinstance(between, list) or len(between) != 2:
        raise RulesError('between must be a start and an end, such as ["23:00", "06:00"]')
    start, end = map(_time_of_day, between)
    if start == end:
        raise RulesError("between starts and ends at the same time; leave it out for all day")
    if not isinstance(zone, str):
        raise RulesError('between needs a timezone, such as "Europe/Berlin" or "UTC"')
    try:
        return Window(start, end, ZoneInfo(zone))
    except (LookupError, ValueError, OSError):
        hint = did_you_mean(zone, available_timezones())
        raise RulesError(f"unknown timezone {quoted(zone)}{hint}") from None


def _time_of_day(value: object) -> time:
    match = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(:00)?", str(value), re.ASCII)
    if not match:
        raise RulesError(f'between: {quoted(str(value))} is not a time from "00:00" to "23:59"')
    return time(int(match[1]), int(match[2]))
