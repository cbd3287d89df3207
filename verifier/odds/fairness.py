"""Tests of whether the outcomes drawn follow their distribution, valid however often they are looked at.

Each test is a gambler who bets a fixed share of their wealth on every round, at fair odds. Some bet that players win
too much, some that they win too little. Under fair play wealth is a martingale, so by Ville's inequality the chance
that it ever grows N-fold is at most 1/N, whatever the tails. docs/fairness.md has the whole argument.

A tally is one integer made of fixed-width lanes: the gamblers' log-wealths, and the sums that the report shows. One
addition then scores a round in every lane, and the result does not depend on how rounds are grouped into batches.
"""

from bisect import bisect_right
from functools import lru_cache
from itertools import cycle
from math import ceil, floor, log, sqrt

from msgspec import Struct

ONE_IN = 1_000_000
SHARES = (0.8, 0.25, 0.07, 0.02, 0.005, 0.0012, 0.0004)
"""Large shares catch gross rigging quickly; small ones catch slight rigging in the end."""
BANDS = ("nothing", "under 1×", "1× to under 2×", "2× to under 10×", "10× to under 100×", "100× and more")
_BAND_FLOORS = (1, 2, 10, 100)
_CLIP = 2
"""Gamblers who bet against the player count a return only up to this, or one jackpot would ruin them."""
_TOP_UP_BITS = 7
"""Every 2⁷ rounds a gambler who has lost is given a fresh, ever smaller, purse, so that fair history hides nothing."""
_ONE = 1 << 20
_WEALTH_BITS = 44


class _Lane(Struct, frozen=True):
    shift: int
    bits: int

    @property
    def end(self) -> int:
        return self.shift + self.bits

    def read(self, tally: int) -> int:
        return tally >> self.shift & ((1 << self.bits) - 1)


def _lanes(start: int, count: int, bits: int) -> list[_Lane]:
    return [_Lane(start + number * bits, bits) for number in range(count)]


_ROUNDS = _Lane(0, 40)
_RETURNED, _EXPECTED, _VARIANCE = _lanes(_ROUNDS.end, 3, 88)
_FOR_PLAYER = _lanes(_VARIANCE.end, len(SHARES), _WEALTH_BITS)
_AGAINST_PLAYER = _lanes(_FOR_PLAYER[-1].end, len(SHARES), _WEALTH_BITS)
_BAND_SEEN = _lanes(_AGAINST_PLAYER[-1].end, len(BANDS), 40)
_BAND_EXPECTED = _lanes(_BAND_SEEN[-1].end, len(BANDS), 60)
_MAX_RETURN_BITS = 24
"""Larger returns are counted as 2²⁴, so that no lane overflows."""
_ALARM = 1 << _WEALTH_BITS - 1
"""A wealth lane holds log-wealth plus an offset that sets this bit when the wealth reaches the threshold."""
_MOST_LOSSES = 1 << 21
"""At most this many losses are charged at once, since more could take a wealth lane below zero."""


class Watch:
    """The gamblers who watch one player, or one contract."""

    def __init__(self, gamblers: list[_Lane], width: int, one_in: float) -> None:
        self._gamblers = gamblers
        self._log_threshold = ceil(_ONE * log(one_in * len(gamblers))) + 1
        self._ones = sum(1 << lane.shift for lane in gamblers)
        self._alarms = _ALARM * self._ones
        self._wealths = ((1 << _WEALTH_BITS) - 1) * self._ones
        self._lanes = (1 << width) - 1
        self._loss = sum(
            floor(_ONE * log(1 - share)) << lane.shift for lane, share in zip(gamblers, cycle(SHARES), strict=False)
        )
        self.empty = self._purse(1 / 2) * self._ones
        self._watched = self._alarms | ((1 << _ROUNDS.bits) - (1 << _TOP_UP_BITS))
        """A tally needs a review when a score changes one of these bits."""

    def add(self, tally: int, score: int) -> tuple[int, str | None]:
        """Returns the new tally, and "more" or "less" if players have now won improbably much or little."""
        updated = (tally + score) & self._lanes
        return self._review(updated) if (tally ^ updated) & self._watched else (updated, None)

    def scored(self, tally: int, score: int) -> int:
        """Returns the new tally, and leaves the top-up and the alarm to the caller."""
        return (tally + score) & self._lanes

    def alarm(self, tally: int) -> str | None:
        if not tally & self._alarms:
            return None
        return "more" if any(lane.read(tally) & _ALARM for lane in _FOR_PLAYER) else "less"

    def is_uneventful(self, before: int, after: int) -> bool:
        """Whether no gambler is at the threshold, and no top-up has fallen due."""
        return not (after & self._alarms or (before ^ after) & self._watched)

    def after_losing(self, tally: int, rounds: int) -> int:
        """Returns the tally after rounds in which every gambler loses their whole stake, the worst that can happen."""
        return tally + min(rounds, _MOST_LOSSES) * self._loss

    def with_wealth_of(self, tally: int, other: int) -> int:
        return tally & ~self._wealths | other & self._wealths

    def with_fresh_purses(self, tally: int) -> int:
        return self.with_wealth_of(tally, self._fresh_purses(tally) or self.empty)

    def with_richer_of(self, tally: int, other: int) -> int:
        richer = sum(max(lane.read(tally), lane.read(other)) << lane.shift for lane in self._gamblers)
        return self.with_wealth_of(tally, richer)

    def _review(self, tally: int) -> tuple[int, str | None]:
        """Gives a fresh purse to each gambler who has less, or who has raised the alarm, in all lanes at once."""
        alarms, fresh = tally & self._alarms, self._fresh_purses(tally)
        # Taking the purse from a lane borrows its alarm bit just where the lane holds less.
        poor = ~((tally & self._wealths | self._alarms) - fresh) & self._alarms
        renewed = ((poor | alarms) >> _WEALTH_BITS - 1) * ((1 << _WEALTH_BITS) - 1)
        return tally & ~renewed | fresh & renewed, self.alarm(tally)

    def _fresh_purses(self, tally: int) -> int:
        """Returns every gambler's purse for this period. The first purse of 1/2 and all later ones add up to 1."""
        period = _ROUNDS.read(tally) >> _TOP_UP_BITS
        return self._purse(1 / (2 * period * (period + 1))) * self._ones if period else 0

    def _purse(self, wealth: float) -> int:
        return _ALARM - self._log_threshold + floor(_ONE * log(wealth))


