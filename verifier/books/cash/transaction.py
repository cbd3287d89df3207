"""Holds one transaction's claims in one currency against the transfers that it made."""

from collections.abc import Collection, Sequence

from verifier.books.cash.claim import (
    NO_FEE_ADDRESS,
    CashClaim,
    doubt,
    wrong_cash,
    wrong_fee,
    wrong_payment,
    wrong_stake,
)
from verifier.evm.addresses import checksummed
from verifier.evm.tokens import NATIVE

Move = tuple[bytes, bytes, int]
"""A sender, a receiver and an amount."""
_MINT = bytes(20)
_MOST_SUMMED = 12
"""Payments, of which every selection is tried."""


def plainly_agrees(claims: Sequence[CashClaim], moves: Sequence[Move], house: Collection[bytes]) -> bool:
    """The usual case: just the stakes came in, and each address was sent just what it is owed."""
    left: dict[bytes | None, int] = {}
    stakes, has_stakes = 0, any(claim.received for claim in claims)
    for claim in claims:
        stakes += claim.received
        left[claim.party] = left.get(claim.party, 0) + claim.sent
        for _, address, fee in claim.fees:
            left[address] = left.get(address, 0) + fee
    for sender, receiver, amount in moves:
        if receiver not in house:
            if sender in house:
                left[receiver] = left.get(receiver, 0) - amount
        elif sender not in house and has_stakes:
            stakes -= amount
    return not stakes and not any(left.values())


