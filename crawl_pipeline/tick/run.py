"""A tick, from top to bottom. Scheduled, forced, filtered and backfill runs all take these steps.

    load     check the settings, the list and the rules       `load_inputs`, in load.py
    claim    take the lease, restore, record the owner        `plan_tick`
    read     read the pause, the blocks and the last tick
    plan     read the markers, and decide on each item
    send     count, publish and mark each batch               `carry_out`
    record   record the tick, and save Dagster's copy
    report   say what was done, and what is wrong

The three functions on the right are what the job's three ops call. So does `run_tick`.
A dry run skips claim and send, and writes nothing. The caller releases the lease, by closing
`backends`. If a step raises, the ops record the failure and still save the copy: see `checked` in
orchestration/failed_steps.py.
"""

from crawl_pipeline.features.findings import Findings
from crawl_pipeline.features.protocol import RunAccess
from crawl_pipeline.state.last_tick import LastTick
from crawl_pipeline.state.owner import RunClaim, take_ownership
from crawl_pipeline.support.clock import timed
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.figures import Figures, count_figures
from crawl_pipeline.tick.load import Inputs
from crawl_pipeline.tick.messages import input_warnings
from crawl_pipeline.tick.options import RunOptions
from crawl_pipeline.tick.plan import TickPlan, make_plan
from crawl_pipeline.tick.publish import Delivery, publish_and_mark
from crawl_pipeline.tick.record import record_run
from crawl_pipeline.tick.recovery import check_owner, restore_from_copy, save_copy
from crawl_pipeline.tick.report import Report, build_report
from crawl_pipeline.tick.stored import open_the_day, read_records


def plan_tick(
    inputs: Inputs, options: RunOptions, backends: Backends, findings: Findings
) -> TickPlan:
    """Claim the store, read it, and decide on each item."""
    findings.seconds["load"] = inputs.load_seconds
    with timed(findings.seconds, "wait_for_lease"):
        # Before the lease, so that nothing at all is written to another scheduler's store.
        if not options.adopt:
            check_owner(backends)
        if not options.dry_run:
            _claim_store(options, backends, findings)
        stored = read_records(backends)
        if not options.dry_run:
            open_the_day(backends, is_paused=bool(stored.pause))

    with timed(findings.seconds, "plan"):
        plan = make_plan(inputs.with_blocks(stored.blocks), options, stored, backends, findings)
        findings.warnings[:0] = input_warnings(plan, findings)
    # The report shows the time for selecting the items by itself.
    findings.seconds["plan"] -= findings.seconds["select"]
    return plan


def _claim_store(options: RunOptions, backends: Backends, findings: Findings) -> None:
    """Take the lease, put back what the store has lost, and record its owner."""
    backends.lease.acquire()
    # Another scheduler may have taken an empty store while this one waited.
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
