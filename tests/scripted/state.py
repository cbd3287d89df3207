"""Contracts, and what their getters return at each block."""

from bisect import bisect_right
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from eth_abi.abi import decode, encode

from tests.scripted.abi import signature_hash

Key = tuple[Any, ...]  # The contract's address, the getter's name, then its arguments.


@dataclass
class Contract:
    address: str
    first_block: int
    kind: str | None = None  # None for a contract that is not to be followed.
    getters: dict[str, tuple[str, Any]] = field(default_factory=dict)  # Signature: (return type, value until set).
    settings: dict[str, Any] = field(default_factory=dict)  # Further keys of its entry in countroom.toml.


class State:
    def __init__(self) -> None:
        self._history: dict[Key, list[tuple[int, Any]]] = {}

    def write(self, key: Key, value: Any, block_number: int) -> None:
        self._history.setdefault(key, []).append((block_number, value))

    def undo(self, key: Key) -> None:
        self._history[key].pop()

    def read(self, key: Key, block_number: int | None = None) -> Any:
        """The value at the end of a block, or the newest one. None if there is none."""
        history = self._history.get(key, [])
        end = len(history) if block_number is None else bisect_right(history, block_number, key=lambda entry: entry[0])
        return history[end - 1][1] if end else None

    def call(self, contract: Contract, calldata: bytes, block_number: int) -> bytes | None:
        """What the contract returns, or None if it reverts.

        A value written without the leading arguments answers for all of them that have none of their own.
        """
        for signature, (returns, default) in contract.getters.items():
            if _selector(signature) == calldata[:4]:
                name, _, inputs = signature.removesuffix(")").partition("(")
                arguments = decode(inputs.split(","), calldata[4:]) if inputs else ()
                keys = ((contract.address, name, *arguments[skipped:]) for skipped in range(len(arguments) + 1))
                value = next((found for key in keys if (found := self.read(key, block_number)) is not None), default)
                return encode([returns], [value])  # Several static values encode just as their tuple does.
        return None


@cache
def _selector(signature: str) -> bytes:
    return bytes.fromhex(signature_hash(signature)[2:10])
