"""A throw-away MariaDB server on a Unix socket. Needs root, and Debian's `mariadb-server`."""

import itertools
import subprocess
import tempfile
from contextlib import contextmanager

from tests.harness import eventually


class MariaDB:
    def __init__(self, socket):
        self.socket = socket
        self._numbers = itertools.count()

    def run(self, sql, database="mysql", check=True):
        command = ["mariadb", "--no-defaults", "--user=root", "--socket", self.socket, database]
        return subprocess.run(command, input=sql, check=check, capture_output=not check).returncode

    def url(self, database, user="root"):
        return f"mysql://{user}@/{database}?unix_socket={self.socket}"

    def new_database(self):
        """Its URL."""
        name = f"test{next(self._numbers)}"
        self.run(f"CREATE DATABASE {name}".encode())
        return self.url(name)


@contextmanager
def mariadb_server():
    with tempfile.TemporaryDirectory(prefix="mariadb-") as folder:
        common = ["--no-defaults", "--user=root", f"--datadir={folder}/data", f"--tmpdir={folder}"]
        install = [
            "mariadb-install-db",
            *common,
            "--auth-root-authentication-method=normal",
            "--skip-test-db",
        ]
        subprocess.run(install, check=True, capture_output=True)
        server = MariaDB(f"{folder}/socket")
        command = ["/usr/sbin/mariadbd", *common, "--skip-networking", f"--socket={server.socket}"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            try:
                eventually(lambda: server.run(b"SELECT 1", check=False) == 0)
                yield server
            finally:
                process.kill()
