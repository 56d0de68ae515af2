"""`block` and `unblock`. Like `pause`, they need only the store."""

from collections.abc import Sequence

import click

from crawl_pipeline.cli import output
from crawl_pipeline.cli.pause import (
    by_option,
    checked_claim,
    for_option,
    operators_store,
    reason_option,
    until_option,
)
from crawl_pipeline.features import Settings
from crawl_pipeline.settings import load
from crawl_pipeline.state.stops import end_of_stop, new_stop
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline.support.errors import ExpectedError
from crawl_pipeline.tick.blocking import BlockChange, block_publishers, unblock_publishers
from crawl_pipeline.tick.load import load_inputs

_names_argument = click.argument("names", metavar="HOST_OR_URL...", nargs=-1, required=True)


@click.command()
@_names_argument
@by_option
@reason_option
@until_option
@for_option
def block(
    names: Sequence[str], by: str, reason: str | None, until: str | None, lasting: str | None
) -> None:
    """Stop a publisher from the next run on, as a [[block]] in the rules file does.

    A host covers its subdomains, and an address with no path stands for its host. A URL that ends
    in /* covers the paths below it.
    """
    with operators_store() as store:
        now_ms = system_clock()
        order = new_stop(by, now_ms, reason, end_of_stop(until, lasting, now_ms))
        _print_change(block_publishers(store, names, order), store)


@click.command()
@_names_argument
@by_option
def unblock(names: Sequence[str], by: str) -> None:
    """Lift blocks that `block` made. Those in the rules file stay."""
    with operators_store() as store:
        change = unblock_publishers(store, checked_claim(), names, by, system_clock())
        _print_change(change, store)


def _print_change(change: BlockChange, store: StateStore) -> None:
    try:
        change.count_items(load_inputs(load(Settings)), store)
    except ExpectedError as error:
        change.cannot_count_items(error)
    for line in change.lines:
        click.echo(line)
    for warning in change.warnings:
        output.print_warning(warning)
