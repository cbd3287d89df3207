"""The reports' values as people read them. These are the templates' filters."""

import re
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from urllib.parse import quote, urlencode

from markupsafe import Markup

from countroom.pools.wording import whole_price
from countroom.reports.shapes import Json, token_of
from countroom.reports.wording import coverage_notes, notes_at
from verifier.evm.addresses import checksummed

NOTHING = "–"
_SET_APART = re.compile(r"(`[^`]+`|\b0x[0-9a-fA-F]{40}\b)")
_OPTIONS = {
    "--from is": "“From” is",
    "--to is": "“To” is",
    " from the Link header of the page before": " from the “Older” link of the page before",
}


def figure(amount: str | None, row: Json) -> str:
    """Shows an amount to a few digits, in the currency of `row`."""
    if amount is None:
        return NOTHING
    token = token_of(row)
    is_large = abs(int(amount)) >= 1_000 * 10**token.decimals
    return _signed(token.fixed(int(amount), 2) if is_large else token.short(int(amount)).partition(" ")[0])


def exact(amount: str | None, row: Json, places: int | None = None) -> str:
    """Shows every digit, with those past the fourth place set back so that the eye can skip them."""
    if amount is None:
        return NOTHING
    token = token_of(row)
    whole, point, digits = _signed(token.fixed(int(amount), places or token.decimals)).partition(".")
    return Markup('{}{}{}<span class="fine">{}</span>').format(whole, point, digits[:4], digits[4:])


def places_needed(bet: Json) -> int:
    """Returns the fewest decimal places, and at least two, that show all of a bet's amounts exactly."""
    amounts = [*(bet["expected"] or {}).values(), *(bet["actual"] or {}).values()]
    amounts += [each[key] for each in bet["rounds"] for key in ("due", "paid")]
    amounts += [bet["staked"], bet["refunded"], *(each[key] for each in bet["cash"] for key in ("due", "moved"))]
    token = token_of(bet)
    return max([2, *(len(token.exact(int(amount)).partition(".")[2]) for amount in amounts if amount)])


def plain(amount: str, row: Json) -> str:
    """Shows every digit but trailing zeros, and then the symbol."""
    token = token_of(row)
    return f"{_signed(token.exact(int(amount)))} {token.symbol}"


def percent(ratio: str | None, places: int = 2) -> str:
    return NOTHING if ratio is None else _signed(f"{Decimal(ratio):z,.{places}%}")


def part_of(count: int, total: int) -> str:
    """Shows a count as a percentage. It is rounded down, so that only the whole total is 100%."""
    tenths = 1_000 * count // total
    return f"{tenths // 10}%" if tenths % 10 == 0 or 100 <= tenths < 990 else f"{tenths // 10}.{tenths % 10}%"


def chance(ratio: str) -> str:
    """Shows a chance as a percentage with at least three digits, however small it is."""
    return percent(ratio, max(2, -Decimal(ratio).adjusted()))


def times(multiplier: str) -> str:
    return f"{number(multiplier, 4).rstrip('0').rstrip('.')}×"


def number(value: str | int | None, places: int = 0) -> str:
    return NOTHING if value is None else _signed(f"{Decimal(value):z,.{places}f}")


def moment(iso_time: str | None, pattern: str = "%b %Y, %H:%M") -> str:
    if not iso_time:
        return NOTHING
    time = datetime.fromisoformat(iso_time)
    return Markup('<time datetime="{}">{}</time>').format(iso_time, f"{time.day} {time:{pattern}} UTC")


def period_name(period: str) -> str:
    """Names a day such as 2026-03-31 "31 Mar", and a month such as 2026-03 "Mar 2026"."""
    day = datetime.fromisoformat(f"{period}-01"[:10])
    return f"{day:%b %Y}" if len(period) < 10 else f"{day.day} {day:%b}"


def abridged(digits: str) -> str:
    return f"{digits[:8]}…{digits[-4:]}"


def price(share_price: str | None, pool: Json) -> str:
    """Shows the price of a whole share with at least five digits, however small it is."""
    tokens = whole_price(share_price, pool)
    return NOTHING if tokens is None else number(tokens, max(4, 4 - Decimal(tokens).adjusted()))


def shares(amount: str, pool: Json) -> str:
    return figure(amount, {"symbol": "", "decimals": pool["share_decimals"] or 0})


def query_of(parameters: Json) -> str:
    return f"?{urlencode(parameters)}" if parameters else ""


def pool_path(row: Json) -> str:
    return f"/pools/{quote(row['chain'], safe='')}/{row['pool']}/{row['currency']}"


def prose(message: str) -> str:
    """Fits a terminal's message to a page, by setting its commands and addresses apart and renaming its options."""
    for option, field in _OPTIONS.items():
        message = message.replace(option, field)
    pieces = _SET_APART.split(message)
    return Markup().join(_set_apart(piece) if n % 2 else piece for n, piece in enumerate(pieces))


def _set_apart(piece: str) -> str:
    if piece.startswith("`"):
        return Markup("<code>{}</code>").format(piece.strip("`"))
    return Markup('<span class="hash whole-word" title="{}">{}</span>').format(piece, abridged(piece))


def _signed(digits: str) -> str:
    return digits.replace("-", "−")


FILTERS: dict[str, Callable[..., object]] = {
    **{f.__name__: f for f in (figure, exact, plain, percent, chance, times, number, moment, abridged, prose)},
    **{f.__name__: f for f in (places_needed, part_of, price, shares, query_of, pool_path, notes_at, coverage_notes)},
    "checksummed": checksummed,
    "symbol": lambda row: token_of(row).symbol,
}
