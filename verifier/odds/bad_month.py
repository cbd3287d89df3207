"""The loss that a pool's bets exceed in one month of a hundred. It is an estimate, and no amount is paid by it.

A month's result is a sum over many rounds, which alone would make it normal. But a few rare, large prizes decide the
worst months. So those are counted as jumps that come at a steady rate, and only the rest is taken to be normal.
"""

from collections.abc import Sequence
from math import exp, sqrt
from statistics import NormalDist

ONE_IN = 100
_MOST_JUMPS = 20
"""Only the largest this many prizes of a month are jumps. The rest are frequent enough to count as normal."""
_CELLS = 256

Jump = tuple[float, float]
"""What a top prize costs the pool, and how often it is won in a month."""


def loss_exceeded(income: float, variance: float, jumps: Sequence[Jump]) -> float:
    """Returns the loss that one month in ONE_IN exceeds, or 0 if even that month gains.

    `income` and `variance` are the mean and the variance of a month's result, jumps included.
    """
    largest = _largest(jumps)
    rest = NormalDist(0, sqrt(max(variance - sum(rate * size**2 for size, rate in largest), 0)) or 1e-9)
    cell = _reach(largest) / _CELLS
    chances = _chances_by_cell(largest, cell) if largest else [1.0]

    def chance_within(loss: float) -> float:
        return sum(chance * rest.cdf(loss - number * cell) for number, chance in enumerate(chances))

    low, high = 0.0, cell * _CELLS + 4 * rest.stdev
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (middle, high) if chance_within(middle) < 1 - 1 / ONE_IN else (low, middle)
    return max(high - sum(rate * size for size, rate in largest) - income, 0)


def _largest(jumps: Sequence[Jump]) -> list[Jump]:
    chosen, left = [], float(_MOST_JUMPS)
    for size, rate in sorted(jumps, reverse=True):
        if size > 0 and rate > 0 and left > 0:
            chosen.append((size, min(rate, left)))
            left -= rate
    return chosen


def _reach(jumps: Sequence[Jump]) -> float:
    """A sum that the jumps exceed less often than is asked about. Those too rare to matter are left out of it."""
    passed_over, mean, variance, top = 0.0, 0.0, 0.0, 0.0
    for size, rate in jumps:
        passed_over += rate
        if passed_over > 1 / (2 * ONE_IN):
            mean, variance, top = mean + rate * size, variance + rate * size**2, max(top, size)
    return mean + 6 * sqrt(variance) + 2 * top or 1e-9


def _chances_by_cell(jumps: Sequence[Jump], cell: float) -> list[float]:
    """Returns the chances of the jumps' sum, by Panjer's recursion.

    A jump between two cells is shared between them, which keeps its mean.
    """
    rates: dict[int, float] = {}
    for size, rate in jumps:
        below, beyond = divmod(min(size / cell, _CELLS + 1), 1)
        for number, part in (int(below), 1 - beyond), (int(below) + 1, beyond):
            if number:
                rates[number] = rates.get(number, 0) + rate * part
    chances = [exp(-sum(rates.values()))]
    for total in range(1, _CELLS + 1):
        chances.append(sum(n * rate * chances[total - n] for n, rate in rates.items() if n <= total) / total)
    return chances
