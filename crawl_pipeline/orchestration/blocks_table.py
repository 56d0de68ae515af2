"""The blocks in force, as the page of the pages' queue shows them."""

from collections.abc import Mapping, Sequence

import dagster as dg

from crawl_pipeline.orchestration.metadata import table
from crawl_pipeline.planning.rules import Rule
from crawl_pipeline.state.stops import MAX_REASON_CHARACTERS, Stop
from crawl_pipeline.support.wording import printable

# Every tick stores the table in the run history.
_MAX_ROWS = 100


def blocks_table(
    rules: Sequence[Rule], stored: Mapping[str, Stop], now_ms: int
) -> dg.TableMetadataValue | None:
    """`rules` includes the stored blocks. Return None if no block is in force."""
    in_force = [rule for rule in rules if rule.is_block and rule.is_active(now_ms)]
    rows = sorted(_row(rule, stored.get(rule.name)) for rule in in_force)
    if rest := rows[_MAX_ROWS:]:
        rows[_MAX_ROWS:] = [(f"({len(rest):,} others)", "", "", "")]
    return table(("blocked", "by", "reason", "until"), rows) if rows else None


def _row(rule: Rule, stop: Stop | None) -> tuple[str, str, str, str]:
    targets = printable(", ".join(sorted(rule.hosts | rule.urls)))
    until = rule.until or "no end"
    if stop is None:
        return targets, "the rules file", printable(rule.name), until
    reason = printable(stop.reason or "", MAX_REASON_CHARACTERS)
    return targets, printable(stop.by or ""), reason, until
