"""Commands that add up money."""

from typing import Annotated

import typer

from countroom.cli.options import Csv, Json, open_report, open_session, report_command
from countroom.cli.output import emit, note
from countroom.pools.questions import Fees, Pools, Statement
from verifier.errors import InputError, ServiceError, require_choice

app = typer.Typer()
Format = Annotated[
    str | None, typer.Option("--format", help="journal: CSV for an accountant. koinly: for the tax tool. Or csv.")
]
Holders = Annotated[bool, typer.Option("--holders", help="List every LP's part, and the dust.")]


@report_command(app, Fees)
def fees(context: typer.Context, wanted: Fees, json: Json = False, csv: Csv = False) -> None:
    from countroom.pools import views
    from countroom.pools.fees import columns, fees, parse_grouping

    grouping = parse_grouping(",".join(wanted.by or []))
    with open_report(context) as session:
        rows = fees(session, wanted.period, grouping, wanted.chain)
    emit(rows, lambda rows: views.fees(rows, grouping), json, csv, columns(grouping))


@report_command(app, Statement)
def statement(
    context: typer.Context,
    address: str,
    wanted: Statement,
    format_: Format = None,
    json: Json = False,
    csv: Csv = False,
) -> None:
    from countroom.pools import files, views
    from countroom.pools.end_blocks import read_end_blocks
    from countroom.pools.lp_report import lp_report
    from countroom.pools.wording import why_empty
    from verifier.evm.addresses import parse_address

    holder, format_ = parse_address(address), format_ or ("csv" if csv else None)
    if format_ and require_choice("format", format_, files.FORMATS) == "koinly" and wanted.by not in (None, "day"):
        raise InputError("Koinly's rows are by day. Leave out --by.")
    with open_session(context) as session:
        try:
            read_end_blocks(session, holder, wanted.period, wanted.chain)
        except ServiceError as error:
            note(f"{error} Going on with what is stored.")
        with session.snapshot():
            report = lp_report(
                session, address, wanted.period, None if format_ == "koinly" else wanted.by, wanted.chain
            )
            if not format_:
                return emit(report, views.statement, json)
            for gap in report["missing"]:  # A file has no first lines in which to say it.
                note(gap["message"])
            if not report["pools"]:
                note(why_empty(report))
            rows, columns = files.table_of(session, report, format_)
            return emit(rows, print, json, format_ == "csv" or not json, columns)


@report_command(app, Pools)
def pools(
    context: typer.Context, wanted: Pools, holders: Holders = False, json: Json = False, csv: Csv = False
) -> None:
    from countroom.pools import figures, history, views

    if holders and history.is_asked_for(wanted.period, wanted.by):
        raise InputError("--holders takes no period and no --by. For one LP's period, use `countroom statement`.")
    with open_report(context) as session:
        if holders:
            rows = figures.holders(session, wanted.period.include_unfinalized, wanted.chain)
            return emit(rows, views.holders, json, csv, figures.HOLDER_COLUMNS)
        rows, columns = history.table_of(session, wanted)
    return emit(rows, views.pool_history if wanted.by else views.pools, json, csv, columns, map(figures.flat, rows))
