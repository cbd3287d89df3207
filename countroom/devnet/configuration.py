"""Writes the parts of a countroom.toml that describe a devnet."""

from countroom import toml
from countroom.devnet.anvil import Anvil
from countroom.devnet.contract import Contract

CHAIN = "devnet"


def chain_table(anvil: Anvil) -> str:
    return toml.table(f"[chains.{CHAIN}]", {"chain_id": anvil.chain_id, "rpc": [anvil.url]})


def contract_table(contract: Contract, kind: str, **settings: object) -> str:
    identity = {"chain": CHAIN, "kind": kind, "address": contract.address, "start_block": contract.start_block}
    return toml.table("[[contracts]]", identity | settings)


def rule_table(from_block: int, **settings: object) -> str:
    return toml.table("[[contracts.rules]]", {"from_block": from_block} | settings)
