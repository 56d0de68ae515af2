"""Pages with a problem, and times with no events that are nobody's fault."""

import json

import pytest

from crawl_pipeline.features.learning.record import record_discoveries
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline_tests.support.news import DAY, HOUR, Site, ms, watch
from crawl_pipeline_tests.support.samples import page, write_list

BUSY = Site("busy", range(7, 30 * DAY, 30))
USUAL = Site("usual", range(7, 30 * DAY, 120))
GONE = Site("gone", USUAL.times)
SESSION = Site("session", size=3, link=lambda n, minute: f"{minute}/{n}")
NIGHT = '[[rule]]\nname = "night"\nbetween = ["22:00", "06:00"]\ntimezone = "UTC"\npause = true'


def problems(scheduler, minute):
    found = scheduler.estimates(minute).problems
    return {name: pages.nonzero()[0].tolist() for name, pages in found.items() if pages.any()}


def record_daytime(sites, days):
    minutes = [day * DAY + hour * HOUR - 1 for day in days for hour in range(7, 23)]
    record_discoveries(event for site in sites for event in site.events(*minutes))


def test_a_page_with_changing_links_is_named_and_has_the_even_interval(scheduler):
    watch([BUSY, USUAL, SESSION], days=2)
    three = scheduler(BUSY, USUAL, SESSION)
    assert problems(three, 2 * DAY) == {"changing_links": [2]}
    assert three.minutes(2 * DAY)[2] == 20
    assert "1 with links that change" in three.at(2 * DAY).checks["pages_yield"]


def test_a_page_that_is_all_new_at_each_daily_fetch_has_no_problem(scheduler, rules):
    rules('[[rule]]\nname = "daily"\nhosts = ["busy.example"]\nrefresh_minutes = 1440')
    watch([BUSY], days=6, every=DAY)
    watch([USUAL], days=6)
    assert problems(scheduler(BUSY, USUAL), 6 * DAY) == {}


def test_a_page_with_no_links_for_three_days_has_the_longest_interval_until_it_is_back(scheduler):
    watch([GONE], days=2)
    watch([BUSY, USUAL], days=4.9)
    three = scheduler(BUSY, USUAL, GONE)
    assert three.minutes(round(4.9 * DAY))[2] == 20

    watch([BUSY, USUAL], days=5, start=4 * DAY)
    minutes = three.minutes(5 * DAY)
    assert minutes[2] == 120
    assert sum(DAY / interval for interval in minutes) == pytest.approx(3 * 72, rel=0.06)

    record_discoveries(GONE.events(5 * DAY + 20))
    assert problems(three, 5 * DAY + 20) == {}
    assert three.minutes(5 * DAY + 20)[2] < 40


@pytest.mark.parametrize(
    ("gap_minutes", "last_sent", "expected"),
    [
        # Live articles may have taken its turns.
        (2, DAY, {}),
        # It has only just had its turn, and the events are on their way.
        (2 * DAY, 3 * DAY, {}),
        (2, 3 * DAY, {"no_links": [1]}),
    ],
)
def test_a_page_that_waits_for_a_throttle_has_no_problem(
    scheduler, rules, gap_minutes, last_sent, expected
):
    rules(f'[[throttle]]\nname = "asked"\nhosts = ["gone.example"]\ngap_minutes = {gap_minutes}')
    watch([GONE], days=1)
    watch([BUSY], days=3)
    two = scheduler(BUSY, GONE)
    two.store.mark([two.planner.items[1].key], ms(last_sent))
    assert problems(two, 3 * DAY) == expected


def test_a_throttle_on_every_page_is_not_taken_for_an_outage(scheduler, rules):
    rules('[[throttle]]\nname = "asked"\nhosts = ["busy.example"]\ngap_minutes = 600')
    watch([BUSY], days=2)
    assert scheduler(BUSY).at(2 * DAY + 601).checks["pages_yield"] is None


def test_dead_pages_get_no_share_of_a_budget_that_the_others_cannot_use(scheduler):
    watch([BUSY], days=3)
    assert scheduler(BUSY, *map(Site, "abcd")).minutes(3 * DAY) == [10, 120, 120, 120, 120]


def test_days_with_no_events_at_all_do_not_count_towards_the_three(scheduler):
    watch([BUSY, GONE], days=1)
    watch([BUSY], days=6, start=5 * DAY)
    assert scheduler(BUSY, GONE).minutes(6 * DAY)[1] == 20


