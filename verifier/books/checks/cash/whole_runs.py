"""Saves reading the house's balances at every block: over a run of blocks they must change just as the dues say."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate

from verifier.books.source import Source
from verifier.evm.evidence import Kind, Question
from verifier.evm.tokens import NATIVE

_LONGEST, _SHORTEST = 64, 4
"""A run has at most and at least this many blocks."""


def agreeing_blocks(
    blocks: Sequence[int], paid: Mapping[int, int], house: Collection[bytes], source: Source
) -> set[int]:
    """Returns the `blocks` that lie in a run over which the house's coin changed, to the wei, by what it `paid`.

    `paid` is by block, and has every block of the batch that holds a due. The answer is stored, since the runs of a
    later replay would end at blocks whose balances were never read.
    """
    if not blocks:
        return set()
    rows, _ = source.accruals(NATIVE, blocks[0], blocks[-1])
    agreeing = {block for block, amount in rows if block in paid and int(amount) == paid[block]}
    rest = [block for block in blocks if block not in agreeing]
    if source.has_node and (found := _search(rest, paid, house, source)):
        agreeing |= found
        source.keep_accruals(NATIVE, [(block, str(paid[block])) for block in sorted(agreeing)], [])
    return agreeing


def _search(blocks: Sequence[int], paid: Mapping[int, int], house: Collection[bytes], source: Source) -> set[int]:
    numbers = sorted(paid)
    paid_before = [0, *accumulate(paid[number] for number in numbers)]
    runs, agreeing = [blocks[at : at + _LONGEST] for at in range(0, len(blocks), _LONGEST)], set[int]()
    while runs := [run for run in runs if len(run) >= max(_SHORTEST, len(house))]:
        held = _held(source, house, [end for run in runs for end in (run[0] - 1, run[-1])])
        others = []
        for run, before, after in zip(runs, held[::2], held[1::2], strict=True):
            due = paid_before[bisect_right(numbers, run[-1])] - paid_before[bisect_left(numbers, run[0])]
            if before and after and before - after == due:
                agreeing.update(run)
            else:
                others.append(run)
        if len(others) == len(runs) > 2:  # It never agrees, as where a game keeps the fees for randomness.
            break
        runs = [half for run in others for half in (run[: len(run) // 2], run[len(run) // 2 :])]
    return agreeing


def _held(source: Source, house: Collection[bytes], blocks: Sequence[int]) -> list[int | None]:
    """Returns the whole house's balance of the coin at the end of each block, or None where it is not known."""
    replies = source.get([Question(Kind.BALANCE, address, block) for block in blocks for address in house])
    by_block = [replies[at : at + len(house)] for at in range(0, len(replies), len(house))]
    return [sum(int.from_bytes(each or b"") for each in own) if all(own) else None for own in by_block]
