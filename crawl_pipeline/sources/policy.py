"""Builds the planner's policy from the settings and the rules."""

from crawl_pipeline.contracts.items import KINDS, Kind
from crawl_pipeline.planning.policy import USUAL_LATENESS_MS, Policy
from crawl_pipeline.planning.rules import Rule
from crawl_pipeline.settings.groups import PlanSettings
from crawl_pipeline.support.clock import MINUTE_MS, SECOND_MS, minutes_to_ms


def policy_for(
    kind: Kind,
    settings: PlanSettings,
    rules: tuple[Rule, ...],
    proposal_bounds_ms: tuple[int, int] | None = None,
) -> Policy:
    """Return the policy for one kind of item.

    Cadence rules and proposed intervals apply only to pages. Blocks and throttles apply to live
    articles too.
    """
    floor_ms = ceiling_ms = None
    if kind == "pages" and proposal_bounds_ms:
        floor_ms, ceiling_ms = proposal_bounds_ms
    return Policy(
        interval_ms=minutes_to_ms(settings.refresh_minutes(kind)),
        tick_ms=settings.tick_minutes * MINUTE_MS,
        tolerance_ms=_tolerance_ms(settings, floor_ms),
        paced=settings.pacing == "even",
        rules=tuple(r for r in rules if r.is_block or (r.is_cadence_rule and kind == "pages")),
        floor_ms=floor_ms,
        ceiling_ms=ceiling_ms,
        throttles=tuple(rule for rule in rules if rule.is_throttle),
    )


def _tolerance_ms(settings: PlanSettings, floor_ms: int | None) -> int:
    """Return how early an item may count as due.

    Ticks start a little late, so with no tolerance a job would often wait one tick more.
    """
    if settings.due_tolerance_seconds is not None:
        return round(settings.due_tolerance_seconds * SECOND_MS)
    shortest_ms = min(minutes_to_ms(settings.refresh_minutes(kind)) for kind in KINDS)
    return min(USUAL_LATENESS_MS, shortest_ms // 2, (floor_ms or shortest_ms) // 2)
