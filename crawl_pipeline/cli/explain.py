from contextlib import closing
from typing import Any

import click

from crawl_pipeline.cli import output
from crawl_pipeline.support.collector import collector_paused
from crawl_pipeline.support.wording import printable, quoted


@click.command()
@click.argument("url")
@output.json_option
def explain(url: str, as_json: bool) -> None:
    """Say when URL was last enqueued, and when it is next due."""
    from crawl_pipeline.diagnostics.explain import explain
    from crawl_pipeline.settings import Settings, load
    from crawl_pipeline.tick.backends import Backends
    from crawl_pipeline.tick.load import load_inputs

    with output.plain_errors(as_json), collector_paused():
        inputs = load_inputs(load(Settings))
        with closing(Backends(inputs.settings)) as backends:
            result = explain(url, inputs, backends)
    if as_json:
        output.print_json(result)
    elif result["listed"]:
        for entry in (result, *result["also"]):
            _print_entry(url, entry)
    else:
        click.echo(f"{printable(url)} is not listed.")
        if near := result["near_matches"]:
            click.echo("\n  ".join(["Near matches:", *map(printable, near)]))


def _print_entry(url: str, entry: dict[str, Any]) -> None:
    setting = f"{entry['kind'].upper()}_REFRESH_MINUTES"
    source = f"the rule {quoted(entry['rule'])}" if entry["rule"] else setting
    interval = f"{minutes:g} minutes" if (minutes := entry["interval_minutes"]) else "paused"
    contexts = ", ".join(f"{c['surface_id']}/{c['topic']}" for c in entry["contexts"])
    click.echo(f"{printable(url)} is listed as a {entry['kind'].replace('_', ' ')}.")
    output.print_fields(
        {
            **({"Contexts": printable(contexts, limit=600)} if contexts else {}),
            "Marker key": entry["marker_key"],
            "Last enqueued": entry["last_enqueued"] or "no record",
            "Interval": f"{interval}, set by {source}",
            "State": f"{entry['state']}. {entry['why']}",
            "Next due": "now"
            if entry["state"] in ("due", "deferred")
            else entry["next_due"] or "never",
        }
    )
