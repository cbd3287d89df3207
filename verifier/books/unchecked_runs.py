"""Counts the bets in a row that each contract has paid with a check missing. A long run means that we are blind."""

from collections.abc import Sequence

from verifier.books.memory import Memory

_PREFIX = b"unverifiable:"

Payment = tuple[bytes, bool]
"""A contract, and whether what it paid was checked in full."""


def unchecked_run(memory: Memory, address: bytes) -> int:
    return memory.get(_PREFIX + address, int, 0)


def count_runs(memory: Memory, payments: Sequence[Payment]) -> dict[bytes, int]:
    """Returns the runs that changed."""
    before = {address: unchecked_run(memory, address) for address in {address for address, _ in payments}}
    runs = dict(before)
    for address, is_checked in payments:
        runs[address] = 0 if is_checked else runs[address] + 1
    changed = {address: run for address, run in runs.items() if run != before[address]}
    for address, run in changed.items():
        memory.put(_PREFIX + address, run)
    return changed
