"""Reads a token's symbol and decimals."""

from indexer.node.client import Node
from verifier.evm.abi import function
from verifier.evm.addresses import checksummed
from verifier.evm.tokens import Token, plain_text

_MAX_DECIMALS = 77


def read_token(node: Node, address: bytes) -> Token | None:
    """Returns None if the node or the contract gives no usable decimals."""
    decimals, reply = (
        node.call(address, function(name).call_data(), None) or b"" for name in ("decimals()", "symbol()")
    )
    symbol = plain_text((reply[64:] or reply).decode(errors="replace"))  # A string, or in old tokens a bytes32.
    places = int.from_bytes(decimals[:32])
    return Token(symbol or checksummed(address), places) if len(decimals) >= 32 and places <= _MAX_DECIMALS else None
