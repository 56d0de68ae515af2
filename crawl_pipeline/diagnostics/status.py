"""Is the scheduler healthy, and what is due?"""

from typing import Any

from crawl_pipeline.planning.decisions import Verdict
from crawl_pipeline.state.heartbeat import read_heartbeat
from crawl_pipeline.state.lease import lease_holder
from crawl_pipeline.support.clock import SECOND_MS, minutes_to_ms, timestamp
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.load import TickInputs
from crawl_pipeline.tick.plan import LOOK_ONLY
from crawl_pipeline.tick.run import plan_tick


def status(inputs: TickInputs, backends: Backends) -> dict[str, Any]:
    settings, now_ms = inputs.settings, backends.clock()
    max_age_minutes = settings.health_max_age_minutes or max(10, 3 * settings.tick_minutes)
    heartbeat = read_heartbeat(backends.store)
    result: dict[str, Any] = {
        # abs(): a heartbeat from the future must not hide a dead scheduler.
        "healthy": bool(
            heartbeat and abs(now_ms - heartbeat.at_ms) <= minutes_to_ms(max_age_minutes)
        ),
        "max_age_minutes": max_age_minutes,
        "last_tick": heartbeat
        and {
            "at": timestamp(heartbeat.at_ms),
            "age_seconds": round((now_ms - heartbeat.at_ms) / SECOND_MS),
            "run_id": heartbeat.run_id,
            "pages": heartbeat.pages,
            "live_articles": heartbeat.live_articles,
        },
        "lease_holder": lease_holder(backends.store),
        "markers": backends.store.description,
        "queue": backends.describe_queue(),
        "counts": {},
    }
    for kind, decided in plan_tick(inputs, LOOK_ONLY, backends).decisions.items():
        result["counts"][kind] = {
            "listed": len(decided.items),
            "due": decided.due,
            "overdue": decided.overdue,
            "paused": decided.count(Verdict.PAUSED),
            "bad_markers": len(decided.bad_markers),
            "late_seconds": round(decided.late_ms / SECOND_MS, 1),
        }
    return result
