"""Makes the records that a handler returned safe to book, whatever they hold."""

from collections.abc import Callable
from typing import Any

from verifier.books.checks import Check
from verifier.books.failures import MisfitError, failure_of
from verifier.rules import Bet, Claim, FeesAccrued, FeesPaid, Turn, Unknown, UnknownError
from verifier.rules.rule import Handler

_LIMIT = 1 << 1024


def _is_key(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(isinstance(part, int | bytes | str) for part in value)
    return isinstance(value, int | bytes | str)


def _is_address(value: Any) -> bool:
    return type(value) is bytes and len(value) == 20


def _is_count(value: Any) -> bool:
    return isinstance(value, int) and 0 <= value < _LIMIT


def _is_amount(value: Any) -> bool:
    return isinstance(value, int) and -_LIMIT < value < _LIMIT


def _are_amounts(values: Any) -> bool:
    return len(values) >= 0 and _is_amount(sum(values))


def _are_fees(fees: Any) -> bool:
    return _is_amount(sum(filter(None, fees.values())))


def _are_addresses(by_name: Any) -> bool:
    return all(map(_is_address, by_name.values()))


_Kind = tuple[Callable[[Any], bool], str]
"""A test of a value, and what that asks for."""
_KEY: _Kind = _is_key, "an integer, bytes or text, or a tuple of those"
_ADDRESS: _Kind = _is_address, "an address. Take it from an event, or write address(...) or NATIVE"
_COUNT: _Kind = _is_count, "an integer that is not negative"
_AMOUNT: _Kind = _is_amount, "an integer"
_KINDS: dict[str, _Kind] = {
    **dict.fromkeys(("key", "group"), _KEY),
    **dict.fromkeys("player currency pool holder payer sender receiver borrower".split(), _ADDRESS),
    **dict.fromkeys("stake rounds charged wagered placed_at".split(), _COUNT),
    **dict.fromkeys("payout amount sent banked assets shares least_change paid_out balance rounding".split(), _AMOUNT),
    "payouts": (_are_amounts, "a list of integers"),
    "results": (lambda values: len(values) >= 0, "a list"),
    "fees": (_are_fees, "a dictionary of integers"),
    "holders": (_are_addresses, "a dictionary of addresses"),
}
_BET_FIELDS = ("key", "player", "currency", "stake", "rounds", "group", "charged", "pool")
_NEEDED: dict[type, tuple[str, ...]] = {
    Bet: _BET_FIELDS[:5],
    Claim: ("key", "payout"),
    FeesAccrued: ("currency", "fees"),
    FeesPaid: ("currency", "amount"),
}
"""The fields that may not be None, where there are more than the key."""
_DISPENSABLE = {"balance", "borrower", "receiver", "payer", "pool"}
"""The books can do without these, so one that is unknown is taken as left out."""


class _Fields(dict[type, list[tuple[str, Callable[[Any], bool], bool]]]):
    """For each kind of record: its fields' names and tests, and whether each is needed."""

    def __missing__(self, kind: type) -> list[tuple[str, Callable[[Any], bool], bool]]:
        names = _BET_FIELDS if kind is Bet else getattr(kind, "__struct_fields__", ("key",))
        needed = _NEEDED.get(kind, ("key",))
        self[kind] = [(name, _KINDS[name][0], name in needed) for name in names if name in _KINDS]
        return self[kind]


_FIELDS = _Fields()


def vet(record: Any, handler: Handler) -> Check | None:
    """Sets each field that is unknown or of the wrong kind to None. Returns what the first such means for its bet."""
    flaw = None
    for name, is_sound, is_needed in _FIELDS[type(record)]:
        value = getattr(record, name)
        if value is None and not is_needed:
            continue
        try:
            is_fit = is_sound(value)
        except Exception:
            is_fit = False
        if not is_fit:
            setattr(record, name, None)
            flaw = flaw or _flaw(record, name, value, handler)
    if type(record) is Turn and not flaw:
        return _vet_terms(record, handler)
    return flaw


def _vet_terms(turn: Turn, handler: Handler) -> Check | None:
    for name in _BET_FIELDS:
        if name in turn.terms and not _KINDS[name][0](value := turn.terms[name]):
            return _flaw(turn, name, value, handler)
    return None


def _flaw(record: Any, name: str, value: Any, handler: Handler) -> Check | None:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
    for part in parts:
        if type(part) is Unknown:
            return None if name in _DISPENSABLE else failure_of(UnknownError(part.why), handler)
    problem = f"the {name} of a {type(record).__name__} is a {type(value).__name__}, and must be {_KINDS[name][1]}"
    return failure_of(MisfitError(handler, problem), handler)
