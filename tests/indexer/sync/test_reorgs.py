"""After the chain or the configuration changes, the database is as a fresh sync would leave it."""

import pytest

from countroom.config import Config
from countroom.devnet.traffic import Traffic
from indexer.node import ranges, steps
from indexer.store.database import Database
from indexer.sync.follower import Follower
from tests.indexing import assert_as_played, assert_same_state, following, shorten_pauses, stored_state
from tests.scripted import faults
from tests.scripted.chain import Chain
from tests.scripted.faults import on_logs, on_range, only, times
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.server import Reply
from tests.scripted.yolo import ADDRESSES, PLAYER, Yolo
from tests.scripted.yolo_games import Flipper, Quantum

DAY = 86_400


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    shorten_pauses(monkeypatch)


@pytest.fixture
def chain():
    return Chain(finality_depth=40)


@pytest.fixture
def yolo(chain):
    games = Yolo(chain)
    games.play(40, fault_rate=0.2)
    return games


@pytest.fixture
def node(chain):
    with Node(chain) as node:
        yield node


@pytest.fixture
def assert_as_fresh(project, new_project):
    def check(*, but_for=()):
        fresh = new_project()
        fresh.config.write_text(project.config.read_text().replace(project.database_url, fresh.database_url))
        fresh.json("sync")
        clean = {name: rows for name, rows in stored_state(fresh.database_url).items() if name not in but_for}
        assert_same_state(stored_state(project.database_url), clean)

    return check


def deep_reorgs(project):
    return project.sql("SELECT severity, state FROM incidents WHERE kind = 'deep_reorg'")


def after_reply_to(tag, action):
    """Acts once, between the reply about this block and the next request."""

    def hook(call, reply):
        if call.method == "eth_getBlockByNumber" and call.params[0] == tag:
            action()
            return reply
        return None

    return times(1, hook)


