"""Pools side by side over one period, and each pool's own page."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from countroom.reports import coverage, discretion
from countroom.reports.lines import PoolKey
from countroom.reports.period import Period
from countroom.reports.pool_history import pool_curves
from countroom.reports.pools import largest_holders
from countroom.reports.search import roles_of
from countroom.reports.session import Session
from countroom.reports.shapes import Json
from countroom.server.context import Ctx
from countroom.web import charts, spans
from countroom.web.lists import PAGE_SIZE, given, period_of
from countroom.web.rendering import Page, refused_in_place, render
from countroom.web.visitor import READER, visitor_of
from verifier.errors import NotFoundError
from verifier.evm.addresses import parse_address, to_hex

router = APIRouter(route_class=Page, dependencies=[READER])
_MOST_LINES = 6
_MOST_DAYS_LISTED = 92


@router.get("/pools")
def compare(request: Request, context: Ctx, span: spans.Span = "all") -> Response:
    values: Json = {"span": span, "missing": []}
    with context.session() as session, session.snapshot(), refused_in_place(values):
        period = _period(request, session, span)
        values["rows"] = rows = _curves(request, session, period)
        values["missing"] = coverage.missing(session, period, None) if rows else []
        rated = [row for row in rows if row["realised_return"] is not None]
        values["drawn"] = drawn = sorted(rated, key=lambda row: -row["bets"])[:_MOST_LINES]
        values["chart"] = charts.over_time([_line(row, "return", 100) for row in drawn], "%")
    return render(request, "pools.html", **values)


@router.get("/pools/{chain}/{address}/{currency}")
def show_pool(
    request: Request,
    context: Ctx,
    chain: str,
    address: str,
    currency: str,
    span: spans.Span = "all",
    first: Annotated[int, Query(ge=0, le=10**9)] = 0,
) -> Response:
    """`first` is the number of larger holders to pass over."""
    key = chain, to_hex(parse_address(address)), to_hex(parse_address(currency))
    with context.session() as session, session.snapshot():
        kept = roles_of(session, parse_address(address), is_operator=False).pools
        if not (found := [each for each in kept if (each["chain"], each["pool"], each["currency"]) == key]):
            raise NotFoundError("No indexed pool has this chain, address and currency.")
        values: Json = {"span": span, "identity": found[0], "pool": None, "missing": []}
        with refused_in_place(values):
            period = _period(request, session, span)
            values["missing"] = [
                gap for gap in coverage.missing(session, period, chain) if gap["pool"] in (None, key[1])
            ]
            values["is_all_time"] = discretion.is_all_time(period)
            for pool in _curves(request, session, period, key):
                values |= {"pool": pool, "listed_days": _listed(pool["curve"]), **_charts(pool)}
                values["holders"], values["holder_count"] = largest_holders(session, pool, first, PAGE_SIZE)
    return render(request, "pool.html", first=first, page_size=PAGE_SIZE, **values)


def _period(request: Request, session: Session, span: spans.Span) -> Period:
    has_dates = given(request, "from") or given(request, "to")
    return period_of(request, partial=True) if has_dates else spans.since(spans.days_of(session, span)[0])


def _curves(request: Request, session: Session, period: Period, key: PoolKey | None = None) -> list[Json]:
    rows = pool_curves(session, period, key)
    if discretion.is_needed(session, is_operator=visitor_of(request).is_operator):
        rows = rows if discretion.is_all_time(period) else discretion.without_amounts_due(rows)
        rows = [row | {"curve": discretion.without_amounts_due(row["curve"])} for row in rows]
    return rows


def _charts(pool: Json) -> Json:
    unit = 10 ** -(pool["decimals"] or 0)
    return {
        "price_chart": charts.over_time([_line(pool, "share_price")], is_from_zero=False),
        "return_chart": charts.over_time([_line(pool, "return", 100)], "%"),
        "income_chart": charts.over_time([_line(pool, "fee_income", unit), _line(pool, "luck", unit)]),
        "drawdown_chart": charts.over_time([_line(pool, "drawdown", -100)], "%"),
    }


def _line(pool: Json, name: str, scale: float = 1) -> charts.Line:
    return [(day["time"], float(day[name]) * scale) for day in pool["curve"] if day["time"] and day[name] is not None]


def _listed(days: list[Json]) -> list[Json]:
    """Over a long period, only its ends and the starts of months."""
    if len(days) <= _MOST_DAYS_LISTED:
        return days
    return [days[0], *(day for day in days[1:-1] if day["time"][8:10] == "01"), days[-1]]
