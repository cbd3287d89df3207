"""The API's routes about fees, pools and statements, which a reader may use too."""

from typing import Annotated, Literal

from fastapi import Path, Response

from countroom.pools import discretion, fees, figures, files, history
from countroom.pools.lp_report import lp_report
from countroom.pools.questions import Fees, Pools, Statement
from countroom.pools.wording import why_empty
from countroom.reports.session import Session
from countroom.reports.shapes import Json
from countroom.server.api import EXAMPLES, READER, Format, IsOperator, asked, csv_reply, documented, new_router, reply
from countroom.server.context import Ctx
from verifier.errors import InputError

router = new_router()
router.dependencies.append(READER)


@router.get("/fees", description=Fees.__doc__, responses=documented("fees", has_csv=True))
def get_fees(
    context: Ctx, is_operator: IsOperator, wanted: Annotated[Fees, asked(Fees)], format: Format = "json"
) -> Response:
    grouping = fees.parse_grouping(",".join(wanted.by or []))
    with context.session() as session, session.snapshot():
        rows = fees.fees(session, wanted.period, grouping, wanted.chain)
        rows = discretion.of_sums(session, rows, wanted.period, is_grouped=bool(grouping), is_operator=is_operator)
    return csv_reply(rows, fees.columns(grouping), "fees") if format == "csv" else reply(rows)


@router.get("/pools", description=Pools.__doc__, responses=documented("pools", has_csv=True))
def get_pools(
    context: Ctx, is_operator: IsOperator, wanted: Annotated[Pools, asked(Pools)], format: Format = "json"
) -> Response:
    with context.session() as session, session.snapshot():
        rows, columns = history.table_of(session, wanted)
        rows = discretion.of_sums(session, rows, wanted.period, is_grouped=bool(wanted.by), is_operator=is_operator)
    return csv_reply(list(map(figures.flat, rows)), columns, "pools") if format == "csv" else reply(rows)


@router.get("/lps/{address}/statement", description=Statement.__doc__, responses=documented("statement", has_csv=True))
def get_statement(
    context: Ctx,
    is_operator: IsOperator,
    address: Annotated[str, Path(examples=[EXAMPLES["statement"]["address"]])],
    wanted: Annotated[Statement, asked(Statement)],
    format: Literal["json", "csv", "journal", "koinly"] = "json",
) -> Response:
    with context.session() as session, session.snapshot():
        is_discreet = discretion.is_needed(session, is_operator=is_operator)
        by = None if format == "koinly" else wanted.by
        report = lp_report(session, address, wanted.period, by, wanted.chain, is_discreet=is_discreet)
        return reply(report) if format == "json" else statement_file(session, report, format, is_discreet=is_discreet)


def statement_file(session: Session, report: Json, format_: str, *, is_discreet: bool) -> Response:
    if format_ != "csv" and report["missing"] and not report["pools"]:  # An empty file would read as "held no shares".
        raise InputError(" ".join([why_empty(report), *(gap["message"] for gap in report["missing"])]))
    return csv_reply(*files.table_of(session, report, format_, is_discreet=is_discreet), files.name_of(format_, report))