@pytest.mark.parametrize(("mode", "fetches"), [("learnt", 12), ("fixed", 72)])
def test_yields_and_explain_show_what_a_dead_page_costs(cli, env, mode, fetches):
    env(PAGE_INTERVALS=mode)
    now = (system_clock() - ms(0)) // 60_000
    write_list([page(BUSY.url), page(GONE.url)])
    record_discoveries(GONE.events(now - 4 * DAY))
    watch([BUSY], days=now / DAY, start=now - 4 * DAY)
    report = json.loads(cli("yields", "--json").stdout)
    assert report["problems"]["no_links"]["fetches_per_day"] == fetches
    assert "120 minutes now. It has shown no links for three" in cli("explain", GONE.url).stdout


def test_a_night_pause_of_the_whole_list_is_no_outage(scheduler, rules):
    rules(NIGHT)
    record_daytime([BUSY, USUAL], range(2))
    both = scheduler(BUSY, USUAL)
    for minute in range(2 * DAY - 2 * HOUR, 2 * DAY + 9 * HOUR - 10, 30):
        run = both.at(minute)
        assert (run.checks["pages_yield"], run.warnings) == (None, [])
    assert both.minutes(2 * DAY + 7 * HOUR)[0] < 20
    # Three hours after the pause, events should have come.
    assert "Check the workers" in both.at(2 * DAY + 9 * HOUR + 10).checks["pages_yield"]


def test_a_page_with_no_links_is_found_despite_a_nightly_pause(scheduler, rules):
    rules(NIGHT.replace("22:00", "20:00").replace("06:00", "10:00"))
    three = scheduler(BUSY, USUAL, GONE)

    def after_days(days, sites):
        minutes = [day * DAY + m for day in days for m in range(10 * HOUR, 20 * HOUR, 20)]
        record_discoveries(event for site in sites for event in site.events(*minutes))
        return problems(three, minutes[-1]), three.minutes(minutes[-1])[2]

    assert after_days([0, 1], [BUSY, USUAL, GONE])[0] == {}
    assert after_days([2, 3], [BUSY, USUAL]) == ({"no_links": [2]}, 20)
    assert after_days([4, 5], [BUSY, USUAL]) == ({"no_links": [2]}, 120)


def test_the_workers_are_blamed_only_if_jobs_were_sent(scheduler):
    watch([BUSY, USUAL], days=2)
    both = scheduler(BUSY, USUAL)
    keys = [item.key for item in both.planner.items]
    both.store.mark(keys, ms(2 * DAY))
    run = both.at(2 * DAY + 10 * HOUR)
    assert run.checks["pages_yield"] is None
    assert run.warnings[0].endswith("no page jobs were sent.")

    both.store.mark(keys[:1], ms(2 * DAY + 9 * HOUR))
    assert "Check the workers" in both.at(2 * DAY + 10 * HOUR).checks["pages_yield"]
    record_discoveries(BUSY.events(2 * DAY + 9 * HOUR))
    run = both.at(2 * DAY + 10 * HOUR)
    assert (run.checks["pages_yield"], run.warnings) == (None, [])


@pytest.mark.parametrize("mode", ["learnt", "fixed"])
def test_doctor_warns_of_a_few_pages_with_a_problem(cli, env, mode):
    env(PAGE_INTERVALS=mode)
    healthy = [Site(f"site{n}", USUAL.times, size=3) for n in range(48)]

    def yields_checks(sites):
        write_list([page(site.url) for site in sites])
        result = cli("doctor", "--json")
        assert result.exit_code == 0
        checks = json.loads(result.stdout)["checks"]
        return [(c["status"], c["message"]) for c in checks if c["name"] == "yields"]

    assert yields_checks(healthy) == []
    watch([*healthy, SESSION], days=0.6, every=20)
    assert yields_checks(healthy)[0][0] == "ok"
    assert yields_checks([*healthy, SESSION, GONE]) == [
        (
            "warning",
            "Problems on 2 of 50 pages: 1 with no links, 1 with links that change at every fetch. "
            "`crawl-pipeline yields` names them: fix or remove them.",
        )
    ]


def test_explain_draws_no_hours_for_a_page_with_changing_links(cli):
    write_list([page(SESSION.url)])
    watch([SESSION], days=2)
    learning = json.loads(cli("explain", SESSION.url, "--json").stdout)["learning"]
    assert (learning["problem"], learning["articles_by_hour"]) == ("changing_links", None)
