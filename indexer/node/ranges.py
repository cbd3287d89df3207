"""The logs of a range of blocks, all of them, from nodes that cap ranges and leave logs out without saying so."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from operator import attrgetter

from indexer.node.ceiling import Ceiling
from indexer.node.client import ChainMovedError, Node
from indexer.node.endpoint import MAX_BLOCK_REPLY_BYTES, MAX_REPLY_BYTES, Endpoint
from indexer.node.failover import MAX_ATTEMPTS
from indexer.node.refusals import Cause, RefusalError
from indexer.threads import in_background
from verifier.evm.addresses import to_hex
from verifier.evm.logs import MAX_LOG_INDEX, Header, Log, Position, WireLog

LOGS_PER_REPLY = 3_000
"""What we aim for. Larger replies save little time and cost memory."""
_FIRST_SPAN = 2_000
_MAX_SPAN = 2_000_000
_IN_FLIGHT, _IN_FLIGHT_WHEN_SPARSE = 3, 8
_CONFIRMATIONS_ONCE_CAUGHT = 3
_TOO_LARGE = (Cause.TOO_MANY_BLOCKS, Cause.TOO_MANY_LOGS)
_MAYBE_TOO_LARGE = (Cause.TIMEOUT, Cause.OTHER, Cause.OVERLOADED)

Starts = Mapping[bytes, int]
"""The contracts to ask for, each with its first block."""
Topics = Sequence[Sequence[bytes]]
"""For each place, the topics that a log may have there. None at all means any."""


class _SpanShrankError(Exception):
    pass


class LogReader:
    def __init__(self, node: Node, topics: Topics = (), *, is_confirmed: bool = True) -> None:
        self._node, self._is_confirmed = node, is_confirmed
        self.narrow(topics)
        self._span = _FIRST_SPAN
        self._span_cap = Ceiling(_MAX_SPAN, patience=512)
        self._was_refused = False

    def narrow(self, topics: Topics) -> None:
        self._filter = {"topics": [list(map(to_hex, each)) or None for each in topics]} if topics else {}

    def ranges(self, starts: Starts, first: int, last: int, tip: Header) -> Iterator[tuple[int, list[Log]]]:
        """Yields the last block and the logs of consecutive ranges, and fetches a few ahead."""
        in_flight: deque[tuple[int, Future[tuple[int, list[Log]]]]] = deque()
        window = _IN_FLIGHT
        while in_flight or first <= last:
            while first <= last and len(in_flight) < window:
                end = min(first + self._span - 1, last)
                in_flight.append((end, in_background(self._read, starts, first, end, tip)))
                first = end + 1
            asked_end, future = in_flight.popleft()
            end, logs = future.result()
            if end < asked_end:  # The ranges behind this one are too large as well.
                first = end + 1
                in_flight.clear()
            is_sparse = (
                len(logs) < LOGS_PER_REPLY // 8 and self._span_cap.is_lowered and self._span == self._span_cap.value
            )
            window = _IN_FLIGHT_WHEN_SPARSE if is_sparse else _IN_FLIGHT
            yield end, logs

    def _read(self, starts: Starts, first: int, last: int, tip: Header) -> tuple[int, list[Log]]:
        """As much of the range as the node will give at once: the last block read, and the logs."""
        while True:
            wanted = {address: start for address, start in starts.items() if start <= last}
            begin = max(first, min(wanted.values(), default=last + 1))
            if begin > last:
                return last, []
            try:
                logs = self._read_confirmed(wanted, begin, last, tip)
            except _SpanShrankError:
                last = min(begin + self._span - 1, last)
            else:
                self._adapt_span(last - begin + 1, len(logs))
                return last, logs

    def _read_confirmed(self, starts: Starts, first: int, last: int, tip: Header) -> list[Log]:
        """A reply proves only the blocks before its last log's, so ask for the rest until replies add nothing."""
        if not self._is_confirmed:
            return self._request(starts, first, last, tip, None)[1]
        proven: list[Log] = []
        unproven: list[Log] = []
        asked: list[Endpoint] = []
        confirmations = lies = 0
        while confirmations < (_CONFIRMATIONS_ONCE_CAUGHT if any(each.has_omitted_logs for each in asked) else 1):
            endpoint, reply = self._request(starts, first, last, tip, asked[-1] if asked else None)
            if unproven and reply and reply[0].block_number == first and reply[0].block_hash != unproven[0].block_hash:
                raise ChainMovedError(f"Block {first} changed while it was read.")
            try:
                logs = _in_order(unproven + reply) if unproven else reply
            except ValueError as error:
                raise ChainMovedError(f"The node at {endpoint.host} contradicts itself: {error}.") from None
            if len(logs) > len(unproven) or not asked:
                if asked:
                    asked[-1].has_omitted_logs = True
                confirmations = 0
                first = logs[-1].block_number if logs else first
                split = bisect_left(logs, first, key=attrgetter("block_number"))
                proven += logs[:split]
                unproven = logs[split:]
            elif len(reply) < len(unproven):
                lies += 1
                endpoint.has_omitted_logs = True
                if lies > MAX_ATTEMPTS:
                    raise ChainMovedError(f"The node at {endpoint.host} keeps leaving out logs of block {first}.")
            else:
                confirmations += 1
            asked.append(endpoint)
        return proven + unproven

    def _request(
        self, starts: Starts, first: int, last: int, tip: Header, avoid: Endpoint | None
    ) -> tuple[Endpoint, list[Log]]:
        span = last - first + 1
        causes: list[Cause] = []

        def request(endpoint: Endpoint) -> tuple[Endpoint, list[Log]]:
            # Asked for blocks past its head, a node returns what it has with no error.
            if endpoint.head_block < last:
                endpoint.head_block = int(endpoint.call("eth_blockNumber", [], str), 16)
                if endpoint.head_block < last:
                    raise RefusalError(Cause.UNKNOWN_BLOCK, f"it has not reached block {last}")
            by_hash = first == last == tip.number and endpoint.takes_block_hash
            bounds = {"blockHash": to_hex(tip.hash)} if by_hash else {"fromBlock": hex(first), "toBlock": hex(last)}
            query = {"address": [to_hex(address) for address in starts], **bounds, **self._filter}
            max_bytes = MAX_REPLY_BYTES if span > 1 else MAX_BLOCK_REPLY_BYTES
            try:
                reply = endpoint.call("eth_getLogs", [query], list[WireLog], max_bytes)
            except RefusalError as refusal:
                causes.append(refusal.cause)
                if by_hash and sum(cause in (Cause.UNSUPPORTED, Cause.OTHER) for cause in causes) >= 2:
                    endpoint.takes_block_hash = False
                is_repeated = sum(cause in _MAYBE_TOO_LARGE for cause in causes) >= 3
                if span > 1 and (refusal.cause in _TOO_LARGE or is_repeated):
                    self._shrink_span(span, refusal)
                    endpoint.failures = 0
                    raise _SpanShrankError from None
                raise
            return endpoint, _asked_for(reply, starts, first, last)

        try:
            return self._node.ask(request, avoid=avoid, doubt=[Cause.UNKNOWN_BLOCK])
        except RefusalError as refusal:
            raise ChainMovedError(f"The node of chains.{self._node.name} lacks block {last}: {refusal}.") from None

    def _shrink_span(self, span: int, refusal: RefusalError) -> None:
        is_capped = refusal.cause is Cause.TOO_MANY_BLOCKS
        smaller = refusal.suggested_span()
        if not smaller or not 0 < smaller < span:
            smaller = _round_below(span) if is_capped else span // 2
        self._span, self._was_refused = min(self._span, smaller), True
        if is_capped:
            self._span_cap.lower(smaller, span)

    def _adapt_span(self, span: int, log_count: int) -> None:
        """Grows quickly until the first refusal, and slowly after it."""
        self._span_cap.note_success(span)
        ideal = span * LOGS_PER_REPLY // max(log_count, 1)
        if ideal < span:
            self._span = max(min(ideal, self._span), 1)
        elif span >= self._span // 2:
            grown = self._span + self._span // 4 + 1 if self._was_refused else self._span * 4
            self._span = min(ideal, grown, self._span_cap.value)


