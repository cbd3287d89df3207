"""Writes a rule file and a configuration to start from, for a contract that we have never seen."""

import json
import re
from pathlib import Path

from countroom import toml
from countroom.config import chain_settings
from countroom.files.abi_file import read_abi
from countroom.node_plan import NodePlan, given_node, in_words_of_options, plan_for
from countroom.reports.shapes import Json
from countroom.skeleton import skeleton
from indexer.node.client import Node
from indexer.node.survey import NoStateError, chain_id_of, first_block_of, implementation_of
from verifier.errors import CountroomError, InputError
from verifier.evm.abi import Abi
from verifier.evm.addresses import checksummed, parse_address

_LOCAL_NODE, _LOCAL_CHAIN_ID = "http://127.0.0.1:8545", 31337
_FIRST_LOCAL_CONTRACT = "0x5FbDB2315678afecb367f032d93F642f64180aa3"
_NO_NODE = "The chain is that of a local anvil or Hardhat node. For another, change chain_id, rpc and start_block."
_NO_ADDRESS = "The address is that of the first contract deployed on a local node. Change it once yours is deployed."
_PROXY_EVENTS = {"Upgraded", "AdminChanged", "BeaconUpgraded"}
_NOT_CLASS_NAMES = {"", "abi", "none", "true", "false", "native", "bet", "game", "refund", "settlement"}
"""These names say nothing, or are taken by Python or by the rule file's imports."""


def write_project(folder: Path, abi_path: Path, address_text: str | None, rpc: list[str], ws: str | None) -> Json:
    address, entries = parse_address(address_text or _FIRST_LOCAL_CONTRACT), read_abi(abi_path)
    abi = Abi(entries)
    name = re.sub(r"^\d+|[\W_]", "", abi_path.name.split(".")[0], flags=re.ASCII)
    name = "MyGame" if name.lower() in _NOT_CLASS_NAMES else name[:1].upper() + name[1:]
    rule_path, abi_copy, config_path = folder / "rules.py", folder / f"{name}.json", folder / "countroom.toml"
    paths = [rule_path, abi_copy, config_path]
    is_in_place = abi_copy.exists() and abi_copy.samefile(abi_path)
    for path in paths:
        if path.exists() and not (is_in_place and path is abi_copy):
            raise InputError(f"{path} already exists. Choose another folder, or move it away.")

    if rpc:
        chain_id, start_block, implementation, plan = _look_at(address if address_text else None, rpc, ws)
    elif ws:
        raise InputError("--ws needs --rpc too.")
    else:
        rpc, chain_id, start_block, implementation = [_LOCAL_NODE], _LOCAL_CHAIN_ID, 0, None
        plan = NodePlan(notes=[_NO_NODE])
    notes = plan.notes if address_text else [*plan.notes, _NO_ADDRESS]
    if not {event.name for event in abi.events} - _PROXY_EVENTS:
        advice = (
            f"Give the ABI of its implementation, {checksummed(implementation)}."
            if implementation
            else "Give the game's."
        )
        raise InputError(f"{abi_path} has no event of a game, so it is a proxy's or another contract's ABI. {advice}")
    if implementation:
        notes.append(f"The contract is a proxy for {checksummed(implementation)}. The ABI must be that one's.")
    contract = {
        "chain": "main",
        "kind": f"rules.py:{name}",
        "address": checksummed(address),
        "start_block": start_block,
    }
    config = "".join(f"# {note}\n" for note in notes)
    config += toml.table("[chains.main]", {"chain_id": chain_id, "rpc": rpc} | plan.settings)
    config += toml.table("[[contracts]]", contract)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        rule_path.write_text(skeleton(name, entries), "utf-8")
        if not is_in_place:
            abi_copy.write_text("[\n" + ",\n".join(f"  {json.dumps(entry)}" for entry in entries) + "\n]\n")
        toml.write_private(config_path, config)  # The URL holds a key.
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None
    return {
        "files": list(map(str, paths)),
        "chain_id": chain_id,
        "start_block": start_block,
        "implementation": implementation and "0x" + implementation.hex(),
        "node": plan.facts,
        "notes": notes,
    }


def _look_at(address: bytes | None, rpc: list[str], ws: str | None) -> tuple[int, int, bytes | None, NodePlan]:
    """Asks the node about the chain and the contract.

    Returns the chain's id, the block to start from, the implementation if the contract is a proxy, and a plan for
    following it.
    """
    try:
        settings = chain_settings("main", {"chain_id": 1, **given_node(rpc, ws)})
        settings.chain_id = chain_id_of(settings)
        with Node("main", settings) as node:
            head = node.head().number
            if address is None:
                # A local chain starts afresh each time, so its head says nothing of where the game will be.
                return settings.chain_id, 0 if settings.chain_id == _LOCAL_CHAIN_ID else head, None, NodePlan()
            if node.lacks_contract(address):
                raise InputError(
                    f"There is no contract at {checksummed(address)} on chain {settings.chain_id}. Check --address."
                )
            try:
                start_block = first_block_of(node, address, head)
                note = f"The contract's first block is {start_block}."
            except NoStateError:
                start_block = 0
                note = "This node keeps no old state, so the first block is not known. Set start_block before a sync."
            plan = plan_for(node, [address], start_block, rpc[0], ws)
            plan.notes.insert(0, note)
            return settings.chain_id, start_block, implementation_of(node, address), plan
    except CountroomError as error:
        raise type(error)(in_words_of_options(str(error), "main")) from None
