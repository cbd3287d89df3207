"""A game drawn by Chainlink VRF, on a real EVM. Expected values are worked by hand, or are the contract's own."""

import json
import lzma

import pytest

from countroom import toml
from countroom.devnet import configuration
from countroom.devnet.anvil import Anvil
from countroom.devnet.bets import NATIVE
from countroom.devnet.casino import Casino
from countroom.devnet.contract import Contract, artifact_path
from countroom.devnet.dice import Dice, seed_for
from tests.harness import ROOT
from tests.scripted.abi import declared_entry

ETH, DOLLAR = 10**18, 10**6
WIN, LOSS = 7, 70  # Rolls, for the usual chance of 49, which pays double.
# As in Chainlink's VRFCoordinatorV2.sol.
VRF_2_EVENTS = (
    "RandomWordsRequested(bytes32 indexed keyHash, uint256 requestId, uint256 preSeed, uint64 indexed subId, "
    "uint16 minimumRequestConfirmations, uint32 callbackGasLimit, uint32 numWords, address indexed sender)",
    "RandomWordsFulfilled(uint256 indexed requestId, uint256 outputSeed, uint96 payment, bool success)",
)


@pytest.fixture(scope="module")
def shared_casino():
    with Anvil() as anvil:
        yield Casino.deploy(anvil)


@pytest.fixture
def house(shared_casino):
    snapshot = shared_casino.anvil.snapshot()
    yield shared_casino
    shared_casino.anvil.revert(snapshot)


@pytest.fixture(params=["2", "2.5"], ids="VRF {}".format)
def dice(request, house):
    return Dice.deploy(house, vrf=request.param)


@pytest.fixture
def bet(house, dice):
    return dice.place(house.players[0], ETH)


@pytest.fixture
def sync(project, house, dice):
    """Returns the counts of bets that are not zero."""
    database = toml.lines({"database_url": project.database_url})
    project.config.write_text(database + configuration.chain_table(house.anvil) + dice.contracts_toml())
    return lambda: {status: count for status, count in project.json("sync")["bets"].items() if count}


def checks(project):
    counted = project.json("status")["checks"]
    return {check: {name: count for name, count in counts.items() if count} for check, counts in counted.items()}


def findings(project):
    return [(finding["kind"], finding["tx_hash"]) for finding in project.json("findings")]


def impostor_of(dice):
    return Contract.deploy(dice.coordinator.anvil, dice.coordinator.name, dice.owner)


def test_the_stand_ins_have_exactly_chainlinks_events():
    recorded = json.loads(lzma.decompress((ROOT / "tests/recordings/betswirl.json.xz").read_bytes()))["abi"]
    vrf_25_events = [line.removeprefix("event ") for line in recorded["Coordinator"] if line.startswith("event Random")]
    for name, declarations in ("CoordinatorV2", VRF_2_EVENTS), ("CoordinatorV25", vrf_25_events):
        abi = json.loads(artifact_path(name).read_text())["abi"]
        compiled = {entry["name"]: entry for entry in abi if entry["type"] == "event"}
        assert compiled == {entry["name"]: entry for entry in map(declared_entry, declarations)}


