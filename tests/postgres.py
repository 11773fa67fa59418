"""A throw-away PostgreSQL server on a Unix socket. Needs root, and Debian's `postgresql`."""

import itertools
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg


class Postgres:
    def __init__(self, folder):
        self.folder = folder
        self._numbers = itertools.count()

    def run(self, program, *arguments):
        path = max(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"))
        command = [path, "-D", self.folder / "data", *arguments]
        subprocess.run(command, user="postgres", cwd="/", check=True, stdout=subprocess.DEVNULL)

    def start(self):
        self.run("pg_ctl", "-l", self.folder / "log", "-o", f"-k {self.folder} -c listen_addresses=", "start")

    def crash(self):
        self.run("pg_ctl", "-m", "immediate", "stop")

    def new_database(self):
        """Its URL."""
        name = f"test{next(self._numbers)}"
        with psycopg.connect(host=str(self.folder), user="postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgresql://postgres@/{name}?host={self.folder}"


@contextmanager
def postgres_server(within=None):
    with tempfile.TemporaryDirectory(prefix="postgres-", dir=within) as folder:
        shutil.chown(folder, "postgres")
        server = Postgres(Path(folder))
        server.run("initdb", "--auth=trust", "--no-sync", "--encoding=UTF8")
        server.start()
        try:
            yield server
        finally:
            server.crash()
