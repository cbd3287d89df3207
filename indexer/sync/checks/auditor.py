"""Audits a chain's vaults, each from where its last audit ended up to the cursor."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from msgspec import Struct

from indexer.node import questions
from indexer.node.client import Node
from indexer.node.failover import NodeError
from indexer.node.steps import StepReader
from indexer.store import debts, ledgers
from indexer.store.database import Connection, Database
from indexer.store.ledgers import Drop, StoredPool
from indexer.store.segments import Segment
from indexer.sync.checks.audit import findings_of
from indexer.sync.checks.check import Check, Job, Round
from indexer.sync.checks.drop_search import DropSearch
from indexer.sync.review import NEAR_BLOCKS, Reviewer, Suspicion
from indexer.sync.writer import Writer
from indexer.threads import in_background
from verifier.books.archive import Reading
from verifier.books.pools.book import PoolBook
from verifier.evm.addresses import checksummed


class UnreadError(NodeError):
    pass


def unread(node: Node, vault: PoolBook) -> UnreadError:
    pool = vault.contract.address
    if check := vault.getters.failure.check:
        return UnreadError(f"The pool at {checksummed(pool)} is not audited, as {check.reason}.")
    return UnreadError(
        f"The node gives no reading of the pool at {checksummed(pool)}, so a theft would go unseen. "
        f"Its last refusal: {str(node.last_refusal or 'an empty reply').rstrip('.')}."
    )


class _LastAudit(Struct):
    """What a vault's last audit saw. While nothing happens, that is not worth a row."""

    block_number: int
    assets: int
    gain_per_block: int
    final_block: int


class Audit:
    def __init__(self, vault: PoolBook, segment: Segment, last: _LastAudit | None, *, may_wait: bool) -> None:
        self.vault, self.last = vault, last
        self.drops: list[Drop] = []
        self.failure: UnreadError | None = None
        self._segment, self._may_wait = segment, may_wait
        self._readings: dict[int, Reading] = {}
        self._corrected: dict[int, int] = {}
        self.audited_block = -1

    def pool(self, connection: Connection) -> StoredPool:
        return StoredPool(connection, self._segment.chain, self.vault.contract.address, self.vault.currency)

    def run(self, node: Node, connection: Connection) -> None:
        """Reads the pool, and finds its drops from where the last audit ended up to the cursor."""
        vault, pool, last, ask = self.vault, self.pool(connection), self.last, questions.once(node)
        cursor, final = self._segment.indexed_block, self._segment.final_block
        opening = vault.contract.settings.start_block - 1
        audited = self._segment.audited_to(pool.address, opening + 1)
        is_final_new = not last or last.final_block != final
        is_wanted = is_final_new and opening < final < cursor and not pool.reading_at(final)
        if is_wanted and (reading := vault.getters.reading(final, ask)):
            self._readings[final] = reading
        stored = self._stored_assets(pool, opening, audited)
        known = stored | ({last.block_number: last.assets} if last and last.block_number >= min(stored) else {})
        known |= {block: reading[0] for block, reading in self._readings.items() if block > min(stored)}
        if cursor not in known and (assets := vault.getters.assets(cursor, ask)) is not None:
            known[cursor] = assets
        if cursor not in known and self._is_unreadable(node, cursor):
            self.failure = unread(node, vault)

        ledger, supply = pool.ledger_at(cursor), None
        has_moved = not last or is_final_new or ledger.explained != pool.ledger_at(last.block_number).explained
        if cursor in known and cursor not in stored and has_moved:
            supply = vault.getters.supply(cursor, ask)
        search = DropSearch(vault, pool.ledger_at, node, known)
        search.usual_gain = last.gain_per_block if last else 0
        if not last and audited != cursor:
            search.sample()
        # What was not paid stays in the pool as a gain, behind which just as much could be taken.
        search.read(debts.blocks_with_debts(connection, pool.chain, vault.currency, range(min(known) + 1, cursor)))
        self.drops = search.drops(may_wait=self._may_wait or (vault.has_shares and supply not in (None, ledger.supply)))

        if cursor in known and supply is None and self.drops:
            supply = vault.getters.supply(cursor, ask)
        if supply is not None:
            self._readings[cursor] = 0, supply  # The assets are filled in next, from `known`.
        self._readings = {
            block: (known.get(block, assets), shares)
            for block, (assets, shares) in self._readings.items()
            if block in known or block < min(stored)
        }
        self._corrected = {
            block: known[block] for block, assets in stored.items() if known.get(block, assets) != assets
        }
        self.audited_block = max(known)
        self.last = _LastAudit(max(known), known[max(known)], search.gain_per_block(), final)

    def _is_unreadable(self, node: Node, unread_block: int) -> bool:
        """Says whether the pool cannot be read even at the head.

        The node may only have dropped this block's state, and before its deployment a pool has nothing to read.
        """
        head = max(node.highest_block, unread_block)
        is_head_read = head > unread_block and self.vault.getters.assets(head, questions.once(node)) is not None
        return not is_head_read and node.code(self.vault.contract.address, head) != b""

    def _stored_assets(self, pool: StoredPool, opening: int, audited: int | None) -> dict[int, int]:
        """Returns the assets by block, from the last audit's reading on."""
        if self.last and self.last.block_number >= (audited or 0) >= opening:
            first, assets = self.last.block_number, self.last.assets
        else:
            baseline = pool.last_reading(max(opening, audited or -1))
            # With no opening reading, 0 is safe: the pool cannot have held less.
            first, assets = baseline[:2] if baseline and baseline[0] >= opening else (opening, 0)
        scope = pool.scope(block=first, last=self._segment.indexed_block)
        return {first: assets} | dict(pool.connection.execute(ledgers.SQL["assets_after"], scope))

    def write(self, connection: Connection, final_block: int) -> None:
        """Stores the readings and drops.

        Of provisional readings it keeps only the newest, and those at `final_block`, which may have moved meanwhile.
        """
        pool = self.pool(connection)
        for block, reading in self._readings.items():
            ledgers.store_reading(connection, pool.chain, *_key(self.vault), block, reading, is_provisional=True)
        for block, assets in self._corrected.items():
            connection.execute(ledgers.SQL["correct_reading"], pool.scope(block=block, assets=assets))
        for drop in self.drops:
            header = drop.block.number, drop.block.hash, drop.block.time
            row = [pool.chain, pool.address, *header, drop.assets, drop.earlier_block, drop.earlier_assets]
            connection.execute(ledgers.SQL["store_drop"], [*row, pool.currency])
        scope = pool.scope(
            block=self.audited_block, final=final_block, first=self._segment.first_block, last=self._segment.last_block
        )
        connection.execute(ledgers.SQL["drop_provisional"], scope)


