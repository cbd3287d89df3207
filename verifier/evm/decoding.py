"""Decodes events, calls and getters' replies.

eth-abi takes 70 µs a log, so for all but strings and nested arrays we compile a function with one expression per
field. Both decoders accept only the canonical encoding, which is what compilers emit.
"""

import re
import struct
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import count
from keyword import iskeyword
from operator import itemgetter
from typing import Any, ClassVar

from verifier.errors import suggestion
from verifier.evm.logs import Log

Parameter = Mapping[str, Any]
"""An input or output in a JSON ABI."""
Decoder = Callable[[bytes, bytes], Sequence[Any]]
"""Takes a log's topics and data. Gives integers (booleans too), addresses and strings as bytes, lists, and Fields."""

Layouts = Mapping[tuple[bytes, bytes], Sequence[Parameter]]
"""Events' inputs, by address and topic."""

_WORD = re.compile(r"(u?int)(\d+)|bool|address|bytes32")
_FLAT_ARRAY = re.compile(r"(uint\d+|bool)\[\]")
_FIXED_ARRAY = re.compile(r"(.*)\[([1-9]\d?)\]")


class UndecodableError(Exception):
    pass


class Fields(tuple[Any, ...]):
    """A struct, or a call's arguments: a tuple whose items can also be had by name."""

    _names: ClassVar[tuple[str, ...]] = ()

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f'there is no field "{name}". {suggestion(name, self._names)}')


def names_of(parameters: Sequence[Parameter]) -> tuple[str, ...]:
    """Returns the parameters' names as Python can spell them: `from` becomes `from_`, and a blank one `arg0`."""
    names = (each.get("name") or f"arg{number}" for number, each in enumerate(parameters))
    return tuple(f"{name}_" if iskeyword(name) else name for name in names)


def fields_of(parameters: Sequence[Parameter]) -> type[Fields]:
    return _fields_class(names_of(parameters))


@cache
def _fields_class(names: tuple[str, ...]) -> type[Fields]:
    """Makes a `Fields` class with these names. A field hides any tuple method of the same name, such as `count`."""
    fields = {name: property(itemgetter(names.index(name))) for name in names if not name.startswith("__")}
    return type("Fields", (Fields,), fields | {"_names": names})


def type_of(parameter: Parameter) -> str:
    name: str = parameter["type"]
    if name.startswith("tuple"):
        return f"({','.join(map(type_of, parameter['components']))}){name.removeprefix('tuple')}"
    return name


def static_words(parameter: Parameter) -> int | None:
    """Returns a parameter's size in words, or None unless it is made of single words alone."""
    name = parameter["type"]
    if fixed := _FIXED_ARRAY.fullmatch(name):
        size = static_words({**parameter, "type": fixed[1]})
        return size and size * int(fixed[2])
    if name == "tuple":
        sizes = list(map(static_words, parameter["components"]))
        return sum(filter(None, sizes)) if sizes and all(sizes) else None
    return 1 if _WORD.fullmatch(name) else None


def decoder(parameters: Sequence[Parameter], wanted: Sequence[int] | None = None) -> Decoder:
    """Returns a decoder that gives the values at the `wanted` places, or all of them."""
    wanted = range(len(parameters)) if wanted is None else wanted
    is_simple = all(
        _WORD.fullmatch(each["type"])
        if each.get("indexed")
        else static_words(each) or _FLAT_ARRAY.fullmatch(each["type"])
        for each in parameters
    )
    if is_simple:
        return _compile(parameters, wanted)
    decode = general_decoder(parameters)
    return lambda topics, data: list(map(decode(topics, data).__getitem__, wanted))


def decode_ahead(layouts: Layouts) -> Callable[[Log], Sequence[Any] | None]:
    """Returns a function that gives a log's `values`.

    It gives None for a log that does not decode, which is left for its handler to report.
    """
    decoders = {key: decoder(parameters) for key, parameters in layouts.items()}

    def values(log: Log) -> Sequence[Any] | None:
        decode = decoders.get((log.address, log.topics[:32]))
        try:
            return decode(log.topics, log.data) if decode else None
        except UndecodableError:
            return None

    return values


