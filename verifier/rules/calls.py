"""Finds the call into a contract that emitted a log: from the trace, or else from the outer calldata."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from msgspec import Struct, msgpack

from verifier.evm.abi import Abi, Function, function
from verifier.evm.decoding import UndecodableError, decode_values
from verifier.evm.evidence import Ask, Frame, Kind, Question
from verifier.evm.logs import Log
from verifier.rules.unknowns import unknown

Found = tuple[bytes, int, bytes]
"""A call's sender, value and data."""
Onward = tuple[bytes, int, bytes]
"""A call's receiver, value and data."""
_MOST_HOPS = 8
_IN_DOUBT = "it was called through another contract, and the node has no trace that shows how"
_CALLS = "(address, uint256, bytes)[]"


class Call(Struct):
    sender: bytes
    value: int
    data: bytes
    function: str
    args: Any


def arguments_of(abi: Abi, data: bytes) -> tuple[Any, Any]:
    """Returns the called function's name and its arguments, or else two unknown values."""
    with suppress(UndecodableError):
        if called := abi.by_selector.get(data[:4]):
            return called.name, called.arguments(data)
    unlisted = unknown("its call's input does not fit the ABI")
    return unlisted, unlisted


def find_call(ask: Ask, log: Log, before: Sequence[Log], after: Sequence[Log]) -> Found | str:
    """Returns the call that emitted the log, or else the reason that it is not known.

    `before` and `after` are the contract's other logs in the transaction.
    """
    if not (reply := ask(Question(Kind.TRANSACTION, log.tx_hash, log.block_number))):
        return "its transaction could not be read"
    sender, receiver, value, data = reply[:20], reply[20:40], int.from_bytes(reply[40:72]), reply[72:]
    if receiver == log.address and data[:4] != _MULTICALL.topic[:4]:
        return sender, value, data
    if traced := ask(Question(Kind.CALLS, log.tx_hash + log.address, log.block_number)):
        frames = msgpack.decode(traced, type=list[Frame])
        if sum(len(frame.logs) for frame in frames) == len(before) + 1 + len(after):
            return next(_found(frame) for frame in frames if len(before) in frame.logs)
        calls = [_found(frame) for frame in frames if frame.data[:4] != _MULTICALL.topic[:4]]
    else:
        calls = list(_calls_into(log.address, sender, (receiver, value, data), _MOST_HOPS))
    # Without the trace's logs, calls go to this event's logs in order, if they are as many.
    earlier, later = (sum(each.event == log.event for each in logs) for logs in (before, after))
    if len(calls) == 1:
        return calls[0]
    is_one_each = len(calls) == earlier + 1 + later and len({each[2][:4] for each in calls}) == 1
    return calls[earlier] if is_one_each else _IN_DOUBT


def _found(frame: Frame) -> Found:
    return frame.sender, int.from_bytes(frame.value), frame.data


def _calls_into(contract: bytes, sender: bytes, call: Onward, hops: int) -> Iterator[Found]:
    """Follows the calls that the usual wallets, entry points and batchers are known to pass on."""
    receiver, value, data = call
    if receiver == contract and data[:4] != _MULTICALL.topic[:4]:
        yield sender, value, data
    elif hops and data[:4] in (forwarders := _forwarders()):
        forwarder, onward = forwarders[data[:4]]
        with suppress(UndecodableError, ValueError):
            arguments = forwarder.arguments(data)
            if forwarder is _MULTICALL:  # It calls itself by delegation, so the sender and the value stay.
                inner = [(sender, (receiver, value, each)) for each in arguments[0]]
            else:
                inner = [(receiver, each) for each in onward(*arguments)]
            yield from (found for each in inner for found in _calls_into(contract, *each, hops - 1))


def _of_operations(operations: Sequence[Any], _: bytes) -> list[Onward]:
    return [(each[0], 0, each[3]) for each in operations]


def _of_modular_account(mode: bytes, execution: bytes) -> Iterable[Onward]:
    """Unpacks the calls of an ERC-7579 account. The mode's first byte tells one call from a batch."""
    if mode[0] == 0:
        return [(execution[:20], int.from_bytes(execution[20:52]), execution[52:])]
    calls: Iterable[Onward] = decode_values(function(f"f({_CALLS})").inputs, execution)[0] if mode[0] == 1 else ()
    return calls


_MULTICALL = function("multicall(bytes[])")
_ONWARD: dict[str, Callable[..., Iterable[Onward]]] = {
    # ERC-4337's EntryPoint 0.6, and then 0.7 and later.
    f"handleOps((address, uint256, bytes, bytes, {'uint256, ' * 5}bytes, bytes)[], address)": _of_operations,
    "handleOps((address, uint256, bytes, bytes, bytes32, uint256, bytes32, bytes, bytes)[], address)": _of_operations,
    # Wallets.
    "execute(address, uint256, bytes)": lambda *call: [call],
    "execute(bytes32, bytes)": _of_modular_account,
    f"executeBatch({_CALLS})": lambda calls: calls,
    "executeBatch(address[], bytes[])": lambda to, data: zip(to, [0] * len(to), data, strict=True),
    "executeBatch(address[], uint256[], bytes[])": lambda to, values, data: zip(
        to, values or [0] * len(to), data, strict=True
    ),
    # Safe. An operation other than 0 is a delegation.
    "executeUserOp(address, uint256, bytes, uint8)": lambda *call: [] if call[3] else [call[:3]],
    "execTransaction(address, uint256, bytes, uint8, uint256, uint256, uint256, address, address, bytes)": (
        lambda *call: [] if call[3] else [call[:3]]
    ),
    # Multicall3.
    "aggregate((address, bytes)[])": lambda calls: [(to, 0, data) for to, data in calls],
    "aggregate3((address, bool, bytes)[])": lambda calls: [(to, 0, data) for to, _, data in calls],
    "aggregate3Value((address, bool, uint256, bytes)[])": lambda calls: [(to, n, data) for to, _, n, data in calls],
}


@cache
def _forwarders() -> dict[bytes, tuple[Function, Callable[..., Iterable[Onward]]]]:
    pairs = [(function(signature), onward) for signature, onward in _ONWARD.items()] + [(_MULTICALL, list)]
    return {each.topic[:4]: (each, onward) for each, onward in pairs}
