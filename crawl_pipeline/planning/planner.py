"""What is due on one queue, and which of those items pacing lets through."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from crawl_pipeline.planning.cadence import Cadence, Cadences, Match
from crawl_pipeline.planning.decisions import Decisions, Verdict
from crawl_pipeline.planning.items import Item
from crawl_pipeline.planning.pacing import NEVER_SENT, DailyPause, Pacer, daily_pauses
from crawl_pipeline.planning.policy import NO_SLOWDOWN, Policy, Slowdown
from crawl_pipeline.planning.rules import Rule, rules_by_url
from crawl_pipeline.support.clock import DAY_MS

_STOPPED_BY = {"rule": Verdict.PAUSE_RULE, "block": Verdict.BLOCKED}


class DueQuery(NamedTuple):
    now_ms: int
    # An interval for each item, in place of the fixed one.
    proposals: Sequence[int] | None = None
    slowdown: Slowdown = NO_SLOWDOWN
    # Also find the items that fall due by this later time.
    by_ms: int | None = None
    # Ignore the intervals, and find the items that were not sent since then.
    resend_before_ms: float | None = None


class _Chosen(NamedTuple):
    """Each item's cadence and the inputs that gave it, cached for a simulation's next tick."""

    matches: list[Match] | None
    proposals: Sequence[int] | None
    slowdown: Slowdown
    cadences: list[Cadence]
    # The cadences' intervals in milliseconds, with 0 for an item that is stopped.
    intervals: list[int]


class Planner:
    """Plans for a fixed list of items. A tick asks it once, and a simulation once a minute."""

    def __init__(self, items: Sequence[Item], policy: Policy) -> None:
        self.items = items
        self.policy = policy
        self.cadences = Cadences(items, policy.interval_ms, policy.rules)
        self._chosen = _Chosen(None, None, NO_SLOWDOWN, [], [])
        self._daily_pauses: dict[int, list[DailyPause]] = {}
        self._throttled: dict[tuple[Rule, ...], dict[int, tuple[Rule, ...]]] = {(): {}}

    def throttles_at(self, now_ms: int) -> Mapping[int, tuple[Rule, ...]]:
        """Return the throttles in force, slowest first, by the index of each item that has any."""
        active = tuple(each for each in self.policy.throttles if each.is_active(now_ms))
        if active not in self._throttled:
            throttles_for = rules_by_url(active)
            self._throttled[active] = {
                index: tuple(sorted(found, key=lambda each: (-each.gap_ms, each.name)))
                for index, item in enumerate(self.items)
                if (found := throttles_for(item.url))
            }
        return self._throttled[active]

    def cadences_at(self, query: DueQuery) -> Sequence[Cadence]:
        intervals_ms, slowdown = query.proposals, query.slowdown
        matches, policy, last = self.cadences.matches_at(query.now_ms), self.policy, self._chosen
        if last.matches is matches and last.proposals is intervals_ms and last.slowdown == slowdown:
            return last.cadences
        if intervals_ms is None:
            fixed = Cadence(policy.interval_ms)
            cadences = self.cadences.by_item([policy.cadence(m, fixed, slowdown) for m in matches])
        else:

            @cache
            def choose(group: int, proposed_ms: int) -> Cadence:
                return policy.cadence(matches[group], Cadence(proposed_ms, "proposal"), slowdown)

            cadences = list(map(choose, self.cadences.group_of_item, intervals_ms))
        intervals = [cadence.interval_ms or 0 for cadence in cadences]
        self._chosen = _Chosen(matches, intervals_ms, slowdown, cadences, intervals)
        return cadences

    def find_due(
        self, markers: Sequence[float | None], query: DueQuery, among: Sequence[int] | None = None
    ) -> Decisions:
        """Find the due items.

        A caller that knows that only some items can be due may pass their indexes as `among`.
        """
        cadences, now_ms = self.cadences_at(query), query.now_ms
        intervals, resend_before_ms = self._chosen.intervals, query.resend_before_ms
        # The markers are floats, and comparing them with floats is faster. That matters because
        # this loop takes most of the time of a long simulation.
        present_ms = float(now_ms)
        horizon_ms = float(query.by_ms or now_ms + self.policy.tolerance_ms)
        verdicts = bytearray(len(self.items))
        due_at: dict[int, float] = {}
        bad_markers = []
        for index in range(len(self.items)) if among is None else among:
            marker, interval_ms = markers[index], intervals[index]
            if not interval_ms:
                verdicts[index] = _STOPPED_BY[cadences[index].set_by]
            elif marker is None:
                due_at[index] = NEVER_SENT
            elif not 0.0 <= marker <= present_ms + interval_ms:
                # Treat an invalid marker as absent, since one far in the future would stop its item
                # from being sent. NaN ends up here too.
                due_at[index] = NEVER_SENT
                bad_markers.append(index)
            elif resend_before_ms is not None:
                if marker < resend_before_ms:
                    due_at[index] = marker + interval_ms
            elif marker + interval_ms <= horizon_ms:
                due_at[index] = marker + interval_ms
        return Decisions(
            self.items,
            cadences,
            markers,
            now_ms,
            self.policy,
            verdicts,
            due_at,
            bad_markers,
            self.throttles_at(now_ms),
        )

    def pace(
        self, found: Decisions, due_at: Mapping[int, float], since_last_tick_ms: float | None
    ) -> list[int]:
        """Return this tick's share of the items in `due_at`."""
        if not due_at:
            return []
        self._pacer.set_rates(found.cadences, self.daily_pauses(found.now_ms), found.throttles)
        return self._pacer.admit(due_at, found.now_ms, since_last_tick_ms)

    def daily_pauses(self, now_ms: int) -> list[DailyPause]:
        """For each group of items, how pause rules with hours shorten this UTC day."""
        if (day := now_ms // DAY_MS) not in self._daily_pauses:
            self._daily_pauses = {day: daily_pauses(self.cadences, self.policy, day * DAY_MS)}
        return self._daily_pauses[day]

    @cached_property
    def _pacer(self) -> Pacer:
        return Pacer(self.items, self.cadences, self.policy)
