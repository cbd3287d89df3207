"""Each provider of randomness, and whose draws are believed. They run on the devnet's stand-ins."""

import pytest

from countroom import toml
from countroom.devnet import configuration
from countroom.devnet.anvil import Anvil
from countroom.devnet.casino import Casino
from countroom.devnet.contract import Contract
from countroom.devnet.dice import Dice, seed_for
from tests.puppets import ETH, Stage, emit
from tests.scripted.abi import address_of
from tests.verifier.randomness.test_vrf_on_anvil import LOSS, WIN, findings, house, shared_casino  # noqa: F401

# ruff: noqa: F811
pytestmark = pytest.mark.usefixtures("short_pauses")
PROVIDERS = ["1", "wrapper 2", "wrapper 2.5", "pyth 1", "pyth 2"]
BASE_COORDINATOR = "0xd5D517aBE5cF79B7e95eC98dB0f0277788aFF634"


def synced(project, dice, more=""):
    """Returns each bet's draw."""
    database = toml.lines({"database_url": project.database_url})
    project.config.write_text(database + configuration.chain_table(dice.contract.anvil) + dice.contracts_toml() + more)
    project.json("sync")
    return [bet["checks"]["draw"] for bet in project.json("bets")]


def play(house, dice, roll=WIN):
    bet = dice.place(house.players[0], ETH)
    return bet, dice.fulfil(bet, seed_for(roll))


@pytest.mark.parametrize("provider", PROVIDERS)
def test_honest_draws_pass_and_a_rigged_one_fails(project, house, provider):
    dice = Dice.deploy(house, vrf=provider)
    _, honest = play(house, dice)
    play(house, dice, LOSS)
    assert synced(project, dice) == ["passed"] * 2
    bet = dice.place(house.players[0], ETH)
    dice.rig(bet, LOSS)
    rigged = dice.fulfil(bet, seed_for(WIN))
    undrawn = dice.settle_undrawn(dice.place(house.players[0], ETH), LOSS)
    assert synced(project, dice) == ["passed", "passed", "failed", "failed"]
    assert findings(project) == [("draw", rigged.hash), ("draw", undrawn.hash)]
    [explained] = project.json("explain", honest.hash)["bets"]
    assert dice.coordinator.address in explained["randomness"].lower()
    assert ("Pyth" if "pyth" in provider else "Chainlink") in explained["randomness"]


@pytest.mark.parametrize("provider", [each for each in PROVIDERS if each != "pyth 1"])
def test_a_failed_callback_is_stuck_and_its_win_cannot_be_refunded(project, house, provider):
    dice = Dice.deploy(house, vrf=provider)
    bet = dice.place(house.players[0], ETH)
    dice.fulfil(bet, seed_for(WIN), starve_callback=True)
    synced(project, dice)
    assert findings(project) == [("stuck", bet.placement.hash)]
    refund = dice.refund(bet)
    synced(project, dice)
    assert ("refund", refund.hash) in findings(project)


def test_pyths_callback_may_be_tried_again(project, house):
    dice = Dice.deploy(house, vrf="pyth 2")
    bet = dice.place(house.players[0], ETH)
    dice.fulfil(bet, seed_for(WIN), starve_callback=True)
    dice.fulfil(bet, seed_for(WIN))
    assert (synced(project, dice), findings(project)) == (["passed"], [])


def test_a_game_that_turns_to_its_own_provider_at_pyth_is_critical(project, house):
    dice = Dice.deploy(house, vrf="pyth 2")
    play(house, dice)
    dice.coordinator.send(dice.owner, "set_provider", dice.owner)
    bet, _ = play(house, dice, LOSS)
    assert synced(project, dice) == ["passed", "unchecked"]
    [finding] = project.json("findings")
    assert (finding["kind"], finding["severity"], finding["tx_hash"]) == ("admin", "critical", bet.placement.hash)


@pytest.mark.parametrize("provider", ["2.5", "1", "wrapper 2.5", "pyth 2"])
@pytest.mark.parametrize("is_pinned", [True, False], ids=["its own", "another"])
def test_only_a_pinned_source_is_trusted_from_the_first_bet_on(project, house, provider, is_pinned):
    dice = Dice.deploy(house, vrf=provider)
    play(house, dice)
    pins = [address_of("the real one"), *[dice.coordinator.address] * is_pinned]
    assert synced(project, dice, f"coordinator = {toml.value(pins)}\n") == ["passed" if is_pinned else "unchecked"]
    assert [(each["kind"], each["severity"]) for each in project.json("findings")] == [("admin", "critical")] * (
        not is_pinned
    )


