"""What earlier ticks have left in the store."""

from collections.abc import Callable, Iterator
from functools import partial

from crawl_pipeline.contracts.items import KINDS
from crawl_pipeline.features import Settings
from crawl_pipeline.features.findings import Findings
from crawl_pipeline.queues import ConfiguredQueue
from crawl_pipeline.sources.stored_blocks import block_in_words
from crawl_pipeline.state.last_tick import LastTick
from crawl_pipeline.state.lease import lease_holder
from crawl_pipeline.state.ledger import LEDGER_KEY, DamagedLedgerError
from crawl_pipeline.state.owner import Claim, require_owner
from crawl_pipeline.state.stops import read_blocks, read_pause
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.checks import Check, failed_with, ok, sample, unchecked, warning
from crawl_pipeline.support.clock import duration
from crawl_pipeline.support.errors import AccessDeniedError, ExpectedError
from crawl_pipeline.support.wording import counted
from crawl_pipeline.tick.backends import Backends
from crawl_pipeline.tick.health import read_problems
from crawl_pipeline.tick.load import Inputs
from crawl_pipeline.tick.options import LOOK_ONLY
from crawl_pipeline.tick.record import with_own_cap
from crawl_pipeline.tick.run import plan_tick


def check_stored_state(
    store: StateStore, settings: Settings, inputs: Inputs | None
) -> Iterator[Check]:
    claim = Claim.of_command(settings.queue)
    backends = Backends(settings, store, ConfiguredQueue(settings.queue), claim)
    yield (owner := _looked_up("owner", _owner, backends))
    if owner.is_bad_input:
        return
    yield _looked_up("pause", _pause, backends)
    yield _looked_up("blocks", _blocks, backends)
    yield _looked_up("last_tick", _last_tick, backends)
    yield (ledger := _looked_up("ledger", _ledger, backends))
    if ledger.status != "failed":
        yield _looked_up("cap", partial(_cap, inputs), backends)
    if inputs:
        yield _looked_up("markers", partial(_markers, inputs), backends)


def _looked_up(name: str, look: Callable[[str, Backends], Check], backends: Backends) -> Check:
    try:
        return look(name, backends)
    except AccessDeniedError:
        return unchecked(name, "the ACL denies it. See redis.rights.")
    except ExpectedError as error:
        return failed_with(name, error)


def _owner(name: str, backends: Backends) -> Check:
    owner = require_owner(backends.store, backends.claim)
    return ok(name, f"It is {owner}." if owner else "There is none yet. The first tick records it.")


def _pause(name: str, backends: Backends) -> Check:
    pause = read_pause(backends.store, backends.clock())
    return warning(name, str(pause)) if pause else ok(name, "Sending is not paused.")


def _blocks(name: str, backends: Backends) -> Check:
    blocks = read_blocks(backends.store, backends.clock())
    lines = [block_in_words(target, stop) for target, stop in blocks.items()]
    return ok(name, " ".join(lines) or "The store has none.")


def _ledger(name: str, backends: Backends) -> Check:
    if backends.store.get(LEDGER_KEY) is None:
        return ok(name, "There is none yet. The first tick starts it.")
    try:
        today = backends.meter.read_today()
    except DamagedLedgerError as error:
        # Only a cap makes a tick depend on the ledger.
        return Check(name, "failed" if backends.settings.spend.has_cap else "warning", str(error))
    if backends.meter.warning:
        return warning(name, backends.meter.warning)
    return ok(name, f"It has counted {today}.")


def _last_tick(name: str, backends: Backends) -> Check:
    last, holder = LastTick.read(backends.store), lease_holder(backends.store)
    lease = f" The lease is held by {holder}." if holder else ""
    if last.at_ms is not None:
        found = f"It succeeded {duration(abs(backends.clock() - last.at_ms))} ago.{lease}"
    else:
        found = f"No tick has succeeded here yet.{lease}"
        if not last.problems:
            return ok(name, found)
    # The pause and the cap have checks of their own.
    problems = [p for p in read_problems(backends) if p.check not in ("not_paused", "within_cap")]
    if not problems:
        return ok(name, found)
    messages = dict.fromkeys(" ".join(problem.message.splitlines()) for problem in problems)
    return warning(name, " ".join([found, *messages]))


def _cap(inputs: Inputs | None, name: str, backends: Backends) -> Check:
    settings, problems = backends.settings, read_problems(backends)
    if inputs and settings.spend.has_cap:
        problems = with_own_cap(problems, plan_tick(inputs, LOOK_ONLY, backends, Findings()))
    found = [problem for problem in problems if problem.check == "within_cap"]
    if not found:
        return ok(name, "No cap slows anything.")
    is_used_up = any(problem.severity == "standstill" for problem in found)
    return Check(name, "failed" if is_used_up else "warning", " ".join(p.message for p in found))


def _markers(inputs: Inputs, name: str, backends: Backends) -> Check:
    keys = [item.key for kind in KINDS for item in sample(inputs.items[kind])]
    marked = len(keys) - backends.store.read(keys).count(None)
    found = f"Found for {marked:,} of {counted(len(keys), 'sampled item')}."
    if not marked and backends.settings.plan.pacing == "off":
        found += " A first tick sends the whole list at once. PACING=even would spread it."
    return ok(name, found)
