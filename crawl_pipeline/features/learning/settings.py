"""The settings of learnt intervals, and of the subscription that feeds them."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from crawl_pipeline.contracts.keys import MARKER_LIFETIME_DAYS
from crawl_pipeline.settings.fields import ConflictError, Interval, Positive, Variables, matching
from crawl_pipeline.settings.groups import PlanSettings

_SUBSCRIPTION = r"(projects/[^/\s]+/subscriptions/)?[A-Za-z][A-Za-z0-9_.~+%-]{2,254}"


class LearningSettings(Variables):
    plan: PlanSettings
    page_intervals: Literal["fixed", "learnt"] = "fixed"
    page_jobs_per_day: Annotated[Positive, Field(le=1e12)] | None = None
    min_page_refresh_minutes: Interval | None = None
    max_page_refresh_minutes: Interval | None = None
    discoveries_subscription: (
        Annotated[
            str,
            matching(
                _SUBSCRIPTION, "a subscription's name, or projects/PROJECT/subscriptions/NAME"
            ),
        ]
        | None
    ) = None

    @model_validator(mode="after")
    def _floor_is_not_above_the_ceiling(self) -> Self:
        if self.floor_minutes > self.ceiling_minutes:
            raise ConflictError(
                f"MIN_PAGE_REFRESH_MINUTES ({self.floor_minutes:g}) must not be above "
                f"MAX_PAGE_REFRESH_MINUTES ({self.ceiling_minutes:g}). Unless set, they are half "
                "and six times PAGE_REFRESH_MINUTES.",
                "MIN_PAGE_REFRESH_MINUTES",
                "MAX_PAGE_REFRESH_MINUTES",
            )
        return self

    @property
    def warnings(self) -> list[str]:
        if self.page_intervals == "learnt" or self.page_jobs_per_day is None:
            return []
        return [
            "PAGE_JOBS_PER_DAY does nothing with fixed intervals. To limit the spend, set "
            "MAX_JOBS_PER_DAY. To share out a budget, set PAGE_INTERVALS=learnt."
        ]

    @property
    def floor_minutes(self) -> float:
        return self.min_page_refresh_minutes or self.plan.page_refresh_minutes / 2

    @property
    def ceiling_minutes(self) -> float:
        usual = min(6 * self.plan.page_refresh_minutes, MARKER_LIFETIME_DAYS * 24 * 60)
        return self.max_page_refresh_minutes or usual

    def discoveries_path(self, project: str | None) -> str | None:
        """Return the subscription's whole path, or None if it or Pub/Sub is not set."""
        if not (name := self.discoveries_subscription) or not project:
            return None
        return name if "/" in name else f"projects/{project}/subscriptions/{name}"
