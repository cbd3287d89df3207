"""Each pool's figures for a period, or for each of its days or months, so that pools compare over the same days."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from math import isqrt

from msgspec import Struct

from countroom.pools import figures
from countroom.pools.holding import first_times, pool_losses
from countroom.pools.lines import PoolKey
from countroom.pools.questions import Pools
from countroom.pools.risk import Risk, risk_of
from countroom.pools.statement import Span, calendar_ends, last_end, spans
from countroom.reports.period import Period, calendar_name, parse_calendar_unit
from countroom.reports.session import Session, report
from countroom.reports.shapes import Json, amounts, decimal, iso_time
from verifier.books.pools.ledger import PARTS, RATIO_SCALE, Ledger
from verifier.books.pools.statement import Cut
from verifier.evm.addresses import to_hex
from verifier.evm.logs import DAY

COLUMNS = (*figures.COLUMNS[:-3], "period", "from_block", "from_time", "to_time", *figures.COLUMNS[-3:])
_FEW_DAYS, _STEPS_WITHIN_DAYS = 7, 30
"""A curve has a point for each day's end. Where those are too few to draw, it also has some between them."""
_BAND_DEVIATIONS = 3


class _Point(Struct):
    """A pool at the end of a block."""

    time: int
    cut: Cut
    ledger: Ledger
    block_time: int = 0
    """`block_time` and `next_time` are set where the block ends a day."""
    next_time: int = 0


def is_asked_for(period: Period, by: str | None) -> bool:
    ends = period.from_time, period.before_time, period.from_block, period.to_block
    return bool(by) or any(end is not None for end in ends)


@report
def table_of(session: Session, wanted: Pools) -> tuple[list[Json], Sequence[str]]:
    """Returns the rows of `pools`, and their columns."""
    period, by = wanted.period, parse_calendar_unit(wanted.by)
    if not is_asked_for(period, by):
        return figures.pools(session, period.include_unfinalized, wanted.chain), figures.COLUMNS
    rows: list[Json] = []
    for span in spans(session, period, wanted.chain):
        points = _day_points(session, span, period)
        if by:
            rows += _by_calendar(session, span, points, by)
        else:
            rows.append(_whole(session, span, _with_points_within_days(span, points)) | {"period": None})
            figures.add_risk(rows[-1], _risk(session, span, points[-1]))
    return rows, COLUMNS


@report
def pool_curves(session: Session, period: Period, wanted: PoolKey | None = None) -> list[Json]:
    """Returns a row for each pool's whole period, with a `curve` of how the pool stood along the way.

    One pool that is asked for by its key also has `risk`, what that rests on as `risk_basis`, and its `losses`.
    """
    rows = []
    for span in spans(session, period, wanted and wanted[0]):
        if wanted is None or wanted[1:] == (to_hex(span.pool.address), to_hex(span.pool.currency)):
            points = _with_points_within_days(span, _day_points(session, span, period))
            row = _whole(session, span, points)
            has_rates = row["realised_return"] is not None and points[0].ledger.growth > 0
            row["curve"] = list(_curve(points, has_rates=has_rates))
            row["losses"] = pool_losses(span.pool, span.from_block, span.to_block) if wanted else []
            row["risk_basis"] = _risk(session, span, points[-1]) if wanted else None
            figures.add_risk(row, row["risk_basis"])
            rows.append(row)
    return rows


def _risk(session: Session, span: Span, last: _Point) -> Risk | None:
    return risk_of(session, span.chain, span.pool, last.ledger, last.cut.block_number, last.time)


def _day_points(session: Session, span: Span, period: Period) -> list[_Point]:
    """Returns the pool before the span's first block, at the end of each day within it, and at its last block."""
    chain, pool = span.chain, span.pool

    def point(cut: Cut, time: int, block_time: int = 0, next_time: int = 0) -> _Point:
        return _Point(time, cut, figures.as_read(cut), block_time, next_time)

    ends = list(calendar_ends(span, "day"))
    days = [point(end.cut, end.next_time - end.next_time % DAY, end.time, end.next_time) for end in ends]
    closing = last_end(span, figures.cut_at(pool, span.to_block), ends)
    [start_time] = first_times(session, chain.id, [span.from_block])
    # A rate is per year of the period as it was asked for, however far its first and last blocks are from its ends.
    if period.from_time is not None and span.from_block > span.start_block:
        start_time = period.from_time
    data_time = (chain.indexed_time if period.include_unfinalized else chain.final_time) or 0
    closes_at = closing.time if period.before_time is None else min(period.before_time, data_time)
    opening = point(figures.cut_at(pool, span.from_block - 1), min(start_time or closes_at, closes_at))
    return [opening, *days, point(closing.cut, closes_at, closing.time, closing.time)]


