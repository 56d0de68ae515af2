from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import click

from crawl_pipeline.cli import output
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import counted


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
    """Learn how much each page publishes, from the workers' past events.

    Each FILE has article-discoveries events, as JSON lines or CSV, and may be gzipped. Only url,
    source_url and crawled_at are needed. Giving the same events again changes nothing.
    """
    from crawl_pipeline.features.learning.files import read_events
    from crawl_pipeline.features.learning.record import MAX_HELD_EVENTS, Recorder
    from crawl_pipeline.settings import Settings, load
    from crawl_pipeline.state import open_store

    with (
        output.plain_errors(as_json),
        closing(open_store(load(Settings))) as store,
        output.progress() as progress,
    ):
        recorder, task = Recorder(store), progress.add_task("")
        for number, path in enumerate(files, 1):
            reading = f"Reading file {number} of {len(files)}"
            progress.reset(task, total=path.stat().st_size, description=reading)
            read_events(path, recorder, lambda done: progress.update(task, completed=done))
        progress.reset(task, total=1, description="Storing")
        recorder.save(lambda part: progress.update(task, completed=part))
        counts = recorder.counts()
        if not counts.recorded + counts.late:
            raise SettingsError(" ".join(["There is no event to learn from.", *counts.warnings]))
    if counts.late:
        counts.warnings.append(
            f"Left out {counted(counts.late, 'event')} from before what their pages have counted "
            "already. If they were not given before: learn the past before the present, and sort "
            f"over {MAX_HELD_EVENTS:,} events by crawled_at."
        )
    if as_json:
        output.print_json(asdict(counts))
        return
    for warning in counts.warnings:
        output.print_warning(warning)
    click.echo(f"Recorded {counted(counts.recorded, 'event')} in {store.description}.")
