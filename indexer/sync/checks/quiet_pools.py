"""Reads the pools that state their assets with each bet, since one that has been drained takes no more bets."""

from msgspec import Struct

from indexer.node import questions
from indexer.node.client import Node
from indexer.store import ledgers
from indexer.store.database import fetch_value
from indexer.store.ledgers import StoredPool
from indexer.sync.checks.auditor import unread
from indexer.sync.checks.check import Job, Occasional, Round
from indexer.sync.checks.drop_search import STALE_BLOCKS, DropSearch
from indexer.sync.review import NEAR_BLOCKS, Reviewer, Suspicion, Unlogged
from indexer.sync.writer import Writer
from verifier.books.pools.book import PoolBook
from verifier.books.pools.ledger import Ledger
from verifier.books.pools.pools import READ_BALANCE


class QuietPools(Occasional):
    duty = "bankroll audits"

    def make_job(self, reviewer: Reviewer, round_: Round) -> Job | None:
        if not (quiet := _quiet_pools(reviewer.writer)):
            return None

        def job() -> Suspicion:
            losses = [(pool, loss) for pool in quiet for loss in pool.losses(self._node)]
            blocks = [
                (max(p.last_change + 1, each.block.number - NEAR_BLOCKS), each.block.number) for p, each in losses
            ]
            return Suspicion(blocks=blocks, unlogged=[loss for _, loss in losses], may_be_unlogged=bool(losses))

        return job


class QuietPool(Struct):
    pool: PoolBook
    ledger: Ledger
    last_change: int
    """This is the block in which the pool last stated its assets."""
    cursor: int

    def losses(self, node: Node) -> list[Unlogged]:
        """Returns the assets after each fall since `last_change`, which the books audit as if it had stated them."""
        address, held = self.pool.contract.address, self.pool.getters.assets(self.cursor, questions.once(node))
        if held is None and self.cursor >= node.highest_block:
            raise unread(node, self.pool)
        if held is None or held >= self.ledger.assets:
            return []
        known = {self.last_change: self.ledger.assets, self.cursor: held}
        search = DropSearch(self.pool, lambda _: self.ledger, node, known, stated={self.last_change})
        drops, currency = search.drops(may_wait=False), self.pool.currency
        return [Unlogged(drop.block, address, READ_BALANCE, currency + drop.assets.to_bytes(32)) for drop in drops]


def _quiet_pools(writer: Writer) -> list[QuietPool]:
    """Returns the pools that stated their assets so long ago that a lagging replica cannot show an older balance."""
    books = writer.deriver.pools.books.values()
    stating = [
        pool for pool in books if pool.states_assets and pool.getters.can_read_assets and pool.are_assets_current
    ]
    found, cursor = [], writer.segment.indexed_block
    copies = writer.deriver.copied_pools() if stating else None
    for pool in stating:
        stored = StoredPool(writer.store.connection, writer.chain, pool.contract.address, pool.currency)
        last_change = fetch_value(stored.connection, ledgers.SQL["last_entry"], stored.scope(block=cursor))
        copy = copies and copies.book_of(stored.address, stored.currency)
        if copy and pool.ledger.assets > 0 and last_change is not None and cursor - last_change >= STALE_BLOCKS:
            found.append(QuietPool(copy, pool.standing, last_change, cursor))
    return found
