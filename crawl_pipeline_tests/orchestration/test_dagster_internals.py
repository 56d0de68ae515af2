import inspect
import re

import dagster as dg
from dagster._annotations import is_public

from crawl_pipeline_tests.support.samples import PROJECT_ROOT

OWNERS = {
    "instance": [dg.DagsterInstance],
    "DagsterInstance": [dg.DagsterInstance],
    "context": [
        dg.OpExecutionContext,
        dg.AssetExecutionContext,
        dg.RunFailureSensorContext,
        dg.ScheduleEvaluationContext,
    ],
}


def test_only_one_module_uses_what_dagster_does_not_mark_public():
    users = set()
    for path in (PROJECT_ROOT / "crawl_pipeline").rglob("*.py"):
        source = path.read_text()
        if re.search(r"(from|import) dagster\._", source):
            users.add(path.name)
        if "import dagster" not in source:
            continue
        for owner, name in re.findall(
            rf"(?<!orchestration\.)\b({'|'.join(OWNERS)})\.(\w+)", source
        ):
            found = [inspect.getattr_static(of, name) for of in OWNERS[owner] if hasattr(of, name)]
            if not any(map(is_public, found)):
                users.add(path.name)
    assert users == {"dagster_internals.py"}
