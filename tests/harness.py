"""Runs countroom as a user does."""

import io
import json
import secrets
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from pathlib import Path

import psycopg

from countroom.__main__ import execute
from tests.scripted.config import write_config

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
SHARED_DATA = ROOT.parent / "shared" / "data"
COMMAND = [sys.executable, "-m", "countroom"]
OPS_TOKEN, READ_TOKEN = "the-ops-token", "the-read-token"


@dataclass
class Result:
    status: int
    out: str
    err: str


def run(*arguments):
    """In this process, which saves the imports. A crash fails the test with its traceback."""
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        status = execute([str(argument) for argument in arguments])
    return Result(status, out.getvalue(), err.getvalue())


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return value


def free_port():
    """Below the ports that the system hands out, or another test's server could be given it before it is used."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", 10_000 + secrets.randbelow(20_000)))
            return probe.getsockname()[1]


class Project:
    """A folder with a countroom.toml, and its database."""

    def __init__(self, folder, database_url):
        folder.mkdir()
        self.folder, self.database_url = folder, database_url
        self.config = folder / "countroom.toml"
        self._daemons = []

    def follow(self, chain, *nodes, **options):
        """Writes the configuration for a scripted chain."""
        write_config(self.config, chain, [node.url for node in nodes], self.database_url, **options)
        return self

    def append(self, toml):
        self.config.write_text(f"{self.config.read_text()}\n{toml}\n")

    def edit(self, old, new):
        assert old in self.config.read_text()
        self.config.write_text(self.config.read_text().replace(old, new, 1))

    def run(self, *arguments):
        return run("--config", self.config, *arguments)

    def json(self, *arguments):
        result = self.run(*arguments, "--json")
        assert result.status == 0, result.err
        return json.loads(result.out)

    def sql(self, query, parameters=None):
        with psycopg.connect(self.database_url, autocommit=True) as connection:
            cursor = connection.execute(query, parameters)
            return cursor.fetchall() if cursor.description else None

    def start(self, command="run", server=""):
        """`server` holds further keys of [server]."""
        self._daemons.append(Daemon(self, command, server))
        return self._daemons[-1]

    def stop_daemons(self):
        for daemon in self._daemons:
            daemon.kill()


@dataclass
class Response:
    status: int
    headers: dict
    text: str

    def json(self):
        return json.loads(self.text)


class Daemon:
    """`run` or `serve` in its own process, on its own port, with a copy of the project's configuration."""

    def __init__(self, project, command, server):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.config, self._log = project.folder / f"{port}.toml", project.folder / f"{port}.log"
        tokens = f'ops_token = "{OPS_TOKEN}"\nread_token = "{READ_TOKEN}"'
        self.config.write_text(
            f'{project.config.read_text()}\n[server]\nlisten = "127.0.0.1:{port}"\n{tokens}\n{server}\n'
        )
        with self._log.open("w") as log:
            self.process = subprocess.Popen([*COMMAND, "--config", self.config, command], stdout=log, stderr=log)
        wait_for(lambda: '"serving"' in self.log or self.process.poll() is not None)

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path, token=OPS_TOKEN, body=None):
        """With a body, it is a POST."""
        headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(path if "://" in path else self.url + path, data, headers)
        try:
            response = urllib.request.urlopen(request, timeout=30)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return Response(response.status, response.headers, response.read().decode())

    def wait_for_block(self, number):
        wait_for(lambda: (self.get("/api/v1/status").json().get("chains") or [{}])[0].get("indexed_block") == number)

    def stop(self):
        self.process.terminate()
        return self.process.wait(15)

    def kill(self):
        self.process.kill()
        self.process.wait()
