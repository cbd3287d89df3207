"""Counts each contract's unverifiable bets in a row: a long run means that we are blind to it."""

from collections.abc import Sequence

from verifier.books.memory import Memory
from verifier.books.records import BetRow

_PREFIX = b"unverifiable:"


def unverifiable_run(memory: Memory, address: bytes) -> int:
    return memory.get(_PREFIX + address, int, 0)


def count_runs(memory: Memory, bets: Sequence[BetRow]) -> dict[bytes, int]:
    """Returns the runs that changed. A bet that has a finding is no blindness, and neither counts nor ends one."""
    runs: dict[bytes, int] = {}
    for bet in bets:
        if bet.status == "verified" or bet.status == "mismatched":
            runs[bet.contract] = 0
        elif bet.status == "unverifiable" and not bet.has_finding:
            address = bet.contract
            runs[address] = runs.get(address, unverifiable_run(memory, address)) + 1
    changed = {address: run for address, run in runs.items() if run != unverifiable_run(memory, address)}
    for address, run in changed.items():
        memory.put(_PREFIX + address, run)
    return changed
