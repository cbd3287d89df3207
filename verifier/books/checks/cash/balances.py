"""Holds dues of the native coin against balances, on a node that has no traces. Balances show only whole blocks."""

from collections.abc import Collection, Iterator, Sequence

from verifier.books.checks import unchecked
from verifier.books.checks.cash.due import CAPITAL, NO_FEE_ADDRESS, Due, Ruling, blame, doubt
from verifier.books.checks.cash.moves import transfers_of
from verifier.books.checks.cash.whole_runs import agreeing_blocks
from verifier.books.source import Source
from verifier.evm.evidence import Kind, Question

NO_EVIDENCE = unchecked("the node has neither call traces nor balances for its block")
Gains = dict[tuple[int, bytes], int | None]
"""Maps a block and an address to how much that balance rose in the block, or to None if it is not known."""


def compare_balances(
    dues: Sequence[Due], numbers: Collection[int], source: Source, house: Collection[bytes], unknown: Collection[int]
) -> Iterator[Ruling]:
    """Judges the blocks with these `numbers`. `dues` are all of the batch's in the coin.

    The `unknown` blocks hold a log whose dues are not known.
    """
    by_block: dict[int, list[Due]] = {}
    for due in dues:
        by_block.setdefault(due.log.block_number, []).append(due)
    blocks = [_Block(number, by_block[number], house, source, number in unknown) for number in sorted(numbers)]
    gains = _gains(source, [(block.number, address) for block in blocks for address in block.payees])
    wanting = [block for block in blocks if block.needs_house(gains)]

    routine = [block for block in wanting if not block.differs(gains) and block.number not in unknown]
    stored = _gains(source, [(b.number, address) for b in routine for address in b.house], may_fetch=False)
    unread = [block for block in routine if any(stored[block.number, each] is None for each in block.house)]
    paid = {number: sum(due.amount for due in own if due.party not in house) for number, own in by_block.items()}
    whole_house = sorted({address for block in unread for address in block.house})
    agreeing = agreeing_blocks([block.number for block in unread], paid, whole_house, source)
    agreeing &= {block.number for block in unread}

    gains |= _gains(source, [(b.number, address) for b in wanting if b.number not in agreeing for address in b.house])
    for block in blocks:
        yield from block.rulings(gains, 0 if block.number in agreeing else block.lacks(gains))


def _gains(source: Source, wanted: Sequence[tuple[int, bytes]], *, may_fetch: bool = True) -> Gains:
    readings = sorted({(number, address) for block, address in wanted for number in (max(block - 1, 0), block)})
    replies = source.get([Question(Kind.BALANCE, address, block) for block, address in readings], may_fetch=may_fetch)
    balances = dict(zip(readings, replies, strict=True))
    gains: Gains = {}
    for block, address in wanted:
        before, after = balances[max(block - 1, 0), address], balances[block, address]
        gains[block, address] = int.from_bytes(after) - int.from_bytes(before) if before and after else None
    return gains


