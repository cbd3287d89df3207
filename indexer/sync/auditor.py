"""Audits a chain's vaults, each from where its last audit ended up to the cursor."""

import threading
from collections.abc import Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from indexer.node import questions
from indexer.node.client import Node
from indexer.node.failover import NodeError
from indexer.store import ledgers
from indexer.store.chain import ChainState
from indexer.store.database import Connection, Database, fetch_value
from indexer.store.gaps import Span
from indexer.store.ledgers import Drop, StoredPool
from indexer.sync.archive import Write
from indexer.sync.audit import findings_of
from indexer.sync.drop_search import DropSearch
from indexer.sync.writer import Writer
from indexer.threads import in_background
from verifier.books.archive import Reading
from verifier.books.pools.book import PoolBook
from verifier.books.source import Source
from verifier.evm.addresses import checksummed


class UnreadError(NodeError):
    pass


def unread(node: Node, pool: bytes) -> UnreadError:
    return UnreadError(
        f"The node gives no reading of the pool at {checksummed(pool)}, so a theft would go unseen. "
        f"Its last refusal: {str(node.last_refusal or 'an empty reply').rstrip('.')}."
    )


class _Last(Struct):
    """What a vault's last audit saw. While nothing happens, that is not worth a row."""

    block_number: int
    assets: int
    gain_per_block: int
    final_block: int


class Audit:
    def __init__(self, vault: PoolBook, state: ChainState, last: _Last | None, *, may_wait: bool) -> None:
        self.vault, self.last = vault, last
        self.drops: list[Drop] = []
        self.failure: UnreadError | None = None
        self._state, self._may_wait = state, may_wait
        self._readings: dict[int, Reading] = {}
        self._corrected: dict[int, int] = {}
        self._audited_block: int | None = None

    def pool(self, connection: Connection) -> StoredPool:
        return StoredPool(connection, self._state.id, self.vault.contract.address, self.vault.currency)

    def run(self, node: Node, connection: Connection, audited: int | None = None) -> None:
        """From the block `audited`, or else from where the last audit ended."""
        vault, pool, last, ask = self.vault, self.pool(connection), self.last, questions.once(node)
        cursor, final, opening = (
            self._state.indexed_block,
            self._state.final_block,
            vault.contract.settings.start_block - 1,
        )
        if audited is None:
            audited = fetch_value(connection, ledgers.SQL["audited_block"], pool.scope())
        audited = None if audited is None or audited > cursor else audited  # That far, it was a lead's doing.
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
            self.failure = unread(node, pool.address)

        ledger, supply = pool.ledger_at(cursor), None
        has_moved = not last or is_final_new or ledger.explained != pool.ledger_at(last.block_number).explained
        if cursor in known and cursor not in stored and has_moved:
            supply = vault.getters.supply(cursor, ask)
        search = DropSearch(vault, pool.ledger_at, node, known)
        search.usual_gain = last.gain_per_block if last else 0
        if not last and audited != cursor:
            search.sample()
        self.drops = search.drops(may_wait=self._may_wait or supply not in (None, ledger.supply))

        if cursor in known and supply is None and self.drops:
            supply = vault.getters.supply(cursor, ask)
        self._readings |= {cursor: (0, supply)} if supply is not None else {}
        self._readings = {
            block: (known.get(block, assets), shares)
            for block, (assets, shares) in self._readings.items()
            if block in known or block < min(stored)
        }
        self._corrected = {
            block: known[block] for block, assets in stored.items() if known.get(block, assets) != assets
        }
        self._audited_block = max(known)
        self.last = _Last(max(known), known[max(known)], search.gain_per_block(), final)

    def _is_unreadable(self, node: Node, unread_block: int) -> bool:
        """The node may only have dropped that block's state. And before its deployment a pool has nothing to read."""
        head = max(node.highest_block, unread_block)
        is_head_read = head > unread_block and self.vault.getters.assets(head, questions.once(node)) is not None
        return not is_head_read and node.code(self.vault.contract.address, head) != b""

    def _stored_assets(self, pool: StoredPool, opening: int, audited: int | None) -> dict[int, int]:
        """The readings since the last audit."""
        if self.last and self.last.block_number >= (audited or 0) >= opening:
            first, assets = self.last.block_number, self.last.assets
        else:
            baseline = pool.last_reading(max(opening, audited or -1))
            # With no opening reading, 0 is safe: the pool cannot have held less.
            first, assets = baseline[:2] if baseline and baseline[0] >= opening else (opening, 0)
        scope = pool.scope(block=first, last=self._state.indexed_block)
        return {first: assets} | dict(pool.connection.execute(ledgers.SQL["assets_after"], scope))

    def write(self, connection: Connection, final_block: int) -> None:
        """Keeps only the newest readings, and those at `final_block`, which may have moved meanwhile."""
        self.write_readings(connection)
        scope = self.pool(connection).scope(
            block=self._audited_block, final=final_block, first=self._state.own_blocks[0]
        )
        connection.execute(ledgers.SQL["finish_audit"], scope)

    def write_readings(self, connection: Connection) -> None:
        pool = self.pool(connection)
        for block, reading in self._readings.items():
            _store(self.vault, pool.chain, block, reading, connection)
        for block, assets in self._corrected.items():
            connection.execute(ledgers.SQL["correct_reading"], pool.scope(block=block, assets=assets))
        for drop in self.drops:
            header = drop.block.number, drop.block.hash, drop.block.time
            row = [pool.chain, pool.address, *header, drop.assets, drop.earlier_block, drop.earlier_assets]
            connection.execute(ledgers.SQL["store_drop"], [*row, pool.currency])


