"""What becomes of a bet whose rule raised, or gave something that is no amount."""

import ast
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, get_args

from msgspec import Struct

from verifier.books.verdict import Fault, invalid_bet, literal
from verifier.rules import Bet, InvalidBetError, Outcome, Turn, Unknown, known, unknown
from verifier.rules.code import rule_frames, syntax_of, where
from verifier.rules.randomness import RiggedError
from verifier.rules.records import Record
from verifier.rules.unknowns import UnknownError

RECORDS: tuple[type, ...] = get_args(Record)


class Failure(Struct):
    reason: str | None
    """Why the bet is unverifiable, unless it is plainly wrong."""
    fault: Fault | None = None


class MisfitError(Exception):
    """A rule's function gave a value of the wrong kind."""

    def __init__(self, function: Callable[..., Any], problem: str) -> None:
        super().__init__(problem)
        self.where = where(function)


def failure_of(error: Exception, function: Callable[..., Any]) -> Failure:
    """`function` is blamed where the error names no line of the rule."""
    if isinstance(error, UnknownError):
        return Failure(literal(str(error)).format())
    if isinstance(error, InvalidBetError):
        return Failure(None, invalid_bet(error))
    if isinstance(error, RiggedError):
        return Failure(None, Fault("draw", literal(str(error))))
    frames = list(rule_frames(error))
    # A library that is handed an unknown value complains of its type.
    held = [value for frame, _ in frames[-1:] for value in frame.f_locals.values() if not known(value)]
    if held and isinstance(error, TypeError):
        return Failure(held[0].why)
    if isinstance(error, MisfitError):
        place, problem = error.where, str(error)
    else:
        place = f"{Path(frames[-1][0].f_code.co_filename).name}, line {frames[-1][1]}" if frames else where(function)
        problem = f"{type(error).__name__}: {error}"
    template = literal(f"could not be checked, as its rule failed at {place}: {problem}".rstrip(".: "))
    return Failure(f"its rule failed at {place}", Fault("rule_error", template))


def require_amount(value: object, what: str, function: Callable[..., Any], lowest: int | None = None) -> None:
    if type(value) is Unknown:
        raise UnknownError(value.why)
    if not isinstance(value, int):
        raise MisfitError(function, f"{what} is a {type(value).__name__}, and amounts must be integers")
    if (lowest is not None and value < lowest) or value.bit_length() > 1024:
        raise MisfitError(function, f"{what} is {'negative' if value < 0 else 'out of range'}")


def require_address(value: object, what: str, function: Callable[..., Any]) -> None:
    if type(value) is Unknown:
        raise UnknownError(value.why)
    if type(value) is not bytes or len(value) != 20:
        raise MisfitError(function, f"{what} is not an address. Take it from an event, or write address(...) or NATIVE")


def may_make(handler: Callable[..., Any], kind: type) -> bool:
    """False if its own code makes other records, and none of this kind."""
    names = {callee.co_names[-1] for callee, *_ in _calls(handler.__code__)}
    return kind.__name__ in names or not names


def salvage(error: Exception) -> list[Any]:
    """The records that a handler was about to return, with what can still be worked out of them.

    They say which bet it was, so that this one is unverifiable, and is not later taken for an orphan or for stuck.
    """
    for frame, line in rule_frames(error):
        found = list(_records_in(frame))
        # One in a branch that the handler had not entered might never have been made.
        certain = [record for record, branches in found if all(line in branch for branch in branches)]
        is_closing = [type(record) not in (Bet, Turn, Outcome) for record, _ in found]
        if records := [record for record, _ in found] if all(is_closing) else certain:
            opening = [each for each in records if type(each) is Bet][:1]
            closing = [each for each in records if type(each) not in (Bet, Turn, Outcome)]
            closing.sort(key=lambda each: not known(each.key))
            return opening + closing[:1] or records[:1]
    return []


def _records_in(frame: FrameType) -> Iterator[tuple[Any, list[range]]]:
    """Each with the lines of the branches that it lies in."""
    scope = frame.f_globals | frame.f_locals

    def value(code: CodeType) -> Any:
        try:
            return eval(code, scope)
        except Exception:
            return unknown("its rule failed")

    for callee, arguments, keywords, branches in _calls(frame.f_code):
        if isinstance(kind := value(callee), type) and kind in RECORDS:
            try:
                yield kind(*map(value, arguments), **{name: value(code) for name, code in keywords.items()}), branches
            except TypeError:
                key = value(arguments[0]) if arguments else unknown("its rule failed")
                yield kind(key, *[unknown("its rule failed")] * _FURTHER_ARGUMENTS.get(kind.__name__, 0)), branches


_FURTHER_ARGUMENTS = {"Bet": 3, "Outcome": 1, "Claim": 1}


@cache
def _calls(function: CodeType) -> list[tuple[CodeType, list[CodeType], dict[str, CodeType], list[range]]]:
    def compiled(node: ast.expr) -> CodeType:
        return compile(ast.Expression(node), "", "eval")

    names, tree = {kind.__name__ for kind in RECORDS}, syntax_of(function)
    bodies = [body for node in ast.walk(tree) if isinstance(node, ast.If) for body in (node.body, node.orelse) if body]
    branches = [range(body[0].lineno, (body[-1].end_lineno or 0) + 1) for body in bodies]
    return [
        (
            compiled(node.func),
            [compiled(each) for each in node.args if not isinstance(each, ast.Starred)],
            {each.arg: compiled(each.value) for each in node.keywords if each.arg},
            [branch for branch in branches if node.lineno in branch],
        )
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in names
    ]
