"""The JSON API. Bodies are the commands' JSON, and query parameters are their options."""

import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Body, Depends, HTTPException, Path, Query, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from countroom.reports import bets, discretion, fees, incidents, journal, koinly, owed, pool_history, pools, statement
from countroom.reports.changes import list_changes
from countroom.reports.explain import explain_indexed
from countroom.reports.fairness import fairness
from countroom.reports.findings import Filter, findings
from countroom.reports.lp_report import lp_report
from countroom.reports.paging import first_page
from countroom.reports.period import Period, parse_period
from countroom.reports.session import Session
from countroom.reports.shapes import Json
from countroom.reports.status import status
from countroom.reports.wording import why_empty
from countroom.server.access import Role
from countroom.server.context import Ctx
from countroom.spreadsheet import to_csv
from indexer.store import incidents as stored_incidents
from verifier.errors import InputError
from verifier.evm.logs import MAX_BLOCK

MAX_PAGE = 1_000
_EXAMPLES = json.loads((files("countroom.server") / "examples.json").read_bytes())
_ERRORS = {
    400: "A parameter is wrong, or the period ends beyond the data.",
    401: "The token is missing or unknown.",
    403: "This needs the ops token.",
    404: "There is no such thing.",
    409: "The verdicts are stale: the rules have changed since.",
    422: "A parameter has the wrong type or range.",
    503: "The database cannot be reached, or took too long.",
}
_ERROR_SCHEMA = {"type": "object", "properties": {"detail": {"type": "string"}}, "required": ["detail"]}
_bearer = HTTPBearer(auto_error=False)


def documented_errors(meanings: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    content = {"application/json": {"schema": _ERROR_SCHEMA}}
    return {code: {"description": meaning, "content": content} for code, meaning in meanings.items()}


router = APIRouter(prefix="/api/v1", responses=documented_errors(_ERRORS))


def _needs(role: Role) -> Any:
    async def check(context: Ctx, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]) -> None:
        held = context.access.role_of(given.credentials) if given else Role.ANYONE
        if max(held, context.access.public_role) < role:
            if held:
                raise HTTPException(403, _ERRORS[403])
            raise HTTPException(401, "Send a valid token as `Authorization: Bearer`.", {"WWW-Authenticate": "Bearer"})

    return Depends(check)


async def _is_operator(context: Ctx, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]) -> bool:
    return given is not None and context.access.role_of(given.credentials) == Role.OPERATOR


READER, OPERATOR = _needs(Role.READER), _needs(Role.OPERATOR)
IsOperator = Annotated[bool, Depends(_is_operator)]


def documented(name: str, *, has_csv: bool = False) -> dict[int | str, dict[str, Any]]:
    content: Json = {"application/json": {"example": _EXAMPLES[name]}}
    return {200: {"content": content | ({"text/csv": {}} if has_csv else {})}}


def reply(body: object, request: Request | None = None, after: object = None) -> Response:
    headers = {"Cache-Control": "no-store"}
    if request and after:
        # Behind a proxy, the address that the request came to is not the one that clients use.
        base = request.app.state.context.current.config.server.public_url or str(request.base_url)
        url = request.url.include_query_params(after=after)
        headers["Link"] = f'<{base.rstrip("/")}{url.path}?{url.query}>; rel="next"'
    return Response(msgspec.json.encode(body), media_type="application/json", headers=headers)


def csv_reply(rows: Sequence[Json], columns: Sequence[str], name: str) -> Response:
    headers = {"Cache-Control": "no-store", "Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(to_csv(rows, columns), media_type="text/csv", headers=headers)


def statement_file(session: Session, report: Json, format: str, *, is_discreet: bool) -> Response:
    if format == "csv":
        return csv_reply(report["pools"], statement.COLUMNS, journal.file_name("statement", report))
    if report["missing"] and not report["pools"]:  # An empty file would read as "held no shares".
        raise InputError(" ".join([why_empty(report), *(gap["message"] for gap in report["missing"])]))
    name = journal.file_name(format, report)
    if format == "journal":
        return csv_reply(journal.journal(session, report), journal.COLUMNS, name)
    return csv_reply(koinly.koinly(session, report, is_discreet=is_discreet), koinly.COLUMNS, name)


Block = Annotated[int | None, Query(ge=0, lt=MAX_BLOCK)]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE, description="The next page's URL is in the Link header.")]
IncidentId = Annotated[int, Path(ge=1, le=incidents.MAX_ID, examples=[1])]
Note = Annotated[str | None, Body(embed=True, examples=["Paused the contract."])]
NoteInQuery = Annotated[str | None, Query(alias="note")]


