"""`pause` and `resume`. They need only the store: no list, no lease and no run history."""

import getpass
import os
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

import click

from crawl_pipeline.cli import output
from crawl_pipeline.support.clock import system_clock

if TYPE_CHECKING:
    from crawl_pipeline.state.store import StateStore


@click.command()
@click.option("--reason", metavar="TEXT", help="Why, for whoever finds it paused.")
@click.option("--until", metavar="TIME", help="When to resume, such as 2027-03-01T08:00:00Z.")
def pause(reason: str | None, until: str | None) -> None:
    """Stop every run from sending jobs, at once. Jobs already queued are still fetched."""
    from crawl_pipeline.state.pause import pause_sending, read_pause

    with _store() as store:
        earlier = read_pause(store, system_clock())
        click.echo(pause_sending(store, system_clock(), _user(), reason, until))
        if earlier:
            click.echo(f"This replaces an earlier pause: {earlier}")


@click.command()
def resume() -> None:
    """End a pause. The next tick sends what is due, as after an outage."""
    from crawl_pipeline.state.pause import resume_sending

    with _store() as store:
        ended = resume_sending(store, system_clock())
        click.echo(
            f"Resumed. It was paused{ended.details}." if ended else "Sending was not paused."
        )


@contextmanager
def _store() -> Iterator["StateStore"]:
    """Open the store, and afterwards say which one it was."""
    from crawl_pipeline.settings import load
    from crawl_pipeline.settings.groups import StoreSettings
    from crawl_pipeline.state import open_store
    from crawl_pipeline.state.pause import unused_store_warning

    with output.plain_errors(), closing(open_store(load(StoreSettings))) as store:
        yield store
        output.print_fields({"Store": store.description})
        if warning := unused_store_warning(store, system_clock()):
            output.print_warning(warning)


def _user() -> str:
    try:
        name = getpass.getuser()
    except (KeyError, OSError):
        # A container often runs as a user with no name.
        name = f"user {os.getuid()}"
    return f"{name} on {socket.gethostname()}"
