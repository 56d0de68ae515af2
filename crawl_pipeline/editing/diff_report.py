"""Formats a diff as JSON, as Markdown, or as tables and listings for the terminal."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from crawl_pipeline.editing.diff import Contexts, Diff, PageCounts
from crawl_pipeline.support.wording import counted, printable

_MAX_HOSTS_SHOWN = 20
_MAX_CONTEXTS_SHOWN = 20
# GitHub takes 65,536 characters in a comment, and there are up to 14 sections.
_MAX_SECTION_CHARACTERS = 4_500

Show = Callable[[str], str]


class Table(NamedTuple):
    header: Sequence[str]
    rows: list[list[str]]


class _Figure(NamedTuple):
    before: float
    after: float


def as_json(diff: Diff, price: float | None = None) -> dict[str, Any]:
    def counts(by_name: Mapping[str, PageCounts]) -> dict[str, dict[str, int]]:
        return {name: row._asdict() for name, row in by_name.items()}

    return {
        "added": diff.added,
        "removed": diff.removed,
        "changed": diff.changed,
        "respelled": [
            {"before": before, "after": after} for after, before in diff.former_spellings.items()
        ],
        "removed_percent": round(diff.removed_percent, 2),
        "by_surface": counts(diff.by_surface()),
        "by_host": counts(diff.by_host()),
        **_names(diff),
        "cost_per_day": None,
        **{key: figure._asdict() for key, figure in _figures(diff, price).items()},
    }


def headline(diff: Diff) -> str:
    share = f" ({diff.removed_percent:.3g}%)" if diff.removed else ""
    if not (diff.added or diff.removed or diff.changed or diff.former_spellings):
        return "No page changes."
    return (
        f"{counted(len(diff.added), 'page')} added, {len(diff.removed):,} removed{share}, "
        f"{len(diff.changed):,} changed, {len(diff.former_spellings):,} respelled."
    )


def tables(diff: Diff, price: float | None, show: Show = printable) -> Iterator[Table]:
    """`show` escapes the text that comes from the list."""
    rows = []
    for key, (before, after) in _figures(diff, price).items():
        style = ",.2f" if key == "cost_per_day" else ","
        change = format(after - before, f"+{style}" if after != before else style)
        rows.append([_title(key).lower(), format(before, style), format(after, style), change])
    yield Table(["", "before", "after", "difference"], rows)

    hosts = sorted(diff.by_host().items(), key=lambda host: -host[1].changes)
    of_all = f" ({_MAX_HOSTS_SHOWN} of {len(hosts):,})" if len(hosts) > _MAX_HOSTS_SHOWN else ""
    for name, counts in (
        ("surface", list(diff.by_surface().items())),
        (f"host{of_all}", hosts[:_MAX_HOSTS_SHOWN]),
    ):
        if counts:
            rows = [[show(key), *(f"{number:,}" for number in row)] for key, row in counts]
            yield Table([name, *PageCounts._fields], rows)


def listings(diff: Diff, show: Show = printable) -> dict[str, list[str]]:
    """Return the lines of each kind of change, by their title."""

    def named(contexts: Contexts) -> str:
        pairs = [show(f"{s}/{t}") for s, t in sorted(contexts)[:_MAX_CONTEXTS_SHOWN]]
        if len(contexts) > len(pairs):
            pairs.append("...")
        return ", ".join(pairs)

    def change(url: str) -> str:
        before, after = diff.contexts_before(url), diff.new.contexts[url]
        verbs = {"gains": after - before, "loses": before - after}
        return "; ".join(f"{verb} {named(pairs)}" for verb, pairs in verbs.items() if pairs)

    lines = {
        **{_title(key): list(map(show, names)) for key, names in _names(diff).items()},
        "Pages removed": [f"{show(u)} from {named(diff.old.contexts[u])}" for u in diff.removed],
        "Pages added": [f"{show(url)} to {named(diff.new.contexts[url])}" for url in diff.added],
        "Pages changed": [f"{show(url)} {change(url)}" for url in diff.changed],
        "Pages respelled": [
            f"{show(before)} is now {show(after)}"
            for after, before in diff.former_spellings.items()
        ],
    }
    return {f"{title} ({len(each):,})": each for title, each in lines.items() if each}


def as_markdown(diff: Diff, price: float | None, refusal: str | None = None) -> str:
    blocks = ["### Changes to the publisher list", headline(diff)]
    if refusal:
        blocks.append(f"**{refusal}**")
    for header, rows in tables(diff, price, lambda text: _code(text).replace("|", r"\|")):
        rule = ["---", *["--:"] * (len(header) - 1)]
        blocks.append(_within_limit([f"| {' | '.join(row)} |" for row in (header, rule, *rows)]))
    for title, lines in listings(diff, _code).items():
        blocks += [f"#### {title}", _within_limit([f"- {line}" for line in lines])]
    return "\n\n".join(blocks)


def _code(text: str) -> str:
    """Use a code span, so that GitHub makes no markup, link, emoji or mention of the text."""
    shown = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", shown)), default=0))
    padding = " " if not shown or shown != shown.strip("` ") else ""
    return f"{fence}{padding}{shown}{padding}{fence}"


def _within_limit(lines: list[str]) -> str:
    lengths = accumulate(len(line) + 1 for line in lines)
    kept = sum(length <= _MAX_SECTION_CHARACTERS for length in lengths)
    if kept < len(lines):
        lines = [*lines[:kept], f"\nAnd {len(lines) - kept:,} more, which `--json` lists."]
    return "\n".join(lines)


def _figures(diff: Diff, price: float | None) -> dict[str, _Figure]:
    old, new = diff.old, diff.new
    figures = {
        "pages": _Figure(len(old.contexts), len(new.contexts)),
        "live_articles": _Figure(len(old.live_articles), len(new.live_articles)),
        "jobs_per_day": _Figure(old.jobs_per_day, new.jobs_per_day),
    }
    before, after = old.jobs_per_day_without_cap, new.jobs_per_day_without_cap
    if before is not None and after is not None:
        figures["jobs_per_day_without_cap"] = _Figure(before, after)
    if price is not None:
        costs = (round(jobs * price / 1000, 2) for jobs in figures["jobs_per_day"])
        figures["cost_per_day"] = _Figure(*costs)
    return figures


def _names(diff: Diff) -> dict[str, list[str]]:
    old, new = diff.old, diff.new
    return {
        "surfaces_removed": sorted(old.surfaces - new.surfaces),
        "surfaces_added": sorted(new.surfaces - old.surfaces),
        "topics_removed": sorted(old.topics - new.topics),
        "topics_added": sorted(new.topics - old.topics),
        "rules_no_longer_matching": diff.rules_no_longer_matching,
        "live_articles_removed": sorted(old.live_articles - new.live_articles),
        "live_articles_added": sorted(new.live_articles - old.live_articles),
    }


def _title(key: str) -> str:
    return key.replace("_", " ").capitalize()
