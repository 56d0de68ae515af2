"""The variables and the probes of deploy/, run as plain processes."""

import shutil
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest

from crawl_pipeline_tests.support.postgres_server import postgres_server
from crawl_pipeline_tests.support.processes import free_port, kill_tree, run_cli, running, wait_for
from crawl_pipeline_tests.support.samples import PROJECT_ROOT, pages, write_list
from crawl_pipeline_tests.test_deploy import CODE, HELM, POD_VARIABLES, SERVICES, STATUS

pytestmark = pytest.mark.slow


def test_a_tick_runs_in_the_pod_and_each_probe_fails_for_its_own_part_only(
    redis, pubsub, env, tmp_path, stack
):
    postgres = stack.enter_context(postgres_server())
    for name in ("dagster.yaml", "workspace.yaml", "rules.toml"):
        shutil.copy(PROJECT_ROOT / "deploy" / name, tmp_path)
    code_port, web_port = free_port(), free_port()
    here = {
        HELM["postgresql"]["postgresqlHost"]: "127.0.0.1",
        "5432": postgres.port,
        "/config/rules.toml": tmp_path / "rules.toml",
    }
    env(**{name: here.get(value, value) for name, value in POD_VARIABLES.items()})
    # What the chart and Kubernetes add.
    env(DAGSTER_HOME=tmp_path, DAGSTER_PG_PASSWORD="hunter2")
    env(REDIS_PORT="tcp://127.0.0.1:6379", STATSD_PORT="udp://127.0.0.1:8125")
    env(CODE_SERVER_HOST="127.0.0.1", CODE_SERVER_PORT=code_port)
    # The one database of the test's server.
    env(DAGSTER_PG_DB="postgres")
    write_list(pages(30))

    def local(command):
        program, *words = command
        words = [w.replace("4000", str(code_port)).replace("3000", str(web_port)) for w in words]
        return [Path(sys.executable).with_name(program), *words]

    def passes(command):
        return subprocess.run(local(command), timeout=120).returncode == 0

    def start(command):
        return stack.enter_context(running(local(command.split())))

    code_probe = CODE["livenessProbe"]["exec"]["command"]
    daemon_probe = HELM["dagsterDaemon"]["livenessProbe"]["exec"]["command"]
    web_probe = SERVICES["webserver"]["healthcheck"]["test"][1:]
    assert not any(map(passes, [code_probe, daemon_probe, web_probe, STATUS["command"]]))

    code = start("dagster api grpc -m crawl_pipeline.definitions --host 127.0.0.1 --port 4000")
    wait_for(lambda: passes(code_probe), 120, every=1)
    assert run_cli("tick").returncode == 0
    assert len(pubsub.jobs("projects/example-project/topics/prod-crawl-article-discovery")) == 30
    with dg.DagsterInstance.get() as instance:
        assert [run.is_success for run in instance.get_runs()] == [True]
    assert passes(STATUS["command"])

    others = start("dagster-daemon run"), start("dagster-webserver --host 127.0.0.1 --port 3000")
    wait_for(lambda: passes(daemon_probe) and passes(web_probe), 180, every=2)
    for process in others:
        kill_tree(process)

    # No daemon, no database and no Redis: restarting the code server would fix none of it.
    postgres.stop()
    redis.client.shutdown(nosave=True)
    assert not passes(STATUS["command"])
    assert passes(code_probe)
    kill_tree(code)
    assert not passes(code_probe)
