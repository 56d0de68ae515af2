from contextlib import closing
from typing import Any

import click

from crawl_pipeline.cli import output
from crawl_pipeline.diagnostics.status import read_status, unreadable_store_fields
from crawl_pipeline.features import Settings
from crawl_pipeline.settings import load
from crawl_pipeline.sources.stored_blocks import block_in_words
from crawl_pipeline.state.stops import Pause, Stop
from crawl_pipeline.support.clock import SECOND_MS, duration
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.support.wording import printable
from crawl_pipeline.tick.backends import backends_for_command
from crawl_pipeline.tick.spending import Today


@click.command()
@output.json_option
def status(as_json: bool) -> None:
    """Show health, any pause or block, today's jobs, and what is due.

    Exits 1 if the crawl stands still and nobody paused it, so it can serve as a health probe.
    """
    with closing(backends_for_command(load(Settings))) as backends:
        try:
            found = read_status(backends)
        except ServiceError as error:
            if as_json:
                output.print_json(unreadable_store_fields(str(error)))
            output.fail(str(error), output.SERVICE_FAILED)
    standstills = dict.fromkeys(p.message for p in found.problems if p.severity == "standstill")
    if as_json:
        output.print_json(found.fields)
    else:
        _print_status(found.fields, found.notes)
        warnings = [p.message for p in found.problems] + found.fields.get("warnings", [])
        # The pause is printed above, and a bad list below.
        elsewhere = (p.message for p in found.problems if p.check in ("not_paused", "list_valid"))
        shown = [*standstills, *elsewhere]
        for warning in warnings:
            if not any(warning in earlier for earlier in shown):
                shown.append(warning)
                output.print_warning(warning)
    if "error" in found.fields:
        output.fail(found.fields["error"], output.BAD_INPUT)
    if standstills:
        output.fail("\n".join(standstills), output.SERVICE_FAILED)


def _print_status(result: dict[str, Any], notes: list[str]) -> None:
    if result["paused"]:
        click.echo(f"PAUSED. {Pause(**result['paused'])}\n")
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
    output.print_fields(
        {
            "Store": result["markers"],
            "Owner": result["owner"] or "none yet",
            "Queue": result["queue"] or "not in these settings",
        }
    )
    blocks = [block_in_words(target, Stop(**stop)) for target, stop in result["blocks"].items()]
    if blocks or notes:
        click.echo("\n".join(["", *blocks, *notes]))
