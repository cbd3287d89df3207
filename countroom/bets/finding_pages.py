"""Findings, with changes to rules and owners among them, and the debts that they leave."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from countroom.bets import owed
from countroom.bets.changes import blind_spots
from countroom.bets.questions import Changes, Findings, Owed
from countroom.bets.timeline import timeline
from countroom.reports.shapes import totals_owed
from countroom.server.api import csv_reply
from countroom.server.context import Ctx
from countroom.web.freshness import freshness
from countroom.web.queries import PAGE_SIZE, as_labels, asked, choices_of, given, shown
from countroom.web.rendering import Page, refused_in_place, render
from countroom.web.visitor import OPERATOR
from verifier.books.faults import SEVERITIES, SEVERITY

router = APIRouter(route_class=Page, dependencies=[OPERATOR])


@router.get("/findings")
def list_findings(request: Request, context: Ctx, only: Literal["", "findings", "changes"] = "") -> Response:
    with context.session() as session, session.snapshot():
        choices = choices_of(session.config) | {"severity": as_labels(SEVERITIES[::-1]), "kind": as_labels(SEVERITY)}
        values = freshness(session, is_operator=True)
        values |= {"choices": choices, "only": only, "blind_spots": []}
        with refused_in_place(values):
            wanted = asked(request, Findings)
            values["rows"], values["older"] = timeline(session, wanted, PAGE_SIZE, given(request, "after"), only=only)
            values["shown"] = shown(session, wanted.period, is_final=False)
            if only == "changes":
                values["blind_spots"] = blind_spots(session, Changes(contract=wanted.contract, chain=wanted.chain))
    return render(request, "findings.html", **values)


@router.get("/owed")
def list_owed(request: Request, context: Ctx, format: Literal["html", "csv"] = "html") -> Response:
    wanted = asked(request, Owed)
    with context.session() as session, session.snapshot():
        rows, values = owed.owed(session, wanted), freshness(session, is_operator=True)
        values["caveat"] = owed.caveat(session)
    if format == "csv":
        return csv_reply(rows, owed.COLUMNS, "owed")
    return render(request, "owed.html", rows=rows, totals=totals_owed(rows), incident=wanted.incident, **values)
