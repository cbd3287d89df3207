"""The verifier by itself, on events that are written by hand."""

import pytest

from countroom.testing import ALICE, BOB, Scenario

RULE = """
from countroom.rules import *

class Table(Game):
    abi = (
        "event Placed(uint256 id, address player, uint256 stake, uint256 rounds, uint256 stopLoss)",
        "event Raised(uint256 id, uint256 stake)",
        "event Settled(uint256 id, uint256[] results, uint256 payout, uint256 lpFee, uint256 treasuryFee)",
        "event Decided(uint256 id, uint256 result)",
        "event Claimed(uint256 id, uint256 payout, uint256 lpFee, uint256 treasuryFee)",
        "event Lapsed(uint256 id)",
        "event Refunded(uint256 id, uint256 amount)",
        "event PrizeSet(uint256 prize)",
    )
    randomness = chainlink
    unit = 100
    prize = 200

    @remember("PrizeSet")
    def set_prize(self, prize):
        self.prize = prize

    @on("Placed")
    def place(self, id, player, stake, rounds, stopLoss):
        return Bet(id, player, NATIVE, stake, rounds, stop_loss=stopLoss or None, prize=self.prize)

    @on("Raised")
    def raise_stake(self, id, stake):
        return Turn(id, stake=stake)

    @on("Settled")
    def settle(self, id, results, payout, lpFee, treasuryFee):
        return Settlement(id, results=results, payout=payout, fees={"lp": lpFee, "treasury": treasuryFee})

    @on("Decided")
    def decide(self, id, result):
        return Outcome(id, result)

    @on("Claimed")
    def claim(self, id, payout, lpFee, treasuryFee):
        return Claim(id, payout, {"lp": lpFee, "treasury": treasuryFee})

    @on("Lapsed")
    def lapse(self, id):
        return Forfeit(id)

    @on("Refunded")
    def refund(self, id, amount):
        return Refund(id, amount)

    def draw(self, bet, words):
        for word in words:
            yield word % 2

    def multiplier(self, bet, result):
        require_between("result", result, 0, 1)
        return bet.prize * result

    def amounts(self, bet, play):
        fee = play.won // 100
        return Amounts(play.won - 2 * fee, {"lp": fee, "treasury": fee})
"""
WIN = {"payout": 1_960, "lpFee": 20, "treasuryFee": 20}
"""Of a stake of 1,000 at 2×, less 1% for each of the two."""


@pytest.fixture
def table(tmp_path):
    """Alice has staked 1,000 on bet 1, whose word wins."""
    (tmp_path / "rules.py").write_text(RULE)
    table = Scenario(f"{tmp_path / 'rules.py'}:Table")
    table.emit("Placed", id=1, player=ALICE, stake=1_000, rounds=1)
    table.set_words(1)
    return table


def verdicts(table):
    result = table.verify()
    return [bet.status for bet in result.bets], [finding.kind for finding in result.findings]


@pytest.mark.parametrize(
    ("wrong", "kind"),
    [
        ({"payout": 2_156, "lpFee": 22, "treasuryFee": 22}, "multiplier"),
        ({"payout": 0, "lpFee": 0, "treasuryFee": 0}, "outcome"),
        ({"payout": 1_940, "lpFee": 30, "treasuryFee": 30}, "fee_total"),
        ({"lpFee": 10, "treasuryFee": 30}, "fee_split"),
        ({"payout": 1_959}, "rounding"),
        ({"results": [0], "payout": 0, "lpFee": 0, "treasuryFee": 0}, "draw"),
    ],
)
def test_each_wrong_settlement_has_one_finding_of_its_own_kind(table, wrong, kind):
    table.emit("Settled", **{"id": 1, "results": [1]} | WIN | wrong)
    assert verdicts(table) == (["mismatched"], [kind])


@pytest.mark.parametrize(("event", "fields"), [("Settled", WIN | {"results": [1]}), ("Refunded", {"amount": 1_000})])
def test_a_bet_is_closed_only_once(table, event, fields):
    table.emit("Settled", id=1, results=[1], **WIN)
    table.emit(event, id=1, **fields)
    assert verdicts(table) == (["verified", "unverifiable"], ["double_settlement"])


def test_a_key_may_be_used_again_once_its_bet_is_closed(table):
    table.emit("Settled", id=1, results=[1], **WIN)
    table.emit("Placed", id=1, player=BOB, stake=1_000, rounds=1)
    table.emit("Settled", id=1, results=[1], **WIN)
    assert verdicts(table) == (["verified", "verified"], [])


def test_bets_that_share_a_key_are_matched_one_to_one(table):
    table.emit("Placed", id=1, player=ALICE, stake=1, rounds=1)
    table.emit("Settled", id=1, results=[1], **WIN)
    table.emit("Settled", id=1, results=[1], **WIN)
    assert verdicts(table) == (["verified", "mismatched"], ["multiplier"])


def test_a_raise_counts_and_a_later_rate_does_not(table):
    table.emit("Raised", id=1, stake=2_000)
    table.emit("PrizeSet", prize=150)
    table.emit("Settled", id=1, results=[1], payout=3_920, lpFee=40, treasuryFee=40)
    assert verdicts(table) == (["verified"], [])


def test_play_must_end_at_its_stop(table):
    table.emit("Placed", id=2, player=BOB, stake=1_000, rounds=3, stopLoss=2_000)
    table.set_words(0, 0, 1)
    table.emit("Settled", id=2, results=[0, 0, 1], **WIN)
    assert verdicts(table) == (["mismatched"], ["stop_rule"])


def test_a_win_waits_for_its_claim(table):
    table.emit("Decided", id=1, result=1)
    assert [bet.player for bet in table.verify().open_bets] == [ALICE]
    table.emit("Claimed", id=1, **WIN)
    assert verdicts(table) == (["verified"], [])


def test_a_claim_needs_a_result(table):
    table.emit("Claimed", id=1, **WIN)
    assert verdicts(table) == (["mismatched"], ["invalid_bet"])


@pytest.mark.parametrize(("seconds", "findings"), [(3_600, ["outcome"]), (2 * 86_400, [])])
def test_a_win_cannot_be_forfeited_before_it_lapses(table, seconds, findings):
    table.emit("Decided", id=1, result=1)
    table.wait(seconds)
    table.emit("Lapsed", id=1)
    assert verdicts(table)[1] == findings


def test_a_result_cannot_be_announced_twice(table):
    table.emit("Decided", id=1, result=1)
    table.emit("Decided", id=1, result=0)
    assert verdicts(table)[1] == ["double_settlement"]
