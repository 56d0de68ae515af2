"""The TOML in which cadence rules and blocks are written."""

import re
import tomllib
from collections.abc import Callable
from datetime import UTC, datetime, time
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BaseModel, Field, ValidationError

from crawl_pipeline.contracts.keys import MARKER_LIFETIME_DAYS
from crawl_pipeline.planning.addresses import bare_host, host_of
from crawl_pipeline.planning.rules import Hours, Rule
from crawl_pipeline.settings.fields import Interval
from crawl_pipeline.settings.groups import PlanSettings
from crawl_pipeline.support.clock import fixed_clock, minutes_to_ms
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.text_file import UnreadableFileError, decode, read_bytes
from crawl_pipeline.support.wording import did_you_mean, printable, quoted

MAX_RULES_BYTES = 1_000_000
_NAMES = '{} must be an array of one or more strings, such as ["a", "b"]'
_ADVICE = {
    "rule": "start each rule with [[rule]], in double brackets",
    "block": "start each block with [[block]], in double brackets",
    "until": "until must be a date and a time with its offset, such as 2027-03-01T00:00:00Z",
    "name": 'it needs a name, such as name = "evergreen"',
    "between": 'between must be a start and an end, such as ["23:00", "06:00"]',
    "timezone": 'between needs a timezone, such as "Europe/Berlin" or "UTC"',
    "pause": "pause must be true or false, without quotes",
    "refresh_minutes": "refresh_minutes must be a number, without quotes, "
    f"above 0 and at most {MARKER_LIFETIME_DAYS} days",
}
_Text = Annotated[str, Field(pattern=r"\S")]
_Names = Annotated[list[_Text], Field(min_length=1)]


class RulesError(Exception):
    """The text names the rule, but not the file."""


class _Table(BaseModel, strict=True, extra="forbid", defer_build=True):
    @classmethod
    def checked(cls, table: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            keys, known = [str(fault["loc"][0]) for fault in error.errors()], cls.model_fields
        if (key := min(keys, key=known.__contains__)) in known:
            raise RulesError(_ADVICE.get(key, _NAMES).format(key))
        hint = did_you_mean(key, known) or f" (known: {', '.join(known)})"
        raise RulesError(f"unknown key {quoted(key)}{hint}")


class _File(_Table):
    rule: list[dict[str, Any]] = []
    block: list[dict[str, Any]] = []


class _RuleTable(_Table):
    name: _Text
    surfaces: _Names = []
    topics: _Names = []
    hosts: _Names = []
    between: list[object] | None = Field(None, min_length=2, max_length=2)
    timezone: str | None = None
    refresh_minutes: Interval | None = None
    pause: bool = False


class _BlockTable(_Table):
    name: _Text
    # Unlike in a rule, an empty array cannot be mistaken for "all".
    hosts: list[_Text] = []
    urls: list[_Text] = []
    until: object = None


def load_rules(settings: PlanSettings) -> tuple[Rule, ...]:
    path = settings.cadence_rules_path
    if path is None:
        return ()
    try:
        return parse_rules(decode(read_bytes(path, MAX_RULES_BYTES)), settings.page_refresh_minutes)
    except (UnreadableFileError, RulesError) as error:
        raise SettingsError(f"{path} (CADENCE_RULES_PATH): {error}") from None


def parse_rules(text: str, page_refresh_minutes: float) -> tuple[Rule, ...]:
    """Return the cadence rules in their order, and then the blocks."""
    file = _File.checked(_parse_toml(text))
    rules = _each("rule", file.rule, lambda t: _rule(_RuleTable.checked(t), page_refresh_minutes))
    return rules + _each("block", file.block, lambda table: _block(_BlockTable.checked(table)))


def _each(
    noun: str, tables: list[dict[str, Any]], build: Callable[[dict[str, Any]], Rule]
) -> tuple[Rule, ...]:
    rules: dict[str, Rule] = {}
    for number, table in enumerate(tables, start=1):
        name = table.get("name")
        label = quoted(name) if isinstance(name, str) and name.strip() else f"number {number}"
        try:
            rule = build(table)
            if rules.setdefault(rule.name, rule) is not rule:
                raise RulesError(f"an earlier {noun} has the same name")
        except RulesError as error:
            raise RulesError(f"{noun} {label}: {error}") from None
    return tuple(rules.values())


def _parse_toml(text: str) -> dict[str, Any]:
    # A save that failed must not lift every pause.
    if not text.strip():
        raise RulesError("the file is empty; for no rules, leave a # comment in it")
    try:
        return tomllib.loads(text := re.sub(r"\r\n?", "\n", text))
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+), column \d+\)$", str(error))
        line = ": " + printable(text.split("\n")[int(place[1]) - 1]) if place else ""
        raise RulesError(f"not valid TOML: {printable(str(error))}{line}") from None


