"""BetSwirl's five games: from a player's choice and the numbers rolled, to each roll's multiplier."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import accumulate, pairwise
from math import comb
from typing import Any

from verifier.casinos.betswirl.base import EDGE_OPTIONS, BetSwirlGame, abi_of
from verifier.rules import (
    BPS,
    Bet,
    Calculator,
    Chances,
    Change,
    InputError,
    InvalidBetError,
    Option,
    Words,
    chainlink,
    known,
    remember,
    require,
    require_between,
    unknown,
)

POCKETS = 37
MAX_KENO_BALLS = 40
_NO_TABLE = "the game's configuration is unknown"


class CoinToss(BetSwirlGame):
    abi = abi_of("cointoss")
    choice_name, unit = "face", 1
    calculator = Calculator("BetSwirl CoinToss", EDGE_OPTIONS)
    randomness = chainlink

    def draw(self, bet: Bet, words: Words) -> Iterator[int]:
        for number in self.rolls(bet, words):
            yield number % 2

    def multiplier(self, bet: Bet, result: int) -> int:
        return 2 if result == bet.choice else 0

    def chances(self, bet: Bet) -> Chances:
        return (1, 0), (1, 2)

    def sample(self, options: Mapping[str, Any]) -> Bet:
        return self.priced(options, 1)


class Dice(BetSwirlGame):
    abi = abi_of("dice")
    choice_name = "cap"
    calculator = Calculator(
        "BetSwirl Dice",
        {"cap": Option("Roll to beat", "the roll to beat, from 1 to 99.", range(1, 100), "50", True), **EDGE_OPTIONS},
    )

    def prepare(self, bet: Bet) -> None:
        require_between("cap", bet.choice, 1, 99)
        bet.unit = 100 - bet.choice

    def multiplier(self, bet: Bet, result: int) -> int:
        require_between("roll", result, 1, 100)
        return 100 if result > bet.choice else 0

    def chances(self, bet: Bet) -> Chances:
        return (bet.choice, 0), (100 - bet.choice, 100)

    def sample(self, options: Mapping[str, Any]) -> Bet:
        return self.priced(options, options["cap"])


class Roulette(BetSwirlGame):
    abi = abi_of("roulette")
    choice_name = "numbers"
    calculator = Calculator(
        "BetSwirl Roulette",
        {
            "numbers": Option(
                "Numbers backed", "how many numbers are backed, from 1 to 36.", range(1, POCKETS), "18", True
            ),
            **EDGE_OPTIONS,
        },
    )

    def prepare(self, bet: Bet) -> None:
        require_between("number mask", bet.choice, 1, 2**POCKETS - 2)
        bet.unit = bet.choice.bit_count()

    def multiplier(self, bet: Bet, result: int) -> int:
        require_between("roll", result, 0, POCKETS - 1)
        return POCKETS if bet.choice >> result & 1 else 0

    def chances(self, bet: Bet) -> Chances:
        return (POCKETS - bet.unit, 0), (bet.unit, POCKETS)

    def sample(self, options: Mapping[str, Any]) -> Bet:
        return self.priced(options, 2 ** options["numbers"] - 1)


class Keno(BetSwirlGame):
    """A bet's table is the number of balls in all, and the number drawn."""

    abi = abi_of("keno", "function tokenConfigurations(address) returns (uint128, uint128)")
    choice_name, unit = "numbers", BPS
    calculator = Calculator(
        "BetSwirl Keno",
        {
            "picks": Option("Balls picked", "balls picked.", lambda given: range(1, given["draws"] + 1), "5", True),
            "balls": Option("Balls in all", "balls in all, up to 40.", range(2, MAX_KENO_BALLS + 1), "40"),
            "draws": Option("Balls drawn", "balls drawn.", lambda given: range(1, given["balls"]), "10"),
            **EDGE_OPTIONS,
        },
    )
    tables: dict[bytes, tuple[int, int]] = {}

    @remember("TokenConfigUpdated")
    def set_table(self, token: bytes, newBiggestNumber: int, newMaxNumbers: int) -> Change:
        self.tables[token] = newBiggestNumber, newMaxNumbers
        return Change(f"balls and draws of 0x{token.hex()}", self.tables[token], kind="table")

    def table(self, token: bytes, choice: int) -> Any:
        table = self.tables.get(token) or self.read("tokenConfigurations", token, since=self.settings.start_block - 1)
        return table if known(table) else unknown(_NO_TABLE)

    def prepare(self, bet: Bet) -> None:
        balls, draws = bet.table
        require_between("ball count", balls, 1, MAX_KENO_BALLS)
        require_between("draw count", draws, 1, balls)
        require_between("number mask", bet.choice, 1, 2**balls - 2)
        require_between("pick count", bet.choice.bit_count(), 1, draws)

    def multiplier(self, bet: Bet, result: int) -> int:
        balls, draws = bet.table
        require(
            not result >> balls and result.bit_count() == draws,
            f"a draw ({result:#x}) that is not {draws} of {balls} balls",
        )
        return self.chances(bet)[int.bit_count(bet.choice & result)][1]

    def chances(self, bet: Bet) -> Chances:
        return _keno_chances(*bet.table, bet.choice.bit_count())

    def sample(self, options: Mapping[str, Any]) -> Bet:
        return self.priced(options, 2 ** options["picks"] - 1, (options["balls"], options["draws"]))


