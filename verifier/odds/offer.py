"""What one round of a bet is worth to its player and to the pool, by the rule that verifies it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import isqrt
from typing import TYPE_CHECKING

from verifier.errors import InputError

if TYPE_CHECKING:
    from verifier.rules import Amounts, Bet, Game

_ROOT_SCALE = 10**24
_PRECISION_BITS = 80


@dataclass(frozen=True)
class Prize:
    ways: int
    gross: int
    due: "Amounts"


class Offer:
    """The prizes of one round of a bet, and the figures that follow from them, per unit staked."""

    def __init__(self, game: "Game", bet: "Bet") -> None:
        from verifier.rules import Play  # That package offers `kelly_fraction`, and so imports this module.

        game.prepare(bet)
        chances = game.chances(bet)
        if chances is None:
            raise InputError(f"{type(game).__name__} has no method `chances`, so its odds are not known.")
        plays = [(int(ways), Play(bet.stake, [prize], bet.unit or game.unit)) for ways, prize in chances]
        self.stake = int(bet.stake)
        self.table = [Prize(ways, int(play.won), game.amounts(bet, play)) for ways, play in plays]
        self.ways = sum(prize.ways for prize in self.table)

    def prizes(self) -> dict[Fraction, Fraction]:
        """The probability of each multiplier that can occur, other than 0."""
        ways: Counter[int] = Counter()
        for prize in self.table:
            ways[prize.gross] += prize.ways
        return {Fraction(gross, self.stake): Fraction(n, self.ways) for gross, n in ways.items() if gross * n}

    def mean(self, amount: Callable[[Prize], int]) -> Fraction:
        return Fraction(sum(prize.ways * int(amount(prize)) for prize in self.table), self.ways * self.stake)

    def expected_value(self) -> Fraction:
        return self.mean(lambda prize: prize.due.payout) - 1

    def standard_deviation(self) -> Fraction:
        variance = self.mean(lambda prize: prize.due.payout**2) / self.stake - (self.expected_value() + 1) ** 2
        return Fraction(isqrt(int(variance * _ROOT_SCALE**2)), _ROOT_SCALE)

    def kelly_fraction(self) -> Fraction:
        possible = [prize for prize in self.table if prize.ways]
        return _solve_kelly([(1 - Fraction(p.due.outflow, self.stake), Fraction(p.ways, self.ways)) for p in possible])


def kelly_fraction(game: "Game", bet: "Bet") -> Fraction:
    """The stake, as a share of its assets, at which a pool that takes this bet grows fastest."""
    return Offer(game, bet).kelly_fraction()


def _solve_kelly(gains: Sequence[tuple[Fraction, Fraction]]) -> Fraction:
    """Returns the share k of its assets that a pool should put at stake, by solving Σ p·g / (1 + k·g) = 0.

    Each of `gains` pairs g, the pool's gain per unit staked, with its chance p.
    The share is 0 for a pool with no edge. A pool that cannot lose could take any stake, and is given 1.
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
