"""The calculator. Wrong options raise InputError. Figures are decimal strings, per unit staked."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

from msgspec.structs import replace

from countroom.odds.games import Example, Terms, options_of, placed_by, title_of, with_stake_field
from countroom.odds.options import AMOUNTS, Options, as_typed, flag, given_texts, read_option, values_of
from countroom.reports.shapes import Json, decimal
from verifier.books.failures import failure_of, require_amount
from verifier.errors import InputError, suggestion
from verifier.evm.tokens import Token
from verifier.odds.offer import Offer
from verifier.rules import Bet, Game, InvalidBetError
from verifier.rules.blueprint import Blueprint, unattached
from verifier.rules.code import RULE_FAILURES, where

Values = dict[str, Any]
_AMOUNT_SCALE = 10**18


def odds(name: str, blueprint: Blueprint, options: Options) -> Json:
    """Returns one bet's choices and figures, its paytable as `outcomes`, and `notes` for a person to read."""
    example = None
    if not getattr(blueprint.rule, "calculator", None) and not blueprint.is_pool:
        example = with_stake_field(blueprint, given_texts(options), Example())
    return _odds(name, _Calculator(name, blueprint, options, example))


def worked_example(name: str, blueprint: Blueprint, options: Options, example: Example) -> Json:
    """Prices a bet of a game with no calculator, taking the options that are left out from the example.

    Returns the `fields` and `getters` that its rule needs, and either `bet` or `error`.
    """
    example = with_stake_field(blueprint, {}, example)

    def attempt(typed: Options, without: str = "") -> tuple[Terms, Json]:
        fields = {field: value for field, value in example.fields.items() if field != without}
        terms = Terms({})
        try:
            calculator = _Calculator(name, blueprint, typed, replace(example, fields=fields))
            terms = calculator.terms
            return terms, {"bet": _odds(name, calculator), "error": None}
        except InputError as error:
            return terms, {"bet": None, "error": str(error)}

    terms, result = attempt(options)
    sound = {} if result["error"] else options  # A wrong option stops the rule before it has asked for them all.
    whole = attempt(sound)[0]
    fields = {
        field: as_typed(value)
        for field, value in (whole.fields | terms.fields).items()
        if field in terms.texts or attempt(sound, field)[1]["error"]  # A bet's id, say, has no bearing on its odds.
    }
    getters = {getter: as_typed(value) for getter, value in (whole.getters | terms.getters).items()}
    if example.stake_field in fields and example.stake_field not in given_texts(options).keys() - {"stake"}:
        stake = example.fields.get(example.stake_field)
        del fields[example.stake_field]
        fields["stake"] = "" if stake is None else Token("", example.decimals).exact(stake)
    return result | {"fields": fields, "getters": getters}


def odds_of_each(name: str, blueprint: Blueprint, examples: Sequence[Example]) -> list[Json | None]:
    """Returns the odds of each example, with None for one that cannot be priced."""
    found: list[Json | None] = []
    for example in examples:
        try:
            found.append(_odds(name, _Calculator(name, blueprint, {}, example)))
        except InputError:
            found.append(None)
    return found


def _odds(name: str, calculator: "_Calculator") -> Json:
    quote = calculator.quote(calculator.grid(is_table=False)[0])
    gross = quote.offer.mean(lambda prize: prize.gross) or 1
    return {
        "game": name,
        "title": title_of(type(quote.game)),
        **quote.figures(),
        "net_multiplier": decimal(quote.top_payout()),
        "fee": decimal(quote.offer.mean(lambda prize: prize.due.total_fee) / gross),
        "lp_fee": decimal(quote.offer.mean(lambda prize: prize.due.lp_fee) / gross),
        "outcomes": quote.paytable(),
        "notes": list(quote.notes()),
    }


def odds_table(name: str, blueprint: Blueprint, options: Options, part: slice = slice(None)) -> list[Json]:
    """Lists the figures for every value of the choices that are not given.

    If all are given, it lists that bet's paytable.
    """
    calculator = _Calculator(name, blueprint, options)
    grid = calculator.grid(is_table=True)
    if all(name in calculator.texts for name in calculator.choices):
        return calculator.quote(grid[0]).paytable()[part]
    return [calculator.quote(values).figures() for values in grid[part]]


