"""Reconciles each vault's assets with its ledger, which catches cash that left with no log."""

from collections import deque
from functools import cache
from itertools import pairwise
from typing import Protocol

from indexer.node import questions
from indexer.node.client import Node
from indexer.store import ledgers
from indexer.store.chain import ChainStore
from indexer.store.database import Connection, fetch_value
from indexer.store.ledgers import Drop, StoredPool
from verifier.books.deriver import Deriver
from verifier.books.ledger import Ledger
from verifier.books.pool_gap import Gap
from verifier.books.records import Finding
from verifier.books.vault import Vault
from verifier.books.verdict import shortfall
from verifier.evm.logs import MAX_LOG_INDEX, Log

_LONG_STRETCH = 32
_SAMPLES = 256
"""Readings spread over a long stretch, for assets that left and came back."""
_READS_FOR_LOSSES = 2_000
_READS_FOR_GAINS = 512
"""A gain is taken apart too, since it can hide a smaller loss. A token that rebases gains in every block."""

Stretch = tuple[int, int]
"""Two blocks at whose ends the assets are known."""


class PoolHistory(Protocol):
    def ledger_at(self, block_number: int) -> Ledger: ...

    def drops_after(self, block_number: int) -> list[Drop]:
        """Those of earlier audits, in order."""

    def has_unknown_stake(self, games: list[bytes], after_block: int, last_block: int) -> bool: ...


