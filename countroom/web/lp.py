"""A liquidity provider's statement."""

from datetime import UTC, datetime, timedelta
from typing import Literal

from fastapi import APIRouter, Request, Response

from countroom.reports.labels import LINE_LABELS, LINE_SIGNS
from countroom.reports.period import Period, parse_period
from countroom.reports.pools import pools
from countroom.reports.session import Session, StaleError
from countroom.reports.shapes import Json
from countroom.reports.statement import statement
from countroom.server.api import get_statement
from countroom.server.context import Ctx
from countroom.web import charts
from countroom.web.formats import period_name
from countroom.web.rendering import HEADERS, Page, render
from countroom.web.visitor import READER
from verifier.books.deriver import DAY
from verifier.errors import InputError

router = APIRouter(route_class=Page, dependencies=[READER])
_MOST_DAYS = 62
"""A longer period is drawn by month, since each point costs a cut of the ledger."""


@router.get("/lp")
def show_statement(request: Request, context: Ctx, address: str = "") -> Response:
    values: Json = {"presets": _presets(), "report": None}
    try:
        with context.session() as session, session.snapshot():
            values["pools"] = pools(session)
            if address.strip():
                values |= _statement(session, address, _period(request), values["pools"])
    except StaleError:
        raise
    except InputError as error:
        return render(request, "lp.html", 400, **values, error=str(error))
    return render(request, "lp.html", **values)


@router.get("/lp/download")
def download(request: Request, context: Ctx, address: str, format: Literal["csv", "koinly"] = "csv") -> Response:
    response = get_statement(context, address, _period(request), format=format)
    response.headers.update(HEADERS)
    return response


def _period(request: Request) -> Period:
    query = request.query_params
    options = {name: name in query for name in ("include_unfinalized", "partial")}
    return parse_period(query.get("from"), query.get("to"), **options)


def _presets() -> dict[str, dict[str, object]]:
    month = datetime.now(UTC).date().replace(day=1)
    year = month.replace(month=1)
    month_end, year_end = month - timedelta(1), year - timedelta(1)
    spans = {
        "All time": (None, None),
        "This month": (month, None),
        "Last month": (month_end.replace(day=1), month_end),
        "This year": (year, None),
        "Last year": (year_end.replace(month=1, day=1), year_end),
    }
    return {name: {"from": str(start or ""), "to": str(end or "")} for name, (start, end) in spans.items()}


def _statement(session: Session, address: str, period: Period, all_pools: list[Json]) -> Json:
    report = statement(session, address, period)
    if not report["pools"]:
        return {"report": report}
    opened = [datetime.fromisoformat(pool["since"]).timestamp() for pool in all_pools if pool["since"]]
    ended = [datetime.fromisoformat(whole["to_time"]).timestamp() for whole in report["pools"] if whole["to_time"]]
    seconds = max(ended, default=0) - max(period.from_time or 0, min(opened, default=0))
    by = "day" if seconds <= _MOST_DAYS * DAY else "month"
    parts = statement(session, address, period, by)["pools"]
    for whole in report["pools"]:
        own = [part for part in parts if all(part[key] == whole[key] for key in ("chain", "pool", "currency"))]
        names = [period_name(part["period"]) for part in own]
        series = (charts.in_units(own, line, whole["decimals"]) for line in ("fee_income", "luck"))
        whole |= {"rows": list(zip(names, own, strict=True)), "chart": charts.running_totals(names, *series)}
    return {"report": report, "by": by, "labels": LINE_LABELS, "signs": LINE_SIGNS}
