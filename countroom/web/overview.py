"""The front page. A reader gets its fees and pools; verdicts, health and fairness are the operator's."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Literal

from fastapi import APIRouter, Request, Response

from countroom.reports.fairness import fairness
from countroom.reports.fees import fees
from countroom.reports.health import problems
from countroom.reports.period import Period
from countroom.reports.pools import pools
from countroom.reports.session import Session, StaleError
from countroom.reports.shapes import Json
from countroom.reports.status import status
from countroom.server.context import Ctx
from countroom.web import charts
from countroom.web.formats import period_name
from countroom.web.rendering import Page, render
from countroom.web.visitor import READER, visitor_of

router = APIRouter(route_class=Page)
Span = Literal["30d", "90d", "12m", "all"]
_MOST_BARS = 120


@router.get("/", dependencies=[READER])
def overview(request: Request, context: Ctx, span: Span = "30d", book: str = "") -> Response:
    """`book` is the chain and currency to draw, by default the busiest."""
    is_operator = visitor_of(request).is_operator
    values: Json = {"span": span}
    with context.session() as session, session.snapshot():
        if is_operator:
            values |= {"status": status(session), "problems": problems(session)}
        try:
            values |= _takings(session, span, book) | {"pools": pools(session)}
            values["games"] = _games(session) if is_operator else []
        except StaleError as error:
            values["error"] = str(error)
    return render(request, "overview.html", **values)


def _takings(session: Session, span: Span, book: str) -> Json:
    # Counted back from the data and not from today, so that a chain that has stopped still shows its last weeks.
    last_day = datetime.fromtimestamp(max((c.final_time or 0 for c in session.chains()), default=0), UTC).date()
    first_day = {
        "30d": last_day - timedelta(29),
        "90d": last_day - timedelta(89),
        "12m": (last_day.replace(day=15) - timedelta(335)).replace(day=1),
    }.get(span)
    period = Period(int(datetime.combine(first_day, time(), UTC).timestamp()) if first_day else None)
    books = {_book_of(row): row for row in sorted(fees(session, period), key=lambda row: -row["bets"])}
    if not books:
        return {"books": books}
    book = book if book in books else next(iter(books))
    total, by = books[book], "day" if span.endswith("d") else "month"
    found = {row[by]: row for row in fees(session, period, [by], total["chain"]) if _book_of(row) == book}
    periods = _calendar(first_day or date.fromisoformat(f"{min(found)}-01"), last_day, by)
    rows = [found.get(name, dict.fromkeys(("wagered", "lp_fee", "protocol_fee"), "0")) for name in periods]
    names = [period_name(name) for name in periods]
    wagered, *fee_parts = (charts.in_units(rows, n, total["decimals"]) for n in ("wagered", "lp_fee", "protocol_fee"))
    return {
        "books": books,
        "book": book,
        "by": by,
        "rows": list(zip(names, rows, strict=True)),
        "volume_chart": charts.columns(names, wagered),
        "fee_chart": charts.columns(names, *fee_parts),
    }


def _book_of(row: Json) -> str:
    return f"{row['chain']}:{row['currency'] or ''}"


def _calendar(first_day: date, last_day: date, by: str) -> list[str]:
    """Reports leave out the days and months with no bets, and a chart must not."""
    days = (str(first_day + timedelta(n)) for n in range((last_day - first_day).days + 1))
    return list(dict.fromkeys(day if by == "day" else day[:7] for day in days))[-_MOST_BARS:]


def _games(session: Session) -> list[Json]:
    marks = ("low", "expected_return", "high", "observed_return")
    games = fairness(session, limit=0)["games"]
    return [game | {"gauge": charts.gauge(*(float(game[mark]) for mark in marks))} for game in games]
