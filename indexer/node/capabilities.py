"""Finds what a node can do by trying it, so that `init` and `new` can describe it and choose settings."""

import re
import time
from bisect import bisect_left
from collections.abc import Collection
from contextlib import suppress
from itertools import islice

from msgspec import Struct

from indexer.node.client import CANNOT_ANSWER, Node
from indexer.node.doorbell import subscribed
from indexer.node.failover import NoHistoryError
from indexer.node.flat_traces import TraceSearcher
from indexer.node.ranges import LogReader
from indexer.node.refusals import Cause, RefusalError
from indexer.node.survey import is_undeployed
from indexer.settings import socket_url
from verifier.errors import ServiceError
from verifier.evm.logs import NO_HEADER, Header

_TRIED_RANGES = 12
_TRIED_BLOCKS = (100, 2_000, 10_000, 100_000, 1_000_000)
_SOCKET_SECONDS = 3
_BLOCKS_FOR_A_TRANSACTION = 8
_NO_SUCH_TRANSACTION = re.compile("not found|no result|unable to find|unknown transaction|transaction hash", re.I)


class Capabilities(Struct):
    max_blocks: int | None
    """One request for logs may cover this many blocks. It is None if no limit was met."""
    state_blocks: int | None
    """The node has state for this many blocks. It is None if it has state as far back as was tried."""
    has_traces: bool
    searches_traces: bool
    """This is true if the node has `trace_filter`."""
    socket_failure: str | None
    request_seconds: float


class _Block(Struct):
    transactions: list[str] = []


def try_out(node: Node, addresses: Collection[bytes], first_block: int) -> Capabilities:
    """Tries the node, and raises ServiceError if it serves no logs. `addresses` have existed since `first_block`."""
    node.head()
    started = time.monotonic()
    head, seconds = node.head(), time.monotonic() - started
    return Capabilities(
        _max_blocks(node, addresses, head),
        _state_blocks(node, next(iter(addresses)), first_block, head),
        _has_traces(node, head),
        TraceSearcher(node).fetch(addresses, range(head.number, head.number + 1), most_calls=2) is not None,
        _socket_failure(node, addresses),
        seconds,
    )


def _max_blocks(node: Node, addresses: Collection[bytes], head: Header) -> int | None:
    """Finds the node's limit on a range of logs. It asks for a topic that no event has, to keep replies small."""
    reader, starts = LogReader(node, [[bytes(32)]], is_confirmed=False), dict.fromkeys(addresses, 0)
    list(reader.ranges(starts, head.number, head.number, NO_HEADER))
    with suppress(NoHistoryError):
        for blocks in _TRIED_BLOCKS:
            list(islice(reader.ranges(starts, max(head.number - blocks + 1, 0), head.number, head), _TRIED_RANGES))
            if reader.span_cap:
                break
    return reader.span_cap


def _state_blocks(node: Node, address: bytes, first_block: int, head: Header) -> int | None:
    blocks = range(min(first_block, head.number), head.number)
    if not blocks or node.code(address, blocks.start):
        return None
    oldest = blocks.start + bisect_left(blocks, True, key=lambda block: bool(node.code(address, block)))
    if node.code(address, oldest - 1) == b"" and is_undeployed(node, address, oldest - 1):
        return None
    return head.number - oldest


def _has_traces(node: Node, head: Header) -> bool:
    """Traces a recent transaction. If there is none, it sees whether the node looks for one that does not exist."""
    numbers = range(head.number, max(head.number - _BLOCKS_FOR_A_TRANSACTION, -1), -1)
    blocks = (node.lookup("eth_getBlockByNumber", [hex(number), False], _Block) for number in numbers)
    tx_hash = next((block.transactions[-1] for block in blocks if block and block.transactions), None)
    params = [tx_hash or "0x" + "00" * 32, {"tracer": "callTracer"}]
    try:
        node.ask(lambda each: each.call("debug_traceTransaction", params, dict), pass_on=set(Cause))
    except RefusalError as refusal:
        return not tx_hash and refusal.cause not in CANNOT_ANSWER and bool(_NO_SUCH_TRANSACTION.search(str(refusal)))
    return True


def _socket_failure(node: Node, addresses: Collection[bytes]) -> str | None:
    url = node.settings.ws or socket_url(node.settings.rpc[0].url)
    settings = node.settings.model_copy(update={"ws": url, "timeout_seconds": _SOCKET_SECONDS})
    try:
        with subscribed(settings, addresses, node.meter):
            return None
    except ServiceError as error:
        return str(error)