@pytest.mark.parametrize(("roll", "paid"), [(0, 392 * ETH // 100), (24, 392 * ETH // 100), (25, 0), (99, 0)])
def test_the_game_pays_for_a_roll_below_the_chance(house, roll, paid):
    dice, player = Dice.deploy(house), house.players[0]
    bet = dice.place(player, ETH, chance=25)
    before = house.balance(player, NATIVE)
    dice.fulfil(bet, seed_for(roll))
    assert house.balance(player, NATIVE) - before == paid


def test_honest_bets_pass_all_three_checks(project, house, dice, sync):
    stakes = {NATIVE: ETH, house.token.address: 100 * DOLLAR}
    with house.anvil.block():
        bets = [dice.place(player, stakes[currency], currency) for currency in stakes for player in house.players[:3]]
    with house.anvil.block():
        for bet, roll in zip(reversed(bets), [0, 48, 49, 99, 12, 60], strict=True):
            dice.fulfil(bet, seed_for(roll))
    assert sync() == {"verified": 6}
    assert checks(project) == {"draw": {"passed": 6}, "amounts": {"passed": 6}, "cash": {"passed": 6}}
    assert findings(project) == []


def test_bets_placed_in_one_transaction_each_have_their_own_request(project, house, dice, sync):
    player = house.players[0]
    with house.together(player) as placement:
        for dollars in 1, 2:
            dice.place(player, dollars * DOLLAR, house.token.address)
    requests = [log for log in placement.receipt["logs"] if log["address"] == dice.coordinator.address]
    for request, roll in zip(reversed(requests), [WIN, LOSS], strict=True):
        dice.coordinator.send(dice.owner, "fulfil", int(request["data"][:66], 16), seed_for(roll), False)
    assert sync() == {"verified": 2}
    assert checks(project)["draw"] == {"passed": 2}


@pytest.mark.parametrize(("drawn", "reported"), [(WIN, LOSS), (LOSS, WIN), (LOSS, LOSS + 1)])
def test_a_rigged_result_fails_the_draw_alone(project, dice, bet, sync, drawn, reported):
    dice.rig(bet, reported)
    settlement = dice.fulfil(bet, seed_for(drawn))
    assert sync() == {"mismatched": 1}
    assert checks(project) == {"draw": {"failed": 1}, "amounts": {"passed": 1}, "cash": {"passed": 1}}
    assert findings(project) == [("draw", settlement.hash)]


@pytest.mark.parametrize("in_token", [False, True])
def test_a_win_that_is_reported_and_not_paid_fails_the_cash_alone(project, house, dice, sync, in_token):
    bet = dice.place(house.players[0], DOLLAR, house.token.address if in_token else NATIVE)
    dice.withhold(bet)
    settlement = dice.fulfil(bet, seed_for(WIN))
    assert sync() == {"mismatched": 1}
    assert checks(project) == {"draw": {"passed": 1}, "amounts": {"passed": 1}, "cash": {"failed": 1}}
    assert findings(project) == [("transfer", settlement.hash)]


def test_a_fulfilment_from_another_address_does_not_excuse_a_rigged_result(project, house, dice, bet, sync):
    impostor = impostor_of(dice)
    dice.rig(bet, LOSS)
    with house.together(dice.owner) as settlement:
        impostor.send(dice.owner, "forge", bet.request_id, seed_for(LOSS), True)
        dice.fulfil(bet, seed_for(WIN))
        impostor.send(dice.owner, "forge", bet.request_id, seed_for(LOSS), True)
    assert sync() == {"mismatched": 1}
    assert findings(project) == [("draw", settlement.hash)]


def test_a_fulfilment_from_another_address_does_not_accuse_an_honest_game(project, dice, bet, sync):
    impostor_of(dice).send(dice.owner, "forge", bet.request_id, seed_for(WIN), False)
    assert (sync(), findings(project)) == ({"pending": 1}, [])
    dice.fulfil(bet, seed_for(LOSS))
    assert (sync(), findings(project)) == ({"verified": 1}, [])
    assert checks(project)["draw"] == {"passed": 1}


def test_a_fulfilment_for_another_request_does_not_excuse_a_rigged_result(project, house, dice, bet, sync):
    other = dice.place(house.players[1], ETH)
    dice.rig(bet, LOSS)
    with house.together(dice.owner) as settlement:
        dice.fulfil(other, seed_for(LOSS))
        dice.fulfil(bet, seed_for(WIN))
    assert sync() == {"verified": 1, "mismatched": 1}
    assert findings(project) == [("draw", settlement.hash)]


def test_a_bet_whose_own_request_is_unanswered_does_not_pass_by_other_fulfilments(project, house, dice, bet, sync):
    impostor = impostor_of(dice)
    with house.together(dice.owner):
        dice.settle_undrawn(bet, LOSS)
        impostor.send(dice.owner, "forge", bet.request_id, seed_for(LOSS), True)
        dice.coordinator.send(dice.owner, "forge", bet.request_id + 1, seed_for(LOSS), True)
    sync()
    assert checks(project)["draw"] == {"failed": 1}


@pytest.mark.parametrize("seen_open", [False, True])
def test_a_failed_callback_is_stuck_at_once_with_what_the_bet_would_have_paid(project, dice, bet, sync, seen_open):
    if seen_open:
        assert (sync(), findings(project)) == ({"pending": 1}, [])
    dice.fulfil(bet, seed_for(WIN), starve_callback=True)
    assert sync() == {"pending": 1}
    [finding] = project.json("findings")
    assert finding["kind"] == "stuck"
    assert "2.0000 ETH" in finding["message"]


@pytest.mark.parametrize("seen_stuck", [False, True])
def test_a_refund_after_a_winning_draw_was_public_is_a_finding(project, dice, bet, sync, seen_stuck):
    dice.fulfil(bet, seed_for(WIN), starve_callback=True)
    if seen_stuck:
        sync()
    refund = dice.refund(bet)
    sync()
    assert [each for each in findings(project) if each[0] != "stuck"] == [("refund", refund.hash)]


@pytest.mark.parametrize("in_one_block", [False, True])
def test_a_fulfilment_after_the_refund_raises_nothing(project, house, dice, bet, sync, in_one_block):
    with house.anvil.block():
        dice.refund(bet)
        if in_one_block:
            dice.fulfil(bet, seed_for(WIN))
    if not in_one_block:
        dice.fulfil(bet, seed_for(WIN))
    assert (sync(), findings(project)) == ({"refunded": 1}, [])
