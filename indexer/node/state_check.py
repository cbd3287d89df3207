"""Catches a node that, asked for state that it does not have, gives the latest or zero with no error."""

from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import Any, TypeVar

from indexer.node.refusals import Cause, RefusalError

T = TypeVar("T")

_READINGS = ("eth_call", "eth_getBalance")
_MAY_PASS = (Cause.RATE_LIMIT, Cause.TIMEOUT, Cause.UNREACHABLE, Cause.DROPPED)
_INVENTED = "it gives the latest state, or zero, for blocks whose state it lacks"


class _Habit(Enum):
    HONEST = auto()
    GIVES_ZERO = auto()
    GIVES_LATEST = auto()


class StateCheck:
    """No casino existed in a chain's first block, so a node that has an answer for that block has made it up."""

    def __init__(self, call: Callable[[str, Sequence[Any]], str]) -> None:
        self._call = call
        self._habits: dict[str, _Habit] = {}
        """This holds the node's habit for each method, once that is known."""

    def vetted(self, method: str, calls: Sequence[Sequence[Any]], results: list[T], *, may_fail: bool) -> list[T]:
        """Drops the results that this node could have made up, except those of the block that is still its head.

        Without `may_fail`, such a result raises RefusalError.
        """
        if method not in _READINGS or all(block == "latest" for _, block in calls):
            return results
        answered = [(call, result) for call, result in zip(calls, results, strict=True) if result not in (None, "0x")]
        habit = self._habits.get(method, _Habit.HONEST)
        if method not in self._habits and answered:
            habit = self._test(method, max(answered, key=lambda each: _is_nonzero(each[1]))[0][0])
        gives_zero = _Habit.GIVES_ZERO in (habit, *self._habits.values())
        doubtful = [call for call, r in answered if habit is _Habit.GIVES_LATEST or (gives_zero and not _is_nonzero(r))]
        sure = ("latest", self._call("eth_blockNumber", [])) if doubtful else ()
        kept = [None if call in doubtful and call[1] not in sure else r for call, r in zip(calls, results, strict=True)]
        if not may_fail and None in kept:
            raise RefusalError(Cause.NO_HISTORY, _INVENTED)
        return kept  # type: ignore[return-value]

    def _test(self, method: str, subject: Any) -> _Habit:
        is_call, first = method == "eth_call", self._try(method, subject, "0x0")
        if first == "0x" or (not is_call and not _is_nonzero(first)):
            habit, is_sure = _Habit.HONEST, True
        elif (latest := self._try(method, subject, "latest")) == first and _is_nonzero(first):
            # A wallet may have had its balance from the first block on.
            is_sure = is_call or self._try("eth_getCode", subject, "latest") != "0x"
            habit = _Habit.GIVES_LATEST if is_sure else _Habit.HONEST
        elif is_call and not _is_nonzero(first) and self._try("eth_getCode", subject["to"], "0x0") == "0x":
            habit, is_sure = _Habit.GIVES_ZERO, _is_nonzero(latest)
        else:
            habit, is_sure = _Habit.HONEST, True
        if is_sure:
            self._habits[method] = habit
        return habit

    def _try(self, method: str, subject: Any, block: str) -> str:
        try:
            return self._call(method, [subject, block])
        except RefusalError as refusal:
            if refusal.cause in _MAY_PASS:
                raise
            return "0x"


def _is_nonzero(reply: object) -> bool:
    return isinstance(reply, str) and bool(reply[2:].strip("0"))
