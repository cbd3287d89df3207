"""Roobet's Mines, which is played off-chain and in dollars."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cache
from math import comb, floor
from typing import Any

from verifier.casinos.board import BOARD, TILES
from verifier.rules import (
    NATIVE,
    Amounts,
    Bet,
    Calculator,
    Chances,
    Game,
    InputError,
    InvalidBetError,
    Play,
    Row,
    RowFault,
    Token,
    require_between,
)

HOUSE_EDGE = Fraction(3, 100)
CENT = MIN_BET = Fraction(1, 100)
MAX_WIN = Fraction(20_000)
FINEST_PLACES = 8
"""Digits beyond these are a spreadsheet's floating-point noise, as in 2.9400000000000004."""
_HALF = Fraction(1, 2)


class Mines(Game):
    """There is no fee: the house edge is in the multiplier. The result is whether every tile revealed was safe."""

    unit = 100
    calculator = Calculator("Roobet Mines", BOARD)
    columns = ("mines", "tiles", "stake", "payout")

    def prepare(self, bet: Bet) -> None:
        require_between("mine count", bet.mines, 1, TILES - 1)
        require_between("tile count", bet.tiles, 1, TILES - bet.mines)
        bet.hundredths, bet.prize = _hundredths(bet.mines, bet.tiles)

    def multiplier(self, bet: Bet, result: bool) -> Any:
        return bet.prize if result else 0

    def chances(self, bet: Bet) -> Chances:
        safe_ways = comb(TILES - bet.mines, bet.tiles)
        return [(comb(TILES, bet.tiles) - safe_ways, 0), (safe_ways, bet.prize)]

    def amounts(self, bet: Bet, play: Play) -> Amounts:
        return Amounts(min(play.won, MAX_WIN * bet.stake // bet.dollars) if bet.dollars else play.won)

    def sample(self, options: Mapping[str, Any]) -> Bet:
        """Returns a bet for the calculator. Its `dollars` is the real stake, without which no win is capped."""
        dollars = options.get("stake")
        if dollars is not None and dollars < MIN_BET:
            raise InputError(f"--stake is {_digits(dollars)}. Roobet's least bet is {_dollars(MIN_BET)}.")
        return Bet(0, NATIVE, NATIVE, 10**60, mines=options["mines"], tiles=options["tiles"], dollars=dollars)

    def figures(self, bet: Bet, options: Mapping[str, Any]) -> Mapping[str, Fraction | bool]:
        uncapped = MAX_WIN * self.unit / bet.prize
        figures: dict[str, Fraction | bool] = {"max_uncapped_stake": uncapped // CENT * CENT}
        if bet.dollars:
            figures["is_capped"] = bet.dollars > uncapped
        return figures

    def notes(self, bet: Bet, options: Mapping[str, Any]) -> Sequence[str]:
        figures, cap = self.figures(bet, options), f"${int(MAX_WIN):,}"
        notes = {
            f"The cap of {cap} cuts this win, and the expected value counts that.": figures.get("is_capped"),
            f"Even the least bet would win more than the cap of {cap}.": not figures["max_uncapped_stake"],
            "The multiplier falls exactly on a half. That Roobet rounds it up is assumed.": bet.hundredths % 1 == _HALF,
        }
        return [note for note, applies in notes.items() if applies]

    def check_row(self, row: Row) -> RowFault | None:
        """A payout of 0 is a loss, which may have come before any tile was safe."""
        mines, tiles = row.integer("mines"), row.integer("tiles")
        stake, payout = Fraction(row.number("stake")), Fraction(row.number("payout"))
        bet = Bet(0, NATIVE, NATIVE, 0, mines=mines, tiles=tiles if payout else tiles or 1)
        try:
            self.prepare(bet)
            if stake < MIN_BET:
                raise InvalidBetError(f"a stake of {_dollars(stake)}, below the least of {_dollars(MIN_BET)}")
            if payout < 0:
                raise InvalidBetError(f"a payout of {_dollars(payout)}")
        except InvalidBetError as error:
            return RowFault("invalid_bet", f"Mines settled a bet that has {error}.", payout / CENT)
        return _compare(stake, payout, Fraction(bet.prize, self.unit), bet.hundredths % 1 == _HALF) if payout else None


@cache
def _hundredths(mines: int, tiles: int) -> tuple[Fraction, int]:
    """The multiplier, exact and rounded. Two decimals are published. That a half goes up is assumed."""
    exact = 100 * (1 - HOUSE_EDGE) * comb(TILES, tiles) / comb(TILES - mines, tiles)
    return exact, floor(exact + _HALF)


def _compare(stake: Fraction, paid: Fraction, multiplier: Fraction, is_on_half: bool) -> RowFault | None:
    exact = min(stake * multiplier, MAX_WIN)
    if paid == exact:
        return None
    payout = round(paid, FINEST_PLACES)
    step = next(Fraction(1, 10**n) for n in range(2, FINEST_PLACES + 1) if 10**n % payout.denominator == 0)
    cut, due = _cut_and_rounded(exact, step)
    if payout in (cut, due):
        return None

    lower = multiplier - CENT
    if is_on_half and payout in _cut_and_rounded(min(stake * lower, MAX_WIN), step):
        kind, why = "rounding", f"multiplier {_digits(lower)}, not {_digits(multiplier)}: a half was rounded down"
    else:
        kind = "rounding" if abs(payout - due) <= 2 * CENT else "multiplier"
        why = f"{_dollars(stake)} at multiplier {_digits(multiplier)}{', capped' if stake * multiplier > exact else ''}"
    loss = f"The {'house' if payout > due else 'player'} lost {_dollars(abs(payout - due))}."
    return RowFault(
        kind, f"Mines paid {_dollars(payout)} where {_dollars(due)} was due ({why}). {loss}", paid / CENT, due / CENT
    )


def _cut_and_rounded(amount: Fraction, step: Fraction) -> tuple[Fraction, Fraction]:
    """How a payout comes to whole cents is not published, so both usual ways pass."""
    return amount // step * step, floor(amount / step + _HALF) * step


def _dollars(amount: Fraction) -> str:
    return f"{'-' if amount < 0 else ''}${_digits(abs(amount))}"


def _digits(value: Fraction) -> str:
    whole, _, fraction = Token("", FINEST_PLACES).exact(round(value * 10**FINEST_PLACES)).partition(".")
    return f"{int(whole):,}.{fraction:0<2}"
