"""`explain` gives the same account from the database and from the node."""

import csv
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.project.test_examples import each_example, example
from tests.recordings.replay import Replay
from tests.scripted import faults
from tests.scripted.abi import ZERO_ADDRESS, Log, address_of, event
from tests.scripted.betswirl import BetSwirl
from tests.scripted.betswirl_games import CoinToss, Dice
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import DontFallIn, Flipper

ETH = 10**18


@pytest.fixture
def world(project):
    chain = Chain()
    world = SimpleNamespace(chain=chain, yolo=Yolo(chain), betswirl=BetSwirl(chain))
    chain.mine(1_000)
    with Node(chain) as world.node:
        project.follow(chain, world.node)
        yield world


@pytest.fixture(params=["stored", "node"])
def explain(request, project, world):
    def ask(tx_hash):
        if request.param == "stored":
            project.json("sync")
        world.node.calls.clear()
        report = project.json("explain", tx_hash)
        assert report["indexed"] == (request.param == "stored") == (not world.node.calls)
        return report

    return ask


def statuses(report):
    return [bet["status"] for bet in report["bets"]], [finding["kind"] for finding in report["findings"]]


def test_a_yolo_bet_round_by_round(world, explain):
    settlement = world.yolo.settle(world.yolo.place(Flipper(), ETH, 2), [True, False], "multiplier")
    report = explain(settlement.tx_hash)
    assert statuses(report) == (["mismatched"], ["multiplier"])
    assert report["bets"][0]["rounds"] == [
        {"round": 1, "result": "1", "multiplier": "2", "due": str(1_960 * 10**15), "paid": str(2_156 * 10**15)},
        {"round": 2, "result": "0", "multiplier": "0", "due": "0", "paid": "0"},
    ]


def test_a_betswirl_bet_keeps_its_edge_from_far_back(world, explain):
    bet = world.betswirl.place(Dice(75), ETH)
    world.chain.mine(30_000)
    world.betswirl.set_edge(Dice, 900)
    world.betswirl.play(20)
    report = explain(world.betswirl.settle(bet, [76]).tx_hash)
    assert statuses(report) == (["verified"], [])
    assert report["bets"][0]["expected"]["payout"] == str(388 * 10**16)
    assert world.node.calls["eth_call"] <= 2


def test_a_yolo_settlement_names_its_block_however_far_back(world, explain):
    bet = world.yolo.place(Flipper())
    world.chain.mine(500_000)
    assert statuses(explain(world.yolo.settle(bet).tx_hash)) == (["verified"], [])


def test_a_placement_shows_how_each_of_its_bets_ended(world, explain):
    with world.chain.transaction() as placing:
        bets = [world.betswirl.place(CoinToss()) for _ in range(3)]
    world.chain.mine(100)
    other = world.betswirl.place(CoinToss())
    with world.chain.transaction():
        settled = world.betswirl.settle(bets[0], [True], "fee_total")
        world.betswirl.settle(other, [True], "multiplier")
    world.betswirl.refund(bets[1])
    report = explain(placing.hash)
    assert statuses(report) == (["mismatched", "refunded", "pending"], ["fee_total"])
    assert (report["bets"][0]["tx_hash"], report["bets"][0]["placed_tx_hash"]) == (settled.tx_hash, placing.hash)


def test_several_bets_and_a_short_refund_in_one_transaction(world, explain):
    flip, toss, refunded = world.yolo.place(Flipper()), world.betswirl.place(CoinToss()), world.yolo.place(Flipper())
    with world.chain.transaction() as transaction:
        world.yolo.settle(flip)
        world.betswirl.settle_other_game(ETH, 2 * ETH)
        world.betswirl.settle(toss, [True])
        world.yolo.refund(refunded, 1)
    assert statuses(explain(transaction.hash)) == (["verified", "partial", "mismatched"], ["refund"])


def test_a_second_settlement(world, explain):
    again = world.yolo.settle_again(world.yolo.settle(world.yolo.place(Flipper())))
    report = explain(again.hash)
    assert statuses(report) == (["unverifiable"], ["double_settlement"])
    assert "already closed" in report["bets"][0]["reason"]


def test_a_roll_that_the_bank_did_not_book_is_not_verified(world, explain):
    settlement = world.betswirl.settle(world.betswirl.place(CoinToss()), [False])
    del settlement.transaction.logs[0]
    assert statuses(explain(settlement.tx_hash)) == (["unverifiable"], [])


def test_a_bet_backed_by_a_vault(project, world, explain):
    yolo = Yolo(world.chain, pools=[pool := Pool(world.chain, ZERO_ADDRESS)])
    project.follow(world.chain, world.node)
    pool.deposit(address_of("lp"), 100 * ETH)
    assert statuses(explain(yolo.settle(yolo.place(Flipper())).tx_hash)) == (["verified"], [])


@pytest.mark.parametrize(("gap_blocks", "status"), [(500, "partial"), (5_000, "unverifiable")])
def test_a_pruned_node_is_enough_while_it_has_the_bets_logs(project, world, gap_blocks, status):
    bet = world.betswirl.place(CoinToss())
    world.chain.mine(gap_blocks)
    settlement = world.betswirl.settle(bet, [True])
    world.node.state_depth = 128
    world.node.hooks.append(faults.publicnode(world.chain.head - 1_200))
    report = project.json("explain", settlement.tx_hash)
    assert statuses(report) == ([status], [])
    assert status == "partial" or "outside the logs" in report["bets"][0]["reason"]


