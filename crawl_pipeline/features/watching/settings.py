"""Whether the workers are watched."""

from typing import Literal

from crawl_pipeline.settings.fields import Variables
from crawl_pipeline.settings.groups import PlanSettings
from crawl_pipeline.settings.store import StoreSettings


class WatchingSettings(Variables):
    plan: PlanSettings
    store: StoreSettings
    worker_watch: Literal["off", "report", "hold"] = "off"

    def is_on(self) -> bool:
        return self.worker_watch != "off"
