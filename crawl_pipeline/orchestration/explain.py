"""The command `explain` as an op, for someone who has only the UI."""

import json
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import dagster as dg
from pydantic import Field

from crawl_pipeline.diagnostics.explain import explain, in_words
from crawl_pipeline.orchestration.dagster_internals import tag_run
from crawl_pipeline.orchestration.failures import guarded
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.support.collector import collector_paused
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.support.wording import masked, printable
from crawl_pipeline.tick.load import load_inputs


class ExplainConfig(dg.Config):
    url: str = Field(description="An item's URL as listed, or a publisher's host.")


@dg.op(
    name="explain",
    description="Says why a URL was not sent, or describes a publisher.",
    out=dg.Out(dict),
)
def explain_op(
    context: dg.OpExecutionContext, config: ExplainConfig, scope: dg.ResourceParam[Scope]
) -> Iterator[dg.Output[dict[str, Any]]]:
    url = config.url
    tag_run(context.instance, context.run.run_id, {"url": printable(url)})
    result = guarded(context, lambda: _explain(url, scope))
    words = in_words(result, scope.settings())
    shown = json.loads(masked(json.dumps(result)))
    metadata = {"answer": dg.MetadataValue.text(words), "details": dg.MetadataValue.json(shown)}
    yield dg.Output(result, metadata=metadata)
    context.log.info(words)


def _explain(url: str, scope: Scope) -> dict[str, Any]:
    if not url.strip():
        raise SettingsError(
            "Set `url` in the Launchpad to the URL or host that you want explained."
        )
    with collector_paused(), closing(scope.backends()) as backends:
        return explain(url, load_inputs(backends.settings), backends)
