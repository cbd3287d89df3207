"""The calculator's games, and the bet that their options describe."""

import inspect
from collections.abc import Iterable, Mapping
from dataclasses import replace
from difflib import get_close_matches
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from countroom.odds.options import AMOUNTS, flag, read_field, read_option
from verifier.casinos import KINDS, TABLE_GAMES
from verifier.errors import InputError, NotFoundError
from verifier.evm.abi import Function
from verifier.rules import NATIVE, Bet, Game, Option, known, unknown
from verifier.rules.blueprint import Blueprint, built_in, marked_listeners, unattached
from verifier.rules.code import RULE_FAILURES

if TYPE_CHECKING:
    from indexer.sync.plan import Plan
    from verifier.books.contract import Contract

GAMES: dict[str, type[Game]] = {
    kind.rpartition(".")[2]: rule for kind, rule in (KINDS | TABLE_GAMES).items() if issubclass(rule, Game)
}


def options_of(rule: type[Game]) -> dict[str, Option]:
    return {**(rule.calculator.options if rule.calculator else {}), **AMOUNTS}


def title_of(rule: type[Game]) -> str:
    return rule.calculator.title if rule.calculator else rule.title or rule.__name__


def help_by_option() -> dict[str, str]:
    """Returns each option's help, which begins with the games that take it."""
    takers: dict[tuple[str, str], list[str]] = {}
    for game, rule in GAMES.items():
        for name, option in options_of(rule).items():
            takers.setdefault((name, option.help), []).append(game)
    return {
        name: f"{'any game' if name in AMOUNTS else ', '.join(games)}: {text}" for (name, text), games in takers.items()
    }


def configured_games(plans: Iterable["Plan"]) -> dict[str, "Contract"]:
    """Returns the configured games by their names in the calculator, which leave out a rule file's folder."""
    games: dict[str, Contract] = {}
    for contract in (contract for plan in plans for contract in plan.contracts if not contract.blueprint.is_pool):
        kind = contract.settings.kind
        games.setdefault(kind.rpartition(".")[2] if kind in KINDS else PurePath(kind).name, contract)
    return games


def game_named(typed: str, plans: Iterable["Plan"] = ()) -> tuple[str, Blueprint]:
    """Finds a game by its name or its contract's kind, or by its title. "dice" is built in, and "Dice" is one's own."""
    name = typed.lower()
    name = next((kind.rpartition(".")[2] for kind in KINDS if name in (kind, kind.replace(".", "-"))), name)
    configured = configured_games(plans)
    is_own_title = name not in configured and any(typed == contract.title for contract in configured.values())
    if name in GAMES and not is_own_title:
        return name, replace(built_in(GAMES[name]), priced_by=configured[name].settings if name in configured else None)
    for own, contract in configured.items():
        if name in (own.lower(), contract.settings.kind.lower(), contract.title.lower()):
            return own, contract.blueprint
    names = list(configured | GAMES)
    guess = "".join(f" Did you mean {match}?" for match in get_close_matches(name[:40], names, 1, 0.55))
    if ".py" in name and not guess:
        guess = " A rule file must be the kind of a contract in countroom.toml, which `countroom new` writes."
    raise NotFoundError(f"There is no game {typed[:40]!r}.{guess} The games are {', '.join(names)}.")


class Example(Struct):
    """A real bet, which stands in for the options that are left out."""

    fields: dict[str, Any] = {}
    replies: dict[bytes, bytes] = {}
    """This holds the getters' replies, by call data."""
    stake: int | None = None
    decimals: int = 18
    stake_field: str = "stake"
    """This names the field that holds the stake, which people give in whole tokens. `with_stake_field` finds it."""


