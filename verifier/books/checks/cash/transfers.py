"""Holds one transaction's dues in one currency against the transfers that it made: by party, and net."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from verifier.books.checks import failed
from verifier.books.checks.cash.due import CAPITAL, KEPT_BACK, NO_FEE_ADDRESS, Due, Ruling, blame, doubt
from verifier.books.faults import Fault
from verifier.evm.addresses import checksummed
from verifier.evm.tokens import NATIVE
from verifier.rules.payments import PAYOUT, STAKE

Move = tuple[bytes, bytes, int]
"""A sender, a receiver and an amount."""
Sums = defaultdict[bytes, int]
_UNKNOWN_BET = "its transaction also moves money for a bet that is not known"
DEAREST_EXIT_FEE = 10
"""A pool may keep one part in this many of a withdrawal, as a fee."""


def compare(dues: Sequence[Due], moves: Sequence[Move], house: Collection[bytes], *, has_unknown: bool) -> list[Ruling]:
    """Returns a ruling on each due that the moves do not bear out.

    Moves within the `house` are for the pools' audits to check. `has_unknown` says that the transaction also holds a
    log whose dues are not known.
    """
    surplus: dict[bytes | None, int] = {}
    for due in dues:
        if due.party not in house:
            surplus[due.party] = surplus.get(due.party, 0) - due.amount
    for sender, receiver, amount in moves:
        if sender in house:
            if receiver not in house:
                surplus[receiver] = surplus.get(receiver, 0) + amount
        elif receiver in house:
            surplus[sender] = surplus.get(sender, 0) - amount
    if not any(surplus.values()):
        return []
    return list(_Leftovers(dues, moves, house, surplus, has_unknown).rulings())


class _Leftovers:
    """Explains what is left when the dues are taken from the moves. Each allowance has a name and a limit."""

    def __init__(
        self,
        dues: Sequence[Due],
        moves: Sequence[Move],
        house: Collection[bytes],
        surplus: dict[bytes | None, int],
        has_unknown: bool,
    ) -> None:
        self._dues = [due for due in dues if due.party not in house]
        self._moves, self._has_unknown = moves, has_unknown
        self._checked = [due for due in dues if due.is_checked]
        self._pool = self._checked[0].pool
        self._surplus: Sums = defaultdict(int, {party: amount for party, amount in surplus.items() if party})
        """What each address got from the house beyond what it was due. It is negative for one who is worse off."""
        self._owed_in, self._owed_out, self._paid_in, self._paid_out = (Sums(int) for _ in range(4))
        self._outside: list[Move] = []
        self._by_party: dict[bytes | None, list[Due]] = {}
        for due in self._dues:
            self._by_party.setdefault(due.party, []).append(due)
            if due.party:
                (self._owed_in if due.amount < 0 else self._owed_out)[due.party] += abs(due.amount)
        for sender, receiver, amount in moves:
            if sender in house and receiver not in house:
                self._paid_out[receiver] += amount
            elif receiver in house and sender not in house:
                self._paid_in[sender] += amount
            elif sender not in house:
                self._outside.append((sender, receiver, amount))
        self._sponsors: dict[bytes, bytes] = {}
        """Maps each address that paid another's stake to the player whose stake it paid."""
        self._spare = 0
        """What came in beyond the stakes, and so may be passed on."""

    def rulings(self) -> Iterator[Ruling]:
        self._follow_chains()
        self._let_others_pay_in()
        yield from self._allow_fee_for_randomness()
        yield from self._pay_the_unnamed()
        wrong = [ruling for party in self._by_party if party for ruling in self._judge_party(party)]
        yield from wrong
        yield from self._judge_strangers(sum(_shortage(ruling) for ruling in wrong))

    def _follow_chains(self) -> None:
        """Money that one address only passed on, as a router does, counts for the address at the end of the chain."""
        surplus, left = self._surplus, defaultdict[bytes, Sums](lambda: Sums(int))
        for sender, receiver, amount in self._outside:
            left[sender][receiver] += amount
        for start in [party for party in surplus if party in left]:
            while surplus[start] > 0 and (chain := _chain_to_a_shortage(start, left, surplus)):
                end, steps = chain[-1], list(pairwise(chain))
                amount = min(surplus[start], -surplus[end], *(left[a][b] for a, b in steps))
                for sender, receiver in steps:
                    left[sender][receiver] -= amount
                self._shift(start, end, amount)
        self._outside = [(a, b, amount) for a, row in left.items() for b, amount in row.items() if amount]

    def _shift(self, giver: bytes, taker: bytes, amount: int) -> None:
        """Credits `taker` with what `giver` passed on to them, whether from the house or towards a payment in."""
        self._surplus[giver] -= amount
        self._surplus[taker] += amount
        passed_on = min(amount, max(self._paid_out[giver] - self._owed_out[giver], 0))
        self._paid_out[giver] -= passed_on
        self._paid_out[taker] += passed_on
        self._paid_in[taker] -= amount - passed_on
        self._paid_in[giver] += amount - passed_on

    def _overpaid_in(self, party: bytes) -> int:
        """Returns how much more a party paid in than was due. Being paid too little never counts as paying in."""
        return max(min(-self._surplus[party], self._paid_in[party] - self._owed_in[party]), 0)

    def _let_others_pay_in(self) -> None:
        """Anyone may pay for a stake or a deposit, up to its amount."""
        for party in [party for party, owed in self._owed_in.items() if owed]:
            for payer in list(self._paid_in):
                lacking = min(self._surplus[party], self._owed_in[party] - self._paid_in[party])
                if (amount := min(lacking, self._overpaid_in(payer))) > 0:
                    self._surplus[party] -= amount
                    self._surplus[payer] += amount
                    self._paid_in[party] += amount
                    self._paid_in[payer] -= amount
                    self._sponsors[payer] = party

    def _allow_fee_for_randomness(self) -> Iterator[Ruling]:
        """Allows a stake in the coin to come with a fee for randomness.

        More than the usual fee is only unchecked. More than a configured limit is not allowed at all.
        """
        stakes = [due for due in self._checked if due.line == STAKE and due.currency == NATIVE]
        if not stakes:
            return
        payers = [payer for payer in self._paid_in if payer in self._owed_in or payer in self._sponsors]
        if sum(map(self._overpaid_in, payers)) > sum(due.most_randomness_fee for due in stakes):
            if stakes[0].contract.settings.max_randomness_fee is not None:
                return
            yield from doubt(
                stakes, "more came in with its stake than randomness usually costs. Set `max_randomness_fee`"
            )
        for payer in payers:
            extra = self._overpaid_in(payer)
            self._surplus[payer] += extra
            self._paid_in[payer] -= extra
            self._spare += extra

    def _strangers(self) -> dict[bytes, int]:
        """Returns the surplus of each address that got too much, and has no checked due that could answer for it."""
        return {
            party: amount
            for party, amount in self._surplus.items()
            if amount > 0
            and not any(due.is_checked and due.line != CAPITAL for due in self._by_party.get(party, ()))
            and self._paid_out[party] > self._owed_out[party]
        }

    def _pay_the_unnamed(self) -> Iterator[Ruling]:
        """What is due to an address that is not known may go to anyone, up to its amount."""
        unnamed = [due for due in self._by_party.get(None, ()) if due.amount > 0]
        owed = left = sum(due.amount for due in unnamed)
        takers = self._strangers()
        gains = {party: min(self._surplus[party], self._paid_out[party]) for party in self._paid_out}
        if sum(gain for gain in gains.values() if gain > 0) == owed:  # A player may be the fee's recipient too.
            takers = {party: gain for party, gain in gains.items() if gain > 0}
        for party, gain in takers.items():
            amount = min(gain, left)
            self._surplus[party] -= amount
            self._paid_out[party] -= amount
            left -= amount
        fees = [due for due in unnamed if due.is_checked]
        if fees and left and self._pool and not self._has_unknown:
            yield from blame(fees, owed, owed - left)
        else:
            yield from doubt(fees, NO_FEE_ADDRESS)

    def _judge_party(self, party: bytes) -> Iterator[Ruling]:
        own = [due for due in self._by_party[party] if due.is_checked]
        surplus = self._surplus[party]
        stakes, payments = [due for due in own if due.is_paid_in], [due for due in own if not due.is_paid_in]
        if not own or not surplus:
            return
        if abs(surplus) <= sum(due.leeway for due in own):
            yield from doubt(own, "it may be another bet with the same key, which had other stakes to return")
        elif stakes and (not payments or self._paid_out[party] == self._owed_out[party]):
            yield from self._judge_stakes(party, stakes, surplus)
        elif all(due.line == CAPITAL for due in payments):
            yield from self._judge_withdrawals(party, payments, surplus)
        else:
            yield from self._judge_payments(party, [due for due in payments if due.line != CAPITAL], surplus)

    def _judge_stakes(self, party: bytes, stakes: list[Due], surplus: int) -> Iterator[Ruling]:
        owed = self._owed_in[party]
        elsewhere = [to for _, to, amount in self._outside if amount >= surplus > 0]
        if self._has_unknown and self._paid_in[party] >= owed:
            yield from doubt(stakes, _UNKNOWN_BET)
        elif elsewhere and not self._pool:
            yield from doubt(stakes, f"its stake went to {checksummed(elsewhere[0])}, which is not its followed pool")
        elif surplus > 0 or self._paid_in[party] > owed:
            yield from blame(stakes, owed, owed - surplus)

    def _judge_payments(self, party: bytes, payments: list[Due], surplus: int) -> Iterator[Ruling]:
        owed = self._owed_out[party]
        if self._has_unknown and self._paid_out[party] >= owed:
            yield from doubt(payments, _UNKNOWN_BET)
            return
        # With no pool followed, any sender may be the pool. It may as well be a stranger, so nothing passes by that.
        from_outside = [amount for _, to, amount in self._outside if to == party and not self._pool and surplus < 0]
        if sum(from_outside) == -surplus or (len(from_outside) > 1 and sum(from_outside) > -surplus):
            yield from doubt(payments, "it was paid by an address that is neither its followed pool nor linked")
            return
        strangers = self._strangers() if surplus < 0 else {}
        more = f", and paid {_named(strangers)}" if strangers else ""
        if self._paid_out[party] == owed and surplus < 0:
            more = ", once what it took back is counted"
        yield from blame(payments, owed, owed + surplus + sum(from_outside), more)

    def _judge_withdrawals(self, party: bytes, payments: list[Due], surplus: int) -> Iterator[Ruling]:
        """Fails a withdrawal that went to somebody else, or was paid short by more than a fee.

        One that stayed in the pool whole may be in a queue, and is watched. An overpayment is left to the audit.
        """
        owed, strangers = self._owed_out[party], self._strangers()
        if self._has_unknown or any(to == party for _, to, _ in self._outside):
            return
        missing = -surplus if self._paid_out[party] else min(-surplus, sum(strangers.values()))
        if missing > owed // DEAREST_EXIT_FEE:
            yield from blame(payments, owed, owed + surplus, f", and paid {_named(strangers)}" if strangers else "")
        elif -surplus > owed // DEAREST_EXIT_FEE and payments[0].currency != NATIVE:
            yield Ruling(payments[0], KEPT_BACK, moved=0, owed=(CAPITAL, party, -surplus))

    def _judge_strangers(self, shortages: int) -> Iterator[Ruling]:
        """Fails money that went to strangers, beyond what the allowances cover.

        `shortages` have been reported as missing elsewhere, so where they went is no second fault.
        """
        bets = [due for due in self._checked if due.line != CAPITAL]
        if not bets or self._has_unknown:
            return
        yield from self._judge_sponsors(bets)
        strangers, pool = self._strangers(), self._pool
        is_paying = any(not due.is_paid_in for due in bets)
        placements = {due.placement for due in bets if due.placement}
        allowed = shortages + self._spare
        allowed += sum(
            max(-due.amount - due.placement.staked, 0) for due in bets if due.placement and due.line == STAKE
        )
        allowed += sum(due.amount for due in self._dues if due.line == CAPITAL and due.amount > 0) // DEAREST_EXIT_FEE
        if not pool:  # A game may pass its stakes on to a pool, and no more.
            passable = {due.placement for due in bets if due.placement and due.may_pass_stakes_on}
            allowed += sum(placement.staked for placement in passable)
            allowed += sum(max(due.other_stake - due.placement.staked, 0) for due in bets if due.placement)
        elif pool.blueprint.is_pool and not (pool.settings.complete and is_paying):
            # The pool may be paying for a game that is not followed, or investing a stake. Its audit covers both.
            allowed += sum(amount for sender, to, amount in self._moves if sender == pool.address and to in strangers)
        elif not pool.settings.complete and not is_paying:
            allowed += sum(placement.staked for placement in placements)
        if (sent := sum(strangers.values())) > allowed:
            fees = [due for due in bets if due.party is None]
            owed = sum(due.amount for due in fees)
            template = f"sent {{}} to {_named(strangers)} where its event says {{}} in fees"
            amounts = {"protocol": owed}, {"protocol": owed + sent}, {"pool": sent}
            culprit = next(iter(fees or [due for due in bets if due.line == PAYOUT] or bets))
            yield Ruling(culprit, failed(Fault("transfer", template, (owed + sent, owed), *amounts)))

    def _judge_sponsors(self, bets: list[Due]) -> Iterator[Ruling]:
        """Yield or a donation may reach the house with a bet. But whoever pays for a stake is not overcharged."""
        games = {due.contract.address for due in bets}
        if not all(due.is_paid_in for due in bets):
            return
        for sponsor, player in self._sponsors.items():
            stakes = [due for due in bets if due.party == player]
            has_paid_game = any(sender == sponsor and to in games for sender, to, _ in self._moves)
            if stakes and has_paid_game and sponsor not in self._by_party and (extra := self._overpaid_in(sponsor)):
                yield from blame(stakes, self._owed_in[player], self._owed_in[player] + extra)


def _chain_to_a_shortage(start: bytes, left: dict[bytes, Sums], surplus: Sums) -> list[bytes] | None:
    """The shortest chain of transfers from this address to one that is worse off than it should be."""
    chains = {start: [start]}
    waiting = [start]
    for sender in waiting:
        for receiver, amount in left.get(sender, {}).items():
            if amount and receiver not in chains:
                chains[receiver] = [*chains[sender], receiver]
                if surplus.get(receiver, 0) < 0:
                    return chains[receiver]
                waiting.append(receiver)
    return None


def _shortage(ruling: Ruling) -> int:
    return max(ruling.due.amount - ruling.moved, 0) if ruling.moved is not None and not ruling.due.is_paid_in else 0


def _named(addresses: Collection[bytes]) -> str:
    return ", ".join(map(checksummed, list(addresses)[:3]))
