"""A real PostgreSQL on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from crawl_pipeline_tests.support.processes import free_port, require, wait_for


class Postgres:
    def __init__(self, folder):
        # Debian keeps the server's programs off the PATH.
        folders = [*map(str, Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]]
        initdb = require(
            "initdb", how="`apt-get install postgresql`", search=os.pathsep.join(folders)
        )
        self._bin, self._data, self.port = Path(initdb).parent, Path(folder, "data"), free_port()
        # PostgreSQL refuses to run as root.
        self._options = {"cwd": folder, "user": "nobody" if os.geteuid() == 0 else None}
        Path(folder, "password").write_text("hunter2")
        if self._options["user"]:
            shutil.chown(folder, self._options["user"])
        login = ["-U", "dagster", "--pwfile", "password", "-A", "scram-sha-256"]
        subprocess.run(
            [initdb, "-D", self._data, "-E", "UTF8", *login], check=True, **self._options
        )

    def start(self):
        address = ["-h", "127.0.0.1", "-p", str(self.port)]
        command = [self._bin / "postgres", "-D", self._data, "-k", "", *address]
        self._process = subprocess.Popen(command, **self._options)
        wait_for(lambda: subprocess.call([self._bin / "pg_isready", "-q", *address]) == 0)

    def stop(self):
        self._process.send_signal(signal.SIGINT)
        self._process.wait(60)


@contextmanager
def postgres_server():
    with tempfile.TemporaryDirectory() as folder:
        server = Postgres(folder)
        server.start()
        try:
            yield server
        finally:
            server.stop()
