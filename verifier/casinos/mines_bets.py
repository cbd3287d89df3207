"""Checks one bet of Roobet's Mines. Amounts are in dollars."""

from collections.abc import Callable
from fractions import Fraction
from functools import cache
from math import floor

from msgspec import Struct

from verifier.books.verdict import TOLERANCE_PER_ROUND
from verifier.casinos import mines as rules
from verifier.evm.tokens import Token
from verifier.odds.chances import InvalidBetError

CENT = Fraction(1, 100)
FINEST_PLACES = 8
"""Digits beyond these are a spreadsheet's floating-point noise, as in 2.9400000000000004."""
_HALF = Fraction(1, 2)

_multiplier: Callable[[int, int], Fraction] = cache(rules.multiplier)


class MinesFault(Struct):
    kind: str
    message: str
    due: Fraction | None = None


def check_bet(mines: int, tiles: int, stake: Fraction, payout: Fraction) -> MinesFault | None:
    """A payout of 0 is a loss, which may have come before any tile was safe."""
    try:
        multiplier = _multiplier(mines, tiles if payout else tiles or 1)
        if stake < rules.MIN_BET:
            raise InvalidBetError(f"a stake of {dollars(stake)}, below the least of {dollars(rules.MIN_BET)}")
        if payout < 0:
            raise InvalidBetError(f"a payout of {dollars(payout)}")
    except InvalidBetError as error:
        return MinesFault("invalid_bet", f"Mines settled a bet that has {error}.")
    exact = min(stake * multiplier, rules.MAX_WIN)
    if payout in (0, exact):
        return None

    payout = round(payout, FINEST_PLACES)
    step = next(Fraction(1, 10**n) for n in range(2, FINEST_PLACES + 1) if 10**n % payout.denominator == 0)
    cut, due = _cut_and_rounded(exact, step)
    if payout in (cut, due):
        return None

    difference = f"Mines paid {dollars(payout)} where {dollars(due)} was due"
    loss = f"The {'house' if payout > due else 'player'} lost {dollars(abs(payout - due))}."
    lower = multiplier - CENT
    if rules.is_on_half(mines, tiles) and payout in _cut_and_rounded(min(stake * lower, rules.MAX_WIN), step):
        why = f"multiplier {_digits(lower)}, not {_digits(multiplier)}: a half was rounded down"
        return MinesFault("rounding", f"{difference} ({why}). {loss}", due)
    kind = "rounding" if abs(payout - due) <= TOLERANCE_PER_ROUND * CENT else "multiplier"
    why = f"{dollars(stake)} at multiplier {_digits(multiplier)}{', capped' if stake * multiplier > exact else ''}"
    return MinesFault(kind, f"{difference} ({why}). {loss}", due)


def _cut_and_rounded(amount: Fraction, step: Fraction) -> tuple[Fraction, Fraction]:
    """How a payout comes to whole cents is not published, so both usual ways pass."""
    return amount // step * step, floor(amount / step + _HALF) * step


def dollars(amount: Fraction) -> str:
    return f"{'-' if amount < 0 else ''}${_digits(abs(amount))}"


def _digits(value: Fraction) -> str:
    whole, _, fraction = Token("", FINEST_PLACES).exact(round(value * 10**FINEST_PLACES)).partition(".")
    return f"{int(whole):,}.{fraction:0<2}"
