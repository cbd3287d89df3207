"""Calls to the reference contracts, encoded from their compiled artifacts."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from Crypto.Hash import keccak
from eth_abi.abi import decode, encode

from countroom.devnet.anvil import Anvil
from countroom.devnet.transaction import Transaction

SOURCES = Path(__file__).parent / "contracts"


def artifact_path(name: str) -> Path:
    return SOURCES / "artifacts" / f"{name}.json"


@dataclass(frozen=True)
class _Function:
    selector: bytes
    inputs: list[str]
    outputs: list[str]


@dataclass(frozen=True)
class Contract:
    anvil: Anvil
    name: str
    address: str
    start_block: int

    @classmethod
    def deploy(cls, anvil: Anvil, name: str, owner: str, *arguments: object, value: int = 0) -> "Contract":
        artifact = _artifact(name)
        constructor = next(entry for entry in artifact["abi"] if entry["type"] == "constructor")
        code = artifact["bytecode"] + encode(_types(constructor["inputs"]), arguments).hex()
        creation = anvil.send(Transaction(owner, None, code, value, label=f"Deploying {name}"))
        return cls(anvil, name, creation.receipt["contractAddress"], creation.block_number)

    def send(self, sender: str, function: str, *arguments: object, value: int = 0) -> Transaction:
        data = self._encode(function, arguments)
        return self.anvil.send(Transaction(sender, self.address, data, value, label=f"{self.name}.{function}"))

    def read(self, function: str, *arguments: object, block_number: int | None = None) -> Any:
        call = {"to": self.address, "data": self._encode(function, arguments)}
        reply = self.anvil.rpc("eth_call", call, "latest" if block_number is None else hex(block_number))
        [value] = decode(_function(self.name, function).outputs, bytes.fromhex(reply[2:]))
        return value

    def _encode(self, function: str, arguments: tuple[object, ...]) -> str:
        signature = _function(self.name, function)
        return "0x" + (signature.selector + encode(signature.inputs, arguments)).hex()


@cache
def _artifact(name: str) -> Any:
    return json.loads(artifact_path(name).read_text())


@cache
def _function(contract_name: str, name: str) -> _Function:
    entry = {entry.get("name"): entry for entry in _artifact(contract_name)["abi"]}[name]
    inputs = _types(entry["inputs"])
    digest = keccak.new(digest_bits=256, data=f"{name}({','.join(inputs)})".encode()).digest()
    return _Function(digest[:4], inputs, _types(entry["outputs"]))


def _types(parameters: list[dict[str, Any]]) -> list[str]:
    return [
        parameter["type"].replace("tuple", f"({','.join(_types(parameter.get('components', [])))})")
        for parameter in parameters
    ]