def test_text_and_csv(project, world):
    tx_hash = world.betswirl.settle(world.betswirl.place(CoinToss(), ETH, 2), [True, False]).tx_hash
    text = project.run("explain", tx_hash.upper().replace("X", "x")).out
    assert all(part in text for part in ("CoinToss", "partial", "houseEdge 300", "dividend fee", "1.94"))
    rows = list(csv.DictReader(project.run("explain", tx_hash, "--csv").out.splitlines()))
    assert [(row["round"], row["due"], row["paid"]) for row in rows] == [("1", str(2 * ETH), ""), ("2", "0", "")]


def test_transactions_that_hold_no_bet(project, world):
    foreign = world.chain.emit(Log(address_of("someone else"), (), b""))
    assert "holds no bet" in project.run("explain", foreign.hash).out
    unknown = project.run("explain", "0x" + "ab" * 32)
    assert (unknown.status, "no node has it" in unknown.err) == (2, True)
    assert project.run("explain", "0x12").status == 2


def test_each_transaction_of_a_bet_gives_the_same_account(world, explain):
    def reveal(bet):
        key = {"blockNumber": bet.block_number, "player": bet.player, "tiles": 1}
        address = world.yolo.addresses[DontFallIn]
        return world.chain.emit(event("yolo.dontfallin", "DontFallIn__TilesRevealed", address, **key)).hash

    with world.chain.transaction() as placing:
        bet = world.yolo.place(DontFallIn())
    neighbour = world.yolo.place(DontFallIn(), player=address_of("neighbour"))
    first, of_neighbour, second = reveal(bet), reveal(neighbour), reveal(bet)
    world.chain.mine(2_000)
    hashes = [placing.hash, first, second, world.yolo.settle(bet, None, "multiplier").tx_hash]
    reports = [explain(each) for each in hashes]
    assert all((each["bets"], each["findings"]) == (reports[0]["bets"], reports[0]["findings"]) for each in reports)
    assert statuses(reports[0]) == (["mismatched"], ["multiplier"])
    steps = [(each["step"], each["tx_hash"]) for each in reports[0]["bets"][0]["transactions"]]
    assert steps == list(zip(["placement", "turn", "turn", "settlement"], hashes, strict=True))
    assert [(each["status"], each["player"]) for each in explain(of_neighbour)["bets"]] == [
        ("pending", neighbour.player)
    ]


def test_a_finding_at_the_placement_is_shown_with_the_settlement_too(project, world):
    yolo = Yolo(world.chain, pools=[pool := Pool(world.chain)])
    world.chain.contracts[yolo.addresses[Flipper]].settings["rules"] = [{"max_bet_factor_bps": 10_000}]
    pool.deposit(address_of("lp"), 10 * ETH)
    settlement = yolo.settle(yolo.place(Flipper(), ETH), [False])
    project.follow(world.chain, world.node).json("sync")
    assert statuses(project.json("explain", settlement.tx_hash)) == (["verified"], ["over_max_bet"])


@each_example
def test_an_examples_bet_is_the_same_from_its_placement_and_its_close(project, name):
    replay = Replay(f"{name}-overpays")
    with example(project, name, replay):
        project.json("sync")
    played = next(bet for bet in replay.data["truth"]["bets"] if bet["due"] != bet["received"])
    [bet] = project.json("explain", played["place_tx"])["bets"]
    hashes = [each["tx_hash"] for each in bet["transactions"]]
    assert (hashes[0], hashes[-1], len(bet["findings"])) == (played["place_tx"], played["close_tx"], 1)
    for tx_hash in hashes:
        assert bet in project.json("explain", tx_hash)["bets"]
    if name == "basedkeno":
        assert [each["step"] for each in bet["transactions"]] == ["placement", "turn", "turn", "claim"]


def test_the_wrong_round_stop_or_refund_is_marked(world, explain):
    def marks(tx_hash):
        return [(mark["what"], mark["round"], mark["note"]) for mark in explain(tx_hash)["bets"][0]["marks"]]

    yolo = world.yolo
    assert marks(yolo.settle(yolo.place(Flipper(), ETH, 2), [True, True]).tx_hash) == []
    overpaid = yolo.settle(yolo.place(Flipper(), ETH, 2), [True, True], "multiplier")
    assert marks(overpaid.tx_hash) == [("payout", 1, "overpaid")]
    cut_short = yolo.settle(yolo.place(Flipper(), ETH, 3), [True, False, True], "stop_rule")
    assert marks(cut_short.tx_hash) == [("stop", 2, "play ended with no stop reached, in a bet of 3 rounds")]
    stopped = yolo.place(Flipper(), ETH, 3, stop_loss=-2 * ETH)
    played_on = yolo.settle(replace(stopped, stop_loss=0), [False] * 3)
    assert marks(played_on.tx_hash) == [("stop", 3, "played after the stop in round 2")]
    short = yolo.refund(yolo.place(Flipper(), ETH), ETH // 2)
    assert marks(short.hash) == [("refund", None, "refunded 0.5000 ETH where 1.0000 ETH was staked")]


def test_a_pools_transaction_says_what_it_moved(project, world):
    Pool(world.chain).deposit(lp := address_of("lp"), 3 * ETH)
    project.follow(world.chain, world.node).json("sync")
    report = project.json("explain", tx_hash := world.chain.transactions[-1].hash)
    assert [(move["line"], move["holder"], move["amount"]) for move in report["moves"]] == [
        ("deposits", lp, str(3 * ETH))
    ]
    assert "Deposit" in [each["name"] for each in report["events"]]
    assert "Deposits: 3 ETH" in project.run("explain", tx_hash).out
