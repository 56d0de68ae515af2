"""The `crawl-pipeline` command."""

import gc
import io
import signal
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import click

from crawl_pipeline.support.errors import ExpectedError, ServiceError

_SUMMARIES = {
    "block": "Stop a publisher from the next run on.",
    "dev": "Tick on schedule, and serve the UI on loopback, until Ctrl-C.",
    "diff": "Show what a change of the list does to pages, jobs and cost.",
    "doctor": "Check the list, settings and services, and say what to fix.",
    "explain": "Say why a URL was not sent, or describe a publisher.",
    "import": "Turn the editors' spreadsheet into a publisher list.",
    "learn": "Learn how much each page publishes, from past events.",
    "pause": "Stop every run from sending jobs, at once.",
    "prune": "Delete old runs and bound the outbox, even on a full disk.",
    "resume": "End a pause.",
    "simulate": "Forecast load and cost with the real planner.",
    "spend": "Show how many jobs were sent.",
    "status": "Show health, any pause or block, today's jobs, and what is due.",
    "tail": "Show jobs as they are published, until Ctrl-C.",
    "tick": "Run one tick, and record it in the run history.",
    "unblock": "Lift blocks that `block` made.",
    "validate": "Check the list, the rules and every setting.",
    "yields": "Rank pages by fetches per new article, and name broken ones.",
}
# The commands that are not in a module of their own name.
_MODULES = {"import": "import_list", "resume": "pause", "unblock": "block"}


class _LazyGroup(click.Group):
    """Holds only the summaries, and imports the one command that runs, so that it starts fast."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if name:
            module = import_module(f"{__name__}.{_MODULES.get(name, name)}")
            command = getattr(module, "import_list" if name == "import" else name)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        """End an expected error with its text and its exit status, and no traceback."""
        from crawl_pipeline.cli import output

        as_json = "--json" in ctx.args
        try:
            return super().invoke(ctx)
        except MemoryError:
            message = "Out of memory. Give it more, or use a shorter list."
            status = output.SERVICE_FAILED
        except ExpectedError as error:
            message = str(error)
            status = output.SERVICE_FAILED if isinstance(error, ServiceError) else output.BAD_INPUT
        if as_json:
            output.print_json({"error": message})
        output.fail(message, status)


@click.group(
    cls=_LazyGroup,
    commands=[click.Command(name, short_help=text) for name, text in _SUMMARIES.items()],
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 for success, 1 if a service failed, 2 for a bad list, setting or call.",
)
@click.version_option(package_name="crawl-pipeline")
@click.option(
    "--env-file",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Read this file in place of .env. Its relative paths start from its own folder.",
)
@click.pass_context
def main(context: click.Context, env_file: Path | None) -> None:
    """Decide which news pages and live articles are due, and publish a job for each.

    Settings come from the environment, or from .env in this folder. With none, markers and jobs
    stay under .crawl-pipeline.
    """
    if env_file:
        from crawl_pipeline.settings.source import using_env_file

        context.with_resource(using_env_file(env_file))
    # A list is up to millions of objects, which the collector would otherwise rescan many times.
    gc.set_threshold(100_000)
    # Make both signals raise KeyboardInterrupt, so that the lease is released. SIGINT needs setting
    # too, because a shell's `&` leaves it ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
