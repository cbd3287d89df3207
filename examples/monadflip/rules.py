"""Monad Flip: a fee on every stake, and a refund that emits nothing."""

from countroom.rules import NATIVE, Amounts, Bet, Deposit, Game, Owner, Pool, Refund, Settlement, Withdrawal, on

CANCELLED = 2


class Bankroll(Pool):
    takes_stakes_at_placement = True

    @on("HouseFundsDeposited")
    def deposit(self, sender, amount):
        return Deposit(amount, payer=sender)

    @on("HouseFundsWithdrawn")
    def withdraw(self, owner, amount):
        return Withdrawal(amount, receiver=owner)

    @on("OwnershipTransferred")
    def hand_over(self, newOwner):
        return Owner(newOwner)

    def assets(self):
        return self.balance() - self.read("houseFees")

    def owner(self, currency):
        return self.constant("owner")


class CoinFlip(Game):
    abi = "CoinFlipV2.json"
    bankroll = Bankroll

    @on("BetPlaced")
    def place(self, gameId, player, amount, choice):
        return Bet(gameId, player, NATIVE, amount, side=choice)

    @on("GameResult")
    def settle(self, gameId, player, result, payout):
        return Settlement(gameId, result, payout, player=player)

    def ended_silently(self, bet):
        return Refund(bet.key) if self.stored("games", bet.key).state == CANCELLED else None

    def payout(self, bet, result):
        return bet.stake + bet.stake * 90 // 100 if result == bet.side else 0

    def amounts(self, bet, play):
        return Amounts(play.won, {"house": bet.stake * 5 // 100})

    def accrued(self, recipient, currency, holder):
        return self.read("houseFees")

    def chances(self, bet):
        return [(1, self.payout(bet, bet.side)), (1, 0)]
