"""What following the head costs, and how soon it sees a bet. Time passes only as the poller asks."""

from contextlib import closing, contextmanager
from threading import Event

import pytest

from indexer.node import doorbell
from indexer.store import duties
from indexer.sync import pace, poller
from indexer.sync.checks import periodic, silent_ends, token_names
from indexer.sync.poller import Poller
from tests.harness import wait_for
from tests.indexing import assert_as_played, following
from tests.on_call import Inbox, Table
from tests.scripted import faults
from tests.scripted.abi import ZERO_ADDRESS, address_of
from tests.scripted.betswirl import BetSwirl
from tests.scripted.chain import Chain
from tests.scripted.faults import always, only
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.server import API_KEY, refusal
from tests.scripted.socket_server import SocketServer
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import Flipper

pytestmark = pytest.mark.usefixtures("short_pauses")
DAY, ETH = 86_400, 10**18


class Watch:
    """A daemon's poller on a chain that mines so many blocks a second."""

    def __init__(self, follower, chain, blocks_per_second):
        self.follower, self.poller, self.chain = follower, None, chain
        self.seconds, self._mined, self._rate = 0.0, 0, blocks_per_second

    def monotonic(self):
        return self.seconds

    def tick(self):
        wait = self.poller.tick()
        wait_for(lambda: all(job.done() for _, job in self.follower.checks._jobs.values()))
        self.seconds += min(wait, 2) + 1e-9
        while self._mined + 1 <= self.seconds * self._rate:
            self._mined += 1
            self.chain.mine(1, seconds=int(self._mined / self._rate) - int((self._mined - 1) / self._rate))

    def run(self, seconds):
        end = self.seconds + seconds
        while self.seconds < end:
            self.tick()

    def seconds_until(self, condition):
        start = self.seconds
        self.poller.tick()
        while not condition():
            assert self.seconds < start + 300
            self.tick()
        return self.seconds - start

    def calls_per_day(self, node, seconds):
        self.run(seconds / 4)
        before = node.calls.total()
        self.run(seconds)
        return (node.calls.total() - before) * DAY / seconds


@pytest.fixture
def watching(project, chain, monkeypatch):
    @contextmanager
    def watch(node, blocks_per_second=4, **settings):
        with following(project.follow(chain, node, **settings)) as follower:
            clock = Watch(follower, chain, blocks_per_second)
            for module in pace, poller, periodic, silent_ends, token_names:
                monkeypatch.setattr(module, "time", clock)
            clock.poller = Poller(follower)
            with closing(clock.poller):
                clock.tick()
                if "ws" in settings:
                    wait_for(lambda: clock.poller._doorbell.subscription)
                clock.run(10)
                yield clock

    return watch


@pytest.fixture
def chain():
    return Chain(finality_depth=20)


def casino_with_pools(chain, count):
    pools = [Pool(chain, chain.deploy_token(f"T{n}"), complete=True) for n in range(count)]
    for pool in pools:
        pool.deposit(address_of("founder"), 1_000 * ETH)
    return Yolo(chain, games=[Flipper], pools=pools), pools


def findings(project, kind):
    return [block for (block,) in project.sql("SELECT block_number FROM findings WHERE kind = %s", [kind])]


def cheat(yolo):
    yolo.settle(yolo.place(Flipper()), [True], "multiplier")


def failing_duties(project):
    return [name for (name,) in project.sql("SELECT name FROM duties WHERE error IS NOT NULL")]


# Polling


@pytest.mark.parametrize(
    ("blocks_per_second", "pools", "max_blocks"),
    [(0, 0, None), (1 / 12, 1, None), (0.5, 0, None), (4, 3, None), (2, 0, 10)],
)
def test_an_idle_chain_costs_at_most_190_000_calls_a_day(blocks_per_second, pools, max_blocks, chain, watching):
    casino_with_pools(chain, pools)
    with Node(chain, max_blocks=max_blocks) as node, watching(node, blocks_per_second) as watch:
        assert 120_000 < watch.calls_per_day(node, 200) <= 190_000


def test_a_poll_sees_a_fault_at_once_and_the_cursor_keeps_up_with_empty_blocks(project, chain, watching):
    yolo, _ = casino_with_pools(chain, 0)
    with Node(chain) as node, watching(node) as watch:
        cheat(yolo)
        assert watch.seconds_until(lambda: findings(project, "multiplier")) < 1.5
        head = chain.head + 20
        assert watch.seconds_until(lambda: watch.follower.cursor.number >= head) < 12
        watch.run(15)
    assert project.json("status")["chains"][0]["final_block"] > findings(project, "multiplier")[0]
    assert_as_played(project.database_url, chain)


