import errno
import socket
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from crawl_pipeline.cli import output
from crawl_pipeline.cli.tick import print_report
from crawl_pipeline.features import Settings
from crawl_pipeline.settings import load
from crawl_pipeline.support.errors import ServiceError, SettingsError
from crawl_pipeline.tick.load import load_inputs

if TYPE_CHECKING:
    import dagster as dg


@click.command()
@click.option(
    "--port",
    type=click.IntRange(1, 65_535),
    default=3000,
    metavar="N",
    show_default=True,
    help="The UI's port.",
)
def dev(port: int) -> None:
    """Tick on schedule, and serve the UI on loopback, until Ctrl-C."""
    with suppress(KeyboardInterrupt):
        settings = load(Settings)
        settings.check_services(needs_pubsub=True)
        pages = load_inputs(settings).items["pages"]

        from crawl_pipeline.orchestration.backfill import sync_partitions
        from crawl_pipeline.orchestration.instance import dev_server
        from crawl_pipeline.orchestration.instance.home import dagster_home, open_instance_with_room
        from crawl_pipeline.orchestration.instance.run_once import run_recorded_tick
        from crawl_pipeline.orchestration.scope import Scope

        _require_free(dev_server.HOST, port)
        with open_instance_with_room(settings.history) as instance:
            if settings.queue.environment == "dev":
                click.echo("ENVIRONMENT=dev: no first tick, and the schedule starts stopped.")
                sync_partitions(instance, Scope(), pages)
            else:
                # A failed service is no reason to stop: the next tick tries again.
                try:
                    print_report(run_recorded_tick(instance, dagster_home(settings.history)))
                except ServiceError as error:
                    output.print_error(error)
            _record_spend(instance)
        del pages

        url = f"http://{dev_server.HOST}:{port}"
        dev_server.serve(
            settings, port, lambda: click.echo(f"\nThe UI is at {url}. Ctrl-C stops it.")
        )


def _record_spend(instance: "dg.DagsterInstance") -> None:
    """Give `crawl_spend` something to show at once. If this fails, its schedule tries again."""
    import dagster as dg

    from crawl_pipeline.orchestration.scope import Scope
    from crawl_pipeline.orchestration.spend import record_today

    try:
        record_today(Scope(), instance)
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    except Exception as error:
        # Only our own failures are shown in full, since the text of others may quote a secret.
        cause = error.description if isinstance(error, dg.Failure) else type(error).__name__
        output.print_warning(f"today's spend was not recorded: {cause}")


def _require_free(host: str, port: int) -> None:
    try:
        socket.create_server((host, port)).close()
    except OSError as error:
        reason = "it is in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise SettingsError(
            f"Cannot serve on port {port}: {reason}. Pick another with --port."
        ) from None
