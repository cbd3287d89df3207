"""Calls to the reference contracts, encoded from their compiled artifacts."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from eth_utils.abi import function_abi_to_4byte_selector, get_abi_input_types, get_abi_output_types
from web3 import Web3

from countroom.devnet.anvil import Anvil
from countroom.devnet.transaction import Transaction

SOURCES = Path(__file__).parent / "contracts"


def artifact_path(name: str) -> Path:
    return SOURCES / "artifacts" / f"{name}.json"


@dataclass(frozen=True)
class Contract:
    anvil: Anvil
    name: str
    address: str
    start_block: int

    @classmethod
    def deploy(cls, anvil: Anvil, name: str, owner: str, *arguments: object, value: int = 0) -> "Contract":
        code = _encode(anvil, name, "constructor", arguments)
        creation = anvil.send(Transaction(owner, None, code, value, label=f"Deploying {name}"))
        return cls(anvil, name, creation.receipt["contractAddress"], creation.block_number)

    def send(self, sender: str, function: str, *arguments: object, value: int = 0) -> Transaction:
        data = _encode(self.anvil, self.name, function, arguments)
        return self.anvil.send(Transaction(sender, self.address, data, value, label=f"{self.name}.{function}"))

    def read(self, function: str, *arguments: object, block_number: int | None = None) -> Any:
        call = {"to": self.address, "data": _encode(self.anvil, self.name, function, arguments)}
        reply = self.anvil.rpc("eth_call", call, "latest" if block_number is None else hex(block_number))
        outputs = _functions(self.name)[function].outputs
        return self.anvil.web3.codec.decode(outputs, Web3.to_bytes(hexstr=reply))[0]


class _Function(NamedTuple):
    prefix: bytes  # The selector or, for the constructor, the bytecode.
    inputs: list[str]
    outputs: list[str]


def _encode(anvil: Anvil, contract_name: str, function: str, arguments: tuple[object, ...]) -> str:
    # web3's contract objects take 0.5 ms to encode a call, which would double the time of a long run of traffic.
    prefix, inputs, _ = _functions(contract_name)[function]
    return "0x" + (prefix + anvil.web3.codec.encode(inputs, arguments)).hex()


@cache
def _functions(contract_name: str) -> dict[str, _Function]:
    artifact = json.loads(artifact_path(contract_name).read_text())
    bytecode = Web3.to_bytes(hexstr=artifact["bytecode"])
    functions = {"constructor": _Function(bytecode, [], [])}  # An ABI lists none for a contract that declares none.
    for abi in artifact["abi"]:
        if abi["type"] == "constructor":
            functions["constructor"] = _Function(bytecode, get_abi_input_types(abi), [])
        elif abi["type"] == "function":
            selector = function_abi_to_4byte_selector(abi)
            functions[abi["name"]] = _Function(selector, get_abi_input_types(abi), get_abi_output_types(abi))
    return functions
