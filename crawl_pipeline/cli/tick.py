from typing import Any

import click

from crawl_pipeline.cli import output
from crawl_pipeline.contracts.items import KINDS
from crawl_pipeline.features import report_failure
from crawl_pipeline.planning.selection import masked_filter
from crawl_pipeline.settings import ENVIRONMENT, load
from crawl_pipeline.settings.groups import HistorySettings
from crawl_pipeline.support.errors import ExpectedError
from crawl_pipeline.tick.report import Report


@click.command()
@click.option("--dry-run", is_flag=True, help="Show what is due. Publish and mark nothing.")
@click.option("--force", is_flag=True, help="Send items even if they are not due, and mark them.")
@click.option("--surface", metavar="S", multiple=True, help="Only pages on this surface.")
@click.option("--topic", metavar="T", multiple=True, help="Only pages with this topic.")
@click.option(
    "--url", metavar="U", multiple=True, help="Only the page or live article with this URL."
)
@click.option("--adopt", is_flag=True, help="Take the store over from its recorded owner.")
@click.option(
    "--discard-copy",
    is_flag=True,
    help="Forget Dagster's copy of the count, the pause and the blocks.",
)
@output.json_option
def tick(as_json: bool, **config: Any) -> None:
    """Run one tick, and record it in the run history.

    Repeat --surface, --topic or --url to choose several.
    """
    from crawl_pipeline.orchestration.instance.home import dagster_home, open_instance_with_room
    from crawl_pipeline.orchestration.instance.run_once import run_recorded_tick

    # Mask secrets, since the run history stores the config. Filters accept a masked URL.
    for name in ("surface", "topic", "url"):
        config[name] = list(map(masked_filter, config[name])) or None
    try:
        # The run checks the other settings, so that it is recorded and still copies the stops.
        settings = load(HistorySettings, ENVIRONMENT.read_leniently().variables)
        instance = open_instance_with_room(settings)
    except ExpectedError as error:
        # There is no run yet to report it.
        report_failure(error, step=None if config["dry_run"] else "load")
        raise
    with instance:
        home = dagster_home(settings)
        report = run_recorded_tick(instance, home, **config)
    print_report(report, as_json)
    if report.error:
        raise SystemExit(output.SERVICE_FAILED)


def print_report(report: Report, as_json: bool = False) -> None:
    for warning in report.warnings:
        output.print_warning(warning)
    if as_json:
        output.print_json(report.as_json())
    else:
        _print_summary(report)
    if report.error:
        output.print_error(report.error)


def _print_summary(report: Report) -> None:
    if report.dry_run:
        click.echo(f"Dry run: {report.summary.removeprefix('Would publish ')} would be published.")
    else:
        click.echo(f"{report.summary} in {sum(report.seconds.values()):.2f} s.")
    for note in report.notes:
        click.echo(f"Note: {note}")
    counts = report.as_json()["counts"]
    if all(counts[kind]["selected"] == counts[kind]["listed"] for kind in KINDS):
        for kind in KINDS:
            del counts[kind]["selected"]
    output.print_counts(counts, always=("listed", "due", "published"))
    output.print_fields(
        {
            "List": report.list_path,
            "Store": report.markers,
            "Queue": report.queue,
            "Today": report.today or "unknown",
            "Run": report.run_id,
        }
    )
    if report.dry_run and (sample := [url for kind in KINDS for url in report.sample[kind]]):
        click.echo("\n  ".join(["\nAmong them:", *sample]))
