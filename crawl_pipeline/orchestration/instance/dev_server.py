"""Running `dagster dev` as a child process. All its processes stop when the parent ends."""

import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import as_file, files

from crawl_pipeline.features import Settings
from crawl_pipeline.orchestration.instance.home import dagster_home
from crawl_pipeline.settings import as_environment
from crawl_pipeline.support.errors import ServiceError

# The UI has no login.
HOST = "127.0.0.1"

_STOP_SECONDS = 20.0
_POLL_SECONDS = 0.2


def serve(settings: Settings, port: int, on_ready: Callable[[], None]) -> None:
    """Serve until a KeyboardInterrupt, which is passed on once every process has ended."""
    home = dagster_home(settings.history)
    # Dagster loads its folder's .env over the shell's variables, so it gets a folder with none.
    folder = home / "dev"
    folder.mkdir(exist_ok=True)
    environment = as_environment(settings) | {
        "DAGSTER_HOME": str(home),
        "DAGSTER_DISABLE_TELEMETRY": "true",
    }
    with as_file(files("crawl_pipeline.orchestration") / "workspace.yaml") as workspace:
        options = ["-w", str(workspace), "--host", HOST, "--port", str(port), "--log-level=warning"]
        # In its own session, it gets each Ctrl-C only once, and we can signal all its children.
        child = subprocess.Popen(
            [sys.executable, "-m", __name__, "dev", *options],
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        try:
            is_ready = False
            while child.poll() is None:
                if not is_ready and _is_listening(port):
                    is_ready = True
                    on_ready()
                time.sleep(_POLL_SECONDS)
            raise ServiceError("Dagster stopped by itself. Its log above says why.")
        finally:
            _stop(child)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((HOST, port)) == 0


def _stop(child: "subprocess.Popen[bytes]") -> None:
    """Ask Dagster to stop, then send its group SIGTERM and SIGKILL. A second Ctrl-C kills now."""
    assert child.stdin is not None
    with suppress(ProcessLookupError, PermissionError):
        try:
            child.stdin.close()
            with suppress(subprocess.TimeoutExpired):
                child.wait(_STOP_SECONDS)
            os.killpg(child.pid, signal.SIGTERM)
            give_up_at = time.monotonic() + _STOP_SECONDS
            while time.monotonic() < give_up_at:
                child.poll()
                os.killpg(child.pid, 0)
                time.sleep(_POLL_SECONDS)
        finally:
            os.killpg(child.pid, signal.SIGKILL)


def _run_dagster_until_stdin_closes() -> None:
    """The pipe closes when the parent asks us to stop, and also when it is killed."""

    def wait_for_stdin() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=wait_for_stdin, daemon=True).start()
    warnings.filterwarnings("ignore", message=".*dg dev.*")
    runpy.run_module("dagster", run_name="__main__")


if __name__ == "__main__":
    _run_dagster_until_stdin_closes()
