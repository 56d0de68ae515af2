from contextlib import closing

import click

from crawl_pipeline.cli import output
from crawl_pipeline.diagnostics import explain as explanation
from crawl_pipeline.features import Settings
from crawl_pipeline.settings import load
from crawl_pipeline.tick.backends import backends_for_command
from crawl_pipeline.tick.load import load_inputs


@click.command()
@click.argument("url", metavar="URL_OR_HOST")
@output.json_option
def explain(url: str, as_json: bool) -> None:
    """Say why a URL was not sent, and when it is next due.

    Given a host, describe that publisher: its items, its last job, its jobs on each of the last
    seven days, and its blocks and throttles.
    """
    inputs = load_inputs(load(Settings))
    with closing(backends_for_command(inputs.settings)) as backends:
        result = explanation.explain(url, inputs, backends)
    if as_json:
        output.print_json(result)
    else:
        click.echo(explanation.in_words(result, inputs.settings, ascii_only=output.is_ascii_only()))
