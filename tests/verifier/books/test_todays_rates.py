"""On a node with no old state, a rate that is a getter is held against its value today."""

from collections import Counter

import pytest

from tests.indexer.sync.test_lead import Forgetful
from tests.own_casino import ALICE, COIN, COIN_ABI, GAME, bets_of, edited, findings_of, log, toss, write_rule
from tests.project.test_examples import example
from tests.project.test_examples import findings_of as recorded_findings
from tests.recordings.replay import Replay
from tests.scripted.node import Node
from tests.verifier.books.test_three_checks import betswirl
from tests.verifier.cash.test_cash_blame import STRANGER, USD, CoinNode, Table

pytestmark = pytest.mark.usefixtures("short_pauses")
EDGE_SET = "event HouseEdgeSet(uint256 bps)"
AT_PLACEMENT = edited("side=side)", 'side=side, edge=self.read("houseEdge"))').replace(
    "198 // 100", "2 * (10_000 - bet.edge) // 10_000"
)
AT_SETTLEMENT = edited("198 // 100", '2 * (10_000 - self.read("houseEdge")) // 10_000')
each_rule = pytest.mark.parametrize("rule", [AT_PLACEMENT, AT_SETTLEMENT], ids=["at placement", "at settlement"])


@pytest.fixture
def pruned(project, chain):
    """Syncs a coin whose edge is 1%, so that a stake of 1,000 wins 1,980."""
    chain.deploy(GAME, "rules.py:Coin", {"houseEdge()": ("uint256", 100)}, check_transfers=False)

    def sync(rule):
        chain.mine(50)
        write_rule(project.folder, rule, Coin=[*COIN_ABI, EDGE_SET])
        with Node(chain, state_depth=16) as node:
            project.follow(chain, node, max_lag_seconds=10**9).json("sync")

    return sync


@each_rule
def test_a_bet_that_agrees_passes_and_one_that_differs_accuses_nobody(rule, project, chain, pruned):
    toss(chain, 1)
    toss(chain, 2, payout=2_200)
    pruned(rule)
    assert (bets_of(project), findings_of(project)) == ({"verified": 1, "unverifiable": 1}, [])
    assert project.json("reverify")["bets"]["verified"] == 1


@each_rule
def test_a_fault_that_needs_no_rate_is_not_excused(rule, project, chain, pruned):
    paid_loss = toss(chain, 1, result=0)
    pruned(rule)
    assert findings_of(project) == [("outcome", paid_loss, "0", "1980")]


def test_todays_value_does_not_reach_across_a_logged_change(project, chain, pruned):
    toss(chain, 1, payout=2_000)
    with chain.transaction():
        chain.emit(log(EDGE_SET, 0))
        chain.write((GAME, "houseEdge"), 0)
    toss(chain, 2, payout=2_000)
    pruned(AT_PLACEMENT)
    assert project.sql("SELECT status FROM bets ORDER BY bet_id") == [("unverifiable",), ("verified",)]


def test_the_differences_are_summed_and_paged_once_however_many_bets_agree(project, chain, pruned, inbox):
    for number, payout in enumerate([1_980, 2_200, 1_980, 2_100, 1_900, 1_980]):
        toss(chain, number, payout=payout)
    pruned(AT_PLACEMENT)
    chain.blocks.live = True
    chain.mine(1)
    with Node(chain, state_depth=16) as node:
        project.follow(chain, node, max_lag_seconds=10**9).append(inbox.webhook())
        daemon = project.start()
        page = inbox.wait("unverifiable")
        assert "differ from today's rates: 3." in page["summary"]
        assert "0.00000000000000034 ETH too much and 0.00000000000000008 ETH too little" in page["summary"]
        assert daemon.get("/healthz").status == 503
        project.json("resolve", page["id"])
        assert daemon.get("/healthz").status == 200
    assert inbox.events("unverifiable")[:1] == ["opened"] and inbox.events("unverifiable").count("opened") == 1


@pytest.mark.parametrize(
    ("fee", "short", "status", "kinds"),
    [(10, 0, "verified", []), (7, 0, "partial", []), (10, 1, "mismatched", ["transfer"])],
)
def test_a_fee_that_no_event_reports_is_only_a_guess_but_the_payout_is_not(project, fee, short, status, kinds):
    table = Table(project, "token")
    table.chain.deploy(GAME, "rules.py:Coin", {"houseEdge()": ("uint256", 100)}, fee_recipient=STRANGER)
    table.place(1, 1_000)
    with table.chain.transaction():
        table.send(GAME, STRANGER, fee)
        table.settle(1, 1_980, sent=1_980 - short, player=ALICE)
    table.chain.mine(50)
    rule = edited("NATIVE, stake", f'bytes.fromhex("{USD[2:]}"), stake', COIN).replace("NATIVE,", "Amounts,")
    rule += '\n    def amounts(self, bet, play):\n        fee = play.wagered * self.read("houseEdge") // 10_000\n'
    with CoinNode(table) as node:
        node.state_depth = 16
        write_rule(project.follow(table.chain, node).folder, rule + '        return Amounts(play.won, {"team": fee})\n')
        project.json("sync")
    assert (bets_of(project), [each[0] for each in table.findings()]) == ({status: 1}, kinds)


def test_overtimes_bets_pass_on_a_pruned_node_back_to_the_last_change_of_its_edge(project):
    replay = Replay("overtime", state_blocks=16)
    with example(project, "overtime", replay):
        bets = Counter(project.json("sync")["bets"])
    assert (bets["verified"] >= 72, bets["mismatched"], recorded_findings(project)) == (True, 0, [])


@pytest.mark.parametrize("start", [60, 140])
def test_betswirl_reads_its_rates_at_a_late_start_while_the_node_has_them(project, start):
    replay = Forgetful("betswirl", state_blocks=16)
    last_block, replay.head, replay.oldest = replay.head, start, start
    with betswirl(project, replay, start_block=start):
        project.json("sync")
        replay.head = last_block
        status = project.json("sync")
    assert status["checks"]["amounts"]["passed"] > 100
    assert (status["checks"]["amounts"]["unchecked"], recorded_findings(project)) == (0, [])
