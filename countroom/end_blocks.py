"""Reads and stores what a statement's ends need. Only the command does this: an HTTP request never reaches a node."""

from countroom.reports.period import Period
from countroom.reports.session import Session
from countroom.reports.statement import Span, spans
from indexer.logs import Header
from indexer.node import getters
from indexer.node.client import Node
from indexer.protocols.erc4626 import Vault, balance_of
from indexer.store import history, ledgers


def read_end_blocks(session: Session, holder: bytes, period: Period, chain_name: str | None) -> None:
    """Asks the node only for what is not stored."""
    for chain, _ in session.chains_covering(period, chain_name):
        plan = session.config.plans.get(chain.name)
        vaults = {c.address: c for c in plan.contracts if c.settings.kind in Vault.TITLES} if plan else {}
        if not plan or not vaults:
            continue
        with Node(plan.name, plan.settings) as node:
            first_block = min(vault.settings.start_block for vault in vaults.values())
            for seconds in (period.from_time, period.before_time):
                is_covered = seconds is not None and seconds <= (chain.indexed_time or 0)
                if seconds and is_covered and not ledgers.last_block_before(session.connection, chain.id, seconds):
                    first = node.header(min(first_block, chain.indexed_block))
                    if first.time < seconds:
                        last = Header(chain.indexed_block, b"", chain.indexed_time or 0)
                        ledgers.store_block(session.connection, chain.id, *node.last_block_before(seconds, first, last))
            for span in list(spans(session, period, chain.name)):
                if span.pool.address in vaults:
                    _read_span(node, span, holder)


def _read_span(node: Node, span: Span, holder: bytes) -> None:
    pool = span.pool
    for block in (span.from_block - 1, span.to_block):
        is_empty_opening = block < span.start_block and not pool.ledger_at(block).supply
        reading = pool.reading_at(block) or (None if is_empty_opening else getters.read_pool(node, pool.address, block))
        if reading:
            ledgers.store_reading(pool.connection, pool.chain, pool.address, block, reading)

    known = history.known_block(pool.connection, pool.chain, span.to_block)
    if known and known[0] == span.to_block and span.to_block in (span.chain.final_block, span.chain.indexed_block):
        time = span.chain.final_time if span.to_block == span.chain.final_block else span.chain.indexed_time
        ledgers.store_block(pool.connection, pool.chain, Header(*known, time or 0))
    elif not known or known[0] != span.to_block:
        ledgers.store_block(pool.connection, pool.chain, node.header(span.to_block))

    if pool.opening_shares(holder, pool.ledger_at(span.to_block)) is None:
        call = balance_of(holder)
        if reply := node.call(pool.address, call, span.start_block - 1):
            pool.connection.execute(
                ledgers.SQL["store_call"], [pool.chain, pool.address, call, span.start_block - 1, reply]
            )
