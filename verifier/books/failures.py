"""What becomes of a check whose rule raised, or gave a value of the wrong kind."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from verifier.books.checks import Check, failed, unchecked
from verifier.books.faults import Fault, literal, one_line
from verifier.rules import InvalidBetError, Unknown, UnknownError
from verifier.rules.code import rule_frames, where
from verifier.rules.randomness import RiggedError


class MisfitError(Exception):
    """A rule's function gave a value of the wrong kind."""

    def __init__(self, function: Callable[..., Any], problem: str) -> None:
        super().__init__(problem)
        self.where = where(function)


def failure_of(error: BaseException, function: Callable[..., Any]) -> Check:
    """Turns an error from a rule into a check. `function` is blamed if the traceback has no line of the rule."""
    if isinstance(error, UnknownError):
        return unchecked(one_line(str(error)))
    if isinstance(error, InvalidBetError):
        return failed(Fault("invalid_bet", f"settled a bet that has {literal(str(error))}"))
    if isinstance(error, RiggedError):
        return failed(Fault("draw", literal(str(error)), caveat=error.caveat))
    if isinstance(error, TypeError) and Unknown.__name__ in str(error):
        # A library that is handed an unknown value complains of its type.
        return unchecked("a value that its rule needs could not be read")
    if isinstance(error, MisfitError):
        place, problem = error.where, str(error)
    else:
        frames = list(rule_frames(error))
        place = f"{Path(frames[-1][0].f_code.co_filename).name}, line {frames[-1][1]}" if frames else where(function)
        problem = f"{type(error).__name__}: {error}"
    template = literal(f"could not be checked, as its rule failed at {place}: {problem}".rstrip(".: "))
    return unchecked(f"its rule failed at {place}", Fault("rule_error", template))


class LastFailure:
    """Notes the failures of a rule's getter, which would otherwise pass for a node that cannot answer."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.check: Check | None = None
        self._function = function

    def __call__(self, error: BaseException) -> None:
        if not isinstance(error, NotImplementedError) and (check := failure_of(error, self._function)).faults:
            self.check = check


def require_amount(value: object, what: str, function: Callable[..., Any], lowest: int | None = None) -> None:
    if type(value) is Unknown:
        raise UnknownError(value.why)
    if not isinstance(value, int):
        raise MisfitError(function, f"{what} is a {type(value).__name__}, and amounts must be integers")
    if (lowest is not None and value < lowest) or value.bit_length() > 1024:
        raise MisfitError(function, f"{what} is {'negative' if value < 0 else 'out of range'}")