def _with_points_within_days(span: Span, points: list[_Point]) -> list[_Point]:
    """Adds points within the days, if there are too few days to draw a curve."""
    if len(points) >= _FEW_DAYS:
        return points
    scope = span.pool.scope(first=span.from_block, last=span.to_block, steps=_STEPS_WITHIN_DAYS)
    more: list[_Point] = []
    for block, time in sorted(span.pool.connection.execute(figures.SQL["spread_bets"], scope)):
        cut = figures.cut_at(span.pool, block)
        if not more or cut.ledger.bets != more[-1].ledger.bets:  # Or it was another pool's bet, or a refund.
            more.append(_Point(time, cut, figures.as_read(cut)))
    return sorted([*points, *more], key=lambda point: point.cut.block_number)


def _curve(points: list[_Point], *, has_rates: bool) -> Iterator[Json]:
    """Yields the figures at each point.

    All but the share price count from the period's start. `low` and `high` bound what chance allows of `result`.
    """
    start = points[0].ledger
    for point, fall in zip(points, _drawdowns(points), strict=True):
        earned = _earned(start, point.ledger)
        margin = _BAND_DEVIATIONS * isqrt(max(point.ledger.luck_variance - start.luck_variance, 0))
        yield {
            "time": iso_time(point.time),
            "block_number": point.cut.block_number,
            "share_price": figures.share_price(point.ledger),
            **amounts({name: earned[name] for name in ("fee_income", "luck")}),
            **amounts({"low": earned["fee_income"] - margin, "high": earned["fee_income"] + margin}),
            "result": str(sum(earned[name] for name in PARTS[:4])),
            "return": decimal(Fraction(point.ledger.growth - start.growth, start.growth)) if has_rates else None,
            "drawdown": decimal(fall) if has_rates else None,
        }


def _by_calendar(session: Session, span: Span, points: list[_Point], by: str) -> Iterator[Json]:
    first = 0
    for number, point in enumerate(points):
        if calendar_name(point.block_time, by) != calendar_name(point.next_time, by):
            yield _between(session, span, points[first : number + 1]) | {"period": calendar_name(point.block_time, by)}
            first = number
    yield _whole(session, span, points[first:]) | {"period": calendar_name(points[-1].block_time, by)}


def _whole(session: Session, span: Span, points: list[_Point]) -> Json:
    """Returns the figures over points that reach the span's end. They are reconciled only if that end is exact."""
    row = _between(session, span, points)
    return row | {"reconciled": row["reconciled"] and span.ends_exactly}


def _between(session: Session, span: Span, points: list[_Point]) -> Json:
    first, last = points[0], points[-1]
    row = figures.figures_at(session, span.chain, span.pool, span.kind, last.cut, last.time)
    row |= {
        **amounts(_earned(first.ledger, last.ledger) | {"volume": last.ledger.wagered - first.ledger.wagered}),
        **figures.loss_between(span.pool, first.cut.block_number + 1, last.cut.block_number),
        "bets": last.ledger.bets - first.ledger.bets,
        "from_block": first.cut.block_number + 1,
        "from_time": iso_time(first.time),
        "to_time": iso_time(last.time),
    }
    figures.add_risk(row, None)
    if row["realised_return"] is None:  # The pool's opening balances are missing.
        return row
    seconds = last.time - max(first.time, last.ledger.opened_at or last.time)
    realised = Fraction(last.ledger.growth, first.ledger.growth) - 1 if first.ledger.growth > 0 else None
    return row | {
        "fee_apr": figures.yearly(Fraction(last.ledger.fee_yield - first.ledger.fee_yield, RATIO_SCALE), seconds),
        "realised_return": None if realised is None else decimal(realised),
        "realised_apr": None if realised is None else figures.yearly(realised, seconds),
        "worst_drawdown": decimal(max(_drawdowns(points))),
    }


def _earned(before: Ledger, after: Ledger) -> dict[str, int]:
    return {name: now - then for name, now, then in zip(PARTS, after.totals, before.totals, strict=True)}


def _drawdowns(points: list[_Point]) -> Iterator[Fraction]:
    """Yields, at each point, the fall from the highest value since the first point.

    The ledger keeps its highest value and its deepest fall bet by bet, so neither is missed between two points.
    """
    peak = points[0].ledger.growth
    yield Fraction(0)
    for before, now in pairwise(point.ledger for point in points):
        is_peak_within = before.peak_growth <= peak
        peak = max(peak, now.peak_growth if now.peak_growth > before.peak_growth else now.growth)
        fall = Fraction(peak - now.growth, peak) if peak > 0 else Fraction(0)
        is_record = is_peak_within and now.worst_drawdown > before.worst_drawdown
        yield max(fall, Fraction(now.worst_drawdown, RATIO_SCALE)) if is_record else fall
