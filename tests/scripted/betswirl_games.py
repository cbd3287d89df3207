"""What a player can bet on at BetSwirl: each wager draws a fair roll and says what that roll pays before fees."""

from dataclasses import dataclass
from math import comb
from random import Random
from typing import Any, Self

from tests.scripted.records import BPS
from tests.scripted.yolo_games import random_mask

Rules = Any
"""What the game's getter returns: Keno's (balls, balls drawn), or a weighted game's (weight ranges, multipliers, …)."""


@dataclass(frozen=True)
class CoinToss:
    face: bool = True

    @classmethod
    def random(cls, random: Random) -> Self:
        return cls(random.random() < 0.5)

    def fields(self) -> dict[str, Any]:
        return {"face": self.face}

    def draw(self, random: Random, rules: Rules) -> int:
        return random.random() < 0.5

    def gross(self, stake: int, rolled: int, rules: Rules) -> int:
        return 2 * stake if rolled == self.face else 0


@dataclass(frozen=True)
class Dice:
    cap: int = 50

    @classmethod
    def random(cls, random: Random) -> Self:
        return cls(random.randint(1, 99))

    def fields(self) -> dict[str, Any]:
        return {"cap": self.cap}

    def draw(self, random: Random, rules: Rules) -> int:
        return random.randint(1, 100)

    def gross(self, stake: int, rolled: int, rules: Rules) -> int:
        return stake * 100 // (100 - self.cap) if rolled > self.cap else 0


@dataclass(frozen=True)
class Roulette:
    numbers: int = 0b1110

    @classmethod
    def random(cls, random: Random) -> Self:
        return cls(random_mask(random, random.randint(1, 36), 37))

    def fields(self) -> dict[str, Any]:
        return {"numbers": self.numbers}

    def draw(self, random: Random, rules: Rules) -> int:
        return random.randrange(37)

    def gross(self, stake: int, rolled: int, rules: Rules) -> int:
        return stake * 37 // self.numbers.bit_count() if self.numbers >> rolled & 1 else 0


@dataclass(frozen=True)
class Keno:
    numbers: int = 0b111

    @classmethod
    def random(cls, random: Random) -> Self:
        """Fits any configuration that draws at least 3 of at least 10 balls."""
        return cls(random_mask(random, random.randint(1, 3), 10))

    def fields(self) -> dict[str, Any]:
        return {"numbers": self.numbers}

    def draw(self, random: Random, rules: Rules) -> int:
        balls, drawn = rules
        return random_mask(random, drawn, balls)

    def gross(self, stake: int, rolled: int, rules: Rules) -> int:
        balls, drawn = rules
        picks, matches = self.numbers.bit_count(), (self.numbers & rolled).bit_count()
        ways = comb(picks, matches) * comb(balls - picks, drawn - matches)
        factor_bps = BPS * comb(balls, drawn) // (ways * (picks + 1))
        return stake * factor_bps // BPS


@dataclass(frozen=True)
class Weighted:
    config_id: int = 0

    @classmethod
    def random(cls, random: Random) -> Self:
        return cls(random.randrange(len(WEIGHTED_TABLES)))

    def fields(self) -> dict[str, Any]:
        return {"configId": self.config_id}

    def draw(self, random: Random, rules: Rules) -> int:
        return random.choices(range(len(rules[0])), cum_weights=rules[0])[0]

    def gross(self, stake: int, rolled: int, rules: Rules) -> int:
        multiplier_bps: int = rules[1][rolled]
        return stake * multiplier_bps // BPS


Wager = CoinToss | Dice | Roulette | Keno | Weighted


def _plinko(*outside_in: int) -> tuple[list[int], list[int]]:
    multipliers = [*outside_in, *outside_in[-2::-1]]
    rows = len(multipliers) - 1
    return [comb(rows, slot) for slot in range(rows + 1)], multipliers


# The multipliers are those of BetSwirl's SDK. The weights are made up: an even wheel and a fair Plinko board.
WEIGHTED_TABLES = (
    ([1] * 10, [0, 14580, 0, 18760, 0, 20830, 0, 14580, 0, 31250]),
    _plinko(104167, 31250, 16667, 14584, 11459, 10417, 5209),
    _plinko(1041667, 156250, 52083, 20833, 12500, 5209, 3125),
)
