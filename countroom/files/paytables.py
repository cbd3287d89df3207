"""LaserBlast paytables of a casino's own."""

from fractions import Fraction
from pathlib import Path

from countroom.files.source import name_of
from countroom.files.tables import Row, read_table
from verifier.casinos.yolo_games import RISKS, Paytable, Paytables
from verifier.errors import InputError
from verifier.odds.chances import BPS

MAX_ROWS = 32
MAX_MULTIPLIER = 10**9


def read_paytables(path: Path) -> Paytables:
    paytables: Paytables = {}
    lines: dict[tuple[str, int], int] = {}
    for row in read_table(path, ["risk", "rows", "multipliers"]):
        risk, rows = row.text("risk").lower(), row.integer("rows")
        if risk not in RISKS:
            raise row.error(f"risk is {risk[:40]!r}. Choose from: {', '.join(RISKS)}.")
        if not 1 <= rows <= MAX_ROWS:
            raise row.error(f"rows is {rows}, and must be from 1 to {MAX_ROWS}.")
        if (first := lines.setdefault((risk, rows), row.line)) != row.line:
            raise row.error(f"line {first} already has the {risk}-risk paytable for {rows} rows. Remove one.")
        paytables[risk, rows] = _multipliers(row, rows)
    if not paytables:
        raise InputError(f"{name_of(path)} has no paytable below its headings.")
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
