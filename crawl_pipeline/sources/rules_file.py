"""Reading the TOML file of cadence rules, blocks and throttles."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, time
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, available_timezones

import tomli
from pydantic import BaseModel, Field, ValidationError

from crawl_pipeline.contracts.keys import MARKER_LIFETIME_DAYS
from crawl_pipeline.planning.addresses import bare_host, host_of, parts_of
from crawl_pipeline.planning.rules import Hours, Rule
from crawl_pipeline.settings.fields import Interval
from crawl_pipeline.settings.groups import PlanSettings
from crawl_pipeline.support.clock import (
    MINUTE_MS,
    SECOND_MS,
    fixed_clock,
    minutes_to_ms,
    parse_datetime,
    system_clock,
)
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.text_file import UnreadableFileError, decode, read_bytes
from crawl_pipeline.support.wording import closest, did_you_mean, printable, quoted

MAX_RULES_BYTES = 1_000_000
# A gap is measured from the markers, so it cannot be longer than they are kept.
_MAX_GAP_MINUTES = MARKER_LIFETIME_DAYS * 24 * 60
_NAMES = '{} must be an array of one or more strings, such as ["a", "b"]'
_MOMENT = "{} must be a date and a time with its offset, such as 2027-03-01T00:00:00Z"
_ZONE_WITH_DATES = (
    "timezone is only for between. A from or an until takes an offset, such as "
    "until = 2027-03-01T08:00:00+01:00"
)
_ADVICE = {
    "rule": "start each rule with [[rule]], in double brackets",
    "block": "start each block with [[block]], in double brackets",
    "throttle": "start each throttle with [[throttle]], in double brackets",
    "gap_minutes": f"gap_minutes must be a whole number from 1 to {_MAX_GAP_MINUTES}, without "
    "quotes or a decimal point, such as gap_minutes = 2",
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
    """A fault in the rules. The message names the rule, and the caller adds the file's name."""


