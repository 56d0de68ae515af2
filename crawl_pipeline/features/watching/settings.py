"""Whether the workers are watched."""

from typing import Literal

from crawl_pipeline.settings.groups import CoreSettings


class WatchingSettings(CoreSettings):
    worker_watch: Literal["off", "report", "hold"] = "off"

    def is_on(self) -> bool:
        return self.worker_watch != "off"
