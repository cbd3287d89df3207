"""One LP's roll-forward in each pool that they have held."""

from bisect import bisect_right
from collections.abc import Iterator
from operator import attrgetter
from typing import TypeVar

from msgspec import Struct

from countroom.pools.figures import cut_at, cut_of, has_all_shares, missing_shares, share_decimals, stored_pools
from countroom.pools.lines import pool_key
from countroom.reports.period import Period, calendar_name, parse_calendar_unit
from countroom.reports.session import Chain, Session, report
from countroom.reports.shapes import Json, amounts, hex_or_none, iso_time
from indexer.store import ledgers, segments
from indexer.store.database import fetch_value
from indexer.store.ledgers import StoredPool, decode_ledger
from indexer.store.sql import statements
from verifier.books.pools.statement import LINES, Cut, Flow, Move, roll_forward
from verifier.errors import InputError
from verifier.evm.addresses import checksummed, parse_address, to_hex
from verifier.evm.logs import MAX_BLOCK

SQL = statements(__file__)
COLUMNS = (
    *("chain", "pool", "currency", "period", "from_block", "to_block", *LINES[:-1], "closing_shares"),
    *("reconciled", "final", "to_block_hash", "rules", "symbol", "decimals"),
)

Event = TypeVar("Event", Move, Flow)


class Span(Struct):
    """The blocks of one pool that a statement covers."""

    chain: Chain
    pool: StoredPool
    kind: str
    start_block: int
    from_block: int
    to_block: int
    starts_exactly: bool = True
    """This and `ends_exactly` are false if the block at the period's time is not stored, so another stands in."""
    ends_exactly: bool = True


class End(Struct):
    """Where one roll-forward closes."""

    cut: Cut
    block_hash: bytes | None
    time: int
    next_time: int = 0
    """This is the next block's time, where this block ends a day or month."""


@report
def statement(
    session: Session, address: str, period: Period, by: str | None = None, chain_name: str | None = None
) -> Json:
    """With `by`, each pool has one entry a day or month, whose closing value is the next one's opening value."""
    holder = parse_address(address)
    by = parse_calendar_unit(by)
    entries = [entry for span in spans(session, period, chain_name) for entry in _entries(session, span, holder, by)]
    return {"address": to_hex(holder), "pools": entries}


def restated(session: Session, address: str, entry: Json, by: str | None = None) -> list[Json]:
    """Returns the entries that this entry's pool and blocks give now."""
    blocks = Period(from_block=entry["from_block"], to_block=entry["to_block"], include_unfinalized=True, partial=True)
    entries = statement(session, address, blocks, by, entry["chain"])["pools"]
    return [each for each in entries if pool_key(each) == pool_key(entry)]


def spans(session: Session, period: Period, chain_name: str | None) -> Iterator[Span]:
    for chain, last_block in session.chains_covering(period, chain_name):
        for pool, kind, start_block in stored_pools(session, chain):
            span = Span(chain, pool, kind, start_block, period.from_block or 0, last_block)
            if period.from_time is not None:
                block, span.starts_exactly = _last_block_before(session, span, period.from_time)
                span.from_block = block + 1
            if period.before_time is not None:
                span.to_block, span.ends_exactly = _last_block_before(session, span, period.before_time)
            elif period.to_block is not None:
                span.to_block = period.to_block
            if span.from_block <= start_block:
                span.from_block, span.starts_exactly = start_block, True
            if span.to_block > last_block:
                span.to_block, span.ends_exactly = last_block, True
            if span.from_block <= span.to_block + 1 and span.to_block >= start_block:
                yield span


def _last_block_before(session: Session, span: Span, seconds: int) -> tuple[int, bool]:
    """Returns the last block before this time, and whether it is exact.

    If that block is not stored, the last with a bet or a ledger entry stands in.

    A later stand-in could hold yield from after the period, and would move as the chain grew.
    """
    chain = span.chain
    if seconds > (chain.indexed_time or 0):
        return chain.indexed_block, True
    if found := ledgers.last_block_before(session.connection, chain.id, seconds):
        return found[0].number, True
    next_bet = session.first_bet_block(chain, seconds)
    scope = span.pool.scope(time=seconds, next_bet=MAX_BLOCK if next_bet is None else next_bet)
    return fetch_value(session.connection, SQL["last_change_before"], scope), False


