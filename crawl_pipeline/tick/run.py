"""A tick, from top to bottom. Scheduled, forced, filtered and backfill runs all take these steps.

`load_inputs`, in load.py
    load      check the settings, the list and the rules
`plan_tick`
    claim     check the owner, take the lease, restore from Dagster's copy, record the owner
    read      read the pause, the blocks and the last tick, and add today to the ledger
    list      get the live articles from the Corpus API, if that is on
    plan      read the markers, and decide on each item
`carry_out`
    send      for each batch: check the lease, the pause and the cap; count; publish; mark
    record    send the metrics, record the tick, and save Dagster's copy
    report    say what was done, and what is wrong

Each of the job's three ops calls one of those functions, and `run_tick` calls all three.
A dry run takes no lease, sends nothing and writes nothing.

Two things happen outside this file, since they must also happen when a step raises:
- `run_step`, in orchestration/failed_steps.py, records the failure and still saves the copy.
- `Backends.close` releases the lease. Under Dagster, the teardown in orchestration/resources.py
  calls it when the run ends.
"""

from crawl_pipeline.features.findings import Findings
from crawl_pipeline.features.protocol import RunAccess
from crawl_pipeline.state.last_tick import LastTick
from crawl_pipeline.state.owner import RunClaim, take_ownership
from crawl_pipeline.support.clock import timed
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.figures import Figures, count_figures
from crawl_pipeline.tick.load import Inputs
from crawl_pipeline.tick.messages import add_input_warnings
from crawl_pipeline.tick.options import RunOptions
from crawl_pipeline.tick.plan import TickPlan, list_items, make_plan, refuse_resend_during_pause
from crawl_pipeline.tick.publish import Delivery, publish_and_mark
from crawl_pipeline.tick.record import record_run
from crawl_pipeline.tick.recovery import check_owner, restore_from_copy, save_copy
from crawl_pipeline.tick.report import Report, build_report
from crawl_pipeline.tick.stored import add_today_to_ledger, read_records


def plan_tick(
    inputs: Inputs, options: RunOptions, backends: Backends, findings: Findings
) -> TickPlan:
    """Claim the store, read it, and decide on each item."""
    findings.seconds["load"] = inputs.load_seconds
    with timed(findings.seconds, "wait_for_lease"):
        # Check before taking the lease, so that nothing is written to another scheduler's store.
        if not options.adopt:
            check_owner(backends)
        if not options.dry_run:
            backends.lease.acquire()
    with timed(findings.seconds, "claim"):
        if not options.dry_run:
            _claim_store(options, backends, findings)
        stored = read_records(backends)
        if not options.dry_run:
            add_today_to_ledger(backends, is_paused=bool(stored.pause))

    refuse_resend_during_pause(options, stored)
    inputs = inputs.with_blocks(stored.blocks)
    with timed(findings.seconds, "select"):
        listed = list_items(inputs, options, stored, backends, findings)
    with timed(findings.seconds, "plan"):
        plan = make_plan(inputs, options, stored, listed, backends, findings)
        add_input_warnings(plan, findings)
    return plan


def _claim_store(options: RunOptions, backends: Backends, findings: Findings) -> None:
    """Put back what the store has lost, and record its owner."""
    # Another scheduler may have taken an empty store while this one waited for the lease.
    if not options.adopt:
        check_owner(backends)
    if backends.copy and options.discard_copy:
        backends.copy.discard()
    if warning := restore_from_copy(backends):
        findings.warnings.append(warning)
    claim = RunClaim.of(backends.settings.queue, backends.queue)
    take_ownership(backends.store, claim, backends.clock(), adopt=options.adopt)


def carry_out(plan: TickPlan, backends: Backends, findings: Findings) -> Report:
    """Send the plan, record it and report. If the report has an error, the caller fails the run."""
    delivery = Delivery()
    if not plan.options.dry_run:
        with timed(findings.seconds, "publish"):
            delivery = publish_and_mark(plan, backends, findings)

    # The features see the figures before the tick is recorded, since they may fail a check.
    figures = count_figures(plan, delivery, backends.meter.today(), findings)
    _show_to_monitors(figures, plan, backends, findings)

    last_tick = record_run(plan, delivery, backends, findings)
    if backends.copy and not plan.options.dry_run:
        last_tick = _save_copy(last_tick, backends, findings)

    return build_report(plan, delivery, figures, last_tick, backends, findings)


def _show_to_monitors(
    figures: Figures, plan: TickPlan, backends: Backends, findings: Findings
) -> None:
    run = RunAccess(backends.store, backends.clock, findings, may_write=not plan.options.dry_run)
    for monitor in plan.inputs.monitors:
        with findings.isolating(monitor):
            shown = figures.as_json() | findings.sections
            monitor.read_figures(shown, plan.options.kind, plan.inputs.pages, run)


def _save_copy(last_tick: LastTick, backends: Backends, findings: Findings) -> LastTick:
    """A copy that cannot be saved warns and fails a check, but does not fail the run."""
    if error := save_copy(backends):
        findings.warnings.append(error)
    return last_tick.model_copy(update={"copy_error": error})
