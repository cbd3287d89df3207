"""Reconciles each vault's assets with its ledger, which catches cash that left with no log."""

from typing import Protocol

from indexer.store.ledgers import Drop, StoredPool
from indexer.store.segments import SegmentStore
from verifier.books.derive import Deriver
from verifier.books.findings import Finding
from verifier.books.pools.audit import Reconciliation
from verifier.books.pools.book import PoolBook
from verifier.books.pools.ledger import Ledger
from verifier.evm.logs import moment_in


class PoolHistory(Protocol):
    def ledger_at(self, block_number: int) -> Ledger: ...

    def drops_after(self, block_number: int) -> list[Drop]:
        """Returns the drops that earlier audits found after this block, in order."""


def stored_findings(deriver: Deriver, store: SegmentStore, after_block: int, last_block: int) -> list[Finding]:
    """Judges earlier audits' drops again, against a ledger that may have changed."""
    findings = []
    for vault in deriver.pools.with_getters:
        pool = StoredPool(store.connection, store.segment.chain, vault.contract.address, vault.currency)
        drops = [drop for drop in pool.drops_after(after_block) if drop.block.number <= last_block]
        findings += findings_of(vault, pool, drops)
    return findings


def findings_of(vault: PoolBook, pool: PoolHistory, drops: list[Drop]) -> list[Finding]:
    """Returns a finding for each drop that is a loss.

    Assets that leave with no log are no loss as far as withdrawals were still waiting to be paid.
    """
    if not any(_reconcile(pool, drop).shortfall for drop in drops):
        return []
    first_block = drops[0].block.number
    has_withdrawals = pool.ledger_at(drops[-1].block.number).withdrawn > 0
    earlier = [drop for drop in pool.drops_after(-1) if drop.block.number < first_block] if has_withdrawals else []
    findings, unpaid = [], 0
    for drop in earlier + drops:
        books = _reconcile(pool, drop)
        unpaid += books.unpaid
        rounding = books.after.most_rounding if unpaid else 0  # What burned shares fetch may have been estimated.
        if books.shortfall <= unpaid + rounding:
            left = unpaid - books.shortfall
            unpaid = left if left > rounding else 0
            continue
        if drop.block.number >= first_block and (found := _finding(vault, pool, drop, books, unpaid)):
            findings.append(found)
        unpaid = 0
    return findings


def _reconcile(pool: PoolHistory, drop: Drop) -> Reconciliation:
    before, after = pool.ledger_at(drop.earlier_block), pool.ledger_at(drop.block.number)
    return Reconciliation(before, after, drop.earlier_assets, drop.assets, drop.block.number == drop.earlier_block + 1)


def _finding(vault: PoolBook, pool: PoolHistory, drop: Drop, books: Reconciliation, unpaid: int) -> Finding | None:
    block, first_block = drop.block, drop.earlier_block + 1
    if first_block < vault.contract.settings.start_block:
        return None
    is_narrow = first_block == block.number
    where = f", after block {block.number}" if is_narrow else f", somewhere in blocks {first_block} to {block.number}"
    is_complete, lacks_bets = vault.contract.settings.complete, _misses_bets(vault, pool, drop)
    if not (fault := books.loss(unpaid, is_complete=is_complete, lacks_bets=lacks_bets, where=where)):
        return None
    currencies = vault.contract.settings.currencies  # Each that is drained in one block needs a finding of its own.
    part = currencies.index(vault.currency) if currencies else 0
    return vault.book.finding(vault.contract, moment_in(block), fault, None, vault.currency, part)


def _misses_bets(vault: PoolBook, pool: PoolHistory, drop: Drop) -> bool:
    """Says whether the drop may hold bets from before a game's start_block, which the ledger cannot know."""
    for game in vault.games:
        last_unseen = game.settings.start_block - 1
        could_play = drop.earlier_block < last_unseen and pool.ledger_at(last_unseen).supply != 0
        if could_play and not vault.book.source.starts_at_deployment(game.address, last_unseen + 1):
            return True
    return False
