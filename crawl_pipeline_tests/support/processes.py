"""Starting, awaiting and ending the processes that a test owns."""

import itertools
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

CLI = [sys.executable, "-m", "crawl_pipeline"]


def require(*names, how, search=None):
    """Find a program. CI sets TESTS_MUST_NOT_SKIP, so that a missing one fails there."""
    for name in names:
        if path := shutil.which(name, path=search):
            return path
    reason = f"{' or '.join(names)} is not installed. To run this test: {how}"
    return pytest.fail(reason) if os.environ.get("TESTS_MUST_NOT_SKIP") else pytest.skip(reason)


def _own_ports():
    """Yield this process's ports, round and round. It claims their range by holding the first.

    They lie below those that the system hands to clients, so that none is taken before its server
    binds it. A cluster node also uses its port plus 10,000.
    """
    for first in range(11_000, 21_000, _PORTS_EACH):
        with suppress(OSError), socket.create_server(("127.0.0.1", first)):
            yield from itertools.cycle(range(first + 1, first + _PORTS_EACH))


_PORTS_EACH = 250
_PORTS = _own_ports()


def free_port():
    for port in itertools.islice(_PORTS, _PORTS_EACH):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            socket.create_server(("127.0.0.1", port + 10_000)).close()
            return port
    raise AssertionError("no free port")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, seconds=60, every=0.05):
    give_up_at = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up_at, f"waited {seconds} s in vain"
        time.sleep(every)
    return result


def kill_tree(process):
    if process.poll() is None:
        for each in [process, *psutil.Process(process.pid).children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


@contextmanager
def running(command, **options):
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            kill_tree(process)


def started_cli(*arguments):
    return running([*CLI, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def run_cli(*arguments):
    return subprocess.run([*CLI, *arguments], capture_output=True, text=True, timeout=120)
