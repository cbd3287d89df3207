"""Nodes refuse, lag and lie in the ways that real ones have. Nothing may be lost or counted twice."""

from itertools import cycle, islice
from multiprocessing.context import SpawnProcess
from threading import Barrier

import psycopg
import pytest

from indexer.node import client, endpoint, failover, ranges, steps
from indexer.node.ceiling import Ceiling
from indexer.node.ranges import LogReader
from indexer.store.database import Database
from indexer.store.log_rows import LogsWithRows, copy_data
from indexer.sync import read_ahead
from indexer.threads import in_background
from tests.indexing import assert_as_played, client_of, following, spans_of
from tests.scripted import faults
from tests.scripted.faults import always, on_logs, only, times
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.server import API_KEY, Reply, refusal
from tests.scripted.yolo import PLAYER, Yolo
from tests.scripted.yolo_games import Flipper
from verifier.errors import ServiceError
from verifier.evm.logs import Log, PackedLogs

pytestmark = pytest.mark.usefixtures("short_pauses")


def hide_block(number):
    return on_logs(lambda logs: [log for log in logs if int(log["blockNumber"], 16) != number])


@pytest.fixture
def clock(monkeypatch):
    """Time passes for the client only as it sleeps, so waits are exact on any machine."""

    class Clock:
        seconds = 1_000.0

        def monotonic(self):
            return self.seconds

        def sleep(self, seconds):
            self.seconds += seconds

    clock = Clock()
    for module in client, endpoint, failover:
        monkeypatch.setattr(module, "time", clock)
    return clock


# Providers' limits

HARMLESS = {
    "Alchemy's 10 blocks": lambda: faults.alchemy(),
    "Infura's result limit": lambda: faults.infura(7),
    "QuickNode's HTTP 413": lambda: faults.quicknode(30),
    "dRPC's misstated limit": lambda: faults.drpc(30),
    "reth's decimal range": lambda: faults.reth(7),
    "geth's batch limit": lambda: faults.geth_batch_limit(2),
    "an empty reply": lambda: times(1, faults.empty),
    "a reply cut short": lambda: times(1, faults.cut_short),
    "three replies cut short": lambda: times(3, faults.cut_short),
    "a lagging replica": lambda: times(1, faults.lagging_replica(130)),
    "old ranges empty at random": lambda: faults.Chaos(1, 0.8, faults=(faults.empty,)),
    "a removed log": lambda: faults.removed_log,
    "a repeated log": lambda: faults.repeated,
    "logs in reverse": lambda: on_logs(lambda logs: logs[::-1]),
    "a zero bloom": lambda: faults.zero_bloom,
    "null for logs": lambda: times(3, only("eth_getLogs", faults.null)),
    "null for headers": lambda: times(3, only("eth_getBlockByNumber", faults.null)),
    "a bad gateway": lambda: times(4, only("eth_getLogs", faults.bad_gateway)),
    "a dropped connection": lambda: times(3, faults.disconnect),
    "a broken body": lambda: times(3, faults.broken_body),
}


@pytest.mark.parametrize("fault", HARMLESS)
def test_nothing_is_lost_or_counted_twice(fault, chain, yolo, sync):
    hook, struck = HARMLESS[fault](), []

    def watched(call, reply):
        struck.append(changed := hook(call, reply))
        return changed

    with Node(chain, watched, timestamps="absent", max_blocks=50 if "random" in fault else None) as node:
        sync(node)
    assert any(struck)


def test_logs_repeated_at_the_boundaries_of_ranges_are_counted_once(chain, yolo, sync):
    with Node(chain, max_blocks=7) as node:
        node.hooks.append(faults.overlapping(node))
        sync(node)


def test_log_index_zero_in_many_blocks_of_one_reply_is_accepted(chain, yolo, sync):
    assert {log["logIndex"] for log in chain.logs()} == {"0x0"}
    with Node(chain) as node:
        sync(node)


def test_two_logs_with_one_index_are_refused_and_neither_is_dropped(project, chain, yolo, sync):
    with chain.block():
        yolo.play(2)
    with Node(chain, faults.shared_log_index) as node:
        result = project.follow(chain, node).run("sync")
        assert result.status == 3 and f"two logs of block {chain.head}" in result.err
        assert project.sql("SELECT 1 FROM logs WHERE block_number = %s", [chain.head]) == []
        node.hooks = [times(2, faults.shared_log_index)]
        sync(node)


