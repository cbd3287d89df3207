"""Counts the bets in a row that each contract has paid with a check missing. A long run means that we are blind."""

from collections.abc import Sequence

from verifier.books.memory import Memory
from verifier.books.rows import BetRow

_PREFIX = b"unverifiable:"


def unchecked_run(memory: Memory, address: bytes) -> int:
    return memory.get(_PREFIX + address, int, 0)


def extend_run(memory: Memory, address: bytes, payments: Sequence[BetRow | None]) -> dict[bytes, int]:
    """Returns the contract's run if it changed. Among the payments, None stands for a log that could not be read."""
    before, run = unchecked_run(memory, address), 0
    for row in reversed(payments):
        if row and row.amounts_ok is None and row.checks[1].faults:
            continue  # It has a finding, so it is no blindness, and it is no sight either.
        if row and row.status in ("verified", "mismatched"):
            break
        run += 1
    else:
        run += before
    if run == before:
        return {}
    memory.put(_PREFIX + address, run)
    return {address: run}