def test_logs_that_a_quiet_step_missed_are_found_by_the_next_polls(project, chain, watching):
    yolo, _ = casino_with_pools(chain, 0)
    with Node(chain) as node, watching(node) as watch:
        node.hooks.append(faults.empty)
        cheat(yolo)
        fault_block = chain.head
        watch.seconds_until(lambda: watch.follower.cursor.number >= fault_block)
        assert findings(project, "multiplier") == []
        node.hooks.clear()
        assert watch.seconds_until(lambda: findings(project, "multiplier")) < 1.5


def test_an_allowance_paces_following_and_status_gives_the_delay(project, chain, watching):
    yolo, _ = casino_with_pools(chain, 1)
    with Node(chain) as node, watching(node, requests_per_day=10_000) as watch:
        assert 6_000 < watch.calls_per_day(node, 1_200) <= 10_000
        [status] = project.json("status")["chains"]
        cheat(yolo)
        assert watch.seconds_until(lambda: findings(project, "multiplier")) <= status["delay_seconds"] + 4 < 72
    assert f"sees a new bet within {status['delay_seconds']:g} s" in project.run("status").out


def test_a_costly_start_delays_no_bet(project, chain, watching):
    yolo, _ = casino_with_pools(chain, 3)
    with (
        Node(chain) as node,
        SocketServer(chain) as socket,
        watching(node, 1, ws=socket.url, requests_per_day=10_000) as watch,
    ):
        watch.follower.node.meter.add({"eth_call": 300})
        watch.tick()
        cheat(yolo)
        wait_for(lambda: watch.poller._doorbell._rung)
        assert watch.seconds_until(lambda: findings(project, "multiplier")) < 3


def test_bets_beyond_an_allowance_wait_for_the_next_step(project, chain, watching, caplog):
    yolo, _ = casino_with_pools(chain, 0)
    with Node(chain) as node, watching(node, 1, requests_per_day=40_000) as watch:
        watch.follower.node.meter.add({"eth_call": 4_000})
        before, start = node.calls.total(), watch.seconds
        for _ in range(60):
            yolo.play(1)
            watch.run(10)
        assert node.calls.total() - before <= 1.1 * (60 + 40_000 * (watch.seconds - start) / DAY)
        assert caplog.text.count("ahead of requests_per_day") == 1
        watch.run(80)
    assert_as_played(project.database_url, chain)


def test_status_counts_the_calls_by_method(project, chain, yolo):
    chain.mine(30_000)
    with Node(chain) as node:
        [status] = project.follow(chain, node).json("sync")["chains"]
    assert status["calls_per_day"] == dict(node.calls)


# The WebSocket


@pytest.mark.parametrize(("blocks_per_second", "pools"), [(0.5, 0), (4, 3)])
def test_with_a_socket_an_idle_chain_costs_at_most_10_000_calls_a_day(blocks_per_second, pools, chain, watching):
    casino_with_pools(chain, pools)
    with Node(chain) as node, SocketServer(chain) as socket, watching(node, blocks_per_second, ws=socket.url) as watch:
        assert 4_000 < watch.calls_per_day(node, 1_400) <= 10_000
    assert socket.subscriptions == 1


def test_a_push_starts_a_step_and_waits_for_a_node_that_lags(project, chain, watching):
    yolo, _ = casino_with_pools(chain, 0)
    with Node(chain) as node, SocketServer(chain) as socket, watching(node, 0, ws=socket.url) as watch:
        node.lag_blocks = 2
        cheat(yolo)
        wait_for(lambda: socket.pushes == 2 and watch.poller._doorbell._last_rung == chain.head)
        watch.run(0.3)
        assert findings(project, "multiplier") == []
        node.lag_blocks = 0
        assert watch.seconds_until(lambda: findings(project, "multiplier")) < 1


def test_a_dropped_socket_gives_way_to_polling_and_comes_back(project, chain, watching, caplog):
    yolo, _ = casino_with_pools(chain, 0)
    socket = SocketServer(chain).__enter__()
    with Node(chain) as node, watching(node, ws=socket.url) as watch:
        socket.__exit__()
        wait_for(lambda: not watch.poller._doorbell.subscription)
        cheat(yolo)
        assert watch.seconds_until(lambda: findings(project, "multiplier")) < 1.5
        with socket:
            wait_for(lambda: watch.poller._doorbell.subscription)
            assert watch.calls_per_day(node, 600) < 10_000
    assert "polling until the socket is back" in caplog.text
    assert API_KEY not in repr([vars(record) for record in caplog.records])
    assert_as_played(project.database_url, chain)


