"""Draws a scenario from a seed."""

import random
from dataclasses import replace
from datetime import UTC, datetime, time, timedelta

from crawl_pipeline_tests.combinations.oracle import most_jobs_per_day
from crawl_pipeline_tests.combinations.scenario import Block, Event, Rule, Scenario, Throttle
from crawl_pipeline_tests.support.samples import article, page

SURFACES = ("US", "GB", "DE")
TOPICS = ("politics", "food", "sports")
HOSTS = tuple(f"host{number}.example" for number in range(8))
# Berlin's clocks go forward on the next day, and the month ends three days later.
_FIRST_DAY = datetime(2026, 3, 28, tzinfo=UTC)
# The events that disturb the scheduler, and for how many ticks each may last.
_LENGTHS = {
    Event.NO_TICK: (1, 2, 8, 25),
    Event.PAGE_TOPIC_FAILS: (1, 2, 8, 25),
    Event.ARTICLE_TOPIC_FAILS: (1, 2, 8, 25),
    Event.STORE_IS_FULL: (1, 8),
    Event.ONE_REPLY_IS_LOST: (1, 2),
    Event.ALL_REPLIES_ARE_LOST: (1, 4),
    Event.KILLED: (1,),
    Event.FORCED: (1, 2),
    Event.PAUSED: (1, 8, 25),
}
# These are drawn last, so that a seed keeps the rest of its scenario.
_BAD_DAY_LENGTHS = {
    Event.MARKERS_ARE_LOST: (1, 8, 25),
    Event.QUEUES_REFUSE: (1, 8, 25),
    Event.FLOOD: (8, 25),
    Event.WRONG_LIST: (1,),
    Event.HOST_IS_BLOCKED: (1, 8, 25),
}
_NEED_REDIS = {Event.STORE_IS_FULL, Event.MARKERS_ARE_LOST}


def draw(seed, tick_lengths=(1, 5, 5, 10, 15, 30, 60)):
    rng = random.Random(seed)
    tick = rng.choice(tick_lengths)
    watch = rng.choice(["off", "off", "report", "hold", "hold"])
    scenario = Scenario(
        pages=draw_pages(rng, rng.randint(20, 50)),
        live_articles=draw_articles(rng, rng.choice([0, 4, 12])),
        # From two hours across midnight with the shortest ticks, to five days with the longest.
        ticks=120 if tick in (1, 60) else 144,
        start=_FIRST_DAY + timedelta(hours=23 if tick == 1 else rng.randrange(24)),
        tick_minutes=tick,
        lateness_seconds=rng.choice([0, 9]),
        tolerance_seconds=rng.choice([0, 30]),
        page_minutes=max(10, tick * rng.choice([2, 3, 4])),
        article_minutes=max(10, tick * rng.choice([1, 3])),
        paced=rng.random() < 0.5,
        watch=watch,
        article_keys_expire=rng.random() < 0.5,
        store=rng.choice(["redis", "sqlite"]) if watch == "off" else "redis",
    )
    demand = len(scenario.pages) * 24 * 60 / scenario.page_minutes
    scenario = replace(
        scenario,
        budget=round(demand * rng.choice([0.4, 0.7, 1.2])) if rng.random() < 0.35 else None,
        rules=_draw_rules(rng, scenario),
        blocks=tuple(_draw_block(rng, scenario) for _ in range(rng.choice([0, 0, 1, 2]))),
        workers=_draw_workers(rng, scenario),
        events=_draw_events(rng, scenario),
    )
    cap = round(rng.choice([0.4 * demand, 0.7 * demand, 1.3 * most_jobs_per_day(scenario)]))
    caps = [{"cap_per_day": cap}, {"cap_per_month": 31 * cap}]
    scenario = replace(scenario, **rng.choice([{}, {}, {}, *caps, caps[0] | caps[1]]))
    bad_day = [
        (event, _draw_ticks(rng, scenario, _BAD_DAY_LENGTHS[event]))
        for event in rng.sample(list(_BAD_DAY_LENGTHS), rng.choice([0, 1, 2, 3]))
        if event not in _NEED_REDIS or scenario.store == "redis"
    ]
    throttles = tuple(_draw_throttle(rng, scenario) for _ in range(rng.choice([0, 0, 0, 1, 2, 3])))
    return replace(scenario, events=(*scenario.events, *bad_day), throttles=throttles)


def draw_pages(rng, count):
    def draw_page(number):
        # A few hosts have most of the pages, as on a real list.
        (host,) = rng.choices(HOSTS, weights=range(len(HOSTS), 0, -1))
        surfaces = rng.sample(SURFACES, rng.choice([1, 1, 2, 3]))
        contexts = [f"{surface}/{rng.choice(TOPICS)}" for surface in surfaces]
        return page(f"https://{rng.choice(['', 'www.'])}{host}/{number}", *contexts)

    return [draw_page(number) for number in range(count)]


