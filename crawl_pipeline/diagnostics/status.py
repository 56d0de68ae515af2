"""Is the scheduler healthy, and what is due?"""

from dataclasses import asdict, dataclass, field
from typing import Any

from crawl_pipeline.contracts.problems import MessageValidationError
from crawl_pipeline.features.findings import Findings
from crawl_pipeline.state.last_tick import HealthProblem, LastTick
from crawl_pipeline.state.lease import lease_holder
from crawl_pipeline.state.owner import require_owner
from crawl_pipeline.state.stops import read_blocks, read_pause
from crawl_pipeline.support.clock import SECOND_MS, timestamp
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.health import failure_problems, invalid_inputs, read_problems
from crawl_pipeline.tick.load import load_inputs
from crawl_pipeline.tick.options import LOOK_ONLY
from crawl_pipeline.tick.plan import TickPlan
from crawl_pipeline.tick.record import with_own_cap
from crawl_pipeline.tick.run import carry_out, plan_tick

# `status` sends nothing, so these counts of a run would mean nothing in it.
_HIDDEN_COUNTS = (
    "maybe_arrived",
    "selected",
    "published",
    "failed",
    "deferred",
    "skipped",
    "maybe_repeated",
)


@dataclass
class Status:
    # What `status --json` prints.
    fields: dict[str, Any]
    problems: list[HealthProblem]
    notes: list[str] = field(default_factory=list)


def read_status(backends: Backends) -> Status:
    """If the list is broken, it still answers, with `error` in place of the counts."""
    status = Status(_stored_fields(backends), read_problems(backends))
    findings = Findings()
    try:
        plan = plan_tick(load_inputs(backends.settings), LOOK_ONLY, backends, findings)
    except (MessageValidationError, SettingsError) as error:
        status.fields["error"] = str(error)
        status.problems += invalid_inputs(str(error))
    else:
        status.fields |= _next_tick(plan, backends, findings)
        status.problems, status.notes = with_own_cap(status.problems, plan), findings.notes
    status.fields["healthy"] = all(p.severity != "standstill" for p in status.problems)
    status.fields["problems"] = [problem.model_dump() for problem in status.problems]
    return status


def unreadable_store_fields(cause: str) -> dict[str, Any]:
    problems = [problem.model_dump() for problem in failure_problems(cause, is_loading=False)]
    return {"error": cause, "healthy": False, "problems": problems}


def _stored_fields(backends: Backends) -> dict[str, Any]:
    store, now_ms = backends.store, backends.clock()
    owner, last = require_owner(store, backends.claim), LastTick.read(store)
    pause, today = read_pause(store, now_ms), backends.meter.today()
    # A command need not be given every setting, and would then work out another topic's name.
    is_owners_queue = not owner or owner.queue == backends.queue.name
    names_its_queue = backends.settings.names_a_queue and is_owners_queue
    last_success = None
    if last.at_ms is not None:
        last_success = {
            "at": timestamp(last.at_ms),
            "age_seconds": round((now_ms - last.at_ms) / SECOND_MS),
            **last.model_dump(include={"run_id", "pages", "live_articles"}),
        }
    return {
        "paused": pause.as_json() if pause else None,
        "blocks": {target: stop.as_json() for target, stop in read_blocks(store, now_ms).items()},
        "max_age_minutes": backends.settings.plan.max_tick_age_minutes,
        "last_tick": last_success,
        "today": asdict(today) if today else None,
        "lease_holder": lease_holder(store),
        "owner": str(owner) if owner else None,
        "markers": store.description,
        "queue": backends.queue.description if names_its_queue else None,
    }


def _next_tick(plan: TickPlan, backends: Backends, findings: Findings) -> dict[str, Any]:
    report = carry_out(plan, backends, findings).as_json()
    counts = {
        kind: {name: number for name, number in of.items() if name not in _HIDDEN_COUNTS}
        for kind, of in report["counts"].items()
    }
    names = (*findings.sections, "by_block", "warnings")
    return {"counts": counts, **{name: report[name] for name in names if name in report}}