class _Table(BaseModel, strict=True, extra="forbid", defer_build=True):
    @classmethod
    def checked(cls, table: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            keys = [str(fault["loc"][0]) for fault in error.errors()]
        known = [field.alias or name for name, field in cls.model_fields.items()]
        # Report an unknown key first, since a misspelt key also makes the right one go missing.
        if unknown := [key for key in keys if key not in known]:
            hint = did_you_mean(unknown[0], known) or f" (known: {', '.join(known)})"
            raise RulesError(f"unknown key {quoted(unknown[0])}{hint}")
        raise RulesError(_ADVICE.get(keys[0], _NAMES).format(keys[0]))


class _File(_Table):
    rule: list[dict[str, Any]] = []
    block: list[dict[str, Any]] = []
    throttle: list[dict[str, Any]] = []


class _RuleTable(_Table):
    name: _Text
    surfaces: _Names = []
    topics: _Names = []
    hosts: _Names = []
    urls: _Names = []
    from_: object = Field(None, alias="from")
    until: object = None
    between: list[object] | None = Field(None, min_length=2, max_length=2)
    timezone: str | None = None
    refresh_minutes: Interval | None = None
    pause: bool = False


class _BlockTable(_Table):
    name: _Text
    # Empty arrays are allowed here. A rule refuses them, because there they could be read as "all".
    hosts: list[_Text] = []
    urls: list[_Text] = []
    until: object = None


class _ThrottleTable(_BlockTable):
    gap_minutes: int = Field(ge=1, le=_MAX_GAP_MINUTES)


def load_rules(settings: PlanSettings, now_ms: int | None = None) -> tuple[Rule, ...]:
    path = settings.cadence_rules_path
    if path is None:
        return ()
    now_ms = system_clock() if now_ms is None else now_ms
    try:
        text = decode(read_bytes(path, MAX_RULES_BYTES))
        rules = parse_rules(text, settings.page_refresh_minutes)
        # An ended rule must not stop a tick, even if the settings have changed since.
        for rule in rules:
            if not rule.has_ended(now_ms):
                _check_speed(rule, settings)
    except (UnreadableFileError, RulesError) as error:
        raise SettingsError(f"{path} (CADENCE_RULES_PATH): {error}") from None
    return rules


def _check_speed(rule: Rule, settings: PlanSettings) -> None:
    if not rule.interval_ms or rule.interval_ms >= minutes_to_ms(settings.page_refresh_minutes):
        return
    interval = f"rule {quoted(rule.name)}: refresh_minutes = {rule.interval_ms / MINUTE_MS:g}"
    if rule.interval_ms < settings.tick_minutes * MINUTE_MS:
        raise RulesError(
            f"{interval} is faster than one tick. Raise it to TICK_MINUTES "
            f"({settings.tick_minutes}), or tick more often."
        )
    if rule.interval_ms <= (settings.due_tolerance_seconds or 0) * SECOND_MS:
        raise RulesError(
            f"{interval} must be longer than DUE_TOLERANCE_SECONDS "
            f"({settings.due_tolerance_seconds:g}), or its pages would be due at every tick."
        )


def parse_rules(text: str, page_refresh_minutes: float) -> tuple[Rule, ...]:
    """Return the cadence rules in their order, then the blocks, and then the throttles."""
    file = _File.checked(_parse_toml(text))
    rules = _each("rule", file.rule, lambda t: _rule(_RuleTable.checked(t), page_refresh_minutes))
    rules += _each("block", file.block, lambda table: _block(_BlockTable.checked(table)))
    return rules + _each("throttle", file.throttle, lambda t: _throttle(_ThrottleTable.checked(t)))


def _each(
    noun: str, tables: list[dict[str, Any]], build: Callable[[dict[str, Any]], Rule]
) -> tuple[Rule, ...]:
    rules: dict[str, Rule] = {}
    for number, table in enumerate(tables, start=1):
        name = table.get("name")
        label = quoted(name) if isinstance(name, str) and name.strip() else f"number {number}"
        try:
            if "timezone" in table and "between" not in table and table.keys() & {"from", "until"}:
                raise RulesError(_ZONE_WITH_DATES)
            rule = build(table)
            if rule.name in rules:
                raise RulesError(f"an earlier {noun} has the same name")
            rules[rule.name] = rule
        except RulesError as error:
            raise RulesError(f"{noun} {label}: {error}") from None
    return tuple(rules.values())


def _parse_toml(text: str) -> dict[str, Any]:
    # A failed save can leave an empty file, which must not lift every pause and block.
    if not text.strip():
        raise RulesError("the file is empty; for no rules, leave a # comment in it")
    text = re.sub(r"\r\n?", "\n", text)
    try:
        return tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        line = text.split("\n")[error.lineno - 1]
        raise RulesError(f"not valid TOML: {printable(str(error))}: {printable(line)}") from None
    except (ValueError, RecursionError) as error:
        raise RulesError(f"not valid TOML: {printable(str(error))}") from None


def _rule(table: _RuleTable, page_refresh_minutes: float) -> Rule:
    minutes = table.refresh_minutes
    if table.pause == (minutes is not None):
        raise RulesError("it needs either refresh_minutes or pause = true, and not both")
    from_ms, until_ms = _moment_ms("from", table.from_), _moment_ms("until", table.until)
    if from_ms is not None and until_ms is not None and from_ms >= until_ms:
        raise RulesError("until must be later than from")
    if minutes and minutes < page_refresh_minutes and until_ms is None:
        raise RulesError(
            f"refresh_minutes = {minutes:g} is faster than PAGE_REFRESH_MINUTES "
            f"({page_refresh_minutes:g}), so the rule must end by itself. Add an until, "
            "such as until = 2027-03-01T00:00:00Z"
        )
    return Rule(
        table.name,
        minutes_to_ms(minutes) if minutes else None,
        surfaces=frozenset(table.surfaces),
        topics=frozenset(table.topics),
        hosts=frozenset(map(_host, table.hosts)),
        urls=frozenset(map(_url, table.urls)),
        hours=_hours(table),
        from_ms=from_ms,
        until_ms=until_ms,
    )


def _block(table: _BlockTable) -> Rule:
    return block_rule(table.name, table.hosts, table.urls, _moment_ms("until", table.until))


def _throttle(table: _ThrottleTable) -> Rule:
    return replace(_block(table), is_block=False, gap_ms=table.gap_minutes * MINUTE_MS)


def block_rule(
    name: str, hosts: Sequence[str], urls: Sequence[str], until_ms: int | None = None
) -> Rule:
    """Make a block of hosts and URLs as a person typed them, or raise RulesError."""
    if not hosts and not urls:
        raise RulesError('it needs hosts or urls, such as hosts = ["example.com"]')
    return Rule(
        name,
        None,
        hosts=frozenset(map(_host, hosts)),
        urls=frozenset(map(_url, urls)),
        is_block=True,
        until_ms=until_ms,
    )


def _moment_ms(key: str, value: object) -> int | None:
    if value is None:
        return None
    # Unlike parse_time(), this takes the year 9999, which people write for "never".
    with suppress(ValueError, OverflowError):
        return fixed_clock(parse_datetime(str(value)).astimezone(UTC))()
    # Guessing the time or the zone could lift a block up to a day early, so only suggest one.
    for missing in ("Z", "T00:00Z"):
        with suppress(ValueError):
            guess = parse_datetime(str(value).strip() + missing).replace(tzinfo=None)
            raise RulesError(
                f"{key} needs a time and its offset: write {key} = {guess.isoformat()}Z for UTC, "
                "or an offset such as +01:00 in place of the Z"
            )
    raise RulesError(_MOMENT.format(key))


def _url(url: str) -> str:
    if not host_of(url):
        raise RulesError(f"urls: {quoted(url)} has no host; give the whole URL")
    parts = parts_of(url)
    path = parts["path"] if parts["query"] else parts["path"].removesuffix("/*")
    if "*" in parts["host"] + parts["port"] + path + parts["query"]:
        raise RulesError(
            f"urls: {quoted(url)} has a * that would match nothing. Only a final /* is a wildcard, "
            "and hosts covers subdomains. For a * that is part of the URL, write %2A"
        )
    return url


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
    return Hours(start, end, _zone(table.timezone))


def _zone(name: str) -> ZoneInfo:
    with suppress(LookupError, ValueError, OSError):
        return ZoneInfo(name)
    advice = 'give the name of a place, such as "Europe/Berlin", or "UTC"'
    # Suggest a zone only for what looks like a city. The zone whose name is closest to "CEST" or
    # "GMT+2" has an offset that is hours away from what was meant.
    city = name.rpartition("/")[2]
    zones = {zone.rpartition("/")[2]: zone for zone in sorted(available_timezones()) if "/" in zone}
    if re.fullmatch(r"\D{5,}", city) and (known := closest(city, zones, cutoff=0.8)):
        advice = f"did you mean {quoted(zones[known])}?"
    raise RulesError(f"unknown timezone {quoted(name)} ({advice})")


def _time_of_day(value: object) -> time:
    match = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)(:00)?", str(value), re.ASCII)
    if not match:
        raise RulesError(f'between: {quoted(str(value))} is not a time from "00:00" to "23:59"')
    return time(int(match[1]), int(match[2]))
