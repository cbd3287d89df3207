"""`explain` for a game drawn by Chainlink VRF, on a real EVM."""

import pytest

from countroom.devnet.dice import seed_for
from tests.verifier.randomness.test_vrf_on_anvil import ETH, LOSS, WIN, bet, dice, house, shared_casino, sync  # noqa: F401

# ruff: noqa: F811  # Fixtures are imported, and then named as parameters.


@pytest.mark.parametrize("is_refunded", [False, True])
def test_a_failed_callback_leads_to_its_bet(project, house, dice, bet, sync, is_refunded):
    dice.fulfil(dice.place(house.players[1], ETH), seed_for(LOSS))
    failed = dice.fulfil(bet, seed_for(WIN), starve_callback=True)
    if is_refunded:
        dice.refund(bet)
    sync()
    report = project.json("explain", failed.hash)
    [shown] = report["bets"]
    assert (report["indexed"], shown["player"]) == (True, house.players[0].lower())
    assert [each["step"] for each in shown["transactions"]] == ["placement", "failed draw", *["refund"] * is_refunded]
    assert [finding["kind"] for finding in report["findings"]] == ["refund" if is_refunded else "stuck"]
    assert project.json("explain", shown["placed_tx_hash"])["bets"] == [shown]


def test_a_forged_result_is_marked_with_the_one_that_was_drawn(project, dice, bet, sync):
    dice.rig(bet, LOSS)
    forged = dice.fulfil(bet, seed_for(WIN))
    sync()
    [shown] = project.json("explain", forged.hash)["bets"]
    assert shown["marks"] == [{"what": "result", "round": 1, "note": f"its randomness gives {WIN}"}]
