"""The logs of a range of blocks, all of them, from nodes that cap ranges and leave logs out without saying so."""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from operator import attrgetter
from typing import Any

from indexer.node.client import ChainMovedError, Node
from indexer.node.endpoint import MAX_BLOCK_REPLY_BYTES, MAX_REPLY_BYTES, Endpoint
from indexer.node.failover import MAX_ATTEMPTS, NodeError, NoHistoryError
from indexer.node.refusals import Cause, RefusalError
from indexer.threads import in_background
from verifier.evm.addresses import to_hex
from verifier.evm.logs import MAX_BLOCK, MAX_LOG_INDEX, Header, Log, Position, WireLog

LOGS_PER_REPLY = 3_000
"""Ranges are sized so that a reply holds about this many logs. Larger replies save little time and cost memory."""
_FIRST_SPAN = 2_000
_IN_FLIGHT_WHEN_DENSE = 3
"""Thinner replies are fetched further ahead, as far as the node allows, up to as many logs and bytes as these hold."""
_BLOCK_HASH_TRIES = 3
_CONFIRMATIONS_ONCE_CAUGHT = 3
_TOO_LARGE = (Cause.TOO_MANY_BLOCKS, Cause.TOO_MANY_LOGS)
_WHATEVER_THE_SIZE = (Cause.RATE_LIMIT, Cause.UNREACHABLE, Cause.UNKNOWN_BLOCK, Cause.NO_HISTORY)
_UNEXPLAINED_TRIES = 3

Starts = Mapping[bytes, int]
"""This maps each contract to ask for to its first block."""
Topics = Sequence[Sequence[bytes]]
"""This lists, for each place, the topics that a log may have there. An empty list allows any."""
IsEnough = Callable[[Sequence[Log]], bool]
"""Says whether a reply holds what was expected of it on other grounds, and so need not be confirmed by a second."""


def is_empty(logs: Sequence[Log]) -> bool:
    """Accepts an empty reply. Use it where another witness, such as the socket, saw no logs."""
    return not logs


def reaches(last_seen: Position) -> IsEnough:
    """Accepts a reply that ends in the block of the last log that another witness saw, at that log or later."""
    return lambda logs: bool(logs) and logs[-1].block_number == last_seen[0] and logs[-1].log_index >= last_seen[1]


class _SpanShrankError(Exception):
    pass


