from collections import Counter

import click

from crawl_pipeline.cli import output
from crawl_pipeline.diagnostics.doctor import examine
from crawl_pipeline.support.wording import counted

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command()
@output.json_option
def doctor(as_json: bool) -> None:
    """Check the list, settings and services, and say what to fix.

    It publishes nothing and stores nothing, so it is safe beside a running scheduler.
    Exits 1 if a service check failed, and 2 for a bad setting, list or rules file.
    """
    checks = []
    for check in examine():
        checks.append(check)
        if not as_json:
            status = click.style(f"{check.status:7}", fg=_COLOURS[check.status])
            click.echo(f"{status}  {check.name}: {check.message}")

    tally = Counter(check.status for check in checks)
    if as_json:
        rows = [{"name": c.name, "status": c.status, "message": c.message} for c in checks]
        output.print_json({"ok": not tally["failed"], "checks": rows})
    else:
        warnings = counted(tally["warning"], "warning")
        click.echo(f"\n{tally['ok']} ok, {warnings}, {tally['failed']} failed.")
    if tally["failed"]:
        is_bad_input = any(check.is_bad_input for check in checks)
        raise SystemExit(output.BAD_INPUT if is_bad_input else output.SERVICE_FAILED)
