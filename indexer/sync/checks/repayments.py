"""Finds the payments, made with no event, by which the house clears its debts."""

import logging
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import islice, pairwise

from msgspec import Struct

from indexer.node import questions
from indexer.node.client import Node
from indexer.node.searches import Searcher
from indexer.node.wire import WireBlock, address_bytes
from indexer.store import debts, history
from indexer.store.debts import OpenDebt
from indexer.sync.checks.check import Job, Occasional, Round
from indexer.sync.checks.holdings import balance_at, total_balance_at
from indexer.sync.review import Reviewer, Suspicion, Unlogged
from indexer.sync.writer import Writer
from verifier.books.debts import REPAID, REPAID_DATA, owed_by_creditor
from verifier.books.derive import Deriver
from verifier.books.rows import Batch
from verifier.evm.evidence import TRANSFER, Kind, Question, Search, is_plain_transfer, transfer_in, unpack_transfers
from verifier.evm.logs import Log
from verifier.evm.tokens import NATIVE

logger = logging.getLogger(__name__)

_MOST_STRETCHES = 200
"""The coin is looked for in this many of the newest stretches between blocks with logs.

An audit points to older blocks.
"""
_MOST_FALLS = 50
"""At most this many falls of the house's balance are looked into in one stretch."""
_PROGRESS = "repayments under "
"""Its entry in `Segment.audited` is the first block whose search was refused, or 0, and the last that was searched."""


class Paid(Struct, order=True):
    block_number: int
    tx_hash: bytes
    currency: bytes
    sender: bytes
    creditor: bytes
    amount: int


class Repayments(Occasional):
    duty = "repayments"
    _has_asked_again = False
    """Each process asks again only once for refused blocks, since a node that has dropped them always refuses."""

    def make_job(self, reviewer: Reviewer, round_: Round) -> Job | None:
        writer, segment = reviewer.writer, reviewer.writer.segment
        if not any(address for _, address in owed_by_creditor(writer.deriver.book.memory.entries)):
            return None
        connection, cursor, progress = writer.store.connection, segment.indexed_block, _PROGRESS + segment.rules_hash
        if not (owed := debts.open_debts(connection, writer.chain, cursor)):
            return None
        refused_from, searched_to = segment.audited.get(progress, (0, -1))
        again = range(refused_from, searched_to + 1) if refused_from and not self._has_asked_again else range(0)
        blocks = range(max(searched_to + 1, owed[0].block_number, segment.first_block), cursor + 1)
        busy = history.last_blocks_with_logs(connection, writer.chain, blocks, _MOST_STRETCHES)
        search = _Search(self._node, writer.deriver.house, owed)

        def report(paid: list[Paid], writer: Writer) -> None:
            connection = writer.store.connection
            owed = debts.open_debts(connection, writer.chain, cursor)
            logs_of = partial(history.logs_of_block, connection, writer.chain)
            reviewer.review(Suspicion(unlogged=_clearing(paid, owed, logs_of, writer.deriver, self._node)))
            self._has_asked_again = True
            if blocks or again:
                others = {key: span for key, span in writer.segment.audited.items() if not key.startswith(_PROGRESS)}
                still_refused = 0 if again else refused_from
                writer.store.update(audited=others | {progress: (still_refused or search.refused_from, cursor)})

        return lambda: Suspicion(report=partial(report, search.payments(blocks, busy, round_.suspect_blocks, again)))


def repayments_in(batch: Batch, logs: Sequence[Log], last_block: int, deriver: Deriver, node: Node) -> list[Unlogged]:
    """Finds the repayments in blocks that were derived as one batch, with no database."""
    owed = [
        OpenDebt(e.block_number, e.contract, e.address, e.currency, e.amount)
        for e in batch.debts
        if e.address and e.amount > 0
    ]
    if not owed:
        return []
    blocks = range(owed[0].block_number, last_block + 1)
    busy = sorted({log.block_number for log in logs if log.block_number in blocks})[-_MOST_STRETCHES:]
    paid = _Search(node, deriver.house, owed).payments(blocks, busy, ())
    return _clearing(paid, owed, lambda block: [log for log in logs if log.block_number == block], deriver, node)


def _clearing(
    paid: Sequence[Paid], debts: Sequence[OpenDebt], logs_of: Callable[[int], list[Log]], deriver: Deriver, node: Node
) -> list[Unlogged]:
    """Returns the payments that clear a debt, each cut down to what was owed.

    The cash check has judged the transactions that hold a bet. And a pool that is not `complete` pays other games'
    winners too, so from such a one only the exact sum counts, or a transaction in which no other contract logs.
    """
    shared = {address for address, (pool, _) in deriver.pools.addresses.items() if not pool.settings.complete}
    owed: dict[bytes, list[OpenDebt]] = {}
    for debt in debts:
        owed.setdefault(debt.currency + debt.address, []).append(debt)
    found = []
    for each in paid:
        named = each.currency + each.creditor
        earlier = [debt for debt in owed.get(named, ()) if debt.block_number <= each.block_number and debt.unpaid]
        logs = [log for log in logs_of(each.block_number) if log.tx_hash == each.tx_hash] if earlier else []
        is_booked = any(deriver.handles(log) or (log.topics == REPAID and log.data.startswith(named)) for log in logs)
        if not earlier or is_booked:
            continue
        total = sum(debt.unpaid for debt in earlier)
        if each.sender in shared and each.amount not in (total, *(debt.unpaid for debt in earlier)):
            [receipt] = node.receipt_logs([each.tx_hash])
            if receipt is None or any(log.address not in (each.currency, *deriver.house) for log in receipt):
                continue
        left = min(each.amount, total)
        data = REPAID_DATA.pack(each.currency, each.creditor, left.to_bytes(32))
        found.append(Unlogged(node.header(each.block_number), earlier[0].contract, REPAID, data, (), each.tx_hash))
        for debt in earlier:
            left, debt.unpaid = max(left - debt.unpaid, 0), max(debt.unpaid - left, 0)
    return found