class Auditor:
    def __init__(self, node: Node, database: Database) -> None:
        self._node, self._database = node, database
        self._connection: Connection | None = None
        """Its own, for when it runs beside the writer."""
        self._in_use = threading.Lock()
        self._last: dict[tuple[bytes, bytes], _Last] = {}
        self._era: object = None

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
        """The pools that have had no audit since the books last changed."""
        audited = self._last if writer.era is self._era else ()
        return [vault.contract.address for vault in writer.deriver.pools.with_getters if _key(vault) not in audited]

    def prepare(self, writer: Writer, *, may_wait: bool) -> list[Audit]:
        state = writer.store.state
        if writer.era is not self._era:
            self._era = writer.era
            self.start_afresh()
        due = {
            _key(vault)
            for vault in writer.deriver.pools.with_getters
            if state.indexed_block >= vault.contract.settings.start_block
            and not (
                (last := self._last.get(_key(vault)))
                and (last.block_number, last.final_block) == (state.indexed_block, state.final_block)
            )
        }
        vaults = writer.deriver.working_copy(Source()).pools.with_getters if due else []
        writer.store.wait()
        return [
            Audit(vault, state, self._last.get(_key(vault)), may_wait=may_wait)
            for vault in vaults
            if _key(vault) in due
        ]

    def run(self, audits: list[Audit], connection: Connection) -> None:
        for audit in audits:
            audit.run(self._node, connection)

    def audit_run(self, writer: Writer, run: Span, from_block: int) -> None:
        """For a run of blocks that ends at a gap."""
        connection, last_block = writer.store.connection, run[1]
        state = replace(writer.store.state, indexed_block=last_block, final_block=last_block)
        for vault in writer.plan.starting_at(run[0]).deriver(writer.source).pools.with_getters:
            if vault.contract.settings.start_block <= last_block:
                audit = Audit(vault, state, None, may_wait=False)
                audit.run(self._node, connection, audited=from_block - 1)
                writer.report(findings_of(vault, audit.pool(connection), audit.drops), [audit.write_readings])

    def run_beside_writer(self, audits: list[Audit]) -> None:
        with self._in_use:
            if self._connection is None or self._connection.closed:
                self._connection = self._database.connect()
            self.run(audits, self._connection)

    def write(self, writer: Writer, audits: list[Audit]) -> None:
        """Together, as how far a contract is audited is kept once for all of its vaults."""
        vaults, connection = (
            {_key(vault): vault for vault in writer.deriver.pools.with_getters},
            writer.store.connection,
        )
        findings = [
            f for each in audits for f in findings_of(vaults[_key(each.vault)], each.pool(connection), each.drops)
        ]
        writer.report(findings, [partial(each.write, final_block=writer.store.state.final_block) for each in audits])
        self._last |= {_key(each.vault): each.last for each in audits if each.last}
        if failures := [each.failure for each in audits if each.failure]:
            raise failures[0]


def readings_at(vaults: Sequence[PoolBook], node: Node, chain: int, block_number: int) -> list[Write]:
    """For a block that is about to become final, since statements end there."""
    return [
        partial(_store, vault, chain, block_number, reading)
        for vault in vaults
        if block_number >= vault.contract.settings.start_block
        and (reading := vault.getters.reading(block_number, questions.once(node)))
    ]


def _store(vault: PoolBook, chain: int, block_number: int, reading: Reading, connection: Connection) -> None:
    ledgers.store_reading(connection, chain, *_key(vault), block_number, reading, is_provisional=True)


def _key(vault: PoolBook) -> tuple[bytes, bytes]:
    return vault.contract.address, vault.currency
