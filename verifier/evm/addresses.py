"""Addresses and hashes: bytes inside the program, lower case in JSON, and checksummed for people."""

import re
from functools import lru_cache

from sha3 import keccak_256

from verifier.errors import InputError


def keccak(data: bytes) -> bytes:
    digest: bytes = keccak_256(data).digest()
    return digest


def to_hex(value: bytes) -> str:
    return "0x" + value.hex()


def parse_address(text: str) -> bytes:
    return _parse(text, 20, "an address")


def parse_hash(text: str) -> bytes:
    return _parse(text, 32, "a transaction hash")


def _parse(text: str, size: int, what: str) -> bytes:
    if not re.fullmatch(rf"0[xX][0-9a-fA-F]{{{2 * size}}}", text.strip()):
        raise InputError(f"{text[:80]!r} is not {what}: write 0x and {2 * size} hex digits.")
    return bytes.fromhex(text.strip()[2:])


@lru_cache(maxsize=4096)
def checksummed(address: bytes | str) -> str:
    digits = address.hex() if isinstance(address, bytes) else address[2:].lower()
    cases = keccak(digits.encode()).hex()
    return "0x" + "".join(digit.upper() if case >= "8" else digit for digit, case in zip(digits, cases, strict=False))
