"""Asks a node for evidence that it may keep only for recent blocks, or not at all: traces, balances and receipts."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct, field, msgpack

from indexer.node.client import CANNOT_ANSWER, Node
from indexer.node.refusals import Cause, RefusalError
from indexer.node.wire import WireBlock, WireReceipt, WireTransaction, address_bytes
from verifier.errors import ServiceError
from verifier.evm.addresses import to_hex
from verifier.evm.evidence import REFUSED, TRANSFER, Lookup, Seen, Transfer, pack_transfers
from verifier.evm.logs import Log
from verifier.evm.tokens import NATIVE

Wanted = Sequence[tuple[int, bytes]]
"""Each a block, and a transaction or an address. In order of block."""
_ALONE = 2
"""The newest are asked for alone, to learn whether the node has any."""
_FIRST_RUN, _LONGEST_RUN = 20, 2_000
_UNSUPPORTED_SECONDS = 600
_NEW_BLOCKS, _LATE_RECEIPT_PAUSES = 64, (0.25, 0.5, 1, 2, 4)
"""A receipt that is missing this near the head is asked for again after each of these pauses, in seconds."""
_DOUBTFUL = (Cause.UNKNOWN_BLOCK, Cause.OTHER, Cause.TOO_MANY_BLOCKS, Cause.TOO_MANY_LOGS)
_FOR_TRACES = (Cause.TIMEOUT, Cause.OVERLOADED, Cause.DROPPED)
_MOVE_VALUE = {"CALL", "CREATE", "CREATE2", "SELFDESTRUCT"}


class _Call(Struct, gc=False):
    sender: str = field(name="from")
    type: str = "CALL"
    to: str | None = None
    value: str | None = None
    error: str | None = None
    calls: "list[_Call] | None" = None


class Lookups:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._supported: set[str] = set()
        self._retry_at: dict[str, float] = {}

    def look_up(self, kind: Lookup, wanted: Wanted) -> Sequence[bytes | None]:
        match kind:
            case Lookup.TRACE:
                tracer = {"tracer": "callTracer"}
                return self._recent("debug_traceTransaction", wanted, lambda _, tx: [to_hex(tx), tracer], _Call, _trace)
            case Lookup.BALANCE:
                return self._recent("eth_getBalance", wanted, lambda n, address: [to_hex(address), hex(n)], str, _word)
            case Lookup.LOGS:
                return self._receipts(wanted, _logs)
            case Lookup.CALL:
                return self._recent("eth_getTransactionByHash", wanted, _by_hash, WireTransaction, _call)
        return [self._spending(*each) for each in wanted]

    def transfers(self, wanted: Wanted) -> Sequence[bytes | None]:
        """From receipts."""
        return self._receipts(wanted, _transfers)

    def _receipts(self, wanted: Wanted, read: Callable[[int, Any], bytes | None]) -> list[bytes | None]:
        """A new transaction's may be null for some seconds, and an old one's may be found only through its block."""
        answers: dict[tuple[int, bytes], bytes | None] = {}
        asked = list(wanted)
        for pause in (*_LATE_RECEIPT_PAUSES, None):
            found = self._recent("eth_getTransactionReceipt", asked, _by_hash, WireReceipt, read)
            answers |= zip(asked, found, strict=True)
            asked = [
                each for each in asked if answers[each] is None and each[0] + _NEW_BLOCKS > self._node.highest_block
            ]
            if not asked or pause is None:
                break
            time.sleep(pause)
        for block in sorted({block for (block, _), answer in answers.items() if answer is None}, reverse=True):
            if not (receipts := self._one("eth_getBlockReceipts", [hex(block)], list[WireReceipt])):
                break
            for receipt in receipts:
                with suppress(ValueError, OverflowError):
                    key = block, receipt.logs[0].parse().tx_hash if receipt.logs else b""
                    if key in answers and answers[key] is None:
                        answers[key] = read(block, receipt)
        return [answers[each] for each in wanted]

    def _recent(
        self,
        method: str,
        wanted: Wanted,
        params: Callable[[int, bytes], list[Any]],
        result_type: type[Any],
        read: Callable[[int, Any], bytes | None],
    ) -> list[bytes | None]:
        """Goes back from the newest in growing runs, until the node does not answer the oldest of a run."""
        answers: list[bytes | None] = [None] * len(wanted)
        end, size = len(wanted), _ALONE
        while end > 0 and time.monotonic() >= self._retry_at.get(method, 0):
            start = max(end - size, 0)
            calls = [params(*each) for each in wanted[start:end]]
            if size == _ALONE:
                results = [self._one(method, call, result_type) for call in calls]
            else:
                results = self._many(method, calls, result_type)
                # What failed after the oldest answer was not for want of history.
                oldest = next((place for place, result in enumerate(results) if result is not None), len(calls) - 1)
                for place in range(max(oldest - 1, 0), len(calls)):
                    results[place] = results[place] or self._one(method, calls[place], result_type)
            for place, result in enumerate(results, start):
                with suppress(ValueError, OverflowError):
                    answers[place] = None if result is None else read(wanted[place][0], result)
            if not any(results[:_ALONE]):
                break
            end, size = start, min(max(size * 10, _FIRST_RUN), _LONGEST_RUN)
        return answers

    def _many(self, method: str, calls: list[list[Any]], result_type: type[Any]) -> list[Any]:
        try:
            return list(self._node.try_many(method, calls, result_type))
        except ServiceError:  # One trace that the node cannot finish fails its whole batch.
            return [self._one(method, call, result_type) for call in calls]

    def _one(self, method: str, params: list[Any], result_type: type[Any]) -> Any:
        """Providers refuse traces in any words, and some traces never finish. Neither may stop a sync."""
        if time.monotonic() < self._retry_at.get(method, 0):
            return None
        is_trace = method.startswith("debug_")
        is_untried = is_trace and method not in self._supported
        doubt = [*_DOUBTFUL, *_FOR_TRACES * is_trace, *[Cause.RATE_LIMIT] * is_untried]
        try:
            result = self._node.ask(
                lambda each: each.call(method, params, result_type), pass_on=CANNOT_ANSWER, doubt=doubt
            )
        except RefusalError as refusal:
            if method not in self._supported and refusal.cause not in (Cause.NO_HISTORY, Cause.UNKNOWN_BLOCK):
                self._retry_at[method] = time.monotonic() + _UNSUPPORTED_SECONDS * (
                    is_untried or refusal.cause in CANNOT_ANSWER
                )
            return None
        self._supported.add(method)
        return result

    def _spending(self, block_number: int, address: bytes) -> bytes | None:
        node = self._node
        code = node.code(address, block_number)
        block = node.lookup("eth_getBlockByNumber", [hex(block_number), True], WireBlock) if code == b"" else None
        if not block:
            return b"" if code else None
        value = fees = 0
        for transaction in [each for each in block.transactions if each.sender.lower() == to_hex(address)]:
            if not (receipt := node.lookup("eth_getTransactionReceipt", [transaction.hash], WireReceipt)):
                return None
            value += int(transaction.value, 16)
            fees += int(receipt.gas_used, 16) * int(receipt.effective_gas_price, 16) + int(receipt.l1_fee or "0", 16)
        return value.to_bytes(32) + fees.to_bytes(32)


def _by_hash(_: int, tx_hash: bytes) -> list[Any]:
    return [to_hex(tx_hash)]


def _word(_: int, quantity: str) -> bytes:
    return int(quantity, 16).to_bytes(32)


def _call(_: int, transaction: WireTransaction) -> bytes:
    return address_bytes(transaction.to) + _word(_, transaction.value)


def _trace(_: int, top: _Call) -> bytes:
    return pack_transfers(list(_payments(top)))


def _payments(top: _Call) -> Iterator[Transfer]:
    waiting = [top]
    while waiting:
        call = waiting.pop()
        if call.value and call.type.upper() in _MOVE_VALUE and (value := int(call.value, 16)):
            yield REFUSED if call.error else NATIVE, address_bytes(call.sender), address_bytes(call.to), value
        waiting += reversed(call.calls or []) if not call.error else []


def _own_logs(block_number: int, receipt: WireReceipt) -> list[Log] | None:
    """A receipt with no logs, or from another block, is not this transaction's whole story."""
    logs = [log.parse() for log in receipt.logs]
    return logs if logs and logs[0].block_number == block_number else None


def _logs(block_number: int, receipt: WireReceipt) -> bytes | None:
    logs = _own_logs(block_number, receipt)
    return None if logs is None else msgpack.encode(list(map(Seen.of, logs)))


def _transfers(block_number: int, receipt: WireReceipt) -> bytes | None:
    if (logs := _own_logs(block_number, receipt)) is None:
        return None
    transfers = [log for log in logs if log.topics[:32] == TRANSFER and len(log.topics) == 96 and len(log.data) == 32]
    return pack_transfers([(t.address, t.topics[44:64], t.topics[76:], int.from_bytes(t.data)) for t in transfers])
