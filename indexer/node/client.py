"""What we ask of a node, other than logs: headers, finality, receipts and state."""

import time
from binascii import a2b_hex
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from indexer.node.endpoint import Endpoint
from indexer.node.failover import Failover
from indexer.node.refusals import Cause, RefusalError
from indexer.node.wire import WireHeader, WireReceipt
from indexer.threads import in_background
from verifier.errors import ServiceError
from verifier.evm.addresses import to_hex
from verifier.evm.logs import Header, Log

if TYPE_CHECKING:  # A worker starts sooner without pydantic.
    from indexer.settings import ChainSettings

T = TypeVar("T")


_NO_FINALITY_SECONDS = 600
_STALLED_HEAD_SECONDS = 2
_BATCHES_IN_FLIGHT = 6
_MAY_PASS = (Cause.UNKNOWN_BLOCK, Cause.OTHER, Cause.DROPPED)
_REPLICA_LAG_BLOCKS = 16
_EMPTY_HEIGHTS = (2, 48)
"""We look this far on each side of a height that has no block, first near and then further."""
CANNOT_ANSWER = (Cause.NO_HISTORY, Cause.REVERTED, Cause.UNSUPPORTED, Cause.NO_BLOCK)


class ChainMovedError(ServiceError):
    """Replies disagree about which blocks the chain has. Start again from the head."""


