"""One LP's roll-forward in each pool that they have held."""

from bisect import bisect_right
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import pairwise

from msgspec import Struct

from countroom.reports.period import Period
from countroom.reports.pools import stored_pools
from countroom.reports.session import Chain, Session, report
from countroom.reports.shapes import Json, amounts, hex_or_none, iso_time
from indexer.addresses import checksummed, parse_address, to_hex
from indexer.errors import InputError
from indexer.settings import require_choice
from indexer.store import history, ledgers
from indexer.store.database import fetch_value
from indexer.store.ledgers import StoredPool, decode_ledger
from indexer.store.sql import statements
from verifier.statement import LINES, Cut, Move, roll_forward

SQL = statements(__file__)
COLUMNS = (
    *("chain", "pool", "currency", "period", "from_block", "to_block", *LINES, "closing_shares"),
    *("reconciled", "final", "to_block_hash", "rules", "symbol", "decimals"),
)
_LABELS = {"day": "%Y-%m-%d", "month": "%Y-%m"}


class Span(Struct):
    """The blocks of one pool that a statement covers."""

    chain: Chain
    pool: StoredPool
    start_block: int
    from_block: int
    to_block: int


@report
def statement(
    session: Session, address: str, period: Period, by: str | None = None, chain_name: str | None = None
) -> Json:
    """With `by`, each pool has one entry a day or month, whose closing value is the next one's opening value."""
    holder = parse_address(address)
    label = _LABELS[require_choice("grouping", by, _LABELS)] if by else None
    entries = [entry for span in spans(session, period, chain_name) for entry in _entries(session, span, holder, label)]
    return {"address": to_hex(holder), "pools": entries}


def spans(session: Session, period: Period, chain_name: str | None) -> Iterator[Span]:
    for chain, last_block in session.chains_covering(period, chain_name):
        for pool, _, start_block in stored_pools(session, chain):
            first, last = period.from_block, period.to_block
            if period.from_time is not None:
                first = _last_block_before(session, chain, pool, period.from_time) + 1
            if period.before_time is not None:
                last = _last_block_before(session, chain, pool, period.before_time)
            span = Span(
                chain,
                pool,
                start_block,
                max(first or 0, start_block),
                last_block if last is None else min(last, last_block),
            )
            if span.from_block <= span.to_block + 1 and span.to_block >= start_block:
                yield span


def _last_block_before(session: Session, chain: Chain, pool: StoredPool, seconds: int) -> int:
    """Where the block itself is not stored, the one before the next change in the pool stands in for it."""
    if found := ledgers.last_block_before(session.connection, chain.id, seconds):
        return found[0].number
    next_entry = fetch_value(session.connection, SQL["first_entry_from"], pool.scope(time=seconds))
    later = (next_entry, session.first_bet_block(chain, seconds), chain.indexed_block + 1)
    return int(min(block for block in later if block is not None)) - 1


def _entries(session: Session, span: Span, holder: bytes, label: str | None) -> Iterator[Json]:
    pool, connection = span.pool, session.connection
    scope = pool.scope(holder=holder, first=span.from_block, last=span.to_block)
    opening, closing = _cut(pool, span.from_block - 1), _cut(pool, span.to_block)
    _require_whole_history(span, closing)
    opening_shares = pool.opening_shares(holder, closing.ledger)
    if opening_shares is None:
        raise InputError(
            f"The shares that {checksummed(holder)} held in {checksummed(pool.address)} before block "
            f"{span.start_block} are unknown. Run `countroom statement` with a node that has that block's state, "
            "or lower the pool's start_block to its deployment."
        )
    earlier_shares = fetch_value(connection, SQL["shares_before"], scope)
    shares = opening_shares + (earlier_shares or 0)
    moves = [
        Move(block, moved, line, value, decode_ledger(books).per_share)
        for block, moved, line, value, books in connection.execute(SQL["moves"], scope)
    ]
    if not (moves or opening_shares or earlier_shares is not None):
        return

    day_ends = connection.execute(SQL["day_ends"], scope).fetchall() if label else []
    ends = [end for end in day_ends if _name(end[2], label) != _name(end[3], label)]
    last_time, known = (
        fetch_value(connection, SQL["latest_time"], scope),
        history.known_block(connection, pool.chain, span.to_block),
    )
    last_hash = known[1] if known and known[0] == span.to_block else None
    ends.append((span.to_block, last_hash, max(last_time or 0, ends[-1][3] if ends else 0), None))
    cuts = [opening, *(_cut(pool, end[0]) for end in ends[:-1]), closing]
    blocks = [move.block_number for move in moves]
    for (before, after), (_, block_hash, block_time, _) in zip(pairwise(cuts), ends, strict=True):
        own = moves[bisect_right(blocks, before.block_number) : bisect_right(blocks, after.block_number)]
        lines = roll_forward(shares, before, own, after)
        shares = lines["closing_shares"]
        yield {
            "chain": span.chain.name,
            "pool": to_hex(pool.address),
            **session.currency(pool.chain, pool.currency),
            "period": _name(block_time, label),
            "from_block": before.block_number + 1,
            "to_block": after.block_number,
            "to_block_hash": hex_or_none(block_hash),
            "to_time": iso_time(block_time),
            "final": after.block_number <= span.chain.final_block,
            "rules": span.chain.rules_hash,
            "reconciled": bool(after.reading and (before.reading or not before.ledger.supply)),
            **amounts(lines),
        }


def _cut(pool: StoredPool, block_number: int) -> Cut:
    return Cut(block_number, pool.ledger_at(block_number), pool.reading_at(block_number))


def _name(seconds: int, label: str | None) -> str | None:
    return datetime.fromtimestamp(seconds, UTC).strftime(label) if label else None


def _require_whole_history(span: Span, closing: Cut) -> None:
    """Shares that no log or opening reading accounts for would make every holder's part wrong."""
    pool, reading, supply = span.pool, closing.reading, closing.ledger.supply
    if reading is None and (latest := pool.last_reading(span.chain.indexed_block)):
        reading, supply = latest[1:], pool.ledger_at(latest[0]).supply
    if supply < 0 or (reading and reading[1] != supply):
        raise InputError(
            f"The opening balances of {checksummed(pool.address)} are missing: it has shares that no log from its "
            f"start_block ({span.start_block}) on accounts for, and the node could not give its state before that. "
            "Lower start_block to its deployment, or run `countroom repair` with an archive node."
        )