@pytest.mark.parametrize(
    ("limit", "cap"),
    [(faults.alchemy(30), 30), (faults.quicknode(700), 700), (faults.drpc(1_000), 1_000)],
    ids=["Alchemy", "QuickNode", "dRPC"],
)
def test_a_cap_on_ranges_is_learnt_and_then_used_in_full(limit, cap, chain, yolo, sync, monkeypatch):
    monkeypatch.setattr(read_ahead, "WORTH_IT_FROM_BLOCKS", 10**9)
    chain.mine(40 * cap)
    with Node(chain, limit) as node:
        spans = spans_of(node)
        sync(node)
    assert sum(span > cap for span in spans) <= 3
    assert len(spans) <= 2 * 40 + 20


def test_a_ceiling_is_tried_again_and_lifted_if_it_has_gone():
    ceiling = Ceiling(100, patience=3)
    ceiling.lower(3, refused=4)
    sizes = []
    for _ in range(5):
        sizes.append(ceiling.value)
        ceiling.note_success(ceiling.value)
    assert sizes == [3, 3, 3, 6, 100]


def test_old_blocks_refused_with_403_need_an_archive_node(project, chain, yolo):
    with Node(chain, faults.publicnode(oldest_block=150)) as node:
        result = project.follow(chain, node).run("sync")
    assert result.status == 3 and "need an archive node" in result.err
    assert "--from-block 100 --to-block 149`" in result.err
    assert node.calls["eth_getLogs"] < 12  # The range, its first block, and the search for the oldest that is served.


def test_old_blocks_come_from_the_endpoint_that_has_them(chain, yolo, sync):
    with Node(chain, faults.publicnode(oldest_block=150)) as recent, Node(chain) as archive:
        sync(recent, archive)


@pytest.mark.parametrize(
    ("limit", "seconds"),
    [(faults.retry_after(7), 7), (faults.ankr_rate_limit("1m10s"), 70), (faults.infura_rate_limit(30), 30)],
    ids=["Retry-After", "Ankr", "Infura"],
)
def test_the_wait_that_a_rate_limit_names_is_kept(limit, seconds, chain, clock):
    with Node(chain, times(2, limit)) as node, client_of(node) as rpc:
        started = clock.seconds
        assert rpc.head().number == chain.head
    assert clock.seconds - started == 2 * seconds


def test_a_rate_limit_is_outlasted_and_does_not_shrink_the_range(chain, yolo, sync):
    with Node(chain, times(30, only("eth_getLogs", faults.infura_rate_limit(0)))) as node:
        spans = spans_of(node)
        sync(node)
    assert spans[:31] == [chain.head - 100 + 1] * 31


def test_a_set_rate_is_never_exceeded(chain, clock):
    with (
        Node(chain) as node,
        client_of(node, max_requests_per_second=4) as rpc,
        client_of(node, max_requests_per_second=4) as other,
    ):
        started = clock.seconds
        for number in range(20):
            (rpc, other)[number % 2].header(number)
        assert clock.seconds - started == (node.http_requests - 1) / 4
        assert not read_ahead.is_worth_it(rpc, 10**7)


def test_at_a_set_rate_few_ranges_are_fetched_ahead(chain, yolo):
    chain.mine(5_000)
    with Node(chain, max_blocks=10) as node, client_of(node, max_requests_per_second=40) as rpc:
        reader = LogReader(rpc)
        list(islice(reader.ranges({bytes(20): 0}, 0, chain.head, rpc.head()), 25))
    assert reader._ahead == 10


def test_a_node_that_stays_down_is_given_up_on_after_about_half_a_minute(chain, clock, monkeypatch):
    monkeypatch.setattr(failover, "_MAX_PAUSE_SECONDS", 5)
    with Node(chain) as node, client_of(node) as rpc:
        rpc.head()
        node.hooks.append(faults.bad_gateway)
        started = clock.seconds
        with pytest.raises(ServiceError, match="502"):
            rpc.head()
    assert 15 < clock.seconds - started < 45


def test_a_reply_above_the_size_limit_is_asked_for_in_parts(chain, yolo, sync, monkeypatch):
    monkeypatch.setattr(ranges, "MAX_REPLY_BYTES", 4_000)
    with Node(chain) as node:
        spans = spans_of(node)
        sync(node)
    assert len(spans) > 10


def test_a_node_that_takes_no_batches(chain, yolo, sync):
    whole = Reply(body=b'{"jsonrpc":"2.0","id":null,"error":{"code":-32600,"message":"invalid request"}}')
    with Node(chain, lambda call, _reply: whole if call.batch_size else None, timestamps="absent") as node:
        sync(node)


