"""Law 1: a bet moves one way, and each closing record has a bet of its own."""

from dataclasses import replace

import pytest

from tests.own_casino import ALICE, BOB, COIN, COIN_ABI, GAME, PLACED, SETTLED, bets_of, findings_of, log, write_rule
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import Flipper
from tests.verifier.cash.test_cash_blame import Table
from tests.verifier.rules.test_rule_shapes import (  # noqa: F401
    ROUNDS,
    ROUNDS_ABI,
    ROUNDS_PLACED,
    ROUNDS_SETTLED,
    chain,
    kinds_of,
    synced,
)

# ruff: noqa: F811  # Fixtures are imported, and then named as parameters.

ETH = 10**18


def test_one_large_win_is_not_paid_for_each_bet_that_shares_its_key(project):
    chain = Chain()
    casino = Yolo(chain, games=[Flipper])
    with chain.block():
        *_, large = [casino.place(Flipper(True), stake) for stake in [10**6] * 10 + [ETH]]
    for _ in range(11):
        casino.settle(replace(large), [True])
    with Node(chain) as node:
        status = project.follow(chain, node).json("sync")
    assert (status["bets"]["verified"], status["bets"]["mismatched"], status["findings"]["critical"]) == (1, 10, 10)
    overpaid = sum(int(each["actual"]["payout"]) - int(each["expected"]["payout"]) for each in project.json("findings"))
    assert overpaid == 10 * (196 * ETH // 100 - 1_960_000)


def test_a_late_win_can_move_two_earlier_losses_on_and_is_still_paid_only_once(chain, synced):
    chain.emit(*(log(PLACED, 7, ALICE, stake, 1) for stake in (1_000, 2_000, 3_000, 4_000)))
    for result, payout in (0, 0), (0, 0), (1, 1_980):
        chain.emit(log(SETTLED, 7, result, payout))
    again = chain.emit(log(SETTLED, 7, 1, 1_980))
    project = synced(COIN)
    assert [finding[:2] for finding in findings_of(project)] == [("multiplier", again.hash)]
    assert [row["wagered"] for row in project.json("fees")] == ["10000"]


@pytest.mark.parametrize(("second_sent", "cash"), [(1_000, [True, True]), (50_000, [True, False])])
def test_the_larger_bets_unplayed_stake_is_returned_only_once(project, second_sent, cash):
    """Both bets lose their first round and stop, so only the cash can tell which a settlement is."""
    table = Table(project, "token")
    for stake in 1_000, 50_000:
        with table.chain.transaction():
            table.send(ALICE, GAME, 2 * stake)
            table.chain.emit(log(ROUNDS_PLACED, 7, ALICE, stake, 2))
    for sent in 50_000, second_sent:
        with table.chain.transaction():
            table.send(GAME, ALICE, sent)
            table.chain.emit(log(ROUNDS_SETTLED, 7, [0], 0))
    rule = "from countroom.rules import *\n" + ROUNDS.replace("stake, rounds)\n", "stake, rounds, stop_loss=1)\n")
    table.sync(rule, Coin=ROUNDS_ABI)
    assert [passed for (passed,) in project.sql("SELECT cash_ok FROM bets ORDER BY block_number")] == cash


DRAWN, CLAIMED = "event Drawn(uint256 indexed id, uint8 result)", "event Claimed(uint256 indexed id, uint256 payout)"
RETURNED = "event Returned(uint256 indexed id, uint256 amount)"
STEPS = """
    @on("Drawn")
    def drawn(self, id, result):
        return Outcome(id, result)

    @on("Claimed")
    def claim(self, id, payout):
        return Claim(id, payout)

    @on("Returned")
    def refund(self, id, amount):
        return Refund(id, amount)
"""
STEPS_ABI = [*COIN_ABI, DRAWN, CLAIMED, RETURNED]


@pytest.mark.parametrize(
    ("move", "kind", "lost"),
    [
        (log(RETURNED, 1, 1_000), "refund", 980),
        (log(DRAWN, 1, 0), "double_settlement", None),
        (log(SETTLED, 1, 0, 0), "outcome", 1_980),
    ],
    ids=["refunded", "decided again", "settled as a loss"],
)
def test_a_win_that_has_been_announced_cannot_be_taken_back(chain, synced, move, kind, lost):
    chain.emit(log(PLACED, 1, ALICE, 1_000, 1))
    chain.emit(log(DRAWN, 1, 1))
    taken_back = chain.emit(move)
    project = synced(COIN + STEPS, Coin=STEPS_ABI)
    [finding] = project.json("findings")
    assert (finding["kind"], finding["severity"], finding["tx_hash"]) == (kind, "critical", taken_back.hash)
    assert project.sql("SELECT (losses ->> 'player')::int FROM findings") == [(lost,)]
    [bet] = project.json("bets")
    assert (bet["status"], bet["owed"]) == (("mismatched", str(lost)) if lost else ("pending", "1980"))


TURNED, LAPSED = "event Turned(uint256 indexed id, uint256 stake, uint8 side)", "event Lapsed(uint256 indexed id)"
LATER_STEPS = """
    @on("Turned")
    def turn(self, id, stake, side):
        return Turn(id, stake=stake, side=side)

    @on("Lapsed")
    def lapse(self, id):
        return Forfeit(id)
"""


@pytest.mark.parametrize(
    ("stake", "side", "claimed", "kinds"),
    [
        (1_000, 1, 1_980, []),
        (500_000, 1, 990_000, ["double_settlement", "multiplier"]),
        (100, 1, 198, ["double_settlement", "multiplier"]),
        (1_000, 0, 0, ["double_settlement", "outcome"]),
    ],
    ids=["unchanged", "raised", "lowered", "turned to the losing side"],
)
def test_no_turn_changes_a_win_that_has_been_announced(chain, synced, stake, side, claimed, kinds):
    for each in (
        log(PLACED, 1, ALICE, 1_000, 1),
        log(DRAWN, 1, 1),
        log(TURNED, 1, stake, side),
        log(CLAIMED, 1, claimed),
    ):
        chain.emit(each)
    project = synced(COIN + STEPS + LATER_STEPS, Coin=[*STEPS_ABI, TURNED, LAPSED])
    assert kinds_of(project) == [(kind, "critical") for kind in kinds]


@pytest.mark.parametrize(
    ("seconds", "attribute", "kinds"), [(3_600, "", ["outcome"]), (86_400, "", []), (3_600, "claim_seconds = 60", [])]
)
def test_a_win_lapses_only_when_its_player_has_had_time_to_claim_it(chain, synced, seconds, attribute, kinds):
    chain.emit(log(PLACED, 1, ALICE, 1_000, 1))
    chain.emit(log(DRAWN, 1, 1))
    chain.mine(1, seconds)
    chain.emit(log(LAPSED, 1))
    project = synced(f"{COIN}{STEPS}{LATER_STEPS}    {attribute}\n", Coin=[*STEPS_ABI, TURNED, LAPSED])
    assert kinds_of(project) == [(kind, "critical") for kind in kinds]


@pytest.mark.parametrize(("returned", "cash"), [(900, True), (0, False)])
def test_what_a_stake_is_lowered_by_is_due_back(project, returned, cash):
    table = Table(project, "token")
    table.place(1, 1_000)
    with table.chain.transaction():
        table.send(GAME, ALICE, returned)
        table.chain.emit(log(TURNED, 1, 100, 1))
    table.settle(1, 198)
    table.sync("from countroom.rules import *\n" + COIN + LATER_STEPS, Coin=[*COIN_ABI, TURNED, LAPSED])
    assert (table.cash(), len(table.findings())) == ([cash], 1 - cash)


@pytest.mark.parametrize(("second_to", "findings"), [(ALICE, 0), (BOB, 1)])
def test_the_cash_tells_which_of_two_players_with_one_key_has_won(project, second_to, findings):
    table = Table(project, "token")
    for player in ALICE, BOB:
        table.place(7, 1_000, player=player)
    for player in BOB, second_to:
        table.settle(7, 1_980, player=player)
    table.sync()
    assert len(table.findings()) == findings


@pytest.mark.parametrize(("passed_on", "findings"), [(10_000, 0), (10_001, 1)])
def test_a_loss_that_fits_two_bets_may_pass_on_the_larger_stake(project, passed_on, findings):
    table = Table(project, "token")
    for stake in 1_000, 10_000:
        table.place(7, stake)
    with table.chain.transaction():
        table.send(GAME, BOB, passed_on)
        table.chain.emit(log(SETTLED, 7, 0, 0))
    table.sync()
    assert len(table.findings()) == findings


def test_a_result_may_be_announced_twice_and_then_settled_as_announced(chain, synced):
    chain.emit(log(PLACED, 1, ALICE, 1_000, 1))
    for each in log(DRAWN, 1, 1), log(DRAWN, 1, 1), log(SETTLED, 1, 1, 1_980):
        chain.emit(each)
    project = synced(COIN + STEPS, Coin=STEPS_ABI)
    assert (bets_of(project), findings_of(project)) == ({"verified": 1}, [])


def test_a_claim_on_a_bet_that_has_no_result_is_critical(chain, synced):
    chain.emit(log(PLACED, 1, ALICE, 1_000, 1))
    chain.emit(log(CLAIMED, 1, 1_980))
    assert kinds_of(synced(COIN + STEPS, Coin=STEPS_ABI)) == [("invalid_bet", "critical")]


DEALT = "event Dealt(uint256 indexed id, uint8 card)"
CARDS = """
class Coin(Game):
    abi = "Coin.json"

    @on("Placed")
    def place(self, id, player, stake):
        return Bet(id, player, NATIVE, stake, cards=[], edge=self.read("houseEdge"))

    @on("Dealt")
    def deal(self, id, card):
        bet = self.bet(id)
        bet.cards.append(card + self.read("houseEdge"))
        return RETURN

    @on("Settled")
    def settle(self, id, result, payout):
        return Settlement(id, result, payout)

    def payout(self, bet, result):
        return bet.stake * len(bet.cards) + sum(bet.cards)
"""


@pytest.mark.parametrize("returned", ["Turn(id, cards=bet.cards)", "None"])
def test_a_handler_may_append_to_a_list_among_a_bets_terms(new_project, chain, returned):
    """Its getters make the engine run it ahead on copies, and the second sync recalls the bets that are open."""
    project, numbers = new_project(), range(40)
    for each in numbers:
        chain.emit(log(PLACED, each, BOB, 1_000, 1))
    for card in 5, 7:
        for each in numbers:
            chain.emit(log(DEALT, each, card))
    halfway = chain.head - 20
    for each in numbers:
        chain.emit(log(SETTLED, each, 1, 2_000 + 7 + 9))
    with Node(chain) as node:
        rule = "from countroom.rules import *\n" + CARDS.replace("RETURN", returned)
        write_rule(project.follow(chain, node).folder, rule, Coin=[*COIN_ABI, DEALT])
        project.json("sync", "--to-block", halfway)
        project.json("sync")
    assert bets_of(project) == {"verified": 40}
