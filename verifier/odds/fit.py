"""Which house edges and roundings explain a list of observed Mines multipliers.

Under a given rounding, each row allows an interval of returns (1 − house edge). The returns that lie in the most
intervals are found exactly, by a sweep. A typo or a capped value is then one vote lost, however far off it is.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from itertools import count, pairwise
from math import ceil, floor

MODES = ("half_up", "half_even", "half_down", "down", "up")
MAX_PLACES = 9
_HALF = Fraction(1, 2)

Observation = tuple[Fraction, Fraction]
"""A win probability, and the multiplier seen for it."""
_Cut = tuple[Fraction, bool]
"""A place on the number line: just before this number or, if True, just after it."""


@dataclass(frozen=True)
class Rounding:
    mode: str
    places: int

    def apply(self, value: Fraction) -> Fraction:
        scaled = value * 10**self.places
        steps = {
            "half_up": floor(scaled + _HALF),
            "half_even": round(scaled),
            "half_down": ceil(scaled - _HALF),
            "down": floor(scaled),
            "up": ceil(scaled),
        }
        return Fraction(steps[self.mode], 10**self.places)

    def returns(self, probability: Fraction, multiplier: Fraction) -> tuple[_Cut, _Cut] | None:
        """The returns that give this multiplier. There are none if it has too many places."""
        step = Fraction(1, 10**self.places)
        if multiplier % step:
            return None
        low = multiplier - step * {"down": 0, "up": 1}.get(self.mode, _HALF)
        high = low + step
        return (low * probability, self.apply(low) != multiplier), (high * probability, self.apply(high) == multiplier)


@dataclass(frozen=True)
class Fit:
    rounding: Rounding
    start: _Cut
    end: _Cut
    rows: int

    @property
    def edges(self) -> tuple[Fraction, Fraction]:
        return 1 - self.end[0], 1 - self.start[0]

    def plainest_edge(self) -> tuple[int, Fraction]:
        """Returns the fewest decimal places that a house edge in this range needs, and that edge."""
        middle = (self.start[0] + self.end[0]) / 2
        for places in count():
            # A range can be one number, which need not end in decimals.
            near = round(middle, places) if places < 40 else middle
            if self.start <= (near, False) < self.end:
                break
        return places, 1 - near


def best_fits(observations: Mapping[Observation, int], most_places: int) -> list[Fit]:
    """Returns every fit that explains the most rows, the one with the plainest house edge first.

    `observations` maps each observation to the number of rows that show it.
    """
    roundings = [Rounding(mode, places) for places in range(most_places + 1) for mode in MODES]
    fits = [fit for rounding in roundings for fit in _sweep(rounding, observations)]
    most = max((fit.rows for fit in fits), default=0)
    return sorted((fit for fit in fits if fit.rows == most), key=lambda fit: fit.plainest_edge()[0])


def _sweep(rounding: Rounding, observations: Mapping[Observation, int]) -> Iterator[Fit]:
    changes: Counter[_Cut] = Counter()
    for observation, rows in observations.items():
        if interval := rounding.returns(*observation):
            changes[interval[0]] += rows
            changes[interval[1]] -= rows
    rows = 0
    for start, end in pairwise(sorted(changes)):
        rows += changes[start]
        yield Fit(rounding, start, end, rows)


def find_cap(due: Mapping[Observation, Fraction]) -> Fraction | None:
    """A multiplier that stands in for at least two different larger ones, and that no correct row exceeds."""
    highest_correct = max((seen for (_, seen), owed in due.items() if seen == owed), default=0)
    short = Counter(seen for (_, seen), owed in due.items() if highest_correct <= seen < owed)
    return next((seen for seen, times in short.most_common(1) if times > 1), None)