@pytest.mark.parametrize("is_published", [True, False])
def test_on_a_chain_with_a_published_list_another_source_is_a_warning(project, is_published):
    with Anvil("--chain-id=8453") as anvil:
        casino = Casino.deploy(anvil)
        dice = Dice.deploy(casino)
        if is_published:
            anvil.rpc("anvil_setCode", BASE_COORDINATOR, anvil.rpc("eth_getCode", dice.coordinator.address, "latest"))
            game = Contract.deploy(anvil, "Dice", casino.owner, BASE_COORDINATOR, value=100 * ETH)
            dice = Dice(game, Contract(anvil, "CoordinatorV25", BASE_COORDINATOR, 0), casino.owner)
        play(casino, dice)
        assert synced(project, dice) == ["passed" if is_published else "unchecked"]
    found = [(each["severity"], "add it to `coordinator`" in each["message"]) for each in project.json("findings")]
    assert found == [("warning", True)] * (not is_published)


OWN_PROVIDER = """
    def draw(self, bet, words):
        return words[0] % 2


class Beacon(Oracle):
    title = "The beacon"
    requests = ("event Asked(uint256 id, address by)",)
    deliveries = ("event Answered(uint256 id, uint256 word)",)

    def request(self, log):
        return Request(self.args(log).id, self.args(log).by)

    def delivery(self, log):
        return Delivery(self.args(log).id, [self.args(log).word])


class Drawn(Flip):
    randomness = oracle(Beacon())
"""


@pytest.mark.parametrize(("word", "draw"), [(7, "passed"), (8, "failed")])
def test_a_user_adds_a_provider(project, word, draw):
    with Anvil() as anvil:
        stage = Stage(anvil, project)
        beacon = stage.deploy("Puppet")
        stage.place(stage.stake(), emit(beacon, "Asked(uint256,address)", 5, stage.game))
        stage.settle(emit(beacon, "Answered(uint256,uint256)", 5, word), stage.winnings())
        stage.follow(OWN_PROVIDER, kind="rules.py:Drawn")
        stage.sync()
    assert [bet["checks"]["draw"] for bet in project.json("bets")] == [draw]


RETRIED = """

class Retried(Drawn):
    @on("Wagered")
    def retry(self, id):
        return Turn(id, request_id=id + 100)

    @on("Claimed")
    def cancel(self, amount):
        return Refund(amount)
"""


@pytest.mark.parametrize(
    ("retry", "end", "found"),
    [
        ("after the win", "a loss", [("timing", "critical")] * 3),
        ("after the win", "a refund", [("refund", "critical")] * 3),
        ("just ahead of the win", "a loss", [("timing", "warning")]),
        ("with no answer", "a loss", []),
    ],
)
def test_a_house_cannot_ask_again_for_a_bet_that_it_knows_has_won(project, retry, end, found):
    with Anvil() as anvil:
        stage = Stage(anvil, project)
        beacon = stage.deploy("Puppet")
        for bet in range(1, 4):
            stage.place(stage.stake(), emit(beacon, "Asked(uint256,address)", bet, stage.game))
            win, again = emit(beacon, "Answered(uint256,uint256)", bet, 1), emit(stage.game, "Wagered(uint256)", bet)
            with anvil.block():
                for step in {"after the win": [win, again], "just ahead of the win": [again, win]}.get(retry, [again]):
                    stage.act(step)
            if end == "a loss":
                stage.settle(emit(beacon, "Answered(uint256,uint256)", bet + 100, 0), payout=0)
            else:
                stage.act(stage.winnings(ETH), emit(stage.game, "Claimed(address,uint256)", stage.player, bet))
        stage.follow(OWN_PROVIDER + RETRIED, kind="rules.py:Retried")
        stage.sync()
    assert [(each["kind"], each["severity"]) for each in project.json("findings")] == found
    assert bool(stage.owed()) == (retry == "after the win")


@pytest.mark.parametrize("sign", ["its chain id", "ArbSys"])
def test_on_arbitrum_a_headers_hash_accuses_nobody(project, sign):
    chain_id = 42161 if sign == "its chain id" else 31337
    with Anvil(f"--chain-id={chain_id}") as anvil:
        if sign == "ArbSys":
            anvil.rpc("anvil_setCode", f"0x{100:040x}", "0xfe")
        stage = Stage(anvil, project)
        for _ in range(8):
            stage.place(stage.stake())
            stage.settle(stage.winnings())
        stage.follow("\n    randomness = block_hash\n\n    def draw(self, bet, words):\n        return words[0] % 2\n")
        project.edit("31337", str(chain_id))
        assert (stage.sync(), stage.statuses()) == ([], ["partial"] * 8)


def test_explain_says_when_the_rules_own_method_gave_the_words(project):
    with Anvil() as anvil:
        stage = Stage(anvil, project)
        stage.place(stage.stake())
        settled = stage.settle(stage.winnings())
        stage.follow("\n    def randomness(self, bet):\n        return [1]\n" + OWN_PROVIDER.partition("class")[0])
        stage.sync()
    assert "Words:  the rule's own method" in project.run("explain", settled.hash).out
