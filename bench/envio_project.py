"""Writes an Envio project that stores each log of some contracts as one row, set up as bench/envio is."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tests.scripted.abi import Entry

TABLE_PREFIX = "Log"
_HANDLER = """\
indexer.onEvent(
  {{ contract: '{contract}', event: '{event}', fields: {{ transaction: ['hash'] }} }},
  async ({{ event, context }}) => {{
    const {{ block, logIndex, transaction, params }} = event
    context.{table}.set({{
      id: `${{block.number}}-${{logIndex}}`, block: block.number, txHash: transaction.hash, {fields}
    }})
  }},
)
"""


class Source(NamedTuple):
    """Contracts that share their events."""

    name: str
    addresses: list[str]
    events: list[Entry]


def write_project(folder: Path, sources: Sequence[Source], chain_id: int, start_block: int, interval: int) -> None:
    """`interval` is the number of blocks that Envio asks for at once."""
    for part in "abi", "src/handlers":
        (folder / part).mkdir(parents=True, exist_ok=True)
    for name in "package.json", "loopback.cjs":
        shutil.copy(Path(__file__).parent / "envio" / name, folder)
    for source in sources:
        (folder / "abi" / f"{source.name}.json").write_text(json.dumps(source.events))
    events = [(source.name, event) for source in sources for event in source.events]
    (folder / "config.yaml").write_text(_config(sources, chain_id, start_block, interval))
    (folder / "schema.graphql").write_text("".join(_table(*each) for each in events))
    handlers = "".join(_handler(*each) for each in events)
    (folder / "src/handlers/casino.ts").write_text(f"import {{ indexer }} from 'envio'\n{handlers}")


def _config(sources: Sequence[Source], chain_id: int, start_block: int, interval: int) -> str:
    """JSON is YAML too."""
    # Without `for`, HyperSync is the source and the node only a fallback.
    rpc = {"url": "${ENVIO_RPC_URL}", "for": "sync", "initial_block_interval": interval, "interval_ceiling": interval}
    chain = {
        "id": chain_id,
        "rpc": [rpc],
        "start_block": start_block,
        "end_block": "${ENVIO_END_BLOCK}",
        "contracts": [{"name": source.name, "address": source.addresses} for source in sources],
    }
    contracts = [
        {"name": name, "abi_file_path": f"abi/{name}.json", "events": [{"event": event["name"]} for event in events]}
        for name, _, events in sources
    ]
    config = {"name": "casino", "address_format": "lowercase", "field_selection": {"transaction_fields": ["hash"]}}
    text = json.dumps(config | {"contracts": contracts, "chains": [chain]}, indent=2)
    return text.replace('"${ENVIO_END_BLOCK}"', "${ENVIO_END_BLOCK}")  # It must be a number once it is filled in.


def _table(contract: str, event: Entry) -> str:
    columns = "".join(f"  {_column(field)}: {_column_type(field['type'])}\n" for field in event["inputs"])
    return f"type {_table_name(contract, event)} {{\n  id: ID!\n  block: Int!\n  txHash: String!\n{columns}}}\n"


def _handler(contract: str, event: Entry) -> str:
    fields = ", ".join(
        f"{_column(field)}: params.{field['name']}{'.map(Number)' if field['type'] == 'bool[]' else ''}"
        for field in event["inputs"]
    )
    return _HANDLER.format(contract=contract, event=event["name"], table=_table_name(contract, event), fields=fields)


def _table_name(contract: str, event: Entry) -> str:
    return f"{TABLE_PREFIX}{contract}{event['name']}"


def _column(field: Entry) -> str:
    """Every table has an `id` of its own."""
    return "betId" if field["name"] == "id" else field["name"]


def _column_type(abi_type: str) -> str:
    if abi_type.endswith("[]"):
        return "[Int!]!" if abi_type == "bool[]" else f"[{_column_type(abi_type[:-2])}]!"
    return "BigInt!" if "int" in abi_type else "Boolean!" if abi_type == "bool" else "String!"
