"""The calculator, which is open to anyone and reads no database."""

import re
from math import log
from typing import Literal

from fastapi import APIRouter, Request, Response

from countroom.reports.odds import odds, odds_table
from countroom.reports.odds_games import GAMES, game_named, options_of, title_of
from countroom.reports.odds_options import flag
from countroom.reports.shapes import Json
from countroom.web import charts
from countroom.web.formats import percent
from countroom.web.rendering import Page, render
from verifier.errors import InputError
from verifier.rules import Option

router = APIRouter(route_class=Page)
Measure = Literal["multiplier", "expected_value"]


@router.get("/odds")
def calculator(request: Request, game: str = "dontfallin", shade: Measure = "multiplier") -> Response:
    game, blueprint = game_named(game)
    fields = options_of(GAMES[game])
    options = {name: request.query_params.get(name, option.example) for name, option in fields.items()}
    titles = {name: title_of(rule) for name, rule in GAMES.items()}
    values: Json = {"games": titles, "game": game, "fields": fields, "options": options, "shade": shade}
    try:
        bet = odds(game, blueprint, options)
    except InputError as error:
        return render(request, "odds.html", 400, **values, error=_in_words_of_form(str(error), fields))
    if "mines" in options:
        values["board"] = _board(odds_table(game, blueprint, options | {"mines": None, "tiles": None}), shade)
    elif len(bet["outcomes"]) > 2:
        names = [str(outcome["outcome"]) for outcome in bet["outcomes"]]
        for key, scale, unit in (("probability", 100, "%"), ("multiplier", 1, "×")):
            heights = [scale * float(outcome[key]) for outcome in bet["outcomes"]]
            values[f"{key}_chart"] = charts.columns(names, heights, unit=unit, labels=17)
    return render(
        request, "odds.html", **values, bet=bet, notes=[_in_words_of_form(note, fields) for note in bet["notes"]]
    )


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


def _in_words_of_form(message: str, fields: dict[str, Option]) -> str:
    labels = {flag(name): f"“{option.label}”" for name, option in fields.items()}
    return re.sub(r"--[a-z-]+", lambda typed: labels.get(typed[0], typed[0]), message)
