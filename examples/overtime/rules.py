"""Overtime's casino: the edge is built into the odds, and rates and tables are in getters."""

from math import comb

from countroom.rules import Bet, Expense, Game, Owner, Pool, Refund, Settlement, Withdrawal, chainlink, on

E = 10**18


class Bankroll(Pool):
    """Dice has one of its own, and the core has Plinko's. Their owner funds them by plain transfers."""

    abi = "CasinoCoreV2.json"
    takes_stakes_at_placement = True

    @on("WithdrawnCollateral")
    def withdraw(self, collateral, recipient, amount):
        return Withdrawal(amount, receiver=recipient, currency=collateral)

    @on("ReferrerPaid")
    def pay_referrer(self, referrer, amount, collateral):
        return Expense(amount, referrer, collateral)

    @on("OwnerChanged")
    def hand_over(self, newOwner):
        return Owner(newOwner)

    def assets(self):
        return self.balance()

    def owner(self, currency):
        return self.constant("owner")


class Dice(Game):
    """A twenty-sided die, over or under a target."""

    abi = "Dice.json"
    bankroll = Bankroll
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
