"""The front page. A reader gets its fees and pools; verdicts, health and fairness are the operator's."""

from datetime import date, timedelta

from fastapi import APIRouter, Request, Response

from countroom.reports.fairness import fairness
from countroom.reports.fees import fees
from countroom.reports.period import Period
from countroom.reports.pools import pools
from countroom.reports.session import Session, StaleError
from countroom.reports.shapes import Json
from countroom.reports.status import status
from countroom.server.context import Ctx
from countroom.web import charts, spans
from countroom.web.formats import period_name
from countroom.web.freshness import freshness
from countroom.web.rendering import Page, render
from countroom.web.visitor import READER, visitor_of

router = APIRouter(route_class=Page)
_MOST_BARS = 120


@router.get("/", dependencies=[READER])
def overview(request: Request, context: Ctx, span: spans.Span = "30d", book: str = "") -> Response:
    """`book` is the chain and currency to draw, by default the busiest."""
    is_operator = visitor_of(request).is_operator
    with context.session() as session, session.snapshot():
        values = freshness(session, is_operator=is_operator) | {"span": span}
        if is_operator:
            values |= {"status": status(session), "is_edited": context.current.has_unapplied_edit}
        try:
            values |= _takings(session, span, book) | {"pools": pools(session)}
            values["games"] = _games(session) if is_operator else []
        except StaleError as error:
            values["error"] = str(error)
    return render(request, "overview.html", **values)


def _takings(session: Session, span: spans.Span, book: str) -> Json:
    """The currencies on offer, and the default, are those of all time, so that another period changes neither."""
    books = {_book_of(row): row for row in sorted(fees(session, Period()), key=lambda row: -row["bets"])}
    if not books:
        return {"books": books, "book": None, "total": None}
    book = book if book in books else next(iter(books))
    first_day, last_day = spans.days_of(session, span)
    period, by = spans.since(first_day), "day" if span.endswith("d") else "month"
    total = next((row for row in fees(session, period, [], books[book]["chain"]) if _book_of(row) == book), None)
    if not total:
        return {"books": books, "book": book, "total": None}
    found = {row[by]: row for row in fees(session, period, [by], total["chain"]) if _book_of(row) == book}
    periods = _calendar(first_day or date.fromisoformat(f"{min(found)}-01"), last_day, by)
    rows = [found.get(name, dict.fromkeys(("wagered", "lp_fee", "protocol_fee"), "0")) for name in periods]
    names = [period_name(name) for name in periods]
    wagered, *fee_parts = (charts.in_units(rows, n, total["decimals"]) for n in ("wagered", "lp_fee", "protocol_fee"))
    return {
        "books": books,
        "book": book,
        "total": total,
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
