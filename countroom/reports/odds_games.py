"""The calculator's games: the options that each takes, and the bet that they describe."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from countroom.reports.odds_options import Given
from verifier.casinos.betswirl import MAX_HOUSE_EDGE_BPS
from verifier.casinos.betswirl_games import MAX_KENO_BALLS, POCKETS
from verifier.casinos.yolo_games import RISKS, TILES, Rules, published_paytables
from verifier.errors import InputError, NotFoundError
from verifier.odds import offer as odds
from verifier.odds.chances import BPS
from verifier.odds.offer import Offer

Values = range | tuple[str, ...]
Axis = Callable[[Mapping[str, Any], Given], Values]
"""From the choices already made and the options, to the values open to the next choice."""
_YOLO_FEES = ("lp_fee_bps", "protocol_fee_bps")
_BETSWIRL_FEES = ("house_edge_bps", "lp_share_bps")


@dataclass(frozen=True)
class Game:
    title: str
    choices: Mapping[str, Axis]
    """What the player chooses. `chance` is counted in basis points."""
    settings: tuple[str, ...]
    """What the casino chooses."""
    offer: Callable[..., Offer]
    """Takes the options, and then the player's choices."""

    @property
    def options(self) -> tuple[str, ...]:
        return (*self.choices, *self.settings, "bankroll", "stake")


def _rules(given: Given) -> Rules:
    lp_fee_bps = given.integer("lp_fee_bps", 0, BPS) if "lp_fee_bps" in given.names else None
    return Rules(lp_fee_bps, given.rate_bps("protocol_fee_bps", Rules().protocol_fee_bps))


def _betswirl(given: Given) -> odds.BetSwirl:
    return odds.BetSwirl(given.integer("house_edge_bps", 0, MAX_HOUSE_EDGE_BPS), given.rate_bps("lp_share_bps", BPS))


def _keno_table(given: Given) -> tuple[int, int]:
    balls = given.integer("balls", 2, MAX_KENO_BALLS)
    return balls, given.integer("draws", 1, balls - 1)


def _weighted(given: Given) -> Offer:
    weights, multipliers_bps = given.series("weights"), given.series("multipliers", BPS)
    if len(weights) != len(multipliers_bps):
        counts = f"--weights has {len(weights)} values and --multipliers has {len(multipliers_bps)}"
        raise InputError(f"{counts}. Give one of each for every segment.")
    if not any(weights):
        raise InputError("--weights are all 0. At least one segment must be able to come up.")
    return _betswirl(given).weighted(weights, multipliers_bps)


def _rows(*_: object) -> range:
    counts = [rows for _, rows in published_paytables()]
    return range(min(counts), max(counts) + 1)


_BOARD: dict[str, Axis] = {
    "mines": lambda *_: range(1, TILES),
    "tiles": lambda chosen, _: range(1, TILES - chosen["mines"] + 1),
}
GAMES = {
    "flipper": Game("Flipper", {}, _YOLO_FEES, lambda given: odds.flipper(_rules(given))),
    "quantum": Game(
        "Quantum",
        {"chance": lambda *_: range(10, 9_500 + 1)},
        _YOLO_FEES,
        lambda given, chance_bps: odds.quantum(_rules(given), chance_bps),
    ),
    "dontfallin": Game(
        "Don't Fall In", _BOARD, _YOLO_FEES, lambda given, mines, tiles: odds.dontfallin(_rules(given), mines, tiles)
    ),
    "laserblast": Game(
        "LaserBlast",
        {"risk": lambda *_: RISKS, "rows": _rows},
        _YOLO_FEES,
        lambda given, risk, rows: odds.laserblast(_rules(given), risk, rows),
    ),
    "roobet-mines": Game("Roobet Mines", _BOARD, (), lambda _, mines, tiles: odds.roobet_mines(mines, tiles)),
    "cointoss": Game("BetSwirl CoinToss", {}, _BETSWIRL_FEES, lambda given: _betswirl(given).cointoss()),
    "dice": Game(
        "BetSwirl Dice",
        {"cap": lambda *_: range(1, 100)},
        _BETSWIRL_FEES,
        lambda given, cap: _betswirl(given).dice(cap),
    ),
    "roulette": Game(
        "BetSwirl Roulette",
        {"numbers": lambda *_: range(1, POCKETS)},
        _BETSWIRL_FEES,
        lambda given, numbers: _betswirl(given).roulette(numbers),
    ),
    "keno": Game(
        "BetSwirl Keno",
        {"picks": lambda _, given: range(1, _keno_table(given)[1] + 1)},
        ("balls", "draws", *_BETSWIRL_FEES),
        lambda given, picks: _betswirl(given).keno(*_keno_table(given), picks),
    ),
    "weighted": Game("BetSwirl Weighted", {}, ("weights", "multipliers", *_BETSWIRL_FEES), _weighted),
}


def game_name(typed: str) -> str:
    """A contract kind, such as yolo.flipper, also names its game."""
    name = re.sub(r"^(yolo|betswirl)[.-]", "", typed.lower())
    if name not in GAMES:
        guess = "".join(f" Did you mean {match}?" for match in get_close_matches(name[:40], GAMES, 1, 0.55))
        raise NotFoundError(f"There is no game {typed[:40]!r}.{guess} The games are {', '.join(GAMES)}.")
    return name
