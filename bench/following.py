"""Counts the calls with which each indexer follows a chain on which nobody bets, and then times countroom's pages.

All run at once, in real time, each against a node of its own.
"""

import argparse
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import NamedTuple

from bench.contenders import CONTENDERS, Job, countroom, envio_project, start_envio
from bench.history import BLAST, FIRST_BLOCK
from bench.measure import Command, environment_of, hardware
from bench.postgres import Database, postgres
from tests.harness import free_port
from tests.on_call import Inbox
from tests.scripted.abi import address_of
from tests.scripted.chain import Chain
from tests.scripted.config import write_config
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.socket_server import SocketServer
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import Flipper, LaserBlast, Quantum

_WARM_UP_SECONDS = 30
_FAULTS = "outcome", "multiplier", "fee_total", "fee_split"
"""Each opens an incident of its own, and so pages at once."""


class Case(NamedTuple):
    title: str
    block_seconds: float
    pools: int = 0
    has_socket: bool = False
    requests_per_day: int | None = None


def _cases() -> list[Case]:
    envio = CONTENDERS["envio"].title
    return [
        *(Case(title, seconds) for seconds in (2, 0.25) for title in (envio, "countroom, polling")),
        *(Case("countroom, `ws`", seconds, has_socket=True) for seconds in (2, 0.25)),
        Case("countroom, polling", 0.25, pools=3),
        Case("countroom, `ws`", 0.25, pools=3, has_socket=True),
        Case("countroom, `requests_per_day = 10000`", 0.25, requests_per_day=10_000),
    ]


def _mine(chain: Chain, seconds: float, stop: Event) -> None:
    while not stop.wait(seconds):
        chain.mine()


def _page_seconds(yolo: Yolo, inbox: Inbox) -> list[float]:
    """From each faulty settlement's block to its webhook. A pool is robbed just before, to keep the audits busy."""
    seconds, random = [], Random(0)
    for game in Flipper, Quantum, LaserBlast:
        for fault in _FAULTS:
            for pool in list(yolo.pools.values())[:1]:
                pool.steal(10**15)
            time.sleep(random.uniform(0.5, 1.5))
            told = len(inbox.attempts["hook"])
            tx_hash = yolo.settle(yolo.place(game.random(random), currency=yolo.currencies[0]), None, fault).tx_hash
            start = time.monotonic()
            while not any(tx_hash in each.text for each in inbox.attempts["hook"][told:]):
                time.sleep(0.005)
            seconds.append(time.monotonic() - start)
    return seconds


def _run(case: Case, server: Database, options: argparse.Namespace) -> str:
    chain = Chain(BLAST, head=FIRST_BLOCK, finality_depth=32, block_seconds=0, genesis_time=int(time.time()))
    chain.blocks.live = True
    pools = [Pool(chain, chain.deploy_token(f"T{number}")) for number in range(case.pools)]
    for pool in pools:
        pool.deposit(address_of("founder"), 10**24)
    yolo, stop = Yolo(chain, games=(Flipper, Quantum, LaserBlast), pools=pools), Event()
    with ExitStack() as stack:
        node = stack.enter_context(Node(chain, latency_seconds=options.latency_ms / 1000))
        socket, inbox = stack.enter_context(SocketServer(chain)), stack.enter_context(Inbox())
        folder = Path(stack.enter_context(TemporaryDirectory()))
        job = Job(None, node.url, stack.enter_context(server.fresh()), folder)
        is_ours = case.title.startswith("countroom")
        if is_ours:
            settings = {"ws": socket.url} if case.has_socket else {}
            settings |= {"requests_per_day": case.requests_per_day} if case.requests_per_day else {}
            extra = f'[server]\nlisten = "127.0.0.1:{free_port()}"\n{inbox.webhook()}'
            write_config(folder / "countroom.toml", chain, node.url, job.database.url, extra=extra, **settings)
        command = Command(countroom(job, "run"), folder) if is_ours else start_envio(job, envio_project(), 10**9)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": environment_of(command)}
        process = stack.enter_context(subprocess.Popen(command.arguments, cwd=command.folder, **quiet))
        stack.callback(process.kill)
        stack.callback(stop.set)
        Thread(target=_mine, args=(chain, case.block_seconds, stop), daemon=True).start()

        time.sleep(_WARM_UP_SECONDS)
        before = node.calls.total() + socket.pushes
        time.sleep(options.seconds)
        calls = (node.calls.total() + socket.pushes - before) * 86_400 / options.seconds
        if process.poll() is not None:
            raise RuntimeError(f"{case.title} has stopped.")
        pages = _page_seconds(yolo, inbox) if is_ours and not case.requests_per_day else []
    paged = f"{median(pages):.2f} | {max(pages):.2f}" if pages else " | "
    return f"| {case.title} | {case.block_seconds} | {case.pools} | {round(calls, -2):,.0f} | {paged} |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.following", description=__doc__)
    parser.add_argument("--seconds", type=float, default=2_000, help="of counting. With `ws`, a cycle takes 11 minutes")
    parser.add_argument("--latency-ms", type=float, default=80, help="the node's delay before each reply")
    options, cases = parser.parse_args(), _cases()
    with postgres() as server, ThreadPoolExecutor(len(cases)) as threads:
        rows = list(threads.map(lambda case: _run(case, server, options), cases))
    print("| Indexer | Block, s | Pools | Calls a day | Page, median s | Slowest s |\n| --- |" + " ---: |" * 5)
    print(*rows, f"{hardware()}. {options.seconds:g} s, with the node {options.latency_ms:g} ms away.", sep="\n")


if __name__ == "__main__":
    main()
