"""From the record of the last tick to the list of problems.

`status`, `explain`, a tick's report, Dagster's checks and its sensor all show this one list.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from crawl_pipeline.contracts.items import KINDS, NOUNS, Kind
from crawl_pipeline.features.protocol import DeclaredCheck, Feature
from crawl_pipeline.state.last_tick import FailedAttempts, HealthProblem, LastTick, Severity
from crawl_pipeline.state.owner import require_owner
from crawl_pipeline.state.stops import Pause, read_pause
from crawl_pipeline.support.clock import HOUR_MS, minutes_to_ms, timestamp
from crawl_pipeline.support.errors import ExpectedError
from crawl_pipeline.tick.backends import Backends

# Each description says when the check fails. The UI shows it above a failure too, where words such
# as "All is well" would read as the result.
_CHECKS = {
    "published": DeclaredCheck(
        KINDS, "Fails when a run cannot send. It passes again once a job is acknowledged."
    ),
    "list_valid": DeclaredCheck(KINDS, "Fails if the list, the rules or a setting is bad."),
    "list_size": DeclaredCheck(
        ("pages",), "Fails if the list loses a fifth of its pages, or doubles, in an hour."
    ),
    "not_paused": DeclaredCheck(KINDS, "Fails while sending is paused."),
    "on_time": DeclaredCheck(KINDS, "Fails if ticks fail or stop, or an item is overdue."),
    "store_intact": DeclaredCheck(
        ("pages",),
        "Fails for a while after the store has lost data, or if its copy is not saved.",
    ),
}
_CAP_CHECK = DeclaredCheck(KINDS, "Warns while a cap slows this queue, and fails if it stops it.")
_CANNOT_SEND = "The tick cannot send what is due. The check `published` has the cause."
NEXT_TICK_SENDS = "Once that is fixed, the next tick sends what is due."

# The checks that still get a result when a tick fails before it has a plan.
FAILURE_CHECKS = ("list_valid", "published", "on_time")


def declared_checks(features: Sequence[Feature], has_cap: bool) -> dict[str, DeclaredCheck]:
    checks = dict(_CHECKS)
    if has_cap:
        checks["within_cap"] = _CAP_CHECK
    for feature in features:
        checks.update(feature.checks)
    return checks


def list_problems(
    last: LastTick, pause: Pause | None, now_ms: int, max_age_minutes: float
) -> list[HealthProblem]:
    """Return at most one problem for each check on each queue."""
    found = []
    for kind, error in last.queue_errors.items():
        remedy = last.queue_remedies.get(kind, NEXT_TICK_SENDS)
        found += on_queues("published", f"{error}\n{remedy}", [kind])
    # Whoever asks has just read the list, which may have been fixed since the last tick.
    found += [problem for problem in last.problems if problem.check != "list_valid"]
    found += on_queues("store_intact", _store_faults(last, now_ms), ["pages"])
    if pause:
        # A crawl that someone paused is healthy, even if its cap is used up too.
        found = [_at_most_an_error(problem) for problem in found]
        found += on_queues("not_paused", str(pause))
    for kind in KINDS:
        standstill = _no_tick_succeeds(last, kind, now_ms, max_age_minutes)
        if not standstill and not pause:
            standstill = _queue_takes_nothing(last.failed_attempts.get(kind), kind, max_age_minutes)
        found += on_queues("on_time", standstill, [kind], "standstill")
    return list({(problem.check, problem.queue): problem for problem in found}.values())


def read_problems(backends: Backends) -> list[HealthProblem]:
    """A store that cannot be read, or that is another scheduler's, is itself the problem."""
    try:
        return stored_problems(backends)
    except ExpectedError as error:
        return failure_problems(str(error), is_loading=False)


def stored_problems(backends: Backends) -> list[HealthProblem]:
    """Raise if the store cannot be read, or is another scheduler's."""
    store, now_ms = backends.store, backends.clock()
    require_owner(store, backends.claim)
    last, pause = LastTick.read(store), read_pause(store, now_ms)
    return list_problems(last, pause, now_ms, backends.settings.plan.max_tick_age_minutes)


