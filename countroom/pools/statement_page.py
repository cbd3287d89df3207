"""A liquidity provider's statement."""

from datetime import UTC, datetime, timedelta
from typing import Literal

from fastapi import APIRouter, Request, Response

from countroom.pools import discretion
from countroom.pools.figures import pools
from countroom.pools.lines import LINE_LABELS, LINE_SIGNS, LOSS_LABEL, by_pool, pool_key
from countroom.pools.lp_report import lp_report
from countroom.pools.pinning import pin, unpin
from countroom.pools.questions import Statement
from countroom.pools.routes import statement_file
from countroom.pools.wording import loss_note, why_empty
from countroom.reports.period import Period
from countroom.reports.session import Session
from countroom.reports.shapes import Json
from countroom.server.context import Ctx
from countroom.web import charts
from countroom.web.formats import period_name
from countroom.web.queries import asked, dates_for_links
from countroom.web.rendering import HEADERS, Page, refused_in_place, render
from countroom.web.visitor import READER, visitor_of
from verifier.evm.logs import DAY

router = APIRouter(route_class=Page, dependencies=[READER])
_MOST_DAYS = 62
"""A longer period is drawn by month, since each point costs a cut of the ledger."""


@router.get("/lp")
def show_statement(request: Request, context: Ctx, address: str = "") -> Response:
    values: Json = {"presets": _presets(), "report": None}
    with context.session() as session, session.snapshot(), refused_in_place(values):
        if address.strip():
            is_discreet = discretion.is_needed(session, is_operator=visitor_of(request).is_operator)
            period = asked(request, Statement).period
            report = lp_report(session, address, period, is_discreet=is_discreet)
            values["dates"] = dates_for_links(request, period)
            values["pinned"] = pin(report, context.access.ops_token)
            values |= _drawn(session, report, period, pools(session, with_risk=False), is_discreet)
        else:
            values["pools"] = pools(session, with_risk=False)
    return render(request, "lp.html", **values)


@router.get("/lp/download")
def download(
    request: Request,
    context: Ctx,
    address: str,
    format: Literal["journal", "csv", "koinly"] = "journal",
    pinned: str = "",
) -> Response:
    with context.session() as session, session.snapshot():
        is_discreet = discretion.is_needed(session, is_operator=visitor_of(request).is_operator)
        if pinned:
            report = unpin(session, pinned, context.access.ops_token)
        else:
            report = lp_report(session, address, asked(request, Statement).period, is_discreet=is_discreet)
        response = statement_file(session, report, format, is_discreet=is_discreet)
    response.headers.update(HEADERS)
    return response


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


def _drawn(session: Session, report: Json, period: Period, all_pools: list[Json], is_discreet: bool) -> Json:
    if not report["pools"]:
        return {"report": report, "why_empty": why_empty(report)}
    opened = [datetime.fromisoformat(pool["since"]).timestamp() for pool in all_pools if pool["since"]]
    ended = [datetime.fromisoformat(whole["to_time"]).timestamp() for whole in report["pools"] if whole["to_time"]]
    seconds = max(ended, default=0) - max(period.from_time or 0, min(opened, default=0))
    by = "day" if seconds <= _MOST_DAYS * DAY and not is_discreet else "month"
    parts = by_pool(lp_report(session, report["address"], period, by, is_discreet=is_discreet)["pools"])
    for whole in report["pools"]:
        own = parts[pool_key(whole)]
        names = [period_name(part["period"]) for part in own]
        series = (charts.in_units(own, line, whole["decimals"]) for line in ("fee_income", "luck"))
        whole |= {"rows": list(zip(names, own, strict=True)), "chart": charts.running_totals(names, *series)}
        whole["loss_note"] = loss_note(whole)
    words = {"labels": LINE_LABELS, "signs": LINE_SIGNS, "loss_label": LOSS_LABEL}
    withheld = {"withheld_note": discretion.WITHHELD_NOTE, "withheld_lines": discretion.WITHHELD_LINES}
    return {"report": report, "by": by, **words, **withheld}
