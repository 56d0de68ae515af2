"""What can be checked of deploy/ without a container engine."""

import re
import subprocess
import tomllib
from pathlib import Path

import yaml

from crawl_pipeline import run_tick
from crawl_pipeline.features import Settings
from crawl_pipeline.settings import load
from crawl_pipeline_tests.support.samples import PROJECT_ROOT, page


def read(name):
    return (PROJECT_ROOT / name).read_text()


LOCAL = yaml.safe_load(read("dagster.yaml"))
SERVICES = yaml.safe_load(read("deploy/compose.yaml"))["services"]
HELM = yaml.safe_load(read("deploy/helm-values.yaml"))
(CODE,) = HELM["dagster-user-deployments"]["deployments"]
POD_VARIABLES = {variable["name"]: variable["value"] for variable in CODE["env"]}
UI_POLICY, CODE_POLICY, STATUS_JOB = (manifest["spec"] for manifest in HELM["extraManifests"])
(STATUS,) = STATUS_JOB["jobTemplate"]["spec"]["template"]["spec"]["containers"]
MANUAL = read("docs/deployment.md")


def test_every_instance_has_the_same_limits():
    deployed = yaml.safe_load(read("deploy/dagster.yaml"))
    assert deployed == LOCAL | {"storage": deployed["storage"]}
    daemon = HELM["dagsterDaemon"]
    limits = daemon["runCoordinator"]["config"]["queuedRunCoordinator"]["tagConcurrencyLimits"]
    assert limits == LOCAL["concurrency"]["runs"]["tag_concurrency_limits"]
    # The chart would write a second run_monitoring of its own.
    assert not daemon["runMonitoring"]["enabled"]
    assert HELM["additionalInstanceConfig"] == {"run_monitoring": LOCAL["run_monitoring"]}
    assert HELM["telemetry"] == LOCAL["telemetry"]
    days = {name: kept["purge_after_days"] for name, kept in LOCAL["retention"].items()}
    assert HELM["retention"]["schedule"] == {"purgeAfterDays": days["schedule"]}
    by_status = dict.fromkeys(("failure", "skipped", "started", "success"), days["sensor"])
    assert HELM["retention"]["sensor"] == {"purgeAfterDays": by_status}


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
    assert not load(Settings, SERVICES["code"]["environment"]).queue.uses_outbox
    variables = POD_VARIABLES | {"REDIS_URL": "redis://from-a-secret"}
    assert load(Settings, variables).queue.topic("pages").endswith("/prod-crawl-article-discovery")


def test_the_image_copies_what_exists_and_does_not_run_as_root():
    dockerfile = read("deploy/Dockerfile")
    copied = " ".join(re.findall(r"^COPY (?!--)(.*) \S+$", dockerfile, re.M)).split()
    assert set(copied) == set(re.findall(r"^!(.*)", read(".dockerignore"), re.M))
    assert all(Path(PROJECT_ROOT, name).exists() for name in copied)
    assert re.findall(r"^USER (.*)", dockerfile, re.M) == ["10001"]


def test_the_image_has_every_extra_of_the_product():
    extras = tomllib.loads(read("pyproject.toml"))["project"]["optional-dependencies"]
    (installed,) = re.findall(r"'\.\[(.*)\]'", read("deploy/Dockerfile"))
    assert set(installed.split(",")) == extras.keys() - {"dev", "e2e"}


def test_the_pod_is_told_of_the_database_that_the_chart_uses():
    database = HELM["postgresql"]
    needed = set(re.findall(r"env: (\w+)", read("deploy/dagster.yaml"))) - {"DAGSTER_PG_PASSWORD"}
    assert {name: POD_VARIABLES[name] for name in needed} == {
        "DAGSTER_PG_HOST": database["postgresqlHost"],
        "DAGSTER_PG_PORT": str(database["service"]["port"]),
        "DAGSTER_PG_DB": database["postgresqlDatabase"],
        "DAGSTER_PG_USER": database["postgresqlUsername"],
    }


