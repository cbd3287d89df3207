"""LaserBlast's paytables: the published ones, and a casino's own."""

import csv
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from functools import cache
from importlib.resources import files

from verifier.rules import BPS, Row, Sheet

RISKS = ("low", "medium", "high")
MAX_ROWS = 32
MAX_MULTIPLIER = 10**9

Paytable = tuple[Decimal, ...]
Paytables = dict[tuple[str, int], Paytable]
"""Maps a risk and a number of rows to each slot's multiplier."""


@cache
def published_paytables() -> Paytables:
    rows = csv.DictReader((files(__package__) / "laserblast.csv").read_text().splitlines())
    return {(row["risk"], int(row["rows"])): tuple(map(Decimal, row["multipliers"].split())) for row in rows}


def _read(table: Iterator[Row]) -> Paytables:
    paytables: Paytables = {}
    lines: dict[tuple[str, int], int] = {}
    for row in table:
        risk, rows = row.text("risk").lower(), row.integer("rows")
        if risk not in RISKS:
            raise row.error(f"risk is {risk[:40]!r}. Choose from: {', '.join(RISKS)}.")
        if not 1 <= rows <= MAX_ROWS:
            raise row.error(f"rows is {rows}, and must be from 1 to {MAX_ROWS}.")
        if (first := lines.setdefault((risk, rows), row.line)) != row.line:
            raise row.error(f"line {first} already has the {risk}-risk paytable for {rows} rows. Remove one.")
        paytables[risk, rows] = _multipliers(row, rows)
    return paytables


def _multipliers(row: Row, rows: int) -> Paytable:
    multipliers = row.numbers("multipliers")
    if len(multipliers) != rows + 1:
        raise row.error(f"{rows} rows need {rows + 1} multipliers, separated by spaces, not {len(multipliers)}.")
    for multiplier in multipliers:
        if multiplier < 0:
            raise row.error(f"the multiplier {multiplier} is negative.")
        if multiplier > MAX_MULTIPLIER:
            raise row.error(f"the multiplier {multiplier} is above the limit of {MAX_MULTIPLIER:,}.")
        if (Fraction(multiplier) * BPS).denominator != 1:
            raise row.error(f"the multiplier {multiplier} is finer than a basis point. Give at most 4 decimals.")
    return tuple(multipliers)


SHEET = Sheet(("risk", "rows", "multipliers"), _read)
