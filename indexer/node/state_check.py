"""Catches a node that, asked for an old block's state, gives the latest with no error."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from indexer.node.refusals import Cause, RefusalError

T = TypeVar("T")

_READINGS = ("eth_call", "eth_getBalance")
_MAY_PASS = (Cause.RATE_LIMIT, Cause.TIMEOUT, Cause.UNREACHABLE, Cause.DROPPED)
_ONLY_LATEST = "it gives the latest state whichever block is asked for"


class StateCheck:
    """No casino existed in a chain's first block, so a node that gives today's answer for that block ignores blocks."""

    def __init__(self, call: Callable[[str, Sequence[Any]], str]) -> None:
        self._call = call
        self._ignores_blocks: dict[str, bool] = {}
        """By method, once it is known."""

    def vetted(self, method: str, calls: Sequence[Sequence[Any]], results: list[T], *, may_fail: bool) -> list[T]:
        """From such a node, only a reading of the block that is still its head belongs to that block."""
        if method not in _READINGS or all(block == "latest" for _, block in calls):
            return results
        if method not in self._ignores_blocks:
            subjects = [call[0] for call, result in zip(calls, results, strict=True) if _is_something(result)]
            if subjects and (verdict := self._test(method, subjects[0])) is not None:
                self._ignores_blocks[method] = verdict
        if not self._ignores_blocks.get(method):
            return results
        head = self._call("eth_blockNumber", [])
        kept = [result if call[1] in (head, "latest") else None for call, result in zip(calls, results, strict=True)]
        if not may_fail and None in kept:
            raise RefusalError(Cause.NO_HISTORY, _ONLY_LATEST)
        return kept  # type: ignore[return-value]

    def _test(self, method: str, subject: Any) -> bool | None:
        try:
            first = self._call(method, [subject, "0x0"])
        except RefusalError as refusal:
            if refusal.cause in _MAY_PASS:
                raise
            return False
        if not _is_something(first) or first != self._call(method, [subject, "latest"]):
            return False
        # A wallet may have had its balance from the first block on.
        return method == "eth_call" or self._call("eth_getCode", [subject, "latest"]) != "0x" or None


def _is_something(reply: object) -> bool:
    return isinstance(reply, str) and bool(reply[2:].strip("0"))