def draw_articles(rng, count):
    return [article(f"https://{rng.choice(HOSTS)}/story/{number}") for number in range(count)]


def _draw_rules(rng, scenario):
    rules, usual, scope = [], scenario.page_minutes, _draw_scope(rng)
    if rng.random() < 0.3:
        minutes = rng.choice([None, scenario.tick_minutes, usual // 2, 5 * usual])
        first = rng.randrange(scenario.ticks - 20)
        dates = scenario.time_of(first), scenario.time_of(first + rng.choice([6, 20, 60]))
        rules.append(Rule(minutes, **_draw_scope(rng), dates=dates))
    if rng.random() < 0.5:
        rules.append(Rule(**scope, **_draw_hours(rng, scenario)))
    for _ in range(rng.choice([0, 1, 1, 2, 3])):
        minutes = rng.choice([usual, usual, 2 * usual, 5 * usual, 600, 1440])
        hours = _draw_hours(rng, scenario) if rng.random() < 0.3 else {}
        # Rules clash more often when they are for the same pages.
        rules.append(Rule(minutes, **rng.choice([scope, _draw_scope(rng)]), **hours))
    return tuple(rules)


def _draw_scope(rng):
    return rng.choice(
        [
            {},
            {"surfaces": tuple(rng.sample(SURFACES, rng.choice([1, 2])))},
            {"topics": (rng.choice(TOPICS),)},
            {"hosts": tuple(rng.sample(HOSTS, 2))},
        ]
    )


def _draw_hours(rng, scenario):
    """Hours that begin or end while the scenario runs."""
    edge = scenario.time_of(rng.randrange(scenario.ticks)).hour
    start, length = edge, rng.choice([1, 6, 12, 16])
    if rng.random() < 0.5:
        start = (edge - length) % 24
    return {
        "between": (time(start), time((start + length) % 24)),
        "timezone": rng.choice(["UTC", "Europe/Berlin"]),
    }


def _draw_block(rng, scenario):
    until = rng.choice([None, scenario.time_of(rng.randrange(scenario.ticks))])
    if rng.random() < 0.5:
        return Block(hosts=(rng.choice(HOSTS),), until=until)
    items = rng.sample(scenario.pages + scenario.live_articles, 3)
    return Block(urls=tuple(item["url"] for item in items), until=until)


def _draw_throttle(rng, scenario):
    tick = scenario.tick_minutes
    gap = rng.choice([1, tick, tick + 1, 2 * tick, 3 * tick, 10 * tick])
    until = rng.choice([None, None, scenario.time_of(rng.randrange(scenario.ticks))])
    if rng.random() < 0.7:
        # These hosts have the most pages, and are few enough for throttles to overlap.
        return Throttle(gap, hosts=tuple(rng.sample(HOSTS[:4], rng.choice([1, 2]))), until=until)
    items = rng.sample(scenario.pages + scenario.live_articles, 6)
    return Throttle(gap, urls=tuple(item["url"] for item in items), until=until)


def _draw_workers(rng, scenario):
    half_the_demand = len(scenario.pages) / scenario.page_minutes / 2
    return rng.choice(
        [
            {},
            {"drop_share": 0.3},
            {"always_dropped": frozenset(entry["url"] for entry in scenario.pages[-5:])},
            {"per_minute": half_the_demand, "in_order": rng.random() < 0.5},
            {"clock_error_minutes": rng.choice([-600, -5, 5])},
        ]
    )


def _draw_ticks(rng, scenario, lengths):
    first = rng.randrange(5, scenario.ticks - 5)
    return range(first, first + rng.choice(lengths))


def _draw_events(rng, scenario):
    events = []
    if scenario.watch != "off" and rng.random() < 0.7:
        events.append((Event.WORKERS_ARE_DOWN, outage := _draw_ticks(rng, scenario, [12, 40])))
        if rng.random() < 0.5:
            events.append((Event.QUEUES_ARE_PURGED, range(outage.stop, outage.stop + 1)))
    for event in rng.sample(list(_LENGTHS), rng.choice([0, 2, 3, 5])):
        if event not in _NEED_REDIS or scenario.store == "redis":
            events.append((event, ticks := _draw_ticks(rng, scenario, _LENGTHS[event])))
            if event == Event.PAUSED and rng.random() < 0.5:
                events.append((Event.FORCED, ticks[-1:]))
    return tuple(events)
