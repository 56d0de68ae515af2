"""Recording the events that wait in DISCOVERIES_SUBSCRIPTION."""

import json

from crawl_pipeline.features import Settings
from crawl_pipeline.features.learning.record import DiscoveryCounts, Recorder
from crawl_pipeline.queues.pull import drain
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.errors import SettingsError


def record_backlog(
    settings: Settings, store: StateStore, run_id: str, max_seconds: float
) -> DiscoveryCounts:
    """A message is acked once it is stored. A bad one is acked too, as no retry would fix it."""
    subscription = settings.learning.discoveries_path(settings.queue.pubsub.project)
    if subscription is None:
        raise SettingsError(
            "Set DISCOVERIES_SUBSCRIPTION, and PROJECT_ID or PUBSUB_EMULATOR_HOST. With no "
            "Pub/Sub, give the events to `crawl-pipeline learn`."
        )
    recorder = Recorder(store, name=run_id)

    def record(messages: list[bytes]) -> None:
        for data in messages:
            try:
                event = json.loads(data)
            except (ValueError, RecursionError):
                recorder.skip("the message is not JSON")
            else:
                recorder.add(event)
        recorder.save()

    is_drained = drain(settings.queue.pubsub, subscription, record, max_seconds)
    counts = recorder.counts()
    if not is_drained:
        counts.warnings.append("More events wait in the subscription. The next run will read them.")
    return counts
