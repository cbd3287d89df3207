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


def address_of(name: str) -> str:
    """A made-up address that is the same on every run."""
    return "0x" + sha256(name.encode()).hexdigest()[:40]


def signature_hash(signature: str) -> str:
    return "0x" + keccak.new(data=signature.encode(), digest_bits=256).hexdigest()


def event(kind: str, name: str, address: str, /, **values: Any) -> Log:
    """The event `name` of abis/`kind`.json, with its parameters given by name."""
    return _encoder(kind, name)(address, values)


@cache
def _encoder(kind: str, name: str) -> Callable[[str, dict[str, Any]], Log]:
    entries = json.loads(files("verifier.abis").joinpath(f"{kind}.json").read_text())
    inputs = {entry["name"]: entry["inputs"] for entry in entries}[name]
    topic = signature_hash(f"{name}({','.join(item['type'] for item in inputs)})")
    indexed = [(item["name"], item["type"]) for item in inputs if item["indexed"]]
    plain = [item for item in inputs if not item["indexed"]]
    encode_data: Callable[[Sequence[Any]], bytes] = registry.get_tuple_encoder(*(item["type"] for item in plain))

    def encode_log(address: str, values: dict[str, Any]) -> Log:
        topics = ("0x" + encode([abi_type], [values[field]]).hex() for field, abi_type in indexed)
        return Log(address, (topic, *topics), encode_data([values[item["name"]] for item in plain]))

    return encode_log
