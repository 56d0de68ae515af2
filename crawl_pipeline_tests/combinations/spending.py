"""The ledger and the caps, against what the Pub/Sub server received."""

from collections import Counter, defaultdict

import pytest

from crawl_pipeline_tests.combinations.oracle import cap_of, host_of
from crawl_pipeline_tests.combinations.scenario import Event

MAX_OVERCOUNT_PER_KILL = 1_000


def violations(runner, runs):
    by_day = defaultdict(list)
    for run in runs:
        by_day[run.now.date()].append(run)
    yield from no_cap_is_exceeded(runner.scenario, by_day, runs[0].now)
    for day, runs_of_day in by_day.items():
        yield from the_ledger_counts_what_arrived(runner, day, runs_of_day)


def jobs_in(runs):
    return sum(len(urls) for run in runs for urls in run.received.values())


def no_cap_is_exceeded(scenario, by_day, ledger_start):
    by_month = Counter()
    for day, runs in by_day.items():
        cap, jobs = cap_of(scenario, day, ledger_start, by_month[day.month]), jobs_in(runs)
        if jobs > cap + 1e-6:
            yield f"{jobs} jobs arrived on {day}, where the cap is {cap:.1f}"
        by_month[day.month] += jobs


def the_ledger_counts_what_arrived(runner, day, runs):
    killed = [run for run in runs if run.was_killed]
    # A killed run never writes its breakdown, so its jobs are all unattributed.
    expected = _breakdown(runner.scenario, [run for run in runs if run not in killed])
    for dimension in ("queue", "run", "host", "surface"):
        report = runner.command("spend", "--from", day, "--to", day, "--by", dimension, "--json")
        rows = {row["name"]: row["jobs"] for row in report["rows"] if row["jobs"]}
        excess = (report["jobs"] or 0) - jobs_in(runs)
        if not 0 <= excess <= MAX_OVERCOUNT_PER_KILL * len(killed):
            yield f"{jobs_in(runs)} jobs arrived on {day}, and the ledger has {report['jobs']}"
        if sum(rows.values()) != pytest.approx(report["jobs"] or 0):
            yield f"the rows by {dimension} for {day} do not add up to {report['jobs']}: {rows}"
        rows.pop("unattributed", None)
        if rows != pytest.approx(dict(expected[dimension])):
            yield f"the ledger has {rows} for {day}, and the server received {expected[dimension]}"


def _breakdown(scenario, runs):
    pages = scenario.pages + scenario.wrong_pages
    surfaces = {p["url"]: {c["surface_id"] for c in p["contexts"]} for p in pages}
    rows = defaultdict(Counter)
    for run in runs:
        for kind, urls in run.received.items():
            for url in urls:
                rows["queue"][kind] += 1
                rows["run"]["manual" if Event.FORCED in run.events else "scheduled"] += 1
                rows["host"][host_of(url)] += 1
                names = surfaces.get(url, ["live_articles"])
                rows["surface"].update(dict.fromkeys(names, 1 / len(names)))
    return rows
