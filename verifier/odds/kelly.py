"""The share of its assets that a pool should put at stake on one round."""

from collections.abc import Sequence
from fractions import Fraction

_PRECISION_BITS = 80


def solve(gains: Sequence[tuple[Fraction, Fraction]]) -> Fraction:
    """Solves Σ p·g / (1 + k·g) = 0 for k. Takes pairs of g, the pool's gain per unit staked, and p.

    It is 0 for a pool with no edge. A pool that cannot lose could take any stake, and is given 1.
    """
    edge = sum((gain * chance for gain, chance in gains), Fraction(0))
    worst_loss = -min(gain for gain, _ in gains)
    if edge <= 0:
        return Fraction(0)
    if worst_loss <= 0:
        return Fraction(1)
    if len(gains) == 2:
        return edge / (worst_loss * max(gain for gain, _ in gains))

    # Bisect on k's numerator over a fixed denominator, with each term floored, to keep the numbers small.
    scale = 1 << _PRECISION_BITS
    terms = [(int(gain * chance * scale**3), int(gain * scale)) for gain, chance in gains]
    low, high = 0, int(scale / worst_loss) - 1
    while high - low > 1:
        middle = (low + high) // 2
        if sum(weighted // max(scale**2 + middle * gain, 1) for weighted, gain in terms) > 0:
            low = middle
        else:
            high = middle
    return Fraction(low, scale)
