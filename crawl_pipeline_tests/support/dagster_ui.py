"""Dagster's web server, as its own UI calls it."""

import httpx

from crawl_pipeline_tests.support.processes import wait_for

_REPOSITORY = {"repositoryLocationName": "crawl_pipeline", "repositoryName": "__repository__"}
_RUNS = """query($filter: RunsFilter) { runsOrError(filter: $filter) { ... on Runs {
    results { runId status creationTime } } } }"""


class DagsterUi:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def query(self, query, **variables):
        body = {"query": query, "variables": variables}
        reply = httpx.post(f"{self.url}/graphql", json=body, timeout=60).json()
        # After PostgreSQL restarts, each of the web server's pooled connections fails once.
        if "server closed the connection" in str(reply.get("errors")):
            return self.query(query, **variables)
        assert "errors" not in reply, reply
        (result,) = reply["data"].values()
        return result

    def runs(self, job, *statuses, tags=None):
        tag_list = [{"key": key, "value": value} for key, value in (tags or {}).items()]
        runs_filter = {"pipelineName": job, "statuses": statuses, "tags": tag_list}
        return self.query(_RUNS, filter=runs_filter)["results"]

    def await_scheduled_success(self, after=0, seconds=150):
        def succeeded():
            tags = {"dagster/schedule_name": "crawl_tick_schedule"}
            return [
                r
                for r in self.runs("crawl_tick", "SUCCESS", tags=tags)
                if r["creationTime"] > after
            ]

        return wait_for(succeeded, seconds, every=1)[0]

    def await_successes(self, job, count):
        wait_for(lambda: len(self.runs(job, "SUCCESS")) >= count, 180, every=1)

    def launch(self, job, run_config=None):
        mutation = """mutation($p: ExecutionParams!) { launchRun(executionParams: $p) {
            __typename } }"""
        launch = {"selector": _REPOSITORY | {"jobName": job}, "runConfigData": run_config or {}}
        result = self.query(mutation, p=launch)
        assert result["__typename"] == "LaunchRunSuccess"

    def materializations(self, queue):
        query = """query($key: AssetKeyInput!) { assetOrError(assetKey: $key) { ... on Asset {
            assetMaterializations { runId } } } }"""
        return self.query(query, key={"path": [queue]})["assetMaterializations"]

    def launch_backfill(self, *partitions):
        mutation = """mutation($p: LaunchBackfillParams!) {
            launchPartitionBackfill(backfillParams: $p) {
                ... on LaunchBackfillSuccess { backfillId } } }"""
        selector = {
            "repositorySelector": _REPOSITORY,
            "partitionSetName": "crawl_backfill_partition_set",
        }
        return self.query(mutation, p={"selector": selector, "partitionNames": partitions})[
            "backfillId"
        ]

    def re_execute_backfill(self, backfill_id):
        status = """query($id: String!) { partitionBackfillOrError(backfillId: $id) {
            ... on PartitionBackfill { status } } }"""
        wait_for(lambda: self.query(status, id=backfill_id)["status"] != "REQUESTED", 120, every=1)
        mutation = """mutation($p: ReexecutionParams) {
            reexecutePartitionBackfill(reexecutionParams: $p) { __typename } }"""
        result = self.query(mutation, p={"parentRunId": backfill_id, "strategy": "ALL_STEPS"})
        assert result["__typename"] == "LaunchBackfillSuccess"
