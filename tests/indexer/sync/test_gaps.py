"""Blocks that no node will serve: following goes on, and nothing across them is called an orphan or a theft."""

import re

import pytest

from tests.indexing import assert_as_played, assert_same_state, stored_state
from tests.own_casino import EdgedCoin
from tests.project.test_examples import EXAMPLES, example, findings_of
from tests.recordings.replay import Replay
from tests.scripted import faults
from tests.scripted.abi import ZERO_ADDRESS, address_of
from tests.scripted.bank import Split
from tests.scripted.betswirl import BetSwirl
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import Flipper
from tests.verifier.books.test_three_checks import betswirl, settled

pytestmark = pytest.mark.usefixtures("short_pauses")
ETH, ALICE = 10**18, address_of("alice")


class Downtime:
    """Both casinos play before, during and after blocks that the node then drops."""

    def __init__(self, project, chain, node):
        self.pool = pool = Pool(chain, complete=True)
        pool.deposit(ALICE, 1_000 * ETH)
        self.yolo, betswirl = yolo, _ = Yolo(chain, pools=[pool]), BetSwirl(chain)
        self.before = yolo.settle(yolo.place(Flipper()), [True], "multiplier")
        pool.steal(ETH)
        betswirl.play(10)
        ended_in_gap = yolo.place(Flipper())
        project.follow(chain, node).json("sync")

        self.first = chain.head + 1
        yolo.settle(ended_in_gap, [True])
        self.within = yolo.settle(yolo.place(Flipper()), [True], "fee_total")
        pool.withdraw(ALICE, pool.shares(ALICE) // 2)
        betswirl.bank.withdraw(ZERO_ADDRESS, 10 * ETH)
        betswirl.bank.set_split(ZERO_ADDRESS, Split(6_000, 1_000, 1_000, 1_000, 1_000))
        betswirl.play(10)
        begun_in_gap = [(each, each.place_random()) for each in (yolo, betswirl)]
        chain.mine(2_000)
        self.last = chain.head

        for casino, bet in begun_in_gap:
            casino.settle(bet)
        betswirl.play(10)
        self.after = yolo.settle(yolo.place(Flipper()), [True], "outcome")
        pool.steal(2 * ETH)
        chain.mine(5)
        node.hooks.append(faults.publicnode(self.last + 1))


@pytest.fixture
def node(chain):
    with Node(chain) as node:
        yield node


@pytest.fixture
def downtime(project, chain, node):
    return Downtime(project, chain, node)


def skip(project, first, last):
    return project.json("skip", "--from-block", first, "--to-block", last)


def kinds(project):
    return [finding["kind"] for finding in project.json("findings")]


def test_the_error_gives_the_command_with_which_following_goes_on(project, chain, downtime):
    result = project.run("sync")
    [command] = re.findall(r"`countroom (skip .*)`", result.err)
    assert result.status == 3 and command.endswith(f"--from-block {downtime.first} --to-block {downtime.last}")
    assert project.run(*command.split()).status == 0

    status = project.json("sync")
    assert status["chains"][0]["indexed_block"] == chain.head
    assert status["chains"][0]["gaps"] == [{"from_block": downtime.first, "to_block": downtime.last}]
    assert (status["bets"]["unverifiable"], status["bets"]["pending"]) == (2, 1)
    assert kinds(project) == ["multiplier", "pool_balance", "outcome", "pool_balance"]
    [gap] = [each for each in project.json("incidents") if each["kind"] == "gap"]
    assert (gap["state"], f"Blocks {downtime.first} to {downtime.last}" in gap["summary"]) == ("open", True)


def test_deriving_again_crosses_the_gap_in_the_same_way(project, downtime):
    skip(project, downtime.first, downtime.last)
    project.json("sync")
    before = stored_state(project.database_url)
    project.json("reverify")
    assert_same_state(stored_state(project.database_url), before)
    assert project.json("incidents", "--state", "retracted") == []


def test_reports_name_the_gap(project, downtime):
    skip(project, downtime.first, downtime.last)
    project.json("sync")
    named = f"Blocks {downtime.first} to {downtime.last} are"
    statement = project.json("statement", ALICE)
    assert [each["message"].startswith(named) for each in statement["missing"]] == [True]
    assert [entry["reconciled"] for entry in statement["pools"]] == [False]
    assert project.json("statement", ALICE, "--to-block", downtime.first - 1)["missing"] == []
    assert named in project.run("status").out
    for report in "fees", "pools", "findings":
        assert named in project.run(report).err


def test_repair_fills_the_gap_and_resolves_its_incident(project, new_project, chain, node, downtime):
    skip(project, downtime.first, downtime.last)
    project.json("sync")
    assert project.run("repair", "--from-block", downtime.first, "--to-block", downtime.last).status == 3

    node.hooks.clear()
    middle = downtime.first + 5
    project.json("repair", "--from-block", downtime.first, "--to-block", middle)
    assert project.json("status")["chains"][0]["gaps"] == [{"from_block": middle + 1, "to_block": downtime.last}]
    project.json("repair", "--from-block", middle, "--to-block", downtime.last)
    assert_as_played(project.database_url, chain)
    clean = new_project().follow(chain, node)
    clean.json("sync")
    assert_same_state(stored_state(project.database_url), stored_state(clean.database_url))
    assert [each["state"] for each in project.json("incidents") if each["kind"] == "gap"] == ["resolved"]


def test_two_skips_make_one_gap_and_blocks_that_were_read_are_kept(project, downtime):
    assert skip(project, 0, downtime.first + 10)["gaps"] == [
        {"from_block": downtime.first, "to_block": downtime.first + 10}
    ]
    assert project.run("sync").status == 3
    skip(project, downtime.first, downtime.last)
    assert project.json("sync")["chains"][0]["gaps"] == [{"from_block": downtime.first, "to_block": downtime.last}]
    assert kinds(project) == ["multiplier", "pool_balance", "outcome", "pool_balance"]
    assert [each["kind"] for each in project.json("incidents")].count("gap") == 1


@pytest.mark.parametrize(
    ("first", "last", "words"),
    [(0, 50, "not waiting to be read"), (500, 10**6, "but the head"), (9, 8, "is after --to-block")],
)
def test_a_skip_that_makes_no_sense_is_refused(first, last, words, project, downtime):
    result = project.run("skip", "--from-block", first, "--to-block", last)
    assert (result.status, words in result.err) == (2, True)
    assert project.sql("SELECT * FROM segments WHERE first_block > 0") == []


def test_a_reorg_after_a_gap_is_undone(project, chain, downtime):
    skip(project, downtime.first, downtime.last)
    project.json("sync")
    chain.reorg(chain.head - downtime.last)
    chain.mine(100)
    project.json("sync")
    assert kinds(project) == ["multiplier", "pool_balance"]


@pytest.mark.parametrize("name", EXAMPLES)
@pytest.mark.parametrize("first", [45, 70, 101])
def test_no_honest_casino_is_accused_across_a_gap(name, first, project):
    replay = Replay(name)
    with example(project, name, replay):
        skip(project, first, first + 20)
        assert project.json("sync")["bets"]["verified"] > 20
    assert findings_of(project) == []


@pytest.mark.parametrize("first", [60, 120, 200])
def test_betswirl_is_not_accused_across_a_gap(first, project):
    with betswirl(project, Replay("betswirl")):
        skip(project, first, first + 40)
        assert project.json("sync")["bets"]["verified"] > 150
    assert findings_of(project) == []


@pytest.mark.parametrize("start_block", [35, 60])
def test_betswirl_verifies_from_the_middle_and_after_downtime_on_a_free_plan(start_block, project):
    replay = Replay("betswirl", state_blocks=16, has_traces=False)
    last_block, stop = replay.head, start_block + 10
    with betswirl(project, replay, start_block=start_block):
        for replay.head in [start_block, stop, *range(stop + 200, last_block, 10), last_block]:
            status = project.json("sync")
    block_of = lambda tx: int(replay.data["receipts"][tx]["blockNumber"], 16)  # noqa: E731
    seen_whole = [bet for bet in settled(replay) if block_of(bet["place_tx"]) >= start_block]
    assert status["checks"]["amounts"]["passed"] == len(seen_whole) > 100
    assert findings_of(project) == []


@pytest.mark.parametrize(("new_edge", "found"), [(300, ["gap", "gap"]), (100, ["multiplier"])])
def test_a_rate_that_may_have_changed_in_a_gap_only_warns_until_a_win_agrees(new_edge, found, project, chain, node):
    coin = EdgedCoin(chain, project.folder)
    coin.win()
    coin.set_edge(new_edge)
    project.follow(chain, node)
    skip(project, chain.head, chain.head)
    for extra in 0, 50:
        coin.win(extra=extra)
        project.json("sync")
    assert kinds(project) == found
    assert project.json("status")["findings"]["critical"] == found.count("multiplier")
