"""The metrics, defined once for StatsD and OTLP."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal, NamedTuple

from crawl_pipeline.contracts.items import Kind
from crawl_pipeline.features.protocol import RunKind

_KIND_TAGS: dict[Kind, str] = {"pages": "page", "live_articles": "live_article"}


class Metric(NamedTuple):
    name: str
    type: Literal["counter", "gauge", "timer"]
    unit: str
    # The key that holds its value in the report's `counts` or `workers`.
    figure: str = ""


class Measurement(NamedTuple):
    metric: Metric
    value: float
    tags: dict[str, str]


ENQUEUED = Metric("crawl.tick.enqueued", "counter", "{job}", "published")
DURATION = Metric("crawl.tick.duration_ms", "timer", "ms")
FAILED = Metric("crawl.tick.failed", "counter", "{run}")
_GAUGES = (
    Metric("crawl.tick.listed", "gauge", "{item}", "listed"),
    Metric("crawl.tick.due", "gauge", "{item}", "due"),
    Metric("crawl.tick.deferred", "gauge", "{item}", "deferred"),
    Metric("crawl.tick.held", "gauge", "{item}", "held"),
    Metric("crawl.tick.blocked", "gauge", "{item}", "blocked"),
    Metric("crawl.tick.throttled", "gauge", "{item}", "throttled"),
    Metric("crawl.tick.overdue", "gauge", "{item}", "overdue"),
    Metric("crawl.tick.late_seconds", "gauge", "s", "late_seconds"),
    Metric("crawl.queue.median_wait_seconds", "gauge", "s", "median_wait_seconds"),
    Metric("crawl.queue.p90_wait_seconds", "gauge", "s", "p90_wait_seconds"),
    Metric("crawl.queue.never_taken_share", "gauge", "1", "never_taken_share"),
)
# These read the report's `today`, which covers both queues and every kind of run.
_SPEND_GAUGES = (
    Metric("crawl.spend.jobs_today", "gauge", "{job}", "jobs"),
    Metric("crawl.spend.cap_today", "gauge", "{job}", "cap"),
)
METRICS = (ENQUEUED, DURATION, FAILED, *_GAUGES, *_SPEND_GAUGES)


def measure(figures: Mapping[str, Any], run_kind: RunKind) -> Iterator[Measurement]:
    yield from _for_each_kind(ENQUEUED, figures)
    if run_kind != "backfill":
        yield Measurement(DURATION, round(sum(figures["seconds"].values()) * 1000), {})
    # What is due in a filtered or forced run says nothing about the crawl.
    if run_kind == "scheduled":
        for metric in _GAUGES:
            yield from _for_each_kind(metric, figures)
    for metric in _SPEND_GAUGES:
        if (value := (figures["today"] or {}).get(metric.figure)) is not None:
            yield Measurement(metric, value, {})


def _for_each_kind(metric: Metric, figures: Mapping[str, Any]) -> Iterator[Measurement]:
    for kind, tag in _KIND_TAGS.items():
        workers = figures.get("workers", {}).get(kind) or {}
        if workers.get("state") == "unseen":
            # No job was seen to leave the queue, so the queue wait is unknown.
            workers = {"never_taken_share": workers["never_taken_share"]}
        # A figure that was not measured is left out, since 0 would say that all is well.
        if (value := (workers | figures["counts"][kind]).get(metric.figure)) is not None:
            yield Measurement(metric, value, {"kind": tag})
