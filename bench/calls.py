"""Counts the calls that a bet costs, for a rule file that reads getters, with Chainlink's draws and a vault."""

import argparse
import subprocess
import sysconfig
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from bench.history import FIRST_BLOCK
from bench.postgres import Database, postgres
from tests.harness import Project, free_port, wait_for
from tests.scripted.chain import Chain
from tests.scripted.rated_dice import RatedDice
from tests.scripted.socket_server import SocketServer
from tests.scripted.tracing import TracingNode

_BETS_PER_CHANGE = 1_000


class Case(NamedTuple):
    title: str
    in_coin: bool
    families: tuple[str, ...] = ()


CASES = [
    Case("A token", in_coin=False),
    Case("The coin, with `trace_filter`", True, ("trace",)),
    Case("The coin, with `debug_traceTransaction`", True, ("debug",)),
    Case("The coin, by balances", in_coin=True),
]


@contextmanager
def _project(server: Database) -> Iterator[Project]:
    with server.fresh() as database, TemporaryDirectory() as folder:
        project = Project(Path(folder, "project"), database.url)
        RatedDice.write_rule(project.folder)
        yield project


def _verified(project: Project) -> int:
    return project.sql("SELECT count(*) FROM bets WHERE status = 'verified'")[0][0]


def _history(case: Case, bets: int, server: Database) -> Counter[str]:
    chain = Chain(head=FIRST_BLOCK, finality_depth=100)
    dice = RatedDice(chain, in_coin=case.in_coin)
    for played in range(0, bets, _BETS_PER_CHANGE):
        dice.set("edgeBps", 100 + played // _BETS_PER_CHANGE)
        dice.play(min(_BETS_PER_CHANGE, bets - played))
    chain.mine(200)
    with _project(server) as project, TracingNode(chain, families=case.families, max_results=10_000) as node:
        project.follow(chain, node).json("sync")
        if _verified(project) != bets:
            raise RuntimeError(f"{case.title}: {project.json('status')['unchecked']}")
        return node.calls


def _head(command: str, bets: int, server: Database) -> Counter[str]:
    """With a socket, so that no poll is counted. Each bet's two logs come in a step of their own."""
    chain = Chain(head=FIRST_BLOCK, finality_depth=32, block_seconds=0, genesis_time=int(time.time()))
    chain.blocks.live = True
    dice = RatedDice(chain)
    with _project(server) as project, TracingNode(chain) as node, SocketServer(chain) as socket:
        project.follow(chain, node, ws=socket.url).append(f'[server]\nlisten = "127.0.0.1:{free_port()}"')
        subprocess.run([command, "--config", project.config, "sync"], capture_output=True, check=True)

        def wait() -> None:
            wait_for(lambda: project.sql("SELECT max(block_number) FROM logs") == [(last_log,)])

        with subprocess.Popen([command, "--config", project.config, "run"], stderr=subprocess.DEVNULL) as daemon:
            try:
                for number in range(-bets, bets):  # The first half warms up.
                    if number == 0:
                        node.calls.clear()
                        socket.pushes = 0
                    bet, last_log = dice.place(), chain.head
                    wait()
                    chain.mine(3)
                    last_log = dice.settle(bet).block_number
                    wait()
                    chain.mine(20)
            finally:
                daemon.kill()
        return node.calls + Counter({"pushes": socket.pushes})


def _row(title: str, calls: Counter[str], bets: int) -> str:
    most = ", ".join(f"{method} {count / bets:.3f}" for method, count in calls.most_common(6))
    return f"| {title} | {calls.total() / bets:.2f} | {most} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.calls", description=__doc__)
    parser.add_argument("--bets", type=int, default=10_000, help="of each history; 0 leaves them out")
    parser.add_argument("--head-bets", type=int, default=20, help="that are counted at the head")
    parser.add_argument(
        "--command",
        default=Path(sysconfig.get_path("scripts"), "countroom"),
        help="that follows the head, such as another release's",
    )
    options = parser.parse_args()
    print("| Bets in | Calls a bet | Most called |\n| --- | ---: | --- |")
    with postgres() as server:
        for case in CASES if options.bets else ():
            print(_row(case.title, _history(case, options.bets, server), options.bets), flush=True)
        if count := options.head_bets:
            print(_row("A token, at the head", _head(options.command, count, server), count))


if __name__ == "__main__":
    main()