def test_batches_grow_back_after_a_passing_fault(chain):
    with Node(chain) as node, client_of(node) as rpc:
        rpc.head()
        node.hooks.append(times(1, faults.bad_gateway))
        for _ in range(12):
            rpc.headers([1, 2])
        before = node.http_requests
        assert len(rpc.headers(range(100))) == 100
    assert node.http_requests == before + 1


def test_a_request_that_hangs_is_timed_out_and_sent_again(chain, yolo, sync):
    with Node(chain, times(1, only("eth_getLogs", faults.hang))) as node:
        sync(node, timeout_seconds=1)


# Times and finality


@pytest.mark.parametrize("timestamps", ["hex", "absent", "zero", "number"])
@pytest.mark.parametrize("block_seconds", [None, 2, 3], ids=["no block time", "right block time", "wrong block time"])
def test_every_log_gets_the_time_of_its_block(timestamps, block_seconds, project, chain, yolo, sync):
    with Node(chain, timestamps=timestamps) as node:
        sync(node, **({"block_seconds": block_seconds} if block_seconds else {}))
    stored = project.sql("SELECT block_number, block_time FROM logs")
    assert stored == [(number, chain.blocks.timestamp(number)) for number, _ in stored]
    needs_headers = timestamps in ("absent", "zero") and block_seconds != 2
    assert (node.calls["eth_getBlockByNumber"] > len(stored)) == needs_headers


@pytest.mark.parametrize("reply", [refusal(-32000, "finalized block not found"), Reply(), refusal(-1, "oops", 500)])
def test_a_depth_stands_in_for_a_finalized_tag_that_fails(reply, project, chain, yolo, sync):
    with Node(chain, lambda call, _reply: reply if call.params[:1] == ["finalized"] else None) as node:
        sync(node, finality_depth=17)
    assert project.sql("SELECT final_block FROM cursors") == [(chain.head - 17,)]


def test_indexing_goes_on_past_a_frozen_finalized_tag(project, chain, yolo, sync):
    with Node(chain) as node:
        node.hooks.append(faults.frozen_finality(node, 120))
        sync(node)
    assert project.sql("SELECT final_block, indexed_block FROM cursors") == [(120, chain.head)]


def test_a_head_that_goes_down_deletes_nothing(project, chain, yolo, sync):
    with Node(chain) as node:
        sync(node)
        node.lag_blocks = 50
        sync(node)
        assert project.sql("SELECT indexed_block FROM cursors") == [(chain.head,)]
        node.lag_blocks = 0
        yolo.play(2)
        sync(node)


# Logs left out where no reply shows it


def test_a_placement_left_out_of_the_middle_of_a_reply_is_fetched_again(project, chain, yolo, sync):
    bet = yolo.place(Flipper())
    yolo.play(2)
    yolo.settle(bet)
    with Node(chain, times(1, hide_block(bet.block_number))) as node:
        sync(node)
    assert project.sql("SELECT 1 FROM incidents WHERE kind = 'orphan'") == []


def test_a_placement_missed_by_an_earlier_run_is_fetched_at_its_settlement(project, chain, yolo, sync):
    bet = yolo.place(Flipper())
    with Node(chain, hide_block(bet.block_number)) as node:
        project.follow(chain, node).json("sync")
        node.hooks.clear()
        yolo.settle(bet)
        sync(node)
    assert project.sql("SELECT 1 FROM incidents WHERE kind = 'orphan'") == []


def test_a_settlement_that_was_left_out_is_fetched_before_its_bet_is_called_stuck(project, chain, yolo, sync):
    hidden = yolo.settle(yolo.place(Flipper())).transaction.block_number
    yolo.play(2)
    chain.mine(2, seconds=3_600)
    with Node(chain, times(1, hide_block(hidden))) as node:
        sync(node)
    assert project.sql("SELECT 1 FROM incidents WHERE kind = 'stuck'") == []


def test_logs_missed_near_the_head_are_recovered_before_they_are_final(project, chain, yolo, sync):
    chain.finality_depth = 30
    with Node(chain) as node:
        sync(node)
        missed = yolo.play(3, fault_rate=1)[-1].transaction.block_number
        node.hooks.append(faults.empty)
        project.json("sync")
        assert project.sql("SELECT 1 FROM logs WHERE block_number = %s", [missed]) == []
        node.hooks.clear()
        chain.mine(30)
        sync(node)
    assert project.sql("SELECT final_block FROM cursors") == [(missed,)]


# Several endpoints