@pytest.mark.parametrize("is_running", [True, False], ids=["running", "stopped"])
@pytest.mark.parametrize("depth", [1, 3, 40, 41, 80])
def test_a_reorg_is_undone_and_is_an_incident_only_below_final(
    depth, is_running, project, chain, yolo, node, assert_as_fresh
):
    with following(project.follow(chain, node)) as follower:
        follower.converge()
        chain.reorg(depth)
        yolo.play(depth // 2 + 3, fault_rate=0.2)
        follower.converge(is_polling=True) if is_running else project.json("sync")
    assert_as_played(project.database_url, chain)
    assert_as_fresh()
    assert deep_reorgs(project) == ([("critical", "open")] if depth > 40 else [])


def test_a_reorg_to_a_shorter_chain(project, chain, yolo, node, assert_as_fresh):
    project.follow(chain, node).json("sync")
    chain.reorg(20)
    yolo.play(2)
    assert project.json("sync")["chains"][0]["indexed_block"] == chain.head
    assert_as_played(project.database_url, chain)
    assert_as_fresh()


def test_a_transaction_mined_again_is_counted_once(project, chain, yolo, node, assert_as_fresh):
    before = project.follow(chain, node).json("sync")["bets"]
    assert chain.reorg(15, remine=True)
    assert project.json("sync")["bets"] == before
    assert_as_played(project.database_url, chain)
    assert_as_fresh()


def test_the_incident_of_a_block_that_vanished_is_retracted(project, chain, node):
    games = Yolo(chain)
    games.settle(games.place(Flipper()), fault="multiplier")
    project.follow(chain, node).json("sync")
    chain.reorg(1)
    chain.mine(2)
    assert project.json("sync")["bets"]["pending"] == 1
    assert project.sql("SELECT kind, state FROM incidents") == [("multiplier", "retracted")]


@pytest.mark.parametrize("depth", [4, 5, 6, 9], ids=["after", "the day's first block", "its last block", "before"])
def test_a_reorg_across_the_end_of_a_day(depth, project, chain, node, assert_as_fresh):
    pool = Pool(chain)
    pool.deposit(PLAYER, 10**24)
    games = Yolo(chain, pools=[pool])
    games.play(3)
    pool.earn(10**18)
    with following(project.follow(chain, node)) as follower:
        follower.converge()
        chain.mine(1, seconds=DAY)
        follower.converge()
        games.play(2)
        follower.converge()
        chain.reorg(depth)
        pool.earn(5 * 10**18)
        games.play(4)
        follower.converge()
        chain.mine(1, seconds=DAY)
        games.play(1)
        follower.converge()
    assert_as_fresh()


def test_a_second_reorg_during_the_search_for_the_fork_leaves_no_replaced_log(project, chain, yolo, node):
    project.follow(chain, node).json("sync")
    fork = chain.head - 5
    chain.reorg(5)
    chain.mine(6)

    def reorg_again():
        chain.reorg(chain.head - fork + 3)
        chain.mine(12)

    node.hooks.append(after_reply_to(hex(fork), reorg_again))
    project.json("sync")
    assert_as_played(project.database_url, chain)


def test_a_reorg_just_after_the_cursor_was_checked_leaves_no_replaced_log(project, chain, yolo, node):
    chain.finality_depth = 0
    cursor = project.follow(chain, node).json("sync")["chains"][0]["indexed_block"]
    chain.finality_depth = 10
    chain.mine(50)

    def reorg():
        chain.reorg(55)
        yolo.play(30)

    node.hooks.append(after_reply_to(hex(cursor), reorg))
    project.json("sync")
    assert_as_played(project.database_url, chain)


def test_one_wrong_header_deletes_nothing(project, chain, yolo, node):
    def forge(_call, reply):
        return Reply({**reply.result, "hash": "0x" + "ab" * 32})

    [(version,)] = project.follow(chain, node).json("sync") and project.sql("SELECT version FROM segments")
    node.hooks.append(times(1, only("eth_getBlockByNumber", forge)))
    project.json("sync")
    assert project.sql("SELECT version FROM segments") == [(version,)]


def test_an_endpoint_on_a_chain_of_its_own_deletes_nothing(project, chain, yolo, node):
    project.follow(chain, node).json("sync")
    astray = Chain(head=chain.head)
    astray.reorg(70)
    astray.mine(70)
    with Node(astray) as liar:
        project.follow(chain, liar, node).json("sync")
    assert_as_played(project.database_url, chain)
    assert deep_reorgs(project) == []


def test_undoing_a_reorg_touches_only_the_rows_near_it(project, chain, yolo, node):
    yolo.play(200)
    with following(project.follow(chain, node)) as follower:
        follower.converge()
        yolo.play(2)
        follower.converge()
        query = "SELECT block_number, xmin::text FROM bets UNION ALL SELECT block_number, xmin::text FROM logs"
        fork, before = chain.head - 4, project.sql(query)
        chain.reorg(4)
        chain.mine(5)
        node.calls.clear()
        follower.converge()
    assert sorted(project.sql(query)) == sorted(row for row in before if row[0] <= fork)
    assert node.calls.total() < 25


@pytest.mark.parametrize("blocks_since", [0, 70], ids=["shallow", "below final"])
def test_a_reorg_on_anvil(blocks_since, project, anvil, casino, assert_as_fresh):
    traffic = Traffic(casino, seed=1)
    traffic.play(20, fault_rate=0.2)
    anvil.mine(blocks_since)
    _, _, tables = casino.config().partition("[chains")
    project.config.write_text(f'database_url = "{project.database_url}"\n[chains{tables}')
    project.json("sync")
    before = set(project.sql("SELECT block_hash FROM logs"))
    anvil.reorg(blocks_since + 3)
    traffic.play(10, fault_rate=0.2)
    project.json("sync")
    assert before - set(project.sql("SELECT block_hash FROM logs"))
    assert_as_fresh()
    assert bool(deep_reorgs(project)) == (blocks_since > 64)


# Repairs


@pytest.fixture
def hole(project, chain, yolo, node):
    """The blocks of a faulty bet, which the node hid every time that it was asked."""
    first = chain.head + 1
    yolo.settle(yolo.place(Flipper()), fault="multiplier")
    yolo.play(30)
    node.hooks.append(on_logs(lambda logs: [log for log in logs if int(log["blockNumber"], 16) - first not in (0, 1)]))
    project.follow(chain, node).json("sync")
    node.hooks.clear()
    return "--from-block", first, "--to-block", first + 1


def test_repair_reports_what_changed(project, chain, hole, assert_as_fresh):
    report = project.json("repair", *hole)
    assert (report["logs_added"], report["findings_added"], report["findings_removed"]) == (2, 1, 0)
    assert {status: count for status, count in report["bets"].items() if count} == {"mismatched": 1}
    assert_as_fresh()
    again = project.json("repair", *hole)
    assert not any([again["logs_added"], again["findings_added"], *again["bets"].values()])


def test_repair_gets_its_turn_beside_a_daemon_that_keeps_writing(project, chain, yolo, node, hole):
    with Node(chain) as other, following(project.follow(chain, other)) as daemon:

        def write_meanwhile(_call, _reply):
            yolo.play(1)
            daemon.converge()

        node.hooks.append(only("eth_getLogs", write_meanwhile))
        report = project.follow(chain, node).json("repair", *hole)
        assert (report["logs_added"], report["bets"]["verified"]) == (2, 0)
        yolo.play(1)
        daemon.converge()
    assert_as_played(project.database_url, chain)


def test_repair_from_a_node_that_has_lost_its_history_deletes_nothing(project, chain, yolo, node):
    project.follow(chain, node).json("sync")
    node.hooks.append(faults.empty)
    assert project.json("repair", "--from-block", 0, "--to-block", chain.head)["logs_added"] == 0
    assert_as_played(project.database_url, chain)


# Changes of configuration


def follow_without(project, chain, node, *games):
    kinds = {ADDRESSES[game]: chain.contracts[ADDRESSES[game]].kind for game in games}
    for address in kinds:
        chain.contracts[address].kind = None
    project.follow(chain, node)
    for address, kind in kinds.items():
        chain.contracts[address].kind = kind
    return project


def test_contracts_added_later_are_backfilled_by_themselves_in_one_pass(project, chain, yolo, node, assert_as_fresh):
    follow_without(project, chain, node, Flipper, Quantum).json("sync")
    asked = []
    node.hooks.append(only("eth_getLogs", lambda call, _reply: asked.append(set(call.params[0]["address"]))))
    project.follow(chain, node).json("sync")
    assert asked == [{ADDRESSES[Flipper], ADDRESSES[Quantum]}] * 2
    assert_as_played(project.database_url, chain)
    assert_as_fresh()


def test_an_interrupted_backfill_goes_on_from_where_it_was(project, chain, yolo, node, assert_as_fresh, monkeypatch):
    follow_without(project, chain, node, Flipper).json("sync")
    monkeypatch.setattr(steps, "LOGS_PER_REPLY", 0)
    monkeypatch.setattr(ranges, "_FIRST_SPAN", 10)

    def interrupt(*_):
        raise KeyboardInterrupt

    with Node(chain) as first, following(project.follow(chain, first), interrupt) as follower:
        with pytest.raises(KeyboardInterrupt):
            follower.converge()
        assert project.sql("SELECT is_stale FROM cursors") == [(True,)]
    firsts = []
    node.hooks.append(on_range(lambda first, _last, _logs: firsts.append(first)))
    project.follow(chain, node).json("sync")
    assert min(firsts) == 110
    assert_as_fresh()


def test_a_placement_left_out_of_a_backfill_is_fetched_again(project, chain, yolo, node):
    follow_without(project, chain, node, Flipper).json("sync")
    node.hooks.append(times(1, on_logs(lambda logs: logs[1:])))
    project.follow(chain, node).json("sync")
    assert_as_played(project.database_url, chain)


def test_a_lowered_start_block_fetches_the_earlier_logs(project, chain, yolo, node, assert_as_fresh):
    project.follow(chain, node, start_block=141).json("sync")
    project.follow(chain, node).json("sync")
    assert_as_played(project.database_url, chain)
    assert_as_fresh()


@pytest.mark.parametrize("start_block", [141, 190], ids=["behind the cursor", "ahead of it"])
def test_a_raised_start_block_drops_the_bets_and_keeps_the_logs(
    start_block, project, chain, yolo, node, assert_as_fresh
):
    project.follow(chain, node).json("sync")
    logs = project.sql("SELECT count(*) FROM logs")
    chain.mine(20)
    project.follow(chain, node, start_block=start_block).json("sync")
    assert project.sql("SELECT count(*) FROM logs") == logs
    assert_as_fresh(but_for=["logs"])


def test_a_removed_contract_leaves_only_its_logs_and_can_come_back(project, chain, yolo, node, assert_as_fresh):
    project.follow(chain, node).json("sync")
    follow_without(project, chain, node, Flipper).json("sync")
    assert_as_fresh(but_for=["logs"])
    yolo.play(10)
    project.json("sync")
    project.follow(chain, node).json("sync")
    assert_as_played(project.database_url, chain)


def test_a_renamed_chain_keeps_its_data(project, chain, yolo, node):
    project.follow(chain, node).json("sync")
    node.calls.clear()
    assert [each["name"] for each in project.follow(chain, node, name="renamed").json("sync")["chains"]] == ["renamed"]
    assert node.calls["eth_getLogs"] == 0
    assert_as_played(project.database_url, chain)


def test_reverify_needs_no_node(project, chain):
    pool = Pool(chain)
    pool.deposit(PLAYER, 10**24)
    games = Yolo(chain, pools=[pool])
    games.play(10, fault_rate=0.3)
    pool.steal(10**18)
    chain.mine(2, seconds=DAY)
    games.play(10, fault_rate=0.3)
    with Node(chain) as node:
        project.follow(chain, node).json("sync")
    before = stored_state(project.database_url)
    project.json("reverify")
    assert_same_state(stored_state(project.database_url), before)


def test_a_spare_that_lags_after_a_reorg_confirms_no_silence(project):
    chain = Chain(31337, head=100, finality_depth=0)
    casino = Yolo(chain)
    chain.mine(30)
    with Node(chain) as node, Node(chain) as spare:
        plan = Config(project.follow(chain, node, spare).config).plans["test"]
        with Follower(plan, Database(project.database_url, None)) as follower:
            follower.converge(to_block=110)
            chain.reorg(15)  # Shorter now than the spare last said.
            casino.place(Flipper())
            spare.lag_blocks, node.hooks = 2, [faults.times(1, faults.empty)]
            follower.converge()
    assert project.json("status")["bets"]["pending"] == 1
