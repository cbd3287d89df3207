"""Whatever goes wrong on the way, the database ends as a clean run leaves it. COUNTROOM_SEEDS sets how many tries."""

import os
import signal
import socket
import subprocess
from collections import Counter
from contextlib import suppress
from itertools import pairwise
from random import Random

import psycopg
import pytest

from countroom.config import Config
from indexer.node import ranges, steps
from indexer.node.client import ChainMovedError
from indexer.node.failover import NodeError, NoHistoryError
from indexer.store import history
from indexer.store.database import Database, DatabaseDownError
from indexer.sync import lead as leads
from indexer.sync.checks import drop_search
from indexer.sync.follower import Follower
from indexer.sync.lead import NoLeadError
from indexer.sync.poller import Poller
from tests.harness import COMMAND, wait_for
from tests.indexing import assert_as_played, assert_same_state, shorten_pauses, stored_state
from tests.own_casino import EdgedCoin
from tests.scripted import faults
from tests.scripted.abi import address_of
from tests.scripted.betswirl import BetSwirl
from tests.scripted.chain import Chain
from tests.scripted.config import write_config
from tests.scripted.full_betswirl import FullBetSwirl
from tests.scripted.node import Node
from tests.scripted.pool import Pool, Shared
from tests.scripted.records import expected
from tests.scripted.server import Reply, refusal
from tests.scripted.socket_server import SocketServer
from tests.scripted.yolo import Yolo
from verifier.errors import InputError

_ONCE_FAILED = {437, 535, 614, 807, 911}
SEEDS = sorted({*range(int(os.environ.get("COUNTROOM_SEEDS", "24"))), *_ONCE_FAILED})
HOUR = 3_600


