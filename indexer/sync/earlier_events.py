"""Logs from before the first block that a deriver is given: those that set rates, and those that placed bets."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import blake2b

import msgspec

from indexer.node.client import Node
from indexer.node.steps import StepReader
from indexer.sync.evidence import Evidence
from verifier.books.source import Source
from verifier.errors import ServiceError
from verifier.evm.logs import Log

_MOST_RANGES = 500
"""Beyond this, the search would cost much of a free plan's day."""
_MOST_SECONDS, _HURRIED_SECONDS = 60, 10


def before_start(
    remembered: Mapping[bytes, set[bytes]], starts: Mapping[bytes, int], source: Source, evidence: Evidence
) -> list[Log]:
    """From before each contract's `start_block`, if the node serves them all at a fair cost."""
    logs: list[Log] = []
    for address, topics in remembered.items():
        start = starts.get(address, 0)
        if start and not source.starts_at_deployment(address, start):
            logs += between(evidence, address, topics, 0, start - 1) or []
    return logs


def between(
    evidence: Evidence, address: bytes, topics: set[bytes], first: int, last: int, seconds: float = _MOST_SECONDS
) -> list[Log] | None:
    """None unless all of them can be had. Either answer is stored."""
    if first > last:
        return []
    key = b"logs:earlier" + address + blake2b(msgspec.msgpack.encode((sorted(topics), first)), digest_size=12).digest()
    return evidence.whole_logs(key, last, lambda node: _search(node, [address], topics, (first, last), seconds))


def of_contracts(evidence: Evidence, addresses: Sequence[bytes], first: int, last: int, most: int) -> list[Log] | None:
    """All of their logs, unless there are over `most`. A finding may be waiting, so it is given less time."""
    key = b"logs:all" + blake2b(msgspec.msgpack.encode((addresses, first, last)), digest_size=12).digest()
    return evidence.whole_logs(
        key, last, lambda node: _search(node, addresses, None, (first, last), _HURRIED_SECONDS, most)
    )


def _search(
    node: Node,
    addresses: Sequence[bytes],
    topics: set[bytes] | None,
    blocks: tuple[int, int],
    seconds: float,
    most: int | None = None,
) -> list[Log] | None:
    reader = StepReader(node, [sorted(topics)]) if topics else StepReader(node)
    (first, last), logs, deadline = blocks, list[Log](), time.monotonic() + seconds
    with suppress(ServiceError):
        anchor = node.header(last := min(last, node.head().number))
        for end, found in reader.logs.ranges(dict.fromkeys(addresses, 0), first, last, anchor):
            logs += found
            is_costly = (last - end) // (reader.logs.span_cap or last + 1) > _MOST_RANGES or time.monotonic() > deadline
            if is_costly or (most is not None and len(logs) > most):
                return None
        return list(reader.checked(logs, last, [anchor], is_final=True).logs)
    node.head()  # If it is down altogether, that is no answer to keep.
    return None
