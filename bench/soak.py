"""Runs a daemon with default settings beside a live scripted chain, to see that it stays flat and pages quickly.

python -m bench.soak [--minutes 20]

Each block holds ten bets, some faulty. Every other minute the node spoils a tenth of its replies, there is a reorg
every 40 blocks, and a client keeps reading the API. Needs /proc.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, cycle
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import Any, NamedTuple

import psycopg
import urllib3

from bench.measure import hardware
from bench.postgres import postgres
from tests.harness import free_port
from tests.scripted.abi import address_of
from tests.scripted.chain import Chain
from tests.scripted.config import write_config
from tests.scripted.faults import Chaos
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.records import expected
from tests.scripted.yolo import Bet, Yolo
from tests.scripted.yolo_games import Flipper, Quantum

BETS_PER_BLOCK = 10
BLOCKS_PER_PROBE = 8
BLOCKS_PER_REORG = 40
TOKEN = "soak-ops-token"
LP = address_of("lp")
REPORTS = "status", "findings", "incidents", "fees?by=day", "pools", f"lps/{LP}/statement"
PATHS = "/healthz", "/metrics", *(f"/api/v1/{report}" for report in REPORTS)


class Sample(NamedTuple):
    rss_mb: float
    threads: int
    descriptors: int
    connections: int


class Webhook(ThreadingHTTPServer):
    """Notes when each transaction was first named in an alert."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Delivery)
        self.arrivals: dict[str, float] = {}
        self.messages: Counter[str] = Counter()
        Thread(target=self.serve_forever, daemon=True).start()


class _Delivery(BaseHTTPRequestHandler):
    server: Webhook

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        for tx_hash in body["data"]["tx_hashes"]:
            self.server.arrivals.setdefault(tx_hash, time.monotonic())
        self.server.messages[f"{body['data']['kind']} {body['type']}"] += 1
        self.send_response_only(204)
        self.end_headers()

    def log_message(self, *_: Any) -> None:
        pass


class Casino:
    """A chain whose clock keeps to ours."""

    def __init__(self) -> None:
        self.chain = Chain(finality_depth=10, block_seconds=1, genesis_time=int(time.time()) - 110)
        pool = Pool(self.chain)
        self._yolo = Yolo(self.chain, games=[Flipper, Quantum], pools=[pool], players=BETS_PER_BLOCK)
        pool.deposit(LP, 10**24)
        self._open: list[Bet] = []

    def mine(self, *, has_probe: bool = False) -> str | None:
        """A probe is a fault of a kind that no other bet has. Returns its transaction."""
        chain, yolo = self.chain, self._yolo
        with chain.block(max(int(time.time()) - chain.blocks.timestamp(chain.head), 1)):
            for bet in self._open:
                yolo.settle(bet, fault="multiplier" if yolo.random.random() < 0.01 else None)
            self._open = [yolo.place(yolo.random.choice([Flipper, Quantum])(), player=each) for each in yolo.players]
            return yolo.settle(yolo.place(Flipper()), fault="fee_split").tx_hash if has_probe else None


class Daemon:
    def __init__(self, process: subprocess.Popen[bytes], port: int, database_url: str) -> None:
        self.process, self._database_url = process, database_url
        self._http = urllib3.HTTPConnectionPool("127.0.0.1", port, headers={"Authorization": f"Bearer {TOKEN}"})
        self.statuses: Counter[int] = Counter()

    def request(self, path: str, method: str = "GET") -> urllib3.BaseHTTPResponse:
        response = self._http.request(method, path, retries=urllib3.Retry(8, backoff_factor=0.2), timeout=30)
        self.statuses[response.status] += 1
        return response

    def browse(self, stop: Event) -> None:
        for path in cycle(PATHS):
            if stop.wait(0.25):
                return
            self.request(path)

    def resolve_probes(self) -> None:
        """So that the next one opens an incident."""
        for incident in self.request("/api/v1/incidents?state=live").json():
            if incident["kind"] == "fee_split":
                self.request(f"/api/v1/incidents/{incident['id']}/resolve", "POST")

    def sample(self) -> Sample:
        folder = Path("/proc", str(self.process.pid))
        status = dict(re.findall(r"(\w+):\s+(\d+)", (folder / "status").read_text()))
        with psycopg.connect(self._database_url) as connection:
            query = "SELECT FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
            connections = connection.execute(query).rowcount
        descriptors = len(list((folder / "fd").iterdir()))
        return Sample(int(status["VmRSS"]) * 1024 / 1e6, int(status["Threads"]), descriptors, connections)