class DropSearch:
    """Finds the blocks in which a vault's assets fell behind its ledger."""

    def __init__(self, vault: Vault, history: PoolHistory, node: Node, known_assets: dict[int, int]) -> None:
        self._vault, self._node, self._assets = vault, node, known_assets
        self._ledger_at = cache(history.ledger_at)
        self._pruned_to = -1

    def drops(self, last_block: int) -> list[Drop]:
        first = min(self._assets)
        if last_block - first > _LONG_STRETCH:
            for block in range(last_block - 1, first, -((last_block - first) // _SAMPLES + 1)):
                self._read(block)
        losses = self._losses()
        headers = self._node.headers([later for _, later in losses])
        return [Drop(headers[later], self._assets[later], earlier, self._assets[earlier]) for earlier, later in losses]

    def _read(self, block: int) -> bool:
        """A node that lacks one block's state is not asked for an older one."""
        if block not in self._assets and block > self._pruned_to:
            assets = self._vault.read_assets(block, questions.once(self._node))
            if assets is None:
                self._pruned_to = block
            else:
                self._assets[block] = assets
        return block in self._assets

    def _losses(self) -> list[Stretch]:
        """The shortest stretches in which assets fell behind the ledger. Halves each in which the two disagree."""
        stretches = deque(pairwise(sorted(self._assets)))
        reads_left = {"loss": _READS_FOR_LOSSES, "gain": _READS_FOR_GAINS}
        losses = []
        while stretches:
            earlier, later = stretches.popleft()
            change = self._unexplained(later) - self._unexplained(earlier)
            kind = "loss" if change < 0 else "gain"
            if change and reads_left[kind] and (middle := self._read_between(earlier, later)) is not None:
                reads_left[kind] -= 1
                stretches += [(earlier, middle), (middle, later)]
            elif change and self._is_telling(earlier, later):
                losses.append((earlier, later))
        return sorted(losses)

    def _is_telling(self, earlier: int, later: int) -> bool:
        """Whether it shows a loss, or a withdrawal whose payment will later look like one."""
        ledgers = self._ledger_at(earlier), self._ledger_at(later)
        gap = Gap(*ledgers, self._assets[earlier], self._assets[later], later == earlier + 1)
        return bool(gap.shortfall or gap.unpaid)

    def _unexplained(self, block: int) -> int:
        return self._assets[block] - self._ledger_at(block).explained

    def _read_between(self, earlier: int, later: int) -> int | None:
        """The middle block or, where the node has pruned that, a newer one."""
        middle = earlier
        while later - middle > 1:
            middle = (middle + later) // 2
            if self._read(middle):
                return middle
        return None


class Audit:
    """Of one vault, from where the last one ended up to the cursor."""

    def __init__(self, vault: Vault, store: ChainStore, node: Node) -> None:
        self.vault = vault
        self._node, self._state = node, store.state
        self._pool = StoredPool(store.connection, store.state.id, vault.contract.address, vault.currency)
        self._readings: dict[int, tuple[int, int]] = {}
        self.drops: list[Drop] = []

    def run(self) -> bool:
        """Returns whether there is anything to write."""
        pool, cursor, opening = self._pool, self._state.indexed_block, self.vault.contract.settings.start_block - 1
        for block in {cursor, self._state.final_block}:
            is_wanted = block > opening and not pool.reading_at(block)
            if is_wanted and (reading := self.vault.read(block, questions.once(self._node))):
                self._readings[block] = reading
        audited = fetch_value(pool.connection, ledgers.SQL["audited_block"], pool.scope())
        if cursor <= opening or audited == cursor:
            return bool(self._readings)
        self.drops = DropSearch(self.vault, pool, self._node, self._known_assets(opening, audited)).drops(cursor)
        return True

    def _known_assets(self, opening: int, audited: int | None) -> dict[int, int]:
        """The readings since the last audit."""
        pool = self._pool
        baseline = pool.last_reading(opening if audited is None else audited)
        # With no opening reading, 0 is safe: the pool cannot have held less.
        first, assets = baseline[:2] if baseline and baseline[0] >= opening else (opening, 0)
        known = {first: assets} | dict(pool.connection.execute(ledgers.SQL["readings_after"], pool.scope(block=first)))
        return known | {block: reading[0] for block, reading in self._readings.items() if block > first}

    def findings(self) -> list[Finding]:
        return findings_of(self.vault, self._pool, self.drops)

    def write(self, connection: Connection) -> None:
        pool, state = self._pool, self._state
        for block, reading in self._readings.items():
            ledgers.store_reading(
                connection, pool.chain, pool.address, pool.currency, block, reading, is_provisional=True
            )
        connection.execute(ledgers.SQL["finish_audit"], pool.scope(block=state.indexed_block, final=state.final_block))
        for drop in self.drops:
            header = drop.block.number, drop.block.hash, drop.block.time
            row = [pool.chain, pool.address, *header, drop.assets, drop.earlier_block, drop.earlier_assets]
            connection.execute(ledgers.SQL["store_drop"], [*row, pool.currency])


def write_all(audits: list[Audit], connection: Connection) -> None:
    for each in audits:
        each.write(connection)


def stored_findings(deriver: Deriver, store: ChainStore, after_block: int) -> list[Finding]:
    """Judges earlier audits' drops again, against a ledger that may have changed."""
    findings = []
    for vault in deriver.vaults:
        pool = StoredPool(store.connection, store.state.id, vault.contract.address, vault.currency)
        findings += findings_of(vault, pool, pool.drops_after(after_block))
    return findings


def findings_of(vault: Vault, pool: PoolHistory, drops: list[Drop]) -> list[Finding]:
    """Assets that leave with no log are no loss as far as withdrawals were still waiting to be paid."""
    if not any(_gap(pool, drop).shortfall for drop in drops):
        return []
    first_block = drops[0].block.number
    has_withdrawals = pool.ledger_at(drops[-1].block.number).withdrawn > 0
    earlier = [drop for drop in pool.drops_after(-1) if drop.block.number < first_block] if has_withdrawals else []
    findings, unpaid = [], 0
    for drop in earlier + drops:
        gap = _gap(pool, drop)
        unpaid += gap.unpaid
        rounding = gap.after.most_rounding if unpaid else 0  # What burned shares fetch may have been estimated.
        if gap.shortfall <= unpaid + rounding:
            left = unpaid - gap.shortfall
            unpaid = left if left > rounding else 0
            continue
        if drop.block.number >= first_block and (found := _finding(vault, pool, drop, gap.expected - unpaid)):
            findings.append(found)
        unpaid = 0
    return findings


def _gap(pool: PoolHistory, drop: Drop) -> Gap:
    before, after = pool.ledger_at(drop.earlier_block), pool.ledger_at(drop.block.number)
    return Gap(before, after, drop.earlier_assets, drop.assets, drop.block.number == drop.earlier_block + 1)


def _finding(vault: Vault, pool: PoolHistory, drop: Drop, expected: int) -> Finding | None:
    block, first_block = drop.block, drop.earlier_block + 1
    if first_block < vault.contract.settings.start_block or _misses_bets(vault, pool, drop):
        return None
    is_narrow = first_block == block.number
    where = f", after block {block.number}" if is_narrow else f", somewhere in blocks {first_block} to {block.number}"
    end_of_block = Log(block.number, MAX_LOG_INDEX, block.hash, block.time, b"", vault.contract.address, b"", b"")
    fault = shortfall(expected, drop.assets, where)
    currencies = vault.contract.settings.currencies  # Each that is drained in one block needs a finding of its own.
    part = currencies.index(vault.currency) if currencies else 0
    return vault.book.finding(vault.contract, end_of_block, fault, None, vault.currency, part)


def _misses_bets(vault: Vault, pool: PoolHistory, drop: Drop) -> bool:
    """The ledger cannot know the stake of a bet that it did not see placed, or a game's bets before its start."""
    for game in vault.games:
        last_unseen = game.settings.start_block - 1
        could_play = drop.earlier_block < last_unseen and pool.ledger_at(last_unseen).supply != 0
        if could_play and not vault.book.source.starts_at_deployment(game.address, last_unseen + 1):
            return True
    return pool.has_unknown_stake([game.address for game in vault.games], drop.earlier_block, drop.block.number)
