"""The reports' values as people read them. These are the templates' filters."""

import re
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal

from markupsafe import Markup

from countroom.reports.shapes import Json, token_of
from indexer.addresses import checksummed

NOTHING = "–"
_OPTIONS = {
    "--partial": "tick “Stop where the data ends”",
    "--from is": "“From” is",
    "--to is": "“To” is",
    " from the Link header of the page before": " from the “Older” link of the page before",
}


def figure(amount: str, row: Json) -> str:
    """Cut short, in the currency of `row`."""
    token = token_of(row)
    is_large = abs(int(amount)) >= 1_000 * 10**token.decimals
    return _signed(token.fixed(int(amount), 2) if is_large else token.short(int(amount)).partition(" ")[0])


def exact(amount: str | None, row: Json) -> str:
    """Every digit, with those past the fourth place set back so that the eye can skip them."""
    if amount is None:
        return NOTHING
    token = token_of(row)
    whole, point, places = _signed(token.fixed(int(amount), token.decimals)).partition(".")
    return Markup('{}{}{}<span class="fine">{}</span>').format(whole, point, places[:4], places[4:])


def plain(amount: str, row: Json) -> str:
    """Every digit but trailing zeros, and the symbol."""
    token = token_of(row)
    return f"{_signed(token.exact(int(amount)))} {token.symbol}"


def percent(ratio: str | None, places: int = 2) -> str:
    return NOTHING if ratio is None else _signed(f"{Decimal(ratio):z,.{places}%}")


def chance(ratio: str) -> str:
    """With three digits, however small it is."""
    return percent(ratio, max(2, -Decimal(ratio).adjusted()))


def grouped(value: str) -> str:
    return f"{Decimal(value):,f}"


def number(value: str | int | None, places: int = 0) -> str:
    return NOTHING if value is None else _signed(f"{Decimal(value):z,.{places}f}")


def moment(iso_time: str | None) -> str:
    if not iso_time:
        return NOTHING
    time = datetime.fromisoformat(iso_time)
    return Markup('<time datetime="{}">{}</time>').format(iso_time, f"{time.day} {time:%b %Y, %H:%M} UTC")


def period_name(period: str) -> str:
    """Of a day, 2026-03-31, or a month, 2026-03."""
    day = datetime.fromisoformat(f"{period}-01"[:10])
    return f"{day:%b %Y}" if len(period) < 10 else f"{day.day} {day:%b}"


def abridged(digits: str) -> str:
    return f"{digits[:8]}…{digits[-4:]}"


def prose(message: str) -> str:
    """A message that was written for a terminal: commands become code, and options become the form's fields."""
    for option, field in _OPTIONS.items():
        message = message.replace(option, field)
    pieces = re.split(r"`([^`]+)`", message)
    return Markup().join(Markup("<code>{}</code>").format(p) if n % 2 else p for n, p in enumerate(pieces))


def _signed(digits: str) -> str:
    return digits.replace("-", "−")


FILTERS: dict[str, Callable[..., str]] = {
    **{f.__name__: f for f in (figure, exact, plain, percent, chance, grouped, number, moment, abridged, prose)},
    "checksummed": checksummed,
    "symbol": lambda row: token_of(row).symbol,
}
