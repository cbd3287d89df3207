"""Based Keno: a round's cards share one draw. Winners claim later, and losers never do."""

from math import comb

from countroom.rules import (
    Bet,
    Claim,
    Deposit,
    Game,
    Loan,
    Outcome,
    Pool,
    Refund,
    Shares,
    Turn,
    Withdrawal,
    commit_reveal,
    keccak,
    on,
    require_between,
)

BALLS, DRAWN = 80, 20
PAYTABLES = {
    1: {1: 38},
    2: {2: 150},
    3: {2: 20, 3: 650},
    4: {2: 10, 3: 80, 4: 3_000},
    5: {3: 40, 4: 500, 5: 10_000},
    6: {3: 20, 4: 150, 5: 1_500, 6: 18_000},
    7: {4: 60, 5: 400, 6: 4_000, 7: 25_000},
    8: {0: 100, 5: 150, 6: 1_000, 7: 8_000, 8: 25_000},
    9: {0: 150, 5: 50, 6: 300, 7: 2_000, 8: 15_000, 9: 25_000},
    10: {0: 200, 5: 20, 6: 200, 7: 750, 8: 5_000, 9: 20_000, 10: 25_000},
}
"""By picks and then hits, in tenths."""


class Keno(Game):
    abi = "BasedKeno.json"
    links = {"pool": []}  # It takes the stakes, and pays the winners.
    randomness = commit_reveal
    unit = 10

    @on("BetPlaced")
    def place(self, roundId, cardId, player, numbers, betAmount):
        return Bet((roundId, cardId), player, self.settings.currency, betAmount, group=roundId, picks=numbers)

    @on("RoundCommitted")
    def commit(self, roundId, commitHash, commitBlock):
        return [Turn(bet.key, commit=commitHash, seed_block=commitBlock) for bet in self.bets(roundId)]

    @on("RoundRevealed")
    def reveal(self, roundId, winningNumbers):
        for bet in self.bets(roundId):
            yield Turn(bet.key, reveal=self.call.args.secret)
            yield Outcome(bet.key, winningNumbers)

    @on("WinningsClaimed")
    def claim(self, roundId, cardId, payout):
        return Claim((roundId, cardId), payout)

    @on("RoundRefunded")
    def refund(self, roundId):
        return [Refund(bet.key) for bet in self.bets(roundId)]

    def prepare(self, bet):
        require_between("pick count", len(set(bet.picks)), max(len(bet.picks), 1), 10)

    def draw(self, bet, words):
        entropy, balls = keccak(*words), list(range(1, BALLS + 1))
        for place in range(DRAWN):
            other = place + entropy % (BALLS - place)
            balls[place], balls[other] = balls[other], balls[place]
            entropy = keccak(entropy)
        return balls[:DRAWN]

    def multiplier(self, bet, drawn):
        return PAYTABLES[len(bet.picks)].get(len(set(bet.picks) & set(drawn)), 0)

    def chances(self, bet):
        picks = len(bet.picks)
        ways = [comb(DRAWN, hits) * comb(BALLS - DRAWN, picks - hits) for hits in range(picks + 1)]
        return [(way, PAYTABLES[picks].get(hits, 0)) for hits, way in enumerate(ways)]


class HousePool(Pool):
    """It lends all that it has to a yield vault, and holds an LP's shares between a request and the withdrawal."""

    abi = "HousePool.json"
    takes_stakes_at_placement = True

    @on("Deposit")
    def deposit(self, lp, usdcIn, sharesOut):
        return Deposit(usdcIn, lp, sharesOut)

    @on("Withdraw")
    def withdraw(self, lp, sharesIn, usdcOut):
        return Withdrawal(usdcOut, lp, shares=sharesIn, burns=True)

    @on("Transfer")
    def transfer(self, from_, to, value):
        """Shares in escrow are still their LP's."""
        is_escrow = from_ == self.address or (to == self.address and any(self.later("WithdrawalRequested")))
        return None if is_escrow else Shares(from_, to, value)

    @on("DepositedToVault")
    def lend(self, amount):
        return Loan(amount, self.constant("vaultManager"))

    @on("WithdrawnFromVault")
    def recall(self, amount):
        return Loan(-amount)

    def assets(self):
        return self.read("totalPool")

    def supply(self):
        return self.read("totalSupply")

    def shares(self, holder):
        return self.read("balanceOf", holder) + self.read("withdrawals", holder).shares
