"""Writes TOML a table at a time, so that a file can have comments between its tables."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path


def table(header: str, settings: Mapping[str, object]) -> str:
    """Returns a table with a blank line before it. `header` has its brackets: "[server]" or "[[contracts]]"."""
    return f"\n{header}\n{lines(settings)}"


def lines(settings: Mapping[str, object]) -> str:
    return "".join(f"{_pair(key, item)}\n" for key, item in settings.items())


def value(item: object) -> str:
    if isinstance(item, Mapping):
        return "{ " + ", ".join(_pair(*pair) for pair in item.items()) + " }"
    if isinstance(item, list | tuple):
        return "[" + ", ".join(map(value, item)) + "]"
    # Strings, numbers and booleans are as in JSON, except that TOML allows no bare DEL.
    return json.dumps(item, ensure_ascii=False).replace("\x7f", r"\u007f")


def write_private(path: Path, text: str) -> None:
    """Only the owner may read the file, even if it existed, since a node's URL holds a key."""
    with open(path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        os.fchmod(file.fileno(), 0o600)
        file.write(text)


def _pair(key: str, item: object) -> str:
    is_valid = re.fullmatch(r'[A-Za-z0-9_-]+|"[^"]*"', key)  # Bare, or quoted already.
    return f"{key if is_valid else value(key)} = {value(item)}"