def _round_below(span: int) -> int:
    """About half. Providers' caps are round numbers, and halving 32,000 would settle for 8,000 of 10,000."""
    sizes: list[int] = [digit * 10**power for power in range(7) for digit in (1, 2, 5)]
    return max(size for size in sizes if size < span)


def _asked_for(reply: list[WireLog], starts: Starts, first: int, last: int) -> list[Log]:
    logs = [wire_log.parse() for wire_log in reply if not wire_log.removed]
    lowest = {address: max(start, first) for address, start in starts.items()}
    return _in_order([log for log in logs if lowest.get(log.address, last + 1) <= log.block_number <= last])


def _in_order(logs: list[Log]) -> list[Log]:
    """Drops repeats. Raises ValueError where two logs claim one position, so that neither is dropped."""
    block_number = log_index = -1
    for log in logs:
        if not 0 <= log.log_index < MAX_LOG_INDEX:
            raise ValueError(f"a log of block {log.block_number} has index {log.log_index}")
        if log.block_number < block_number or (log.block_number == block_number and log.log_index <= log_index):
            break
        block_number, log_index = log.block_number, log.log_index
    else:
        return logs
    by_position: dict[Position, Log] = {}
    for log in logs:
        twin = by_position.setdefault(log.position, log)
        if twin.content != log.content:
            raise ValueError(f"two logs of block {log.block_number} have index {log.log_index}")
    return _in_order([log for _, log in sorted(by_position.items())])