class Comparison:
    """Moves within the `house`, which is the casino's own contracts, are for the pool's audit to check.

    `has_unknown_bet` says that the transaction also holds a bet whose cash no claim covers.
    """

    def __init__(
        self, claims: Sequence[CashClaim], moves: Sequence[Move], house: Collection[bytes], *, has_unknown_bet: bool
    ) -> None:
        self._claims, self._moves, self._house, self._has_unknown_bet = claims, moves, house, has_unknown_bet
        self._stakes = [claim for claim in claims if claim.is_checked and claim.received]
        self._payments = [claim for claim in claims if claim.is_checked and not claim.received]
        self._pool = next(claim.pool for claim in claims if claim.is_checked)
        self._is_native = claims[0].currency == NATIVE
        self._staked = sum(claim.received for claim in claims if claim.party not in house)
        self._owed: dict[bytes | None, int] = {}
        """None stands for all whose address is not known."""
        self._paid_in: dict[bytes, int] = {}
        self._paid_out: dict[bytes, int] = {}
        for claim in claims:
            for address, amount in claim.payments:
                if address not in house:
                    self._owed[address] = self._owed.get(address, 0) + amount
        for sender, receiver, amount in moves:
            if sender in house and receiver not in house:
                self._paid_out[receiver] = self._paid_out.get(receiver, 0) + amount
            elif receiver in house and sender not in house:
                self._paid_in[sender] = self._paid_in.get(sender, 0) + amount

    def judge(self) -> None:
        """Leaves a fault or a doubt on each claim that the transfers do not bear out."""
        if self._stakes:
            self._cancel_out()
            self._judge_stakes()
        if self._payments and self._are_players_paid() and self._are_fees_paid():
            self._judge_strangers()

    def _cancel_out(self) -> None:
        """Change is no payment. A game that settles at once may move only the difference of stake and payout."""
        for party in {claim.party for claim in self._stakes if claim.party}:
            staked = sum(claim.received for claim in self._claims if claim.party == party)
            if self._paid_in.get(party, 0) - self._paid_out.get(party, 0) == staked - self._owed.get(party, 0):
                self._paid_in[party], self._paid_out[party] = staked, self._owed.get(party, 0)
        for payer, paid_in in self._paid_in.items():
            if (change := min(self._paid_out.get(payer, 0) - self._owed.get(payer, 0), paid_in)) > 0:
                self._paid_in[payer] -= change
                self._paid_out[payer] -= change

    def _judge_stakes(self) -> None:
        received, owed = sum(self._paid_in.values()), self._staked
        parties, games = ({claim.party for claim in self._claims}, {claim.contract.address for claim in self._stakes})
        if received > owed:
            # Yield, or another game's winnings, can reach the house in the same transaction. They overcharge nobody.
            unrelated = sum(
                amount
                for sender, receiver, amount in self._moves
                if sender in self._paid_in and (sender == _MINT or (sender not in parties and receiver not in games))
            )
            # The coin may carry a fee for randomness. What an unfollowed pool sends its game looks like a stake.
            may_be_more = self._is_native or self._has_unknown_bet or (self._payments and not self._pool)
            if may_be_more or received <= owed + unrelated:
                return
        elif received == owed:
            return
        elif not self._pool:
            for sender, receiver, amount in self._moves:
                is_outside = sender not in self._house and receiver not in self._house and sender not in self._paid_out
                if is_outside and amount >= owed - received:
                    doubt(self._stakes, f"its stake went to {checksummed(receiver)}, which is not its followed pool")
                    return
        culprit = next((claim for claim in self._stakes if claim.received == owed - received), self._stakes[0])
        culprit.moved = culprit.received + received - owed
        culprit.blame(wrong_stake(received, owed))
        doubt([claim for claim in self._stakes if claim is not culprit], "its stake came in with one that was wrong")

    def _are_players_paid(self) -> bool:
        by_player: dict[bytes, list[CashClaim]] = {}
        for claim in self._payments:
            if claim.party and claim.party not in self._house:
                by_player.setdefault(claim.party, []).append(claim)
        are_paid = True
        for player, claims in by_player.items():
            owed = self._owed[player]
            if (sent := self._sent_if_wrong(player, claims)) is not None:
                culprit = next((claim for claim in claims if claim.sent == owed - sent), max(claims, key=_sent))
                has_leaked = sent < owed and sum(self._strangers().values()) > self._owed.get(None, 0)
                culprit.moved = max(culprit.sent + sent - owed, 0)
                culprit.blame(wrong_payment(sent, owed, f", and paid {self._named_strangers()}" if has_leaked else ""))
                doubt([claim for claim in claims if claim is not culprit], "it was paid along with one that was wrong")
                are_paid = False
        return are_paid

    def _are_fees_paid(self) -> bool:
        for claim in self._payments:
            for name, address, _ in claim.fees:
                if address and address in self._owed and (sent := self._sent_if_wrong(address, [claim])) is not None:
                    claim.blame(wrong_fee(name, checksummed(address), sent, self._owed[address]))
                    return False
        return True

    def _sent_if_wrong(self, address: bytes, claims: Sequence[CashClaim]) -> int | None:
        owed, sent = self._owed[address], self._paid_out.get(address, 0)
        most = owed + sum(claim.slack for claim in claims)
        if owed <= sent <= most:
            return None
        if sent > most and 0 < sum(self._excesses().values()) == self._owed.get(None):
            return None  # They are also the one whom no log names.
        others = []
        if sent < owed and not self._pool:  # Then any sender may be the pool.
            others = [amount for sender, to, amount in self._moves if to == address and sender not in self._house]
            if owed <= sent + sum(others) <= most:
                return None
        if sent + sum(others) > most and (self._has_unknown_bet or has_sum(others, owed - sent)):
            doubt(claims, "its transaction also pays for a bet that is not known")
            return None
        return sent + sum(others)

    def _judge_strangers(self) -> None:
        strangers, unaddressed = self._strangers(), self._owed.get(None, 0)
        excess = sum(self._excesses().values())
        sent = excess - sum(claim.slack for claim in self._claims)
        spare = max(sum(self._paid_in.values()) - self._staked, 0) if self._is_native and self._staked else 0
        with_fees = [claim for claim in self._payments if any(not fee[1] for fee in claim.fees)]
        doubt(with_fees, NO_FEE_ADDRESS)
        if sent <= unaddressed <= excess or 0 <= sent - unaddressed <= spare:
            return
        if not self._pool:
            # A game may pass its stakes on to a pool, but no more.
            if sent - unaddressed > sum(claim.placement.staked for claim in self._payments if claim.placement):
                doubt(self._payments, f"it also paid {self._named_strangers()}, whom no rule names")
            return
        # A pool that also backs games that we do not follow may pay their players in the same transaction.
        pool = self._pool
        pool_pays = any(sender == pool.address and receiver in strangers for sender, receiver, _ in self._moves)
        if sent < unaddressed or not (self._has_unknown_bet or (pool_pays and not pool.settings.complete)):
            template = f"sent {{}} to {self._named_strangers() or 'others than the player'} where its event says {{}}"
            fault = wrong_cash(f"{template} in fees", "protocol", max(sent, 0), unaddressed, "protocol", "pool")
            (with_fees or self._payments)[0].blame(fault)

    def _excesses(self) -> dict[bytes, int]:
        return {to: sent - self._owed.get(to, 0) for to, sent in self._paid_out.items() if sent > self._owed.get(to, 0)}

    def _strangers(self) -> dict[bytes, int]:
        players = {claim.party for claim in self._payments}
        return {address: excess for address, excess in self._excesses().items() if address not in players}

    def _named_strangers(self) -> str:
        return ", ".join(map(checksummed, list(self._strangers())[:3]))


def _sent(claim: CashClaim) -> int:
    return claim.sent


def has_sum(amounts: Sequence[int], total: int) -> bool:
    """Whether some of them may add up to it."""
    sums = {0}
    for amount in amounts[:_MOST_SUMMED]:
        sums |= {each + amount for each in sums}
    return bool(amounts) and (total in sums or len(amounts) > _MOST_SUMMED)