@pytest.mark.parametrize("place", [1, -1], ids=["first", "second"])
@pytest.mark.parametrize("fault", ["dead", "lagging", "empty", "cut_short", "bad_gateway", "hang"])
def test_one_sound_endpoint_is_enough(fault, place, chain, yolo, sync):
    with Node(chain) as dead:
        pass
    hooks = [getattr(faults, fault)] if fault not in ("dead", "lagging") else []
    with Node(chain, *hooks, lag_blocks=60 * (fault == "lagging")) as faulty, Node(chain, max_blocks=40) as sound:
        sync(*[dead if fault == "dead" else faulty, sound][::place], timeout_seconds=1 if fault == "hang" else 10)
    assert fault != "hang" or faulty.http_requests <= 3


def test_a_dead_spare_does_not_stop_the_reading_of_a_getter_that_fails(project, chain, sync):
    pool = Pool(chain)
    pool.deposit(PLAYER, 10**24)
    Yolo(chain, pools=[pool]).play(20)
    with Node(chain) as dead:
        pass
    with Node(chain, faults.no_finality, state_depth=2) as pruned:
        sync(pruned, dead)


def test_an_endpoint_that_has_not_reached_a_deployment_does_not_deny_the_contract(chain, yolo, sync):
    with Node(chain, lag_blocks=chain.head - 50) as syncing, Node(chain) as sound:
        sound.hooks.append(times(1, only("eth_getCode", faults.bad_gateway)))
        sync(sound, syncing)


def test_a_sync_does_not_stop_at_the_head_of_a_spare_that_lags(chain, yolo, sync):
    with Node(chain, times(1, faults.bad_gateway)) as sound, Node(chain, lag_blocks=30) as spare:
        sync(sound, spare)


def test_a_second_opinion_is_waited_for_through_a_passing_fault(chain, yolo, sync):
    with Node(chain, faults.empty) as liar, Node(chain, times(2, only("eth_getLogs", faults.bad_gateway))) as sound:
        sync(liar, sound)


def test_an_endpoint_that_stalls_is_left_for_one_that_moves(project, chain, yolo, monkeypatch):
    monkeypatch.setattr(client, "_STALLED_HEAD_SECONDS", 0)
    with Node(chain) as stalled, Node(chain) as moving, following(project.follow(chain, stalled, moving)) as follower:
        follower.converge(is_polling=True)
        stalled_at = chain.head
        yolo.play(5)
        stalled.lag_blocks = chain.head - stalled_at
        follower.converge(is_polling=True)
    assert_as_played(project.database_url, chain)


# What strangers write


def test_nul_bytes_in_a_symbol_are_stored_and_shown_safely(project, chain, sync):
    token = chain.deploy_token("U\x00S\x1b[2JD")
    games = Yolo(chain, currencies=[token])
    games.settle(games.place(Flipper(), currency=token), fault="multiplier")
    with Node(chain) as node:
        sync(node)
    [finding] = project.json("findings")
    assert finding["message"].isprintable()


def test_sums_are_exact_beyond_256_bits(project, chain, sync):
    games = Yolo(chain)
    for _ in range(3):
        games.settle(games.place(Flipper(is_gold=True), 2**256 - 1), [False])
    with Node(chain) as node:
        sync(node)
    assert project.json("fees")[0]["wagered"] == str(3 * (2**256 - 1))


@pytest.mark.parametrize(
    "fault",
    [
        faults.key_in_error,
        always(Reply(status=500, body=b"x" * 285 + API_KEY.encode())),
        always(Reply(result=f"bad key {API_KEY}")),
    ],
    ids=["in an error", "where a page is cut", "as a result"],
)
def test_no_part_of_the_key_reaches_an_error_or_a_log(fault, project, chain, yolo, caplog):
    caplog.set_level("DEBUG", "indexer")
    with Node(chain, fault) as node:
        result = project.follow(chain, node).run("sync")
    assert result.status == 3
    assert API_KEY[:8] not in result.out + result.err + repr([vars(record) for record in caplog.records])


# The second process


@pytest.fixture
def readers(chain, yolo, monkeypatch):
    """The processes that were started to read a long history."""
    chain.mine(read_ahead.WORTH_IT_FROM_BLOCKS)
    yolo.play(5)
    started, start = [], SpawnProcess.start

    def start_and_record(process):
        started.append(process)
        start(process)

    monkeypatch.setattr(SpawnProcess, "start", start_and_record)
    yield started
    assert started and all(process.exitcode is not None for process in started)


def test_a_long_history_is_read_whole_by_the_second_process(chain, readers, sync):
    with Node(chain, times(1, faults.empty), times(1, only("eth_getLogs", faults.null))) as node:
        sync(node)