def _rule(table: _RuleTable, page_refresh_minutes: float) -> Rule:
    minutes = table.refresh_minutes
    if table.pause == (minutes is not None):
        raise RulesError("it needs either refresh_minutes or pause = true, and not both")
    if minutes and minutes < page_refresh_minutes:
        raise RulesError(
            f"refresh_minutes = {minutes:g} is faster than PAGE_REFRESH_MINUTES "
            f"({page_refresh_minutes:g}). A rule can only slow a page down: "
            "workers drop jobs that come sooner."
        )
    interval_ms = minutes_to_ms(minutes) if minutes else None
    surfaces, topics = frozenset(table.surfaces), frozenset(table.topics)
    hosts = frozenset(map(_host, table.hosts))
    return Rule(table.name, interval_ms, surfaces, topics, hosts, _hours(table))


def _block(table: _BlockTable) -> Rule:
    if not table.hosts and not table.urls:
        raise RulesError('it needs hosts or urls, such as hosts = ["example.com"]')
    for url in table.urls:
        if not host_of(url):
            raise RulesError(f"urls: {quoted(url)} has no host; give the whole URL")
    hosts, urls = frozenset(map(_host, table.hosts)), frozenset(table.urls)
    until_ms = None if table.until is None else _until_ms(str(table.until))
    return Rule(table.name, None, hosts=hosts, is_block=True, urls=urls, until_ms=until_ms)


def _until_ms(text: str) -> int:
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        if moment.tzinfo:
            return fixed_clock(moment.astimezone(UTC))()
    except (ValueError, OverflowError):
        raise RulesError(_ADVICE["until"]) from None
    # A guess could lift a takedown up to a day early.
    raise RulesError(
        f"until needs a time and its offset: write until = {moment.isoformat()}Z for UTC, "
        "or an offset such as +01:00 in place of the Z"
    )


def _host(name: str) -> str:
    if not (host := bare_host(name)):
        raise RulesError(
            f'hosts: {quoted(name)} must be a bare host, such as "example.com", '
            "which covers its subdomains too"
        )
    return host


def _hours(table: _RuleTable) -> Hours | None:
    if table.between is None and table.timezone is None:
        return None
    if table.between is None or table.timezone is None:
        raise RulesError(_ADVICE["timezone" if table.between else "between"])
    start, end = map(_time_of_day, table.between)
    if start == end:
        raise RulesError("between starts and ends at the same time; leave it out for all day")
    try:
        return Hours(start, end, ZoneInfo(table.timezone))
    except (LookupError, ValueError, OSError):
        hint = did_you_mean(table.timezone, available_timezones())
        raise RulesError(f"unknown timezone {quoted(table.timezone)}{hint}") from None


def _time_of_day(value: object) -> time:
    match = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(:00)?", str(value), re.ASCII)
    if not match:
        raise RulesError(f'between: {quoted(str(value))} is not a time from "00:00" to "23:59"')
    return time(int(match[1]), int(match[2]))
