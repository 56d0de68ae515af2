from contextlib import closing
from typing import Any

import click

from crawl_pipeline.cli import output
from crawl_pipeline.contracts.problems import MessageValidationError
from crawl_pipeline.support.clock import SECOND_MS, duration
from crawl_pipeline.support.collector import collector_paused
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import printable


@click.command()
@output.json_option
def status(as_json: bool) -> None:
    """Show health, any pause, today's jobs, and what is due.

    Exits 1 if no tick has succeeded lately, so it can serve as a health probe.
    """
    from crawl_pipeline.diagnostics.status import health, next_tick
    from crawl_pipeline.features import Settings
    from crawl_pipeline.settings import load
    from crawl_pipeline.tick.backends import Backends

    with output.plain_errors(as_json), closing(Backends(settings := load(Settings))) as backends:
        result = health(backends)
        notes: list[str] = []
        try:
            with collector_paused():
                found, notes = next_tick(settings, backends)
            result |= found
        except (MessageValidationError, SettingsError) as error:
            result["error"] = str(error)
    if as_json:
        output.print_json(result)
    else:
        _print_status(result, notes)
    if "error" in result:
        output.fail(result["error"], output.BAD_INPUT)
    if not result["healthy"]:
        output.fail(
            f"No tick has succeeded in the last {result['max_age_minutes']:g} minutes. Check that "
            "the daemon and crawl_tick_schedule are running, and look at the latest run.",
            output.SERVICE_FAILED,
        )


def _print_status(result: dict[str, Any], notes: list[str]) -> None:
    from crawl_pipeline.state.pause import Pause
    from crawl_pipeline.tick.spending import Today

    if pause := result["paused"] and str(Pause(**result["paused"])):
        click.echo(f"PAUSED. {pause}\n")
    last_tick = "none"
    if last := result["last_tick"]:
        run = f", run {printable(last['run_id'])}" if last["run_id"] else ""
        last_tick = f"{duration(last['age_seconds'] * SECOND_MS)} ago ({last['at']}{run})"
    output.print_fields(
        {
            "Health": "healthy" if result["healthy"] else "UNHEALTHY",
            "Last successful tick": last_tick,
            "Sent today": Today(**result["today"]) if result["today"] else "unknown",
            "Lease": f"held by {holder}" if (holder := result["lease_holder"]) else "free",
        }
    )
    if "counts" in result:
        output.print_counts(result["counts"], always=("listed", "due", "overdue"))
    output.print_fields({"Store": result["markers"], "Queue": result["queue"]})
    if notes:
        click.echo("\n".join(["", *notes]))
    for warning in result.get("warnings", ()):
        if warning != pause:
            output.print_warning(warning)
