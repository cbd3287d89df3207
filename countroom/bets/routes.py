"""The API's routes about bets. All need the ops token."""

from typing import Annotated

from fastapi import Path, Request, Response

from countroom.bets import owed
from countroom.bets.changes import list_changes
from countroom.bets.explain import explain_indexed
from countroom.bets.findings import list_findings
from countroom.bets.listing import list_bets
from countroom.bets.questions import Bets, Changes, Findings, Owed
from countroom.bets.status import status
from countroom.reports.paging import first_page
from countroom.server.api import EXAMPLES, OPERATOR, Format, Limit, asked, csv_reply, documented, new_router, reply
from countroom.server.context import Ctx

router = new_router()
router.dependencies.append(OPERATOR)


@router.get("/status", responses=documented("status"))
def get_status(context: Ctx) -> Response:
    """Progress and counts."""
    with context.session() as session:
        return reply(status(session))


@router.get("/findings", description=Findings.__doc__, responses=documented("findings"))
def get_findings(
    context: Ctx,
    request: Request,
    wanted: Annotated[Findings, asked(Findings)],
    limit: Limit = 100,
    after: str | None = None,
) -> Response:
    with context.session() as session, session.snapshot():
        rows, cursor = first_page(list_findings(session, wanted, after), limit)
    return reply(rows, request, cursor)


@router.get("/owed", description=Owed.__doc__, responses=documented("owed", has_csv=True))
def get_owed(context: Ctx, wanted: Annotated[Owed, asked(Owed)], format: Format = "json") -> Response:
    with context.session() as session:
        rows = owed.owed(session, wanted)
    return csv_reply(rows, owed.COLUMNS, "owed") if format == "csv" else reply(rows)


@router.get("/changes", description=Changes.__doc__, responses=documented("changes"))
def get_changes(
    context: Ctx,
    request: Request,
    wanted: Annotated[Changes, asked(Changes)],
    limit: Limit = 100,
    after: str | None = None,
) -> Response:
    with context.session() as session, session.snapshot():
        rows, cursor = first_page(list_changes(session, wanted, after), limit)
    return reply(rows, request, cursor)


@router.get("/bets", description=Bets.__doc__, responses=documented("bets"))
def get_bets(
    context: Ctx, request: Request, wanted: Annotated[Bets, asked(Bets)], limit: Limit = 100, after: str | None = None
) -> Response:
    with context.session() as session, session.snapshot():
        rows, cursor = first_page(list_bets(session, wanted, after), limit)
    return reply(rows, request, cursor)


@router.get("/bets/{tx}", responses=documented("bet"))
def get_bet(context: Ctx, tx: Annotated[str, Path(examples=[EXAMPLES["bet"]["tx_hash"]])]) -> Response:
    """The bets that a transaction placed, played on or closed: round by round, due beside paid."""
    with context.session() as session:
        return reply(explain_indexed(session, tx))
