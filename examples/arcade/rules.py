"""Arcade: a coin flip that keeps its players' balances, so that a bet moves no tokens."""

from countroom.rules import (
    Account,
    Bet,
    Deposit,
    Game,
    Payment,
    Pool,
    Refund,
    Settlement,
    block_hash,
    keccak,
    on,
)


def balance_of(player):
    return Account("balance", player)


class Bankroll(Pool):
    takes_stakes_at_placement = True

    @on("Funded")
    def fund(self, amount):
        return Deposit(amount)

    def assets(self):
        """What is in the players' balances is not the house's."""
        return self.balance() - self.read("totalBalances")

    def owner(self, currency):
        return self.constant("owner")


class Arcade(Game):
    abi = (
        "event Funded(uint256 amount)",
        "event Deposited(address indexed player, uint256 amount)",
        "event Withdrawn(address indexed player, uint256 amount)",
        "event BetPlaced(uint256 indexed betId, address indexed player, uint256 amount, uint256 side)",
        "event BetResolved(uint256 indexed betId, address indexed player, uint256 result, uint256 payout)",
        "event BetCancelled(uint256 indexed betId, address indexed player, uint256 amount)",
        "function balances(address) returns (uint256)",
        "function totalBalances() returns (uint256)",
        "function token() returns (address)",
        "function owner() returns (address)",
    )
    bankroll = Bankroll
    randomness = block_hash

    @on("Deposited")
    def deposit(self, player, amount):
        return Payment(player, balance_of(player), amount)

    @on("Withdrawn")
    def withdraw(self, player, amount):
        return Payment(balance_of(player), player, amount)

    @on("BetPlaced")
    def place(self, betId, player, amount, side):
        return Bet(betId, player, self.constant("token"), amount, side=side)

    @on("BetResolved")
    def settle(self, betId, player, result, payout):
        return Settlement(betId, result, payout, player=player)

    @on("BetCancelled")
    def refund(self, betId, player, amount):
        return Refund(betId, amount, player)

    def payments(self, bet, due):
        """A stake comes out of the player's balance, and a payout or a refund goes into it."""
        if due.line == "stake":
            return due.replace(sender=balance_of(bet.player))
        return due.replace(receiver=balance_of(bet.player))

    def held(self, account, currency):
        return self.read("balances", account.holder)

    def draw(self, bet, words):
        return keccak(*words, bet.key) % 2

    def payout(self, bet, result):
        return bet.stake * 196 // 100 if result == bet.side else 0

    def chances(self, bet):
        return [(1, self.payout(bet, bet.side)), (1, 0)]