@lru_cache(maxsize=256)
def _keno_chances(balls: int, draws: int, picks: int) -> Chances:
    """Returns the chances by the number of matches. Each number returns the same share of the stake on average."""
    ways = [comb(picks, matches) * comb(balls - picks, draws - matches) for matches in range(picks + 1)]
    return tuple((way, BPS * comb(balls, draws) // (way * (picks + 1)) if way else 0) for way in ways)


class Weighted(BetSwirlGame):
    """A bet's table is each segment's weight and multiplier."""

    title = "The weighted game"
    abi = abi_of(
        "weighted", "function gameConfigs(uint32) returns ((uint72[] totals, uint64[] multipliers, uint64, uint32))"
    )
    choice_name, unit = "configId", BPS
    calculator = Calculator(
        "BetSwirl Weighted",
        {
            "weights": Option("Weights", "each segment's weight, such as 5,3,2.", range(2**64), "5,3,2", is_list=True),
            "multipliers": Option(
                "Multipliers",
                "each segment's multiplier, such as 0,1.5,2.75.",
                range(2**64),
                "0,1.5,2.75",
                scale=BPS,
                is_list=True,
            ),
            **EDGE_OPTIONS,
        },
    )
    randomness = chainlink
    tables: dict[int, Chances] = {}

    @remember("GameConfigAdded")
    def set_table(self, configId: int, weights: list[int], multipliers: list[int]) -> Change:
        self.tables[configId] = (
            tuple(zip(weights, multipliers, strict=True)) if len(weights) == len(multipliers) else ()
        )
        return Change(f"configuration {configId}", {"weights": weights, "multipliers": multipliers}, kind="table")

    def table(self, token: bytes, choice: int) -> Any:
        """A configuration never changes once it is added. Its getter gives running totals of the weights."""
        if choice in self.tables:
            return self.tables[choice]
        config = self.read("gameConfigs", choice, since=self.settings.start_block - 1)
        config = config if known(config) else self.constant("gameConfigs", choice)
        if not known(config) or not config.totals or sorted(config.totals) != list(config.totals):
            return unknown(_NO_TABLE)
        weights = (total - before for before, total in pairwise([0, *config.totals]))
        return tuple(zip(weights, config.multipliers, strict=False))

    def prepare(self, bet: Bet) -> None:
        require(any(weight for weight, _ in bet.table), "a game configuration that does not exist")

    def draw(self, bet: Bet, words: Words) -> Iterator[int]:
        totals = list(accumulate(weight for weight, _ in bet.table))
        for number in self.rolls(bet, words):
            yield bisect_right(totals, number % totals[-1])

    def multiplier(self, bet: Bet, result: int) -> Any:
        if result >= len(bet.table):
            require_between("roll", result, 0, len(bet.table) - 1)
        weight, multiplier = bet.table[result]
        if not weight:
            raise InvalidBetError(f"roll {result}, a segment with no weight")
        return multiplier

    def chances(self, bet: Bet) -> Any:
        return bet.table

    def sample(self, options: Mapping[str, Any]) -> Bet:
        weights, multipliers_bps = options["weights"], options["multipliers"]
        if len(weights) != len(multipliers_bps):
            counts = f"--weights has {len(weights)} values and --multipliers has {len(multipliers_bps)}"
            raise InputError(f"{counts}. Give one of each for every segment.")
        if not any(weights):
            raise InputError("--weights are all 0. At least one segment must be able to come up.")
        return self.priced(options, 0, tuple(zip(weights, multipliers_bps, strict=True)))
