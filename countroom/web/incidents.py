"""The operator's pages: from an incident to its findings to one bet's arithmetic."""

from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response

from countroom.reports import incidents
from countroom.reports.explain import explain_stored
from countroom.reports.findings import Filter, findings
from countroom.reports.period import parse_period
from countroom.reports.session import StaleError
from countroom.reports.shapes import Json
from countroom.server.api import IncidentId
from countroom.server.context import Context, Ctx
from countroom.web.rendering import Page, redirect, render
from countroom.web.visitor import OPERATOR, OWN_FORM
from indexer.store.incidents import MAX_NOTE_LENGTH, acknowledge, resolve
from verifier.books.verdict import SEVERITIES, SEVERITY
from verifier.errors import InputError, NotFoundError
from verifier.evm.addresses import parse_hash, to_hex

router = APIRouter(route_class=Page, dependencies=[OPERATOR])
PAGE_SIZE = 25
_FINDINGS_SHOWN = 10
AnyIncident = Annotated[int | None, Query(ge=1, le=incidents.MAX_ID)]


@router.get("/incidents")
def list_incidents(request: Request, context: Ctx, state: str = "live", after: AnyIncident = None) -> Response:
    with context.session() as session:
        rows, older = incidents.incidents(session, None if state == "all" else state, limit=PAGE_SIZE, after=after)
    return render(request, "incidents.html", rows=rows, older=older, state=state)


@router.get("/incidents/{id}")
def show_incident(request: Request, context: Ctx, id: IncidentId) -> Response:
    return render(request, "incident.html", **_incident(context, id), note="")


@router.post("/incidents/{id}", dependencies=[OWN_FORM])
def act_on_incident(
    request: Request,
    context: Ctx,
    id: IncidentId,
    action: Annotated[Literal["acknowledge", "resolve"], Form()],
    note: Annotated[str, Form()] = "",
) -> Response:
    act = acknowledge if action == "acknowledge" else resolve
    try:
        with context.session() as session:
            act(session.connection, id, note.replace("\r\n", "\n").strip() or None)
    except InputError as error:
        return render(request, "incident.html", 400, **_incident(context, id), note=note, error=str(error))
    return redirect(f"/incidents/{id}")


def _incident(context: Context, incident_id: int) -> Json:
    """Stale verdicts hide the findings, but must not keep anyone from acknowledging a page."""
    with context.session() as session, session.snapshot():
        incident = incidents.incident(session, incident_id)
        values = {"incident": incident, "max_note_length": MAX_NOTE_LENGTH, "rows": [], "older": None, "stale": None}
        try:
            wanted = Filter(incident["chain"], incident=incident_id)
            values["rows"], values["older"] = findings(session, wanted, limit=_FINDINGS_SHOWN, newest_first=True)
        except StaleError as error:
            values["stale"] = str(error)
    return values


@router.get("/findings")
def list_findings(request: Request, context: Ctx, incident: AnyIncident = None, after: str | None = None) -> Response:
    given = {name: value.strip() or None for name, value in request.query_params.items()}
    config = context.current.config
    games = sorted({contract.settings.kind for plan in config.plans.values() for contract in plan.contracts})
    choices = {"chain": list(config.plans), "severity": SEVERITIES[::-1], "kind": list(SEVERITY), "game": games}
    try:
        wanted = Filter(
            **{name: given.get(name) for name in (*choices, "player")},
            incident=incident,
            period=parse_period(given.get("from"), given.get("to")),
        )
        with context.session() as session:
            rows, older = findings(session, wanted, limit=PAGE_SIZE, after=after, newest_first=True)
    except StaleError:
        raise
    except InputError as error:
        return render(request, "findings.html", 400, choices=choices, error=str(error))
    return render(request, "findings.html", choices=choices, rows=rows, older=older)


@router.get("/bets")
async def look_up_bet(tx: str = "") -> Response:
    return redirect(f"/bets/{to_hex(parse_hash(tx))}")


@router.get("/bets/{tx}")
def show_bet(request: Request, context: Ctx, tx: str) -> Response:
    with context.session() as session:
        report = explain_stored(session, parse_hash(tx))
    if report is None:
        raise NotFoundError("No indexed bet was settled in this transaction. `countroom explain` can ask the node.")
    return render(request, "bet.html", report=report)
