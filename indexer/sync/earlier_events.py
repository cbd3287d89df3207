"""The rates and tables that events set before the first block that a deriver is given."""

import time
from collections.abc import Mapping
from contextlib import suppress
from hashlib import blake2b

import msgspec

from indexer.node.client import Node
from indexer.node.steps import StepReader
from indexer.sync.chain_source import ChainSource
from indexer.sync.plan import Plan
from verifier.errors import ServiceError
from verifier.evm.logs import Log

_MOST_RANGES = 500
"""Beyond this, the search would cost much of a free plan's day."""
_MOST_SECONDS = 60


def before_start(remembered: Mapping[bytes, set[bytes]], plan: Plan, source: ChainSource) -> list[Log]:
    """From before each contract's `start_block`, if the node serves them all at a fair cost."""
    logs: list[Log] = []
    for address, topics in remembered.items():
        start = plan.starts.get(address, 0)
        if start and not source.starts_at_deployment(address, start):
            logs += between(source, address, topics, 0, start - 1) or []
    return logs


def between(
    source: ChainSource, address: bytes, topics: set[bytes], first: int, last: int, seconds: float = _MOST_SECONDS
) -> list[Log] | None:
    """None unless all of them can be had. Either answer is stored."""
    if first > last:
        return []
    key = b"logs:earlier" + address + blake2b(msgspec.msgpack.encode((sorted(topics), first)), digest_size=12).digest()
    return source.evidence.whole_logs(key, last, lambda node: _search(node, address, topics, first, last, seconds))


def _search(node: Node, address: bytes, topics: set[bytes], first: int, last: int, seconds: float) -> list[Log] | None:
    reader, logs, deadline = StepReader(node, [sorted(topics)]), list[Log](), time.monotonic() + seconds
    with suppress(ServiceError):
        anchor = node.header(last := min(last, node.head().number))
        for end, found in reader.logs.ranges({address: 0}, first, last, anchor):
            logs += found
            if (last - end) // (reader.logs.span_cap or last + 1) > _MOST_RANGES or time.monotonic() > deadline:
                return None
        return list(reader.checked(logs, last, [anchor], is_final=True).logs)
    node.head()  # If it is down altogether, that is no answer to keep.
    return None
