"""BetSwirl's five games: from a player's choice and the numbers rolled, to each roll's multiplier.

A game's `table` is what the contract holds for it beyond the bet.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import comb

from verifier.odds.chances import BPS, Chances, InvalidBetError, require_between

POCKETS = 37
MAX_KENO_BALLS = 40

Play = tuple[Chances, list[int]]

_win_or_lose = lru_cache(maxsize=256)(Chances.win_or_lose)


def cointoss(face: int, rolled: Sequence[int], table: tuple[()] = ()) -> Play:
    return _win_or_lose(2, 1, 1, 2), [2 if side == face else 0 for side in rolled]


def dice(cap: int, rolled: Sequence[int], table: tuple[()] = ()) -> Play:
    require_between("cap", cap, 1, 99)
    for number in rolled:
        require_between("roll", number, 1, 100)
    wins = 100 - cap
    return _win_or_lose(100, wins, wins, 100), [100 if number > cap else 0 for number in rolled]


def roulette(numbers: int, rolled: Sequence[int], table: tuple[()] = ()) -> Play:
    require_between("number mask", numbers, 1, 2**POCKETS - 2)
    require_between("roll", max(rolled, default=0), 0, POCKETS - 1)
    wins = numbers.bit_count()
    return _win_or_lose(POCKETS, wins, wins, POCKETS), [POCKETS if numbers >> pocket & 1 else 0 for pocket in rolled]


def keno(numbers: int, rolled: Sequence[int], table: tuple[int, int]) -> Play:
    balls, draws = table
    require_between("ball count", balls, 1, MAX_KENO_BALLS)
    require_between("draw count", draws, 1, balls)
    require_between("number mask", numbers, 1, 2**balls - 2)
    require_between("pick count", numbers.bit_count(), 1, draws)
    for drawn in rolled:
        if drawn >> balls or drawn.bit_count() != draws:
            raise InvalidBetError(f"a draw ({drawn:#x}) that is not {draws} of {balls} balls")
    chances = _keno_chances(balls, draws, numbers.bit_count())
    return chances, [chances.outcomes[(numbers & drawn).bit_count()][0] for drawn in rolled]


@lru_cache(maxsize=256)
def _keno_chances(balls: int, draws: int, picks: int) -> Chances:
    """Each number of matches returns the same share of the stake on average."""
    ways = [comb(picks, matches) * comb(balls - picks, draws - matches) for matches in range(picks + 1)]
    return Chances(BPS, tuple((BPS * comb(balls, draws) // (way * (picks + 1)) if way else 0, way) for way in ways))


def weighted(_config_id: int, rolled: Sequence[int], table: tuple[Sequence[int], Sequence[int]]) -> Play:
    weights, multipliers = table
    if len(weights) != len(multipliers) or not any(weights):
        raise InvalidBetError("a game configuration that does not exist")
    require_between("roll", max(rolled, default=0), 0, len(multipliers) - 1)
    for segment in rolled:
        if not weights[segment]:
            raise InvalidBetError(f"roll {segment}, a segment with no weight")
    chances = _weighted_chances(tuple(zip(multipliers, weights, strict=True)))
    return chances, [multipliers[segment] for segment in rolled]


@lru_cache(maxsize=256)
def _weighted_chances(outcomes: tuple[tuple[int, int], ...]) -> Chances:
    return Chances(BPS, outcomes)