class _Block:
    """Holds one block's dues against its balances.

    Other transactions move the same balances, so only a difference that they cannot explain is a fault.
    """

    def __init__(
        self, number: int, dues: list[Due], house: Collection[bytes], source: Source, has_unknown: bool
    ) -> None:
        self.number, self._source = number, source
        self._dues = [due for due in dues if due.party not in house]
        checked = [due for due in self._dues if due.is_checked and due.line != CAPITAL]
        self._stakes = [due for due in checked if due.is_paid_in]
        self._payments = [due for due in checked if not due.is_paid_in]
        self._is_whole = not has_unknown and all(not due.pool or due.pool.settings.complete for due in dues)
        """Whether these dues should be all that the house paid."""
        self._unaudited = [due for due in self._payments if not due.pool or due.pool.address != due.contract.address]
        """The payments of games whose own balance no pool's audit watches."""
        self.payees: dict[bytes, list[Due]] = {}
        for due in self._payments:
            if due.party and due.amount:
                self.payees.setdefault(due.party, []).append(due)
        self._owed = dict.fromkeys(self.payees, 0)
        for due in self._dues:
            if due.party in self._owed and due.amount > 0:
                self._owed[due.party] += due.amount
        contracts = [each for due in dues for each in (due.contract, due.pool) if each]
        self.house = {address for each in contracts for address in each.with_links}

    def differs(self, gains: Gains) -> bool:
        """Whether a payee gained other than was due."""
        return any(gains[self.number, each] not in (None, owed) for each, owed in self._owed.items())

    def needs_house(self, gains: Gains) -> bool:
        return bool(self._stakes or self._unaudited or self.differs(gains))

    def lacks(self, gains: Gains) -> int | None:
        """Returns how much less the house gained than the dues say (negative if more), or None if that is unknown."""
        house_gains = [gains.get((self.number, address)) for address in self.house]
        return None if None in house_gains else -sum(due.amount for due in self._dues) - sum(filter(None, house_gains))

    def rulings(self, gains: Gains, lacks: int | None) -> Iterator[Ruling]:
        yield from doubt([due for due in self._payments if due.party is None], NO_FEE_ADDRESS)
        of_payees = [
            each for payee in self.payees for each in self._judge_payee(payee, gains[self.number, payee], lacks)
        ]
        yield from of_payees
        if lacks is None:
            yield from doubt(self._stakes, NO_EVIDENCE)
        elif not any(ruling.check.passed is False for ruling in of_payees):
            yield from self._judge_stakes(lacks)
            yield from self._judge_unaudited(lacks)

    def _judge_payee(self, payee: bytes, gain: int | None, lacks: int | None) -> Iterator[Ruling]:
        dues, owed = self.payees[payee], self._owed[payee]
        if gain is None:
            yield from doubt(dues, NO_EVIDENCE)
        elif gain != owed and abs(gain - owed) <= sum(due.leeway for due in dues):
            yield from doubt(dues, "it may be another bet with the same key, which had other stakes to return")
        elif gain < owed:
            yield from self._judge_shortage(payee, gain, lacks)
        elif gain > owed:
            yield from self._judge_excess(payee, gain, lacks)

    def _judge_excess(self, payee: bytes, gain: int, lacks: int | None) -> Iterator[Ruling]:
        """Judges a payee who gained too much. The house is blamed only if it lacks exactly that much."""
        dues, owed = self.payees[payee], self._owed[payee]
        if self._is_whole and gain - owed == lacks:
            yield from blame(dues, owed, gain)
        elif lacks is None or -lacks >= min(due.amount for due in dues):
            yield from doubt(dues, "what its player gained in that block may have come from elsewhere")
        elif lacks > 0 or self._stakes:  # Fees for randomness that came with those can hide what the house lacks.
            yield from doubt(
                dues, "its player gained more than is due in that block, perhaps from a game that is not followed"
            )

    def _judge_shortage(self, payee: bytes, gain: int, lacks: int | None) -> Iterator[Ruling]:
        dues, owed = self.payees[payee], self._owed[payee]
        [spending] = self._source.get([Question(Kind.SPENDING, payee, self.number)])
        if not spending:
            yield from doubt(dues, "it paid a contract, whose balance does not show what it was sent")
            return
        value, gas = int.from_bytes(spending[:32]), int.from_bytes(spending[32:64])
        gain, has_code = gain + value + gas, len(spending) > 64
        if gain > owed and value:
            yield from doubt(dues, "its player also staked in that block, and change hides what they were sent")
        elif gain > owed and lacks is not None:
            yield from self._judge_excess(payee, gain, lacks)
        elif gain >= owed:
            return
        elif gain and owed <= gain + gas:  # Some chains charge fees that a receipt does not show.
            yield from doubt(dues, "its player's own fees in that block hide what they were sent")
        elif has_code and not self._has_kept(owed - gain, lacks):
            yield from doubt(dues, "it paid a wallet whose code may have passed the payment on")
        elif self._may_be_wrapped(dues, payee):
            yield from doubt(dues, "it may have been paid in the coin's wrapped token, which only a trace shows")
        else:
            yield from blame(dues, owed, max(gain, 0))

    def _has_kept(self, shortage: int, lacks: int | None) -> bool:
        """Whether the house still holds just what a payee lacks, beside any fees for randomness."""
        return lacks is not None and 0 <= -lacks - shortage <= sum(due.most_randomness_fee for due in self._stakes)

    def _may_be_wrapped(self, dues: Sequence[Due], payee: bytes) -> bool:
        """Whether the payee may have been sent a token in place of the coin: just as much, or parts that cover it."""
        for due, transfers in zip(dues, transfers_of(self._source, [due.log for due in dues]), strict=True):
            if transfers is None:
                return True
            by_token: dict[bytes, list[int]] = {}
            for token, _, receiver, amount in transfers:
                if receiver == payee:
                    by_token.setdefault(token, []).append(amount)
            if any(due.amount in parts or (len(parts) > 1 and sum(parts) >= due.amount) for parts in by_token.values()):
                return True
        return False

    def _judge_stakes(self, lacks: int) -> Iterator[Ruling]:
        """If the house gained the wrong sum, only a transaction's own value can show that a stake is the cause."""
        if -sum(due.most_randomness_fee for due in self._stakes) <= lacks <= 0:
            return
        by_transaction: dict[bytes, list[Due]] = {}
        for due in self._stakes:
            by_transaction.setdefault(due.log.tx_hash, []).append(due)
        calls = self._source.get([Question(Kind.VALUE, tx_hash, self.number) for tx_hash in by_transaction])
        for dues, call in zip(by_transaction.values(), calls, strict=True):
            staked, value = -sum(due.amount for due in dues), int.from_bytes((call or b"")[20:])
            if lacks < 0:
                if value - staked > sum(due.most_randomness_fee for due in dues):
                    yield from doubt(dues, "more came in with its stake than randomness should cost")
            elif not call or call[:20] != dues[0].contract.address:
                yield from doubt(dues, "its stake came through another contract, and balances do not show it")
            elif value < staked:
                yield from blame(dues, staked, value)
            elif dues[0].pool and self._is_whole:
                yield from doubt(dues, "the casino's balance rose by less in its block than the logs explain")

    def _judge_unaudited(self, lacks: int) -> Iterator[Ruling]:
        """Doubts the dues of games whose balance no audit watches, if the house's balance does not fit them.

        With no pool followed, the game must have paid the winners itself, and may pass on its stakes and no more.
        """
        unbacked = [due for due in self._unaudited + self._stakes if not due.pool]
        kept = -lacks - sum(due.most_randomness_fee for due in self._stakes)
        not_its_own = [due for due in unbacked if 0 < due.amount <= kept]
        yield from doubt(not_its_own, "the casino's balance does not show that the payment was its own")
        passable = {due.placement for due in unbacked if due.placement and due.may_pass_stakes_on}
        if lacks > sum(placement.staked for placement in passable):
            kept_stakes = [due for due in self._stakes if not due.pool and not due.may_pass_stakes_on]
            why = "the casino's balance fell by more in its block than the logs explain"
            yield from doubt(self._unaudited + kept_stakes, why)
