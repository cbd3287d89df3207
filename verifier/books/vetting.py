"""Makes the records that a handler returned safe to book, whatever they hold."""

from collections.abc import Callable, Collection
from functools import cache
from types import GeneratorType
from typing import Any

from verifier.books.checks import Check
from verifier.books.failures import MisfitError, failure_of
from verifier.rules import (
    Account,
    Bet,
    Claim,
    Deposit,
    FeesAccrued,
    FeesPaid,
    Payment,
    Turn,
    Unknown,
    UnknownError,
    Withdrawal,
)
from verifier.rules.rule import Handler

# Each kind of field has a test of its `value` as source code, and the words that say what the test demands.
_KEY = "type(value) is int or is_key(value)", "an integer, bytes or text, or a tuple of those"
_ADDRESS = (
    "type(value) is bytes and len(value) == 20",
    "an address. Take it from an event, or write address(...) or NATIVE",
)
_PARTY = (
    "type(value) is bytes and len(value) == 20 or is_account(value)",
    "an address or an Account, whose name is text and whose holder is an address",
)
_COUNT = "isinstance(value, int) and 0 <= value < HIGHEST", "an integer that is not negative"
_AMOUNT = "isinstance(value, int) and LOWEST < value < HIGHEST", "an integer"
_KINDS = {
    **dict.fromkeys(("key", "group"), _KEY),
    **dict.fromkeys("player currency pool holder payer sender receiver borrower".split(), _ADDRESS),
    **dict.fromkeys("stake rounds charged wagered placed_at".split(), _COUNT),
    **dict.fromkeys("payout amount sent banked assets shares least_change paid_out balance rounding".split(), _AMOUNT),
    "payouts": ("len(value) >= 0 and type(n := sum(value)) is int and LOWEST < n < HIGHEST", "a list of integers"),
    "results": ("len(value) >= 0", "a list"),
    "fees": (
        "type(n := sum(filter(None, value.values()))) is int and LOWEST < n < HIGHEST",
        "a dictionary of integers",
    ),
    "holders": ("all(type(each) is bytes and len(each) == 20 for each in value.values())", "a dictionary of addresses"),
}
_OWN_KINDS: dict[tuple[type, str], tuple[str, str]] = {
    **dict.fromkeys([(Payment, "sender"), (Payment, "receiver"), (Deposit, "payer"), (Withdrawal, "receiver")], _PARTY),
    (Payment, "amount"): _COUNT,
    (Payment, "line"): ("type(value) is str", "text"),
}
"""These take the place of `_KINDS` for one field of one kind of record."""
_SEVERAL = (list, tuple, GeneratorType)
_KEY_PARTS = (int, bytes, str)
_BET_FIELDS = ("key", "player", "currency", "stake", "rounds", "group", "charged", "pool")
_NEEDED: dict[type, tuple[str, ...]] = {
    Bet: _BET_FIELDS[:5],
    Payment: ("sender", "amount", "line"),
    Claim: ("key", "payout"),
    FeesAccrued: ("currency", "fees"),
    FeesPaid: ("currency", "amount"),
}
"""The fields that may not be None, where there are more than the key."""
_DISPENSABLE = {"balance", "borrower", "receiver", "payer", "pool"}
"""The books can do without these, so one that is unknown is taken as left out."""
_TEST = """
    value = record.{name}
    try:
        if not ({test}):
            unfit += ("{name}",)
    except Exception:
        unfit += ("{name}",)
"""


def listed(returned: Any) -> list[Any]:
    """Makes a list of what a rule returned, which may be one record, several, or None."""
    if type(returned) in _SEVERAL:
        return [each for each in returned if each is not None]
    return [] if returned is None else [returned]


def vet(record: Any, handler: Handler) -> Check | None:
    """Sets each field that is unknown or of the wrong kind to None. Returns the first one's flaw, as a check."""
    flaw = None
    for name in _unfit_fields(type(record))(record):  # type: ignore[arg-type]
        flaw = flaw or _flaw(record, name, getattr(record, name), handler)
        setattr(record, name, None)
    if type(record) is Turn and not flaw and not record.terms.keys().isdisjoint(_BET_FIELDS):
        sound = Bet(0, bytes(20), bytes(20), 0)
        vars(sound).update(record.terms)
        return vet(sound, handler)
    return flaw


@cache
def _unfit_fields(kind: type) -> Callable[[Any], Collection[str]]:
    """Compiles a kind of record's tests into one function, since a call for each field would slow a sync by a tenth."""
    names = _BET_FIELDS if kind is Bet else getattr(kind, "__struct_fields__", ("key",))
    source = "def unfit_fields(record):\n    unfit = ()"
    for name in names:
        if wanted := _wanted(kind, name):
            test = wanted[0] if name in _NEEDED.get(kind, ("key",)) else f"value is None or {wanted[0]}"
            source += _TEST.format(name=name, test=test)
    scope: dict[str, Any] = {"is_key": _is_key, "is_account": _is_account, "LOWEST": -(1 << 1024), "HIGHEST": 1 << 1024}
    exec(f"{source}\n    return unfit", scope)
    function: Callable[[Any], Collection[str]] = scope["unfit_fields"]
    return function


def _wanted(kind: type, name: str) -> tuple[str, ...]:
    return _OWN_KINDS.get((kind, name)) or _KINDS.get(name, ())


def _is_account(value: Any) -> bool:
    if type(value) is not Account or type(value.name) is not str:
        return False
    return value.holder is None or (type(value.holder) is bytes and len(value.holder) == 20)


def _is_key(value: Any) -> bool:
    for part in value if isinstance(value, tuple) else (value,):  # noqa: SIM110  # `all` takes twice as long.
        if not isinstance(part, _KEY_PARTS):
            return False
    return True


def _flaw(record: Any, name: str, value: Any, handler: Handler) -> Check | None:
    if type(value) is Account:
        parts: Collection[Any] = [value.holder]
    elif isinstance(value, dict):
        parts = value.values()
    else:
        parts = value if isinstance(value, list | tuple) else [value]
    for part in parts:
        if type(part) is Unknown:
            if name in _DISPENSABLE and type(record) is not Payment:
                return None
            return failure_of(UnknownError(part.why), handler)
    wanted = _wanted(type(record), name)[1]
    problem = f"the {name} of a {type(record).__name__} is a {type(value).__name__}, and must be {wanted}"
    return failure_of(MisfitError(handler, problem), handler)
