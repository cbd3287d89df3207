"""The front page. A reader gets its fees and pools; verdicts, health and fairness are the operator's."""

from datetime import date, timedelta

from fastapi import APIRouter, Request, Response

from countroom.bets.status import status
from countroom.odds.fairness import fairness
from countroom.pools.fees import fees
from countroom.pools.figures import pools
from countroom.reports.period import Period
from countroom.reports.session import Session, StaleError
from countroom.reports.shapes import Json
from countroom.server.context import Ctx
from countroom.web import charts, queries
from countroom.web.formats import period_name
from countroom.web.freshness import freshness
from countroom.web.rendering import Page, refused_in_place, render
from countroom.web.visitor import READER, visitor_of

router = APIRouter(route_class=Page)
_MOST_BARS = 120


@router.get("/", dependencies=[READER])
def overview(request: Request, context: Ctx, span: queries.Span = "30d", book: str = "") -> Response:
    """`book` is the chain and currency to draw, by default the busiest."""
    is_operator = visitor_of(request).is_operator
    with context.session() as session, session.snapshot():
        values: Json = freshness(session, is_operator=is_operator) | {"span": span, "stale": None, "dates": {}}
        if is_operator:
            values |= {"status": status(session), "is_edited": context.current.has_unapplied_edit}
        try:
            values |= {"pools": pools(session, with_risk=False), "games": _games(session) if is_operator else []}
            with refused_in_place(values):
                period = queries.period_of(request, session, span)
                values |= {"shown": queries.shown(session, period), "dates": queries.dates_for_links(request, period)}
                values |= _takings(session, period, values["shown"], book)
        except StaleError as error:
            values["stale"] = str(error)
    return render(request, "overview.html", **values)


def _takings(session: Session, period: Period, shown: Json, book: str) -> Json:
    """The currencies on offer, and the default, are those of all time, so that another period changes neither."""
    books = {_book_of(row): row for row in sorted(fees(session, Period()), key=lambda row: -row["bets"])}
    if not books:
        return {"books": books, "book": None, "total": None}
    book = book if book in books else next(iter(books))
    total = next((row for row in fees(session, period, [], books[book]["chain"]) if _book_of(row) == book), None)
    if not total or not shown["first"]:
        return {"books": books, "book": book, "total": None}
    first_day, last_day = (date.fromisoformat(shown[end][:10]) for end in ("first", "last"))
    by = "day" if (last_day - first_day).days < _MOST_BARS else "month"
    found = {row[by]: row for row in fees(session, period, [by], total["chain"]) if _book_of(row) == book}
    periods = _calendar(first_day, last_day, by)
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
