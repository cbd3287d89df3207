"""Each pool's figures for a period, or for each of its days or months, so that pools compare over the same days."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import accumulate

from msgspec import Struct

from countroom.reports import pools
from countroom.reports.holding import first_times
from countroom.reports.lines import PoolKey
from countroom.reports.period import Period, calendar_name, parse_calendar_unit
from countroom.reports.session import Session, report
from countroom.reports.shapes import Json, amounts, decimal, iso_time
from countroom.reports.statement import Span, calendar_ends, last_end, spans
from verifier.books.pools.ledger import PARTS, RATIO_SCALE, Ledger
from verifier.books.pools.statement import Cut
from verifier.evm.addresses import to_hex
from verifier.evm.logs import DAY

COLUMNS = (*pools.COLUMNS, "period", "from_block", "from_time", "to_time")
_FEW_DAYS, _STEPS_WITHIN_DAYS = 7, 30
"""A curve has a point for each day's end. Where those are too few to draw, it also has some between them."""


class _Point(Struct):
    """A pool at the end of a block."""

    time: int
    cut: Cut
    ledger: Ledger
    block_time: int = 0
    """This and the next are set where the block ends a day."""
    next_time: int = 0


def is_asked_for(period: Period, by: str | None) -> bool:
    ends = period.from_time, period.before_time, period.from_block, period.to_block
    return bool(by) or any(end is not None for end in ends)


@report
def pool_history(session: Session, period: Period, by: str | None = None, chain_name: str | None = None) -> list[Json]:
    by = parse_calendar_unit(by)
    return [row for span in spans(session, period, chain_name) for row in _rows(session, span, period, by)]


@report
def pool_curves(session: Session, period: Period, wanted: PoolKey | None = None) -> list[Json]:
    """The rows of `pool_history` for a whole period. Each has a `curve`: how the pool stood along the way."""
    rows = []
    for span in spans(session, period, wanted and wanted[0]):
        if wanted is None or wanted[1:] == (to_hex(span.pool.address), to_hex(span.pool.currency)):
            points = _points(session, span, period)
            row = _whole(session, span, points)
            if not is_asked_for(period, None):  # A pool's whole life has its drawdown bet by bet.
                now = span.chain.final_time or 0
                row |= pools.figures_at(session, span.chain, span.pool, span.kind, points[-1].cut, now)
            if len(points) < _FEW_DAYS:
                points = sorted([*points, *_within_days(span)], key=lambda point: point.cut.block_number)
            has_rates = row["realised_return"] is not None and points[0].ledger.growth > 0
            rows.append(row | {"curve": list(_curve(points, has_rates=has_rates))})
    return rows


def _within_days(span: Span) -> Iterator[_Point]:
    scope = span.pool.scope(first=span.from_block, last=span.to_block, steps=_STEPS_WITHIN_DAYS)
    bets_before = None
    for block, time in sorted(span.pool.connection.execute(pools.SQL["spread_bets"], scope)):
        cut = pools.cut_at(span.pool, block)
        if cut.ledger.bets != bets_before:  # Or it was another pool's bet, or a refund.
            bets_before = cut.ledger.bets
            yield _Point(time, cut, pools.as_read(cut))


def _curve(points: list[_Point], *, has_rates: bool) -> Iterator[Json]:
    """Income, luck and return run from the period's start."""
    start, growths = points[0].ledger, [each.ledger.growth for each in points]
    for point, fall in zip(points, _drawdowns(growths), strict=True):
        earned = _earned(start, point.ledger)
        yield {
            "time": iso_time(point.time),
            "share_price": pools.share_price(point.ledger),
            **amounts({name: earned[name] for name in ("fee_income", "luck")}),
            "return": decimal(Fraction(point.ledger.growth - start.growth, start.growth)) if has_rates else None,
            "drawdown": decimal(fall) if has_rates else None,
        }


def _rows(session: Session, span: Span, period: Period, by: str | None) -> Iterator[Json]:
    points, first = _points(session, span, period), 0
    for number, point in enumerate(points):
        if by and calendar_name(point.block_time, by) != calendar_name(point.next_time, by):
            yield _between(session, span, points[first : number + 1]) | {"period": calendar_name(point.block_time, by)}
            first = number
    yield _whole(session, span, points[first:]) | {"period": calendar_name(points[-1].block_time, by)}


def _points(session: Session, span: Span, period: Period) -> list[_Point]:
    """Before its first block, at the end of each day within it, and at its last block."""
    chain, pool = span.chain, span.pool

    def point(cut: Cut, time: int, block_time: int = 0, next_time: int = 0) -> _Point:
        return _Point(time, cut, pools.as_read(cut), block_time, next_time)

    ends = list(calendar_ends(span, "day"))
    days = [point(end.cut, end.next_time - end.next_time % DAY, end.time, end.next_time) for end in ends]
    closing = last_end(span, pools.cut_at(pool, span.to_block), ends)
    [start_time] = first_times(session, chain.id, [span.from_block])
    # A rate is per year of the period as it was asked for, however far its first and last blocks are from its ends.
    if period.from_time is not None and span.from_block > span.start_block:
        start_time = period.from_time
    data_time = (chain.indexed_time if period.include_unfinalized else chain.final_time) or 0
    closes_at = closing.time if period.before_time is None else min(period.before_time, data_time)
    opening = point(pools.cut_at(pool, span.from_block - 1), min(start_time or closes_at, closes_at))
    return [opening, *days, point(closing.cut, closes_at, closing.time, closing.time)]


def _whole(session: Session, span: Span, points: list[_Point]) -> Json:
    """Up to the span's end."""
    row = _between(session, span, points)
    return row | {"reconciled": row["reconciled"] and span.ends_exactly}


def _between(session: Session, span: Span, points: list[_Point]) -> Json:
    first, last = points[0], points[-1]
    row = pools.figures_at(session, span.chain, span.pool, span.kind, last.cut, last.time)
    row |= {
        **amounts(_earned(first.ledger, last.ledger) | {"volume": last.ledger.wagered - first.ledger.wagered}),
        "bets": last.ledger.bets - first.ledger.bets,
        "from_block": first.cut.block_number + 1,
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
        "worst_drawdown": decimal(max(_drawdowns([each.ledger.growth for each in points]))),
    }


def _earned(before: Ledger, after: Ledger) -> dict[str, int]:
    return {name: now - then for name, now, then in zip(PARTS, after.totals, before.totals, strict=True)}


def _drawdowns(growths: list[int]) -> Iterator[Fraction]:
    """From one day's end to a later one's: the ledger keeps the bet-by-bet figure only for a pool's whole life."""
    for growth, peak in zip(growths, accumulate(growths, max), strict=True):
        yield Fraction(peak - growth, peak) if peak > 0 else Fraction(0)