class _Search:
    def __init__(self, node: Node, house: Sequence[bytes], owed: Sequence[OpenDebt]) -> None:
        self._node, self._house, self._ask = node, sorted(house), questions.once(node)
        self._creditors: dict[bytes, set[bytes]] = {}
        for debt in owed:
            self._creditors.setdefault(debt.currency, set()).add(debt.address)
        self._held = cache(partial(total_balance_at, node, self._house, NATIVE))
        self.refused_from = 0
        """The first block of the first search for tokens that the node refused, or 0."""

    def payments(
        self, blocks: range, busy: Sequence[int], suspect_blocks: Iterable[int], again: range = range(0)
    ) -> list[Paid]:
        """Returns the house's payments to its creditors, in order.

        `busy` are the last of the blocks that hold logs. `again` are earlier ones, to search for tokens alone.
        """
        return sorted([*self._of_tokens(again), *self._of_tokens(blocks), *self._of_coin(blocks, busy, suspect_blocks)])

    def _of_tokens(self, blocks: range) -> Iterator[Paid]:
        if not blocks or not (tokens := sorted(self._creditors.keys() - {NATIVE})):
            return
        receivers = sorted({each.rjust(32, b"\0") for token in tokens for each in self._creditors[token]})
        search = Search(((TRANSFER,), tuple(each.rjust(32, b"\0") for each in self._house)))
        if (logs := Searcher(self._node).fetch(search, tokens, blocks, receivers)) is None:
            self.refused_from = self.refused_from or blocks.start
            words = f"the node refused to search blocks {blocks.start} to {blocks[-1]}"
            logger.warning(f"`owed` may list debts that were repaid, as {words}", extra={"chain": self._node.name})
        for log in logs or ():
            if is_plain_transfer(log):
                yield Paid(log.block_number, log.tx_hash, *transfer_in(log))

    def _of_coin(self, blocks: range, busy: Sequence[int], suspect_blocks: Iterable[int]) -> Iterator[Paid]:
        """Finds payments of the coin by falls in the house's balance.

        Between the blocks that hold logs, it has no other cause to fall.
        """
        if NATIVE not in self._creditors:
            return
        quiet = set[int]()
        ends = [*busy, blocks.stop]
        if len(busy) < _MOST_STRETCHES:
            ends.insert(0, blocks.start - 1)
        for earlier, later in reversed(list(pairwise(ends))):
            if later - 1 > earlier and (self._held(later - 1) is None or self._held(earlier) is None):
                break  # The node has no older state.
            quiet.update(islice(self._falls(earlier, later - 1), _MOST_FALLS))
        for number in sorted({*quiet, *suspect_blocks}):
            yield from self._in_block(number, is_quiet=number in quiet)

    def _falls(self, earlier: int, later: int) -> Iterator[int]:
        while earlier < later and (self._held(later) or 0) < (before := self._held(earlier) or 0):
            blocks = range(earlier + 1, later + 1)
            earlier = blocks[bisect_left(blocks, True, key=lambda block: (self._held(block) or 0) < before)]
            yield earlier

    def _in_block(self, number: int, *, is_quiet: bool) -> Iterator[Paid]:
        """Finds a block's payments in the trace of each transaction that calls the house or names a creditor.

        Without traces, it goes by balances.
        """
        block = self._node.lookup("eth_getBlockByNumber", [hex(number), True], WireBlock)
        creditors, untraced = self._creditors[NATIVE], dict[bytes, bytes]()
        for transaction in block.transactions if block else ():
            tx_hash, data = bytes.fromhex(transaction.hash[2:]), transaction.input.lower()
            named = [each for each in creditors if each.hex() in data]
            if not named and address_bytes(transaction.to) not in self._house:
                continue
            if (trace := self._ask(Question(Kind.TRACE, tx_hash, number))) is None:
                untraced |= dict.fromkeys(named, tx_hash)
            for currency, sender, receiver, amount in unpack_transfers(trace or b""):
                if currency == NATIVE and sender in self._house and receiver in creditors:
                    yield Paid(number, tx_hash, NATIVE, sender, receiver, amount)
        if is_quiet and untraced:
            falls = {each: -self._gain(each, number) for each in self._house}
            gains = {each: gain for each in untraced if (gain := self._gain(each, number)) > 0}
            if sum(gains.values()) <= sum(falls.values()):
                sender = max(falls, key=falls.__getitem__)
                yield from (Paid(number, untraced[each], NATIVE, sender, each, gain) for each, gain in gains.items())

    def _gain(self, address: bytes, number: int) -> int:
        before, after = (balance_at(self._node, address, NATIVE, block) for block in (number - 1, number))
        return 0 if before is None or after is None else after - before