def failure_problems(cause: str, *, is_loading: bool) -> list[HealthProblem]:
    """Return the problems of a tick that failed before it had a plan."""
    # This stays until a tick succeeds, so it must still be true once the list has been fixed.
    unsent = f"A tick could not load its inputs: {cause}" if is_loading else cause
    problems = on_queues("published", f"{unsent}\n{NEXT_TICK_SENDS}") + cannot_send(KINDS)
    return problems + invalid_inputs(cause) if is_loading else problems


def invalid_inputs(cause: str) -> list[HealthProblem]:
    remedy = "Nothing is sent until this is fixed. `crawl-pipeline validate` checks it."
    return on_queues("list_valid", f"{cause}\n{remedy}")


def unknown_results(checks: Mapping[str, DeclaredCheck], cause: str) -> list[HealthProblem]:
    """A check whose result cannot be read from the store must not pass."""
    message = f"The result is unknown, since the store could not be read: {cause}"
    return [
        problem
        for name, check in checks.items()
        if name != "list_valid"
        for problem in on_queues(name, message, check.kinds)
    ]


def record_failure(backends: Backends, problems: list[HealthProblem]) -> None:
    """Store the problems of a failed tick.

    If the store itself is what failed, this gives up quietly, since the caller reports the error.
    """

    def with_failure(last: LastTick) -> LastTick:
        others = [problem for problem in last.problems if problem.check not in FAILURE_CHECKS]
        return last.model_copy(update={"problems": others + problems})

    with suppress(ExpectedError):
        # Write only to a store that has an owner. One with none may never have been used, and a
        # tick that fails on a bad list must not create it.
        if require_owner(backends.store, backends.claim):
            LastTick.change(backends.store, with_failure)


def on_queues(
    check: str, message: str | None, kinds: Sequence[Kind] = KINDS, severity: Severity = "error"
) -> list[HealthProblem]:
    if not message:
        return []
    return [HealthProblem(check=check, queue=k, message=message, severity=severity) for k in kinds]


def cannot_send(kinds: Sequence[Kind]) -> list[HealthProblem]:
    return on_queues("on_time", _CANNOT_SEND, kinds)


def _at_most_an_error(problem: HealthProblem) -> HealthProblem:
    is_standstill = problem.severity == "standstill"
    return problem.model_copy(update={"severity": "error"}) if is_standstill else problem


def _store_faults(last: LastTick, now_ms: int) -> str:
    faults = [last.copy_error]
    if last.restored and abs(now_ms - last.restored.at_ms) < HOUR_MS:
        faults.append(last.restored.message)
    faults += [problem.message for problem in last.problems if problem.check == "store_intact"]
    return "\n".join(filter(None, faults))


def _queue_takes_nothing(
    attempts: FailedAttempts | None, kind: Kind, max_age_minutes: float
) -> str | None:
    """A tick with nothing to send succeeds, so such ticks must not hide a queue that fails."""
    if not attempts or attempts.latest_ms - attempts.first_ms < minutes_to_ms(max_age_minutes):
        return None
    return (
        f"Every attempt to send {NOUNS[kind]}s has failed since {timestamp(attempts.first_ms)}. "
        "The check `published` has the cause."
    )


def _no_tick_succeeds(
    last: LastTick, kind: Kind, now_ms: int, max_age_minutes: float
) -> str | None:
    # Either time shows that ticks are running. A paused tick succeeds without sending, and a tick
    # that fails on one queue may still send on the other.
    times_ms = [ms for ms in (last.at_ms, last.served_at_ms.get(kind)) if ms is not None]
    # Use the absolute difference, so that a time in the future cannot hide a dead scheduler.
    if any(abs(now_ms - ms) <= minutes_to_ms(max_age_minutes) for ms in times_ms):
        return None
    span = "minute" if max_age_minutes == 1 else f"{max_age_minutes:g} minutes"
    since = f" The last was at {timestamp(max(times_ms))}." if times_ms else ""
    return (
        f"No tick has succeeded in the last {span}.{since} Check that the "
        "daemon and crawl_tick_schedule are running, and look at the latest run."
    )
