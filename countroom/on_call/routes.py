"""The API's routes about incidents. All need the ops token."""

from typing import Annotated

from fastapi import Body, Path, Query, Request, Response

from countroom.on_call import incidents
from countroom.on_call.questions import Incidents
from countroom.reports.parameters import MAX_ID
from countroom.server.api import OPERATOR, Limit, asked, documented, new_router, reply
from countroom.server.context import Ctx
from indexer.store import incidents as stored_incidents

router = new_router()
router.dependencies.append(OPERATOR)
IncidentId = Annotated[int, Path(ge=1, le=MAX_ID, examples=[1])]
After = Annotated[int | None, Query(ge=1, le=MAX_ID)]
Note = Annotated[str | None, Body(embed=True, examples=["Paused the contract."])]
NoteInQuery = Annotated[str | None, Query(alias="note")]


@router.get("/incidents", description=Incidents.__doc__, responses=documented("incidents"))
def get_incidents(
    context: Ctx,
    request: Request,
    wanted: Annotated[Incidents, asked(Incidents)],
    limit: Limit = 100,
    after: After = None,
) -> Response:
    with context.session() as session:
        rows, cursor = incidents.incidents(session, wanted.state, limit=limit, after=after)
    return reply(rows, request, cursor)


@router.post("/incidents/{id}/ack", responses=documented("incident"))
def acknowledge(context: Ctx, id: IncidentId, note: Note = None, query_note: NoteInQuery = None) -> Response:
    """The incident keeps counting, and pages no more."""
    with context.session() as session:
        stored_incidents.acknowledge(session.connection, id, note or query_note)
        return reply(incidents.incident(session, id))


@router.post("/incidents/{id}/resolve", responses=documented("incident"))
def resolve(context: Ctx, id: IncidentId, note: Note = None, query_note: NoteInQuery = None) -> Response:
    """A later fault opens a new incident."""
    with context.session() as session:
        stored_incidents.resolve(session.connection, id, note or query_note)
        return reply(incidents.incident(session, id))
