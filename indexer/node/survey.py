"""What a node can tell of itself and of a contract, before anything is followed."""

from bisect import bisect_left
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from indexer.node.client import Node
from indexer.node.endpoint import Endpoint
from indexer.node.failover import NoHistoryError
from indexer.node.meter import Meter
from indexer.node.ranges import LogReader
from indexer.node.refusals import RefusalError
from verifier.errors import ServiceError
from verifier.evm.abi import function
from verifier.evm.addresses import keccak, to_hex
from verifier.evm.logs import NO_HEADER

if TYPE_CHECKING:  # A worker starts sooner without pydantic.
    from indexer.settings import ChainSettings

_NEAR_BLOCKS, _NEAR_RANGES = 1_000, 2


class NoStateError(Exception):
    pass


def chain_id_of(settings: "ChainSettings") -> int:
    for rpc in settings.rpc * 2:
        endpoint = Endpoint("--rpc", rpc, settings, Meter())
        try:
            return int(endpoint.call("eth_chainId", [], str), 16)
        except (RefusalError, ValueError) as error:
            failure = ServiceError(f"The node at {endpoint.name} failed: {str(error).rstrip('.')}. Check it.")
        finally:
            endpoint.close()
    raise failure


def first_block_of(node: Node, address: bytes, head_block: int) -> int:
    """Finds the block that deployed a contract which exists at the head, or raises NoStateError."""

    def has_code(block: int) -> bool:
        code = node.code(address, block)
        if code is None:
            raise NoStateError
        return bool(code)

    first_block = bisect_left(range(head_block), True, key=has_code)
    if first_block and not is_undeployed(node, address, first_block - 1):
        raise NoStateError
    return first_block


def is_undeployed(node: Node, address: bytes, block: int) -> bool:
    """Says whether the contract was really not yet deployed, at a block where the node shows no code.

    Some nodes show none for all old blocks, which a log near the block gives away.
    """
    reader, head_block = LogReader(node, is_confirmed=False), max(node.highest_block, block)

    def first_log(first: int, last: int) -> int | None:
        for _, logs in islice(reader.ranges({address: 0}, max(first, 0), last, NO_HEADER), _NEAR_RANGES):
            if logs:
                return logs[0].block_number
        return None

    with suppress(NoHistoryError):
        reach, later = 0, None
        while later is None:
            # A search can reveal the node's range limit, and is then made again within that.
            allowed = min(reader.span_cap or _NEAR_BLOCKS, _NEAR_BLOCKS)
            if allowed == reach:
                break
            reach = allowed
            later = first_log(block - reach + 1, min(block + reach, head_block))
        return later is None or (later > block and node.code(address, later) != b"")
    return False


def implementation_of(node: Node, proxy: bytes, block: str = "latest") -> bytes | None:
    """Returns a proxy's implementation by EIP-1967, also through a beacon, or None if it has none."""

    def slot(name: str) -> bytes | None:
        number = int.from_bytes(keccak(f"eip1967.proxy.{name}".encode())) - 1
        word = int(node.lookup("eth_getStorageAt", [to_hex(proxy), hex(number), block], str) or "0x0", 16)
        return (word % 2**160).to_bytes(20) if word else None

    if beacon := slot("beacon"):
        return (node.call(beacon, function("implementation()").call_data(), None) or b"")[12:32] or None
    return slot("implementation")
