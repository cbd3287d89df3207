"""The rule for Dice.vy. A configuration names this file, as it would a user's own, and the devnet never imports it."""

from countroom.rules import Bet, Chances, Game, Refund, Settlement, Words, chainlink, on, pyth, require_between

SIDES = 100
RETURN_PERCENT = 98


class Dice(Game):
    """A hundred-sided die. A roll below the player's chance wins."""

    abi = "artifacts/Dice.json"
    randomness = chainlink

    @on("BetPlaced")
    def place(self, bet_id: int, player: bytes, currency: bytes, stake: int, chance: int) -> Bet:
        return Bet(bet_id, player, currency, stake, chance=chance)

    @on("BetSettled")
    def settle(self, bet_id: int, roll: int, payout: int) -> Settlement:
        return Settlement(bet_id, roll, payout)

    @on("BetRefunded")
    def refund(self, bet_id: int, amount: int) -> Refund:
        return Refund(bet_id, amount)

    def prepare(self, bet: Bet) -> None:
        require_between("chance", bet.chance, 1, RETURN_PERCENT - 1)

    def draw(self, bet: Bet, words: Words) -> int:
        return words[0] % SIDES

    def payout(self, bet: Bet, result: int) -> int:
        require_between("roll", result, 0, SIDES - 1)
        return _prize(bet) if result < bet.chance else 0

    def chances(self, bet: Bet) -> Chances:
        return (bet.chance, _prize(bet)), (SIDES - bet.chance, 0)


class PythDice(Dice):
    title = "Dice"
    randomness = pyth


def _prize(bet: Bet) -> int:
    chance: int = bet.chance
    return bet.stake * RETURN_PERCENT // chance
