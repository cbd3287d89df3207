"""The calculator, which is open to anyone and reads no database."""

import re
from math import log
from typing import Literal

from fastapi import APIRouter, Request, Response

from countroom.reports.odds import GAMES, HELP, odds, odds_table
from countroom.reports.odds_games import game_name
from countroom.reports.shapes import Json
from countroom.web import charts
from countroom.web.formats import percent
from countroom.web.rendering import Page, render
from verifier.casinos.yolo_games import RISKS
from verifier.errors import InputError

router = APIRouter(route_class=Page)
Measure = Literal["multiplier", "expected_value"]
_FIELDS = {
    "chance": ("Chance of winning, %", "49.5"),
    "mines": ("Mines", "3"),
    "tiles": ("Tiles to reveal", "5"),
    "risk": ("Risk", "medium"),
    "rows": ("Rows", "12"),
    "cap": ("Roll to beat", "50"),
    "numbers": ("Numbers backed", "18"),
    "picks": ("Balls picked", "5"),
    "balls": ("Balls in all", "40"),
    "draws": ("Balls drawn", "10"),
    "weights": ("Weights", "5,3,2"),
    "multipliers": ("Multipliers", "0,1.5,2.75"),
    "house_edge_bps": ("House edge, bps", "250"),
    "lp_fee_bps": ("LP fee, bps", ""),
    "protocol_fee_bps": ("Protocol fee, bps", ""),
    "lp_share_bps": ("LP’s share, bps", ""),
    "bankroll": ("Bankroll", ""),
    "stake": ("Stake", ""),
}
"""Each option's label, and the example that the page opens with."""


@router.get("/odds")
def calculator(request: Request, game: str = "dontfallin", shade: Measure = "multiplier") -> Response:
    game = game_name(game)
    options = {name: request.query_params.get(name, _FIELDS[name][1]) for name in GAMES[game].options}
    fields = [(name, _FIELDS[name][0], value, HELP[name].split(": ", 1)[-1]) for name, value in options.items()]
    values: Json = {"games": GAMES, "game": game, "fields": fields, "risks": RISKS, "shade": shade}
    try:
        bet = odds(game, options)
    except InputError as error:
        return render(request, "odds.html", 400, **values, error=_in_words_of_form(str(error)))
    if "mines" in options:
        values["board"] = _board(odds_table(game, options | {"mines": None, "tiles": None}), shade)
    elif len(bet["outcomes"]) > 2:
        names = [str(outcome["outcome"]) for outcome in bet["outcomes"]]
        for key, scale, unit in (("probability", 100, "%"), ("multiplier", 1, "×")):
            heights = [scale * float(outcome[key]) for outcome in bet["outcomes"]]
            values[f"{key}_chart"] = charts.columns(names, heights, unit=unit, labels=17)
    return render(request, "odds.html", **values, bet=bet, notes=map(_in_words_of_form, bet["notes"]))


def _board(cells: list[Json], measure: Measure) -> list[Json]:
    """Multipliers run from 1 to millions, so they are shaded by their logarithm. A worse bet is darker."""
    figures = [float(cell[measure]) for cell in cells]
    if measure == "multiplier":
        heat, labels = [log(figure) for figure in figures], [charts.compact(figure) for figure in figures]
    else:
        heat = [-figure for figure in figures]
        labels = [percent(cell[measure], 2 if float(cell[measure]) > -0.1 else 0).rstrip("%") for cell in cells]
    shaded = zip(cells, charts.shades(heat), labels, strict=True)
    return [cell | {"shade": shade, "label": label} for cell, shade, label in shaded]


def _in_words_of_form(message: str) -> str:
    labels = {f"--{name.replace('_', '-')}": f"“{label}”" for name, (label, _) in _FIELDS.items()}
    return re.sub(r"--[a-z-]+", lambda flag: labels.get(flag[0], flag[0]), message)
