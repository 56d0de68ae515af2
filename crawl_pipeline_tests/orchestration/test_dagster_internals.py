import inspect
import re

import dagster as dg
from dagster._annotations import PUBLIC, is_public

from crawl_pipeline_tests.support.samples import PROJECT_ROOT

OWNERS = {
    "instance": [dg.DagsterInstance],
    "DagsterInstance": [dg.DagsterInstance],
    "context": [
        dg.OpExecutionContext,
        dg.AssetExecutionContext,
        dg.RunFailureSensorContext,
        dg.ScheduleEvaluationContext,
        dg.ComponentLoadContext,
        dg.ResolutionContext,
    ],
}


def has_public(owner, name):
    """A method is marked by a decorator, and a field by its annotation."""
    fields = (inspect.get_annotations(base).get(name) for base in owner.__mro__)
    if any(PUBLIC in getattr(field, "__metadata__", ()) for field in fields):
        return True
    return hasattr(owner, name) and is_public(inspect.getattr_static(owner, name))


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
            if not any(has_public(of, name) for of in OWNERS[owner]):
                users.add(path.name)
    assert users == {"dagster_internals.py"}
