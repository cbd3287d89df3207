"""Each pool's figures for a period, or for each of its days or months, so that pools compare over the same days."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise

from msgspec import Struct

from countroom.reports import pools
from countroom.reports.period import Period
from countroom.reports.position import first_times
from countroom.reports.session import Session, report
from countroom.reports.shapes import Json, decimal, iso_time
from countroom.reports.statement import Span, spans
from indexer.store.ledgers import last_header
from verifier.books.ledger import PARTS, RATIO_SCALE, Ledger
from verifier.errors import require_choice

COLUMNS = (*pools.COLUMNS, "period", "from_block", "from_time", "to_time")
_NAME_LENGTHS = {"day": len("2026-03-31"), "month": len("2026-03")}
_DAY_ENDS = """
SELECT block_number, block_time, next_time FROM blocks
WHERE chain = %s AND block_number >= %s AND block_number < %s AND next_time / 86400 > block_time / 86400
ORDER BY block_number
"""


class _Point(Struct):
    """A pool at the end of a block."""

    time: int
    figures: Json
    """From its first indexed block on."""
    ledger: Ledger


def is_asked_for(period: Period, by: str | None) -> bool:
    ends = period.from_time, period.before_time, period.from_block, period.to_block
    return bool(by) or any(end is not None for end in ends)


@report
def pool_history(session: Session, period: Period, by: str | None = None, chain_name: str | None = None) -> list[Json]:
    by = require_choice("grouping", by, _NAME_LENGTHS) if by else None
    return [row for span in spans(session, period, chain_name) for row in _rows(session, span, period, by)]


def _rows(session: Session, span: Span, period: Period, by: str | None) -> Iterator[Json]:
    chain, pool = span.chain, span.pool
    kind = next(kind for each, kind, _ in pools.stored_pools(session, chain) if each.address == pool.address)

    def point(block: int, time: int) -> _Point:
        return _Point(time, *pools.figures_at(session, chain, pool, kind, block, time))

    header = last_header(pool.connection, chain.id, span.to_block)
    end_time = header.time if header else 0
    day_ends = pool.connection.execute(_DAY_ENDS, [chain.id, span.from_block, span.to_block]).fetchall()
    [start_time] = first_times(session, chain.id, [span.from_block])
    end_time = max([end_time, *(next_time for _, _, next_time in day_ends)])
    # A rate is per year of the period as it was asked for, however far its first and last blocks are from its ends.
    if period.from_time is not None and span.from_block > span.start_block:
        start_time = period.from_time
    data_time = (chain.indexed_time if period.include_unfinalized else chain.final_time) or 0
    closes_at = end_time if period.before_time is None else min(period.before_time, data_time)

    points = [point(span.from_block - 1, min(start_time or closes_at, closes_at))]
    for block, time, next_time in day_ends:
        points.append(point(block, next_time - next_time % 86_400))
        if by and _name(time, by) != _name(next_time, by):
            yield _between(points) | {"period": _name(time, by)}
            points = points[-1:]
    row = _between([*points, point(span.to_block, closes_at)])
    yield row | {"period": _name(end_time, by) if by else None, "reconciled": row["reconciled"] and span.ends_exactly}


def _between(points: list[_Point]) -> Json:
    first, last = points[0], points[-1]
    sums = {name: str(int(last.figures[name]) - int(first.figures[name])) for name in ("volume", *PARTS)}
    row = last.figures | sums
    row |= {
        "bets": last.ledger.bets - first.ledger.bets,
        "from_block": first.figures["to_block"] + 1,
        "from_time": iso_time(first.time),
        "to_time": iso_time(last.time),
    }
    if row["realised_return"] is None:  # The pool's opening balances are missing.
        return row
    years = Fraction(last.time - max(first.time, last.ledger.opened_at or last.time), pools.YEAR)
    fee_yield = Fraction(last.ledger.fee_yield - first.ledger.fee_yield, RATIO_SCALE)
    realised = Fraction(last.ledger.growth, first.ledger.growth) - 1 if first.ledger.growth > 0 else None
    return row | {
        "fee_apr": decimal(fee_yield / years) if years > 0 else None,
        "realised_return": None if realised is None else decimal(realised),
        "realised_apr": decimal(realised / years) if realised is not None and years > 0 else None,
        "worst_drawdown": decimal(_worst_drawdown([each.ledger.growth for each in points])),
    }


def _worst_drawdown(growths: list[int]) -> Fraction:
    """From one day's end to a later one's: the ledger keeps the bet-by-bet figure only for a pool's whole life."""
    peak, worst = 0, Fraction(0)
    for earlier, growth in pairwise(growths):
        peak = max(peak, earlier)
        worst = max(worst, 1 - Fraction(growth, peak)) if peak > 0 else worst
    return worst


def _name(seconds: int, by: str) -> str:
    return (iso_time(seconds) or "")[: _NAME_LENGTHS[by]]
