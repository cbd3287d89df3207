"""Decodes events and getters' replies.

eth-abi takes 70 µs a log, so for events made of single words and flat arrays of integers we compile a function with
one expression per field. Both decoders accept only the canonical encoding, which is all that compilers emit.
"""

import json
import re
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from verifier.evm.addresses import keccak
from verifier.evm.logs import Log

Event = Mapping[str, Any]
"""An entry of a JSON ABI."""
Decoder = Callable[[Log], Sequence[Any]]

_WORD = re.compile(r"(u?int)(\d+)|bool|address|bytes32")
_FLAT_ARRAY = re.compile(r"(uint\d+|bool)\[\]")


class UndecodableError(Exception):
    pass


@cache
def packaged_events(kind: str) -> dict[str, Event]:
    return {event["name"]: event for event in json.loads((files("verifier.abis") / f"{kind}.json").read_bytes())}


def type_of(parameter: Mapping[str, Any]) -> str:
    name: str = parameter["type"]
    if name.startswith("tuple"):
        return f"({','.join(map(type_of, parameter['components']))}){name.removeprefix('tuple')}"
    return name


def signature(event: Event) -> str:
    return f"{event['name']}({','.join(map(type_of, event['inputs']))})"


def topic(event_signature: str) -> bytes:
    return keccak(event_signature.encode())


def decoder(event: Event) -> Decoder:
    """The function returns values in the ABI's order: integers (booleans too), addresses as bytes, and lists."""
    plain = (type_of(parameter) for parameter in event["inputs"] if not parameter.get("indexed"))
    is_simple = all(_WORD.fullmatch(name) or _FLAT_ARRAY.fullmatch(name) for name in plain)
    indexed = (type_of(parameter) for parameter in event["inputs"] if parameter.get("indexed"))
    return _compile(event) if is_simple and all(map(_WORD.fullmatch, indexed)) else general_decoder(event)


def _compile(event: Event) -> Decoder:
    """Only positions and bit widths go into the source, never text from the ABI."""
    head_words = sum(not parameter.get("indexed") for parameter in event["inputs"])
    lines, values, invalid = [], [], []
    next_word, next_topic = 0, 1
    for number, parameter in enumerate(event["inputs"]):
        name = parameter["type"]
        if parameter.get("indexed"):
            source, start, word = "topics", 32 * next_topic, f"topic{number}"
            lines.append(f"{word} = from_bytes(topics[{start}:{start + 32}])")
            next_topic += 1
        else:
            source, start, word = "data", 32 * next_word, f"words[{next_word}]"
            next_word += 1

        bits = _bits(name.removesuffix("[]"))
        if name.endswith("[]"):
            lines.append(f"if {word} != 32 * end or end >= size: raise Undecodable('an array is out of place')")
            lines.append(f"start = end + 1; end = start + words[end]; array{number} = words[start:end]")
            values.append(f"array{number}")
            word = f"(array{number} and max(array{number}) or 0)"
        elif name.startswith("int"):
            lines.append(f"signed{number} = {word} - ({word} >> 255 << 256)")
            values.append(f"signed{number}")
            word = f"(signed{number} + {1 << bits - 1})"
        elif name in ("address", "bytes32"):
            values.append(f"{source}[{start + 32 - bits // 8}:{start + 32}]")
        else:
            values.append(word)
        if bits < 256:
            invalid.append(f"{word} >> {bits}")

    body = [
        "topics = log.topics; data = log.data; size = len(data) >> 5",
        f"if len(topics) != {32 * next_topic}: raise Undecodable('it has the wrong number of topics')",
        f"if len(data) & 31 or size < {head_words}: raise Undecodable('its data is cut short')",
        f"words = list(map(from_bytes, splitter(size)(data))); end = {head_words}",
        *lines,
        "if end != size: raise Undecodable('its data is not as long as its fields say')",
        f"if {' or '.join(invalid) or False}: raise Undecodable('a value is too large for its type')",
        f"return ({''.join(value + ', ' for value in values)})",
    ]
    return _function("def decode(log):\n    " + "\n    ".join(body))


@cache
def _function(source: str) -> Decoder:
    scope: dict[str, Any] = {"from_bytes": int.from_bytes, "splitter": _splitter, "Undecodable": UndecodableError}
    exec(source, scope)
    compiled: Decoder = scope["decode"]
    return compiled


def _bits(name: str) -> int:
    return {"bool": 1, "address": 160, "bytes32": 256}.get(name) or int(name.lstrip("uint"))


@lru_cache(maxsize=256)
def _splitter(words: int) -> Callable[[bytes], tuple[bytes, ...]]:
    return struct.Struct("32s" * words).unpack


def general_decoder(event: Event) -> Decoder:
    """Any event, through eth-abi. An indexed value that is not a single word is its hash."""
    inputs = [(bool(parameter.get("indexed")), type_of(parameter)) for parameter in event["inputs"]]
    hashed = re.compile(r"string|bytes|.*[\])]")
    topic_types = ["bytes32"] + ["bytes32" if hashed.fullmatch(name) else name for indexed, name in inputs if indexed]
    data_types = [name for indexed, name in inputs if not indexed]

    def decode(log: Log) -> list[Any]:
        topics, data = iter(decode_values(topic_types, log.topics)[1:]), iter(decode_values(data_types, log.data))
        return [next(topics if indexed else data) for indexed, _ in inputs]

    return decode


def decode_values(types: Sequence[str], data: bytes) -> list[Any]:
    from eth_abi.abi import decode, encode
    from eth_abi.exceptions import DecodingError

    types = [name.replace("string", "bytes") for name in types]  # A contract may put any bytes in a string.
    try:
        values = decode(types, data)
    except (DecodingError, OverflowError, ValueError) as error:
        raise UndecodableError("its data does not fit its fields") from error
    if encode(types, values) != data:
        raise UndecodableError("its data is not as long as its fields say")
    return [_plain(value) for value in values]


def _plain(value: object) -> object:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    if isinstance(value, str):
        return bytes.fromhex(value[2:])
    return int(value) if isinstance(value, bool) else value


def call_data(function_signature: str, *arguments: int | bytes) -> bytes:
    words = (value.rjust(32, b"\0") if isinstance(value, bytes) else value.to_bytes(32) for value in arguments)
    return _selector(function_signature) + b"".join(words)


@cache
def _selector(function_signature: str) -> bytes:
    return topic(function_signature)[:4]


def word_at(reply: bytes | None, index: int = 0) -> int | None:
    """One word of a getter's reply, or None if there is no such word."""
    if reply is None or len(reply) < 32 * (index + 1):
        return None
    return int.from_bytes(reply[32 * index : 32 * (index + 1)])
