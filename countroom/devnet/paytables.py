"""LaserBlast's published paytables. The data file is all that the devnet shares with the verifier."""

import csv
from decimal import Decimal
from functools import cache
from pathlib import Path

RISKS = {"low": 1, "medium": 2, "high": 3}
ROWS = range(8, 17)

_FILE = Path(__file__).parents[2] / "verifier" / "casinos" / "yolo" / "laserblast.csv"


@cache
def multipliers_bps() -> dict[tuple[str, int], list[int]]:
    """Each slot's multiplier, by risk and number of rows."""
    return {
        (line["risk"], int(line["rows"])): [int(Decimal(cell) * 10_000) for cell in line["multipliers"].split()]
        for line in csv.DictReader(_FILE.read_text().splitlines())
    }


def packed() -> bytes:
    """Packs the tables as LaserBlast.vy takes them: four bytes a slot, with each padded to the widest."""
    tables = (multipliers_bps()[risk, rows] for risk in RISKS for rows in ROWS)
    return b"".join(b"".join(cell.to_bytes(4) for cell in table).ljust(4 * (ROWS[-1] + 1), b"\0") for table in tables)
