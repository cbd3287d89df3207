"""Incidents: who lost how much, whether it is going on, and what to do."""

from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Request, Response

from countroom.bets.questions import Findings
from countroom.bets.timeline import timeline
from countroom.on_call import incidents
from countroom.on_call.incident_text import whole_loss
from countroom.on_call.routes import After, IncidentId
from countroom.reports.session import StaleError
from countroom.reports.shapes import Json
from countroom.server.context import Context, Ctx
from countroom.web.freshness import freshness
from countroom.web.queries import PAGE_SIZE
from countroom.web.rendering import Page, redirect, render
from countroom.web.visitor import OPERATOR, OWN_FORM
from indexer.store.incidents import acknowledge, resolve
from verifier.errors import InputError

router = APIRouter(route_class=Page, dependencies=[OPERATOR])
_FINDINGS_SHOWN, _CHANGES_SHOWN = 10, 3


@router.get("/incidents")
def list_incidents(request: Request, context: Ctx, state: str = "live", after: After = None) -> Response:
    with context.session() as session, session.snapshot():
        rows, older = incidents.incidents(session, None if state == "all" else state, limit=PAGE_SIZE, after=after)
        values = freshness(session, is_operator=True)
    return render(request, "incidents.html", rows=rows, older=older, state=state, **values)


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
    # The form may be from before a colleague resolved it.
    act = acknowledge if action == "acknowledge" else partial(resolve, only_if_live=True)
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
        values: Json = freshness(session, is_operator=True) | {"rows": [], "older": None, "changes": [], "stale": None}
        try:
            wanted = Findings(chain=incident["chain"], incident=incident_id)
            values["rows"], values["older"] = timeline(session, wanted, _FINDINGS_SHOWN)
            if incident["contract"]:
                wanted = Findings(chain=incident["chain"], contract=incident["contract"])
                values["changes"], _ = timeline(session, wanted, _CHANGES_SHOWN, only="changes")
        except StaleError as error:
            values["stale"] = str(error)
    losses = [] if values["stale"] else incident["losses"]
    has_several = len({each["player"] for each in incident["losses_by_player"]}) > 1
    values["who_lost"] = whole_loss(losses, has_several_players=has_several)
    return values | {"incident": incident, "losses": losses, "has_several_players": has_several}
