"""`block` and `unblock`. Like `pause`, they need only the store."""

from collections.abc import Sequence

import click

from crawl_pipeline.cli import output
from crawl_pipeline.cli.pause import (
    for_option,
    operator_name,
    operators_claim,
    operators_store,
    reason_option,
    until_option,
)
from crawl_pipeline.features import Settings
from crawl_pipeline.planning.addresses import near_matches, site_of
from crawl_pipeline.planning.rules import rules_by_url
from crawl_pipeline.settings import load
from crawl_pipeline.sources.stored_blocks import block_in_words, block_target, rule_for_target
from crawl_pipeline.state.owner import require_owner
from crawl_pipeline.state.stops import change_blocks, end_of_stop, lifting, new_stop, read_blocks
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline.support.errors import ExpectedError
from crawl_pipeline.support.wording import counted, printable
from crawl_pipeline.tick.load import load_inputs

_names_argument = click.argument("names", metavar="HOST_OR_URL...", nargs=-1, required=True)


@click.command()
@_names_argument
@reason_option
@until_option
@for_option
def block(names: Sequence[str], reason: str | None, until: str | None, lasting: str | None) -> None:
    """Stop a publisher from the next run on, as a [[block]] in the rules file does.

    A host covers its subdomains. A URL that ends in /* covers the paths below it.
    """
    with operators_store() as store:
        now_ms, targets = system_clock(), list(dict.fromkeys(map(block_target, names)))
        order = new_stop(operator_name(), now_ms, reason, end_of_stop(until, lasting, now_ms))
        entries = change_blocks(store, targets, order).entries
        for target in targets:
            click.echo(block_in_words(target, entries[target]))
        try:
            _print_what_they_stop(targets, store)
        except ExpectedError as error:
            output.print_warning(f"The block holds, but what it stops cannot be shown: {error}")


@click.command()
@_names_argument
def unblock(names: Sequence[str]) -> None:
    """Lift blocks that `block` made. Those in the rules file stay."""
    with operators_store() as store:
        require_owner(store, operators_claim())
        now_ms, targets = system_clock(), list(dict.fromkeys(map(block_target, names)))
        blocks = read_blocks(store, now_ms)
        # Record it even if there is no such block here: Dagster's copy may hold one.
        change_blocks(store, targets, lifting(operator_name(), now_ms))
        for target in targets:
            if lifted := blocks.pop(target, None):
                click.echo(f"Unblocked {printable(target)}. It was blocked{lifted.details}.")
            else:
                output.print_warning(f"{printable(target)} had no block of its own in the store.")
        for target, stop in blocks.items():
            click.echo(f"Still in force: {block_in_words(target, stop)}")


def _print_what_they_stop(targets: Sequence[str], store: StateStore) -> None:
    items = load_inputs(load(Settings)).stored_items(store)
    urls = [item.url for of_kind in items.values() for item in of_kind]
    hosts = list(dict.fromkeys(map(site_of, urls)))
    for target in targets:
        rules_for = rules_by_url((rule_for_target(target),))
        if stopped := sum(1 for url in urls if rules_for(url)):
            click.echo(f"{printable(target)} stops {counted(stopped, 'listed item')}.")
        else:
            near = [
                printable(url) for url in near_matches(target, urls if "/" in target else hosts)
            ]
            hint = "\n  ".join([" Near matches:", *near]) if near else ""
            output.print_warning(f"{printable(target)} stops no listed item.{hint}")
