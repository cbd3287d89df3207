"""Who is still owed what."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from countroom.reports import owed
from countroom.reports.shapes import totals_owed
from countroom.server.api import csv_reply
from countroom.server.context import Ctx
from countroom.web.freshness import freshness
from countroom.web.incidents import AnyIncident
from countroom.web.rendering import Page, render
from countroom.web.visitor import OPERATOR

router = APIRouter(route_class=Page, dependencies=[OPERATOR])


@router.get("/owed")
def list_owed(
    request: Request, context: Ctx, incident: AnyIncident = None, format: Literal["html", "csv"] = "html"
) -> Response:
    with context.session() as session, session.snapshot():
        rows, values = owed.owed(session, incident=incident), freshness(session, is_operator=True)
        values["caveat"] = owed.caveat(session)
    if format == "csv":
        return csv_reply(rows, owed.COLUMNS, "owed")
    return render(request, "owed.html", rows=rows, totals=totals_owed(rows), incident=incident, **values)
