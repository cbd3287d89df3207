"""The table of questions: for each kind, the request that asks it, and how its answer is read from the reply."""

from binascii import a2b_hex
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct, field, msgpack

from indexer.node import flat_traces
from indexer.node.wire import WireHeader, WireReceipt, WireTransaction, address_bytes
from verifier.evm.abi import function
from verifier.evm.addresses import to_hex
from verifier.evm.evidence import (
    REFUSED,
    Frame,
    Kind,
    Question,
    Seen,
    Transfer,
    is_plain_transfer,
    pack_transfers,
    transfer_in,
)
from verifier.evm.logs import Log
from verifier.evm.tokens import NATIVE

_WRAPPED, _UNWRAPPED = (function(f"{name}(address,uint256)").topic for name in ("Deposit", "Withdrawal"))
_MOVE_VALUE = {"CALL", "CREATE", "CREATE2", "SELFDESTRUCT"}


class Request(Struct):
    method: str
    params: Callable[[bytes, str], list[Any]]
    """This builds the parameters from the question's subject and its block's tag."""
    result_type: type[Any]
    read: Callable[[Question, Any], bytes | None]
    """This makes the answer from the question and the reply."""

    def answer(self, question: Question, result: object) -> bytes | None:
        with suppress(ValueError, OverflowError):
            return None if result is None else self.read(question, result)
        return None


class _Call(Struct, gc=False):
    sender: str = field(name="from")
    type: str = "CALL"
    to: str | None = None
    value: str | None = None
    input: str = "0x"
    error: str | None = None
    revert_reason: str | None = field(name="revertReason", default=None)
    calls: "list[_Call] | None" = None
    logs: "list[_TracedLog] | None" = None

    @property
    def has_failed(self) -> bool:
        """On zkSync Era a call that reverted has a reason, and no error."""
        return bool(self.error) or self.revert_reason is not None


class _TracedLog(Struct, gc=False):
    address: str
    position: str | int | None = None
    """This counts the calls of its frame that came before it."""


def _of_getter(subject: bytes, block: str) -> list[Any]:
    return [{"to": to_hex(subject[:20]), "data": to_hex(subject[20:])}, block]


def _of_address(address: bytes, block: str) -> list[Any]:
    return [to_hex(address), block]


def _of_block(_: bytes, block: str) -> list[Any]:
    return [block, False]


def _of_transaction(tx_hash: bytes, _: str) -> list[Any]:
    return [to_hex(tx_hash)]


def _of_trace(tx_hash: bytes, _: str) -> list[Any]:
    return [to_hex(tx_hash), {"tracer": "callTracer"}]


def _of_calls(subject: bytes, _: str) -> list[Any]:
    return [to_hex(subject[:32]), {"tracer": "callTracer", "tracerConfig": {"withLog": True}}]


def _word(quantity: str) -> bytes:
    return int(quantity, 16).to_bytes(32)


def _value(_: Question, transaction: WireTransaction) -> bytes:
    return address_bytes(transaction.to) + _word(transaction.value)


def _transaction(question: Question, transaction: WireTransaction) -> bytes:
    return address_bytes(transaction.sender) + _value(question, transaction) + a2b_hex(transaction.input[2:])


def _payments(top: _Call) -> Iterator[Transfer]:
    waiting = [top]
    while waiting:
        call = waiting.pop()
        if call.value and call.type.upper() in _MOVE_VALUE and (value := int(call.value, 16)):
            yield REFUSED if call.has_failed else NATIVE, address_bytes(call.sender), address_bytes(call.to), value
        if not call.has_failed:
            waiting += reversed(call.calls or [])


def _flat_payments(_: Question, calls: list[flat_traces.FlatCall]) -> bytes | None:
    return pack_transfers([*flat_traces.payments(calls)]) if calls else None


