"""What one round of a game can pay, and how often."""

from dataclasses import dataclass
from fractions import Fraction

BPS = 10_000


class InvalidBetError(Exception):
    """A bet's parameters or results lie outside the rules. The message completes "The bet has ..."."""


@dataclass(frozen=True, eq=False, slots=True)
class Chances:
    """A round pays `stake * multiplier // unit` before fees, with a chance in proportion to the multiplier's weight.

    Instances compare by identity, so that looking one up is cheap: build them in a cached function.
    """

    unit: int
    outcomes: tuple[tuple[int, int], ...]
    """Pairs of multiplier and weight. A multiplier can occur twice, as on both sides of a paytable."""
    is_fixed: bool = True
    """False where the player decides during the round how far to go, so that only the mean is known beforehand."""

    @staticmethod
    def win_or_lose(multiplier: int, unit: int, wins: int, out_of: int, *, is_fixed: bool = True) -> "Chances":
        return Chances(unit, ((0, out_of - wins), (multiplier, wins)), is_fixed)

    def distribution(self) -> list[tuple[Fraction, Fraction]]:
        """Pairs of gross return per unit staked, and probability."""
        total = sum(weight for _, weight in self.outcomes)
        return [(Fraction(multiplier, self.unit), Fraction(weight, total)) for multiplier, weight in self.outcomes]


def require_between(name: str, value: int, lowest: int, highest: int) -> None:
    if not lowest <= value <= highest:
        raise InvalidBetError(f"{name} {value}, outside {lowest} to {highest}")
