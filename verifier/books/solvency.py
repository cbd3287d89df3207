"""What the house holds, against what it owes and what its pools say that they hold."""

import struct

from verifier.books.book import Book
from verifier.books.contract import Contract
from verifier.books.faults import Fault
from verifier.books.memory import Memory
from verifier.books.pools.audit import loss_of
from verifier.evm.logs import Log

HOLDINGS = b"holdings that were read".ljust(32)
"""The topic of a log that we write ourselves, when the house turns out to hold too little, or enough again."""
UNBACKED = b"assets that are not there".ljust(32)
"""The topic of a log that we write ourselves, when a pool's balance first falls below the assets that it reports."""
_READING = struct.Struct("20s32s32s?")
"""Both logs hold the currency, what is held, what should be, and whether the contract logged anything in the block."""
_SHORT, _UNBACKED = b"short of:", b"unbacked:"
_DUST = 10**9
"""A token that keeps its balances as shares rounds them. A pool may lack one part in so many of its assets."""


def reading(currency: bytes, held: int, due: int, *, has_event: bool = False) -> bytes:
    return _READING.pack(currency, held.to_bytes(32), due.to_bytes(32), has_event)


def figures_of(log: Log) -> tuple[bytes, int, int]:
    currency, held, due, _ = _READING.unpack(log.data)
    return currency, int.from_bytes(held), int.from_bytes(due)


def is_covered(balance: int, assets: int) -> bool:
    return assets - balance <= assets // _DUST


def reported_shortfall(memory: Memory, currency: bytes) -> int:
    return memory.get(_SHORT + currency, int, 0)


def is_unbacked(memory: Memory, pool: bytes, currency: bytes) -> bool:
    """Whether the pool's balance is known to be below its assets."""
    return memory.get(_UNBACKED + pool + currency, bool, False)


def note_loan(memory: Memory, pool: bytes, currency: bytes) -> None:
    memory.put(_UNBACKED + pool + currency, True)


def enter_reading(book: Book, contract: Contract, log: Log) -> None:
    currency, held, due = figures_of(log)
    has_event = log.data[-1]
    fault = None
    if log.topics == HOLDINGS:
        book.memory.put(_SHORT + currency, max(due - held, 0))
        if held < due:
            template = "holds {}, with its pools and links, where its accounts and debts come to {}. It is short by {}"
            fault = Fault("insolvent", template, (held, due, due - held), {"holdings": due}, {"holdings": held})
    else:
        was_unbacked = is_unbacked(book.memory, contract.address, currency)
        book.memory.put(_UNBACKED + contract.address + currency, not is_covered(held, due))
        if not (was_unbacked or is_covered(held, due)) and (fault := loss_of(due, held, is_complete=True)):
            fault.template = "has a balance of {} where it reports assets of {}, and the two had agreed until then"
            if has_event:
                fault.severity = "warning"
                fault.caveat = "It logged an event in that block, and may have invested them."
    if fault:
        book.report(contract, log, fault, currency=currency)
