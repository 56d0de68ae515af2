"""The `crawl-pipeline` command. Each subcommand imports what it needs only when it runs."""

import io
import signal
import sys

import click

from crawl_pipeline.cli.block import block, unblock
from crawl_pipeline.cli.dev import dev
from crawl_pipeline.cli.diff import diff
from crawl_pipeline.cli.doctor import doctor
from crawl_pipeline.cli.explain import explain
from crawl_pipeline.cli.import_list import import_list
from crawl_pipeline.cli.learn import learn
from crawl_pipeline.cli.pause import pause, resume
from crawl_pipeline.cli.prune import prune
from crawl_pipeline.cli.simulate import simulate
from crawl_pipeline.cli.spend import spend
from crawl_pipeline.cli.status import status
from crawl_pipeline.cli.tail import tail
from crawl_pipeline.cli.tick import tick
from crawl_pipeline.cli.validate import validate
from crawl_pipeline.cli.yields import yields


@click.group(
    commands=[
        dev,
        tick,
        validate,
        status,
        spend,
        pause,
        resume,
        block,
        unblock,
        explain,
        simulate,
        tail,
        doctor,
        import_list,
        diff,
        learn,
        yields,
        prune,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 for success, 1 if a service failed, 2 for a bad list, setting or call.",
)
@click.version_option(package_name="crawl-pipeline")
def main() -> None:
    """Decide which news pages and live articles are due, and publish a job for each.

    Settings come from the environment, or from .env in this folder. With none, markers and jobs
    stay under .crawl-pipeline.
    """
    # Both unwind, so the lease is released. A shell's `&` leaves SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
