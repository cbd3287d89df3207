"""Solidity's hashing and encoding, for rules. Values are as a handler gets them, and an unknown one spreads."""

import re
from collections.abc import Sequence
from typing import Any

from verifier.evm import addresses
from verifier.evm.abi import function
from verifier.rules.unknowns import known


def keccak256(data: bytes | str) -> bytes:
    """Returns the hash of plain bytes, or of text as UTF-8."""
    if not known(data):
        return data  # type: ignore[return-value]
    return addresses.keccak(data.encode() if isinstance(data, str) else data)


def abi_encode(types: Sequence[str], values: Sequence[Any]) -> bytes:
    """Encodes values as Solidity's `abi.encode` does."""
    from eth_abi.abi import encode

    return _first_unknown(values) if not all(map(known, values)) else encode(*_for_eth_abi(types, values))


def encode_packed(types: Sequence[str], values: Sequence[Any]) -> bytes:
    """Encodes values as `abi.encodePacked` does. That pads an array's items to whole words, and eth-abi does not."""
    from eth_abi.packed import encode_packed as pack

    if not all(map(known, values)):
        return _first_unknown(values)
    packed = b""
    for kind, value in zip(*_for_eth_abi(types, values), strict=True):
        item, is_array, _ = kind.rpartition("[")
        packed += abi_encode([item] * len(value), value) if is_array else pack([kind], [value])
    return packed


def abi_decode(types: Sequence[str], data: bytes) -> tuple[Any, ...]:
    """Decodes data as Solidity's `abi.decode` does. The values are of the kinds that a handler gets."""
    if not known(data):
        return (data,) * len(types)
    return tuple(function(f"decode({', '.join(types)})").arguments(bytes(4) + data))


def _for_eth_abi(types: Sequence[str], values: Sequence[Any]) -> tuple[list[str], list[Any]]:
    """A rule's `bool` is an integer, and its string is bytes. Both are encoded just as those are."""
    plain_types = [re.sub(r"\bbool\b", "uint8", each).replace("string", "bytes") for each in types]
    return [re.sub(r"\b(u?int)\b", r"\g<1>256", each) for each in plain_types], list(map(_plain, values))


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.encode() if isinstance(value, str) else int(value) if isinstance(value, bool) else value


def _first_unknown(values: Sequence[Any]) -> bytes:
    found: bytes = next(each for each in values if not known(each))
    return found
