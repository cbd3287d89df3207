"""YOLO Games' four games: from a player's choice and the results drawn, to each round's multiplier."""

import csv
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cache, lru_cache
from importlib.resources import files
from math import comb
from typing import Annotated, Literal

from msgspec import Meta, Struct

from verifier.odds.chances import BPS, Chances, InvalidBetError, require_between

TILES = 25
RISKS = ("low", "medium", "high")

Rate = Annotated[int, Meta(ge=0, le=BPS)]
Positive = Annotated[int, Meta(gt=0)]
Paytable = tuple[Decimal, ...]
Paytables = dict[tuple[str, int], Paytable]
"""By risk and number of rows."""


@cache
def published_paytables() -> Paytables:
    rows = csv.DictReader((files("verifier.casinos") / "laserblast.csv").read_text().splitlines())
    return {(row["risk"], int(row["rows"])): tuple(map(Decimal, row["multipliers"].split())) for row in rows}


class Rules(Struct, frozen=True):
    """The defaults are the published fees, and the wire conventions that docs/games.md lists as assumed."""

    lp_fee_bps: Rate | dict[str, Rate] | None = None
    """One rate, or LaserBlast's by risk. None stands for the game's published rates."""
    protocol_fee_bps: Rate = 100
    max_bet_factor_bps: Positive | None = None
    multiplier_unit: Positive = BPS
    fee_base: Literal["exact", "floored"] = "exact"
    payouts: Literal["net", "gross"] = "net"
    arrays: Literal["padded", "played"] = "padded"
    stops_count: Literal["net", "gross"] = "net"
    stop_loss_sign: Literal["negative", "positive"] = "negative"
    flipper_multiplier_bps: Positive = 2 * BPS
    flipper_result: Literal["side", "won"] = "side"
    quantum_rolls: Positive = 10**7
    quantum_min_multiplier_bps: Positive = 10_526
    quantum_max_multiplier_bps: Positive = 10_000_000
    laserblast_result: Literal["path", "slot"] = "path"
    laserblast_first_risk: int = 1
    paytables: Paytables = {}
    """Take the place of the published ones of the same risk and rows."""

    def lp_fee(self, risk: str | None = None) -> int:
        if isinstance(self.lp_fee_bps, int):
            return self.lp_fee_bps
        if risk is None:
            return 100
        return (self.lp_fee_bps or _LASERBLAST_LP_FEE_BPS)[risk]


_LASERBLAST_LP_FEE_BPS = {"low": 100, "medium": 150, "high": 200}

Play = tuple[Chances, list[int], int]
"""The chances of the player's choice, each round's multiplier, and the LP fee in basis points."""
Game = Callable[[Rules, Sequence[int], Sequence[int]], Play]


def flipper(rules: Rules, choice: Sequence[int], results: Sequence[int]) -> Play:
    (is_gold,) = choice
    require_between("side or result", max([is_gold, *results]), 0, 1)
    winning_result = is_gold if rules.flipper_result == "side" else 1
    multiplier = rules.flipper_multiplier_bps * rules.multiplier_unit // BPS
    multipliers = [multiplier if result == winning_result else 0 for result in results]
    return _win_or_lose(multiplier, rules.multiplier_unit, 1, 2), multipliers, rules.lp_fee()


def quantum(rules: Rules, choice: Sequence[int], results: Sequence[int]) -> Play:
    is_above, multiplier = choice
    unit, rolls = rules.multiplier_unit, rules.quantum_rolls
    lowest, highest = rules.quantum_min_multiplier_bps * unit // BPS, rules.quantum_max_multiplier_bps * unit // BPS
    require_between("side", is_above, 0, 1)
    require_between("multiplier", multiplier, max(lowest, unit), highest)
    require_between("roll", max(results or [0]), 0, rolls - 1)
    wins = rolls * unit // multiplier
    if is_above:
        lowest_win = rolls - wins
        multipliers = [multiplier if roll >= lowest_win else 0 for roll in results]
    else:
        multipliers = [multiplier if roll < wins else 0 for roll in results]
    return _win_or_lose(multiplier, unit, wins, rolls), multipliers, rules.lp_fee()


def quantum_multiplier(chance_bps: int, unit: int = BPS) -> int:
    return unit * BPS // chance_bps


def dontfallin(rules: Rules, choice: Sequence[int], results: Sequence[int]) -> Play:
    """`revealed` and each result are masks of the 25 tiles: those that the player picked, and those with lava."""
    lava_count, revealed = choice
    require_between("lava count", lava_count, 1, TILES - 1)
    require_between("tile mask", max([revealed, *results]), 1, 2**TILES - 1)
    tiles = revealed.bit_count()
    require_between("revealed tile count", tiles, 1, TILES - lava_count)
    for lava in results:
        if lava.bit_count() != lava_count:
            raise InvalidBetError(f"{lava.bit_count()} lava tiles where the player chose {lava_count}")
    ways_to_pick, safe_ways = comb(TILES, tiles), comb(TILES - lava_count, tiles)
    multiplier = rules.multiplier_unit * ways_to_pick // safe_ways
    multipliers = [0 if lava & revealed else multiplier for lava in results]
    chances = _win_or_lose(multiplier, rules.multiplier_unit, safe_ways, ways_to_pick, is_fixed=False)
    return chances, multipliers, rules.lp_fee()


def laserblast(rules: Rules, choice: Sequence[int], results: Sequence[int]) -> Play:
    risk_level, rows = choice
    first_risk = rules.laserblast_first_risk
    require_between("risk level", risk_level, first_risk, first_risk + len(RISKS) - 1)
    risk = RISKS[risk_level - first_risk]
    paytable = rules.paytables.get((risk, rows)) or published_paytables().get((risk, rows))
    if paytable is None:
        raise InvalidBetError(f"{rows} rows, for which there is no {risk}-risk paytable")
    chances, by_slot = _board(paytable, rules.multiplier_unit)
    if rules.laserblast_result == "path":
        require_between("path", max(results or [0]), 0, (1 << rows) - 1)
        multipliers = [by_slot[path.bit_count()] for path in results]
    else:
        require_between("slot", max(results or [0]), 0, rows)
        multipliers = [by_slot[slot] for slot in results]
    return chances, multipliers, rules.lp_fee(risk)


_win_or_lose = lru_cache(maxsize=16_384)(Chances.win_or_lose)  # Quantum has 9,491 chances to choose from.


@cache
def _board(paytable: Paytable, unit: int) -> tuple[Chances, list[int]]:
    by_slot = [int(multiplier * unit) for multiplier in paytable]
    rows = len(paytable) - 1
    return Chances(unit, tuple((multiplier, comb(rows, slot)) for slot, multiplier in enumerate(by_slot))), by_slot
