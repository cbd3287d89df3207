"""The countroom.toml that follows what is deployed on a scripted chain."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from countroom import toml
from tests.scripted.chain import Chain


def write_config(
    path: Path, chain: Chain, rpc: str | Sequence[str], database_url: str, *, extra: str = "", **options: Any
) -> Path:
    """`options` are those of `chain_tables`. `extra` is more TOML: alerts, the server, another chain's tables."""
    path.write_text(f"database_url = {toml.value(database_url)}\n{chain_tables(chain, rpc, **options)}\n{extra}")
    return path


def chain_tables(
    chain: Chain, rpc: str | Sequence[str], *, name: str = "test", start_block: int | None = None, **settings: Any
) -> str:
    """`settings` go into the chain's table. Each contract starts at its first block, unless `start_block` is given."""
    urls = [rpc] if isinstance(rpc, str) else list(rpc)
    tables = [toml.table(f"[chains.{name}]", {"chain_id": chain.chain_id, "rpc": urls, **settings})]
    for contract in chain.contracts.values():
        if contract.kind:
            start = contract.first_block if start_block is None else start_block
            entry = {"chain": name, "kind": contract.kind, "address": contract.address, "start_block": start}
            tables.append(toml.table("[[contracts]]", entry | contract.settings))
    return "".join(tables)