async def _period(
    start: Annotated[
        str | None, Query(alias="from", description="First day, or an ISO time.", examples=["2026-03-01"])
    ] = None,
    end: Annotated[str | None, Query(alias="to", description="Last day, or the ISO time to stop before.")] = None,
    from_block: Block = None,
    to_block: Block = None,
    include_unfinalized: bool = False,
    partial: bool = False,
) -> Period:
    return parse_period(start, end, from_block, to_block, include_unfinalized, partial)


PeriodQuery = Annotated[Period, Depends(_period)]


@router.get("/fees", dependencies=[READER], responses=documented("fees", has_csv=True))
def get_fees(
    context: Ctx,
    is_operator: IsOperator,
    period: PeriodQuery,
    by: Annotated[
        list[str] | None, Query(description="Any of day, month, game and recipient.", examples=[["day"]])
    ] = None,
    chain: str | None = None,
    format: Literal["json", "csv"] = "json",
) -> Response:
    """Stakes, payouts and fees per chain and currency, as booked and as due."""
    grouping = fees.parse_grouping(",".join(by or []))
    with context.session() as session, session.snapshot():
        rows = fees.fees(session, period, grouping, chain)
        rows = discretion.of_sums(session, rows, period, is_grouped=bool(grouping), is_operator=is_operator)
    return csv_reply(rows, fees.columns(grouping), "fees") if format == "csv" else reply(rows)


@router.get("/pools", dependencies=[READER], responses=documented("pools", has_csv=True))
def get_pools(
    context: Ctx,
    is_operator: IsOperator,
    period: PeriodQuery,
    by: Literal["day", "month"] | None = None,
    chain: str | None = None,
    format: Literal["json", "csv"] = "json",
) -> Response:
    """Each pool's assets, share price, volume, fee APR, realised return and worst drawdown."""
    with context.session() as session, session.snapshot():
        columns: Sequence[str]
        if pool_history.is_asked_for(period, by):
            rows, columns = pool_history.pool_history(session, period, by, chain), pool_history.COLUMNS
        else:
            rows, columns = pools.pools(session, period.include_unfinalized, chain), pools.COLUMNS
        rows = discretion.of_sums(session, rows, period, is_grouped=bool(by), is_operator=is_operator)
    return csv_reply(rows, columns, "pools") if format == "csv" else reply(rows)


@router.get("/lps/{address}/statement", dependencies=[READER], responses=documented("statement", has_csv=True))
def get_statement(
    context: Ctx,
    is_operator: IsOperator,
    address: Annotated[str, Path(examples=[_EXAMPLES["statement"]["address"]])],
    period: PeriodQuery,
    by: Literal["day", "month"] | None = None,
    chain: str | None = None,
    format: Literal["json", "csv", "journal", "koinly"] = "json",
) -> Response:
    """One LP's roll-forward from opening to closing value."""
    with context.session() as session, session.snapshot():
        is_discreet = discretion.is_needed(session, is_operator=is_operator)
        grouping = None if format == "koinly" else by
        report = lp_report(session, address, period, grouping, chain, is_discreet=is_discreet)
        return reply(report) if format == "json" else statement_file(session, report, format, is_discreet=is_discreet)


@router.get("/status", dependencies=[OPERATOR], responses=documented("status"))
def get_status(context: Ctx) -> Response:
    """Progress and counts."""
    with context.session() as session:
        return reply(status(session))


@router.get("/findings", dependencies=[OPERATOR], responses=documented("findings"))
def get_findings(
    context: Ctx,
    request: Request,
    period: PeriodQuery,
    kind: str | None = None,
    severity: str | None = None,
    game: str | None = None,
    player: str | None = None,
    contract: str | None = None,
    chain: str | None = None,
    incident: Annotated[int | None, Query(ge=1, le=incidents.MAX_ID)] = None,
    limit: Limit = 100,
    after: str | None = None,
) -> Response:
    """Discrepancies, in the order of the chain."""
    wanted = Filter(chain, kind, severity, game, player, incident, period, contract)
    with context.session() as session:
        rows, cursor = findings(session, wanted, limit=limit, after=after)
    return reply(rows, request, cursor)


