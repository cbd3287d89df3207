"""The chain that each released format's sample database was synced from.

`python -m tests.formats.history COUNTROOM FORMAT` has a release's command sync it, and saves the rows and the reports.
A change to this history, or to what the scripted casinos emit, means running that again for every format.
"""

import json
import lzma
import subprocess
import sys
import tempfile
from pathlib import Path

import psycopg

from indexer.store.embedded import EmbeddedPostgres
from tests.scripted.abi import address_of
from tests.scripted.betswirl import BetSwirl
from tests.scripted.chain import Chain
from tests.scripted.config import write_config
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.yolo import Yolo

FOLDER, HOLDER = Path(__file__).parent, address_of("holder")
REPORTS = {"status": [], "findings": [], "fees": ["--by", "game"], "incidents": [], "statement": [HOLDER]}


class History:
    def __init__(self):
        self.chain = chain = Chain(finality_depth=3)
        pool = Pool(chain, complete=True)
        pool.deposit(address_of("founder"), 10**24)
        self.casinos = Yolo(chain, 1, pools=[pool]), BetSwirl(chain, 1)
        pool.deposit(HOLDER, 10**23)
        for casino in self.casinos:
            casino.play(15, fault_rate=0.2)
            casino.refund(casino.place_random())
            chain.mine(1, seconds=86_400)
        pool.withdraw(HOLDER, pool.shares(HOLDER) // 2)
        self._open = [casino.place_random() for casino in self.casinos]
        chain.mine(5)

    def go_on(self):
        """What happens after the upgrade."""
        for casino, bet in zip(self.casinos, self._open, strict=True):
            casino.settle(bet)
            casino.play(3)


def save(command, name):
    chain = History().chain
    with tempfile.TemporaryDirectory() as folder, Node(chain) as node:
        server = EmbeddedPostgres(Path(folder))
        try:
            config = write_config(Path(folder) / "countroom.toml", chain, node.url, server.url())

            def run(*arguments):
                return json.loads(
                    subprocess.check_output([command, "--config", config, *arguments, "--json"], cwd=folder)
                )

            run("sync")
            run("ack", "1", "--note", "Looking.")
            run("resolve", "2", "--note", "Paused the game.")
            dump(server.url(), name, {report: run(report, *options) for report, options in REPORTS.items()})
        finally:
            server.close()


def dump(url, name, reports):
    with psycopg.connect(url) as connection:
        tables = {table: _rows(connection, table) for (table,) in connection.execute(_TABLES).fetchall()}
        sequences = dict(connection.execute(_SEQUENCES).fetchall())
    sample = {"tables": tables, "sequences": sequences, "reports": reports}
    (FOLDER / f"{name}.json.xz").write_bytes(lzma.compress(json.dumps(sample).encode()))


def restore(url, name):
    """Into an empty database of that format. Returns the reports that the release gave."""
    sample = json.loads(lzma.decompress((FOLDER / f"{name}.json.xz").read_bytes()))
    with psycopg.connect(url) as connection:
        for table, rows in sample["tables"].items():
            with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                copy.write(rows)
        for sequence in sample["sequences"].items():
            connection.execute("SELECT setval(%s, %s)", sequence)
    return sample["reports"]


_TABLES = """
    SELECT relname FROM pg_class
    WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace AND relname <> 'countroom_version' ORDER BY oid
"""
_SEQUENCES = "SELECT sequencename, last_value FROM pg_sequences WHERE last_value IS NOT NULL"


def _rows(connection, table):
    with connection.cursor().copy(f"COPY {table} TO STDOUT") as copy:
        return b"".join(copy).decode()


if __name__ == "__main__":
    save(*sys.argv[1:])