class _Calculator:
    def __init__(self, name: str, blueprint: Blueprint, options: Options, example: Example | None = None) -> None:
        game = unattached(blueprint)
        if not isinstance(game, Game):
            raise InputError(f"{name} is a pool, and has no odds.")
        self._name, self._blueprint, self._game = name, blueprint, game
        self._options, self.texts = options_of(type(game)), given_texts(options)
        self.terms = Terms(self.texts, example)
        self.choices = {name: option for name, option in self._options.items() if option.is_choice}
        for each in self.texts:
            if game.calculator and each not in self._options:
                raise InputError(f"{name} takes no {flag(each[:40])}. It takes {', '.join(map(flag, self._options))}.")

    def _read(self, name: str, chosen: Values) -> Any:
        option = self._options[name]
        if name in self.texts:
            return read_option(name, option, self.texts[name], chosen)
        if option.example:
            raise InputError(f"{self._name} needs {flag(name)}: {option.help}")
        return None

    def grid(self, *, is_table: bool) -> list[Values]:
        grid: list[Values] = [{}]
        for name in self._options:
            if name not in self.choices:
                grid[0][name] = self._read(name, grid[0])
        for name, option in self.choices.items():
            if name in self.texts or not is_table:
                # An earlier choice only ever narrows a later one, and its first value narrows it least.
                value = self._read(name, grid[0])
                grid = [chosen | {name: value} for chosen in grid if value in values_of(option, chosen)]
            else:
                grid = [chosen | {name: value} for chosen in grid for value in values_of(option, chosen)]
        return grid

    def quote(self, values: Values) -> "_Quote":
        game = self._game
        try:
            if game.calculator:
                shown = {
                    n: decimal(Fraction(values[n], o.scale)) if o.scale > 1 else values[n]
                    for n, o in self.choices.items()
                }
                return _Quote(game, values, shown, game.sample(values | {"stake": None}), game.sample(values))
            game, bet = placed_by(self._blueprint, self.terms)
            quote = _Quote(game, values, {}, bet, bet)
        except InputError:
            raise
        except InvalidBetError as error:
            raise InputError(f"This bet has {error}.") from None
        except RULE_FAILURES as error:
            failure = failure_of(error, game.chances)
            why = failure.faults[0].template.format().partition(", as ")[2] if failure.faults else failure.reason
            raise InputError(f"{self._name} cannot be priced, as {why}.") from None
        asked = self.terms.fields | self.terms.getters
        for name in self.texts.keys() - asked - AMOUNTS.keys():
            raise InputError(f"{self._name} takes no {flag(name[:40])}. {suggestion(name, sorted(asked))}")
        return quote


def _require_priceable(game: Game, offer: Offer) -> None:
    if offer.stake <= 0:
        raise InputError("This bet's stake is not above 0.")
    if not offer.ways or any(prize.ways < 0 for prize in offer.table):
        raise InputError(
            f"These terms may be out of range: by {where(game.chances)}, this bet's chances have no ways, or a "
            "negative number of them."
        )
    for prize in offer.table:
        for name, amount in prize.due.by_name().items():
            require_amount(amount, f"the {name}", game.amounts)
        if prize.due.payout < 0:
            raise InputError("The fees add up to more than the whole payout.")


class _Quote:
    """Prices one bet. `offer` ignores the stake's size, and `_paid` does not, which matters where a game caps wins."""

    def __init__(self, game: Game, values: Values, shown: Json, bet: Bet, staked: Bet) -> None:
        self.game, self._values, self._shown = game, values, shown
        self.offer = Offer(game, bet)
        self._paid = Offer(game, staked) if values["stake"] else self.offer
        self._bet = staked if values["stake"] else bet
        _require_priceable(game, self.offer)

    def top_payout(self) -> Fraction:
        """Returns the highest payout for each unit staked, after fees and caps."""
        return Fraction(max(prize.due.payout for prize in self._paid.table if prize.ways), self._paid.stake)

    def figures(self) -> Json:
        prizes, paid, kelly = self.offer.prizes(), self._paid, self.offer.kelly_fraction()
        highest, has_one_prize = max(prizes, default=Fraction(0)), len(prizes) == 1
        figures = self._shown | {
            "win_probability": decimal(prizes[highest]) if has_one_prize else None,
            "multiplier": decimal(highest) if has_one_prize else None,
            "max_multiplier": decimal(highest),
            "expected_value": decimal(paid.expected_value()),
            "standard_deviation": decimal(paid.standard_deviation()),
            "kelly_fraction": decimal(kelly),
        }
        if bankroll := self._values["bankroll"]:
            figures["max_stake"] = decimal(Fraction(int(bankroll * _AMOUNT_SCALE * kelly), _AMOUNT_SCALE))
        if stake := self._values["stake"]:
            figures["max_payout"] = decimal(stake * self.top_payout())
            figures["expected_profit"] = decimal(stake * paid.expected_value())
        own = self.game.figures(self._bet, self._values)
        return figures | {name: value if isinstance(value, bool) else decimal(value) for name, value in own.items()}

    def paytable(self) -> list[Json]:
        """Returns a row for each of the rule's chances, which `outcome` numbers from 0."""
        paid = self._paid
        return [
            {
                "outcome": number,
                "probability": decimal(Fraction(prize.ways, paid.ways)),
                "multiplier": decimal(Fraction(prize.gross, paid.stake)),
                "net_multiplier": decimal(Fraction(prize.due.payout, paid.stake)),
            }
            for number, prize in enumerate(paid.table)
        ]

    def notes(self) -> Iterator[str]:
        yield from self.game.notes(self._bet, self._values)
        if not self.offer.kelly_fraction():
            yield "The pool has no edge on this bet, so no stake is worth taking."
        elif all(prize.due.outflow <= self.offer.stake for prize in self.offer.table if prize.ways):
            yield "The pool cannot lose on this bet, so it could take any stake. Its Kelly fraction is given as 1."