def _entries(session: Session, span: Span, holder: bytes, by: str | None) -> Iterator[Json]:
    pool = span.pool
    scope = pool.scope(holder=holder, first=span.from_block, last=span.to_block)
    opening, closing = cut_at(pool, span.from_block - 1), cut_at(pool, span.to_block)
    _require_all_shares(span, closing)
    shares = _opening_shares(span, holder, closing)
    rows = pool.connection.execute(SQL["moves"], scope).fetchall()
    moves = [Move(block, moved, decode_ledger(books)) for block, moved, _, _, books in rows if moved]
    flows = [Flow(block, line, value) for block, _, line, value, _ in rows if line]
    if shares is None and not rows:
        return
    if closing.ledger.lacks_capital:
        raise InputError(
            f"What the owner put into {checksummed(pool.address)} is unknown, since the node had no state from its "
            "first bet or a day's end since. Run `countroom repair` with an archive node, or keep `countroom run` "
            "going past midnight UTC."
        )

    held, before, first_skipped = shares or 0, opening, _first_gap(span)[0]
    ends = list(calendar_ends(span, by)) if by else []
    for end in *ends, last_end(span, closing, ends):
        after = end.cut
        lines = roll_forward(held, before, _between(moves, before, after), _between(flows, before, after), after)
        is_read = bool(after.reading and (before.reading or not before.ledger.supply))
        is_read &= not (before.ledger.lacks_capital or after.ledger.lacks_capital)
        is_exact = (span.starts_exactly or before is not opening) and (span.ends_exactly or after is not closing)
        yield {
            "chain": span.chain.name,
            "pool": to_hex(pool.address),
            **session.currency(pool.chain, pool.currency),
            "share_decimals": share_decimals(session, pool, closing.ledger),
            "period": calendar_name(end.time, by),
            "from_block": before.block_number + 1,
            "to_block": after.block_number,
            "to_block_hash": hex_or_none(end.block_hash),
            "to_time": iso_time(end.time),
            "final": after.block_number <= span.chain.final_block,
            "rules": span.chain.rules_hash,
            "reconciled": is_read and is_exact and after.block_number < first_skipped,
            **amounts(lines | {"unlogged_burns": after.unlogged_burns - before.unlogged_burns}),
        }
        held, before = lines["closing_shares"], after


def _between(events: list[Event], before: Cut, after: Cut) -> list[Event]:
    first, end = (bisect_right(events, cut.block_number, key=attrgetter("block_number")) for cut in (before, after))
    return events[first:end]


def _opening_shares(span: Span, holder: bytes, closing: Cut) -> int | None:
    """Returns the holder's shares before the span, or None if they had never had any."""
    pool = span.pool
    at_start = pool.opening_shares(holder, closing.ledger)
    if at_start is None:
        raise InputError(
            f"The shares that {checksummed(holder)} held in {checksummed(pool.address)} before block "
            f"{span.start_block} are unknown. Run `countroom statement` with a node that has that block's state, "
            "or lower the pool's start_block to its deployment."
        )
    scope = pool.scope(holder=holder, first=span.from_block)
    moved: int | None = fetch_value(pool.connection, SQL["shares_before"], scope)
    return at_start + (moved or 0) if at_start or moved is not None else None


def calendar_ends(span: Span, unit: str) -> Iterator[End]:
    """Yields the last block of each day or month that ends within the span."""
    pool = span.pool
    rows = pool.connection.execute(SQL["day_ends"], pool.scope(first=span.from_block, last=span.to_block)).fetchall()
    for block, block_hash, time, next_time, books, assets, supply in rows:
        if calendar_name(time, unit) != calendar_name(next_time, unit):
            ledger = decode_ledger(books) if books else pool.ledger_at(block)
            reading = None if assets is None else (assets, supply)
            yield End(cut_of(pool, block, ledger, reading), block_hash, time, next_time)


def last_end(span: Span, closing: Cut, earlier: list[End]) -> End:
    known = ledgers.last_header(span.pool.connection, span.chain.id, span.to_block)
    time = max([known.time if known else 0, *(end.next_time for end in earlier)])
    return End(closing, known.hash if known and known.number == span.to_block else None, time)


def _require_all_shares(span: Span, closing: Cut) -> None:
    """Shares that no log or opening reading accounts for would make every holder's part wrong."""
    if not has_all_shares(span.chain, span.pool, closing):
        first, last = _first_gap(span)
        if first <= span.chain.indexed_block:
            raise InputError(
                f"{checksummed(span.pool.address)} has shares that no log accounts for, since blocks {first} to {last} "
                "were skipped. Run `countroom repair` on them with an archive node."
            )
        raise missing_shares(span.pool, span.start_block)


def _first_gap(span: Span) -> tuple[int, int]:
    skipped = segments.gaps_of(segments.of_chain(span.pool.connection, span.chain.name))
    return next((gap for gap in skipped if gap[1] >= span.start_block), (MAX_BLOCK, MAX_BLOCK))
