import math
from contextlib import closing
from datetime import date, datetime
from itertools import groupby
from typing import Any

import click

from crawl_pipeline.cli import output
from crawl_pipeline.cli.pause import operators_claim
from crawl_pipeline.diagnostics.spend import SpendQuery, latest_day, spend_report
from crawl_pipeline.planning.allowance import Caps
from crawl_pipeline.settings import load, load_usable, read_variables
from crawl_pipeline.settings.groups import SpendSettings
from crawl_pipeline.settings.store import StoreSettings
from crawl_pipeline.state import open_store
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import counted, printable
from crawl_pipeline.tick.spending import caps_of
from crawl_pipeline.tick.stopping import store_warnings

_BAR_WIDTH = 40
_ROWS_SHOWN = 40
# Each day is a row of the output, known or not.
_MAX_YEARS = 200
_DATE = click.DateTime(["%Y-%m-%d"])


@click.command()
@click.option("--from", "first", type=_DATE, metavar="DATE", help="The first day, in UTC.")
@click.option("--to", "last", type=_DATE, metavar="DATE", help="The last day, which is included.")
@click.option(
    "--month",
    type=click.DateTime(["%Y-%m"]),
    metavar="YYYY-MM",
    help="The whole month that starts then, on BILLING_DAY.",
)
@click.option(
    "--by",
    type=click.Choice(["day", "queue", "run", "surface", "host"]),
    default=["day"],
    multiple=True,
    help="What a row stands for. Give day and one other for a row for each pair.",
)
@output.price_option
@output.json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print the rows as CSV, for a spreadsheet.")
def spend(
    by: tuple[Any, ...], price: float | None, as_json: bool, as_csv: bool, **dates: Any
) -> None:
    """Show how many jobs were sent. By default, on each day of this billing month.

    These are jobs, not an invoice: workers drop some, and also fetch the articles they discover.
    """
    now_ms, dimensions = system_clock(), set(by) - {"day"}
    with closing(open_store(load(StoreSettings))) as store:
        if as_json and as_csv:
            raise SettingsError("Give --json or --csv, not both.")
        if len(dimensions) > 1:
            raise SettingsError("The ledger keeps no such pairs. Give --by day and one other.")
        settings, faults = load_usable(SpendSettings, read_variables())
        caps = caps_of(settings)
        first, last = _days(dates, caps, latest_day(store, caps, now_ms))
        query = SpendQuery(first, last, "day" in by, min(dimensions, default=None), price)
        report = spend_report(store, caps, query, now_ms)
        report["warnings"] += [fault.message for fault in faults]
        report["warnings"] += store_warnings(store, operators_claim(), now_ms)
    for warning in report["warnings"]:
        output.print_warning(warning)
    if as_json:
        output.print_json(report)
    elif as_csv:
        names = ["day", "name"] if query.by_day and query.dimension else ["name"]
        output.print_csv([*names, "jobs", "cost"], report["rows"])
    else:
        _print_report(report)


def _days(dates: dict[str, datetime | None], caps: Caps, today: date) -> tuple[date, date]:
    first, last, month = dates["first"], dates["last"], dates["month"]
    if month and (first or last):
        raise SettingsError("Give --month, or --from and --to, not both.")
    if any(day and not 1970 <= day.year < 9999 for day in dates.values()):
        raise SettingsError("A date's year must be from 1970 to 9998.")
    if month:
        start, end = caps.month_starting_in(month.date())
        return start, today if start <= today <= end else end
    end = last.date() if last else today
    start = first.date() if first else caps.month_of(end).first
    if start > end:
        raise SettingsError(f"--from {start} is after the last day, {end}.")
    if end.year - start.year > _MAX_YEARS:
        raise SettingsError(f"--from and --to may be at most {_MAX_YEARS} years apart.")
    return start, end


def _print_report(report: dict[str, Any]) -> None:
    click.echo(f"Jobs sent from {report['from']} to {report['to']} (UTC), in {report['store']}")
    _print_rows(report)
    fields = {"Total": _amount(report)}
    if unknown := report["unknown_days"]:
        fields["Total"] += f", not counting {counted(unknown, 'day')} with no record"
    if began := report["ledger_began"]:
        fields["Counted since"] = f"{began}, so that day may be incomplete"
    fields["Never acknowledged"] = counted(report["unacknowledged"], "job")
    caps = [
        f"{cap:,} {period}"
        for period, cap in [
            ("a day", report["max_jobs_per_day"]),
            ("a month", report["max_jobs_per_month"]),
            ("allowed today", report["cap_today"]),
        ]
        if cap is not None
    ]
    # An embedded set has settings of its own, which may have a cap.
    fields["Cap"] = ", ".join(caps) or "none in these settings"
    if projected := report["projected_month"]:
        is_known = projected["jobs"] is not None
        fields["Projected this month"] = (
            _amount(projected) if is_known else "not until a whole day is counted"
        )
    click.echo()
    output.print_fields(fields)


def _print_rows(report: dict[str, Any]) -> None:
    rows = report["rows"] if report["by"] == "day" else report["rows"][:_ROWS_SHOWN]
    top = max([1, *(row["jobs"] or 0 for row in rows)])
    block = "#" if output.is_ascii_only() else "█"
    has_cost = report["cost"] is not None
    lines = []
    for is_unknown, group in groupby(rows, lambda row: row["jobs"] is None):
        if is_unknown:
            names = [row["name"] for row in group]
            lines.append([" to ".join(dict.fromkeys([names[0], names[-1]])), "unknown"])
            continue
        for row in group:
            cost = [f"{row['cost']:,.2f}"] if has_cost else []
            bar = block * math.ceil(row["jobs"] / top * _BAR_WIDTH)
            jobs = f"{row['jobs']:,.1f}".removesuffix(".0")
            name = printable(row["name"])
            lines.append([f"{row['day']}  {name}" if "day" in row else name, jobs, *cost, bar])
    figures = ["jobs", "cost"] if has_cost else ["jobs"]
    output.print_table([report["by"], *figures, ""], lines)
    if hidden := len(report["rows"]) - len(rows):
        click.echo(f"... and {hidden:,} more, which --json and --csv list")


def _amount(figures: dict[str, Any]) -> str:
    cost = "" if figures["cost"] is None else f", costing {figures['cost']:,.2f}"
    return counted(figures["jobs"], "job") + cost
