"""The deployments that we know, from `abis/presets.json`."""

from functools import cache
from importlib.resources import files
from typing import Any

import msgspec


class Deployed(msgspec.Struct):
    kind: str
    address: str
    first_blocks: dict[int, int] = {}
    """This holds the contract's first block, by chain id."""


class Preset(msgspec.Struct):
    deployment: str
    chain: str
    settings: dict[str, Any]
    has_stopped: bool = False


class Catalogue(msgspec.Struct):
    deployments: dict[str, list[Deployed]]
    presets: dict[str, Preset]


@cache
def catalogue() -> Catalogue:
    return msgspec.json.decode((files("verifier.abis") / "presets.json").read_bytes(), type=Catalogue)


def is_first_block(chain_id: int, address: bytes, block_number: int) -> bool:
    """Says whether the block is known to lie between the start of the contract's deployment and its own first block."""
    for deployment in catalogue().deployments.values():
        firsts = {
            bytes.fromhex(c.address[2:]): c.first_blocks[chain_id] for c in deployment if chain_id in c.first_blocks
        }
        if address in firsts:
            return min(firsts.values()) <= block_number <= firsts[address]
    return False
