"""What a player can bet on at YOLO Games: each wager draws a fair result and says what that result pays."""

import csv
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from math import comb
from pathlib import Path
from random import Random
from typing import Any, Self

from tests.scripted.records import BPS

QUANTUM_ROLLS = 10_000_000
TILES = 25
RISKS = ("low", "medium", "high")
PAYTABLES = (
    Path(__file__).parents[2] / "verifier/casinos/yolo/laserblast.csv"
)  # By path, so that no verifier code is loaded.


@dataclass(frozen=True)
class Flipper:
    is_gold: bool = True

    @classmethod
    def random(cls, random: Random) -> Self:
        return cls(random.random() < 0.5)

    def fields(self) -> dict[str, Any]:
        return {"isGold": self.is_gold}

    def draw(self, random: Random) -> int:
        return random.random() < 0.5

    def pays_bps(self, result: int) -> int:
        return 2 * BPS if result == self.is_gold else 0


@dataclass(frozen=True)
class Quantum:
    is_above: bool = True
    multiplier_bps: int = 2 * BPS

    @classmethod
    def random(cls, random: Random) -> Self:
        chance_bps = random.randint(10, 9_500)
        return cls(random.random() < 0.5, BPS * BPS // chance_bps)

    def fields(self) -> dict[str, Any]:
        return {"isAbove": self.is_above, "multiplier": self.multiplier_bps}

    def draw(self, random: Random) -> int:
        return random.randrange(QUANTUM_ROLLS)

    def pays_bps(self, result: int) -> int:
        winning_rolls = QUANTUM_ROLLS * BPS // self.multiplier_bps
        won = result >= QUANTUM_ROLLS - winning_rolls if self.is_above else result < winning_rolls
        return self.multiplier_bps if won else 0


@dataclass(frozen=True)
class DontFallIn:
    """A result is the mask of the lava pools."""

    lava_count: int = 3
    revealed: int = 0b11111

    @classmethod
    def random(cls, random: Random) -> Self:
        return cls(random.randint(1, 8), random_mask(random, random.randint(1, 6), TILES))

    def fields(self) -> dict[str, Any]:
        return {"lavaCount": self.lava_count}

    def draw(self, random: Random) -> int:
        return random_mask(random, self.lava_count, TILES)

    def pays_bps(self, result: int) -> int:
        tiles = self.revealed.bit_count()
        return 0 if result & self.revealed else BPS * comb(TILES, tiles) // comb(TILES - self.lava_count, tiles)


@dataclass(frozen=True)
class LaserBlast:
    """A result is the path, one bit a row."""

    risk_level: int = 1
    rows: int = 8

    @classmethod
    def random(cls, random: Random) -> Self:
        return cls(random.randint(1, 3), random.randint(8, 16))

    def fields(self) -> dict[str, Any]:
        return {"riskLevel": self.risk_level, "rowCount": self.rows}

    def draw(self, random: Random) -> int:
        return random.getrandbits(self.rows)

    def pays_bps(self, result: int) -> int:
        return _paytables()[RISKS[self.risk_level - 1], self.rows][result.bit_count()]


Wager = Flipper | Quantum | DontFallIn | LaserBlast


def random_mask(random: Random, set_bits: int, width: int) -> int:
    return sum(1 << bit for bit in random.sample(range(width), set_bits))


@cache
def _paytables() -> dict[tuple[str, int], list[int]]:
    rows = csv.DictReader(PAYTABLES.read_text().splitlines())
    return {
        (row["risk"], int(row["rows"])): [int(Fraction(m) * BPS) for m in row["multipliers"].split()] for row in rows
    }
