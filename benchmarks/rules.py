"""What a cap costs when a thousand hosts each have a rule with its own hours."""

import json
from itertools import product

from benchmarks.rig import Rig
from crawl_pipeline_tests.support.samples import page

HOSTS, PAGES = 1_000, 3_400


def rules_targets(rig: Rig, rounds: int) -> list[tuple[str, float, str, float]]:
    path = rig.folder / "ruled-pages.json"
    pages = [page(f"https://host{n % HOSTS}.example/{n}") for n in range(PAGES)]
    path.write_text(json.dumps({"pages": pages}))
    (rig.folder / "rules.toml").write_text("".join(map(_rule, range(HOSTS))))
    targets = []
    for work, pacing in product(("tick", "diff"), ("off", "even")):
        names = [f"with_rules {cap} {pacing} {work}" for cap in ("capped", "uncapped")]
        capped, plain = rig.compare(names, path, rounds, all_due=False).values()
        label = f"1,000 rules, {work}, pacing {pacing}"
        print(f"{label}: {capped.seconds:.2f} s with a cap, and {plain.seconds:.2f} s without")
        targets.append((f"{label}: cap over none", capped.seconds / plain.seconds, "at most", 5.0))
    return targets


def _rule(host: int) -> str:
    start, end = (f"{minute // 60:02}:{minute % 60:02}" for minute in (host, host + 400))
    return (
        f'[[rule]]\nname = "{host}"\nhosts = ["host{host}.example"]\n'
        f'between = ["{start}", "{end}"]\ntimezone = "UTC"\nrefresh_minutes = 60\n'
    )
