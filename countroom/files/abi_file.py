"""A contract's ABI, as compilers, frameworks and explorers save it."""

import ast
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from countroom.files.source import read_text
from verifier.errors import InputError
from verifier.evm.abi import Abi
from verifier.evm.tokens import plain_text

Entries = list[dict[str, Any] | str]

_SIGNATURE = re.compile(
    r"\b(?:event|function)\s+[\w$]+\s*\((?:[^;{}\"'`](?!\b(?:event|function|error|constructor)\b))*"
)
_STRING = r""""(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'"""
_ARRAY_NAME = r"\b(?:const|let|var)\s+(\w+)|^(\w+) ?=|\b(\w+) ====="
"""This matches an array's name in JavaScript, in Python, and in the heading that solc prints."""
_MAX_DEPTH = 6


def read_abi(path: Path) -> Entries:
    """Returns the ABI's events and functions. A file of several contracts is refused, unless it is named after one."""
    text = read_text(path)
    found = dict(_abis_in(_parsed(text), "", 0)) or {"": _signatures(text)}
    with_events = {name: abi for name, abi in found.items() if any(_kind(entry) == "event" for entry in abi)}
    candidates = {name: abi for name, abi in with_events.items() if name == path.stem} or with_events or found
    name, entries = next(iter(candidates.items()))
    if name and any(abi != entries for abi in candidates.values()):
        raise InputError(
            f"{path} holds several ABIs: {', '.join(candidates)}. Name the file after the one that you mean."
        )
    entries = [entry for entry in entries if _kind(entry) in ("event", "function")]
    if not entries:
        raise InputError(
            f"{path} holds no event or function. Give a JSON ABI, an artifact, an explorer's reply or signatures. "
            f"It begins: {plain_text(' '.join(text[:200].split()), 120) or 'nothing'}"
        )
    try:
        Abi(entries)
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"an entry in {path} lacks its name, its inputs or their types.") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return entries


def _parsed(text: str) -> object:
    """Parses the text as JSON. Failing that, returns the arrays of a JavaScript or Python file, by name."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    arrays: dict[str, object] = {}
    for name, literal in _array_literals(text):
        literal = re.sub(r"([{,]\s*)(\w+)\s*:", r'\1"\2":', literal)
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = ast.literal_eval(re.sub(r"(?<=:)\s*(true|false)\b", lambda word: word[1].title(), literal))
            arrays[name if name and name not in arrays else f"array {len(arrays) + 1}"] = value
    return arrays


def _array_literals(text: str) -> Iterator[tuple[str, str]]:
    """Yields the outermost array literals without their comments, each with the name that comes before it."""
    code = re.sub(rf"({_STRING})|//.*|/\*(?s:.*?)\*/", lambda match: match[1] or "", text)
    name, start, depth = "", 0, 0
    for token in re.finditer(rf"{_STRING}|{_ARRAY_NAME}|[\[\]]", code, re.MULTILINE):
        if token.lastindex:
            name = token[token.lastindex]
        elif token[0] == "[":
            if not depth:
                start = token.start()
            depth += 1
        elif token[0] == "]" and depth:
            depth -= 1
            if not depth:
                yield name, code[start : token.end()]


def _abis_in(value: object, name: str, depth: int) -> Iterator[tuple[str, Entries]]:
    """Yields each ABI in the value, with the name of its contract where the file gives one."""
    if depth > _MAX_DEPTH:
        return
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):  # Explorers put JSON inside a string.
        yield from _abis_in(_parsed(value), name, depth + 1)
    elif isinstance(value, list) and any(_kind(entry) in ("event", "function") for entry in value):
        yield name, value
    elif isinstance(value, list):
        for item in value:
            yield from _abis_in(item, name, depth + 1)
    elif isinstance(value, dict):
        own = value.get("abi") or value.get("ABI")
        for key, item in [(name, own)] if own else value.items():
            yield from _abis_in(item, re.split(r"[:/]", str(key))[-1], depth + 1)


def _kind(entry: object) -> object:
    if isinstance(entry, str):
        return entry.split()[0] if "(" in entry else None
    return entry.get("type", "function" if "inputs" in entry else None) if isinstance(entry, dict) else None


def _signatures(text: str) -> Entries:
    """Finds the signatures in a list of them, or in a Solidity interface. JSON that is cut short gives none."""
    code = re.sub(r"//.*|/\*(?s:.*?)\*/", "", "" if text.lstrip().startswith(("[", "{")) else text)
    return [" ".join(match.split()).rstrip(",") for match in _SIGNATURE.findall(code)]