@contextmanager
def running(node: Node, webhook: Webhook) -> Iterator[Daemon]:
    port = free_port()
    extra = (
        f'[server]\nlisten = "127.0.0.1:{port}"\nops_token = "{TOKEN}"\n'
        f'[[alerts]]\nkind = "webhook"\nurl = "http://127.0.0.1:{webhook.server_port}/"\nsecret = "whsec_c29haw=="\n'
    )
    with postgres() as database, TemporaryDirectory() as folder:
        config = write_config(Path(folder, "countroom.toml"), node.chain, node.url, database.url, extra=extra)
        with subprocess.Popen([sys.executable, "-m", "countroom", "--config", config, "run"]) as process:
            try:
                yield Daemon(process, port, database.url)
            finally:
                process.terminate()


def soak(minutes: float) -> bool:
    """Returns whether the daemon ended with the right counts."""
    casino, webhook, chaos, random, stop = Casino(), Webhook(), Chaos(seed=1, rate=0), Random(1), Event()
    samples: dict[int, list[Sample]] = {}
    probes: dict[bool, dict[str, float]] = {False: {}, True: {}}
    with Node(casino.chain, chaos) as node, running(node, webhook) as daemon:
        daemon.request("/livez")
        client = Thread(target=daemon.browse, args=[stop], daemon=True)
        client.start()
        started = time.monotonic()
        for block in count(1):
            minute = (time.monotonic() - started) / 60
            if minute >= minutes:
                break
            is_faulty = int(minute) % 2 == 1
            chaos.rate = 0.1 * is_faulty
            if probe := casino.mine(has_probe=block % BLOCKS_PER_PROBE == 0):
                probes[is_faulty][probe] = time.monotonic()
            if block % BLOCKS_PER_REORG == 5:
                casino.chain.reorg(3, remine=True)
            if block % BLOCKS_PER_PROBE == 6:
                daemon.resolve_probes()
                samples.setdefault(int(minute), []).append(daemon.sample())
            time.sleep(random.uniform(0.9, 1.4))  # Out of step with the daemon's polls.
        stop.set()
        client.join()
        chaos.rate = 0
        is_right = _ends_right(casino.chain, daemon)

    print(f"{hardware()}\n\nThe highest in each minute:\nminute {' '.join(Sample._fields)}")
    for minute, taken in samples.items():
        print(f"{minute + 1:6}", *(f"{max(column):7.0f}" for column in zip(*taken, strict=True)))
    for is_faulty, served in probes.items():
        delays = [webhook.arrivals[tx] - at for tx, at in served.items() if tx in webhook.arrivals]
        if delays:
            print(
                f"Block to webhook, {'faulty' if is_faulty else 'sound'} node: {len(delays)} of {len(served)} probes, "
                f"median {median(delays):.2f} s, most {max(delays):.2f} s, {sum(d > 1 for d in delays)} over 1 s"
            )
    print(f"Spoiled replies: {chaos.strikes}. HTTP statuses: {dict(daemon.statuses)}. Alerts: {dict(webhook.messages)}")
    print(f"Bets: {expected(casino.chain).bets}, which the daemon {'matched' if is_right else 'DID NOT match'}.")
    print(f"Exit status on SIGTERM: {daemon.process.returncode}")
    return is_right


def _ends_right(chain: Chain, daemon: Daemon) -> bool:
    """A log that the node hid is found when its block becomes final."""
    chain.mine(chain.finality_depth + 1)
    wanted = expected(chain).bets
    for _ in range(30):
        with suppress(KeyError):
            if daemon.request("/api/v1/status").json()["bets"] == wanted:
                return True
        time.sleep(1)
    return False


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--minutes", type=float, default=20)
    sys.exit(0 if soak(parser.parse_args().minutes) else 1)
