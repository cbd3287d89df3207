"""Where to draw things. Positions are percentages of the plot, so a chart stretches and its text keeps its size.

Amounts become floats here only to be placed. Every figure that is printed comes from a report.
"""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import accumulate
from math import ceil, floor, log10

from msgspec import Struct

from verifier.evm.logs import DAY

Line = Sequence[tuple[str, float]]
"""Each point of a line is an ISO time and a level."""
_LABELS = 5
"""This many labels fit under a chart on a phone."""
_SHADES = 9


class Scale:
    """Runs from one round number to another, and takes in all the values and, by default, zero."""

    def __init__(self, values: Sequence[float], *, is_from_zero: bool = True) -> None:
        covered = [*values, 0] if is_from_zero else values
        low, high = min(covered), max(covered)
        rough = max(high - low, abs(high) / 10_000) / 4 or 0.25
        power = 10.0 ** floor(log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        self._places = None if is_from_zero else max(0, -floor(log10(step)))
        first = floor(low / step)
        self.ticks = [step * n for n in range(first, max(ceil(high / step), first + 1) + 1)]

    def y(self, value: float) -> float:
        return round(100 * (self.ticks[-1] - value) / (self.ticks[-1] - self.ticks[0]), 2)

    def grid(self, unit: str = "") -> list[tuple[float, str]]:
        """Ticks that are far from zero differ only in their last digits, so those are not cut short."""
        return [
            (self.y(t), (compact(t) if self._places is None else f"{t:,.{self._places}f}") + unit) for t in self.ticks
        ]


class Bar(Struct):
    x: float
    width: float
    spans: list[tuple[float, float]]
    """These are the top and the height of each series' part, from the bottom up."""


class Chart(Struct):
    grid: list[tuple[float, str]]
    zero: float
    labels: list[tuple[float, str]]
    bars: list[Bar] = []
    lines: list[str] = []
    band: str = ""
    """This is the outline of an area behind the lines."""


def columns(names: Sequence[str], *series: Sequence[float], unit: str = "", labels: int = _LABELS) -> Chart:
    """Draws a bar for each name, with the series stacked in it."""
    stacks = [list(accumulate(values, initial=0.0)) for values in zip(*series, strict=True)]
    scale, slot = Scale([stack[-1] for stack in stacks]), 100 / len(names)
    width = round(min(0.72 * slot, 8), 2)
    middles = [round((n + 0.5) * slot, 2) for n in range(len(names))]
    bars = []
    for middle, stack in zip(middles, stacks, strict=True):
        edges = [scale.y(level) for level in stack]
        spans = [(min(edges[n : n + 2]), round(abs(edges[n] - edges[n + 1]), 2)) for n in range(len(series))]
        bars.append(Bar(round(middle - width / 2, 2), width, spans))
    return Chart(scale.grid(unit), scale.y(0), _thinned(middles, names, labels), bars=bars)


def running_totals(names: Sequence[str], *series: Sequence[float]) -> Chart:
    """Draws a line for each series, from zero through its running total at the end of each name."""
    totals = [list(accumulate(values, initial=0.0)) for values in series]
    scale = Scale([level for line in totals for level in line])
    xs = [round(100 * n / len(names), 2) for n in range(len(names) + 1)]
    lines = [" ".join(f"{x},{scale.y(level)}" for x, level in zip(xs, line, strict=True)) for line in totals]
    middles = [round(x + 50 / len(names), 2) for x in xs[:-1]]
    return Chart(scale.grid(), scale.y(0), _thinned(middles, names, _LABELS), lines=lines)


def over_time(
    lines: Sequence[Line], unit: str = "", *, is_from_zero: bool = True, band: tuple[Line, Line] = ((), ())
) -> Chart | None:
    """Draws lines against time, or returns None if there is nothing to draw. `band` has a lower and an upper edge."""
    lines = [*lines, [*band[0], *reversed(band[1])]]
    timed = [[(datetime.fromisoformat(time).timestamp(), level) for time, level in line] for line in lines]
    times = [time for line in timed for time, _ in line]
    if not times or min(times) == max(times):
        return None
    start, length = min(times), max(times) - min(times)
    scale = Scale([level for line in timed for _, level in line], is_from_zero=is_from_zero)
    drawn = [" ".join(f"{100 * (t - start) / length:.2f},{scale.y(level)}" for t, level in line) for line in timed]
    pattern = (
        "%H:%M" if length < DAY else "%a %H:%M" if length < 4 * DAY else "%d %b" if length < 365 * DAY else "%b %Y"
    )
    moments = {x: datetime.fromtimestamp(start + x * length / 100, UTC) for x in (12.5, 37.5, 62.5, 87.5)}
    labels = [(x, re.sub(r"^0(?=\d )", "", f"{moment:{pattern}}")) for x, moment in moments.items()]
    return Chart(scale.grid(unit), scale.y(0), labels, lines=drawn[:-1], band=drawn[-1])


def in_units(rows: Sequence[dict[str, str]], name: str, decimals: int | None) -> list[float]:
    return [int(row.get(name, 0)) / 10 ** (decimals or 0) for row in rows]


def gauge(low: float, expected: float, high: float, observed: float) -> dict[str, float]:
    """Puts the expected value in the middle and the top of the usual range at 80%. An outlier stops at the edge."""
    margin = (high - expected) or 1
    marks = {"low": low, "high": high, "observed": observed}
    return {name: round(min(max(50 + 30 * (x - expected) / margin, 2), 98), 1) for name, x in marks.items()}


def shades(values: Sequence[float]) -> list[int]:
    """Returns the style sheet's shade for each value, lightest for the least."""
    low, high = min(values), max(values)
    return [round((_SHADES - 1) * (value - low) / ((high - low) or 1)) for value in values]


def compact(value: float) -> str:
    """Formats a number to at most three significant digits, as in 1.25k."""
    value = float(f"{value:.3g}")
    thousands = floor(log10(abs(value)) / 3 + 1e-9) if abs(value) >= 1 else 0
    digits = f"{value / 1000**thousands:.3g}{' kMBT'[thousands]}" if thousands < 5 else f"{value:.3g}"
    return digits.strip().replace("-", "−")


def _thinned(positions: Sequence[float], names: Sequence[str], most: int) -> list[tuple[float, str]]:
    stride = ceil(len(names) / most)
    return list(zip(positions, names, strict=True))[(stride - 1) // 2 :: stride]
