"""Reads the pools that state their assets with each bet, since one that has been drained takes no more bets."""

from msgspec import Struct

from indexer.node import questions
from indexer.node.client import Node
from indexer.store import history, ledgers
from indexer.store.database import fetch_value
from indexer.store.ledgers import StoredPool
from indexer.sync.auditor import unread
from indexer.sync.drop_search import STALE_BLOCKS, DropSearch
from indexer.sync.writer import Writer
from verifier.books.pools.book import PoolBook
from verifier.books.pools.ledger import Ledger
from verifier.books.pools.pools import READ_BALANCE
from verifier.books.source import Source
from verifier.evm.logs import FIRST_OWN_INDEX, Log, next_own_index


class QuietPool(Struct):
    pool: PoolBook
    ledger: Ledger
    last_change: int
    """The block in which it last stated its assets."""
    cursor: int

    def losses(self, node: Node) -> list[Log]:
        """For each fall since, a log that states its assets. The books then audit it as they do the pool's own."""
        address, held = self.pool.contract.address, self.pool.getters.assets(self.cursor, questions.once(node))
        if held is None and self.cursor >= node.highest_block:
            raise unread(node, address)
        if held is None or held >= self.ledger.assets:
            return []
        known = {self.last_change: self.ledger.assets, self.cursor: held}
        search = DropSearch(self.pool, lambda _: self.ledger, node, known, stated={self.last_change})
        logs = []
        for drop in search.drops(may_wait=False):
            block, data = drop.block, self.pool.currency + drop.assets.to_bytes(32)
            logs.append(Log(block.number, FIRST_OWN_INDEX, block.hash, block.time, b"", address, READ_BALANCE, data))
        return logs


def quiet_pools(writer: Writer) -> list[QuietPool]:
    """Only after so many blocks can a replica that lags not show an earlier balance."""
    books = writer.deriver.pools.books.values()
    stating = [
        pool for pool in books if pool.states_assets and pool.getters.can_read_assets and pool.are_assets_current
    ]
    found, cursor = [], writer.store.cursor.number
    copies = writer.deriver.working_copy(Source()).pools if stating else None
    for pool in stating:
        stored = StoredPool(writer.store.connection, writer.chain, pool.contract.address, pool.currency)
        last_change = fetch_value(stored.connection, ledgers.SQL["last_entry"], stored.scope(block=cursor))
        copy = copies and copies.book_of(stored.address, stored.currency)
        if copy and pool.ledger.assets > 0 and last_change is not None and cursor - last_change >= STALE_BLOCKS:
            found.append(QuietPool(copy, pool.standing, last_change, cursor))
    return found


def store_losses(writer: Writer, losses: list[Log]) -> None:
    """Each goes after the other logs of its block."""
    for log in losses:
        others = history.logs_of_block(writer.store.connection, writer.chain, log.block_number)
        log.log_index = next_own_index(others)
        writer.add([log])