class Casinos:
    """YOLO with a pool, BetSwirl and a rule file's game, on one chain that now and then changes its mind."""

    def __init__(self, seed, folder):
        self.random = random = Random(seed)
        self.chain = chain = Chain(finality_depth=random.choice((0, 3, 12, 64)))
        self.pool = Pool(chain, complete=True)
        self.pool.deposit(address_of("founder"), 10**24)
        self.yolo, self.coin = Yolo(chain, seed, pools=[self.pool]), EdgedCoin(chain, folder)
        if seed % 2:  # With its draws and its cash.
            self.betswirl = FullBetSwirl(chain, seed, currencies=[chain.deploy_token("BETS")])
        else:
            self.betswirl = BetSwirl(chain, seed)
        self._is_robbed = random.random() < 0.5  # Or else it earns yield, which could hide a theft.
        self._opened_at = chain.head

    def play(self, turns):
        random, chain, pool = self.random, self.chain, self.pool
        holder = address_of(f"holder {random.randrange(3)}")
        moves = [
            lambda: self.yolo.play(random.randint(1, 4), fault_rate=0.2),
            lambda: self.betswirl.play(random.randint(1, 3), fault_rate=0.2),
        ] * 2 + [
            lambda: self.coin.win(extra=random.choice((0, 0, 50))),
            lambda: self.coin.set_edge(random.randrange(1, 500)),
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
        self._start()

    def _start(self):
        self._follower = Follower(self._plan, self._database)
        self._poller = Poller(self._follower)

    def do(self, work):
        while True:
            try:
                return work(self._follower)
            except KilledError:
                self.restart()
            except (DatabaseDownError, psycopg.OperationalError):  # The daemon would try again.
                self._outages += 1
                assert self._outages < 10
                self.restart()

    def poll(self):
        for _ in range(3):
            self.do(lambda _: self._poller.tick())
            self._poller.wake.wait(0.02)

    def lead(self):
        def work(_):
            with (
                Follower(self._plan, self._database, is_lead=True) as lead,
                suppress(NoLeadError, NoHistoryError, ChainMovedError),
            ):
                lead.converge()

        self.do(work)

    def restart(self, plan=None):
        self.stop()
        self._plan = plan or self._plan
        self._start()

    def stop(self):
        self._poller.close()
        self._follower.__exit__()


class LateEvidence:
    """A hook. Each receipt is null when it is first asked for, and now and then searches fail for a long while."""

    def __init__(self):
        self.failing_searches, self._asked = 0, set()

    def __call__(self, call, _reply):
        if call.method == "eth_getTransactionReceipt" and call.params[0] not in self._asked:
            self._asked.add(call.params[0])
            return Reply(None)
        if call.method == "eth_getLogs" and call.params[0].get("topics") and self.failing_searches > 0:
            self.failing_searches -= 1
            return refusal(-32000, "try later", status=503)
        return None


def in_parts(first, last, random):
    """Up to three spans that cover these blocks, in any order."""
    starts = sorted({first, *(random.randint(first, last) for _ in range(random.randrange(3)))})
    spans = [(start, end - 1) for start, end in pairwise([*starts, last + 1])]
    return random.sample(spans, len(spans))


def assert_each_fault_is_paged_once(database, *, may_retract):
    """Every finding is counted in one live incident, which was opened once. Only a reorg takes a critical one back."""
    with database.connect() as connection:
        incidents = connection.execute(
            "SELECT state, severity, kind, count, (SELECT count(*) FROM findings WHERE incident = incidents.id), "
            "(SELECT count(*) FROM outbox WHERE incident = incidents.id AND type = 'opened') FROM incidents "
            "WHERE detail IS NULL"
        ).fetchall()
        [(findings,)] = connection.execute("SELECT count(*) FROM findings")
    live = [each for each in incidents if each[0] == "open"]
    assert all(count == found and opened == 1 for *_, count, found, opened in live)
    assert sum(each[3] for each in live) == findings
    assert may_retract or not [each for each in incidents if each[:2] == ("retracted", "critical")]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_end_state_is_that_of_a_clean_run(seed, database, tmp_path, monkeypatch):
    random, casinos = Random(f"faults {seed}"), Casinos(seed, tmp_path)
    chain = casinos.chain
    shorten_pauses(monkeypatch)
    monkeypatch.setattr(drop_search, "_SAMPLES", 4)

    monkeypatch.setattr(leads, "_LOOK_BACK_BLOCKS", random.choice((0, 3, 10)))

    def plan(*nodes, **settings):
        path = write_config(tmp_path / "countroom.toml", chain, [node.url for node in nodes], "embedded", **settings)
        return Config(path).plans["test"]

    reorgs_due, reorg_rate, dropped = [], random.choice((0, 0.4, 0.4)), set()

    def refuse_dropped(first, last, _logs):
        return refusal(-32000, "this needs an archive node") if dropped.intersection(range(first, last + 1)) else None

    def reorg_between_replies(_call, _reply):
        with chain.lock:
            if reorgs_due and random.random() < 0.05:
                reorgs_due.pop()
                casinos.reorg()

    chaos = faults.Chaos(seed, rate=random.choice((0.05, 0.15, 0.3)))
    late, later_random = LateEvidence(), Random(f"evidence and edits {seed}")
    options = {"timestamps": random.choice(("hex", "hex", "absent")), "max_blocks": random.choice((None, None, 25))}
    outage = database.restart if seed % 8 == 0 else database.terminate
    database.accidents = []
    database.empty()
    with (
        Node(chain, late, chaos, reorg_between_replies, faults.on_range(refuse_dropped), **options) as node,
        Node(chain, late, chaos, faults.on_range(refuse_dropped), lag_blocks=random.choice((0, 2))) as spare,
        SocketServer(chain) as socket,
        monkeypatch.context() as sizes,
    ):
        for module in ranges, steps:
            sizes.setattr(module, "LOGS_PER_REPLY", random.choice((8, 40, 4_000)))
        sizes.setattr(ranges, "_FIRST_SPAN", random.choice((3, 20, 2_000)))
        sizes.setattr(history, "_PAGE_LOGS", random.choice((5, 30, 4_000)))
        settings = {"poll_seconds": 0.001} | ({"ws": socket.url} if random.random() < 0.5 else {})
        nodes = [node, spare][: 1 + (random.random() < 0.3)]
        operator = Operator(plan(*nodes, **settings), database)

        def edit_rule(text):
            (tmp_path / "rules.py").write_text(text)
            operator.restart(plan(*nodes, **settings))

        database.accidents = [(random.randrange(120), accident) for accident in (database.kill, outage, database.kill)]
        try:
            for turn in range(5):
                casinos.play(random.randint(1, 6))
                if turn % 2:
                    chain.mine(2, seconds=13 * HOUR)
                    casinos.play(1)
                if turn == 2 and random.random() < 0.5:  # The daemon was down, and the node drops those blocks.
                    first = chain.head + 1
                    casinos.play(4)
                    chain.mine(1)
                    dropped.update(range(first, chain.head + 1))
                    casinos.play(3)
                    chain.mine(12)
                if turn == 3 and dropped and random.random() < 0.6:
                    with suppress(InputError):  # A reorg may have made the chain shorter.
                        operator.do(lambda each: each.skip(min(dropped), max(dropped)))
                reorgs_due += [True] * (random.random() < reorg_rate)
                socket.is_silent = random.random() < 0.3
                if is_mistyped := turn > 0 and later_random.random() < 0.15:
                    edit_rule(EdgedCoin.RULE.replace("bet.stake", "bet.steak"))
                late.failing_searches = later_random.choice((0, 0, 0, 100))
                # The spare may lag behind the blocks that were dropped.
                with suppress(
                    *[NoHistoryError, ChainMovedError] * bool(dropped), *[NodeError] * bool(late.failing_searches)
                ):
                    operator.poll() if random.random() < 0.7 else operator.do(Follower.converge)
                late.failing_searches = 0
                if is_mistyped:
                    edit_rule(EdgedCoin.RULE)
                    with suppress(*[NoHistoryError, ChainMovedError] * bool(dropped)):
                        operator.do(Follower.converge)
                operator.lead()
                if random.random() < reorg_rate:
                    casinos.reorg()
                if random.random() < 0.2:
                    operator.restart()
            with chain.lock:
                reorgs_due.clear()
            chain.mine(400, seconds=10)  # Past every dropped block, past finality, and past the time for a settlement.
            spare.lag_blocks = 0
            span = (min(dropped), max(dropped)) if dropped else None
            dropped.clear()
            operator.do(Follower.converge)
            for part in in_parts(*span, later_random) if span else ():
                operator.do(lambda each: each.repair(*part))  # noqa: B023
                operator.do(Follower.converge)
        finally:
            operator.stop()
            database.accidents = []

    assert_each_fault_is_paged_once(database, may_retract=reorg_rate > 0)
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
    casinos = Casinos(0, project.folder)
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
