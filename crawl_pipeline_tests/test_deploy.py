"""What can be checked of deploy/ without a container engine."""

import re
from pathlib import Path

import yaml

from crawl_pipeline.settings import Settings, load
from crawl_pipeline_tests.support.samples import PROJECT_ROOT


def read(name):
    return (PROJECT_ROOT / name).read_text()


LOCAL = yaml.safe_load(read("dagster.yaml"))
SERVICES = yaml.safe_load(read("deploy/compose.yaml"))["services"]
HELM = yaml.safe_load(read("deploy/helm-values.yaml"))


def test_every_instance_has_the_same_limits():
    deployed = yaml.safe_load(read("deploy/dagster.yaml"))
    assert deployed == LOCAL | {"storage": deployed["storage"]}
    daemon = HELM["dagsterDaemon"]
    limits = daemon["runCoordinator"]["config"]["queuedRunCoordinator"]["tagConcurrencyLimits"]
    assert limits == LOCAL["concurrency"]["runs"]["tag_concurrency_limits"]
    assert daemon["runMonitoring"]["enabled"]
    assert HELM["telemetry"] == LOCAL["telemetry"]


def test_nothing_is_published_beyond_loopback():
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert {port.partition(":")[0] for port in ports} == {"127.0.0.1"}
    assert not HELM["ingress"]["enabled"]
    assert HELM["dagsterWebserver"]["service"]["type"] == "ClusterIP"


def test_the_services_get_whole_settings():
    needed = set(
        re.findall(r"env: (\w+)", read("deploy/dagster.yaml") + read("deploy/workspace.yaml"))
    )
    for name in ("code", "daemon", "webserver"):
        assert needed <= set(SERVICES[name]["environment"])
    assert not load(Settings, SERVICES["code"]["environment"]).uses_outbox
    (code,) = HELM["dagster-user-deployments"]["deployments"]
    variables = {v["name"]: v["value"] for v in code["env"]} | {
        "REDIS_URL": "redis://from-a-secret"
    }
    assert load(Settings, variables).topic("pages").endswith("/prod-crawl-article-discovery")


def test_the_image_copies_what_exists_and_does_not_run_as_root():
    dockerfile = read("deploy/Dockerfile")
    copied = " ".join(re.findall(r"^COPY (?!--)(.*) \S+$", dockerfile, re.M)).split()
    assert set(copied) == set(re.findall(r"^!(.*)", read(".dockerignore"), re.M))
    assert all(Path(PROJECT_ROOT, name).exists() for name in copied)
    assert re.findall(r"^USER (.*)", dockerfile, re.M) == ["10001"]