@router.get("/owed", dependencies=[OPERATOR], responses=documented("owed", has_csv=True))
def get_owed(
    context: Ctx,
    chain: str | None = None,
    player: str | None = None,
    incident: Annotated[int | None, Query(ge=1, le=incidents.MAX_ID)] = None,
    format: Literal["json", "csv"] = "json",
) -> Response:
    """Who is still owed what: one row for each address and currency, however many."""
    with context.session() as session:
        rows = owed.owed(session, chain, player, incident)
    return csv_reply(rows, owed.COLUMNS, "owed") if format == "csv" else reply(rows)


@router.get("/changes", dependencies=[OPERATOR], responses=documented("changes"))
def get_changes(
    context: Ctx,
    request: Request,
    period: PeriodQuery,
    kind: str | None = None,
    contract: str | None = None,
    chain: str | None = None,
    limit: Limit = 100,
    after: str | None = None,
) -> Response:
    """Each change of a rate, table, owner, role, coordinator or implementation, in the order of the chain."""
    with context.session() as session, session.snapshot():
        rows, cursor = first_page(list_changes(session, period, chain, kind, contract, after), limit)
    return reply(rows, request, cursor)


@router.get("/incidents", dependencies=[OPERATOR], responses=documented("incidents"))
def get_incidents(
    context: Ctx,
    request: Request,
    state: Literal["live", "open", "acknowledged", "resolved", "retracted"] | None = None,
    limit: Limit = 100,
    after: Annotated[int | None, Query(ge=1, le=incidents.MAX_ID)] = None,
) -> Response:
    """Newest first."""
    with context.session() as session:
        rows, cursor = incidents.incidents(session, state, limit=limit, after=after)
    return reply(rows, request, cursor)


@router.post("/incidents/{id}/ack", dependencies=[OPERATOR], responses=documented("incident"))
def acknowledge(context: Ctx, id: IncidentId, note: Note = None, query_note: NoteInQuery = None) -> Response:
    """The incident keeps counting, and pages no more."""
    with context.session() as session:
        stored_incidents.acknowledge(session.connection, id, note or query_note)
        return reply(incidents.incident(session, id))


@router.post("/incidents/{id}/resolve", dependencies=[OPERATOR], responses=documented("incident"))
def resolve(context: Ctx, id: IncidentId, note: Note = None, query_note: NoteInQuery = None) -> Response:
    """A later fault opens a new incident."""
    with context.session() as session:
        stored_incidents.resolve(session.connection, id, note or query_note)
        return reply(incidents.incident(session, id))


@router.get("/bets", dependencies=[OPERATOR], responses=documented("bets"))
def get_bets(
    context: Ctx,
    request: Request,
    period: PeriodQuery,
    player: str | None = None,
    game: str | None = None,
    contract: str | None = None,
    status: str | None = None,
    unchecked: str | None = None,
    chain: str | None = None,
    newest_first: bool = False,
    limit: Limit = 100,
    after: str | None = None,
) -> Response:
    """Bets with their three checks, in the order of the chain."""
    wanted = bets.Filter(chain, status, game, player, contract, period, unchecked)
    with context.session() as session, session.snapshot():
        rows, cursor = first_page(bets.list_bets(session, wanted, after, newest_first=newest_first), limit)
    return reply(rows, request, cursor)


@router.get("/bets/{tx}", dependencies=[OPERATOR], responses=documented("bet"))
def get_bet(context: Ctx, tx: Annotated[str, Path(examples=[_EXAMPLES["bet"]["tx_hash"]])]) -> Response:
    """The bets that a transaction placed, played on or closed: round by round, due beside paid."""
    with context.session() as session:
        return reply(explain_indexed(session, tx))


@router.get("/fairness", dependencies=[OPERATOR], responses=documented("fairness"))
def get_fairness(
    context: Ctx,
    chain: str | None = None,
    player: str | None = None,
    limit: Annotated[int, Query(ge=0, le=MAX_PAGE)] = 20,
) -> Response:
    """Observed returns beside expected ones, by game, and for the luckiest players."""
    with context.session() as session:
        return reply(fairness(session, chain, player, limit))
