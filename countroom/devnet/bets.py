"""What a player can bet on, and the ways in which a settlement can be made to go wrong."""

from dataclasses import dataclass
from enum import Flag, auto
from math import comb
from typing import ClassVar

from countroom.devnet import paytables
from countroom.devnet.transaction import Transaction

NATIVE = "0x" + "00" * 20
BPS = 10_000
TILES = 25
ROLLS = 10_000_000


class Fault(Flag):
    """The faults that a game can be told to commit, in the order of `Fault` in contracts/modules/faults.vy."""

    NONE = 0
    OUTCOME = auto()
    MULTIPLIER = auto()
    CANCELLING_ERRORS = auto()
    FEE_TOTAL = auto()
    FEE_SPLIT = auto()
    ROUNDING = auto()
    IGNORED_STOP = auto()
    EARLY_STOP = auto()
    INVALID_RESULT = auto()
    SECOND_SETTLEMENT = auto()
    SHORT_TRANSFER = auto()
    WRONG_RECIPIENT = auto()
    SHORT_REFUND = auto()
    MISDIRECTED_FEE = auto()


@dataclass(frozen=True)
class Flipper:
    game: ClassVar[str] = "Flipper"
    is_gold: bool = True

    @property
    def arguments(self) -> tuple[object, ...]:
        return (self.is_gold,)

    @property
    def top_multiplier_bps(self) -> int:
        return 2 * BPS


@dataclass(frozen=True)
class Quantum:
    game: ClassVar[str] = "Quantum"
    is_above: bool
    multiplier_bps: int

    @property
    def arguments(self) -> tuple[object, ...]:
        return (self.is_above, self.multiplier_bps)

    @property
    def top_multiplier_bps(self) -> int:
        return self.multiplier_bps


@dataclass(frozen=True)
class DontFallIn:
    game: ClassVar[str] = "DontFallIn"
    lava_count: int

    @property
    def arguments(self) -> tuple[object, ...]:
        return (self.lava_count,)

    @property
    def top_multiplier_bps(self) -> int:
        return BPS * comb(TILES, self.lava_count)


@dataclass(frozen=True)
class LaserBlast:
    game: ClassVar[str] = "LaserBlast"
    risk: str
    rows: int

    @property
    def arguments(self) -> tuple[object, ...]:
        return (paytables.RISKS[self.risk], self.rows)

    @property
    def top_multiplier_bps(self) -> int:
        return max(paytables.multipliers_bps()[self.risk, self.rows])


Choice = Flipper | Quantum | DontFallIn | LaserBlast
GAMES = (Flipper.game, Quantum.game, DontFallIn.game, LaserBlast.game)


@dataclass(frozen=True)
class Bet:
    player: str
    choice: Choice
    stake: int
    currency: str
    rounds: int
    placement: Transaction
