"""What a node can tell of itself and of a contract, before anything is followed."""

from bisect import bisect_left

from indexer.node.client import Node
from indexer.node.endpoint import Endpoint
from indexer.node.meter import Meter
from indexer.node.refusals import RefusalError
from indexer.settings import ChainSettings
from verifier.errors import ServiceError
from verifier.evm.abi import function
from verifier.evm.addresses import keccak, to_hex


class NoStateError(Exception):
    pass


def chain_id_of(settings: ChainSettings) -> int:
    for rpc in settings.rpc * 2:
        endpoint = Endpoint(rpc, settings, Meter())
        try:
            return int(endpoint.call("eth_chainId", [], str), 16)
        except (RefusalError, ValueError) as error:
            failure = ServiceError(f"The node at {endpoint.host} failed: {str(error).rstrip('.')}. Check --rpc.")
        finally:
            endpoint.close()
    raise failure


def first_block_of(node: Node, address: bytes, head_block: int) -> int:
    """Of a contract that exists at the head."""

    def has_code(block: int) -> bool:
        code = node.code(address, block)
        if code is None:
            raise NoStateError
        return bool(code)

    return bisect_left(range(head_block), True, key=has_code)


def implementation_of(node: Node, proxy: bytes, block: str = "latest") -> bytes | None:
    """By EIP-1967, also through a beacon."""

    def slot(name: str) -> bytes | None:
        number = int.from_bytes(keccak(f"eip1967.proxy.{name}".encode())) - 1
        word = int(node.lookup("eth_getStorageAt", [to_hex(proxy), hex(number), block], str) or "0x0", 16)
        return (word % 2**160).to_bytes(20) if word else None

    if beacon := slot("beacon"):
        return (node.call(beacon, function("implementation()").call_data(), None) or b"")[12:32] or None
    return slot("implementation")
