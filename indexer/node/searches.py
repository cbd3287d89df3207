"""Searches a node for logs that are not followed: those of other contracts, and those from before the first block."""

import time
from collections.abc import Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import Any

import lz4.block
from msgspec import Struct, msgpack

from indexer.node.client import ChainMovedError, Node
from indexer.node.failover import NodeError
from indexer.node.flat_traces import TraceSearcher
from indexer.node.questions import Answer
from indexer.node.ranges import LogReader, Topics
from indexer.node.steps import StepReader
from verifier.errors import ServiceError
from verifier.evm.evidence import Kind, Search, Seen
from verifier.evm.logs import NO_HEADER, Log
from verifier.evm.tokens import NATIVE

_MOST_IDS = 500
"""One request names at most this many ids. Nodes allow a thousand."""
_MOST_RANGES = 500
"""Beyond this, a search for earlier logs would cost much of a free plan's day."""
_FEW_BLOCKS = 16
"""A reply for this few blocks is too short to be cut off."""
_SEEN = msgpack.Decoder(list[Seen])


class Order(Struct):
    """A search as it was last made, so that it can be made ahead for the blocks that follow."""

    addresses: list[bytes]
    last_block: int
    ids: Sequence[bytes]
    """These are the ids that the search did not find."""
    most_calls: int = 0


def packed(items: Sequence[Any]) -> bytes:
    data: bytes = lz4.block.compress(msgpack.encode(items))
    return data


def unpacked(data: bytes, item_type: Any) -> list[Any]:
    return msgpack.decode(lz4.block.decompress(data), type=list[item_type])


def digest(*parts: object) -> bytes:
    return blake2b(msgpack.encode(parts), digest_size=12).digest()


def subject_of(search: Search, address: bytes) -> bytes:
    return address + digest(search.topics, search.scope)


def answer_of(search: Search, address: bytes, blocks: range, logs: Sequence[Seen] | None) -> Answer:
    data = None if logs is None else packed([log for log in logs if log.address == address])
    return Answer(Kind.SEARCH, subject_of(search, address), blocks[0], blocks[-1], data)


def logs_in(answer: Answer) -> list[Seen]:
    """Returns the answer's logs within its blocks. A reorg or a newer answer may have cut those, but not its data."""
    first, last = answer.first_block, answer.last_block
    logs = _SEEN.decode(lz4.block.decompress(answer.data)) if answer.data else []
    return [log for log in logs if first <= log.block_number <= last]


class Searcher:
    def __init__(self, node: Node) -> None:
        self.orders: dict[Search, Order] = {}
        """These are the searches that were made, and that `repeat` makes again."""
        self._node = node
        self._readers: dict[Search, LogReader] = {}
        self._traces = TraceSearcher(node)

    def take_orders(self) -> dict[Search, Order]:
        orders, self.orders = self.orders, {}
        return orders

    def add_orders(self, orders: dict[Search, Order]) -> None:
        for search, order in orders.items():
            known = self.orders.setdefault(search, order)
            known.addresses = sorted({*known.addresses, *order.addresses})

    def fetch(
        self, search: Search, addresses: list[bytes], blocks: range, ids: Sequence[bytes] = (), most_calls: int = 0
    ) -> list[Seen] | None:
        """Makes a search. Returns None if the node refuses, which leaves a check undone and does not stop the sync.

        `most_calls` is for the coin, whose search is worth only as much as the traces that it saves.
        """
        if addresses == [NATIVE]:
            logs = self._traces.fetch(search.topics[0], blocks, most_calls)
        else:
            logs = self._logs(search, addresses, blocks, ids)
        if logs is not None:
            awaited = set(ids).difference(log.topics[32:64] for log in logs) if ids else ()
            self.orders[search] = Order(addresses, blocks[-1], sorted(awaited), most_calls)
        return logs

    def _logs(self, search: Search, addresses: list[bytes], blocks: range, ids: Sequence[bytes]) -> list[Seen] | None:
        narrowed = [(*search.topics, ids[at : at + _MOST_IDS]) for at in range(0, len(ids), _MOST_IDS)]
        if search not in self._readers:
            self._readers[search] = LogReader(self._node, is_confirmed=search.is_confirmed)
        reader, starts = self._readers[search], dict.fromkeys(addresses, 0)

        def is_enough(logs: Sequence[Log]) -> bool:
            if ids:
                return {log.topics[32:64] for log in logs}.issuperset(ids)
            return bool(logs) and search.has_fallback and len(blocks) <= _FEW_BLOCKS

        def read(topics: Topics) -> list[Seen]:
            reader.narrow(topics)
            ranges = reader.ranges(starts, blocks[0], blocks[-1], NO_HEADER, is_enough)
            return [Seen.of(log) for _, found in ranges for log in found]

        try:
            return [log for topics in narrowed or [search.topics] for log in read(topics)]
        except ServiceError as error:
            _raise_unless_refusal(error, self._node)
            return None

    def repeat(self, blocks: range) -> list[Answer]:
        """Makes each search of `orders` for these blocks."""
        answers: list[Answer] = []

        def fetch(search: Search, order: Order, blocks: range, ids: Sequence[bytes] = ()) -> list[Seen] | None:
            logs = self.fetch(search, order.addresses, blocks, ids, order.most_calls)
            answers.extend(answer_of(search, address, blocks, logs) for address in order.addresses)
            return logs

        sources_of_ids = {search.ids_from for search in self.orders}
        for search, order in list(self.orders.items()):
            if search.ids_from:  # The ids must be all that are awaited, so the blocks since the order are searched too.
                since_order = range(min(order.last_block + 1, blocks.start), blocks.stop)
                sources = fetch(search.ids_from, order, since_order)
                ids = sorted({*order.ids, *(log.data[:32] for log in sources or ())})
                if not (ids and sources is not None and fetch(search, order, since_order, ids)):
                    del self.orders[search]
            elif search not in sources_of_ids:
                fetch(search, order, blocks)
        return answers


def whole_logs(
    node: Node, addresses: Sequence[bytes], topics: Topics, blocks: range, seconds: float, most: int | None = None
) -> list[Log] | None:
    """Returns logs with every field that a rule may read, or None unless all can be had in time and at a fair cost."""
    reader, logs, deadline = StepReader(node, topics), list[Log](), time.monotonic() + seconds
    with suppress(ServiceError):
        anchor = node.header(last := min(blocks[-1], node.head().number))
        for end, found in reader.logs.ranges(dict.fromkeys(addresses, 0), blocks[0], last, anchor):
            logs += found
            is_costly = (last - end) // (reader.logs.span_cap or last + 1) > _MOST_RANGES or time.monotonic() > deadline
            if is_costly or (most is not None and len(logs) > most):
                return None
        return list(reader.checked(logs, last, [anchor], is_final=True).logs)
    node.head()  # If it is down altogether, that is no answer to keep.
    return None


def _raise_unless_refusal(error: ServiceError, node: Node) -> None:
    """Raises unless the error is a refusal by a node that is otherwise well. Only that is an answer to keep."""
    if isinstance(error, ChainMovedError) or (isinstance(error, NodeError) and error.may_pass):
        raise error
    node.head()
