"""One failed request neither hides a fault for good, nor takes back a true finding."""

from collections import Counter

import pytest

from tests.indexer.sync.test_gaps import kinds, skip
from tests.indexing import assert_as_played, following
from tests.on_call import DRIBBLE, Inbox
from tests.own_casino import ALICE, COIN, COIN_ABI, GAME, bets_of, edited, log, toss, write_rule
from tests.scripted import faults
from tests.scripted.abi import ZERO_ADDRESS, address_of
from tests.scripted.full_betswirl import FullBetSwirl
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.server import Reply, refusal
from tests.scripted.yolo import Yolo
from tests.verifier.cash.test_cash_blame import OPENING_BALANCE, USD, CoinNode, Table
from verifier.errors import ServiceError

pytestmark = pytest.mark.usefixtures("short_pauses")
ETH = 10**18
OVERLOADED = refusal(-32000, "try later", status=503)
IN_USD = edited("NATIVE, stake", f'bytes.fromhex("{USD[2:]}"), stake')
FUNDED = "event Funded(address holder)"
BANKROLL = """
class Till(Pool):
    def assets(self):
        return self.balance()

    @on("Funded")
    def fund(self):
        return Change("balance", self.balance())

"""


@pytest.fixture
def node(chain):
    with Node(chain) as node:
        yield node


def refusing_searches(reply):
    """The followed contracts' own logs are asked for with no topic."""
    return lambda call, _reply: reply if call.method == "eth_getLogs" and call.params[0].get("topics") else None


@pytest.fixture
def rigged(project, chain, node):
    """BetSwirl, with three results that do not follow from their seeds."""
    casino = FullBetSwirl(chain, currencies=[chain.deploy_token("CHIP")])
    casino.play(5)
    for seed in range(3):
        casino.fulfil(casino.place_random(), seed, "rigged")
    project.follow(chain, node)


def test_a_first_sync_fails_while_the_coordinators_logs_do_and_then_checks_the_draws(project, node, rigged):
    node.hooks.append(refusing_searches(OVERLOADED))
    assert project.run("sync").status == 3
    node.hooks.clear()
    assert project.json("sync")["checks"]["draw"] == {"passed": 5, "failed": 3, "unchecked": 0}


@pytest.mark.parametrize(
    ("reply", "status"), [(OVERLOADED, 3), (refusal(-32000, "this is an archive request"), 0), (refusal(-1, "no"), 0)]
)
def test_a_repair_that_cannot_get_the_evidence_again_keeps_its_findings(reply, status, project, chain, node, rigged):
    project.json("sync")
    found = project.json("findings")
    assert [each["kind"] for each in found] == ["draw"] * 3
    node.hooks.append(refusing_searches(reply))
    assert project.run("repair", "--from-block", 0, "--to-block", chain.head).status == status
    assert project.json("findings") == found
    project.json("reverify")
    assert project.json("findings") == found


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
@pytest.mark.parametrize("robbed_half", [0, 1])
def test_a_theft_in_a_gap_is_found_by_the_repair_of_its_part(order, robbed_half, project, chain, node):
    pool = Pool(chain, complete=True)
    pool.deposit(ALICE, 1_000 * ETH)
    yolo = Yolo(chain, pools=[pool])
    yolo.play(3)
    project.follow(chain, node).json("sync")
    halves = []
    for half in 0, 1:
        first = chain.head + 1
        yolo.play(2)
        if half == robbed_half:
            pool.steal(ETH)
        pool.deposit(address_of(f"holder {half}"), ETH)
        chain.mine(40)
        halves.append((first, chain.head))
    yolo.play(2)
    skip(project, halves[0][0], halves[1][1])
    project.json("sync")
    for done, half in enumerate(order):
        project.json("repair", "--from-block", halves[half][0], "--to-block", halves[half][1])
        assert kinds(project) == ["pool_balance"] * (robbed_half in order[: done + 1])
    assert project.json("findings")[0]["actual"]["assets"] == str(
        pool.assets(project.json("findings")[0]["block_number"])
    )


def test_a_contract_that_is_removed_and_put_back_needs_only_the_logs_that_came_meanwhile(project, chain, node):
    yolo = Yolo(chain)
    yolo.play(20, fault_rate=0.3)
    project.follow(chain, node).json("sync")
    whole, found, incidents = project.config.read_text(), project.json("findings"), project.json("incidents")
    node.hooks.append(faults.publicnode(chain.head))
    removed = next(each for each in whole.split("[[contracts]]") if found[0]["contract"] in each.lower())
    project.edit(f"[[contracts]]{removed}", "")
    yolo.play(10)
    project.json("sync")
    assert len(project.json("findings")) < len(found)

    project.config.write_text(whole)
    project.json("sync")
    assert project.json("findings") == found
    assert [(each["id"], each["state"]) for each in project.json("incidents")] == [(i["id"], "open") for i in incidents]
    assert_as_played(project.database_url, chain)