class Node(Failover):
    def __init__(self, name: str, settings: "ChainSettings") -> None:
        super().__init__(name, settings)
        self._compare_heads_at = self._ask_finality_at = 0.0
        self._knows_finality = False
        self._head_hash = b""

    @property
    def highest_block(self) -> int:
        """Returns the highest block that any endpoint is known to have, or −1."""
        return max(endpoint.head_block for endpoint in self.endpoints)

    def head(self) -> Header:
        """Returns the head. While it stands still the other endpoints are asked too, and one ahead takes over."""
        highest = self.highest_block
        answered, best = self.ask(lambda endpoint: (endpoint, _latest(endpoint)))
        if best.hash != self._head_hash:  # After a reorg the others may be lower than they last said.
            for endpoint in self.endpoints:
                endpoint.head_block = best.number if endpoint is answered else -1
        is_due = time.monotonic() >= self._compare_heads_at
        if is_due and (best.number <= highest or highest < 0):
            self._compare_heads_at = time.monotonic() + _STALLED_HEAD_SECONDS
            for endpoint in [each for each in self.endpoints if each is not answered]:
                other = self._ask_once(endpoint, _latest)
                if other and other.number > best.number:
                    best = other
                    self._prefer(endpoint)
        self._head_hash = best.hash
        return best

    def still_has(self, number: int, block_hash: bytes, head: Header) -> bool:
        """Says whether an endpoint that is not behind `head` has this block. If so, that endpoint takes over."""

        def has_block(endpoint: Endpoint) -> bool:
            return _header(endpoint, hex(number)).hash == block_hash and _latest(endpoint).number >= head.number

        for endpoint in self.endpoints:
            if self._ask_once(endpoint, has_block):
                self._prefer(endpoint)
                return True
        return False

    def finalized(self, head: Header, first_block: int) -> Header | None:
        """Returns the last final block.

        On a node that does not know the tag, the block `finality_depth` below the head stands in, or None if that lies
        before `first_block`.
        """
        if self._knows_finality or time.monotonic() >= self._ask_finality_at:
            doubt = [Cause.UNKNOWN_BLOCK, Cause.OTHER]
            if not self._knows_finality:
                doubt += [Cause.OVERLOADED, Cause.DROPPED]
            with suppress(RefusalError):
                final = self.ask(lambda endpoint: _header(endpoint, "finalized"), pass_on=CANNOT_ANSWER, doubt=doubt)
                self._knows_finality = True
                return final if final.number < head.number else head
            self._ask_finality_at = time.monotonic() + _NO_FINALITY_SECONDS
        number = head.number - self.settings.finality_depth
        return self.header(number) if number >= first_block else None

    def confirm(self, blocks: Sequence[Header], others: Iterable[int] = ()) -> dict[int, Header]:
        """Raises ChainMovedError unless the node still has these blocks. Returns their headers and the others'."""
        numbers, others = {block.number for block in blocks}, set(others)
        if len(numbers | others) <= self.endpoints[0].batch_size.value:
            headers = self.headers(numbers | others)
        else:  # Batches go out side by side, and these blocks vouch only for replies that came before theirs.
            headers = self.headers(others - numbers) | self.headers(numbers)
        for block in blocks:
            if block.hash and headers[block.number].hash != block.hash:
                raise ChainMovedError(f"Block {block.number} of chains.{self.name} keeps changing.")
        return headers

    def header(self, number: int) -> Header:
        return self.headers([number])[number]

    def headers(self, numbers: Iterable[int]) -> dict[int, Header]:
        """Returns headers by number. A height with no block gets the hash and time of the last block before it."""
        wanted = sorted(set(numbers))
        headers = self._headers(wanted)
        if missing := [number for number in wanted if number not in headers]:
            if len(wanted) > 1:
                headers |= self._headers(missing, may_fail=True)
            for number in missing:
                headers[number] = headers.get(number) or self._stand_in(number)
        return headers

    def _headers(self, numbers: Sequence[int], *, may_fail: bool = False) -> dict[int, Header]:
        calls = [[hex(number), False] for number in numbers]
        with suppress(RefusalError, ValueError):
            replies = self._many("eth_getBlockByNumber", calls, WireHeader, may_fail=may_fail)
            return {header.number: header for header in map(WireHeader.parse, filter(None, replies))}
        return {}

    def _stand_in(self, number: int) -> Header:
        """Makes a header for a height with no block. Only the next block's parent tells that from a node that lags."""
        for reach in _EMPTY_HEIGHTS if number < self.highest_block else ():
            heights = range(max(number - reach, 0), min(number + reach, self.highest_block) + 1)
            near = self._headers(heights, may_fail=True)
            if number in near:
                return near[number]
            before = [near[n] for n in sorted(near) if n < number]
            after = [near[n] for n in sorted(near) if n > number]
            if before and after and after[0].parent_hash == before[-1].hash:
                return Header(number, before[-1].hash, before[-1].time, before[-1].hash)
        raise ChainMovedError(f"The node of chains.{self.name} does not have block {number}.")

    def receipt_logs(self, tx_hashes: Sequence[bytes]) -> list[list[Log] | None]:
        """Returns each transaction's logs, or None for one that the node does not have."""
        try:
            receipts = self._many("eth_getTransactionReceipt", [[to_hex(tx)] for tx in tx_hashes], WireReceipt)
            return [[log.parse() for log in receipt.logs] for receipt in receipts]
        except (RefusalError, ValueError):
            if len(tx_hashes) == 1:
                return [None]
        middle = len(tx_hashes) // 2
        return self.receipt_logs(tx_hashes[:middle]) + self.receipt_logs(tx_hashes[middle:])

    def lookup(self, method: str, params: list[Any], result_type: type[T]) -> T | None:
        """Makes one call. Returns None if the node refuses it, as for a block or transaction that it does not have."""
        with suppress(RefusalError):
            return self.ask(lambda each: each.call(method, params, result_type), pass_on=CANNOT_ANSWER, doubt=_MAY_PASS)
        return None

    def try_many(self, method: str, calls: list[list[Any]], result_type: type[T]) -> Sequence[T | None]:
        """Makes the calls in batches, and gives None for each that the node refused, for whatever reason."""
        with suppress(RefusalError):
            return self._many(method, calls, result_type, may_fail=True)
        return [None] * len(calls)

    def _many(self, method: str, calls: list[list[Any]], result_type: type[T], *, may_fail: bool = False) -> list[T]:
        size = self.endpoints[0].batch_size.value
        if len(calls) <= size:
            return self._batches(method, calls, result_type, may_fail)
        share = max(size, -(-len(calls) // _BATCHES_IN_FLIGHT))
        parts = [calls[start : start + share] for start in range(0, len(calls), share)]
        futures = [in_background(self._batches, method, part, result_type, may_fail) for part in parts]
        return [result for future in futures for result in future.result()]

    def _batches(self, method: str, calls: list[list[Any]], result_type: type[T], may_fail: bool) -> list[T]:
        results: list[T] = []

        def next_batch(endpoint: Endpoint) -> list[T]:
            batch = calls[len(results) : len(results) + endpoint.batch_size.value]
            try:
                replies = endpoint.batch(method, batch, result_type, may_fail=may_fail)
            except RefusalError as refusal:
                if len(batch) == 1 or refusal.cause in (Cause.UNKNOWN_BLOCK, Cause.NO_BLOCK, Cause.UNREACHABLE):
                    raise
                # Providers refuse a large batch in any words, rate limits among them.
                endpoint.batch_size.lower(max(len(batch) // 2, min(len(batch) - 1, 3)), len(batch))
                if refusal.cause is Cause.RATE_LIMIT:
                    raise
                return next_batch(endpoint)
            endpoint.batch_size.note_success(len(batch))
            return replies

        while len(results) < len(calls):
            results += self.ask(next_batch, pass_on=[Cause.UNSUPPORTED, Cause.NO_BLOCK], doubt=[Cause.UNKNOWN_BLOCK])
        return results

    def call(self, address: bytes, data: bytes, block_number: int | None, *, insist: bool = False) -> bytes | None:
        """Calls a getter. Returns None if it reverts, or if the node no longer has that block's state."""
        return self._read_state("eth_call", {"to": to_hex(address), "data": to_hex(data)}, block_number, insist)

    def code(self, address: bytes, block_number: int | None, *, insist: bool = False) -> bytes | None:
        return self._read_state("eth_getCode", to_hex(address), block_number, insist)

    def oldest_state(self, address: bytes, pruned_block: int) -> int:
        """Returns the first block after `pruned_block` whose state the node keeps."""
        blocks = range(pruned_block + 1, self.highest_block)
        return blocks.start + bisect_left(blocks, True, key=lambda block: self.code(address, block) is not None)

    def lacks_contract(self, address: bytes) -> bool:
        """Says whether no endpoint that is up shows code here. One that lags may not have reached the deployment."""
        empty = RefusalError(Cause.NO_HISTORY, "no code")

        def has_code(endpoint: Endpoint) -> None:
            if endpoint.call("eth_getCode", [to_hex(address), "latest"], str) == "0x":
                raise empty

        try:
            self.ask(has_code, pass_on=CANNOT_ANSWER, doubt=_MAY_PASS)
        except RefusalError as refusal:
            return refusal is empty
        return False

    def _read_state(self, method: str, subject: object, block_number: int | None, insist: bool) -> bytes | None:
        """Reads state at a block.

        `insist` is for a reply that bets depend on: a failure that may pass is then waited out or raised, and never
        becomes None.
        """

        def read(number: int | None, *doubt: Cause) -> bytes:
            params = [subject, "latest" if number is None else hex(number)]
            return self.ask(
                lambda each: a2b_hex(each.call(method, params, str)[2:]), pass_on=CANNOT_ANSWER, doubt=doubt
            )

        try:
            return read(block_number, *_MAY_PASS)
        except RefusalError as refusal:
            if refusal.cause is Cause.NO_BLOCK and block_number:
                return self._read_state(method, subject, block_number - 1, insist)
            if refusal.cause in CANNOT_ANSWER or not insist or block_number is None:
                return None
        # In words that we do not know, the node may be saying that it has no old state. Then it answers for the head.
        try:
            read(None)
            return read(block_number, Cause.OTHER, Cause.UNKNOWN_BLOCK)
        except RefusalError as refusal:
            if refusal.cause is Cause.UNKNOWN_BLOCK and block_number + _REPLICA_LAG_BLOCKS > self.highest_block:
                raise ChainMovedError(
                    f"The node of chains.{self.name} lacks block {block_number}: {refusal}."
                ) from None
        return None

    def last_block_before(self, seconds: int, low: Header, high: Header) -> tuple[Header, int]:
        """Searches between `low`, which is earlier, and `high`, which is not. Also returns the next block's time."""
        should_halve = False
        while True:
            span = high.number - low.number
            offset = span // 2 if should_halve else (seconds - low.time - 1) * span // (high.time - low.time)
            found = self.headers([low.number + offset, low.number + offset + 1])
            block, following = found[low.number + offset], found[low.number + offset + 1]
            if block.time < seconds <= following.time:
                return block, following.time
            low, high = (following, high) if following.time < seconds else (low, block)
            if not (low.number < high.number and low.time < seconds <= high.time):
                raise ChainMovedError(f"The blocks of chains.{self.name} changed during a search by time.")
            should_halve = not should_halve and high.number - low.number > span // 2


def _header(endpoint: Endpoint, tag: str) -> Header:
    return endpoint.call("eth_getBlockByNumber", [tag, False], WireHeader).parse()


def _latest(endpoint: Endpoint) -> Header:
    head = _header(endpoint, "latest")
    endpoint.head_block = head.number
    return head
