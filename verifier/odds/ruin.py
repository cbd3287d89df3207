"""The chance that many rounds together pay more than a sum. Chances are floats, and no amount comes of them."""

from collections import Counter
from collections.abc import Sequence
from math import exp, log

Round = Sequence[tuple[int, int]]
"""Pairs of a number of ways and the payout that they give."""
_CELLS = 256
_LARGEST = 64
"""The largest this many rounds are taken one by one. The rest are taken as alike, with the mean of their chances."""
Spread = dict[int, float]
"""Chances by cell of the total payout. The cell after the last holds all that is beyond it."""


def exceeds(rounds: Sequence[tuple[Round, int]], limit: int, one_in: int) -> bool:
    """Whether the rounds have over one chance in `one_in` of paying more than the limit. Each comes with its count."""
    if most_paid(rounds) <= limit:
        return False
    return limit <= 0 or (not _is_bounded(rounds, limit, one_in) and chance_above(rounds, limit) * one_in > 1)


def most_paid(rounds: Sequence[tuple[Round, int]]) -> int:
    return sum(_top(each) * count for each, count in rounds)


def chance_above(rounds: Sequence[tuple[Round, int]], limit: int) -> float:
    """Returns the chance that the rounds pay more than the limit in all, if they are drawn independently."""
    total: Spread = {0: 1.0}
    rest, left, others = Counter[int](), _LARGEST, 0
    for each, count in sorted(rounds, key=lambda each: -_top(each[0])):
        spread, alone = _spread(each, limit), min(count, left)
        for _ in range(alone):
            total = _sum_of(total, spread)
        left, others = left - alone, others + count - alone
        rest.update({cell: chance * (count - alone) for cell, chance in spread.items()})
    power = {cell: weight / others for cell, weight in rest.items()} if others else {}
    while others:
        total = _sum_of(total, power) if others & 1 else total
        others >>= 1
        power = _sum_of(power, power) if others else power
    return total.get(_CELLS + 1, 0)


def _top(one: Round) -> int:
    return max(payout for ways, payout in one if ways)


def _is_bounded(rounds: Sequence[tuple[Round, int]], limit: int, one_in: int) -> bool:
    """Whether Chernoff's bound shows the chance to be at most one in `one_in`. It is quick, and settles most cases."""
    rate, growth = 2 * log(one_in), 0.0
    for each, count in rounds:
        mean = sum(ways * exp(min(rate * (payout / limit), 99)) for ways, payout in each if ways)
        growth += count * log(mean / sum(ways for ways, _ in each))
    return growth <= log(one_in)


def _spread(one: Round, limit: int) -> Spread:
    """Returns one round's chances by cell. A payout between two cells is shared between them, which keeps its mean."""
    spread, all_ways = Counter[int](), sum(ways for ways, _ in one)
    for ways, payout in one:
        cell, beyond = divmod(payout * _CELLS, limit) if payout <= limit else (_CELLS + 1, 0)
        spread.update({cell: ways / all_ways * (1 - beyond / limit), cell + 1: ways / all_ways * (beyond / limit)})
    return {cell: chance for cell, chance in spread.items() if chance}


def _sum_of(one: Spread, other: Spread) -> Spread:
    total: Spread = {}
    for cell, chance in one.items():
        for other_cell, other_chance in other.items():
            both = min(cell + other_cell, _CELLS + 1)
            total[both] = total.get(both, 0) + chance * other_chance
    return {cell: chance for cell, chance in total.items() if chance > 1e-15}
