"""`pause` and `resume`. They need only the store: no list, no lease and no run history."""

import getpass
import os
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager

import click

from crawl_pipeline.cli import output
from crawl_pipeline.settings import ENVIRONMENT, load_usable
from crawl_pipeline.settings.fields import Fault
from crawl_pipeline.settings.groups import QueueSettings
from crawl_pipeline.state.owner import Claim, read_owner
from crawl_pipeline.state.stops import end_of_stop, new_stop
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import system_clock
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.tick.stopping import (
    open_store_to_stop,
    pause_sending,
    resume_sending,
    store_warnings,
)

by_option = click.option(
    "--by",
    metavar="NAME",
    callback=lambda _context, _option, name: (name or "").strip() or _login_name(),
    help="Your name. The default is your login and this machine.",
)
reason_option = click.option("--reason", metavar="TEXT", help="Why, for whoever finds it stopped.")
until_option = click.option(
    "--until", metavar="TIME", help="When it ends, such as 2027-03-01T08:00:00Z."
)
for_option = click.option(
    "--for", "lasting", metavar="DURATION", help="How long it lasts, such as 90m, 2h or 1w."
)


@click.command()
@by_option
@reason_option
@until_option
@for_option
def pause(by: str, reason: str | None, until: str | None, lasting: str | None) -> None:
    """Stop every run from sending jobs, at once. Jobs already queued are still fetched."""
    with operators_store() as store:
        now_ms = system_clock()
        order = new_stop(by, now_ms, reason, end_of_stop(until, lasting, now_ms))
        click.echo(pause_sending(store, order))


@click.command()
@by_option
def resume(by: str) -> None:
    """End a pause. The next tick sends what is due, as after an outage. Blocks stay."""
    with operators_store() as store:
        click.echo(resume_sending(store, checked_claim(), by, system_clock()))


@contextmanager
def operators_store() -> Iterator[StateStore]:
    """Open the store, and afterwards say which one it was."""
    store, warnings = open_store_to_stop(*ENVIRONMENT.read_leniently())
    for warning in warnings:
        output.print_warning(warning)
    with closing(store):
        yield store
        output.print_fields({"Store": store.description, "Owner": read_owner(store) or "none yet"})
        for warning in store_warnings(store, operators_claim(), system_clock()):
            output.print_warning(warning)


def operators_claim() -> Claim:
    """A bad setting is left out, since it must not keep anyone from stopping the crawl."""
    settings, _ = load_usable(QueueSettings, ENVIRONMENT.read_what_it_can())
    return Claim.of_command(settings)


def checked_claim() -> Claim:
    """Return the claim for `resume` and `unblock`, which refuse an unset ${VARIABLE}.

    With one, they could lift another scheduler's stop.
    """
    variables = ENVIRONMENT.read_leniently().variables
    for name in sorted(QueueSettings.names()):
        if isinstance(fault := variables.get(name), Fault):
            raise SettingsError(fault.message)
    return operators_claim()


def _login_name() -> str:
    try:
        name = getpass.getuser()
    except (KeyError, OSError):
        # A container often runs as a user with no name.
        name = f"user {os.getuid()}"
    return f"{name} on {socket.gethostname()}"
