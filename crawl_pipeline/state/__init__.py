"""What the scheduler stores: markers, the lease, the last tick, the owner, the ledger and stops."""

from crawl_pipeline.settings.store import StoreSettings
from crawl_pipeline.state.store import StateStore


def open_store(settings: StoreSettings) -> StateStore:
    """Return the store that the settings name. It connects on first use."""
    is_outbox_chosen = settings.job_sink == "outbox"
    if addresses := settings.redis_addresses:
        from crawl_pipeline.state.redis_cluster import RedisClusterStore
        from crawl_pipeline.state.redis_store import RedisStore

        store = RedisClusterStore if settings.redis_cluster else RedisStore
        # A trial beside production must not mark production's items as sent.
        return store(*addresses, prefix="outbox:" if is_outbox_chosen else "")

    from crawl_pipeline.state.sqlite_store import SqliteStore

    # The emulator has a file of its own, because a job that went to the outbox has not gone to the
    # emulator.
    is_emulator = settings.pubsub_emulator_host and not is_outbox_chosen
    name = "emulator-markers.sqlite3" if is_emulator else "markers.sqlite3"
    return SqliteStore(settings.crawl_pipeline_home / name)
