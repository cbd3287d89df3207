"""Overtime's casino: the edge is built into the odds, and rates and tables are in getters."""

from math import comb

from countroom.rules import Bet, Game, Refund, Settlement, chainlink, on

E = 10**18


class Dice(Game):
    """A twenty-sided die, over or under a target."""

    abi = "Dice.json"
    randomness = chainlink

    @on("BetPlaced")
    def place(self, betId, user, collateral, amount, betType, target):
        winning = range(target + 1, 21) if betType else range(1, target)
        multiplier = (E - self.read("houseEdge")) * E // (len(winning) * E // 20)
        return Bet(betId, user, collateral, amount, winning=winning, prize=amount * multiplier // E)

    @on("BetResolved")
    def settle(self, betId, result, payout):
        return Settlement(betId, result, payout)

    @on("BetCancelled")
    def cancel(self, betId, refundedAmount):
        return Refund(betId, refundedAmount)

    def draw(self, bet, words):
        return words[0] % 20 + 1

    def payout(self, bet, result):
        return bet.prize if result in bet.winning else 0

    def chances(self, bet):
        return [(len(bet.winning), bet.prize), (20 - len(bet.winning), 0)]


class Plinko(Game):
    """Eight rows, by the paytable in force when the ball lands."""

    abi = "Plinko.json"
    links = {"core": ["function vrfCoordinator() returns (address)"]}  # It holds the bankroll, and asks for the draws.
    randomness = chainlink
    unit = E

    @on("BetPlaced")
    def place(self, betId, requestId, user, collateral, amount, risk):
        return Bet(betId, user, collateral, amount, risk=risk, request_id=requestId)

    @on("BetResolved")
    def settle(self, betId, slotIndex, payout):
        return Settlement(betId, slotIndex, payout)

    @on("BetCancelled")
    def cancel(self, betId, refundAmount):
        return Refund(betId, refundAmount)

    def prepare(self, bet):
        bet.paytable = self.read("getPaytable", bet.risk)

    def draw(self, bet, words):
        return (words[0] & 255).bit_count()

    def multiplier(self, bet, result):
        return bet.paytable[result]

    def chances(self, bet):
        return [(comb(8, slot), multiplier) for slot, multiplier in enumerate(bet.paytable)]