def test_an_edit_to_comments_and_layout_derives_nothing(project, chain, node):
    chain.deploy(GAME, "rules.py:Coin", check_transfers=False)
    write_rule(project.folder)
    toss(chain, 1)
    project.follow(chain, node).json("sync")
    rows = project.sql("SELECT xmin::text FROM bets")
    write_rule(
        project.folder, "# Ours.\n" + edited('    abi = "Coin.json"', "    '''A toss.'''\n\n    abi = ('Coin.json')")
    )
    assert bets_of(project) == {"verified": 1}
    project.json("sync")
    assert project.sql("SELECT xmin::text FROM bets") == rows
    write_rule(project.folder, edited("198", "199"))
    assert project.json("status")["chains"][0]["stale"]


def test_a_node_that_fails_during_a_rules_setup_is_asked_again(project, chain, node):
    chain.deploy(GAME, "rules.py:Coin", check_transfers=False)
    write_rule(project.folder, COIN + '\n    def setup(self):\n        self.edge = self.constant("houseEdge")\n')
    toss(chain, 1)
    project.follow(chain, node)
    node.hooks.append(faults.only("eth_call", faults.always(OVERLOADED)))
    with following(project) as follower:
        with pytest.raises(ServiceError, match="try later"):
            follower.converge()
        node.hooks.clear()
        follower.converge()
    assert bets_of(project) == {"verified": 1}


def test_an_audit_that_reads_nothing_has_failed_though_a_block_came_meanwhile(project, chain, node):
    Pool(chain).deposit(ALICE, ETH)
    project.follow(chain, node).json("sync")
    node.hooks.append(faults.only("eth_call", faults.always(refusal(-32000, "missing trie node"))))
    chain.mine(2)
    with following(project) as follower:
        follower.converge(chain.head - 1)
    assert project.sql("SELECT name FROM duties WHERE error IS NOT NULL") == [("pool audits",)]


def test_a_node_whose_headers_come_a_byte_at_a_time_is_passed_over(project, chain, yolo, node):
    with Inbox() as dribbler:
        dribbler.statuses["node"] = [DRIBBLE]
        project.follow(chain, node, node, timeout_seconds=0.3).edit(node.url, dribbler.url("node"))
        project.json("sync")
        assert dribbler.attempts["node"]
    assert_as_played(project.database_url, chain)


def test_a_pools_handler_can_read_its_balance(project):
    table = Table(project, "balances")
    table.chain.contracts[GAME].settings["currencies"] = [ZERO_ADDRESS]
    with table.chain.transaction():
        table.send(ALICE, GAME, 5)
        table.chain.emit(log(FUNDED, ALICE))
    table.sync(f"from countroom.rules import *\n{BANKROLL}{COIN}\n    bankroll = Till\n", Coin=[*COIN_ABI, FUNDED])
    assert [change["new"] for change in project.json("changes")] == [str(OPENING_BALANCE + 5)]


def test_a_receipt_that_is_null_at_first_is_waited_for(project):
    table, asked = Table(project, "token"), Counter()
    table.place(1, 1_000)
    unpaid = table.settle(1, 1_980, sent=0)

    def late(call, _reply):
        asked[call.params[0]] += 1
        return Reply(None) if asked[call.params[0]] <= 3 else None

    with CoinNode(table) as node:
        node.hooks.append(faults.only("eth_getTransactionReceipt", late))
        write_rule(project.follow(table.chain, node).folder, IN_USD)
        project.json("sync")
    assert table.findings() == [("transfer", unpaid, {"payout": "1980"}, {"payout": "0"})]
    assert "receipt" not in project.json("findings")[0]["message"]


@pytest.mark.parametrize("has_block_receipts", [True, False])
def test_a_short_payment_is_found_on_a_node_that_has_dropped_its_index_of_transactions(project, has_block_receipts):
    table = Table(project, "token")
    table.place(1, 1_000)
    short = table.settle(1, 1_980, sent=1_000)
    table.has_receipts = False
    table.chain.mine(100)

    def block_receipts(call, _reply):
        transactions = table.chain.between(*[int(call.params[0], 16)] * 2)
        return Reply([{"logs": table.chain.logs_of(each)} for each in transactions]) if has_block_receipts else None

    with CoinNode(table) as node:
        node.hooks.append(faults.only("eth_getBlockReceipts", block_receipts))
        write_rule(project.follow(table.chain, node).folder, IN_USD)
        project.json("sync")
    assert table.findings() == [("transfer", short, {"payout": "1980"}, {"payout": "1000"})]
    assert ("no receipt" in project.json("findings")[0]["message"]) != has_block_receipts


def test_evidence_that_comes_later_still_is_asked_for_again_before_its_block_is_final(project):
    table = Table(project, "token")
    table.chain.finality_depth, table.has_receipts = 10, False
    table.place(1, 1_000)
    unpaid = table.settle(1, 1_980, sent=0)
    with table.serving():
        write_rule(project.folder, IN_USD)
        assert project.json("sync")["bets"]["partial"] == 1
        table.has_receipts = True
        table.chain.mine(10)
        project.json("sync")
    assert table.findings() == [("transfer", unpaid, {"payout": "1980"}, {"payout": "0"})]
