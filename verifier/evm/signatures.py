"""Reads a signature such as `event Roll(uint256 indexed id)` into an entry of a JSON ABI."""

import re
from typing import Any

from verifier.errors import InputError

_TOKEN = re.compile(r"(?:\[\d*\])+|[\w.$]+|\S")
_NOT_A_NAME = {"indexed", "memory", "calldata", "storage", "payable"}


def parse_signature(text: str) -> dict[str, Any]:
    """Returns a signature's entry in a JSON ABI. A signature with no keyword is taken to be a function's."""
    tokens = _TOKEN.findall(text)[::-1]
    try:
        kind = tokens.pop() if tokens[-2] != "(" else "function"
        entry = {"type": kind, "name": tokens.pop(), "inputs": _parameters(tokens), "anonymous": "anonymous" in tokens}
        while tokens and tokens[-1] != "(":
            tokens.pop()
        return entry | {"outputs": _parameters(tokens) if tokens else []}
    except (IndexError, ValueError, RecursionError):
        raise InputError(f'{text[:120]!r} is not a signature such as "event Roll(uint256 indexed id)".') from None


def _parameters(tokens: list[str]) -> list[dict[str, Any]]:
    """Takes a list in brackets off the end of the reversed tokens."""
    if tokens.pop() != "(":
        raise ValueError
    parameters = []
    while tokens[-1] != ")":
        if tokens[-2:] == ["(", "tuple"]:
            tokens.pop()
        parameter: dict[str, Any] = (
            {"type": "tuple", "components": _parameters(tokens)} if tokens[-1] == "(" else {"type": tokens.pop()}
        )
        words = []
        while tokens[-1] not in (",", ")"):
            words.append(tokens.pop())
        parameter["type"] += "".join(word for word in words if word.startswith("["))
        names = [word for word in words if not word.startswith("[") and word not in _NOT_A_NAME]
        if len(names) > 1:
            raise ValueError
        parameters.append(parameter | {"name": "".join(names), "indexed": "indexed" in words})
        if tokens[-1] == ",":
            tokens.pop()
    tokens.pop()
    return parameters
