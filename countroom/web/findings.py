"""Findings, with changes to rules and owners among them."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from countroom.reports.findings import Filter
from countroom.reports.timeline import timeline
from countroom.server.context import Ctx
from countroom.web.freshness import freshness
from countroom.web.incidents import AnyIncident
from countroom.web.lists import PAGE_SIZE, as_labels, choices_of, given, period_of
from countroom.web.rendering import Page, refused_in_place, render
from countroom.web.visitor import OPERATOR
from verifier.books.faults import SEVERITIES, SEVERITY

router = APIRouter(route_class=Page, dependencies=[OPERATOR])


@router.get("/findings")
def list_findings(
    request: Request, context: Ctx, incident: AnyIncident = None, only: Literal["", "findings", "changes"] = ""
) -> Response:
    with context.session() as session, session.snapshot():
        choices = choices_of(session.config) | {"severity": as_labels(SEVERITIES[::-1]), "kind": as_labels(SEVERITY)}
        values = freshness(session, is_operator=True) | {"choices": choices, "only": only}
        with refused_in_place(values):
            chosen = {
                name: given(request, name) for name in ("chain", "kind", "severity", "game", "player", "contract")
            }
            wanted = Filter(**chosen, incident=incident, period=period_of(request))
            values["rows"], values["older"] = timeline(session, wanted, PAGE_SIZE, given(request, "after"), only=only)
    return render(request, "findings.html", **values)
