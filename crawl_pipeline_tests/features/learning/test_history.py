import random
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crawl_pipeline.features.learning.history import MAX_BYTES, History
from crawl_pipeline.features.learning.links import fingerprint
from crawl_pipeline.features.learning.summary import RATE_OF_CODE, Flag, Summaries
from crawl_pipeline_tests.support.news import DAY, HOUR, Site, articles, ms

START = ms(0) // 60_000
HOURLY = range(30, 30 * DAY, HOUR)


def watched(site, minutes, history=None):
    history = history or History()
    for minute in minutes:
        history.add(START + minute, map(fingerprint, site.links(minute)))
    return history


def record(history):
    return Summaries([deepcopy(history).summary()]).records[0]


def rates(history):
    return RATE_OF_CODE[record(history)["codes"]]


def test_a_first_fetch_tells_nothing_of_the_rate():
    assert record(watched(Site("a", size=5), [0, 20]))["new_per_day"] == 0


@pytest.mark.parametrize(
    "link",
    [
        lambda n, minute: f"story/{n}",
        lambda n, minute: f"article.php?id={n}",
        lambda n, minute: f"#/story/{n}",
        lambda n, minute: f"story/{n}?session={minute}",
        lambda n, minute: f"story/{n}?utm_source=home&t={minute}-{n}",
        lambda n, minute: f"story/{n};jsessionid={minute}",
        lambda n, minute: f"story/{n}#{minute}",
        lambda n, minute: f"story/{n}{'/' * (minute // 20 % 2)}",
    ],
)
def test_each_article_counts_once_however_its_link_is_written(link):
    history = watched(Site("a", HOURLY, link=link), range(0, DAY + 1, 20))
    assert record(history)["new_per_day"] == 24


@pytest.mark.parametrize("steady", ["story/{n}", "go?lang={n}"])
def test_adverts_with_a_fresh_parameter_are_not_news(steady):
    def link(n, minute):
        return f"go?cb={minute}{n}" if n < 15 else steady.format(n=n)

    site = Site("a", size=40, link=link)
    assert record(watched(site, range(0, DAY + 1, 20)))["new_per_day"] == 0


def test_a_link_that_leaves_and_returns_is_not_new():
    site = Site("a", link=lambda n, minute: str(n + minute // 20 % 3))
    history = watched(site, range(0, DAY + 1, 20))
    assert record(history)["new_per_day"] == 2


def test_a_redesign_is_not_news():
    site = Site("a", HOURLY, size=50, link=lambda n, minute: f"v{minute > 1_000}/{n}")
    assert record(watched(site, range(0, DAY + 1, 20)))["new_per_day"] == 24


@pytest.mark.parametrize("link", ["{minute}/{n}", "article?id={n}&session={minute}"])
def test_a_page_whose_links_never_stay_is_marked_until_they_do(link):
    site = Site("a", link=lambda n, minute: link.format(n=n, minute=min(minute, 200)))
    history = watched(site, range(0, 201, 20))
    assert record(history)["flags"] & Flag.CHANGING_LINKS
    assert not record(watched(site, [220], history))["flags"] & Flag.CHANGING_LINKS


def test_hours_and_weekends_are_learnt():
    site = Site("a", articles(40, 14, hours=range(8, 16), weekends=False), size=30)
    by_slot = rates(watched(site, range(0, 12 * DAY, HOUR)))
    assert by_slot[9:15].mean() == pytest.approx(5, rel=0.25)
    assert by_slot[:5].max() < 0.2
    assert by_slot[24:].max() < 1


@pytest.mark.parametrize("menu_links", [0, 20])
def test_an_outage_is_not_learnt_as_silence(menu_links):
    class WithMenu(Site):
        def links(self, minute):
            return super().links(minute) + [f"{self.url}menu/{n}" for n in range(menu_links)]

    site = WithMenu("a", HOURLY)
    before = watched(site, range(0, 3 * DAY + 1, HOUR))
    expected = rates(before).mean()
    after = watched(site, range(8 * DAY, 8 * DAY + 3 * HOUR, HOUR), before)
    assert rates(after).mean() == pytest.approx(expected, rel=0.05)
    assert record(after)["flags"] == Flag.OBSERVED_FOR_A_DAY


def test_a_page_with_thousands_of_links_is_judged_by_a_sample():
    site = Site("a", range(0, DAY), size=3_000)
    assert record(watched(site, range(0, DAY + 1, 2 * HOUR)))["new_per_day"] == pytest.approx(
        DAY, rel=0.2
    )


@pytest.mark.parametrize("link", ["{n}", "{minute}/{n}", "{n}?t={minute}{n}", "{minute}?id={n}"])
def test_a_history_stays_within_its_bytes(link):
    site = Site("a", range(DAY), size=450, link=lambda n, minute: link.format(n=n, minute=minute))
    history = watched(site, range(0, 200, 10))
    assert len(history.encode()) <= MAX_BYTES
    assert History.decode(history.encode()).known == history.known


@settings(max_examples=15)
@given(st.integers(), st.sampled_from([10, 20, 90]))
def test_repeats_splits_and_an_hour_of_reordering_change_nothing(seed, every):
    rng, minutes = random.Random(seed), range(0, 10 * HOUR, every)
    site = Site("a", articles(100, 1, seed=seed))
    links = [(minute, fingerprint(url)) for minute in minutes for url in site.links(minute)]
    arrivals = sorted(links + rng.sample(links, 20), key=lambda e: e[0] + rng.uniform(0, HOUR))
    history = History()
    for minute, link in arrivals:
        assert history.add(START + minute, [link])
        if rng.random() < 0.02:
            history = History.decode(history.encode())
    expected = record(watched(site, minutes))
    assert record(history)["new_per_day"] == expected["new_per_day"]
    assert rates(history) == pytest.approx(RATE_OF_CODE[expected["codes"]])


def test_a_damaged_history_or_one_of_another_version_is_not_read():
    data = watched(Site("a", HOURLY), range(0, 200, 20)).encode()
    flipped = data[:99] + bytes([data[99] ^ 1]) + data[100:]
    for damaged in (b"", b"\x01", b"text", data[:-5], flipped, b"\x02" + data[1:]):
        assert History.decode(damaged) is None