def test_what_the_second_process_learns_of_the_node_is_kept(project, chain, readers):
    with (
        Node(chain, faults.alchemy(max_blocks=1_000), times(1, faults.empty)) as node,
        following(project.follow(chain, node)) as follower,
    ):
        follower.converge()
        assert follower.node.span_cap.value == 1_000
        assert follower.node.endpoints[0].has_omitted_logs


def test_an_error_crosses_from_the_second_process_without_the_key(project, chain, readers):
    with Node(chain, only("eth_getLogs", always(refusal(-1, f"Archive plan needed for {API_KEY}", 403)))) as node:
        result = project.follow(chain, node).run("sync")
    assert result.status == 3 and "need an archive node" in result.err and API_KEY not in result.err


def test_the_death_of_the_second_process_is_an_error_and_loses_nothing(project, chain, readers, sync):
    with Node(chain, only("eth_getLogs", lambda _call, _reply: readers[0].kill())) as node:
        result = project.follow(chain, node).run("sync")
        assert result.status == 3 and "ended early" in result.err
        node.hooks.clear()
        sync(node)


def test_the_second_process_ends_when_a_step_fails(project, chain, readers, monkeypatch):
    monkeypatch.setattr("verifier.books.derive.Deriver.derive", lambda *_: 1 / 0)
    with Node(chain) as node, following(project.follow(chain, node)) as follower:
        with pytest.raises(ZeroDivisionError) as failure:
            follower.converge()
        assert failure.traceback and readers[0].exitcode is not None


# The database


def test_two_writers_that_start_from_one_cursor_count_nothing_twice(project, chain, yolo):
    both_have_read_the_cursor = Barrier(2, timeout=30)

    def meet(_call, reply):
        both_have_read_the_cursor.wait()
        return reply

    with (
        Node(chain, times(1, only("eth_getLogs", meet))) as one,
        Node(chain, times(1, only("eth_getLogs", meet))) as other,
        following(project.follow(chain, one)) as first,
        following(project.follow(chain, other)) as second,
    ):
        for run in [in_background(first.converge), in_background(second.converge)]:
            run.result(60)
    assert_as_played(project.database_url, chain)


def test_a_writer_that_always_comes_too_late_leaves_the_work_to_the_other(project, chain, yolo):
    with Node(chain) as fast, Node(chain) as slow, following(project.follow(chain, fast)) as daemon:

        def overtake(call, _reply):
            if call.method == "eth_getBlockByNumber" and call.params[0] in ("latest", "finalized"):
                if call.params[0] == "finalized":
                    daemon.converge()
                chain.mine()

        slow.hooks.append(overtake)
        project.follow(chain, slow).json("sync")
    assert_as_played(project.database_url, chain)


def test_each_transaction_may_get_another_session_as_behind_a_pooler(project, chain, yolo, sync, monkeypatch):
    connect, sessions = Database.connect, []

    class Pooled:
        def __init__(self, database):
            self._sessions = [connect(database), connect(database)]
            self._turns = cycle(self._sessions)
            self._session = next(self._turns)
            sessions.extend(self._sessions)

        def __getattr__(self, name):
            if self._session.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                self._session = next(self._turns)
            return getattr(self._session, name)

    for module in ranges, steps:
        monkeypatch.setattr(module, "LOGS_PER_REPLY", 8)
    chain.finality_depth = 20
    with Node(chain, max_blocks=20) as node, monkeypatch.context() as pooler:
        pooler.setattr(Database, "connect", lambda database: Pooled(database))
        with following(project.follow(chain, node)) as follower:
            follower.converge()
            chain.reorg(10, remine=True)
            follower.converge()
            follower.repair(100, chain.head)
    for session in sessions:
        session.close()
    assert_as_played(project.database_url, chain)


# Requests


def test_a_block_at_the_head_costs_three_requests(project, chain, yolo):
    chain.finality_depth = 64
    with Node(chain) as node, following(project.follow(chain, node, poll_seconds=3_600)) as follower:
        follower.converge(is_polling=True)
        before = node.http_requests
        for _ in range(10):
            with chain.block():
                yolo.play(1)
            follower.converge(is_polling=True)
    assert node.http_requests - before == 10 * 3
    assert_as_played(project.database_url, chain)


def test_logs_that_were_decoded_ahead_get_their_data_back_from_their_rows():
    originals = [b"", b"\1" * 32, bytes(300) + b"\7"]
    logs = [
        Log(5, index, b"\2" * 32, 9, b"\3" * 32, b"\4" * 20, b"\5" * 32, data) for index, data in enumerate(originals)
    ]
    rows = copy_data(1, logs)
    assert [log.data for log in LogsWithRows(PackedLogs.of(logs, lambda _: (1,)).chunks, rows).whole()] == originals