def test_a_silent_socket_is_found_out_and_loses_nothing(project, chain, watching, monkeypatch):
    monkeypatch.setattr(doorbell, "_LATE_SECONDS", 0)
    yolo, _ = casino_with_pools(chain, 0)
    with Node(chain) as node, SocketServer(chain) as socket, watching(node, ws=socket.url) as watch:
        socket.is_silent = True
        for faults_so_far in 1, 2:
            cheat(yolo)
            assert watch.seconds_until(lambda n=faults_so_far: len(findings(project, "multiplier")) == n) < 65
            wait_for(lambda n=faults_so_far: socket.subscriptions == n + 1)
            watch.run(2)
        cheat(yolo)
        assert watch.seconds_until(lambda: len(findings(project, "multiplier")) == 3) < 1.5
    assert_as_played(project.database_url, chain)


def test_the_daemon_pages_by_the_socket_and_counts_its_pushes(project):
    table = Table()
    with Node(table.chain) as node, SocketServer(table.chain) as socket, Inbox() as inbox:
        project.follow(table.chain, node, ws=socket.url, poll_seconds=600, max_lag_seconds=3_600).append(
            inbox.webhook()
        )
        daemon = project.start()
        wait_for(lambda: socket.subscriptions)
        fault = table.win("multiplier")
        assert inbox.wait("multiplier")["tx_hashes"] == [fault.tx_hash]
        wait_for(lambda: daemon.get("/api/v1/status").json()["chains"][0]["calls_per_day"].get("eth_subscription"))
        assert 'countroom_calls_per_day{chain="test",method="eth_subscription"}' in daemon.get("/metrics").text


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ({"ws": "https://node.example/s3cret-key"}, "ws: it should be a URL"),
        ({"requests_per_day": 5}, "requests_per_day"),
    ],
)
def test_a_wrong_setting_is_named(setting, words, project, chain, yolo):
    with Node(chain) as node:
        result = project.follow(chain, node, **setting).run("status")
    assert result.status == 2 and words in result.err and "s3cret" not in result.err


# PeriodicChecks


def test_a_theft_is_found_within_ten_polls_and_new_bets_do_not_wait_for_the_audit(project, chain, watching):
    yolo, [pool] = casino_with_pools(chain, 1)
    with Node(chain) as node, watching(node) as watch:
        pool.steal(ETH)
        theft_block = chain.head
        assert watch.seconds_until(lambda: findings(project, "pool_balance")) < 10
        assert findings(project, "pool_balance") == [theft_block]

        node.hooks.append(only("eth_call", faults.hang))
        watch.seconds += 10
        chain.mine()
        watch.poller.tick()
        wait_for(lambda: node.in_flight)
        cheat(yolo)
        watch.seconds += 2
        watch.poller.tick()
        assert findings(project, "multiplier") and node.in_flight


@pytest.mark.parametrize("final_depth", [0, 3, 30])
def test_a_pool_is_reconciled_at_the_final_block_at_every_moment(final_depth, project, chain, watching):
    yolo, _ = casino_with_pools(chain, 1)
    chain.finality_depth = final_depth
    chain.mine(300)
    seen = set()
    with Node(chain) as node, watching(node) as watch:
        for _ in range(40):
            yolo.play(1)
            watch.tick()
            [pool] = project.json("pools")
            seen.add((pool["to_block"], pool["reconciled"]))
    assert len(seen) > 2
    assert all(is_reconciled for _, is_reconciled in seen)


def test_steady_yield_is_not_taken_apart_again_and_again(project, chain, watching):
    _, [pool] = casino_with_pools(chain, 1)
    with Node(chain) as node, watching(node, 0) as watch:
        for audit in range(6):
            before = node.calls["eth_call"]
            for _ in range(20):
                pool.earn(10**9 + audit)
            watch.run(7)
        assert node.calls["eth_call"] - before <= 6
        pool.steal(ETH)
        theft_block = chain.head
        pool.earn(10**9)
        watch.run(14)
    assert findings(project, "pool_balance") == [theft_block]


@pytest.mark.parametrize("refuse", [refusal(-32000, "internal error"), refusal(-32000, "missing trie node")])
def test_an_audit_that_cannot_read_is_a_failing_duty_until_it_can(refuse, project, chain, watching):
    _, [pool] = casino_with_pools(chain, 1)
    with Node(chain) as node, watching(node) as watch:
        node.hooks.append(only("eth_call", always(refuse)))
        pool.steal(ETH)
        watch.run(15)
        assert (failing_duties(project), findings(project, "pool_balance")) == (["pool audits"], [])
        node.hooks.clear()
        watch.run(30)
    assert (failing_duties(project), len(findings(project, "pool_balance"))) == ([], 1)


