"""YOLO Games' four games: from a player's choice and the results drawn, to each round's multiplier."""

from collections.abc import Mapping, Sequence
from math import comb
from typing import Any, ClassVar

from verifier.casinos.board import BOARD, TILES
from verifier.casinos.yolo.base import FEE_OPTIONS, YoloGame
from verifier.casinos.yolo.paytables import RISKS, SHEET, published_paytables
from verifier.casinos.yolo.settings import Rules
from verifier.rules import (
    BPS,
    Bet,
    Calculator,
    InvalidBetError,
    Option,
    Settlement,
    packaged_abi,
    require_between,
)


def _win_or_lose(rules: Rules, prize: int, wins: int, out_of: int) -> dict[str, Any]:
    chances = (out_of - wins, 0), (wins, prize)
    return {"prize": prize, "chances": chances, "unit": rules.multiplier_unit, "lp_fee_bps": rules.lp_fee()}


def _outside(name: str, value: int, highest: int) -> InvalidBetError:
    return InvalidBetError(f"{name} {value}, outside 0 to {highest}")


class Flipper(YoloGame):
    abi = packaged_abi("yolo.flipper")
    choice_names = ("isGold",)
    calculator = Calculator("Flipper", FEE_OPTIONS)

    @staticmethod
    def terms(rules: Rules, is_gold: int) -> dict[str, Any]:
        require_between("side", is_gold, 0, 1)
        prize = rules.flipper_multiplier_bps * rules.multiplier_unit // BPS
        return _win_or_lose(rules, prize, 1, 2) | {"winning_result": is_gold if rules.flipper_result == "side" else 1}

    def multiplier(self, bet: Bet, result: int) -> Any:
        if result > 1:
            raise _outside("result", result, 1)
        return bet.prize if result == bet.winning_result else 0

    def sample(self, options: Mapping[str, Any]) -> Bet:
        return self.priced(self.rules_of(options), (1,))


class Quantum(YoloGame):
    abi = packaged_abi("yolo.quantum")
    choice_names = ("isAbove", "multiplier")
    calculator = Calculator(
        "Quantum",
        {
            "chance": Option(
                "Chance of winning, %",
                "the chance of winning, in percent, from 0.1 to 95.",
                range(10, 9_501),
                "49.5",
                True,
                100,
            ),
            **FEE_OPTIONS,
        },
    )

    @staticmethod
    def terms(rules: Rules, is_above: int, multiplier: int) -> dict[str, Any]:
        unit, rolls = rules.multiplier_unit, rules.quantum_rolls
        lowest, highest = rules.quantum_min_multiplier_bps * unit // BPS, rules.quantum_max_multiplier_bps * unit // BPS
        require_between("side", is_above, 0, 1)
        require_between("multiplier", multiplier, max(lowest, unit), highest)
        wins = rolls * unit // multiplier
        winning = range(rolls - wins, rolls) if is_above else range(wins)
        return _win_or_lose(rules, multiplier, wins, rolls) | {"rolls": rolls, "winning": winning}

    def multiplier(self, bet: Bet, result: int) -> Any:
        if result >= bet.rolls:
            raise _outside("roll", result, bet.rolls - 1)
        return bet.prize if result in bet.winning else 0

    def sample(self, options: Mapping[str, Any]) -> Bet:
        return self.priced(self.rules_of(options), (0, BPS * BPS // options["chance"]))


class DontFallIn(YoloGame):
    """`revealed` and the result are masks of the 25 tiles: those that the player picked, and those with lava."""

    title = "Don't Fall In"
    abi = packaged_abi("yolo.dontfallin")
    choice_names = ("lavaCount",)
    player_decides = True
    calculator = Calculator(title, BOARD | FEE_OPTIONS)

    def settled(
        self, bet_id: int, player: bytes | None, lava: list[int], revealed: list[int], *rest: Any
    ) -> Settlement:
        settlement = super().settled(bet_id, player, lava, *rest)
        settlement.terms = {**(settlement.terms or {}), "revealed": revealed[0] if len(revealed) == 1 else 0}
        return settlement

    def prepare(self, bet: Bet) -> None:
        (lava_count,), tiles = bet.choice, bet.revealed.bit_count()
        require_between("round count", bet.rounds, 1, 1)
        require_between("lava count", lava_count, 1, TILES - 1)
        require_between("tile mask", bet.revealed, 1, 2**TILES - 1)
        require_between("revealed tile count", tiles, 1, TILES - lava_count)
        ways_to_pick, safe_ways = comb(TILES, tiles), comb(TILES - lava_count, tiles)
        prize = bet.rules.multiplier_unit * ways_to_pick // safe_ways
        vars(bet).update(_win_or_lose(bet.rules, prize, safe_ways, ways_to_pick))

    def multiplier(self, bet: Bet, result: int) -> Any:
        require_between("tile mask", result, 1, 2**TILES - 1)
        if result.bit_count() != bet.choice[0]:
            raise InvalidBetError(f"{result.bit_count()} lava tiles where the player chose {bet.choice[0]}")
        return 0 if result & bet.revealed else bet.prize

    def priced(self, rules: Rules, choice: Sequence[int], **terms: Any) -> Bet:
        """A placement does not say how far the player will go, so its stake is held to the cap for one tile."""
        return super().priced(rules, choice, **{"revealed": 1} | terms)

    def sample(self, options: Mapping[str, Any]) -> Bet:
        return self.priced(self.rules_of(options), (options["mines"],), revealed=2 ** options["tiles"] - 1)


class LaserBlast(YoloGame):
    abi = packaged_abi("yolo.laserblast")
    choice_names = ("riskLevel", "rowCount")
    sheets: ClassVar = {"paytables": SHEET}
    calculator = Calculator(
        "LaserBlast",
        {
            "risk": Option("Risk", "low, medium or high.", RISKS, "medium", is_choice=True),
            "rows": Option("Rows", "from 8 to 16.", range(8, 17), "12", is_choice=True),
            **FEE_OPTIONS,
        },
    )

    @staticmethod
    def terms(rules: Rules, risk_level: int, rows: int) -> dict[str, Any]:
        first_risk = rules.laserblast_first_risk
        require_between("risk level", risk_level, first_risk, first_risk + len(RISKS) - 1)
        risk = RISKS[risk_level - first_risk]
        paytable = rules.paytables.get((risk, rows)) or published_paytables().get((risk, rows))
        if paytable is None:
            raise InvalidBetError(f"{rows} rows, for which there is no {risk}-risk paytable")
        by_slot = [int(multiplier * rules.multiplier_unit) for multiplier in paytable]
        is_path = rules.laserblast_result == "path"
        return {
            "unit": rules.multiplier_unit,
            "lp_fee_bps": rules.lp_fee(risk),
            "chances": tuple((comb(rows, slot), multiplier) for slot, multiplier in enumerate(by_slot)),
            "by_slot": by_slot,
            "is_path": is_path,
            "highest": (1 << rows) - 1 if is_path else rows,
        }

    def multiplier(self, bet: Bet, result: int) -> Any:
        if result > bet.highest:
            raise _outside(bet.rules.laserblast_result, result, bet.highest)
        return bet.by_slot[result.bit_count() if bet.is_path else result]

    def sample(self, options: Mapping[str, Any]) -> Bet:
        return self.priced(self.rules_of(options), (1 + RISKS.index(options["risk"]), options["rows"]))
