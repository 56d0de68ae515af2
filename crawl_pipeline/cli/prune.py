import click

from crawl_pipeline.cli import output
from crawl_pipeline.settings import load
from crawl_pipeline.settings.groups import HistorySettings
from crawl_pipeline.support.wording import counted


@click.command()
@output.json_option
def prune(as_json: bool) -> None:
    """Delete old runs and bound the outbox, even on a full disk."""
    from crawl_pipeline.orchestration.instance.home import prune_home

    freed = prune_home(load(HistorySettings))
    if as_json:
        output.print_json(freed)
    else:
        runs, megabytes = counted(freed["runs_deleted"], "run"), freed["outbox_bytes_freed"] / 1e6
        click.echo(f"Deleted {runs}, and {megabytes:,.1f} MB of the outbox.")