def test_every_pod_runs_our_image_on_ports_that_need_no_root():
    image, web = CODE["image"], HELM["dagsterWebserver"]
    assert HELM["dagsterDaemon"]["image"] == web["image"] == image
    assert STATUS["image"] == f"{image['repository']}:{image['tag']}"
    assert web["readinessProbe"]["httpGet"]["port"] == web["service"]["port"] > 1024
    (chart,) = re.findall(r"--version (\S+)", MANUAL)
    assert f"dagster=={chart}" in read("constraints.txt").splitlines()


def test_the_code_server_has_a_google_identity_and_nobody_has_rights_in_the_cluster():
    subchart = HELM["dagster-user-deployments"]
    assert (HELM["rbacEnabled"], subchart["rbacEnabled"]) == (False, False)
    account = subchart["serviceAccount"]
    assert account["annotations"]["iam.gke.io/gcp-service-account"] in MANUAL
    assert f"[default/{account['name']}]" in MANUAL


def test_only_this_releases_daemon_and_web_server_reach_the_code_server_and_no_pod_the_ui():
    release = "{{ .Release.Name }}"
    assert all(each["metadata"]["name"].startswith(release) for each in HELM["extraManifests"])

    def pods(component):
        return {"matchLabels": {"app.kubernetes.io/instance": release, "component": component}}

    assert {"podSelector": pods("dagster-webserver"), "policyTypes": ["Ingress"]} == UI_POLICY
    assert CODE_POLICY["podSelector"] == pods("user-deployments")
    (allowed,) = CODE_POLICY["ingress"]
    assert allowed == {
        "from": [{"podSelector": pods(f"dagster-{part}")} for part in ("webserver", "daemon")],
        "ports": [{"protocol": "TCP", "port": CODE["port"]}],
    }


def test_both_layouts_mount_a_rules_file_that_changes_nothing():
    code = SERVICES["code"]
    assert f"./rules.toml:{code['environment']['CADENCE_RULES_PATH']}:ro" in code["volumes"]
    assert (
        POD_VARIABLES["CADENCE_RULES_PATH"] == f"{CODE['volumeMounts'][0]['mountPath']}/rules.toml"
    )
    assert "--from-file=deploy/rules.toml" in MANUAL
    settings = {"CADENCE_RULES_PATH": PROJECT_ROOT / "deploy/rules.toml"}
    assert [run_tick({"pages": [page()]}, settings=settings).pages for _ in "12"] == [1, 0]


def test_the_crawls_health_is_checked_where_nothing_restarts_or_waits_for_it():
    assert all("healthcheck" in service for service in SERVICES.values())
    assert SERVICES["status"]["healthcheck"]["test"][1:] == STATUS["command"]
    assert STATUS["command"] == ["crawl-pipeline", "status"]
    assert not any("status" in service.get("depends_on", ()) for service in SERVICES.values())
    for key in ("environment", "volumes"):
        assert SERVICES["status"][key] == SERVICES["code"][key]
    assert (STATUS["env"], STATUS["volumeMounts"]) == (CODE["env"], CODE["volumeMounts"])
    answers = ["dagster", "api", "grpc-health-check", "--port", str(CODE["port"])]
    assert SERVICES["code"]["healthcheck"]["test"][1:] == answers
    assert CODE["livenessProbe"]["exec"]["command"] == answers
    assert "exec" not in CODE["readinessProbe"]


def test_the_manuals_commands_give_each_topic_subscriptions_of_its_own_that_never_expire():
    (script,) = re.findall(r"## Topics.*?```sh(.*?)```", read("docs/services.md"), re.S)
    printed = subprocess.check_output(
        ["sh", "-ec", f'gcloud() {{ echo "$@"; }}{script}'], text=True
    )
    created = re.findall(r"subscriptions create (\S+) --topic=(\S+) (.*)", printed)
    settings = load(Settings, POD_VARIABLES | {"REDIS_URL": "redis://from-a-secret"})
    topics = [settings.queue.topic(kind).rpartition("/")[2] for kind in ("pages", "live_articles")]
    assert {topic for _, topic, _ in created} == {t + end for t in topics for end in ("", "-dead")}
    # The existing workers read a subscription with its topic's own name.
    assert [name for name, _, _ in created] == [topic for _, topic, _ in created]
    assert len(created) == 4
    assert all("--expiration-period=never" in flags for _, _, flags in created)
