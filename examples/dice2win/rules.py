"""dice2win: a bet's terms are in calldata, its key is a commitment, and no event gives its result."""

from countroom.rules import (
    NATIVE,
    Amounts,
    Bet,
    Expense,
    Game,
    Pool,
    Refund,
    Settlement,
    Withdrawal,
    commit_reveal,
    keccak,
    on,
)

ETH = 10**18
MAX_MASK_MODULO = 40
JACKPOT_ODDS = 1_000


class Bankroll(Pool):
    takes_stakes_at_placement = True

    @on("Payment")
    def pay(self, beneficiary, amount):
        if not amount:
            return Expense(1)  # What a loser is sent.
        return Withdrawal(amount, receiver=beneficiary) if self.call.function == "withdrawFunds" else None

    def assets(self):
        return self.balance()

    def owner(self, currency):
        return self.constant("owner")


class Dice2Win(Game):
    abi = "Dice2Win.json"
    bankroll = Bankroll
    randomness = commit_reveal
    keepers = ("croupier", "secretSigner")

    @on("Commit")
    def place(self, commit):
        call = self.call
        return Bet(
            commit, call.sender, NATIVE, call.value, commit=commit, mask=call.args.betMask, modulo=call.args.modulo
        )

    @on("Payment", "FailedPayment")
    def close(self, beneficiary, amount):
        """These name no bet, so the call that caused them must."""
        call = self.call
        if call.function == "refundBet":
            return Refund(call.args.commit, amount, beneficiary)
        if call.function == "withdrawFunds":
            return None
        jackpot = sum(event.args.amount for event in self.earlier("JackpotPayment"))
        reveal, won = call.args.reveal, amount + jackpot
        sent = won or 1  # A loser is sent one wei.
        return Settlement(keccak(reveal), payout=won, player=beneficiary, terms={"reveal": reveal}, sent=sent)

    def prepare(self, bet):
        bet.ways = bet.mask.bit_count() if bet.modulo <= MAX_MASK_MODULO else bet.mask
        edge = max(bet.stake // 100, 3 * ETH // 10_000)
        bet.jackpot_fee = ETH // 1_000 if bet.stake >= ETH // 10 else 0
        bet.prize = (bet.stake - edge - bet.jackpot_fee) * bet.modulo // bet.ways

    def draw(self, bet, words):
        entropy = keccak(*words)
        bet.wins_jackpot = bet.jackpot_fee > 0 and entropy // bet.modulo % JACKPOT_ODDS == 0
        return entropy % bet.modulo

    def payout(self, bet, roll):
        wins = bet.mask >> roll & 1 if bet.modulo <= MAX_MASK_MODULO else roll < bet.mask
        return bet.prize if wins else 0

    def amounts(self, bet, play):
        """The jackpot is paid from other players' fees, so it is no part of the chances."""
        jackpot = self.read("jackpotSize") if getattr(bet, "wins_jackpot", False) else 0
        return Amounts(play.won + jackpot)

    def chances(self, bet):
        return [(bet.ways, bet.prize), (bet.modulo - bet.ways, 0)]
