import random
from copy import deepcopy

import pytest

from crawl_pipeline.features.learning.history import History
from crawl_pipeline.features.learning.links import fingerprint
from crawl_pipeline.features.learning.summary import Flag, Summaries
from crawl_pipeline_tests.support.news import DAY, HOUR, Site, articles, ms

START = ms(0) // 60_000


def fetched(links_at, minutes=range(0, 7 * DAY + 1, 20), history=None):
    history = history or History()
    for minute in minutes:
        history.add(START + minute, map(fingerprint, links_at(minute)))
    return history


def outcome(history):
    """Return the new articles a day, and whether the page is flagged for changing links."""
    summaries = Summaries([deepcopy(history).summary()])
    return summaries.records["new_per_day"][0], summaries.have(Flag.CHANGING_LINKS)[0]


def news(per_day, size=20, path="story/{n}", menu=0):
    site = Site("a", articles(per_day, 7), size, lambda n, minute: path.format(n=n, minute=minute))
    return lambda minute: site.links(minute) + [f"{site.url}menu/{n}" for n in range(menu)]


def tokens(count, path="click/{token}", every=20):
    return lambda minute: [
        path.format(token=f"{minute}-{n}") for n in range(count) if minute % every == 0
    ]


def archive(count, size):
    return lambda minute: [f"old/{n}" for n in random.Random(minute).sample(range(size), count)]


def both(first, second):
    return lambda minute: first(minute) + second(minute)


@pytest.mark.parametrize(
    "links_at",
    [
        pytest.param(both(news(1, size=2), tokens(15, "s/{token}/story")), id="session in path"),
        pytest.param(both(news(0), tokens(1)), id="click token"),
        pytest.param(both(news(0), tokens(3, every=60)), id="tokens at some fetches"),
        pytest.param(both(news(0), archive(3, 5_000)), id="random archive links"),
        pytest.param(news(24, 8, "topic.php?t={n}&sid={minute}"), id="id and session"),
        pytest.param(news(24, 4, "topic.php?t={n}&sid={minute}", menu=30), id="the same, and menu"),
    ],
)
def test_a_page_whose_links_rotate_is_flagged_and_not_learnt_as_busy(links_at):
    per_day, is_flagged = outcome(fetched(links_at))
    assert is_flagged
    assert per_day < 3


@pytest.mark.parametrize("size", [20, 50, 200, 500])
def test_a_dead_page_stays_quiet_while_its_small_archive_becomes_known(size):
    assert outcome(fetched(both(news(0), archive(3, size))))[0] < 2


@pytest.mark.parametrize(
    ("per_day", "others"),
    [(24, tokens(1)), (200, tokens(15)), (24, tokens(15, "go?cb={token}")), (72, archive(3, 900))],
)
def test_articles_among_rotating_links_are_learnt(per_day, others):
    expected = len(articles(per_day, 7)) / 7
    learnt = outcome(fetched(both(news(per_day), others)))
    assert learnt == (pytest.approx(expected, rel=0.05), False)


@pytest.mark.parametrize(
    ("per_day", "size", "every", "path"),
    [
        (300, 5, 20, "story/{n}"),
        (1_000, 20, 20, "story/{n}"),
        (24, 1, 20, "story/{n}"),
        (24, 3, 2 * HOUR, "story/{n}"),
        (20, 8, DAY, "story/{n}"),
        (100, 8, 20, "article.php?id={n}"),
        (1, 8, 20, "article.php?id={n}"),
    ],
)
def test_real_articles_count_even_if_they_leave_quickly(per_day, size, every, path):
    links_at, minutes = news(per_day, size, path, menu=20), range(0, 7 * DAY + 1, every)
    shown = {link for minute in minutes for link in links_at(minute)}.difference(links_at(0))
    assert outcome(fetched(links_at, minutes)) == (pytest.approx(len(shown) / 7, rel=0.05), False)


def test_one_error_page_does_not_flag_a_quiet_page():
    history = fetched(both(news(0), tokens(30, every=DAY)), range(20, DAY + 41, 20))
    assert not outcome(history)[1]


def test_the_flag_clears_within_two_days_of_the_links_settling():
    history = fetched(both(news(1), tokens(15)), range(0, 2 * DAY, 20))
    assert outcome(history)[1]
    assert not outcome(fetched(news(1), range(2 * DAY, 4 * DAY, 20), history))[1]


def test_storing_the_history_after_each_fetch_changes_nothing():
    links_at, minutes = both(news(100), tokens(2)), range(0, DAY, 20)
    history = History()
    for minute in minutes:
        history = History.decode(fetched(links_at, [minute], history).encode())
    assert history.retention == fetched(links_at, minutes).retention
    assert history.days == fetched(links_at, minutes).days
