"""When each item was last enqueued, and the lease that keeps one writer at a time."""

from crawl_pipeline.settings import Settings
from crawl_pipeline.state.store import StateStore


def open_store(settings: Settings) -> StateStore:
    """Return the store that the settings name. It connects on first use."""
    if addresses := settings.redis_addresses:
        from crawl_pipeline.state.redis_cluster import RedisClusterStore
        from crawl_pipeline.state.redis_store import RedisStore

        store = RedisClusterStore if settings.redis_cluster else RedisStore
        # A trial beside production must not silence production's items.
        return store(*addresses, prefix="outbox:" if settings.uses_outbox else "")

    from crawl_pipeline.state.sqlite_store import SqliteStore

    # Likewise, what went to the outbox has not gone to the emulator.
    name = "markers.sqlite3" if settings.uses_outbox else "emulator-markers.sqlite3"
    return SqliteStore(settings.crawl_pipeline_home / name)
