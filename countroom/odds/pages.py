"""The calculator, which is open to anyone."""

import re
from contextlib import suppress
from math import log
from typing import Literal

from fastapi import APIRouter, Request, Response

from countroom.odds.calculator import odds, odds_of_each, odds_table, worked_example
from countroom.odds.example import RealBet, recent_bets
from countroom.odds.games import GAMES, Example, configured_games, game_named, options_of, title_of
from countroom.odds.options import AMOUNTS, flag, given_texts
from countroom.reports.shapes import Json
from countroom.server.context import Context, Ctx
from countroom.web import charts
from countroom.web.formats import percent, times
from countroom.web.rendering import Page, refused_in_place, render
from verifier.books.contract import Contract
from verifier.errors import CountroomError
from verifier.rules import Game, Option

router = APIRouter(route_class=Page)
Measure = Literal["multiplier", "expected_value"]
_STAKE = Option("Stake, in tokens", "", ())
_MOST_REAL_BETS = 8


@router.get("/odds")
def calculator(request: Request, context: Ctx, game: str = "", shade: Measure = "multiplier") -> Response:
    plans = context.current.config.plans.values()
    configured = configured_games(plans)
    game, blueprint = game_named(game or next(iter(configured | GAMES)), plans)
    own = {name: each.title for name, each in configured.items()}
    others = {name: title_of(rule) for name, rule in GAMES.items() if name not in own}
    assert issubclass(blueprint.rule, Game)
    fields = options_of(blueprint.rule)
    values: Json = {"own": own, "others": others, "game": game, "shade": shade, "fields": fields, "getters": {}}
    values["options"] = request.query_params
    with refused_in_place(values):
        if blueprint.rule.calculator:
            values["options"] = options = {n: request.query_params.get(n, each.example) for n, each in fields.items()}
            values["bet"] = context.pricer.run(odds, game, options)
            if {"mines", "tiles"} <= options.keys():
                cells = context.pricer.run(odds_table, game, options | {"mines": None, "tiles": None})
                values["board"] = _board(cells, shade)
        else:
            values |= _example_values(request, context, game, configured[game])
    if values.get("error"):
        return render(request, "odds.html", **values | {"error": _in_words_of_form(values["error"], values["fields"])})
    outcomes = values["bet"]["outcomes"]
    if len(outcomes) > 2:
        names = [str(outcome["outcome"]) for outcome in outcomes]
        for key, scale, unit in (("probability", 100, "%"), ("multiplier", 1, "×")):
            heights = [scale * float(outcome[key]) for outcome in outcomes]
            values[f"{key}_chart"] = charts.columns(names, heights, unit=unit, labels=17)
    notes = [_in_words_of_form(note, values["fields"]) for note in values["bet"]["notes"]]
    return render(request, "odds.html", **values, notes=notes)


def _example_values(request: Request, context: Context, game: str, contract: Contract) -> Json:
    """A rule with no calculator takes its event's fields and its getters, which begin as those of a real bet."""
    recent: list[RealBet] = []
    with suppress(CountroomError), context.session() as session:
        recent = recent_bets(session, contract)
    picked = next((each for each in recent if each.place == request.query_params.get("like")), None)
    example = (picked or recent[0]).example if recent else Example()
    typed = {name: text for name, text in request.query_params.items() if name not in ("game", "shade", "like")}
    worked = context.pricer.run(worked_example, game, typed, example)
    fields = {
        name: _STAKE if name == "stake" else Option(name, "", ())
        for name in worked["fields"] | worked["getters"] | given_texts(typed)
        if name != "bankroll"
    }
    return worked | {
        "of_rule": True,
        "real_bets": _distinct(context, game, recent),
        "like": (picked or recent[0]).place if recent else "",
        "fields": fields | {"bankroll": AMOUNTS["bankroll"]},
        "options": worked["fields"] | typed,
    }


def _distinct(context: Context, game: str, recent: list[RealBet]) -> list[Json]:
    """Returns the latest bet for each chance, top multiplier and currency, with its odds."""
    by_odds: dict[object, Json] = {}
    prices = context.pricer.run(odds_of_each, game, [each.example for each in recent])
    for bet, priced in zip(recent, prices, strict=True):
        if priced:
            kind = priced["win_probability"], times(priced["max_multiplier"]), bet.shown["currency"]
            by_odds.setdefault(kind, priced | bet.shown | {"place": bet.place})
    return list(by_odds.values())[:_MOST_REAL_BETS]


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
    return re.sub(r"--[\w-]+", lambda typed: labels.get(typed[0], typed[0]), message)
