"""How each indexer is started on an empty database, and how its work is checked afterwards."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from bench.history import History
from bench.measure import Command, RunError
from bench.postgres import Database
from indexer.store.conda import cache_dir, install
from tests.harness import free_port
from tests.scripted.config import write_config

BENCH = Path(__file__).parent
ENVIO_VERSION = json.loads((BENCH / "envio" / "package.json").read_text())["dependencies"]["envio"]


@dataclass(frozen=True)
class Job:
    history: History | None
    rpc_url: str
    database: Database
    folder: Path  # Empty, for the contender's own files.

    @property
    def blocks(self) -> tuple[str, str]:
        return str(self.history.first_block), str(self.history.last_block)


class Contender(NamedTuple):
    title: str
    command: Callable[[Job], Command]
    check: Callable[[Job], None]
    max_logs: int | None = None  # For one that would take too long on more.


def countroom(job: Job, *arguments: str) -> list[str | Path]:
    return [Path(sysconfig.get_path("scripts"), "countroom"), "--config", job.folder / "countroom.toml", *arguments]


def _sync(job: Job) -> Command:
    start_block = job.history.first_block
    write_config(
        job.folder / "countroom.toml", job.history.chain(), job.rpc_url, job.database.url, start_block=start_block
    )
    return Command(countroom(job, "sync"), job.folder)


def _check_verdicts(job: Job) -> None:
    def ask(command: str) -> Any:
        answer = subprocess.run(countroom(job, command, "--json"), capture_output=True, text=True, check=False)
        if answer.returncode:
            raise RunError(f"`countroom {command}` failed:\n{answer.stderr}")
        return json.loads(answer.stdout)

    expected, status = job.history.expected, ask("status")
    _require("bets", {name: status["bets"][name] for name in expected.bets}, expected.bets)
    _require("rounds", status["rounds"], expected.rounds)
    if expected.checks:
        _require("checks", status["checks"], expected.checks)
    planted = {(tx_hash, kind) for tx_hash, kinds in expected.findings.items() for kind in kinds}
    found = {(finding["tx_hash"], finding["kind"]) for finding in ask("findings")}
    _require("missed or false findings", sorted(planted ^ found)[:5], [])


@cache
def envio_project() -> Path:
    project = cache_dir() / "bench" / f"envio-{ENVIO_VERSION}"
    shutil.copytree(BENCH / "envio", project, dirs_exist_ok=True)
    return project


def _envio(job: Job) -> Command:
    return start_envio(job, envio_project())


def start_envio(job: Job, project: Path, end_block: int | None = None) -> Command:
    """Installs Envio in the project's folder, if it is not there yet."""
    node = install("nodejs", 22) / "node"
    environment = {
        "PATH": f"{node.parent}{os.pathsep}{os.environ['PATH']}",
        "ENVIO_RPC_URL": job.rpc_url,
        "ENVIO_END_BLOCK": str(end_block) if end_block else job.blocks[1],
        "ENVIO_PG_HOST": "127.0.0.1",
        "ENVIO_PG_PORT": str(job.database.port),
        "ENVIO_PG_USER": "postgres",
        "ENVIO_PG_PASSWORD": job.database.password,
        "ENVIO_PG_DATABASE": job.database.name,
        "ENVIO_INDEXER_PORT": str(free_port()),
        "ENVIO_HASURA": "false",
        # Its terminal UI calls home.
        "ENVIO_TUI": "false",
        "ENVIO_APP": job.rpc_url,
    }
    envio: list[str | Path] = [node, "-r", "./loopback.cjs", "node_modules/envio/bin.mjs"]
    if not (project / ".installed").exists():
        print(f"Fetching Envio {ENVIO_VERSION} from npm, once.", file=sys.stderr)
        for step in ["npm", "install", "--no-audit", "--no-fund"], [*envio, "codegen"]:
            subprocess.run(step, cwd=project, env=os.environ | environment, stdout=sys.stderr, check=True)
        (project / ".installed").touch()
    return Command([*envio, "start"], project, environment)


def _script(module: str, job: Job, *arguments: str) -> Command:
    return Command([sys.executable, "-m", module, job.rpc_url, job.database.url, *job.blocks, *arguments], BENCH.parent)


def _plain(job: Job) -> Command:
    contracts = job.history.chain().contracts.values()
    return _script("bench.plain", job, *(f"{each.kind}={each.address}" for each in contracts if each.kind))


def a_row_for_each_log(table_pattern: str) -> Callable[[Job], None]:
    return lambda job: _require("rows", job.database.count_rows(table_pattern), len(job.history))


def _require(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise RunError(f"{what}: {actual}, where {expected} was expected")


CONTENDERS = {
    "envio": Contender(f"Envio HyperIndex {ENVIO_VERSION}", _envio, a_row_for_each_log("%GameC%")),
    "countroom": Contender("countroom sync", _sync, _check_verdicts),
    "web3": Contender("web3.py with SQLAlchemy", _plain, a_row_for_each_log("%GameC%"), max_logs=100_000),
    "floor": Contender("Floor: fetch and COPY", lambda job: _script("bench.floor", job), a_row_for_each_log("logs")),
}
