"""Learning when each page publishes."""

from typing import Literal

from crawl_pipeline.settings.fields import Interval, Positive, Variables


class LearningSettings(Variables):
    page_refresh_minutes: Interval = 20
    page_intervals: Literal["fixed", "learnt"] = "fixed"
    page_jobs_per_day: Positive | None = None
    min_page_refresh_minutes: Interval | None = None
    max_page_refresh_minutes: Interval | None = None
    discoveries_subscription: str | None = None

    @property
    def floor_minutes(self) -> float:
        return self.min_page_refresh_minutes or self.page_refresh_minutes / 2