def _compile(parameters: Sequence[Parameter], wanted: Sequence[int]) -> Decoder:
    """Writes a decoder's source and compiles it. Only positions and bit widths go in, never text from the ABI."""
    lines: list[str] = []
    too_large: list[str] = []
    structs: list[type[Fields]] = []
    next_word, next_topic = count(), count(1)

    def expression(parameter: Parameter) -> str:
        name = parameter["type"]
        if fixed := _FIXED_ARRAY.fullmatch(name):
            return f"[{', '.join(expression({**parameter, 'type': fixed[1]}) for _ in range(int(fixed[2])))}]"
        if name == "tuple":
            structs.append(fields_of(parameter["components"]))
            return f"structs[{len(structs) - 1}]([{', '.join(map(expression, parameter['components']))}])"

        source, place = ("topics", next(next_topic)) if parameter.get("indexed") else ("data", next(next_word))
        value = word = f"topic{place}" if source == "topics" else f"words[{place}]"
        if source == "topics":
            lines.append(f"{word} = from_bytes(topics[{32 * place}:{32 * place + 32}])")
        bits = _bits(name.removesuffix("[]"))
        if name.endswith("[]"):
            value = f"array{place}"
            lines.append(f"if {word} != 32 * end or end >= size: raise Undecodable('an array is out of place')")
            lines.append("start = end + 1; end = start + from_bytes(data[32 * end:32 * start])")
            lines.append("if end > size: raise Undecodable('its data is not as long as its fields say')")
            lines.append(f"{value} = numbers(data[32 * start:32 * end])")
            word = f"({value} and max({value}) or 0)"
        elif name.startswith("int"):
            value = f"({word} - ({word} >> 255 << 256))"
            word = f"({value} + {1 << bits - 1})"
        elif name in ("address", "bytes32"):
            value = f"{source}[{32 * place + 32 - bits // 8}:{32 * place + 32}]"
        if bits < 256:
            too_large.append(f"{word} >> {bits}")
        return value

    values = list(map(expression, parameters))
    head_words = next(next_word)
    body = [
        "size = len(data) >> 5",
        f"if len(topics) != {32 * next(next_topic)}: raise Undecodable('it has the wrong number of topics')",
        f"if len(data) & 31 or size < {head_words}: raise Undecodable('its data is cut short')",
        f"words = list(map(from_bytes, split(data))); end = {head_words}",
        *lines,
        "if end != size: raise Undecodable('its data is not as long as its fields say')",
        f"if {' or '.join(too_large) or False}: raise Undecodable('a value is too large for its type')",
        f"return ({''.join(values[place] + ', ' for place in wanted)})",
    ]
    return _function("def decode(topics, data):\n    " + "\n    ".join(body), tuple(structs), head_words)


@cache
def _function(source: str, structs: tuple[type[Fields], ...], head_words: int) -> Decoder:
    scope: dict[str, Any] = {"from_bytes": int.from_bytes, "numbers": _numbers, "Undecodable": UndecodableError}
    scope |= {"structs": structs, "split": _layouts(head_words)[0].unpack_from}
    exec(source, scope)
    compiled: Decoder = scope["decode"]
    return compiled


def _bits(name: str) -> int:
    return {"bool": 1, "address": 160, "bytes32": 256}.get(name) or int(name.lstrip("uint"))


def _numbers(words: bytes) -> list[int]:
    """Decodes an array of integers. Most hold nothing above 64 bits, and `struct` reads those five times as fast."""
    whole, low = _layouts(len(words) >> 5)
    numbers = low.unpack(words)
    return list(numbers if low.pack(*numbers) == words else map(int.from_bytes, whole.unpack(words)))


@lru_cache(maxsize=256)
def _layouts(words: int) -> tuple[struct.Struct, struct.Struct]:
    return struct.Struct("32s" * words), struct.Struct(">" + "24xQ" * words)


def general_decoder(parameters: Sequence[Parameter]) -> Decoder:
    """Returns a decoder for any event, through eth-abi. An indexed string, array or struct is given as its hash."""
    hashed = re.compile(r"string|bytes|tuple|.*\]")
    indexed = [each for each in parameters if each.get("indexed")]
    in_topics = [{"type": "bytes32"}] + [{"type": "bytes32"} if hashed.fullmatch(p["type"]) else p for p in indexed]
    in_data = [each for each in parameters if not each.get("indexed")]

    def decode(topics: bytes, data: bytes) -> list[Any]:
        from_topics, from_data = iter(decode_values(in_topics, topics)[1:]), iter(decode_values(in_data, data))
        return [next(from_topics if each.get("indexed") else from_data) for each in parameters]

    return decode


def decode_values(parameters: Sequence[Parameter], data: bytes, *, may_trail: bool = False) -> list[Any]:
    from eth_abi.abi import decode, encode
    from eth_abi.exceptions import DecodingError

    types = [type_of(each).replace("string", "bytes") for each in parameters]  # A string may hold any bytes.
    # Solidity before 0.5 may leave out the padding of a last string. What is added must then be no part of a value.
    lacking = -len(data) % 32
    try:
        values = decode(types, data + bytes(lacking))
        if lacking and values != decode(types, data + b"\1" * lacking, strict=False):
            raise UndecodableError("its data is cut short")
    except (DecodingError, OverflowError, ValueError) as error:
        raise UndecodableError("its data does not fit its fields") from error
    if not may_trail and encode(types, values) != data + bytes(lacking):
        raise UndecodableError("its data is not as long as its fields say")
    return list(map(_plain, parameters, values))


def _plain(parameter: Parameter, value: Any) -> Any:
    name = parameter["type"]
    if name.endswith("]"):
        item = {**parameter, "type": name.rpartition("[")[0]}
        return [_plain(item, each) for each in value]
    if name == "tuple":
        return fields_of(parameter["components"])(map(_plain, parameter["components"], value))
    if name == "address":
        return bytes.fromhex(value[2:])
    return int(value) if name == "bool" else value
