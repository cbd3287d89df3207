"""Logs, encoded by eth-abi from the project's ABI files."""

import json
from collections.abc import Callable, Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any, NamedTuple

from Crypto.Hash import keccak
from eth_abi.abi import encode
from eth_abi.registry import registry

ZERO_ADDRESS = "0x" + "00" * 20


class Log(NamedTuple):
    address: str
    topics: tuple[str, ...]
    data: bytes
    log_index: int | None = None  # Set only to override the log's place in its block.


Entry = dict[str, Any]
Encoder = Callable[[str, dict[str, Any]], Log]


def address_of(name: str) -> str:
    """A made-up address that is the same on every run."""
    return "0x" + sha256(name.encode()).hexdigest()[:40]


def signature_hash(signature: str) -> str:
    return "0x" + keccak.new(data=signature.encode(), digest_bits=256).hexdigest()


def event(kind: str, name: str, address: str, /, **values: Any) -> Log:
    """The event `name` of abis/`kind`.json, with its parameters given by name."""
    return _packaged_encoder(kind, name)(address, values)


def declared_event(declaration: str, address: str, /, **values: Any) -> Log:
    """An event that is in no ABI file, declared as in Solidity: `Name(address indexed who, uint256 amount)`."""
    return _declared_encoder(declaration)(address, values)


def packaged_events(kind: str) -> list[Entry]:
    return json.loads(files("verifier.abis").joinpath(f"{kind}.json").read_text())


def declared_entry(declaration: str) -> Entry:
    name, _, parameters = declaration.removesuffix(")").partition("(")
    fields = (parameter.split() for parameter in parameters.split(","))
    inputs = [{"name": words[-1], "type": words[0], "indexed": "indexed" in words} for words in fields]
    return {"type": "event", "name": name, "anonymous": False, "inputs": inputs}


@cache
def _packaged_encoder(kind: str, name: str) -> Encoder:
    return _encoder({entry["name"]: entry for entry in packaged_events(kind)}[name])


@cache
def _declared_encoder(declaration: str) -> Encoder:
    return _encoder(declared_entry(declaration))


def _encoder(entry: Entry) -> Encoder:
    inputs = entry["inputs"]
    topic = signature_hash(f"{entry['name']}({','.join(item['type'] for item in inputs)})")
    indexed = [(item["name"], item["type"]) for item in inputs if item["indexed"]]
    plain = [item for item in inputs if not item["indexed"]]
    encode_data: Callable[[Sequence[Any]], bytes] = registry.get_tuple_encoder(*(item["type"] for item in plain))

    def encode_log(address: str, values: dict[str, Any]) -> Log:
        topics = ("0x" + encode([abi_type], [values[field]]).hex() for field, abi_type in indexed)
        return Log(address, (topic, *topics), encode_data([values[item["name"]] for item in plain]))

    return encode_log
