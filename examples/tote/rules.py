"""Tote: parimutuel rounds. One fee comes out of each pot, and wins and refunds wait for their claims."""

from countroom.rules import BPS, NATIVE, Account, Bet, Claim, Game, Outcome, Payment, Refund, on

FEE_BPS = 300


class Tote(Game):
    abi = (
        "event BetPlaced(uint256 indexed gameId, address indexed player, uint256 amount, uint256 side)",
        "event RoundResolved(uint256 indexed gameId, uint256 winner)",
        "event RoundCancelled(uint256 indexed gameId)",
        "event WinningsClaimed(uint256 indexed gameId, address indexed player, uint256 payout)",
        "event RefundClaimed(address indexed player, uint256 amount)",
        "function refundable(address) returns (uint256)",
        "function treasury() returns (address)",
    )

    @on("BetPlaced")
    def place(self, gameId, player, amount, side):
        return Bet((gameId, player), player, NATIVE, amount, side=side, group=gameId, is_cancelled=False)

    @on("RoundResolved")
    def resolve(self, gameId, winner):
        bets = self.bets(gameId)
        pot = sum(bet.stake for bet in bets)
        fee = pot * FEE_BPS // BPS
        yield Payment(self.address, self.constant("treasury"), fee)
        for bet in bets:
            bet.shared, bet.winners_staked = pot - fee, sum(each.stake for each in bets if each.side == winner)
            yield Outcome(bet.key, winner)

    @on("WinningsClaimed")
    def claim(self, gameId, player, payout):
        return Claim((gameId, player), payout)

    @on("RoundCancelled")
    def cancel(self, gameId):
        for bet in self.bets(gameId):
            bet.is_cancelled = True
            yield Refund(bet.key)

    @on("RefundClaimed")
    def claim_refund(self, player, amount):
        return Payment(Account("refund", player), player, amount)

    def payments(self, bet, due):
        """A refund is not sent. It is kept for the player, who claims it later."""
        return due.replace(receiver=Account("refund", bet.player)) if bet.is_cancelled else due

    def held(self, account, currency):
        return self.read("refundable", account.holder)

    def payout(self, bet, winner):
        return bet.shared * bet.stake // bet.winners_staked if bet.side == winner else 0
