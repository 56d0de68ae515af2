"""The intervals, gaps and caps that the manual promises. It shares no code with the scheduler."""

import math
from calendar import monthrange
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

from crawl_pipeline_tests.combinations.scenario import BLOCKED_HOST, Event

DAY = timedelta(days=1)


class Interval(NamedTuple):
    """The two differ where the scheduler may choose, as it does with learnt intervals."""

    shortest: timedelta
    longest: timedelta


def interval_of(scenario, item, now):
    """Return None for an item that is blocked, or that pause rules stop."""
    if any(covers(block, item["url"]) and is_in_force(block, now) for block in scenario.blocks):
        return None
    tick = (now - scenario.start) // timedelta(minutes=scenario.tick_minutes)
    if host_of(item["url"]) == BLOCKED_HOST and Event.HOST_IS_BLOCKED in scenario.events_at(tick):
        return None
    if "contexts" not in item:
        return _between(scenario.article_minutes, scenario.article_minutes)
    by_context = [_of_context(scenario, item, context, now) for context in item["contexts"]]
    if not (running := list(filter(None, by_context))):
        return None
    return Interval(min(i.shortest for i in running), min(i.longest for i in running))


def is_throttled(scenario, item, now):
    return any(covers(each, item["url"]) and is_in_force(each, now) for each in scenario.throttles)


def shortest_gap(scenario, throttle):
    tolerance_seconds = min(scenario.tolerance_seconds, scenario.tick_minutes * 60 / 2)
    return timedelta(minutes=throttle.gap_minutes, seconds=-tolerance_seconds)


def most_jobs_per_day(scenario):
    """An upper bound on a day's demand: every item at the shortest interval that it ever has."""
    tolerance = timedelta(seconds=scenario.tolerance_seconds)
    times = [scenario.time_of(tick) for tick in range(scenario.ticks)]
    jobs = 0
    for item in scenario.pages + scenario.live_articles:
        if intervals := {interval_of(scenario, item, now) for now in times} - {None}:
            jobs += math.ceil(DAY / (min(intervals).shortest - tolerance))
    return jobs


def cap_of(scenario, day, ledger_start, sent_earlier_in_month):
    """Return the day's cap. It is pro rata for the day and the month in which the ledger starts."""
    midnight = datetime.combine(day, time(), UTC)
    start = max(midnight, ledger_start)
    caps = [scenario.cap_per_day * ((midnight + DAY - start) / DAY)] if scenario.cap_per_day else []
    if scenario.cap_per_month:
        month_start, month = midnight.replace(day=1), monthrange(day.year, day.month)[1] * DAY
        month_end = month_start + month
        allowed = scenario.cap_per_month * ((month_end - max(month_start, ledger_start)) / month)
        caps.append(
            (allowed - sent_earlier_in_month) * ((midnight + DAY - start) / (month_end - start))
        )
    return min(caps, default=math.inf)


def _of_context(scenario, item, context, now):
    for rule in scenario.rules:
        if _matches(rule, item, context) and _is_active(rule, now):
            return rule.refresh_minutes and _between(rule.refresh_minutes, rule.refresh_minutes)
    usual = scenario.page_minutes
    return _between(usual / 2, usual * 6) if scenario.budget else _between(usual, usual)


def _between(shortest, longest):
    return Interval(timedelta(minutes=shortest), timedelta(minutes=longest))


def host_of(url):
    return urlsplit(url).hostname.removeprefix("www.")


def covers(block_or_throttle, url):
    return url in block_or_throttle.urls or host_of(url) in block_or_throttle.hosts


def is_in_force(block_or_throttle, now):
    return block_or_throttle.until is None or now < block_or_throttle.until


def _matches(rule, item, context):
    return (
        (not rule.surfaces or context["surface_id"] in rule.surfaces)
        and (not rule.topics or context["topic"] in rule.topics)
        and (not rule.hosts or host_of(item["url"]) in rule.hosts)
    )


def _is_active(rule, now):
    if rule.dates and not rule.dates[0] <= now < rule.dates[1]:
        return False
    if not rule.between:
        return True
    start, end = rule.between
    local = now.astimezone(ZoneInfo(rule.timezone)).time()
    return start <= local < end if start < end else not end <= local < start
