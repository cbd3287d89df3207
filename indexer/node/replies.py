"""The table of questions: for each kind, the request that asks it, and how its answer is read from the reply."""

from binascii import a2b_hex
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct, field, msgpack

from indexer.node.wire import WireHeader, WireReceipt, WireTransaction, address_bytes
from verifier.evm.addresses import to_hex
from verifier.evm.evidence import REFUSED, TRANSFER, Kind, Question, Seen, Transfer, pack_transfers
from verifier.evm.logs import Log
from verifier.evm.tokens import NATIVE

_MOVE_VALUE = {"CALL", "CREATE", "CREATE2", "SELFDESTRUCT"}


class Request(Struct):
    method: str
    params: Callable[[bytes, str], list[Any]]
    """From the question's subject and its block's tag."""
    result_type: type[Any]
    read: Callable[[int, Any], bytes | None]
    """From the question's block and the reply."""

    def answer(self, question: Question, result: object) -> bytes | None:
        with suppress(ValueError, OverflowError):
            return None if result is None else self.read(question.block_number, result)
        return None


class _Call(Struct, gc=False):
    sender: str = field(name="from")
    type: str = "CALL"
    to: str | None = None
    value: str | None = None
    error: str | None = None
    calls: "list[_Call] | None" = None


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


def _word(quantity: str) -> bytes:
    return int(quantity, 16).to_bytes(32)


def _value(_: int, transaction: WireTransaction) -> bytes:
    return address_bytes(transaction.to) + _word(transaction.value)


def _transaction(block_number: int, transaction: WireTransaction) -> bytes:
    return address_bytes(transaction.sender) + _value(block_number, transaction) + a2b_hex(transaction.input[2:])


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
}