class LogReader:
    def __init__(self, node: Node, topics: Topics = (), *, is_confirmed: bool = True) -> None:
        self._node, self._is_confirmed = node, is_confirmed
        self.narrow(topics)
        self._span, self._span_cap = _FIRST_SPAN, node.span_cap
        self._was_refused = False
        self._ahead = _IN_FLIGHT_WHEN_DENSE
        self._widest_served = 0
        """This is the widest span served since the last failure that had no known reason."""
        self._unexplained: int | None = None
        """This is the last span that kept failing for no known reason, until one as wide is served."""

    @property
    def span(self) -> int:
        """Returns how many blocks one request is expected to cover."""
        return min(self._span, self._span_cap.value)

    @property
    def span_cap(self) -> int | None:
        return self._span_cap.value if self._span_cap.is_lowered else None

    def narrow(self, topics: Topics) -> None:
        self._filter = {"topics": [list(map(to_hex, each)) or None for each in topics]} if topics else {}

    def ranges(
        self, starts: Starts, first: int, last: int, tip: Header, is_enough: IsEnough | None = None
    ) -> Iterator[tuple[int, list[Log]]]:
        """Yields the last block and the logs of consecutive ranges, and fetches some ahead."""
        in_flight: deque[tuple[int, Future[tuple[int, list[Log]]]]] = deque()
        trial: Future[Any] | None = None
        while in_flight or first <= last:
            while first <= last and len(in_flight) < self._ahead:
                # One request at a time tries a span wider than any that was served, so that a refusal wastes one.
                self._span = self.span
                is_trial = self._span > self._widest_served > 0 and (not trial or trial.done())
                span = self._span if is_trial else min(self._span, self._widest_served or self._span)
                end = min(first + span - 1, last)
                in_flight.append((end, in_background(self._read, starts, first, end, tip, is_enough)))
                first = end + 1
                if is_trial:
                    trial = in_flight[-1][1]
            asked_end, future = in_flight.popleft()
            end, logs = future.result()
            self._adapt_ahead(len(logs))
            yield end, logs
            if end < asked_end:
                yield from self.ranges(starts, end + 1, asked_end, tip, is_enough)

    def peek(self, starts: Starts, first: int) -> list[Log] | None:
        """Asks for the logs up to the head in one call, and so with no proof. Returns None if the node refuses."""
        query = {"address": [to_hex(address) for address in starts], "fromBlock": hex(first), "toBlock": "latest"}
        with suppress(RefusalError):
            return self._node.ask(
                lambda each: _asked_for(each.call("eth_getLogs", [query], list[WireLog]), starts, first, MAX_BLOCK),
                pass_on=set(Cause) - {Cause.RATE_LIMIT, Cause.UNREACHABLE, Cause.DROPPED},
            )
        return None

    def _adapt_ahead(self, log_count: int) -> None:
        """Sets how many requests are in flight: few while ranges can still grow, as more would only cost more."""
        most = 3 * self._node.endpoints[0].window.size // 2 if self._span >= self._span_cap.value // 2 else 0
        if rate := self._node.settings.max_requests_per_second:  # Or every other request would queue behind these.
            most = min(most, int(rate) // 4)
        fitting = _IN_FLIGHT_WHEN_DENSE * LOGS_PER_REPLY // max(log_count, 1)
        self._ahead = max(min(most, fitting, self._ahead + 16), _IN_FLIGHT_WHEN_DENSE)

    def _read(
        self, starts: Starts, first: int, last: int, tip: Header, is_enough: IsEnough | None
    ) -> tuple[int, list[Log]]:
        """Reads as much of the range as the node will give at once. Returns the last block read, and the logs."""
        while True:
            wanted = {address: start for address, start in starts.items() if start <= last}
            begin = max(first, min(wanted.values(), default=last + 1))
            if begin > last:
                return last, []
            try:
                logs = self._read_confirmed(wanted, begin, last, tip, is_enough)
            except _SpanShrankError:
                last = min(begin + self._span - 1, last)
            else:
                self._adapt_span(last - begin + 1, len(logs))
                return last, logs

    def _read_confirmed(
        self, starts: Starts, first: int, last: int, tip: Header, is_enough: IsEnough | None
    ) -> list[Log]:
        """A reply proves only the blocks before its last log's, so ask for the rest until replies add nothing."""
        if not self._is_confirmed:
            return self._request(starts, first, last, tip, None)[1]
        proven: list[Log] = []
        unproven: list[Log] = []
        asked: list[Endpoint] = []
        confirmations = lies = 0
        while confirmations < (_CONFIRMATIONS_ONCE_CAUGHT if any(each.has_omitted_logs for each in asked) else 1):
            endpoint, reply = self._request(starts, first, last, tip, asked[-1] if asked else None)
            if is_enough and not (asked or endpoint.has_omitted_logs) and is_enough(reply):
                return reply
            if unproven and reply and reply[0].block_number == first and reply[0].block_hash != unproven[0].block_hash:
                raise ChainMovedError(f"Block {first} changed while it was read.")
            try:
                logs = _in_order(unproven + reply) if unproven else reply
            except ValueError as error:
                raise ChainMovedError(f"The node at {endpoint.name} contradicts itself: {error}.") from None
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
                    raise ChainMovedError(f"The node at {endpoint.name} keeps leaving out logs of block {first}.")
            else:
                confirmations += 1
            asked.append(endpoint)
        return proven + unproven

    def _request(
        self, starts: Starts, first: int, last: int, tip: Header, avoid: Endpoint | None
    ) -> tuple[Endpoint, list[Log]]:
        span = last - first + 1
        refusals: list[RefusalError] = []

        def request(endpoint: Endpoint) -> tuple[Endpoint, list[Log]]:
            _require_block(endpoint, last)
            by_hash = first == last == tip.number and not refusals and endpoint.block_hash_refusals < _BLOCK_HASH_TRIES
            bounds = {"blockHash": to_hex(tip.hash)} if by_hash else {"fromBlock": hex(first), "toBlock": hex(last)}
            query = {"address": [to_hex(address) for address in starts], **bounds, **self._filter}
            max_bytes = MAX_REPLY_BYTES * _IN_FLIGHT_WHEN_DENSE // self._ahead if span > 1 else MAX_BLOCK_REPLY_BYTES
            try:
                reply = endpoint.call("eth_getLogs", [query], list[WireLog], max_bytes)
            except RefusalError as refusal:
                refusals.append(refusal)
                if by_hash and refusal.cause not in (Cause.RATE_LIMIT, Cause.UNREACHABLE):
                    endpoint.block_hash_refusals += 1
                    return request(endpoint)
                unexplained = sum(each.cause not in _WHATEVER_THE_SIZE for each in refusals)
                if span > 1 and (refusal.cause in _TOO_LARGE or unexplained >= _UNEXPLAINED_TRIES):
                    self._shrink_span(span, refusal)
                    endpoint.failures = 0
                    raise _SpanShrankError from None
                raise
            if by_hash:
                endpoint.block_hash_refusals = 0
            return endpoint, _asked_for(reply, starts, first, last)

        try:
            return self._node.ask(request, avoid=avoid, doubt=[Cause.UNKNOWN_BLOCK])
        except RefusalError as refusal:
            raise ChainMovedError(f"The node of chains.{self._node.name} lacks block {last}: {refusal}.") from None
        except NoHistoryError:
            if span == 1:
                raise
            self._request(starts, first, first, tip, None)  # If that is served, the range was only too wide.
            self._shrink_span(span, RefusalError(Cause.TOO_MANY_BLOCKS, ""))
            raise _SpanShrankError from None
        except NodeError as error:
            if span == 1 and refusals and refusals[-1].cause in (Cause.OTHER, Cause.UNSUPPORTED, *_TOO_LARGE):
                raise NodeError(f"{error} It serves no logs, even of a single block.") from None
            raise

    def _shrink_span(self, span: int, refusal: RefusalError) -> None:
        is_capped = refusal.cause is Cause.TOO_MANY_BLOCKS
        smaller = refusal.suggested_span()
        if not smaller or not 0 < smaller < span:
            smaller = _round_below(span) if is_capped else span // 2
        if refusal.cause not in _TOO_LARGE:
            # An outage fails every size. A cap in unknown words fails again after smaller ranges were served.
            is_capped = self._unexplained is not None and self._span >= span > self._widest_served > 0
            smaller = self._widest_served if is_capped else min(smaller, max(span // 4, 1))
            self._unexplained, self._widest_served = span, 0
        self._span, self._was_refused = min(self._span, smaller), True
        if is_capped:
            self._span_cap.lower(smaller, span)
        else:
            self._ahead = _IN_FLIGHT_WHEN_DENSE

    def _adapt_span(self, span: int, log_count: int) -> None:
        """Sizes the next range. It grows quickly until the first refusal, and slowly after it."""
        self._span_cap.note_success(span)
        self._widest_served = max(self._widest_served, span)
        if self._unexplained and span >= self._unexplained:
            self._unexplained = None
        ideal = span * LOGS_PER_REPLY // max(log_count, 1)
        if ideal < span:
            self._span = max(min(ideal, self._span), 1)
        elif span > self._span // 2:
            grown = self._span + self._span // 4 + 1 if self._was_refused else self._span * 5
            self._span = min(ideal, grown, self._span_cap.value)


def _require_block(endpoint: Endpoint, number: int) -> None:
    """Asked for blocks past its head, a node returns what it has with no error."""
    if endpoint.head_block < number:
        endpoint.head_block = int(endpoint.call("eth_blockNumber", [], str), 16)
        if endpoint.head_block < number:
            raise RefusalError(Cause.UNKNOWN_BLOCK, f"it has not reached block {number}")


def _round_below(span: int) -> int:
    """Returns the next round number below `span`.

    Providers' caps are round numbers, and halving 32,000 would settle for 8,000 where 10,000 is allowed.
    """
    sizes: list[int] = [digit * 10**power for power in range(7) for digit in (1, 2, 5)]
    return max(size for size in sizes if size < span)


def _asked_for(reply: list[WireLog], starts: Starts, first: int, last: int) -> list[Log]:
    logs = [wire_log.parse() for wire_log in reply if not wire_log.removed]
    lowest = {address: max(start, first) for address, start in starts.items()}
    return _in_order([log for log in logs if lowest.get(log.address, last + 1) <= log.block_number <= last])


def _in_order(logs: list[Log]) -> list[Log]:
    """Sorts the logs and drops repeats. Raises ValueError if two different logs claim one position."""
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
        first_copy = by_position.setdefault(log.position, log)
        if first_copy.content != log.content:
            raise ValueError(f"two logs of block {log.block_number} have index {log.log_index}")
    return _in_order([log for _, log in sorted(by_position.items())])