class Auditor(Check):
    duty = "pool audits"

    def __init__(self, reader: StepReader, database: Database) -> None:
        super().__init__(reader)
        self._database = database
        self._connection: Connection | None = None
        """This is for when audits run beside the writer. They read only blocks that were committed when they began."""
        self._in_use = threading.Lock()
        self._last: dict[tuple[bytes, bytes], _LastAudit] = {}
        self._books: object = None

    def close(self) -> None:
        """Closing a connection that another thread is using can crash the process, so this waits on the side."""

        def close_when_idle() -> None:
            with self._in_use:
                if self._connection:
                    self._connection.close()

        in_background(close_when_idle)

    def start_afresh(self) -> None:
        self._last.clear()

    def unaudited(self, writer: Writer) -> list[bytes]:
        """Returns the pools that have had no audit since the books last changed."""
        audited = self._last if writer.replay is self._books else ()
        return [vault.contract.address for vault in writer.deriver.pools.with_getters if _key(vault) not in audited]

    def prepare(self, reviewer: Reviewer, round_: Round) -> Job | None:
        writer, segment = reviewer.writer, reviewer.writer.segment
        if writer.replay is not self._books:
            self._books = writer.replay
            self.start_afresh()
        if not (due := {_key(vault) for vault in writer.deriver.pools.with_getters if self._is_due(vault, segment)}):
            return None
        connection = writer.store.connection
        audits = [
            Audit(vault, segment, self._last.get(_key(vault)), may_wait=not round_.is_still)
            for vault in writer.deriver.copied_pools().with_getters
            if _key(vault) in due
        ]

        def job() -> Suspicion:
            with self._own_connection() if round_.is_beside_writer else nullcontext(connection) as used:
                for audit in audits:
                    audit.run(self._node, used)
            drops = [drop for audit in audits for drop in audit.drops]
            blocks = [(max(d.earlier_block + 1, d.block.number - NEAR_BLOCKS), d.block.number) for d in drops]
            return Suspicion(blocks=blocks, may_be_unlogged=bool(drops), report=partial(self._report, audits))

        return job

    def _is_due(self, vault: PoolBook, segment: Segment) -> bool:
        last = self._last.get(_key(vault))
        is_audited = last and (last.block_number, last.final_block) == (segment.indexed_block, segment.final_block)
        return segment.indexed_block >= vault.contract.settings.start_block and not is_audited

    @contextmanager
    def _own_connection(self) -> Iterator[Connection]:
        with self._in_use:
            if self._connection is None or self._connection.closed:
                self._connection = self._database.connect()
            yield self._connection

    def _report(self, audits: list[Audit], writer: Writer) -> None:
        """Stores all the audits together, since how far a contract is audited is kept once for all of its vaults."""
        vaults, connection = writer.deriver.pools.books, writer.store.connection
        findings = [f for e in audits for f in findings_of(vaults[_key(e.vault)], e.pool(connection), e.drops)]
        findings += [each for audit in audits for each in audit.vault.rule_errors(writer.segment.cursor.time)]
        audited = {
            each.vault.contract.address.hex(): (each.vault.contract.settings.start_block, each.audited_block)
            for each in audits
        }
        writes = [partial(each.write, final_block=writer.segment.final_block) for each in audits]
        writer.report(findings, writes, audited=writer.segment.audited | audited)
        self._last |= {_key(each.vault): each.last for each in audits if each.last}
        if failures := [each.failure for each in audits if each.failure]:
            raise failures[0]


def _key(vault: PoolBook) -> tuple[bytes, bytes]:
    return vault.contract.address, vault.currency
