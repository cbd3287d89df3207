"""Whatever goes wrong on the way, the database ends as a clean run leaves it. COUNTROOM_SEEDS sets how many tries."""

import os
import signal
import socket
import subprocess
from collections import Counter
from random import Random

import psycopg
import pytest

from countroom.config import Config
from indexer.node import ranges, steps
from indexer.store import history
from indexer.store.database import Database, DatabaseDownError
from indexer.sync import drop_search
from indexer.sync.follower import Follower
from tests.harness import COMMAND, wait_for
from tests.indexing import assert_as_played, assert_same_state, shorten_pauses, stored_state
from tests.scripted import faults
from tests.scripted.abi import address_of
from tests.scripted.betswirl import BetSwirl
from tests.scripted.chain import Chain
from tests.scripted.config import write_config
from tests.scripted.node import Node
from tests.scripted.pool import Pool, Shared
from tests.scripted.records import expected
from tests.scripted.yolo import Yolo

SEEDS = range(int(os.environ.get("COUNTROOM_SEEDS", "24")))
HOUR = 3_600


class Casinos:
    """YOLO with a pool, and BetSwirl, on one chain that now and then changes its mind."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.chain = chain = Chain(finality_depth=random.choice((0, 3, 12, 64)))
        self.pool = Pool(chain, complete=True)
        self.pool.deposit(address_of("founder"), 10**24)
        self.yolo, self.betswirl = Yolo(chain, seed, pools=[self.pool]), BetSwirl(chain, seed)
        self._is_robbed = random.random() < 0.5  # Or else it earns yield, which could hide a theft.
        self._opened_at = chain.head

    def play(self, turns):
        random, chain, pool = self.random, self.chain, self.pool
        holder = address_of(f"holder {random.randrange(3)}")
        moves = [
            lambda: self.yolo.play(random.randint(1, 4), fault_rate=0.2),
            lambda: self.betswirl.play(random.randint(1, 3), fault_rate=0.2),
        ] * 2 + [
            lambda: self.yolo.refund(self.yolo.place_random()),
            lambda: random.choice((self.yolo, self.betswirl)).place_random(),
            lambda: pool.deposit(holder, random.randrange(1, 10**22)),
            lambda: pool.withdraw(holder, pool.shares(holder) // 2),
            lambda: pool.transfer(address_of("founder"), holder, 10**20),
            lambda: (pool.steal if self._is_robbed else pool.earn)(random.randrange(1, 10**18)),
            lambda: chain.mine(random.randint(1, 20)),
            lambda: chain.mine(random.randint(1, 3), seconds=9 * HOUR),
        ]
        with chain.lock:
            for _ in range(turns):
                random.choice(moves)()

    def reorg(self):
        with self.chain.lock:
            depth = min(self.random.choice((1, 2, 5, 20, 100)), self.chain.head - self._opened_at)
            self.chain.reorg(depth, remine=self.random.random() < 0.4)
            self.play(self.random.randrange(4))

    def theft_blocks(self):
        return [
            transaction.block_number
            for transaction in self.chain.transactions
            if any(isinstance(note, Shared) and note.lines.get("other", 0) < 0 for note in transaction.notes)
        ]


class KilledError(BaseException):
    pass


class AccidentProne(Database):
    """A private Postgres. Just before a chosen statement, in a transaction or not, an accident happens."""

    def __init__(self, folder):
        super().__init__("embedded", folder)
        self._pid_file = folder / "postgres" / "postmaster.pid"
        self.accidents = []
        """Each with the number of statements that pass before it."""
        self.happened = Counter()

    def connect(self):
        connection, count_down = super().connect(), self._count_down

        class Cursor(psycopg.Cursor):
            def execute(self, *arguments, **options):
                count_down(self.connection)
                return super().execute(*arguments, **options)

            def copy(self, *arguments, **options):
                count_down(self.connection)
                return super().copy(*arguments, **options)

        connection.cursor_factory = Cursor
        return connection

    def _count_down(self, connection):
        if self.accidents and not connection.closed:
            statements, accident = self.accidents.pop()
            if statements:
                self.accidents.append((statements - 1, accident))
            else:
                self.happened[accident.__name__] += 1
                accident(connection)

    def kill(self, connection):
        """As Postgres sees a killed process: the socket closes with no rollback and no goodbye."""
        with socket.socket(fileno=os.dup(connection.fileno())) as wire:
            wire.shutdown(socket.SHUT_RDWR)
        raise KilledError

    def terminate(self, connection):
        with psycopg.connect(self.conninfo()) as other:
            other.execute("SELECT pg_terminate_backend(%s)", [connection.info.backend_pid])

    def restart(self, _connection):
        """With no checkpoint, so that the next server has to recover."""
        os.kill(int(self._pid_file.read_text().split()[0]), signal.SIGQUIT)
        wait_for(lambda: not self._pid_file.exists())

    def empty(self):
        with self.connect() as connection, connection.transaction():
            connection.execute("SET LOCAL session_replication_role = replica")  # Foreign keys would impose an order.
            query = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename <> 'countroom_version'"
            connection.execute("".join(f"DELETE FROM {table};" for (table,) in connection.execute(query).fetchall()))


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    with AccidentProne(tmp_path_factory.mktemp("simulation")) as database:
        with database.connect() as connection:
            connection.execute("ALTER SYSTEM SET fsync = off")  # Only processes crash here, never the machine.
            connection.execute("SELECT pg_reload_conf()")
        yield database
        print("accidents:", dict(database.happened))


class Operator:
    """Starts the indexer again whenever it dies."""

    def __init__(self, plan, database):
        self._plan, self._database, self._outages = plan, database, 0
        self._follower = Follower(plan, database)

    def converge(self, **options):
        while True:
            try:
                return self._follower.converge(**options)
            except KilledError:
                self.restart()
            except DatabaseDownError:  # It does not wait for a database that fails before its first step.
                self._outages += 1
                assert self._outages < 10
                self.restart()

    def restart(self):
        self.stop()
        self._follower = Follower(self._plan, self._database)

    def stop(self):
        self._follower.__exit__()


@pytest.mark.parametrize("seed", SEEDS)
def test_the_end_state_is_that_of_a_clean_run(seed, database, tmp_path, monkeypatch):
    random, casinos = Random(f"faults {seed}"), Casinos(seed)
    chain = casinos.chain
    shorten_pauses(monkeypatch)
    monkeypatch.setattr(drop_search, "_SAMPLES", 4)

    def plan(*nodes):
        path = write_config(tmp_path / "countroom.toml", chain, [node.url for node in nodes], "embedded")
        return Config(path).plans["test"]

    reorgs_due = []

    def reorg_between_replies(_call, _reply):
        with chain.lock:
            if reorgs_due and random.random() < 0.05:
                reorgs_due.pop()
                casinos.reorg()

    chaos = faults.Chaos(seed, rate=random.choice((0.05, 0.15, 0.3)))
    options = {"timestamps": random.choice(("hex", "hex", "absent")), "max_blocks": random.choice((None, None, 25))}
    outage = database.restart if seed % 8 == 0 else database.terminate
    database.accidents = []
    database.empty()
    with (
        Node(chain, chaos, reorg_between_replies, **options) as node,
        Node(chain, chaos, lag_blocks=random.choice((0, 2))) as spare,
        monkeypatch.context() as sizes,
    ):
        for module in ranges, steps:
            sizes.setattr(module, "LOGS_PER_REPLY", random.choice((8, 40, 4_000)))
        sizes.setattr(ranges, "_FIRST_SPAN", random.choice((3, 20, 2_000)))
        sizes.setattr(history, "_PAGE_LOGS", random.choice((5, 30, 4_000)))
        operator = Operator(plan(node, spare) if random.random() < 0.3 else plan(node), database)
        database.accidents = [(random.randrange(120), accident) for accident in (database.kill, outage, database.kill)]
        try:
            for turn in range(5):
                casinos.play(random.randint(1, 6))
                if turn % 2:
                    chain.mine(2, seconds=13 * HOUR)
                    casinos.play(1)
                reorgs_due += [True] * (random.random() < 0.4)
                operator.converge(is_polling=random.random() < 0.6)
                if random.random() < 0.4:
                    casinos.reorg()
                if random.random() < 0.2:
                    operator.restart()
            with chain.lock:
                reorgs_due.clear()
            chain.mine(400, seconds=10)  # Past every dropped block, past finality, and past the time for a settlement.
            spare.lag_blocks = 0
            operator.converge()
        finally:
            operator.stop()
            database.accidents = []

    state = stored_state(database.conninfo())
    database.empty()
    with Node(chain) as honest, Follower(plan(honest), database) as clean:
        clean.converge()
    assert_same_state(state, stored_state(database.conninfo()))
    assert_as_played(database.conninfo(), chain)
    with database.connect() as connection:
        query = "SELECT block_number FROM findings WHERE kind = %s ORDER BY 1"
        assert [block for (block,) in connection.execute(query, ["pool_balance"])] == casinos.theft_blocks()
        assert len(connection.execute(query, ["stuck"]).fetchall()) == expected(chain).bets["pending"]


def test_a_process_killed_inside_its_transaction_leaves_no_trace(project):
    casinos = Casinos(0)
    casinos.play(30)
    waiting = "SELECT pid FROM pg_locks WHERE NOT granted AND relation = 'bets'::regclass"
    with Node(casinos.chain) as node, psycopg.connect(project.database_url) as blocker:
        project.follow(casinos.chain, node)
        blocker.execute("LOCK bets IN SHARE MODE")  # By then, the step has written its cursor and its logs.
        with subprocess.Popen([*COMMAND, "--config", project.config, "sync"]) as process:
            try:
                wait_for(lambda: project.sql(waiting))
            finally:
                process.kill()
        blocker.rollback()
        assert project.sql("SELECT count(*) FROM logs") == [(0,)]
        project.json("sync")
    assert_as_played(project.database_url, casinos.chain)
