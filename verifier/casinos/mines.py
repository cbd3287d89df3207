"""Roobet's Mines, which is played off-chain and in dollars."""

from fractions import Fraction
from math import comb, floor

from verifier.odds.chances import require_between

TILES = 25
HOUSE_EDGE = Fraction(3, 100)
MIN_BET = Fraction(1, 100)
MAX_WIN = Fraction(20_000)
_HALF = Fraction(1, 2)


def win_probability(mines: int, tiles: int) -> Fraction:
    require_between("mine count", mines, 1, TILES - 1)
    require_between("tile count", tiles, 1, TILES - mines)
    return Fraction(comb(TILES - mines, tiles), comb(TILES, tiles))


def multiplier(mines: int, tiles: int) -> Fraction:
    """Two decimals are published. That a half goes up is assumed."""
    return Fraction(floor(_hundredths(mines, tiles) + _HALF), 100)


def is_on_half(mines: int, tiles: int) -> bool:
    """Whether the multiplier 0.01 lower is as near to the unrounded one."""
    return _hundredths(mines, tiles) % 1 == _HALF


def _hundredths(mines: int, tiles: int) -> Fraction:
    return 100 * (1 - HOUSE_EDGE) / win_probability(mines, tiles)
