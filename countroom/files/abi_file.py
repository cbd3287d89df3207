"""The events of a contract's ABI."""

import json
import re
from pathlib import Path
from typing import Any

from countroom.files.text import read_text
from verifier.errors import InputError


def read_events(path: Path) -> list[dict[str, Any]]:
    """From a bare ABI, or a Foundry or Hardhat artifact."""
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.") from None
    entries = document.get("abi") if isinstance(document, dict) else document
    try:
        events = [_event(entry) for entry in entries or [] if entry.get("type") == "event"]
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"an event in {path} lacks its name, its inputs or their types.") from None
    if not events:
        raise InputError(f"{path} holds no event. Give a JSON ABI, or a Foundry or Hardhat artifact.")
    return events


def _event(given: dict[str, Any]) -> dict[str, Any]:
    inputs = list(map(_parameter, given["inputs"]))
    return {"type": "event", "name": str(given["name"]), "anonymous": bool(given.get("anonymous")), "inputs": inputs}


def _parameter(given: dict[str, Any]) -> dict[str, Any]:
    name = re.sub(r"^(u?int)\b", r"\g<1>256", given["type"])
    parts = {"components": list(map(_parameter, given["components"]))} if name.startswith("tuple") else {}
    return {"name": str(given.get("name", "")), "type": name, "indexed": bool(given.get("indexed")), **parts}
