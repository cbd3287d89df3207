"""A die of 100 sides that is drawn by Gelato's VRF. A roll below the player's chance wins."""

import os
from pathlib import Path

from drand import QUICKNET_KEY, Drand
from gelato import REQUEST_EVENT, gelato, requested_round

from countroom.rules import NATIVE, Amounts, Bet, Game, Refund, Settlement, known, on, require_between

FOLDER = Path(__file__).resolve().parent
QUICKNET = Drand("drand quicknet", QUICKNET_KEY, FOLDER / "quicknet.txt", os.environ.get("DRAND_RELAY"))


class Dice(Game):
    abi = (
        REQUEST_EVENT,
        "event BetPlaced(uint256 indexed requestId, address indexed player, uint256 amount, uint256 chance)",
        "event BetSettled(uint256 indexed requestId, uint256 roll, uint256 payout)",
        "event BetCancelled(uint256 indexed requestId, uint256 amount)",
    )
    randomness = gelato(QUICKNET)

    @on("BetPlaced")
    def place(self, requestId, player, amount, chance):
        drand_round = requested_round(self, requestId)
        return Bet(requestId, player, NATIVE, amount, chance=chance, request_id=requestId, drand_round=drand_round)

    @on("BetSettled")
    def settle(self, requestId, roll, payout):
        return Settlement(requestId, roll, payout)

    @on("BetCancelled")
    def refund(self, requestId, amount):
        return Refund(requestId, amount)

    def prepare(self, bet):
        require_between("chance", bet.chance, 1, 95)

    def draw(self, bet, words):
        return words[0] % 100

    def payout(self, bet, roll):
        return bet.stake * 98 // bet.chance if roll < bet.chance else 0

    def amounts(self, bet, play):
        """In a file of logs, countroom verifies a bet without its draw. A bet that lacks its signature must not be."""
        if not self.is_gapless and not known(words := self.randomness(bet)):
            return Amounts(play.won, unchecked=words.why)
        return Amounts(play.won)

    def chances(self, bet):
        return [(bet.chance, self.payout(bet, 0)), (100 - bet.chance, 0)]


# The recordings' rounds are made up, and signed with a key whose secret is in the tests. Leave this out of a real rule.
TEST_KEY = (
    "b901134290567313c0b9f3b4944c8ecc27c55c3adc4d866ed080d6454a28f8e06d7c14e7ce9b9990d58423c92e2c1a64"
    "01be71c3a373536bec7c6033aa8b154c109c6709bbef36af92387ff7847e8d82ce198b4b85c1cc2d6fb889792d591c2d"
)


class RecordedDice(Dice):
    title = "Dice"
    randomness = gelato(Drand("the test network", TEST_KEY, FOLDER / "recorded.txt"))
