"""Standard getters of tokens and vaults. Each gives None where the node or the contract cannot answer."""

from indexer.node.client import Node
from verifier.books.source import Transfer
from verifier.evm import abi
from verifier.evm.logs import Log
from verifier.evm.tokens import Token, plain_text

_TRANSFER = abi.topic("Transfer(address,address,uint256)")
_MAX_DECIMALS = 77


def read_token(node: Node, address: bytes) -> Token | None:
    decimals = abi.word_at(node.call(address, abi.call_data("decimals()"), None))
    reply = node.call(address, abi.call_data("symbol()"), None) or b""
    symbol = plain_text((reply[64:] or reply).decode(errors="replace"))  # A string, or in old tokens a bytes32.
    return Token(symbol, decimals) if symbol and decimals is not None and decimals <= _MAX_DECIMALS else None


def read_number(node: Node, address: bytes, data: bytes, block_number: int) -> int | None:
    """A contract that does not exist yet holds nothing."""
    reply = node.call(address, data, block_number) if block_number >= 0 else b""
    return 0 if reply == b"" and (block_number < 0 or node.code(address, block_number) == b"") else abi.word_at(reply)


def read_assets(node: Node, pool: bytes, block_number: int) -> int | None:
    return read_number(node, pool, abi.call_data("totalAssets()"), block_number)


def read_pool(node: Node, pool: bytes, block_number: int) -> tuple[int, int] | None:
    assets = read_assets(node, pool, block_number)
    supply = None if assets is None else read_number(node, pool, abi.call_data("totalSupply()"), block_number)
    return None if assets is None or supply is None else (assets, supply)


def transfers_in(logs: list[Log]) -> list[Transfer]:
    return [
        (log.address, log.topics[44:64], log.topics[76:], int.from_bytes(log.data))
        for log in logs
        if log.topics[:32] == _TRANSFER and len(log.topics) == 96 and len(log.data) == 32
    ]
