"""The calculator's games, and the bet that their options describe."""

import inspect
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from countroom.reports.odds_options import AMOUNTS, flag, read_field
from verifier.books.failures import may_make
from verifier.casinos import KINDS, TABLE_GAMES
from verifier.errors import InputError, NotFoundError
from verifier.rules import NATIVE, Bet, Game, Option, UnknownError, unknown
from verifier.rules.blueprint import Blueprint, built_in, marked_listeners, unattached

GAMES: dict[str, type[Game]] = {
    kind.rpartition(".")[2]: rule for kind, rule in (KINDS | TABLE_GAMES).items() if issubclass(rule, Game)
}


def options_of(rule: type[Game]) -> dict[str, Option]:
    return {**(rule.calculator.options if rule.calculator else {}), **AMOUNTS}


def title_of(rule: type[Game]) -> str:
    return rule.calculator.title if rule.calculator else rule.title or rule.__name__


def help_by_option() -> dict[str, str]:
    """Each begins with the games that take it."""
    takers: dict[tuple[str, str], list[str]] = {}
    for game, rule in GAMES.items():
        for name, option in options_of(rule).items():
            takers.setdefault((name, option.help), []).append(game)
    return {
        name: f"{'any game' if name in AMOUNTS else ', '.join(games)}: {text}" for (name, text), games in takers.items()
    }


def game_named(typed: str) -> tuple[str, Blueprint]:
    """A contract kind also names its game."""
    name = typed.lower()
    name = next((kind.rpartition(".")[2] for kind in KINDS if name in (kind, kind.replace(".", "-"))), name)
    if name not in GAMES:
        guess = "".join(f" Did you mean {match}?" for match in get_close_matches(name[:40], GAMES, 1, 0.55))
        raise NotFoundError(f"There is no game {typed[:40]!r}.{guess} The games are {', '.join(GAMES)}.")
    return name, built_in(GAMES[name])


def placed_by(blueprint: Blueprint, texts: Mapping[str, str]) -> tuple[Game, Bet, set[str]]:
    """For a rule with no calculator: runs its placing handler on the fields and getters that the options name.

    The set gathers the names that the rule asks for.
    """
    game = unattached(blueprint)
    assert isinstance(game, Game)
    values, asked = {name: read_field(name, text) for name, text in texts.items() if name not in AMOUNTS}, set(AMOUNTS)

    def given(name: str) -> Any:
        asked.add(name)
        if name in AMOUNTS and name in texts:  # An event's field can be named `stake` too.
            return read_field(name, texts[name])
        return values.get(name, unknown(f"it needs {flag(name)}"))

    def field(name: str, kind: str) -> Any:
        if kind == "address" and name not in values:
            return NATIVE
        value = given(name)
        if isinstance(value, list) and not kind.endswith("]") and kind != "tuple":
            raise InputError(f"{flag(name)} is one {kind or 'value'}, and not a list.")
        return [value] if kind.endswith("]") and isinstance(value, int | bytes) else value

    game._cursor.given, lacking = given, None
    for listener in marked_listeners(game, game._binding):
        if may_make(listener.handler, Bet) or listener.remembers:
            types = {
                name: each["type"] for name, each in zip(listener.event.fields, listener.event.inputs, strict=True)
            }
            names = inspect.signature(listener.handler).parameters
            if listener.remembers and not all(name in values for name in names):
                continue
            try:
                placed = listener.handler(*(field(name, types.get(name, "")) for name in names))
                records = list(placed) if inspect.isgenerator(placed) or isinstance(placed, list | tuple) else [placed]
            except UnknownError as error:
                lacking = lacking or error
                continue
            for bet in records:
                if isinstance(bet, Bet):
                    bet.log, bet.rounds = game.log, 1  # The figures are those of one round.
                    return game, bet, asked
    raise lacking or InputError(f"No handler of {type(game).__name__} returns a Bet for these options.")
