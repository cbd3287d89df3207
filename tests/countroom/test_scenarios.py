"""A rule's unit tests, as its author writes them."""

import pytest

from countroom.rules import InputError
from countroom.testing import ALICE, TOKEN, Scenario
from tests.harness import ROOT, run

DICE = f"{ROOT}/countroom/devnet/contracts/dice_rule.py:Dice"


def rolled(roll, payout, *words):
    dice = Scenario(DICE)
    dice.emit("BetPlaced", bet_id=1, player=ALICE, currency=TOKEN, stake=1_000, chance=49)
    if words:
        dice.set_words(*words)
    dice.emit("BetSettled", bet_id=1, roll=roll, payout=payout)
    return dice.verify()


def test_a_bet_is_judged_by_its_draw_and_its_amounts():
    [bet] = rolled(7, 2_000, 107).bets
    assert (bet.status, bet.due, bet.checks["draw"]) == ("verified", 2_000, "passed")
    assert [each.kind for each in rolled(7, 2_000, 108).findings] == ["draw"]
    assert [each.kind for each in rolled(7, 2_100, 107).findings] == ["multiplier"]
    [bet] = rolled(7, 2_000).bets
    assert (bet.status, bet.reason) == ("partial", "the test has not called set_words")


def test_a_settlement_with_no_bet_is_an_orphan_and_a_short_refund_is_found():
    dice = Scenario(DICE)
    dice.emit("BetSettled", bet_id=9, roll=1, payout=5)
    dice.emit("BetPlaced", bet_id=1, player=ALICE, stake=1_000, chance=49)
    dice.emit("BetRefunded", bet_id=1, amount=999)
    result = dice.verify()
    assert [each.kind for each in result.findings] == ["orphan", "refund"]
    assert (result.bets[1].paid, result.bets[1].due) == (999, 1_000)


def test_getters_and_calls_are_as_the_test_set_them(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rules.py").write_text("""
from countroom.rules import NATIVE, Bet, Game, Settlement, on

class Coin(Game):
    abi = ("event Placed(uint256 id)", "event Won(uint256 id, uint256 payout)", "function play(uint8 side)")
    links = {"core": ["function rate(uint8 side) returns (uint256)"]}

    @on("Placed")
    def place(self, id):
        return Bet(id, self.call.sender, NATIVE, self.call.value, rate=self.read("core.rate", self.call.args.side))

    @on("Won")
    def settle(self, id, payout):
        return Settlement(id, 1, payout)

    def payout(self, bet, result):
        return bet.stake * bet.rate
""")
    coin = Scenario("rules.py:Coin")
    for key, rate in (1, 2), (2, lambda side: side * 10):
        coin.set("core.rate", rate)
        with coin.transaction("play", value=100, side=3):
            coin.emit("Placed", id=key)
    coin.emit("Won", id=1, payout=200)
    coin.emit("Won", id=2, payout=3_000)
    assert [(bet.status, bet.due) for bet in coin.verify().bets] == [("verified", 200), ("verified", 3_000)]


def test_a_wrong_field_is_refused_with_the_nearest_name():
    with pytest.raises(InputError, match=r'BetPlaced has no field "stak".*stake'):
        Scenario(DICE).emit("BetPlaced", stak=1)


@pytest.mark.parametrize(("word", "kinds"), [(107, []), (108, ["draw"])])
def test_words_that_are_set_inside_a_transaction_are_its_own(word, kinds):
    dice = Scenario(DICE)
    dice.set_words(215 - word)
    dice.emit("BetPlaced", bet_id=1, player=ALICE, currency=TOKEN, stake=1_000, chance=49)
    with dice.transaction():
        dice.set_words(word)
        dice.emit("BetSettled", bet_id=1, roll=7, payout=2_000)
    assert [each.kind for each in dice.verify().findings] == kinds


@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (lambda: Scenario(DICE).emit("BetPlaced", stake=1e19), "stake is 1e.19, which is no uint256"),
        (lambda: Scenario(DICE).emit("BetPlaced", player="alice"), "player is 'alice', which is no address"),
        (lambda: Scenario(DICE).set_words([0]), "takes integers"),
        (lambda: Scenario(DICE, curency=TOKEN), "curency is not a setting.*currency"),
    ],
)
def test_a_value_of_the_wrong_kind_is_named(slip, words):
    with pytest.raises(InputError, match=words):
        slip()


def test_new_needs_only_an_artifact(tmp_path):
    result = run("new", tmp_path / "dice", "--abi", ROOT / "countroom/devnet/contracts/artifacts/Dice.json")
    assert (result.status, "local anvil or Hardhat" in result.out) == (0, True)
    assert 'kind = "rules.py:Dice"' in (tmp_path / "dice/countroom.toml").read_text()
    dice = Scenario(f"{tmp_path}/dice/rules.py:Dice")
    dice.emit("BetPlaced", bet_id=1, player=ALICE, stake=5)
    assert [bet.stake for bet in dice.verify().open_bets] == [5]
