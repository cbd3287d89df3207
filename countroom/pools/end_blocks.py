"""Reads and stores what a statement's ends need. Only the command does this: an HTTP request never reaches a node."""

import psycopg

from countroom.pools.statement import Span, spans
from countroom.reports.period import Period
from countroom.reports.session import Chain, Session
from indexer.node import questions
from indexer.node.client import Node
from indexer.store import answers, ledgers
from verifier.books.pools.book import PoolBook
from verifier.books.source import Source
from verifier.errors import ServiceError
from verifier.evm.evidence import Kind, Question
from verifier.evm.logs import Header


def read_end_blocks(session: Session, holder: bytes, period: Period, chain_name: str | None) -> None:
    """Asks the node for the blocks, readings and opening shares that the statement needs and that are not stored."""
    for chain, _ in session.chains_covering(period, chain_name):
        plan = session.config.plans.get(chain.name)
        if not plan or not plan.settings.rpc:
            continue
        vaults = {
            (vault.contract.address, vault.currency): vault for vault in plan.deriver(Source()).pools.with_getters
        }
        starts = [vault.contract.settings.start_block for vault in vaults.values()]
        if not starts:
            continue
        try:
            with Node(plan.name, plan.settings) as node:
                for seconds in filter(None, (period.from_time, period.before_time)):
                    _find_block(node, session, chain, min(starts), seconds)
                for span in list(spans(session, period, chain.name)):
                    if vault := vaults.get((span.pool.address, span.pool.currency)):
                        _read_assets(node, vault, span)
                        _keep_last_header(node, span)
                        _read_opening_shares(node, vault, span, holder)
        except (psycopg.errors.ReadOnlySqlTransaction, psycopg.errors.InsufficientPrivilege):
            raise ServiceError("The database is read-only, so no reading can be stored.") from None


def _find_block(node: Node, session: Session, chain: Chain, first_block: int, seconds: int) -> None:
    if seconds > (chain.indexed_time or 0) or ledgers.last_block_before(session.connection, chain.id, seconds):
        return
    first = node.header(min(first_block, chain.indexed_block))
    if first.time < seconds:
        last = Header(chain.indexed_block, b"", chain.indexed_time or 0)
        ledgers.store_block(session.connection, chain.id, *node.last_block_before(seconds, first, last))


def _read_assets(node: Node, vault: PoolBook, span: Span) -> None:
    """Stores the pool's reading at each end of the span.

    One that is stored already is stored again, since a reading taken at the cursor would not last otherwise.
    """
    pool = span.pool
    for block in (span.from_block - 1, span.to_block):
        is_empty_opening = block < span.start_block and not pool.ledger_at(block).supply
        reading = pool.reading_at(block) or (
            None if is_empty_opening else vault.getters.reading(block, questions.once(node))
        )
        if reading:
            ledgers.store_reading(pool.connection, pool.chain, pool.address, pool.currency, block, reading)


def _keep_last_header(node: Node, span: Span) -> None:
    connection, chain = span.pool.connection, span.pool.chain
    known = ledgers.last_header(connection, chain, span.to_block)
    header = known if known and known.number == span.to_block else node.header(span.to_block)
    ledgers.store_block(connection, chain, header)


def _read_opening_shares(node: Node, vault: PoolBook, span: Span, holder: bytes) -> None:
    pool, block = span.pool, span.start_block - 1
    is_known = pool.opening_shares(holder, pool.ledger_at(span.to_block)) is not None
    if not is_known and (shares := vault.getters.shares(holder, block, questions.once(node))) is not None:
        question = Question(Kind.SHARES, pool.address + vault.account_of(holder), block)
        answers.write(pool.connection, pool.chain, [questions.Answer.to(question, shares.to_bytes(32))])
