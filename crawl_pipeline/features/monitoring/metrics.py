"""The metrics, defined once for StatsD and OTLP."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from crawl_pipeline.contracts.items import Kind
from crawl_pipeline.features.protocol import RunKind

_KIND_TAGS: dict[Kind, str] = {"pages": "page", "live_articles": "live_article"}


@dataclass(frozen=True)
class Metric:
    name: str
    type: Literal["counter", "gauge", "timer"]
    unit: str
    # The figure that it reads for each kind, of the report's `counts` or `workers`.
    figure: str = ""


@dataclass(frozen=True)
class Measurement:
    metric: Metric
    value: float
    tags: dict[str, str]


METRICS = (
    ENQUEUED := Metric("crawl.tick.enqueued", "counter", "{job}", "published"),
    DURATION := Metric("crawl.tick.duration_ms", "timer", "ms"),
    FAILED := Metric("crawl.tick.failed", "counter", "{run}"),
    Metric("crawl.tick.listed", "gauge", "{item}", "listed"),
    Metric("crawl.tick.due", "gauge", "{item}", "due"),
    Metric("crawl.tick.deferred", "gauge", "{item}", "deferred"),
    Metric("crawl.tick.held", "gauge", "{item}", "held"),
    Metric("crawl.tick.blocked", "gauge", "{item}", "blocked"),
    Metric("crawl.tick.overdue", "gauge", "{item}", "overdue"),
    Metric("crawl.tick.late_seconds", "gauge", "s", "late_seconds"),
    Metric("crawl.queue.median_wait_seconds", "gauge", "s", "median_wait_seconds"),
    Metric("crawl.queue.p90_wait_seconds", "gauge", "s", "p90_wait_seconds"),
    Metric("crawl.queue.never_taken_share", "gauge", "1", "never_taken_share"),
    # These two read the report's `today`, which covers both queues and every kind of run.
    JOBS_TODAY := Metric("crawl.spend.jobs_today", "gauge", "{job}", "jobs"),
    CAP_TODAY := Metric("crawl.spend.cap_today", "gauge", "{job}", "cap"),
)


def measure(report: Mapping[str, Any], run_kind: RunKind) -> Iterator[Measurement]:
    # What is due in a filtered or forced run says nothing about the crawl.
    has_gauges = run_kind == "scheduled"
    figures = {kind: _figures(report, kind) for kind in _KIND_TAGS}
    for metric in METRICS:
        if metric is DURATION and run_kind != "backfill":
            yield Measurement(metric, round(sum(report["seconds"].values()) * 1000), {})
        elif metric in (JOBS_TODAY, CAP_TODAY):
            if (value := (report["today"] or {}).get(metric.figure)) is not None:
                yield Measurement(metric, value, {})
        elif metric is ENQUEUED or (metric.type == "gauge" and has_gauges):
            for kind, tag in _KIND_TAGS.items():
                # A figure that was not measured is left out, since 0 would say that all is well.
                if (value := figures[kind].get(metric.figure)) is not None:
                    yield Measurement(metric, value, {"kind": tag})


def _figures(report: Mapping[str, Any], kind: Kind) -> dict[str, Any]:
    workers = report.get("workers", {}).get(kind) or {}
    if workers.get("state") == "unseen":
        # No job was seen to leave the queue, so there is no wait to tell.
        workers = {"never_taken_share": workers["never_taken_share"]}
    return {**workers, **report["counts"][kind]}
