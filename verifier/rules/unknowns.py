"""How a rule says "this cannot be known" and "this is not allowed"."""

import sys
from pathlib import Path
from typing import Any, NoReturn, Self


class InvalidBetError(Exception):
    """A bet's terms or results lie outside the rules. The message completes "The bet has ..."."""


class UnknownError(Exception):
    """A decision rests on something unknown. The message completes "The bet is unverifiable, as ..."."""


class Unknown:
    """Stands for a value that the chain could not give.

    Arithmetic on it gives it back, so a bet that does not need the value is still checked. A decision raises.
    """

    __slots__ = ("why",)

    def __init__(self, why: str) -> None:
        self.why = why

    def __repr__(self) -> str:
        return "unknown"

    def __getattr__(self, name: str) -> Self:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def _spread(self, *_: object, **__: object) -> Self:
        return self

    def _refuse(self, *_: object) -> NoReturn:
        raise UnknownError(self.why)


for _name in "add sub mul floordiv mod pow lshift rshift and or xor".split():
    setattr(Unknown, f"__{_name}__", Unknown._spread)
    setattr(Unknown, f"__r{_name}__", Unknown._spread)
for _name in "neg pos abs invert eq ne lt le gt ge getitem call".split():
    setattr(Unknown, f"__{_name}__", Unknown._spread)
for _name in "bool int index hash len iter contains bytes divmod rdivmod".split():
    setattr(Unknown, f"__{_name}__", Unknown._refuse)


def unknown(why: str) -> Any:
    """Returns an unknown value. `why` completes "The bet is unverifiable, as ..."."""
    return Unknown(why)


def known(value: object) -> bool:
    return type(value) is not Unknown


def todo(what: str) -> Any:
    """Marks a gap in a rule. A bet that needs it is unverifiable, and the reason names this line."""
    caller = sys._getframe(1)
    return Unknown(f"{Path(caller.f_code.co_filename).name}, line {caller.f_lineno} has a gap to fill: {what}")


def require(condition: object, otherwise: str) -> None:
    """Makes the bet an `invalid_bet` unless the condition holds. `otherwise` completes "The bet has ..."."""
    if not condition:
        raise InvalidBetError(otherwise)


def require_between(name: str, value: int, lowest: int, highest: int) -> None:
    if not lowest <= value <= highest:
        raise InvalidBetError(f"{name} {value}, outside {lowest} to {highest}")
