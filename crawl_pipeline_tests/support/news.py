"""Generated publishers, and the events that workers would send of them. Times are in minutes."""

import random
from bisect import bisect_right
from contextlib import closing
from datetime import UTC, datetime, timedelta

from crawl_pipeline.contracts.keys import page_enqueued_key
from crawl_pipeline.features import Settings
from crawl_pipeline.features.learning.record import record_discoveries
from crawl_pipeline.features.learning.summary import page_key
from crawl_pipeline.settings import load
from crawl_pipeline.state import open_store

HOUR, DAY = 60, 1_440
MONDAY = datetime(2025, 3, 3, tzinfo=UTC)


def when(minute):
    return MONDAY + timedelta(minutes=minute)


def ms(minute):
    return round(when(minute).timestamp() * 1_000)


def articles(per_day, days, *, hours=range(24), weekends=True, start=0, seed=0):
    """Random times, at this mean rate on the days on which there are any."""
    rng, times, minute = random.Random(f"{per_day} {seed}"), [], start
    while (
        per_day and (minute := minute + rng.expovariate(per_day / len(hours) / HOUR)) < days * DAY
    ):
        if int(minute // HOUR % 24) in hours and (weekends or minute // DAY % 7 < 5):
            times.append(minute)
    return times


def event(source_url, url, minute, **changes):
    return {
        "url": url,
        "source_url": source_url,
        "crawled_at": when(minute).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
        "surface_id": "US",
        "topic": "news",
        "page_position": 1,
    } | changes


class Site:
    """A page that shows its latest articles. `link(number, minute)` gives the path of each."""

    def __init__(self, name, times=(), size=12, link=lambda number, minute: f"story/{number}"):
        self.url, self.times, self.size, self.link = f"https://{name}.example/", times, size, link

    def links(self, minute):
        first = bisect_right(self.times, minute)
        return [self.url + self.link(n, minute) for n in range(first, first + self.size)]

    def events(self, *minutes):
        return [event(self.url, url, minute) for minute in minutes for url in self.links(minute)]


def watch(sites, days, every=2 * HOUR, start=0):
    """Record a fetch of each site at even steps, up to and including the last minute."""
    minutes = range(start, round(days * DAY) + 1, every)
    return record_discoveries(e for site in sites for e in site.events(*minutes))


def stored(site, name="rates"):
    with closing(open_store(load(Settings).store)) as store:
        return store.get_many([page_key(name, page_enqueued_key(site.url))])[0]
