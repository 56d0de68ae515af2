"""Blocking and unblocking publishers, for the commands and the Dagster jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from crawl_pipeline.planning.addresses import near_matches, site_of
from crawl_pipeline.sources.stored_blocks import (
    block_in_words,
    block_target,
    covered_by,
    home_page_target,
)
from crawl_pipeline.state.owner import Claim, require_owner
from crawl_pipeline.state.stops import Order, change_blocks, lifting, read_blocks
from crawl_pipeline.state.store import StateStore
from crawl_pipeline.support.wording import counted, listed, printable
from crawl_pipeline.tick.load import Inputs


@dataclass
class BlockChange:
    """What `block` or `unblock` did, and what to tell the operator."""

    is_lift: bool
    # The blocks that were made or lifted.
    targets: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def count_items(self, inputs: Inputs, store: StateStore) -> None:
        """Say how many listed items each block covers.

        This is a step of its own, because the block must hold even if the list cannot be loaded.
        """
        urls = [item.url for of_kind in inputs.stored_items(store).values() for item in of_kind]
        for target in self.targets:
            covers = covered_by(target)
            covered = sum(1 for url in urls if covers(url))
            items = counted(covered, "listed item")
            if self.is_lift:
                self.lines.append(f"The block on {printable(target)} had stopped {items}.")
            elif covered:
                self.lines.append(f"{printable(target)} stops {items}.")
            else:
                hint = _near_matches_in_words(target, urls)
                self.warnings.append(f"{printable(target)} stops no listed item.{hint}")
            if not self.is_lift and (left_out := other_subdomains(target, urls)):
                self.warnings.append(left_out)

    def cannot_count_items(self, cause: Exception) -> None:
        if not self.is_lift:
            self.warnings.append(f"The block holds, but what it stops cannot be shown: {cause}")


def block_publishers(store: StateStore, names: Sequence[str], order: Order) -> BlockChange:
    """A block may be urgent, so it works even on another scheduler's store.

    If any of the names is invalid, none is blocked.
    """
    targets = {name: block_target(name) for name in names}
    change = BlockChange(is_lift=False, targets=list(dict.fromkeys(targets.values())))
    entries = change_blocks(store, change.targets, order).entries
    change.lines += [
        f"{printable(name)} has no path, so it stands for the whole site {printable(target)}."
        for name, target in targets.items()
        if "/" in name and "/" not in target
    ]
    change.lines += [block_in_words(target, entries[target]) for target in change.targets]
    return change


def unblock_publishers(
    store: StateStore, claim: Claim, names: Sequence[str], by: str, now_ms: int
) -> BlockChange:
    require_owner(store, claim)
    # A block of the home page alone, as 0.2.0 stored a site's address, is lifted with its host's.
    forms = {
        target: [target] if "/" in target else [target, home_page_target(target)]
        for target in map(block_target, names)
    }
    in_force, order = read_blocks(store, now_ms), lifting(by, now_ms)
    # Record it even if there is no such block here: Dagster's copy may hold one.
    change_blocks(store, [form for of_target in forms.values() for form in of_target], order)
    change = BlockChange(is_lift=True)
    for target, of_target in forms.items():
        lifted = [form for form in of_target if form in in_force]
        change.targets += lifted
        change.lines += [
            f"Unblocked {printable(form)}, as asked by {printable(by)}. "
            f"It was blocked{in_force.pop(form).details}."
            for form in lifted
        ]
        if not lifted:
            change.warnings.append(f"{printable(target)} had no block of its own in the store.")
    change.lines += [f"Still in force: {block_in_words(t, stop)}" for t, stop in in_force.items()]
    return change


def other_subdomains(host: str, urls: Sequence[str]) -> str | None:
    """Say what www.example.com leaves out of example.com, since people take them for the same."""
    if (domain := host.removeprefix("www.")) == host:
        return None
    own, wider = covered_by(host), covered_by(domain)
    if not (hosts := [site_of(url) for url in urls if wider(url) and not own(url)]):
        return None
    return (
        f"{printable(host)} leaves out {counted(len(hosts), 'listed item')} on "
        f"{listed(sorted(set(hosts)))}. Give {printable(domain)} to cover those too."
    )


def _near_matches_in_words(target: str, urls: list[str]) -> str:
    known = urls if "/" in target else list(dict.fromkeys(map(site_of, urls)))
    near = [printable(match) for match in near_matches(target, known)]
    return "\n  ".join([" Near matches:", *near]) if near else ""
