from typing import TYPE_CHECKING

import click

from crawl_pipeline.cli import output
from crawl_pipeline.contracts.items import KINDS, NOUNS
from crawl_pipeline.support.wording import counted

if TYPE_CHECKING:
    from crawl_pipeline.tick.report import Report


@click.command()
@click.option("--dry-run", is_flag=True, help="Show what is due. Publish and mark nothing.")
@click.option("--force", is_flag=True, help="Ignore the markers, and still write them.")
@click.option("--surface", metavar="S", help="Only pages on this surface.")
@click.option("--topic", metavar="T", help="Only pages with this topic.")
@click.option("--url", metavar="U", help="Only the page or live article with this URL.")
@output.json_option
def tick(as_json: bool, **options: object) -> None:
    """Run one tick, and record it in the run history."""
    from crawl_pipeline.orchestration.instance.home import open_instance
    from crawl_pipeline.orchestration.instance.run_once import run_recorded_tick
    from crawl_pipeline.settings import load
    from crawl_pipeline.settings.groups import HistorySettings

    # The run checks the other settings, so that a bad one shows in the history and in Sentry.
    with output.plain_errors(as_json), open_instance(load(HistorySettings)) as instance:
        report = run_recorded_tick(instance, **options)
    print_report(report, as_json)
    if report.error:
        raise SystemExit(output.SERVICE_FAILED)


def print_report(report: "Report", as_json: bool = False) -> None:
    for warning in report.warnings:
        output.print_warning(warning)
    if as_json:
        output.print_json(report.as_json())
    else:
        _print_summary(report)
    if report.error:
        output.print_error(report.error)


def _print_summary(report: "Report") -> None:
    pages, articles = (
        counted(counts.due - counts.deferred if report.dry_run else counts.published, NOUNS[kind])
        for kind, counts in report.counts.items()
    )
    if report.dry_run:
        click.echo(f"Dry run: {pages} and {articles} would be published.")
    else:
        click.echo(f"Published {pages} and {articles} in {sum(report.seconds.values()):.2f} s.")
    counts = report.as_json()["counts"]
    if all(counts[kind]["selected"] == counts[kind]["listed"] for kind in KINDS):
        for kind in KINDS:
            del counts[kind]["selected"]
    output.print_counts(counts, always=("listed", "due", "published"))
    output.print_fields(
        {
            "List": report.list_path,
            "Markers": report.markers,
            "Jobs": report.queue,
            "Run": report.run_id,
        }
    )
    if report.dry_run and (sample := [url for kind in KINDS for url in report.sample[kind]]):
        click.echo("\n  ".join(["\nAmong them:", *sample]))
