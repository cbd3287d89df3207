"""Pools side by side over one period, and each pool's own page."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from countroom.pools import coverage, discretion
from countroom.pools.figures import largest_holders
from countroom.pools.history import pool_curves
from countroom.pools.lines import PoolKey
from countroom.pools.wording import whole_price
from countroom.reports.period import Period
from countroom.reports.session import Session
from countroom.reports.shapes import Json
from countroom.server.context import Ctx
from countroom.web import charts, queries
from countroom.web.queries import PAGE_SIZE
from countroom.web.rendering import Page, refused_in_place, render
from countroom.web.roles import roles_of
from countroom.web.visitor import READER, visitor_of
from verifier.errors import NotFoundError
from verifier.evm.addresses import parse_address, to_hex

router = APIRouter(route_class=Page, dependencies=[READER])
_MOST_LINES = 6
_MOST_DAYS_LISTED = 92


@router.get("/pools")
def compare(request: Request, context: Ctx, span: queries.Span = "all") -> Response:
    values: Json = {"span": span, "missing": []}
    with context.session() as session, session.snapshot(), refused_in_place(values):
        period = queries.period_of(request, session, span)
        values["shown"] = queries.shown(session, period)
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
    span: queries.Span = "all",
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
            period = queries.period_of(request, session, span)
            values["missing"] = [
                gap for gap in coverage.missing(session, period, chain) if gap["pool"] in (None, key[1])
            ]
            values["dates"] = queries.dates_for_links(request, period)
            values["bears_results"] = _bears_results(session, chain, parse_address(address))
            for pool in _curves(request, session, period, key):
                losses = pool["losses"]
                values |= {"pool": pool, "listed_days": _listed(pool["curve"]), **_charts(pool, losses)}
                values["loss"] = str(sum(amount for _, amount in losses))
                values["holders"], values["holder_count"] = largest_holders(session, pool, first, PAGE_SIZE)
    return render(request, "pool.html", first=first, page_size=PAGE_SIZE, **values)


def _bears_results(session: Session, chain: str, address: bytes) -> bool:
    plan = session.config.plans.get(chain)
    contracts = [each for each in plan.contracts if each.address == address] if plan else []
    return all(getattr(each.blueprint.rule, "bears_results", True) for each in contracts)


def _curves(request: Request, session: Session, period: Period, key: PoolKey | None = None) -> list[Json]:
    rows = pool_curves(session, period, key)
    if discretion.is_needed(session, is_operator=visitor_of(request).is_operator):
        is_all_time = discretion.is_all_time(period)
        rows = rows if is_all_time else discretion.without_amounts_due(rows)
        for row in rows:
            totals = row["curve"][-1]
            row["curve"] = discretion.without_amounts_due(row["curve"])
            if is_all_time:
                row["curve"][-1] = totals
    return rows


def _charts(pool: Json, losses: list[tuple[int, int]]) -> Json:
    """The real result is that of the bets, less the losses that nothing explains."""
    unit = 10 ** -(pool["decimals"] or 0)
    result = [
        (day["time"], unit * (int(day["result"]) - sum(lost for at, lost in losses if at <= day["block_number"])))
        for day in pool["curve"]
        if day["time"]
    ]
    band = _line(pool, "low", unit), _line(pool, "high", unit)
    return {
        "price_chart": charts.over_time(
            [_line(pool, "share_price", float(whole_price("1", pool) or 1))], is_from_zero=False
        ),
        "return_chart": charts.over_time([_line(pool, "return", 100)], "%"),
        "income_chart": charts.over_time([_line(pool, "fee_income", unit), _line(pool, "luck", unit)]),
        "drawdown_chart": charts.over_time([_line(pool, "drawdown", -100)], "%"),
        "band_chart": charts.over_time([result, _line(pool, "fee_income", unit)], band=band),
        "is_within_band": bool(band[0] and band[0][-1][1] <= result[-1][1] <= band[1][-1][1]),
    }


def _line(pool: Json, name: str, scale: float = 1) -> charts.Line:
    return [(day["time"], float(day[name]) * scale) for day in pool["curve"] if day["time"] and day[name] is not None]


def _listed(days: list[Json]) -> list[Json]:
    """Returns the days to list in a table. A long period has only its ends and the first day of each month."""
    if len(days) <= _MOST_DAYS_LISTED:
        return days
    return [days[0], *(day for day in days[1:-1] if day["time"][8:10] == "01"), days[-1]]
