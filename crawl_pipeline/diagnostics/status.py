"""Is the scheduler healthy, and what is due?"""

from dataclasses import asdict
from typing import Any

from crawl_pipeline.features import Settings
from crawl_pipeline.state.heartbeat import read_heartbeat
from crawl_pipeline.state.lease import lease_holder
from crawl_pipeline.state.pause import read_pause
from crawl_pipeline.support.clock import SECOND_MS, timestamp
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.load import load_inputs
from crawl_pipeline.tick.plan import LOOK_ONLY
from crawl_pipeline.tick.run import carry_out, plan_tick

# These say something only about a real run.
_HIDDEN_COUNTS = ("selected", "published", "failed", "deferred", "skipped", "maybe_repeated")


def health(backends: Backends) -> dict[str, Any]:
    """It needs no list, so it answers while the list is broken."""
    settings, now_ms = backends.settings, backends.clock()
    max_age_minutes = settings.max_tick_age_minutes
    heartbeat = read_heartbeat(backends.store)
    pause, today = read_pause(backends.store, now_ms), backends.meter.today()
    return {
        "paused": pause and asdict(pause),
        "healthy": bool(heartbeat and heartbeat.is_recent(now_ms, max_age_minutes)),
        "max_age_minutes": max_age_minutes,
        "last_tick": heartbeat
        and {
            "at": timestamp(heartbeat.at_ms),
            "age_seconds": round((now_ms - heartbeat.at_ms) / SECOND_MS),
            "run_id": heartbeat.run_id,
            "pages": heartbeat.pages,
            "live_articles": heartbeat.live_articles,
        },
        "today": today and asdict(today),
        "lease_holder": lease_holder(backends.store),
        "markers": backends.store.description,
        "queue": backends.describe_queue(),
    }


def next_tick(settings: Settings, backends: Backends) -> tuple[dict[str, Any], list[str]]:
    """Return what a tick would find now, and the features' notes on it."""
    plan = plan_tick(load_inputs(settings), LOOK_ONLY, backends)
    report = carry_out(plan, backends).as_json()
    counts = {
        kind: {name: number for name, number in of.items() if name not in _HIDDEN_COUNTS}
        for kind, of in report["counts"].items()
    }
    shown: dict[str, Any] = {
        name: report[name]
        for name in (*plan.context.sections, "by_block", "warnings")
        if name in report
    }
    return {"counts": counts, **shown}, plan.context.notes
