"""Watches the withdrawals of which nothing was paid. They may be waiting in a queue, but only for so long."""

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec import Struct

from verifier.books.book import Book
from verifier.books.checks.cash.due import CAPITAL, Due
from verifier.books.checks.cash.moves import Moves
from verifier.books.checks.cash.transfers import DEAREST_EXIT_FEE
from verifier.books.contract import Contract
from verifier.books.faults import Fault
from verifier.evm.addresses import checksummed
from verifier.evm.evidence import Seen, transfer_in
from verifier.evm.logs import DAY, NO_HEADER, Header, Log
from verifier.rules import Pool
from verifier.rules.blueprint import parts_of

_KEY = b"kept back"
_NOT_SEARCHED = "The node could not be searched for all of that time."


class _Waiting(Struct):
    pool: bytes
    currency: bytes
    receiver: bytes
    amount: int
    block_number: int
    log_index: int
    block_time: int
    tx_hash: bytes
    searched_to: int
    """The last block that was searched for its payment."""
    paid: int = 0
    has_hole: bool = False
    """Whether the node refused to search some of those blocks."""

    @property
    def lacking(self) -> int:
        """How much more must be paid before the rest can be put down to an exit fee."""
        return self.amount - self.amount // DEAREST_EXIT_FEE - self.paid


class KeptBack:
    """Holds each such withdrawal until the house has paid its receiver, or its pool's longest wait is over."""

    def __init__(self, book: Book, moves: Moves, contracts: Mapping[bytes, Contract]) -> None:
        self._book, self._moves, self._contracts = book, moves, contracts
        self._waiting = book.memory.get(_KEY, list[_Waiting], [])

    def add(self, pool: Contract, log: Log, currency: bytes, receiver: bytes, amount: int) -> None:
        event = log.block_number, log.log_index, log.block_time, log.tx_hash
        self._waiting.append(_Waiting(pool.address, currency, receiver, amount, *event, log.block_number - 1))

    def release(self, pool: Contract, currency: bytes, receiver: bytes, amount: int) -> None:
        """Stops watching this much of what a receiver waits for, as a later event with a due of its own claims it."""
        for each in self._waiting:
            if (each.pool, each.currency, each.receiver) == (pool.address, currency, receiver):
                released = min(amount, each.amount)
                each.amount -= released
                amount -= released

    def finish_batch(self, dues: Sequence[Due], end: Header) -> None:
        """Counts the batch's payments to those who wait, and reports the withdrawals that are overdue at its end."""
        if not self._waiting or end is NO_HEADER:
            return
        self._waiting.sort(key=lambda each: (each.block_number, each.log_index))
        for currency in sorted({each.currency for each in self._waiting}):
            own = [each for each in self._waiting if each.currency == currency]
            blocks = range(min(each.searched_to for each in own) + 1, end.number + 1)
            transfers, is_whole = self._moves.paid_out(currency, blocks)
            _count_payments(own, transfers, [due for due in dues if due.currency == currency])
            for each in own:
                each.searched_to, each.has_hole = end.number, each.has_hole or not is_whole
        unpaid, self._waiting = [each for each in self._waiting if each.lacking > 0], []
        for each in unpaid:
            contract = self._contracts[each.pool]
            days = _longest_queue_days(contract)
            if end.time < each.block_time + days * DAY:
                self._waiting.append(each)
            else:
                log = Log(each.block_number, each.log_index, b"", each.block_time, each.tx_hash, each.pool, b"", b"")
                self._book.report(contract, log, _overdue(each, days), each.receiver, each.currency)
        self._book.memory.put(_KEY, self._waiting)


def _count_payments(waiting: Sequence[_Waiting], transfers: Sequence[Seen], dues: Sequence[Due]) -> None:
    """Gives each transfer to its receiver's oldest withdrawals, except as far as its own transaction calls for it."""
    by_receiver: dict[bytes, list[_Waiting]] = {}
    for each in waiting:
        by_receiver.setdefault(each.receiver, []).append(each)
    called_for = Counter[tuple[bytes, bytes | None]]()
    for due in dues:
        called_for[due.log.tx_hash, due.party] += max(due.amount, 0)
    for transfer in transfers:
        *_, receiver, amount = transfer_in(transfer)
        spare = max(amount - called_for[transfer.tx_hash, receiver], 0)
        called_for[transfer.tx_hash, receiver] -= amount - spare
        for each in by_receiver.get(receiver, ()):
            if (each.block_number, each.log_index) < (transfer.block_number, transfer.log_index):
                taken = min(spare, max(each.lacking, 0))
                each.paid += taken
                spare -= taken


def _longest_queue_days(contract: Contract) -> int:
    pools = [part for part in parts_of(contract.blueprint.rule) if issubclass(part, Pool)]
    return pools[0].longest_queue_days


def _overdue(withdrawal: _Waiting, days: int) -> Fault:
    """It is only a warning, since a queue may leave it to the receiver to collect."""
    paid, amount = withdrawal.paid, withdrawal.amount
    return Fault(
        "transfer",
        f"has sent {{}} to {checksummed(withdrawal.receiver)}, who has been due {{}} for {days} days",
        (paid, amount),
        expected={CAPITAL: amount},
        actual={CAPITAL: paid},
        losses={"receiver": amount - paid},
        severity="warning",
        caveat=_NOT_SEARCHED if withdrawal.has_hole else None,
    )