def _calls(question: Question, top: _Call) -> bytes:
    """Lists the calls into the contract, each with its logs.

    A log belongs to the innermost such call. A call by delegation keeps its caller's sender.
    """
    contract, frames, log_count = to_hex(question.subject[32:]), list[Frame](), 0
    waiting: list[tuple[_Call | _TracedLog, Frame | None]] = [(top, None)]
    while waiting:
        step, frame = waiting.pop()
        if isinstance(step, _TracedLog):
            if frame and step.address.lower() == contract:
                frame.logs.append(log_count)
                log_count += 1
        elif not step.has_failed and (kind := step.type.upper()) != "STATICCALL":
            if (step.to or "").lower() == contract:
                outer = frame if kind == "DELEGATECALL" else None
                parties = (
                    (outer.sender, outer.value) if outer else (address_bytes(step.sender), _word(step.value or "0"))
                )
                frames.append(frame := Frame(*parties, a2b_hex(step.input[2:]), []))
            waiting += [(each, frame) for each in reversed(_steps_of(step))]
    return msgpack.encode(frames)


def _steps_of(call: _Call) -> list[_Call | _TracedLog]:
    """Returns a call's inner calls and its logs, in the order in which they came."""
    steps: list[tuple[int, int, _Call | _TracedLog]] = [(n, 1, each) for n, each in enumerate(call.calls or ())]
    for log in call.logs or ():
        position = int(log.position, 16) if isinstance(log.position, str) else log.position
        steps.append((len(call.calls or ()) if position is None else position, 0, log))
    return [step for *_, step in sorted(steps, key=lambda each: each[:2])]


def _own_logs(question: Question, receipt: WireReceipt) -> list[Log] | None:
    """Returns the receipt's logs, or None if it has none or is from another block, and so cannot be trusted."""
    logs = [log.parse() for log in receipt.logs]
    return logs if logs and logs[0].block_number == question.block_number else None


def _logs(question: Question, receipt: WireReceipt) -> bytes | None:
    logs = _own_logs(question, receipt)
    return None if logs is None else msgpack.encode(list(map(Seen.of, logs)))


def _transfers(question: Question, receipt: WireReceipt) -> bytes | None:
    if (logs := _own_logs(question, receipt)) is None:
        return None
    transfers, wraps = list[Transfer](), list[Transfer]()
    for log in logs:
        topic, party, amount = log.topics[:32], log.topics[44:64], int.from_bytes(log.data)
        if is_plain_transfer(log):
            transfers.append(transfer_in(log))
        elif topic in (_WRAPPED, _UNWRAPPED) and len(log.topics) == 64 and len(log.data) == 32:
            wraps.append(
                (log.address, NATIVE, party, amount) if topic == _WRAPPED else (log.address, party, NATIVE, amount)
            )
    return pack_transfers(transfers + [each for each in wraps if each not in transfers])  # Some log both.


REQUESTS = {
    Kind.CALL: Request("eth_call", _of_getter, str, lambda _, reply: a2b_hex(reply[2:])),
    Kind.CODE: Request("eth_getCode", _of_address, str, lambda _, code: a2b_hex(code[2:4])),
    Kind.BALANCE: Request("eth_getBalance", _of_address, str, lambda _, balance: _word(balance)),
    Kind.HASH: Request("eth_getBlockByNumber", _of_block, WireHeader, lambda _, header: header.parse().hash),
    Kind.TIME: Request("eth_getBlockByNumber", _of_block, WireHeader, lambda _, each: each.parse().time.to_bytes(8)),
    Kind.TRANSACTION: Request("eth_getTransactionByHash", _of_transaction, WireTransaction, _transaction),
    Kind.VALUE: Request("eth_getTransactionByHash", _of_transaction, WireTransaction, _value),
    Kind.RECEIPT: Request("eth_getTransactionReceipt", _of_transaction, WireReceipt, _logs),
    Kind.TRANSFERS: Request("eth_getTransactionReceipt", _of_transaction, WireReceipt, _transfers),
    Kind.TRACE: Request("debug_traceTransaction", _of_trace, _Call, lambda _, top: pack_transfers([*_payments(top)])),
    Kind.CALLS: Request("debug_traceTransaction", _of_calls, _Call, _calls),
}
FLAT_TRACE = Request("trace_transaction", _of_transaction, list[flat_traces.FlatCall], _flat_payments)
"""This request answers a TRACE on a node that has no `debug_` methods."""
