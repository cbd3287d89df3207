"""Numbers as spreadsheets write them."""

import re
from collections.abc import Callable
from decimal import Decimal

MAX_LENGTH = 100

_CURRENCY = r"(?:US\$|USD|EUR|GBP|[$€£¥])"
_WRITTEN = re.compile(
    rf"(?P<sign>[-+]?)\s*(?:{_CURRENCY}\s*)?(?P<inner_sign>-?)(?P<digits>[\d.,](?:[\d.,'’ ]*[\d.,])?)"
    rf"(?P<exponent>e[-+]?\d\d?)?\s*(?:{_CURRENCY}|[x×])?",
    re.ASCII | re.IGNORECASE,
)
_BY_MARK = {
    mark: re.compile(rf"(?=.*\d)(\d*|[1-9]\d{{0,2}}([{other}'’ ])(?:\d{{2,3}}\2)*\d{{3}})(?:[{mark}](\d*))?")
    for mark, other in (".,", ",.")
}
_PLAIN = re.compile(r"[0-9]{1,40}(\.[0-9]{1,2})?")
_TYPOGRAPHY = str.maketrans("\u2212\u00a0\u202f\u2009", "-   ")


def readings(text: str) -> dict[str, Decimal]:
    """Returns the text's value under each decimal mark, "." or ",", that makes it a number."""
    text = text.translate(_TYPOGRAPHY).removeprefix("'")
    if text.startswith("(") and text.endswith(")"):  # An accountant's minus.
        text = "-" + text[1:-1]
    written = _WRITTEN.fullmatch(text) if len(text) <= MAX_LENGTH else None
    if written is None or (written["sign"] and written["inner_sign"]):
        return {}
    sign, exponent, values = written["sign"] or written["inner_sign"], written["exponent"] or "", {}
    for mark, form in _BY_MARK.items():
        if (parts := form.fullmatch(written["digits"])) and not (exponent and parts[2]):
            whole = parts[1].replace(parts[2] or " ", "")
            values[mark] = Decimal(f"{sign}0{whole}.{parts[3] or ''}{exponent}")
    return values


def parse_number(text: str, decimal_mark: Callable[[], str | None]) -> Decimal:
    """Reads a number, or raises a ValueError that says what the text is instead.

    `decimal_mark` is called only for an ambiguous number, such as 1,234.
    """
    if _PLAIN.fullmatch(text):
        return Decimal(text)
    values = readings(text)
    if not values:
        raise ValueError("not a number")
    if len(set(values.values())) == 1:
        return values.popitem()[1]
    if mark := decimal_mark():
        return values[mark]
    small, large = sorted(values.values(), key=abs)
    raise ValueError(f"ambiguous. Write {large} or {small}0, whichever is meant")
