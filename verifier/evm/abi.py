"""A contract's events and functions."""

import re
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from operator import index
from typing import Any, TypeVar

from verifier.errors import InputError, suggestion
from verifier.evm.addresses import keccak
from verifier.evm.decoding import (
    Decoder,
    Fields,
    Parameter,
    decode_values,
    decoder,
    fields_of,
    names_of,
    static_words,
    type_of,
)
from verifier.evm.logs import Log
from verifier.evm.signatures import parse_signature

Entry = Mapping[str, Any]
"""An event or a function in a JSON ABI."""

_BITS = "|".join(map(str, range(8, 257, 8)))
_DECODABLE = re.compile(rf"(u?int({_BITS})|bool|address|string|bytes([1-9]|[12]\d|3[0-2])?|\[([1-9]\d*)?\]|[(),])+")
_NO_TOPICS = bytes(32)


class Member:
    """An event or a function."""

    def __init__(self, entry: Entry) -> None:
        self.name = str(entry["name"])
        self.inputs = list(map(_parameter, entry["inputs"]))
        self.outputs = list(map(_parameter, entry.get("outputs") or []))
        self.is_anonymous = bool(entry.get("anonymous"))
        self.signature = f"{self.name}({','.join(map(type_of, self.inputs))})"
        self.fields = names_of(self.inputs)

    @cached_property
    def topic(self) -> bytes:
        return keccak(self.signature.encode())

    def require_decodable(self) -> None:
        if self.is_anonymous:
            raise InputError(f"{self.name} is anonymous, so its logs cannot be told from others.")
        for field in self.inputs + self.outputs:
            if not _DECODABLE.fullmatch(type_of(field)):
                raise InputError(f"{self.name}.{field['name']} is {field['type']}, which cannot be decoded.")


class Event(Member):
    @cached_property
    def _decode(self) -> tuple[type[Fields], Decoder]:
        self.require_decodable()
        return fields_of(self.inputs), decoder(self.inputs)

    def decode(self, log: Log) -> Fields:
        fields, decode = self._decode
        return fields(decode(log.topics, log.data) if log.values is None else log.values)


class Function(Member):
    def call_data(self, *arguments: Any) -> bytes:
        if len(arguments) != len(self.inputs):
            raise TypeError(f"{self.signature} was given {len(arguments)} arguments")
        if self._takes_words:
            words = (each.rjust(32, b"\0") if type(each) is bytes else index(each).to_bytes(32) for each in arguments)
            return self.topic[:4] + b"".join(words)
        from eth_abi.abi import encode

        return self.topic[:4] + encode(list(map(type_of, self.inputs)), arguments)

    @cached_property
    def _takes_words(self) -> bool:
        return all(re.fullmatch(r"uint\d+|bool|address|bytes32", each["type"]) for each in self.inputs)

    def arguments(self, call_data: bytes) -> Fields:
        return _decode_call(self.inputs, call_data[4:])

    @lru_cache(maxsize=1024)  # noqa: B019
    def result(self, reply: bytes) -> Any:
        """Decodes a reply. One output is returned by itself, and several as `Fields`."""
        values = _decode_call(self.outputs, reply)
        return values[0] if len(values) == 1 else values


def _decode_call(parameters: Sequence[Parameter], data: bytes) -> Fields:
    """Decodes a call's arguments or its reply.

    Extra bytes may follow the values, as a forwarder adds them. Arrays become tuples, since the result is shared.
    """
    sizes = list(map(static_words, parameters))
    if all(sizes):
        values = decoder(parameters)(_NO_TOPICS, data[: 32 * sum(filter(None, sizes))])
    else:
        values = decode_values(parameters, data, may_trail=True)
    return fields_of(parameters)(map(_frozen, values))


def _frozen(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_frozen, value))
    if isinstance(value, tuple):
        return type(value)(map(_frozen, value))
    return value


def _parameter(given: Parameter) -> dict[str, Any]:
    name = re.sub(r"^(u?int)\b", r"\g<1>256", given["type"])
    parts = {"components": list(map(_parameter, given["components"]))} if name.startswith("tuple") else {}
    return {"name": str(given.get("name") or ""), "type": name, "indexed": bool(given.get("indexed")), **parts}


M = TypeVar("M", bound=Member)


class Abi:
    def __init__(self, entries: Iterable[Entry | str]) -> None:
        """Takes JSON entries or signatures. They may come from several versions of a contract."""
        parsed = [parse_signature(each) if isinstance(each, str) else each for each in entries]
        self.events = _distinct(Event(each) for each in parsed if each.get("type") == "event")
        self.functions = _distinct(Function(each) for each in parsed if each.get("type", "function") == "function")

    def events_named(self, pattern: str) -> list[Event]:
        """Finds events by name, where * stands for anything, or by signature."""
        plain = pattern.replace(" ", "")
        found = [each for each in self.events if fnmatchcase(each.name, plain) or each.signature == plain]
        if not found:
            choices = dict.fromkeys(each.signature if "(" in plain else each.name for each in self.events)
            raise InputError(f'the ABI has no event "{pattern}". {suggestion(pattern, choices)}')
        return found

    def getter(self, name: str, argument_count: int | None) -> Function:
        """Finds a getter by its name, or by a whole signature, which need not be in the ABI."""
        getters = [each for each in self.functions if each.outputs]
        found = [each for each in getters if name in (each.name, each.signature)]
        if not found and "(" in name and (spelt_out := Function(parse_signature(name))).outputs:
            found = [spelt_out]
        if not found:
            raise InputError(f'the ABI has no getter "{name}". {suggestion(name, {each.name: 0 for each in getters})}')
        fitting = [each for each in found if argument_count in (None, len(each.inputs))]
        if not fitting:
            raise InputError(f"{found[0].signature} takes {len(found[0].inputs)} arguments, not {argument_count}.")
        if len({each.signature for each in fitting}) > 1:
            raise InputError(f'the ABI has several {name}. Write "{fitting[0].signature}", or another.')
        fitting[0].require_decodable()
        return fitting[0]

    @cached_property
    def by_selector(self) -> dict[bytes, Function]:
        return {each.topic[:4]: each for each in reversed(self.functions)}

    @cached_property
    def by_topic(self) -> dict[bytes, list[Event]]:
        """The events by their first topic. One topic can have several versions, which differ in what they index."""
        events: dict[bytes, list[Event]] = {}
        for event in self.events:
            events.setdefault(event.topic, []).append(event)
        return events


def _distinct(members: Iterable[M]) -> list[M]:
    return list({(each.name, repr(each.inputs), repr(each.outputs)): each for each in members}.values())


def function(signature: str) -> Function:
    return Function(parse_signature(signature))


BALANCE_OF = function("balanceOf(address) returns (uint256)")
