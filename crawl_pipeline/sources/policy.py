"""From the settings and the rules to the planner's policy."""

from crawl_pipeline.contracts.items import Kind
from crawl_pipeline.planning.policy import Policy
from crawl_pipeline.planning.rules import Rule
from crawl_pipeline.settings.groups import PlanSettings
from crawl_pipeline.support.clock import MINUTE_MS, SECOND_MS, minutes_to_ms


def policy_for(
    kind: Kind,
    settings: PlanSettings,
    rules: tuple[Rule, ...],
    proposal_bounds_ms: tuple[int, int] | None = None,
) -> Policy:
    """Cadence rules and proposed intervals apply only to pages. Blocks apply to both kinds."""
    floor_ms, ceiling_ms = (kind == "pages" and proposal_bounds_ms) or (None, None)
    return Policy(
        interval_ms=minutes_to_ms(settings.refresh_minutes(kind)),
        tick_ms=settings.tick_minutes * MINUTE_MS,
        tolerance_ms=round(settings.due_tolerance_seconds * SECOND_MS),
        paced=settings.pacing == "even",
        rules=tuple(rule for rule in rules if kind == "pages" or rule.is_block),
        floor_ms=floor_ms,
        ceiling_ms=ceiling_ms,
    )
