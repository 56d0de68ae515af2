# ruff: noqa: E402
import gc
import gzip
import json
import os
import signal
import socket
import uuid
from contextlib import ExitStack, closing
from pathlib import Path

# Before gRPC loads: tests start programs while its threads run.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
# The imports make no garbage, and the collector would scan what they load many times over.
gc.disable()

import dagster as dg
import pytest
import sqlalchemy
from click.testing import CliRunner
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from crawl_pipeline.cli import main
from crawl_pipeline.features import Settings
from crawl_pipeline_tests.support import shortcuts
from crawl_pipeline_tests.support.http_servers import CorpusService, http_server, signing_key
from crawl_pipeline_tests.support.pubsub_client import google_emulator
from crawl_pipeline_tests.support.pubsub_server import PubSubServer
from crawl_pipeline_tests.support.redis_server import SharedRedis, redis_cluster

hypothesis_settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
hypothesis_settings.load_profile("seeded")


_STARTUP = str(Path(__file__).parent / "support" / "startup")
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [_STARTUP, os.environ.get("PYTHONPATH")]))

# These wait longest for the clock. They start first, so that the others run meanwhile.
_FIRST = ("test_production.py", "test_ui.py", "test_dev.py", "test_worker.py")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    def place(item):
        if item.path.name in _FIRST:
            return _FIRST.index(item.path.name)
        # A process is handed its next test in advance, and that one had better be short.
        return len(_FIRST) + 1 if item.path.parent.name == "e2e" else len(_FIRST)

    items.sort(key=place)
    for item in items:
        # The tests of such a file may share their servers, so one process runs them all.
        if item.path.parent.name == "e2e":
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


def pytest_collection_finish():
    # Otherwise the collector rescans Dagster and gRPC all through the run.
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()


@pytest.fixture(scope="session")
def history_engines():
    with pytest.MonkeyPatch.context() as monkeypatch:
        shortcuts.read_migrations_once(monkeypatch)
        shortcuts.check_each_rsa_key_once(monkeypatch)
        yield shortcuts.HistoryEngines(monkeypatch)


@pytest.fixture(autouse=True)
def _take_shortcuts(request, history_engines):
    # An open connection keeps side files on the disk, which a test of the history would see.
    history_engines.keeps_connections = not request.node.get_closest_marker("history")
    yield
    history_engines.close()


@pytest.fixture(autouse=True)
def env(monkeypatch, tmp_path):
    """An empty folder and no settings. Call it to set some; None unsets one."""

    def set_variables(**variables):
        for name, value in variables.items():
            if value is None:
                monkeypatch.delenv(name, raising=False)
            else:
                monkeypatch.setenv(name, str(value))

    monkeypatch.chdir(tmp_path)
    set_variables(**dict.fromkeys(Settings.names()))
    set_variables(
        DAGSTER_DISABLE_TELEMETRY="true",
        # Or each program that a test starts would compile the package again.
        PYTHONDONTWRITEBYTECODE=None,
        # No test trusts a public authority, and each HTTP client would load them all.
        SSL_CERT_FILE=None,
        SSL_CERT_DIR=tmp_path,
        no_proxy="127.0.0.1,localhost",
        # A Google client that strays fails on this, and never goes looking for credentials.
        GOOGLE_APPLICATION_CREDENTIALS=tmp_path / "no-credentials.json",
    )
    return set_variables


@pytest.fixture
def stack():
    with ExitStack() as exits:
        yield exits


@pytest.fixture(scope="session")
def shared_redis():
    with closing(SharedRedis()) as shared:
        yield shared


@pytest.fixture
def redis(shared_redis, env):
    server = shared_redis.emptied()
    env(REDIS_URL=server.url)
    return server


@pytest.fixture(scope="session")
def cluster_nodes():
    with redis_cluster() as nodes:
        yield nodes


@pytest.fixture
def cluster(cluster_nodes, env):
    for node in cluster_nodes:
        node.client.flushall()
    env(REDIS_URL=cluster_nodes[0].url, REDIS_CLUSTER="true")
    return cluster_nodes


@pytest.fixture
def pubsub(env):
    with PubSubServer() as server:
        env(PUBSUB_EMULATOR_HOST=server.address)
        yield server


@pytest.fixture(scope="session")
def emulator_address():
    with google_emulator() as address:
        yield address


# One test process runs them all, since the emulator is slow to start.
_EMULATOR = pytest.param("google emulator", marks=pytest.mark.xdist_group("emulator"))


@pytest.fixture(params=["test server", _EMULATOR])
def project(request, env):
    """A fresh project on each Pub/Sub that this machine has."""
    if request.param == "test server":
        request.getfixturevalue("pubsub")
    else:
        env(PUBSUB_EMULATOR_HOST=request.getfixturevalue("emulator_address"))
    env(PROJECT_ID=(name := f"p{uuid.uuid4().hex}"))
    return name


@pytest.fixture
def corpus(env):
    service = CorpusService()
    with http_server(service.respond) as address:
        jwk = json.dumps(signing_key().as_dict(private=True))
        env(CORPUS_API_ENDPOINT=f"http://{address}", CORPUS_API_JWK_JSON=jwk)
        yield service


@pytest.fixture
def statsd(env):
    """Call it to receive so many metrics."""
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        server.settimeout(30)
        env(STATSD_HOST="127.0.0.1", STATSD_PORT=server.getsockname()[1])
        yield lambda count: [server.recv(1_000).decode().strip() for _ in range(count)]


@pytest.fixture
def sentry(env):
    """The events that reach a stand-in for Sentry."""
    events = []

    def respond(headers, body):
        events.append(json.loads(gzip.decompress(body).splitlines()[2]))
        return 200, {}

    with http_server(respond) as address:
        env(SENTRY_DSN=f"http://key@{address}/1")
        yield events


@pytest.fixture
def rules(env):
    def write(text):
        Path("rules.toml").write_text(text)
        env(CADENCE_RULES_PATH="rules.toml")

    return write


@pytest.fixture(scope="session")
def history_in_memory():
    instance = dg.DagsterInstance.ephemeral()
    # Each command disposes of its instance when it ends.
    instance.dispose = lambda: None
    return instance


@pytest.fixture
def cli(request, monkeypatch):
    """The command, in this process. Unless the test is about it, its history stays in memory."""
    if "instance" not in request.fixturenames and not request.node.get_closest_marker("history"):
        history = request.getfixturevalue("history_in_memory")
        # Tests share a Redis too, so an earlier test's copy would be restored into it.
        with history.run_storage.connect() as connection:
            connection.execute(sqlalchemy.text("DELETE FROM kvs"))
        monkeypatch.setattr(
            "crawl_pipeline.orchestration.instance.home.open_instance_with_room", lambda _: history
        )
    handler = signal.getsignal(signal.SIGTERM)
    yield lambda *arguments: CliRunner().invoke(main, arguments, catch_exceptions=False)
    signal.signal(signal.SIGTERM, handler)
