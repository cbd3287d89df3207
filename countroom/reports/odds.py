"""The calculator. `GAMES` lists the games and their options, and `HELP` describes each option.

Wrong options raise InputError, and an unknown game NotFoundError. Figures are decimal strings, per unit staked.
"""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from countroom.reports.odds_games import GAMES, Values, game_name
from countroom.reports.odds_options import HELP, Given, Options, flag
from countroom.reports.shapes import Json, decimal
from verifier.casinos import mines
from verifier.errors import InputError
from verifier.odds.chances import BPS
from verifier.odds.kelly import max_stake
from verifier.odds.offer import Offer

__all__ = ["GAMES", "HELP", "Options", "odds", "odds_table"]

Choices = dict[str, Any]
_AMOUNT_SCALE = 10**18


def odds(game: str, options: Options) -> Json:
    """One bet's choices and figures, its paytable as `outcomes`, and `notes` for a person to read."""
    given = _given(game, options)
    chosen: Choices = {}
    for name, axis in GAMES[given.game].choices.items():
        chosen[name] = _choice(given, name, axis(chosen, given))
    offer = _offer(given, chosen)
    figures = _figures(given, chosen, offer)
    return {
        "game": given.game,
        "title": GAMES[given.game].title,
        **figures,
        "fee": decimal(Fraction(offer.fee_bps, BPS)),
        "lp_fee": decimal(Fraction(offer.lp_fee_bps, BPS)),
        "outcomes": _paytable(given, offer),
        "notes": list(_notes(given, chosen, offer, figures)),
    }


def odds_table(game: str, options: Options, part: slice = slice(None)) -> list[Json]:
    """The figures for every value of the choices that are not given or, if all are given, that bet's paytable.

    So ("roobet-mines", {}) gives the 300 cells, and ("laserblast", {"risk": "low", "rows": 8}) the 9 slots.
    """
    given = _given(game, options)
    if all(name in given.names for name in GAMES[given.game].choices):
        outcomes: list[Json] = odds(game, options)["outcomes"]
        return outcomes[part]
    return [_figures(given, chosen, _offer(given, chosen)) for chosen in _grid(given)[part]]


def _given(game: str, options: Options) -> Given:
    given = Given(game_name(game), options)
    known = GAMES[given.game].options
    for name in given.names:
        if name not in known:
            raise InputError(f"{given.game} takes no {flag(name[:40])}. It takes {', '.join(map(flag, known))}.")
    return given


def _choice(given: Given, name: str, values: Values) -> int | str:
    if isinstance(values, tuple):
        return given.word(name, values)
    return (given.percent_bps if name == "chance" else given.integer)(name, values[0], values[-1])


def _grid(given: Given) -> list[Choices]:
    grid: list[Choices] = [{}]
    for name, axis in GAMES[given.game].choices.items():
        if name in given.names:
            # An earlier choice only ever narrows a later one, and its first value narrows it least.
            value = _choice(given, name, axis(grid[0], given))
            grid = [chosen | {name: value} for chosen in grid if value in axis(chosen, given)]
        else:
            grid = [chosen | {name: value} for chosen in grid for value in axis(chosen, given)]
    return grid


def _offer(given: Given, chosen: Choices) -> Offer:
    offer = GAMES[given.game].offer(given, *chosen.values())
    if offer.fee_bps > BPS:
        raise InputError(f"The fees add up to {offer.fee_bps} basis points, which is more than the whole payout.")
    return offer


def _as_paid(given: Given, offer: Offer) -> Offer:
    """Only Roobet's odds depend on the stake."""
    stake = given.amount("stake")
    if stake is None or given.game != "roobet-mines":
        return offer
    if stake < mines.MIN_BET:
        raise InputError(f"--stake is {decimal(stake)}. Roobet's least bet is ${decimal(mines.MIN_BET)}.")
    return offer.capped(mines.MAX_WIN / stake)


def _figures(given: Given, chosen: Choices, offer: Offer) -> Json:
    prizes, paid, kelly = offer.prizes(), _as_paid(given, offer), offer.kelly_fraction()
    highest, has_one_prize = max(prizes, default=Fraction(0)), len(prizes) == 1
    figures = {name: decimal(Fraction(value, 100)) if name == "chance" else value for name, value in chosen.items()}
    figures |= {
        "win_probability": decimal(prizes[highest]) if has_one_prize else None,
        "multiplier": decimal(highest) if has_one_prize else None,
        "max_multiplier": decimal(highest),
        "expected_value": decimal(paid.expected_value()),
        "standard_deviation": decimal(paid.standard_deviation()),
        "kelly_fraction": decimal(kelly),
    }
    if bankroll := given.amount("bankroll"):
        figures["max_stake"] = decimal(Fraction(max_stake(int(bankroll * _AMOUNT_SCALE), kelly), _AMOUNT_SCALE))
    if stake := given.amount("stake"):
        figures["max_payout"] = decimal(stake * paid.net(max(paid.prizes(), default=Fraction(0))))
        figures["expected_profit"] = decimal(stake * paid.expected_value())
    if given.game == "roobet-mines":
        figures["max_uncapped_stake"] = decimal(mines.MAX_WIN / highest // mines.MIN_BET * mines.MIN_BET)
        if stake:
            figures["is_capped"] = stake * highest > mines.MAX_WIN
    return figures


def _paytable(given: Given, offer: Offer) -> list[Json]:
    """`outcome` is the slot, the segment or the number of matches; or else 0 for a loss and 1 for a win."""
    paid = _as_paid(given, offer)
    outcomes = zip(offer.chances.distribution(), paid.chances.distribution(), strict=True)
    return [
        {
            "outcome": number,
            "probability": decimal(probability),
            "multiplier": decimal(multiplier),
            "net_multiplier": decimal(paid.net(capped)),
        }
        for number, ((multiplier, probability), (capped, _)) in enumerate(outcomes)
    ]


def _notes(given: Given, chosen: Choices, offer: Offer, figures: Json) -> Iterator[str]:
    if given.game == "roobet-mines":
        if figures.get("is_capped"):
            yield f"The cap of ${int(mines.MAX_WIN):,} cuts this win, and the expected value counts that."
        if figures["max_uncapped_stake"] == "0":
            yield f"Even the least bet would win more than the cap of ${int(mines.MAX_WIN):,}."
        if mines.is_on_half(*chosen.values()):
            yield "The multiplier falls exactly on a half. That Roobet rounds it up is assumed."
    if "lp_share_bps" in GAMES[given.game].settings and "lp_share_bps" not in given.names:
        yield "The Kelly fraction supposes that the bankroll keeps the whole house edge. --lp-share-bps sets its share."
    if figures["kelly_fraction"] == "0":
        yield "The pool has no edge on this bet, so no stake is worth taking."
    elif max(offer.prizes(), default=0) * (BPS - offer.lp_fee_bps) <= BPS:
        yield "The pool cannot lose on this bet, so it could take any stake. Its Kelly fraction is given as 1."
