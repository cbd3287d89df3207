"""Writes the configuration for a known deployment."""

from contextlib import suppress
from pathlib import Path

from countroom import toml
from countroom.config import chain_settings
from countroom.node_plan import given_node, in_words_of_options, plan_for, untried
from countroom.reports.shapes import Json
from indexer.node.client import Node
from indexer.node.refusals import Cause
from indexer.node.steps import StepReader
from indexer.node.survey import NoStateError, first_block_of
from indexer.presets import Deployed, catalogue
from verifier.errors import CountroomError, InputError, ServiceError, require_choice
from verifier.evm.addresses import checksummed, parse_address
from verifier.evm.logs import Header

_TEMPLATE = """\
# Written by `countroom init {preset}`. ${{NAME}} in a string is taken from the environment.

database_url = "embedded"  # A private Postgres in data_dir. Or "postgresql://user:password@host/name".
data_dir = ".countroom"    # Relative to this file.

[server]
listen = "127.0.0.1:8600"  # The token to sign in with is kept in data_dir, as ops_token.

[chains.{chain}]
rpc = {rpc}  # Add a second URL for failover and cross-checks.
{settings}
# {start}
{contracts}
# Nobody is paged until there is a receiver. Prove it with `countroom alerts test`.
# [[alerts]]
# kind = "webhook"  # Or "pagerduty" (routing_key), or "apprise" (url) for chat and mail.
# url = "https://ops.example/hook"
# secret = "${{WEBHOOK_SECRET}}"
"""
_STOPPED = """\
# This chain is reported to have stopped. Give its last block, and nothing is awaited past it.
# end_block = {last_block}
"""
_PROBED_BLOCKS = 500


def write_config(
    path: Path, preset_name: str, rpc: list[str], ws: str | None, start_block: int | None, *, force: bool
) -> Json:
    preset = catalogue().presets[require_choice("preset", preset_name, catalogue().presets)]
    contracts = catalogue().deployments[preset.deployment]
    if path.exists() and not force:
        raise InputError(f"{path} already exists. Give --force to replace it.")
    has_answered = False
    try:
        settings = chain_settings(preset.chain, preset.settings | given_node(rpc, ws))
        with Node(preset.chain, settings) as node:
            if start_block is None:
                starts, start = _find_starts(node, contracts, has_stopped=preset.has_stopped)
            else:
                starts, start = [start_block] * len(contracts), _check_start(node, start_block)
            head_block, addresses = max(0, node.highest_block), [parse_address(each.address) for each in contracts]
            has_answered = node.highest_block >= 0
            plan = plan_for(node, addresses, min(starts), rpc[0], ws) if has_answered else untried(ws)
    except CountroomError as error:
        message = in_words_of_options(str(error), preset.chain).replace(f"chains.{preset.chain}", preset_name)
        if isinstance(error, ServiceError) and not has_answered:
            message += " To write the file without the node, give --start-block."
        raise type(error)(message) from None

    tables = [
        {"chain": preset.chain, "kind": contract.kind, "address": contract.address, "start_block": block}
        for contract, block in zip(contracts, starts, strict=True)
    ]
    end_block_hint = _STOPPED.format(last_block=head_block) if preset.has_stopped else ""
    text = _TEMPLATE.format(
        preset=preset_name,
        chain=preset.chain,
        rpc=toml.value(rpc),
        settings=toml.lines(plan.settings | preset.settings) + end_block_hint,
        start=start,
        contracts="".join(toml.table("[[contracts]]", table) for table in tables),
    )
    try:
        toml.write_private(path, text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return {"path": str(path), "start_block": min(starts), "start": start, "node": plan.facts, "notes": plan.notes}


def _check_start(node: Node, start_block: int) -> str:
    start = f"Indexing starts at block {start_block}, as asked."
    try:
        node.head()
    except ServiceError:
        return f"{start} {_unchecked(node)}"
    return start


def _unchecked(node: Node) -> str:
    return f"The node did not answer, so its chain has not been checked: {str(node.last_refusal).rstrip('.')}."


def _find_starts(node: Node, contracts: list[Deployed], *, has_stopped: bool) -> tuple[list[int], str]:
    addresses = [parse_address(contract.address) for contract in contracts]
    known = [contract.first_blocks.get(node.settings.chain_id) for contract in contracts]
    try:
        head = node.head()
    except ServiceError:
        is_refused = node.last_refusal and node.last_refusal.cause is not Cause.UNREACHABLE
        if is_refused or (None in known and not has_stopped):
            raise
        starts = [block or 0 for block in known]
        return starts, f"Indexing starts at block {min(starts)}, which needs an archive node. {_unchecked(node)}"
    is_known = all(block is not None and block <= head.number for block in known)
    found = known if is_known else [_first_block(node, address, head.number) for address in addresses]
    starts = [block for block in found if block is not None]
    if len(starts) < len(contracts):
        if has_stopped and _probe_logs(node, addresses, 0, head) is not None:
            return [0] * len(contracts), "Indexing starts at block 0, since this node cannot tell the first blocks."
    elif _serves_history(node, addresses, min(starts), head):
        how = "as the preset has it" if is_known else "found by asking the node"
        return starts, f"Indexing starts at each contract's first block, {how}: the earliest is {min(starts)}."
    return [head.number] * len(contracts), (
        f"Indexing starts at the head, block {head.number}, since this node does not serve the contracts' history. "
        + ("The chain has stopped, so no bet will come: use" if has_stopped else "For that, use")
        + " an archive node."
    )


def _serves_history(node: Node, addresses: list[bytes], first_block: int, head: Header) -> bool:
    """Some pruned nodes answer for old blocks with no logs and no error. Only one with old state is believed."""
    has_logs = _probe_logs(node, addresses, first_block, head)
    return has_logs is not None and (has_logs or node.code(addresses[0], first_block) is not None)


def _probe_logs(node: Node, addresses: list[bytes], first_block: int, head: Header) -> bool | None:
    """Says whether the first few blocks hold a log, read as `sync` would. Returns None if the node refuses."""
    last_block = min(first_block + _PROBED_BLOCKS, head.number)
    with suppress(ServiceError):
        steps = StepReader(node).steps(dict.fromkeys(addresses, 0), first_block, last_block, head, is_final=True)
        return any(step.logs for step in steps)
    return None


def _first_block(node: Node, address: bytes, head_block: int) -> int | None:
    if node.code(address, head_block) == b"":
        raise InputError(f"The node's chain has no contract at {checksummed(address)}. Check the preset, and --rpc.")
    with suppress(NoStateError):
        return first_block_of(node, address, head_block)
    return None
