"""When to read each surface of the Corpus API, and what to send if it fails or turns empty."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from crawl_pipeline.features.corpus.items import live_articles_in
from crawl_pipeline.features.corpus.record import SurfaceList, load_lists, save_lists, source_of
from crawl_pipeline.features.protocol import RunAccess
from crawl_pipeline.planning.items import Item, article_item
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.clock import HOUR_MS, duration
from crawl_pipeline.support.errors import ServiceError
from crawl_pipeline.support.wording import counted, masked, printable

if TYPE_CHECKING:
    from crawl_pipeline.features.corpus.api import CorpusApi

MAX_AGE_MS = 24 * HOUR_MS
KEPT_WHEN_EMPTY_MS = HOUR_MS
_MAX_SKIPPED_NAMED = 10
# Store more skipped items than are shown, so that one that is in two surfaces is counted once.
_MAX_SKIPPED_STORED = 1_000


class _Message(NamedTuple):
    """The text around the surfaces' names. Surfaces with the same problem share one message."""

    before: str
    after: str
    fails_the_run: bool = False


def current_live_articles(api: "CorpusApi", run: RunAccess, refresh_ms: int) -> list[Item]:
    """Read each surface whose stored list is `refresh_ms` old. If that fails, use the old list."""
    store, now_ms = run.store, run.clock()
    stored = load_lists(store, api.endpoint, api.surfaces)
    lists = {surface: stored[surface] for surface in api.surfaces if surface in stored}
    due = [
        surface
        for surface in api.surfaces
        if surface not in lists
        or lists[surface].source != source_of(api.endpoint, surface)
        or _age_ms(lists[surface].read_at_ms, now_ms) >= refresh_ms
    ]
    errors = {}
    for surface, reading in api.read_surfaces(due).items():
        if isinstance(reading, ServiceError):
            errors[surface] = reading
        else:
            new_list = _new_list(api.endpoint, surface, reading, now_ms)
            lists[surface] = _after_reading(lists.get(surface), new_list)
    lists = {surface: _without_expired(kept, now_ms) for surface, kept in lists.items()}
    if run.may_write and lists != stored:
        save_lists(store, lists)

    fresh, older = [], []
    messages: dict[_Message, list[str]] = defaultdict(list)
    for surface in api.surfaces:
        kept, error = lists.get(surface), errors.get(surface)
        message = _failed(error, kept, now_ms) if error else _empty(lists[surface], now_ms)
        if message is None:
            fresh.append(lists[surface])
            continue
        messages[message].append(printable(surface))
        if kept and not message.fails_the_run:
            older.append(kept)
    _report_problems(messages, run)
    _report_skipped([*fresh, *older], run)
    # Fresh lists come first, so that their details win if a URL is in two lists.
    return _items([*fresh, *older])


def stored_live_articles(store: StateStore) -> list[Item]:
    return _items(load_lists(store).values())


def _age_ms(at_ms: int, now_ms: int) -> int:
    # If the clock was set back, a list can be dated in the future. It must still expire.
    return abs(now_ms - at_ms)


def _new_list(endpoint: str, surface: str, sections: list[Any], now_ms: int) -> SurfaceList:
    articles, skipped = live_articles_in(surface, sections)
    return SurfaceList(
        source=source_of(endpoint, surface),
        read_at_ms=now_ms,
        live_articles=articles,
        skipped=len(skipped),
        skipped_named=skipped[:_MAX_SKIPPED_STORED],
        empty_since_ms=None if articles else now_ms,
        had_items=bool(articles),
    )


def _after_reading(last: SurfaceList | None, fresh: SurfaceList) -> SurfaceList:
    """An empty reply may be the API's mistake, so it does not replace a list that is in use."""
    if fresh.live_articles or last is None:
        return fresh
    is_in_use = _age_ms(last.read_at_ms, fresh.read_at_ms) <= MAX_AGE_MS
    empty_since_ms = fresh.read_at_ms if last.empty_since_ms is None else last.empty_since_ms
    return fresh.model_copy(
        update={
            "live_articles": last.live_articles if is_in_use else [],
            "empty_since_ms": empty_since_ms,
            "had_items": last.had_items,
        }
    )


def _without_expired(kept: SurfaceList, now_ms: int) -> SurfaceList:
    if kept.empty_since_ms is None or _age_ms(kept.empty_since_ms, now_ms) < KEPT_WHEN_EMPTY_MS:
        return kept
    return kept.model_copy(update={"live_articles": []})


def _report_problems(messages: Mapping[_Message, list[str]], run: RunAccess) -> None:
    texts = {m: f"{m.before} {', '.join(surfaces)}{m.after}" for m, surfaces in messages.items()}
    run.findings.warnings += [text for message, text in texts.items() if not message.fails_the_run]
    if failures := [text for message, text in texts.items() if message.fails_the_run]:
        run.findings.errors.append(" ".join(failures))
    remedy = "`crawl-pipeline doctor` tries the key and each surface."
    run.findings.checks["corpus_fresh"] = " ".join([*texts.values(), remedy]) if texts else None


def _failed(error: ServiceError, kept: SurfaceList | None, now_ms: int) -> _Message:
    if kept is None:
        lack = "there is no earlier list"
    else:
        age_ms = _age_ms(kept.read_at_ms, now_ms)
        age = f"the last good list is {duration(age_ms)} old"
        if age_ms > MAX_AGE_MS:
            lack = f"{age}, past the limit of 24 hours"
        elif kept.live_articles:
            return _Message(f"{error}. Live articles still go out for", f": {age}.")
        else:
            return _Message(f"{error}. No live articles go out for", f": {age}, and empty.")
    before = f"{error}. Pages still go out, but no live articles for"
    return _Message(before, f": {lack}.", fails_the_run=True)


def _empty(kept: SurfaceList, now_ms: int) -> _Message | None:
    if kept.empty_since_ms is None:
        return None
    empty_ms = _age_ms(kept.empty_since_ms, now_ms)
    if kept.live_articles:
        return _Message(
            "The Corpus API's list has turned empty for",
            f". The last good list still goes out for {duration(KEPT_WHEN_EMPTY_MS - empty_ms)}. "
            "Check that a LIVE section has items.",
        )
    if kept.had_items:
        return _Message(
            "No live articles go out for",
            f": the Corpus API's list has been empty for {duration(empty_ms)}. Check that a LIVE "
            "section has items, or take the surface out of CORPUS_SCHEDULED_SURFACE_GUIDS.",
        )
    return _Message(
        "The Corpus API has never had an item for",
        ". A mistyped surface looks like that: check CORPUS_SCHEDULED_SURFACE_GUIDS.",
    )


def _items(lists: Iterable[SurfaceList]) -> list[Item]:
    items: dict[str, Item] = {}
    for kept in lists:
        for item in map(article_item, kept.live_articles):
            items.setdefault(item.key, item)
    return list(items.values())


def _report_skipped(lists: Iterable[SurfaceList], run: RunAccess) -> None:
    distinct = dict.fromkeys((kept.skipped, tuple(kept.skipped_named)) for kept in lists)
    named = list(dict.fromkeys(line for _, lines in distinct for line in lines))
    unnamed = sum(number - len(lines) for number, lines in distinct)
    run.findings.skipped_live_articles = len(named) + unnamed
    if run.findings.skipped_live_articles:
        number = counted(run.findings.skipped_live_articles, "malformed item")
        first = masked("; ".join(named[:_MAX_SKIPPED_NAMED]))
        run.findings.warnings.append(f"Skipped {number} from the Corpus API: {first}")
