"""Time a tick and a baseline, and compare the figures with their targets."""

import json
import os
import platform
from pathlib import Path

import click

from benchmarks.cluster import cluster_targets
from benchmarks.rig import Figures, Rig, open_rig
from benchmarks.rules import rules_targets
from crawl_pipeline_tests.support.samples import realistic_pages


@click.command(help=__doc__)
@click.option(
    "--list",
    "own_list",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="Use this list in place of the generated one of 3,400 pages.",
)
@click.option(
    "--rounds",
    type=click.IntRange(1),
    default=5,
    show_default=True,
    help="Each figure is the median of this many runs.",
)
@click.option("--quick", is_flag=True, help="Stop after 34,000 pages.")
def main(own_list: Path | None, rounds: int, quick: bool) -> None:
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    with open_rig() as rig:
        small = own_list or _generate(rig, 3_400)
        _tick_row(rig, small, rounds)
        whole = rig.compare(["command", "bare_job"], small, rounds)
        ours, bare = (figures.process_seconds for figures in whole.values())
        print(f"whole process: `tick` {ours:.2f} s, bare job {bare:.2f} s")
        targets = [("`tick` over a bare job", ours / bare, "at most", 1.5)]

        medium = _tick_row(rig, _generate(rig, 34_000), rounds)
        speedup = medium["baseline"].seconds / medium["ours"].seconds
        targets += [("34,000: times faster than the baseline", speedup, "at least", 4)]

        targets += [_watching_target(rig, path, rounds) for path in (small, _generate(rig, 34_000))]
        targets.append(_ledger_target(rig, small, rounds))

        targets += rules_targets(rig, min(rounds, 3))

        if not quick:
            large = _tick_row(rig, _generate(rig, 340_000), min(rounds, 3))["ours"]
            targets += [
                ("340,000 over 34,000", large.seconds / medium["ours"].seconds, "at most", 13),
                ("340,000: peak MB", large.peak_mb, "at most", 600),
            ]
            targets += _million_targets(rig, "as a Dagster run", _generate(rig, 1_000_000))
            targets += _million_targets(rig, "with unknown keys", _generate_unusual(rig, 1_000_000))
            targets.append(_watching_target(rig, _generate(rig, 340_000), min(rounds, 3)))
            targets.append(_ledger_target(rig, _generate(rig, 340_000), rounds))
            targets += cluster_targets(rig, min(rounds, 3))
            days = rig.compare(["simulation off", "simulation even"], _generate(rig, 340_000), 1)
            targets += [
                (f"340,000: {name}, seconds", of.process_seconds, "at most", 60)
                for name, of in days.items()
            ]
    print()
    for name, value, bound, target in targets:
        is_met = value <= target if bound == "at most" else value >= target
        print(f"{name:48} {value:8,.2f}  {bound} {target:,}: {'met' if is_met else 'MISSED'}")


def _generate(rig: Rig, pages: int) -> Path:
    path = rig.folder / f"{pages}-pages.json"
    if not path.exists():
        path.write_text(json.dumps({"pages": realistic_pages(pages)}, indent=2))
    return path


def _generate_unusual(rig: Rig, pages: int) -> Path:
    """Write a list that is as costly to read as an editor could plausibly make it.

    An unknown key in each page rules out the quick path. One emoji makes Python hold the whole
    text at four bytes a character.
    """
    entries = [page | {"note": "checked"} for page in realistic_pages(pages)]
    entries[0]["note"] = "\N{NEWSPAPER}"
    path = rig.folder / f"{pages}-unusual-pages.json"
    path.write_text(json.dumps({"pages": entries}, indent=2, ensure_ascii=False), encoding="utf-8")
    return path


def _million_targets(rig: Rig, label: str, path: Path) -> list[tuple[str, float, str, float]]:
    (figures,) = rig.compare(["command"], path, 1).values()
    return [
        (f"1,000,000 {label}: seconds", figures.process_seconds, "at most", 60),
        (f"1,000,000 {label}: peak MB", figures.peak_mb, "at most", 2_000),
    ]


def _watching_target(rig: Rig, path: Path, rounds: int) -> tuple[str, float, str, float]:
    plain, watched = rig.compare(["ours", "watching"], path, rounds, all_due=False).values()
    return f"{path.name}: watching over plain", watched.seconds / plain.seconds, "at most", 1.5


def _ledger_target(rig: Rig, path: Path, rounds: int) -> tuple[str, float, str, float]:
    # The difference is small compared with the noise, so this needs more rounds.
    counted, without = rig.compare(["ours", "uncounted"], path, 3 * rounds).values()
    return f"{path.name}: ledger over none", counted.seconds / without.seconds, "at most", 1.15


def _tick_row(rig: Rig, path: Path, rounds: int) -> dict[str, Figures]:
    all_due = rig.compare(["ours", "library", "baseline", "floor"], path, rounds)
    none_due = rig.compare(["ours", "baseline"], path, rounds, all_due=False)
    for label, row in (("all due", all_due), ("none due", none_due)):
        cells = [f"{name} {of.seconds:.3f} s, {of.peak_mb:,.0f} MB" for name, of in row.items()]
        ratio = row["baseline"].seconds / row["ours"].seconds
        print(f"{path.name}, {label}: {'; '.join(cells)}; baseline / ours {ratio:.1f}", flush=True)
    return all_due


if __name__ == "__main__":
    main()
