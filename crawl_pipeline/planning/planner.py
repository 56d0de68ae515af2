"""The one place that says what is due: items, markers and a time go in, and decisions come out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

from crawl_pipeline.contracts.items import Item
from crawl_pipeline.planning.cadence import Cadence, Cadences, Match
from crawl_pipeline.planning.decisions import Decisions, Verdict
from crawl_pipeline.planning.pacing import NEVER_SENT, DailyPause, Pacer, daily_pauses
from crawl_pipeline.planning.policy import NO_SLOWDOWN, Policy, Slowdown
from crawl_pipeline.support.clock import DAY_MS

_STOPPED_BY = {"rule": Verdict.PAUSED, "block": Verdict.BLOCKED}


class _Chosen(NamedTuple):
    """Each item's cadence, with what it followed from, so that a simulation can reuse it."""

    matches: list[Match] | None
    proposals: Sequence[int] | None
    slowdown: Slowdown
    cadences: list[Cadence]
    # The same as bare numbers, with 0 for an item that is stopped.
    intervals: list[int]


class Planner:
    """Plans for a fixed list of items. A tick asks it once, and a simulation once a minute."""

    def __init__(self, items: Sequence[Item], policy: Policy) -> None:
        self.items = items
        self.policy = policy
        self.cadences = Cadences(items, policy.interval_ms, policy.rules)
        self._chosen = _Chosen(None, None, NO_SLOWDOWN, [], [])
        self._daily_pauses: dict[int, list[DailyPause]] = {}

    def cadences_at(
        self,
        now_ms: int,
        intervals_ms: Sequence[int] | None = None,
        slowdown: Slowdown = NO_SLOWDOWN,
    ) -> Sequence[Cadence]:
        """`intervals_ms` proposes an interval for each item, in place of the fixed interval."""
        matches, policy, last = self.cadences.matches_at(now_ms), self.policy, self._chosen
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
        self,
        markers: Sequence[float | None],
        now_ms: int,
        resend_before_ms: float | None = None,
        *,
        intervals_ms: Sequence[int] | None = None,
        slowdown: Slowdown = NO_SLOWDOWN,
        among: Sequence[int] | None = None,
    ) -> Decisions:
        """Find the items whose interval has passed, or that were not sent since `resend_before_ms`.

        A caller that knows the other items to be waiting may name those to look at, as `among`.
        """
        cadences = self.cadences_at(now_ms, intervals_ms, slowdown)
        intervals = self._chosen.intervals
        # Floats, like the markers: this loop is most of a long simulation.
        present_ms, horizon_ms = float(now_ms), float(now_ms + self.policy.tolerance_ms)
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
                # A marker from far in the future would silence its item. NaN ends up here too.
                due_at[index] = NEVER_SENT
                bad_markers.append(index)
            elif (
                marker + interval_ms <= horizon_ms
                if resend_before_ms is None
                else marker < resend_before_ms
            ):
                due_at[index] = marker + interval_ms
        return Decisions(
            self.items, cadences, markers, now_ms, self.policy, verdicts, due_at, bad_markers
        )

    def pace(self, due: Decisions, since_last_tick_ms: float | None) -> Decisions:
        """With pacing on, keep this tick's share of the items that are due."""
        if not self.policy.paced or not due.due_at:
            return due
        self._pacer.set_rates(due.cadences, self.daily_pauses(due.now_ms))
        return replace(due, admitted=self._pacer.admit(due.due_at, due.now_ms, since_last_tick_ms))

    def decide(
        self,
        markers: Sequence[float | None],
        now_ms: int,
        *,
        since_last_tick_ms: float | None = None,
        intervals_ms: Sequence[int] | None = None,
        slowdown: Slowdown = NO_SLOWDOWN,
        among: Sequence[int] | None = None,
    ) -> Decisions:
        """Find what is due and pace it, for a caller that holds nothing back in between."""
        due = self.find_due(
            markers, now_ms, intervals_ms=intervals_ms, slowdown=slowdown, among=among
        )
        return self.pace(due, since_last_tick_ms)

    def daily_pauses(self, now_ms: int) -> list[DailyPause]:
        """For each group of items, how pause rules with hours shorten this UTC day."""
        if (day := now_ms // DAY_MS) not in self._daily_pauses:
            self._daily_pauses = {day: daily_pauses(self.cadences, self.policy, day * DAY_MS)}
        return self._daily_pauses[day]

    @cached_property
    def _pacer(self) -> Pacer:
        return Pacer(self.items, self.cadences, self.policy)
