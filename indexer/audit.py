"""Reconciles each vault's `totalAssets` with its ledger, which catches cash that left with no log."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise

from msgspec import Struct

from indexer.deriver import Deriver
from indexer.logs import MAX_LOG_INDEX, Header, Log
from indexer.node import getters
from indexer.node.client import Node
from indexer.protocols.erc4626 import Vault
from indexer.records import Finding
from indexer.store import ledgers
from indexer.store.chain import ChainStore
from indexer.store.database import Connection, fetch_value
from indexer.store.ledgers import StoredPool
from verifier.verdict import shortfall

_SAMPLES = 256
"""Readings spread over a long stretch, since yield between two readings would hide a smaller loss."""
_LONG_STRETCH = 32
_MAX_READS = 2_000


class Drop(Struct):
    block: Header
    assets: int
    earlier_block: int
    earlier_assets: int


class Audit:
    """Of one vault, from where the last one ended up to the cursor."""

    def __init__(self, vault: Vault, store: ChainStore, node: Node) -> None:
        self.vault = vault
        self._node, self._state = node, store.state
        self._pool = StoredPool(store.connection, store.state.id, vault.contract.address, vault.currency)
        self._explained = cache(lambda block: self._pool.ledger_at(block).explained)
        self._assets: dict[int, int] = {}
        self._readings: dict[int, tuple[int, int]] = {}
        self.drops: list[Drop] = []

    def run(self) -> bool:
        """Returns whether there is anything to write."""
        pool, cursor, opening = self._pool, self._state.indexed_block, self.vault.contract.settings.start_block - 1
        for block in {cursor, self._state.final_block}:
            is_wanted = block > opening and not pool.reading_at(block)
            if is_wanted and (reading := getters.read_pool(self._node, pool.address, block)):
                self._readings[block] = reading
        audited = fetch_value(pool.connection, ledgers.SQL["audited_block"], pool.scope())
        if cursor <= opening or audited == cursor:
            return bool(self._readings)

        # With no opening reading, 0 is safe: the pool cannot have held less.
        baseline = pool.last_reading(opening if audited is None else audited)
        first, assets = baseline[:2] if baseline and baseline[0] >= opening else (opening, 0)
        stored = pool.connection.execute(ledgers.SQL["readings_after"], pool.scope(block=first)).fetchall()
        self._assets = {first: assets, **dict(stored), **{b: r[0] for b, r in self._readings.items() if b > first}}
        if cursor - first > _LONG_STRETCH:
            for block in range(cursor - 1, first, -((cursor - first) // _SAMPLES + 1)):
                if not self._read(block):
                    break
        pairs = [pair for earlier, later in pairwise(sorted(self._assets)) for pair in self._narrow(earlier, later)]
        headers = self._node.headers([later for _, later in pairs])
        self.drops = [Drop(headers[b], self._assets[b], a, self._assets[a]) for a, b in pairs]
        return True

    def _read(self, block: int) -> bool:
        if block not in self._assets and len(self._assets) < _MAX_READS:
            assets = getters.read_assets(self._node, self._pool.address, block)
            if assets is not None:
                self._assets[block] = assets
        return block in self._assets

    def _narrow(self, earlier: int, later: int) -> Iterator[tuple[int, int]]:
        """The shortest stretches in which assets fell behind the ledger."""
        if self._assets[later] - self._explained(later) >= self._assets[earlier] - self._explained(earlier):
            return
        middle = (earlier + later) // 2
        if middle > earlier and self._read(middle):
            yield from self._narrow(earlier, middle)
            yield from self._narrow(middle, later)
        else:
            yield earlier, later

    def findings(self) -> list[Finding]:
        return [found for drop in self.drops if (found := _finding(self.vault, self._pool, drop))]

    def write(self, connection: Connection) -> None:
        pool, state = self._pool, self._state
        for block, reading in self._readings.items():
            ledgers.store_reading(connection, pool.chain, pool.address, block, reading, is_provisional=True)
        connection.execute(ledgers.SQL["finish_audit"], pool.scope(block=state.indexed_block, final=state.final_block))
        for drop in self.drops:
            row = (
                drop.block.number,
                drop.block.hash,
                drop.block.time,
                drop.assets,
                drop.earlier_block,
                drop.earlier_assets,
            )
            connection.execute(ledgers.SQL["store_drop"], [pool.chain, pool.address, *row])


def vaults(deriver: Deriver) -> list[Vault]:
    return [handler for handler in deriver.handlers.values() if isinstance(handler, Vault)]


def stored_findings(deriver: Deriver, store: ChainStore, after_block: int) -> list[Finding]:
    """Judges earlier audits' drops again, against a ledger that may have changed."""
    findings = []
    for vault in vaults(deriver):
        pool = StoredPool(store.connection, store.state.id, vault.contract.address, vault.currency)
        rows = pool.connection.execute(ledgers.SQL["drops_after"], pool.scope(block=after_block)).fetchall()
        drops = [Drop(Header(*row[:3]), *row[3:]) for row in rows]
        findings += [found for drop in drops if (found := _finding(vault, pool, drop))]
    return findings


def _finding(vault: Vault, pool: StoredPool, drop: Drop) -> Finding | None:
    block = drop.block
    expected = (
        drop.earlier_assets + pool.ledger_at(block.number).explained - pool.ledger_at(drop.earlier_block).explained
    )
    if drop.assets >= expected or drop.earlier_block < vault.contract.settings.start_block - 1:
        return None
    # The ledger cannot know the stake of a bet that it did not see placed, or the bets of a game before its start.
    scope = pool.scope(after=drop.earlier_block, block=block.number, games=list(vault.game_starts))
    is_narrow = block.number == drop.earlier_block + 1
    is_blind = fetch_value(pool.connection, ledgers.SQL["has_unknown_stake"], scope)
    if is_blind or block.number < max(vault.game_starts.values(), default=0):
        return None
    where = (
        f", after block {block.number}"
        if is_narrow
        else f", somewhere in blocks {drop.earlier_block + 1} to {block.number}"
    )
    end_of_block = Log(block.number, MAX_LOG_INDEX, block.hash, block.time, b"", pool.address, b"", b"")
    return vault.book.finding(
        vault.contract, end_of_block, shortfall(expected, drop.assets, where), None, vault.currency
    )