class Terms:
    """Supplies a bet's fields and getters to a rule with no calculator, and records which of them it asks for."""

    def __init__(self, texts: Mapping[str, str], example: Example | None = None) -> None:
        self.texts, self._example = dict(texts), example or Example()
        if "stake" in texts:
            tokens = read_option("stake", AMOUNTS["stake"], self.texts.pop("stake"), {})
            self.texts[self._example.stake_field] = str(int(tokens * 10**self._example.decimals))
        self.fields: dict[str, Any] = {}
        self.getters: dict[str, Any] = {}

    def count_among(self, names: Iterable[str]) -> int:
        return sum(name in self.texts or name in self._example.fields for name in names)

    def _typed(self, name: str) -> Any:
        return read_field(name, self.texts[name]) if name in self.texts else unknown(f"it needs {flag(name)}")

    def given(self, name: str) -> Any:
        is_borrowed = name not in self.texts and name in self._example.fields
        self.fields[name] = None  # It was asked for, even if its text cannot be read.
        self.fields[name] = self._example.fields[name] if is_borrowed else self._typed(name)
        return self.fields[name]

    def field(self, name: str, kind: str) -> Any:
        if kind == "address" and name not in self.texts:
            return self._example.fields.get(name, NATIVE)
        value = self.given(name)
        if isinstance(value, list) and not kind.endswith("]") and kind != "tuple":
            raise InputError(f"{flag(name)} is one {kind or 'value'}, and not a list.")
        return [value] if kind.endswith("]") and isinstance(value, int | bytes) else value

    def call(self, address: bytes, getter: Function, data: bytes, block_number: int, since: int | None = None) -> Any:
        reply = self._example.replies.get(data)
        self.getters[getter.name] = getter.result(reply) if reply else None
        return self.getters[getter.name] if reply and getter.name not in self.texts else self._typed(getter.name)


def with_stake_field(blueprint: Blueprint, options: Mapping[str, str], example: Example) -> Example:
    """Finds the field that holds the stake, by placing the bet without it: the stake then says which one it lacks."""
    others = {name: value for name, value in example.fields.items() if value != example.stake}
    terms = Terms({name: text for name, text in options.items() if name != "stake"}, Example(others, example.replies))
    try:
        stake = placed_by(blueprint, terms)[1].stake
    except RULE_FAILURES:  # The rule decides something by a field that is left out.
        stake = None
    lacking = [name for name, value in terms.fields.items() if not known(value)]
    sources = [name for name in lacking if terms.fields[name] is stake] or lacking[-1:]
    return Example(example.fields, example.replies, example.stake, example.decimals, *sources)


def placed_by(blueprint: Blueprint, terms: Terms) -> tuple[Game, Bet]:
    """Runs the placing handler of a rule with no calculator, on the fields and getters that the options name."""
    game, failure = unattached(blueprint), None
    assert isinstance(game, Game)
    vars(game._context).update(given=terms.given, call=terms.call)
    listeners = list(marked_listeners(game, game._binding))
    # The handler that has most of the options for its fields is the likeliest to place the bet.
    listeners.sort(key=lambda each: (not each.remembers, -terms.count_among(each.event.fields)))
    for listener in listeners:
        fields, names = listener.event.fields, inspect.signature(listener.handler).parameters
        if listener.remembers and not all(name in terms.texts for name in names):
            continue
        types = {name: each["type"] for name, each in zip(fields, listener.event.inputs, strict=True)}
        asked = dict(terms.fields), dict(terms.getters)
        try:
            placed = listener.handler(*(terms.field(name, types.get(name, "")) for name in names))
            records = list(placed) if inspect.isgenerator(placed) or isinstance(placed, list | tuple) else [placed]
        except RULE_FAILURES as error:
            failure = failure or (error, terms.fields, terms.getters)
            records = []
        for bet in records:
            if isinstance(bet, Bet):
                bet.log, bet.rounds = game.log, 1  # The figures are those of one round.
                return game, bet
        if not listener.remembers:  # What a handler that placed no bet asked for is no option of the game.
            terms.fields, terms.getters = asked
    if failure:
        first_error, terms.fields, terms.getters = failure
        raise first_error
    raise InputError(f"No handler of {type(game).__name__} returns a Bet for these options.")
