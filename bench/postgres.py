"""A throwaway Postgres with default settings, on loopback TCP since not every contender can use a socket file."""

import os
import secrets
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg

from indexer.store.conda import cache_dir, install
from tests.harness import free_port

MAJOR_VERSION = 17


@dataclass(frozen=True)
class Database:
    port: int
    password: str
    name: str = "postgres"

    @property
    def url(self) -> str:
        return f"postgresql://postgres:{self.password}@127.0.0.1:{self.port}/{self.name}"

    def count_rows(self, table_pattern: str) -> int:
        """In all the tables whose names are LIKE the pattern."""
        with psycopg.connect(self.url) as connection:
            listing = "SELECT relid::regclass::text FROM pg_stat_user_tables WHERE relname LIKE %s"
            tables = connection.execute(listing, [table_pattern]).fetchall()
            return sum(row[0] for [table] in tables for row in connection.execute(f"SELECT count(*) FROM {table}"))

    @contextmanager
    def fresh(self) -> Iterator["Database"]:
        """An empty database, on a server that has nothing left to write from the run before."""
        name = f"bench_{secrets.token_hex(4)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
            connection.execute("CHECKPOINT")
            try:
                yield Database(self.port, self.password, name)
            finally:
                connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def postgres() -> Iterator[Database]:
    programs = install("postgresql", MAJOR_VERSION)
    not_root = ["unshare", "-U", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    database = Database(free_port(), secrets.token_hex(16))
    # Not in the system's temporary folder, which may be in memory and make commits free.
    with TemporaryDirectory(prefix="bench-postgres-", dir=cache_dir()) as name:
        data, password_file, log_file = (Path(name, part) for part in ("data", "password", "log"))
        password_file.write_text(database.password)
        options = ["-U", "postgres", "-A", "scram-sha-256", f"--pwfile={password_file}", "-E", "UTF8", "--no-locale"]
        subprocess.run([*not_root, str(programs / "initdb"), *options, data], check=True, stdout=subprocess.DEVNULL)
        address = ["-h", "127.0.0.1", "-p", str(database.port), "-k", ""]
        command = [*not_root, str(programs / "postgres"), "-D", str(data), *address]
        with log_file.open("w") as log, subprocess.Popen(command, stderr=log) as server:
            try:
                while not _answers(database):
                    if server.poll() is not None:
                        raise RuntimeError(f"Postgres did not start:\n{log_file.read_text()}")
                    time.sleep(0.05)
                yield database
            finally:
                server.send_signal(signal.SIGINT)


def _answers(database: Database) -> bool:
    with suppress(psycopg.OperationalError), psycopg.connect(database.url):
        return True
    return False
