"""The back ends of a run.

They take no config, because the UI would show it in clear. They connect only when an op asks, so a
bad setting fails that op with the same message as the command line gives.
"""

from collections.abc import Mapping

import dagster as dg
from pydantic import PrivateAttr

from crawl_pipeline.features.findings import Findings
from crawl_pipeline.orchestration.copy import DagsterCopy
from crawl_pipeline.orchestration.dagster_internals import BACKFILL_TAG, InMemoryIOManager
from crawl_pipeline.orchestration.run_tags import tag_start
from crawl_pipeline.orchestration.scope import Scope
from crawl_pipeline.state.owner import RunClaim
from crawl_pipeline.support.errors import SettingsError
from crawl_pipeline.tick.backends import Backends

DEFAULT_QUEUES = dg.ResourceDefinition.none_resource("Pub/Sub, or the outbox in local mode.")


class BackendsResource(dg.ConfigurableResource[None]):
    """Holds a run's store, lease, queue and findings. At its end, releases the lease."""

    _opened: Backends | None = PrivateAttr(None)
    _findings: Findings = PrivateAttr(default_factory=Findings)

    @property
    def findings(self) -> Findings:
        return self._findings

    @property
    def opened(self) -> Backends | None:
        return self._opened

    def open(self, context: dg.OpExecutionContext) -> Backends:
        if self._opened is None:
            scope: Scope = context.resources.scope
            backends = scope.backends(context.resources.queues, context.run.run_id)
            claim = RunClaim.of(backends.settings.queue, backends.queue)
            backends.copy = DagsterCopy(context.instance, scope.prefix, claim, backends.store)
            self._opened = backends
        return self._opened

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        backends, self._opened, self._findings = self._opened, None, Findings()
        if backends:
            backends.close()


@dg.io_manager(description="Passes outputs in memory, so that a stale plan is never replayed.")
def outputs_in_memory(context: dg.InitResourceContext) -> dg.IOManager:
    """Like `mem_io_manager`, but with our own advice when a run is re-executed in part."""
    instance, run = context.instance, context.run

    class Outputs(InMemoryIOManager):
        def load_input(self, context: dg.InputContext) -> object:
            try:
                return super().load_input(context)
            except KeyError:
                assert instance
                assert run
                # The first op was skipped, so replace the tags copied from the parent run here.
                tag_start(instance, run)
            if BACKFILL_TAG in run.tags:
                choice = 'Open this run\'s backfill, and in its menu choose "Re-execute"'
            else:
                choice = 'In the menu beside Re-execute, choose "All steps in root run"'
            raise dg.Failure(
                f"Re-execute all steps. {choice}. A plan is never stored, so a run cannot start in "
                "the middle. This run sent nothing.",
                allow_retries=False,
            )

    return Outputs()  # type: ignore[no-untyped-call]


def chosen_queues(resources: Mapping[str, object]) -> object:
    if others := [repr(key) for key in resources if key != "queues"]:
        raise SettingsError(f"resources: only 'queues' can be replaced, not {', '.join(others)}")
    queues = resources.get("queues", DEFAULT_QUEUES)
    # A Dagster resource builds its object only in a run, so its methods cannot be checked here.
    is_resource = isinstance(queues, (dg.ResourceDefinition, dg.ConfigurableResource))
    if not is_resource and not (hasattr(queues, "publish") and hasattr(queues, "close")):
        raise SettingsError("resources: 'queues' must have publish(kind, jobs) and close()")
    return queues