MOST_SIZES = 100
"""A contract is allowed this many sizes of stake. Their tests share a tenth of its chance of a false alarm."""
PLAYER = Watch(_FOR_PLAYER, _FOR_PLAYER[-1].end, ONE_IN)
CONTRACT = Watch(_FOR_PLAYER + _AGAINST_PLAYER, _BAND_EXPECTED[-1].end, ONE_IN / 0.9)
SIZE = Watch(_FOR_PLAYER + _AGAINST_PLAYER, _AGAINST_PLAYER[-1].end, ONE_IN * 10 * MOST_SIZES)


def size_of(stake: int) -> int:
    """Stakes of one size are within a factor of four. Each size is watched apart, so that small bets hide nothing."""
    return stake.bit_length() >> 1


def is_top_up_due(before: int, after: int) -> bool:
    return _ROUNDS.read(before) >> _TOP_UP_BITS != _ROUNDS.read(after) >> _TOP_UP_BITS


@lru_cache(maxsize=16_384)
def scores(chances: tuple[tuple[int, int], ...], unit: int, is_fixed: bool = True) -> dict[int, int]:
    """What a round adds to a tally, by its multiplier. `chances` pairs ways with multipliers.

    Unless `is_fixed`, only their mean is known to be right.
    """
    total = sum(ways for ways, _ in chances)
    outcomes = [(m, min(m, unit << _MAX_RETURN_BITS) / unit, ways / total) for ways, m in chances if ways]
    mean = clipped_mean = mean_square = 0.0
    bands = 0
    for _, value, chance in outcomes:
        mean += value * chance
        clipped_mean += min(value, _CLIP) * chance
        mean_square += value * value * chance
        bands += round(chance * _ONE) << _BAND_EXPECTED[_band(value)].shift
    variance = max(mean_square - mean * mean, 0)
    common = 1 + (round(mean * _ONE) << _EXPECTED.shift) + (round(variance * _ONE) << _VARIANCE.shift)
    if is_fixed:
        common += bands

    table = {}
    for multiplier, value, _ in outcomes:
        lanes = common + (round(value * _ONE) << _RETURNED.shift)
        if mean:
            lanes += _log_growth(value / mean - 1) << _FOR_PLAYER[0].shift
        if is_fixed:
            lanes += 1 << _BAND_SEEN[_band(value)].shift
            if clipped_mean < _CLIP:
                lanes += (
                    _log_growth((clipped_mean - min(value, _CLIP)) / (_CLIP - clipped_mean)) << _AGAINST_PLAYER[0].shift
                )
        table[multiplier] = lanes
    return table


@lru_cache(maxsize=64)
def _log_growth(gain: float) -> int:
    """Returns every gambler's gain in log-wealth, each in its lane.

    `gain` has mean zero and is at least −1. Flooring only ever makes an alarm less likely.
    """
    lanes = 0
    for share in reversed(SHARES):
        lanes = (lanes << _WEALTH_BITS) + floor(_ONE * log(1 + share * gain))
    return lanes


def _band(value: float) -> int:
    return 1 + bisect_right(_BAND_FLOORS, value) if value else 0


class Summary(Struct):
    """Returns are before fees and per round, each round counting the same whatever its stake."""

    rounds: int
    observed: float
    expected: float
    low: float
    high: float
    """`low` and `high` lie three standard deviations either side of the expected return."""
    bands: list[tuple[str, int, float]]
    """Name, rounds seen and rounds expected. Only a contract's tally has them."""


def has_rounds(tally: int) -> bool:
    return _ROUNDS.read(tally) > 0


def summarise(tally: int) -> Summary:
    rounds = _ROUNDS.read(tally)
    observed, expected = (lane.read(tally) / _ONE / rounds for lane in (_RETURNED, _EXPECTED))
    margin = 3 * sqrt(_VARIANCE.read(tally) / _ONE) / rounds
    bands = [
        (name, seen.read(tally), due.read(tally) / _ONE)
        for name, seen, due in zip(BANDS, _BAND_SEEN, _BAND_EXPECTED, strict=True)
        if seen.read(tally) or due.read(tally)
    ]
    return Summary(rounds, observed, expected, max(expected - margin, 0), expected + margin, bands)


def excess(tally: int) -> float:
    """By how many standard deviations the return exceeds the expected one."""
    return (_RETURNED.read(tally) - _EXPECTED.read(tally)) / sqrt(_VARIANCE.read(tally) * _ONE + 1)
