"""How fast the API, the pages and the commands answer over a busy year: `python -m bench.reports [--bets N]`."""

import argparse
import http.client
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from itertools import cycle
from multiprocessing import get_context
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlencode

from bench.history import FIRST_BLOCK
from bench.large import BUSY_LP, BUSY_PLAYER, YEAR_BLOCKS, YEAR_END, large_history, lps, player
from bench.measure import Command, RunError, hardware, measure
from bench.replay import replay
from countroom.config import Config
from countroom.web.visitor import COOKIE, new_pass
from indexer.node.client import Node
from indexer.store.conda import cache_dir
from indexer.store.database import Database
from indexer.sync.follower import Follower
from tests.harness import free_port
from tests.scripted.config import write_config

API_MS, PAGE_MS, COMMAND_MS, REORG_MS = 100, 300, 1_500, 100
MOST_MB = 300
_TOKEN = "the-bench-token"
_REORG_BLOCKS = 10
_UNKNOWN_HASH = "0x" + "ab" * 32

Paths = dict[str, Callable[[], str]]
"""By name, what draws the next request's path."""


class Client:
    """Keeps its connection open, as a browser does."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        self._headers = {"Authorization": f"Bearer {_TOKEN}", "Cookie": f"{COOKIE}={new_pass(_TOKEN)}"}

    def get(self, path: str) -> bytes:
        self._connection.request("GET", path, headers=self._headers)
        response = self._connection.getresponse()
        body = response.read()
        is_lagging = path == "/healthz" and response.status == 503  # The recorded chain stopped long ago.
        if response.status not in (200, 303) and not is_lagging and not path.endswith(_UNKNOWN_HASH):
            raise RunError(f"{path} gave {response.status}: {body[:300]!r}")
        return body

    def json(self, path: str) -> Any:
        return json.loads(self.get(path))

    def time(self, path: str) -> float:
        start = time.perf_counter()
        self.get(path)
        return time.perf_counter() - start

    def indexed_block(self) -> int:
        return int(self.json("/api/v1/status")["chains"][0]["indexed_block"])

    def close(self) -> None:
        self._connection.close()


class Bench:
    def __init__(self, config: Path, port: int, bets: int, first_day: date) -> None:
        self._config, self._port, self._first_day = config, port, first_day
        self._random, self._lps = Random(0), lps(bets)
        self._year = f"from={first_day}&to={first_day + timedelta(364)}"

    def command(self, *arguments: object) -> list[str]:
        return [sys.executable, "-m", "countroom", "--config", str(self._config), *map(str, arguments)]

    @contextmanager
    def server(self, command: str) -> Iterator[Client]:
        with subprocess.Popen(self.command(command), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            try:
                while not _is_listening(self._port):
                    if process.poll() is not None:
                        raise RunError(f"`{command}` exited with status {process.returncode}.")
                    time.sleep(0.05)
                with closing(Client(self._port)) as client:
                    yield client
                _report_memory(f"`{command}`", process.pid)
            finally:
                process.terminate()

    def headline(self) -> Paths:
        def any_lp() -> str:
            return self._statement(self._random.choice(self._lps), self._any_period())

        return {
            "statement, any LP and period": any_lp,
            "statement, busy LP, any period": lambda: self._statement(BUSY_LP, self._any_period()),
            "a year's fees by day": lambda: f"/api/v1/fees?by=day&{self._year}",
        }

    def endpoints(self, tx_hash: str) -> list[str]:
        forms = "by=month", "by=day", "format=koinly"
        reports = "fees fees?by=month,game,recipient pools status findings bets incidents fairness odds/flipper".split()
        return [
            *(self._statement(self._lps[0], f"{form}&{self._year}") for form in forms),
            *(f"/api/v1/{name}" for name in (*reports, "findings?kind=stuck", f"bets/{tx_hash}")),
            *("/healthz", "/metrics"),
        ]

    def pages(self, client: Client, tx_hash: str) -> list[str]:
        [pool], [bet] = client.json("/api/v1/pools"), client.json(f"/api/v1/bets/{tx_hash}")["bets"]
        pool_page, old_day = f"/pools/{pool['chain']}/{pool['pool']}/{pool['currency']}", self._first_day + timedelta(9)
        narrowed = "status=mismatched", "status=refunded", "status=pending", "game=yolo.quantum", f"to={old_day}"
        reasons = [urlencode({"reason": row["reason"]}) for row in client.json("/api/v1/status")["unchecked_by_game"]]
        return [
            *(
                "/",
                "/?span=all",
                "/findings",
                "/incidents",
                "/incidents/1",
                "/odds",
                "/owed",
                "/pools",
                "/pools?span=30d",
            ),
            *(pool_page, f"{pool_page}?span=90d", f"/contracts/{bet['contract']}"),
            *(f"/lp?address={address}" for address in (self._lps[0], BUSY_LP)),
            *("/bets", *(f"/bets?{each}" for each in (*narrowed, *dict.fromkeys(reasons)))),
            *(f"/bets/{each}" for each in (tx_hash, bet["placed_tx_hash"], _UNKNOWN_HASH)),
            *(f"/players/{address}" for address in (player(0), BUSY_PLAYER)),
            f"/players/{BUSY_PLAYER}?status=mismatched",
            *(f"/search?q={address}" for address in (player(0), BUSY_PLAYER, self._lps[0])),
        ]

    def commands(self, tx_hash: str) -> list[str]:
        plain = "--help status findings fees pools fairness incidents".split()
        return [
            *plain,
            "fees --by day",
            f"statement {self._lps[0]}",
            f"statement {BUSY_LP}",
            f"explain {tx_hash}",
            f"bets --player {player(0)}",
        ]

    def _statement(self, address: str, query: str) -> str:
        return f"/api/v1/lps/{address}/statement?{query}"

    def _any_period(self) -> str:
        """By date, by time or by block. Only dates end where the ledger has an entry ready."""
        first, last = sorted(self._random.sample(range(364), 2))
        days = self._first_day + timedelta(first), self._first_day + timedelta(last)
        blocks = sorted(self._random.sample(range(FIRST_BLOCK, YEAR_END), 2))
        forms = "from={0}&to={1}", "from={0}T09:30Z&to={1}T17:00Z", "from_block={2}&to_block={3}"
        return self._random.choice(forms).format(*days, *blocks)


def _is_listening(port: int) -> bool:
    with suppress(OSError), closing(Client(port)) as client:
        return bool(client.get("/livez"))
    return False


def _report(name: str, seconds: list[float], target_ms: int | None) -> None:
    if not seconds:
        print(f"| {name} | 0 | | | | the sync ended too soon |", flush=True)
        return
    p50, p95 = (1_000 * sorted(seconds)[len(seconds) * percent // 100] for percent in (50, 95))
    verdict = "over" if target_ms and p95 > target_ms else ""
    name = re.sub(r"(0x[0-9a-f]{4})[0-9a-f]+", r"\1…", name)
    print(f"| {name} | {len(seconds)} | {p50:,.0f} | {p95:,.0f} | {target_ms or ''} | {verdict} |", flush=True)


def _report_memory(name: str, pid: int) -> None:
    [kilobytes] = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    print(f"| peak MB of {name} | 1 | {int(kilobytes) // 1_024} | | {MOST_MB} | |", flush=True)


def _time_headline(client: Client, paths: Paths, setting: str, should_go_on: Callable[[int], bool]) -> None:
    """`should_go_on` is told how many requests have been made."""
    timings: dict[str, list[float]] = {name: [] for name in paths}
    for made, name in enumerate(cycle(paths)):
        if not should_go_on(made):
            break
        timings[name].append(client.time(paths[name]()))
    for name, seconds in timings.items():
        _report(f"{name}, {setting}", seconds, API_MS)


def _time_while_syncing(client: Client, paths: Paths, setting: str, after: int, last_block: int) -> None:
    deadline = time.monotonic() + 60
    while client.indexed_block() <= after < last_block:
        if time.monotonic() > deadline:
            raise RunError("The sync did not start.")
        time.sleep(0.05)
    _time_headline(client, paths, setting, lambda _: client.indexed_block() < last_block)


def _time_reorgs(path: Path, runs: int) -> None:
    """The database's work, from when the fork is known. It needs a process of its own, for its memory to tell."""
    config, seconds = Config(path), []
    [plan] = config.plans.values()
    database = Database(config.database_url, config.data_dir)
    with database, Follower(plan, database) as follower, Node(plan.name, plan.settings) as node:
        fork = node.header(node.head().number - _REORG_BLOCKS)
        for _ in range(runs):
            follower.converge()
            start = time.perf_counter()
            follower.writer.undo(fork)
            seconds.append(time.perf_counter() - start)
        follower.converge()
    _report(f"undoing a reorg of {_REORG_BLOCKS} blocks", seconds, REORG_MS)
    _report_memory("those reorgs", os.getpid())


