from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import click

from crawl_pipeline.cli import output
from crawl_pipeline.features import Settings
from crawl_pipeline.features.learning.event_file import read_events
from crawl_pipeline.features.learning.record import Recorder, own_store
from crawl_pipeline.settings import load
from crawl_pipeline.sources.list_file import load_list
from crawl_pipeline.support.errors import ExpectedError, SettingsError
from crawl_pipeline.support.wording import counted, printable


@click.command()
@click.argument(
    "files",
    metavar="FILE...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
)
@output.json_option
def learn(files: tuple[Path, ...], as_json: bool) -> None:
    """Learn how much each page publishes, from past events.

    Each FILE has article-discoveries events, as JSON lines or CSV, and may be gzipped. Only url,
    source_url and crawled_at are needed. Giving the same events again changes nothing.
    """
    with own_store(settings := load(Settings)) as store:
        recorder = Recorder(store)
        listed, mostly_unlisted = _listed_page_keys(settings.plan.publishers_path), []
        for number, path in enumerate(files, 1):
            reading = f"Reading file {number} of {len(files)}"
            with output.progress_bar(reading, path.stat().st_size) as update:
                read_events(path, recorder, lambda done: update(completed=done))
            unlisted, pages = len(recorder.page_keys - listed), len(recorder.page_keys)
            if listed and unlisted > pages / 2:
                mostly_unlisted.append(f"{printable(str(path))} ({unlisted:,} of {pages:,})")
            recorder.page_keys.clear()
        with output.progress_bar("Storing", 1) as update:
            recorder.save(lambda part: update(completed=part))
        counts = recorder.counts()
        if not counts.recorded + counts.late:
            raise SettingsError(" ".join(["There is no event to learn from.", *counts.warnings]))
    if mostly_unlisted:
        counts.warnings.append(
            f"Most pages of {counted(len(mostly_unlisted), 'file')} are not on the list. The "
            f"first: {mostly_unlisted[0]}. They were recorded, and take space for 30 days. Check "
            "that source_url is the page's URL exactly as listed."
        )
    if counts.late:
        counts.warnings.append(
            f"Left out {counted(counts.late, 'event')} older than the stored history of their "
            "pages. That is expected if they were given before. Otherwise, learn older events "
            "before newer ones, and sort a large export by crawled_at."
        )
    if as_json:
        output.print_json(asdict(counts))
        return
    for warning in counts.warnings:
        output.print_warning(warning)
    click.echo(f"Recorded {counted(counts.recorded, 'event')} in {store.description}.")


def _listed_page_keys(path: Path) -> set[str]:
    """Return the marker keys of the list's pages.

    `learn` uses the list only for a warning, so a list that cannot be read gives an empty set.
    """
    with suppress(ExpectedError):
        return {page.key for page in load_list(path).items["pages"]}
    return set()