def test_a_failing_duty_with_nothing_left_to_do_stops_failing(project, chain, watching):
    casino_with_pools(chain, 0)
    with Node(chain) as node, watching(node) as watch:
        [(chain_id,)] = project.sql("SELECT id FROM chains")
        duties.note(watch.follower.connection, chain_id, "stuck bets", "The node failed.")
    assert failing_duties(project) == ["stuck bets"]
    with Node(chain) as node, watching(node):
        assert failing_duties(project) == []


def test_a_daemon_finds_a_drained_bank_and_says_when_it_cannot_look(project, chain, watching):
    casino = BetSwirl(chain)
    casino.play(3)
    with Node(chain) as node, watching(node) as watch:
        node.hooks.append(only("eth_call", always(refusal(-32000, "internal error"))))
        casino.bank.steal(ZERO_ADDRESS, casino.bank.balance(ZERO_ADDRESS))
        theft_block = chain.head
        watch.run(70)
        assert (failing_duties(project), findings(project, "pool_balance")) == (["bankroll audits"], [])
        node.hooks.clear()
        watch.run(15)
    assert (failing_duties(project), findings(project, "pool_balance")) == ([], [theft_block])


def test_an_audits_connection_is_closed_only_once_it_has_ended(project, chain, watching):
    casino_with_pools(chain, 1)
    asked, may_answer = Event(), Event()

    def hold(_call, _reply):
        asked.set()
        may_answer.wait(30)

    with Node(chain) as node, watching(node) as watch:
        auditor = watch.follower.checks.auditor
        node.hooks.append(only("eth_call", hold))
        chain.mine(1)
        watch.seconds += 60
        watch.poller.tick()
        assert asked.wait(30)
        auditor.close()
        assert not auditor._connection.closed
        may_answer.set()
        wait_for(lambda: auditor._connection.closed)


def test_a_failing_audit_names_the_pool_and_the_nodes_words(project, chain, watching):
    _, [pool] = casino_with_pools(chain, 1)
    with Node(chain) as node, watching(node) as watch:
        node.hooks.append(only("eth_call", always(refusal(-32000, "internal error"))))
        watch.run(15)
    [(error,)] = project.sql("SELECT error FROM duties WHERE error IS NOT NULL")
    assert pool.address in error.lower()
    assert "internal error" in error


def test_a_failing_second_reading_holds_up_no_other_check(project, chain, watching):
    chain.finality_depth = 400
    yolo, [pool] = casino_with_pools(chain, 1)
    with Node(chain) as node, watching(node, stuck_after_seconds=30) as watch:
        yolo.place(Flipper())
        watch.run(2)
        node.hooks.append(faults.on_range(lambda first, *_: refusal(-1, "oops") if first < chain.head - 300 else None))
        watch.run(130)
        pool.steal(ETH)
        watch.run(50)
    assert failing_duties(project) == ["finality"]
    assert findings(project, "stuck") and findings(project, "pool_balance")


def test_blocks_that_the_node_dropped_before_they_were_final_become_final(project, chain, yolo):
    chain.finality_depth = 500
    with Node(chain) as node:
        project.follow(chain, node).json("sync")
        node.hooks.append(faults.publicnode(chain.head + 1))
        chain.mine(490)
        assert project.json("sync")["chains"][0]["final_block"] == chain.head - 500
    assert_as_played(project.database_url, chain)


def test_a_stuck_bet_has_only_its_own_games_next_blocks_read_again(project, chain, yolo):
    yolo.place(Flipper())
    stuck_block = chain.head
    with Node(chain, max_blocks=10) as node, following(project.follow(chain, node)) as follower:
        chain.mine(1_700)
        follower.converge()
        chain.mine(101)
        queries = []
        node.hooks.append(only("eth_getLogs", lambda call, _: queries.append(call.params[0])))
        follower.converge()
    again = [query for query in queries if int(query.get("fromBlock", hex(chain.head)), 16) < 1_700]
    assert findings(project, "stuck") == [stuck_block]
    assert 0 < len(again) <= 8 and {len(query["address"]) for query in again} == {1}


def test_a_symbol_that_could_not_be_read_is_asked_for_again(project, chain):
    Yolo(chain, currencies=[chain.deploy_token("LATE", 6)]).play(3)
    with Node(chain, only("eth_call", always(refusal(-32000, "internal error")))) as node:
        project.follow(chain, node).json("sync")
        assert project.json("fees", "--include-unfinalized")[0]["symbol"] is None
        node.hooks.clear()
        project.json("sync")
    assert [(row["symbol"], row["decimals"]) for row in project.json("fees", "--include-unfinalized")] == [("LATE", 6)]
