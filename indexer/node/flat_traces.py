"""Payments of the coin from the `trace_` methods of Erigon, reth and Nethermind, which list calls side by side."""

import time
from binascii import a2b_hex
from collections.abc import Collection, Iterable, Iterator, Sequence

from msgspec import Struct, field

from indexer.node.ceiling import Ceiling
from indexer.node.client import Node
from indexer.node.refusals import Cause, RefusalError
from indexer.node.wire import address_bytes
from indexer.threads import in_background
from verifier.evm.addresses import to_hex
from verifier.evm.evidence import REFUSED, Seen, Transfer, pack_transfers
from verifier.evm.tokens import NATIVE

_FIRST_SPAN, _WIDEST_SPAN = 2_000, 1_000_000
_CALLS_PER_REPLY = 5_000
"""Ranges are sized so that a reply holds about this many calls."""
_TOO_LARGE = (Cause.TOO_MANY_BLOCKS, Cause.TOO_MANY_LOGS, Cause.TIMEOUT)
_UNSUPPORTED_SECONDS = 600

Path = tuple[int, ...]
"""A path says which call of the transaction this is, then which call within that one, and so on."""


class _Action(Struct, rename="camel", gc=False):
    sender: str | None = field(name="from", default=None)
    to: str | None = None
    value: str | None = None
    call_type: str | None = None
    address: str | None = None
    refund_address: str | None = None
    balance: str | None = None
    """`address`, `refund_address` and `balance` are set for a contract that destroys itself."""


class _Result(Struct, gc=False):
    address: str | None = None
    """This is set if the call created a contract."""


class FlatCall(Struct, rename="camel", gc=False):
    action: _Action
    trace_address: Path = ()
    subtraces: int = 0
    error: str | None = None
    result: _Result | None = None
    block_number: int | str | None = None
    transaction_hash: str | None = None

    @property
    def sender(self) -> bytes:
        return address_bytes(self.action.sender or self.action.address)

    @property
    def receiver(self) -> bytes:
        created = self.result.address if self.result else None
        return address_bytes(self.action.to or self.action.refund_address or created)

    @property
    def is_delegated(self) -> bool:
        """Such a call runs the receiver's code as its sender, and moves nothing."""
        return (self.action.call_type or "").lower() in ("delegatecall", "callcode")


def payments(calls: Iterable[FlatCall]) -> Iterator[Transfer]:
    """Yields one transaction's payments. Calls inside one that reverted are skipped, though they show no error."""
    failed: Path | None = None
    for call in sorted(calls, key=lambda each: each.trace_address):
        if failed is not None and call.trace_address[: len(failed)] == failed:
            continue
        failed = call.trace_address if call.error else None
        if not call.is_delegated and (value := int(call.action.value or call.action.balance or "0", 16)):
            yield REFUSED if call.error else NATIVE, call.sender, call.receiver, value


def _show_all_payments(calls: dict[Path, FlatCall], house: Collection[bytes]) -> bool:
    """Says whether a transaction's calls from and to the house show all that it paid and was paid.

    Any call that is not among them may have reverted, and undone those inside it. Only a call around all of them
    cannot have, since the house's log still stands. And each call that the house made must be there.
    """
    shortest = min(calls, key=len)
    around_all = max(n for n in range(len(shortest) + 1) if all(path[:n] == shortest[:n] for path in calls))
    for path, call in calls.items():
        if len(path) > around_all + 1 and path[:-1] not in calls:
            return False
        is_own_code = (call.sender if call.is_delegated else call.receiver) in house
        if is_own_code and any((*path, place) not in calls for place in range(call.subtraces)):
            return False
    return any(call.receiver in house for call in calls.values())


class TraceSearcher:
    """Finds the house's payments of the coin by ranges of blocks, on a node that has `trace_filter`."""

    def __init__(self, node: Node) -> None:
        self._node, self._span, self._span_cap = node, _FIRST_SPAN, Ceiling(_WIDEST_SPAN, patience=512)
        self._retry_at = 0.0

    def fetch(self, house: Collection[bytes], blocks: range, most_calls: int) -> list[Seen] | None:
        """Returns an entry for each transaction that the node shows in full.

        Returns None if the node refuses, or if the search would take over `most_calls`.

        Each transaction's own trace can stand in for this, so no failure is waited out.
        """
        found: list[Seen] = []
        while blocks:
            if time.monotonic() < self._retry_at or 2 * (len(blocks) // self._span_cap.value) > most_calls:
                return None
            part = blocks[: min(self._span, self._span_cap.value)]
            try:
                calls = self._calls(house, part)
            except RefusalError as refusal:
                if refusal.cause in _TOO_LARGE and len(part) > 1:
                    self._narrow(len(part), refusal)
                elif refusal.cause not in (Cause.NO_HISTORY, Cause.RATE_LIMIT, Cause.UNKNOWN_BLOCK):
                    self._retry_at = time.monotonic() + _UNSUPPORTED_SECONDS
                else:
                    return None
                continue
            found += _by_transaction(calls, house, part)
            self._span_cap.note_success(len(part))
            self._span = max(min(len(part) * _CALLS_PER_REPLY // max(len(calls), 1), 4 * self._span, _WIDEST_SPAN), 1)
            blocks = blocks[len(part) :]
        return found

    def _narrow(self, span: int, refusal: RefusalError) -> None:
        suggested = refusal.suggested_span()
        self._span = suggested if suggested and suggested < span else span // 2
        if refusal.cause is not Cause.TOO_MANY_LOGS:
            self._span_cap.lower(self._span, span)

    def _calls(self, house: Collection[bytes], blocks: range) -> list[FlatCall]:
        """Nodes differ on whether a filter with both ends means either or both, so each has its own request."""

        def ask(end: str) -> list[FlatCall]:
            query = {"fromBlock": hex(blocks[0]), "toBlock": hex(blocks[-1]), end: list(map(to_hex, house))}
            return self._node.ask(lambda each: each.call("trace_filter", [query], list[FlatCall]), pass_on=set(Cause))

        inward = in_background(ask, "toAddress")
        return ask("fromAddress") + inward.result()


def _by_transaction(calls: Sequence[FlatCall], house: Collection[bytes], blocks: range) -> Iterator[Seen]:
    transactions: dict[tuple[int, str], dict[Path, FlatCall]] = {}
    for call in calls:
        number = int(call.block_number, 16) if isinstance(call.block_number, str) else call.block_number or 0
        if number in blocks and call.transaction_hash and (call.sender in house or call.receiver in house):
            transactions.setdefault((number, call.transaction_hash), {})[call.trace_address] = call
    for place, ((number, tx_hash), own) in enumerate(sorted(transactions.items())):
        if _show_all_payments(own, house):
            yield Seen(number, place, a2b_hex(tx_hash[2:]), NATIVE, b"", pack_transfers(list(payments(own.values()))))
