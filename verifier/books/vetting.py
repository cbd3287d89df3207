"""Makes the records that a handler returned safe to book, whatever they hold."""

from collections.abc import Callable
from typing import Any

from verifier.books.failures import Failure, MisfitError, failure_of, require_address, require_amount
from verifier.rules import Bet, Claim, Refund, Settlement, Turn
from verifier.rules.rule import Handler

NO_KEY = object()


def _key(value: Any, what: str, handler: Handler) -> None:
    for part in value if isinstance(value, tuple) else [value]:
        hash(part)
        if not isinstance(part, int | bytes | str):
            raise MisfitError(handler, f"{what} must be an integer, bytes or text, or a tuple of those")


def _count(value: Any, what: str, handler: Handler) -> None:
    require_amount(value, what, handler, 0)


def _amounts(values: Any, what: str, handler: Handler) -> None:
    for value in values:
        require_amount(value, what, handler)


def _fees(fees: Any, _: str, handler: Handler) -> None:
    for name, fee in dict(fees).items():
        require_amount(0 if fee is None else fee, f"the {name} fee", handler)


def _results(values: Any, *_: object) -> None:
    len(values)


Check = Callable[[Any, str, Handler], None]
_CHECKS: dict[str, tuple[Check, object]] = {
    "key": (_key, NO_KEY),
    "group": (_key, None),
    "player": (require_address, None),
    "currency": (require_address, None),
    "pool": (require_address, None),
    "stake": (_count, 0),
    "rounds": (_count, 1),
    "payout": (require_amount, 0),
    "amount": (require_amount, None),
    "wagered": (_count, None),
    "sent": (require_amount, None),
    "banked": (require_amount, None),
    "placed_at": (_count, None),
    "payouts": (_amounts, None),
    "results": (_results, None),
    "fees": (_fees, None),
}
"""By field: its check, and what stands in for a value that fails it."""
_NEEDED = {Bet: ("key", "player", "currency", "stake", "rounds"), Claim: ("key", "payout")}
_OPTIONAL = {Bet: ("group",), Claim: ("fees",)} | {
    kind: tuple(name for name in kind.__struct_fields__[1:] if name in _CHECKS) for kind in (Settlement, Refund)
}


def vet(record: Any, handler: Handler) -> Failure | None:
    """Replaces each field that is unknown or of the wrong kind, and returns what was first wrong."""
    kind, failure = type(record), None
    names = [
        *_NEEDED.get(kind, ["key"]),
        *(name for name in _OPTIONAL.get(kind, ()) if getattr(record, name) is not None),
    ]
    fields = [(name, getattr(record, name)) for name in names]
    if kind is Turn:
        fields += [(name, value) for name, value in record.terms.items() if name in _NEEDED[Bet]]
    for name, value in fields:
        check, stand_in = _CHECKS[name]
        try:
            check(value, f"the {name} of a {kind.__name__}", handler)
        except Exception as error:
            failure = failure or failure_of(error, handler)
            setattr(record, name, stand_in)
    return failure


def is_plain_bet(bet: Bet) -> bool:
    """The usual case, for which `vet` would take longer than verifying."""
    stake, rounds, player, currency = bet.stake, bet.rounds, bet.player, bet.currency
    return (
        type(stake) is int is type(rounds)
        and type(player) is bytes is type(currency)
        and len(player) == 20 == len(currency)
        and 0 <= stake | rounds < _WORD
        and bet.group is None
        and _is_plain_key(bet.key)
    )


def _is_plain_key(key: Any) -> bool:
    kind = type(key)
    return (
        kind is int
        or kind is bytes
        or (kind is tuple and len(key) == 2 and type(key[0]) is int and type(key[1]) in (int, bytes))
    )


_WORD = 1 << 256
