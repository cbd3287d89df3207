"""Writes the parts of a countroom.toml that describe a devnet."""

import json
from collections.abc import Mapping

from countroom.devnet.anvil import Anvil
from countroom.devnet.contract import Contract

CHAIN = "devnet"


def chain_table(anvil: Anvil) -> str:
    return table(f"[chains.{CHAIN}]", chain_id=anvil.chain_id, rpc=[anvil.url])


def contract_table(contract: Contract, kind: str, **settings: object) -> str:
    return table(
        "[[contracts]]", chain=CHAIN, kind=kind, address=contract.address, start_block=contract.start_block, **settings
    )


def table(header: str, **settings: object) -> str:
    return f"\n{header}\n" + "".join(setting(key, value) for key, value in settings.items())


def setting(key: str, value: object) -> str:
    return f"{key} = {_toml(value)}\n"


def _toml(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)  # Strings, integers, booleans and arrays are the same in both.