def run(bets: int, folder: Path, *, reverifies: bool) -> None:
    history, port, path = large_history(bets), free_port(), folder / "countroom.toml"
    chain = history.chain()
    bench = Bench(path, port, bets, datetime.fromtimestamp(chain.blocks.timestamp(FIRST_BLOCK), UTC).date())
    halfway = YEAR_END + YEAR_BLOCKS // 10

    def seconds_of(*arguments: object) -> float:
        return measure(Command(bench.command(*arguments))).seconds

    with ExitStack() as stack:
        server = f'[server]\nlisten = "127.0.0.1:{port}"\nops_token = "{_TOKEN}"\n'
        write_config(path, chain, stack.enter_context(replay(history)).url, "embedded", extra=server)
        config = Config(path)
        database = stack.enter_context(Database(config.database_url, config.data_dir))
        database.connect().close()  # Postgres now stays up between the commands, as it does beside a daemon.
        print(f"{bets:,} bets, {bets // 2:,} players and {len(lps(bets)):,} LPs, on {hardware()}. Times are in ms.\n")
        print("| What | Runs | p50 | p95 | Target | |\n| --- | ---: | ---: | ---: | ---: | --- |")
        _report("sync of the year", [seconds_of("sync", "--to-block", YEAR_END)], None)

        with bench.server("serve") as client:
            _time_headline(client, bench.headline(), "idle", lambda made: made < 300)
            tx_hash = next(row["tx_hash"] for row in client.json("/api/v1/findings") if row["tx_hash"])
            for paths, target_ms in (bench.endpoints(tx_hash), API_MS), (bench.pages(client, tx_hash), PAGE_MS):
                for each in paths:
                    client.get(each)  # Imports and templates are loaded once.
                    _report(f"`{each}`", [client.time(each) for _ in range(21)], target_ms)
            before = client.indexed_block()
            with subprocess.Popen(bench.command("sync", "--to-block", halfway), stdout=subprocess.DEVNULL):
                _time_while_syncing(client, bench.headline(), "beside `sync`", before, halfway)
        with bench.server("run") as client:
            _time_while_syncing(client, bench.headline(), "in a syncing daemon", halfway, chain.finalized)

        with get_context("spawn").Pool(1) as pool:
            pool.apply(_time_reorgs, (path, 5))
        for command in bench.commands(tx_hash):
            _report(f"`countroom {command}`", [seconds_of(*command.split()) for _ in range(3)], COMMAND_MS)
        if reverifies:
            _report("`countroom reverify`", [seconds_of("reverify")], None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bets", type=int, default=1_000_000, help="in the year, with an LP for each 100")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the database here, to study query plans")
    parser.add_argument("--no-reverify", action="store_true", help="skip the longest step")
    options = parser.parse_args()
    # Not in the system's temporary folder, which may be in memory and make commits free.
    with TemporaryDirectory(prefix="bench-reports-", dir=cache_dir()) as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        run(options.bets, folder, reverifies=not options.no_reverify)


if __name__ == "__main__":
    main()
