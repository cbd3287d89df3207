"""The calculator's options, read from what a person typed into a command line, a URL or a form."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from countroom.reports.shapes import decimal
from verifier.errors import InputError
from verifier.evm.addresses import to_hex
from verifier.rules import Option
from verifier.rules.offline import Values

Options = Mapping[str, object]
"""Options are given by name, as text or numbers. None and "" stand for an option that is not given."""

MAX_LIST = 256
AMOUNTS = {
    "bankroll": Option("Bankroll", "the pool's assets, in any unit: gives the largest stake.", ()),
    "stake": Option("Stake", "one round's stake: gives its payout, after any cap.", ()),
}
"""These go with every game."""
_NUMBER = re.compile(r"[0-9]{1,40}(\.[0-9]{0,18})?|\.[0-9]{1,18}")
_AMOUNT = re.compile(rf"{_NUMBER.pattern}|[0-9]{{1,9}}(\.[0-9]{{1,9}})?e[1-3]?[0-9]")


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def given_texts(options: Options) -> dict[str, str]:
    return {name: text for name, value in options.items() if value is not None and (text := str(value).strip())}


def values_of(option: Option, chosen: Mapping[str, Any]) -> Values:
    return option.values(chosen) if callable(option.values) else option.values


def read_option(name: str, option: Option, text: str, chosen: Mapping[str, Any]) -> Any:
    if name in AMOUNTS:
        if not _AMOUNT.fullmatch(text) or not Fraction(text):
            raise _wrong(name, text, "an amount above 0, written like 1250.50")
        return Fraction(text)
    values = values_of(option, chosen)
    if isinstance(values, tuple):
        if text.lower() not in values:
            raise _wrong(name, text.lower(), f"one of {', '.join(values)}")
        return text.lower()
    if not option.is_list:
        return _scaled(name, text.removesuffix("%") if "%" in option.label else text, option.scale, values)
    texts = re.split(r"\s*[,;]\s*|\s+", text)
    if len(texts) > MAX_LIST:
        raise InputError(f"{flag(name)} has {len(texts)} values, and may have at most {MAX_LIST}.")
    return [_scaled(name, each, option.scale, values) for each in texts]


def read_field(name: str, text: str) -> Any:
    """Reads an event's field or a getter's value: an integer, hexadecimal bytes, or a list of those."""
    if "," in text:
        return [read_field(name, each.strip()) for each in text.strip("[]").split(",") if each.strip()][:MAX_LIST]
    if re.fullmatch(r"0x([0-9a-fA-F]{40}|[0-9a-fA-F]{64})", text):
        return bytes.fromhex(text[2:])
    text = {"true": "1", "false": "0"}.get(text.lower(), text)
    if re.fullmatch(r"-?\d{1,78}(\.\d{1,78})?(e\d\d?)?", text) and Fraction(text).denominator == 1:
        return int(Fraction(text))
    raise _wrong(name, text, "a whole number such as 6 or 2e16, true or false, an address, or a list with commas")


def as_typed(value: Any) -> str:
    """Returns the text that `read_field` would read as this value, or "" if the value is not known."""
    if isinstance(value, list | tuple):
        return ", ".join(map(as_typed, value))
    if isinstance(value, bytes):
        return to_hex(value)
    return str(value).lower() if isinstance(value, int) else ""


def _scaled(name: str, text: str, scale: int, values: range) -> int:
    if _NUMBER.fullmatch(text) and (value := Fraction(text) * scale).denominator == 1 and int(value) in values:
        return int(value)
    low, high, step = (decimal(Fraction(number, scale)) for number in (values.start, values.stop - 1, 1))
    wanted = f"a whole number from {low} to {high}" if scale == 1 else f"from {low} to {high}, in steps of {step}"
    raise _wrong(name, text, wanted)


def _wrong(name: str, text: str, wanted: str) -> InputError:
    return InputError(f"{flag(name)} is {text[:40]!r}. It must be {wanted}.")
