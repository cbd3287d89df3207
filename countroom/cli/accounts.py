"""Commands that add up money."""

from typing import Annotated

import typer

from countroom.cli.options import (
    Chain,
    Csv,
    End,
    FromBlock,
    Json,
    Partial,
    Start,
    ToBlock,
    Unfinalized,
    open_report,
    open_session,
)
from countroom.cli.output import emit, note
from verifier.errors import InputError, ServiceError

app = typer.Typer()


@app.command()
def fees(
    context: typer.Context,
    by: Annotated[
        list[str] | None, typer.Option(help="Any of day, month, game and recipient, joined by commas.")
    ] = None,
    chain: Chain = None,
    start: Start = None,
    end: End = None,
    from_block: FromBlock = None,
    to_block: ToBlock = None,
    include_unfinalized: Unfinalized = False,
    partial: Partial = False,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """Sum stakes, payouts and fees per chain and currency, as booked and as due."""
    from countroom.cli import views
    from countroom.reports.fees import columns, fees, parse_grouping
    from countroom.reports.period import parse_period

    grouping = parse_grouping(",".join(by or []))
    period = parse_period(start, end, from_block, to_block, include_unfinalized, partial)
    with open_report(context) as session:
        rows = fees(session, period, grouping, chain)
    emit(rows, lambda rows: views.fees(rows, grouping), json, csv, columns(grouping))


@app.command()
def statement(
    context: typer.Context,
    address: str,
    by: Annotated[str | None, typer.Option(help="month or day: one roll-forward for each.")] = None,
    format_: Annotated[
        str | None, typer.Option("--format", help="journal: CSV for an accountant. koinly: for the tax tool. Or csv.")
    ] = None,
    chain: Chain = None,
    start: Start = None,
    end: End = None,
    from_block: FromBlock = None,
    to_block: ToBlock = None,
    include_unfinalized: Unfinalized = False,
    partial: Partial = False,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """Show what one LP earned in a period: fees, luck and settlement errors, to the wei."""
    from countroom.cli import views
    from countroom.end_blocks import read_end_blocks
    from countroom.reports import journal, koinly
    from countroom.reports.lp_report import lp_report
    from countroom.reports.period import parse_period
    from countroom.reports.statement import COLUMNS
    from countroom.reports.wording import why_empty
    from verifier.errors import require_choice
    from verifier.evm.addresses import parse_address

    holder = parse_address(address)
    period = parse_period(start, end, from_block, to_block, include_unfinalized, partial)
    if (
        format_
        and require_choice("format", format_, ("journal", "koinly", "csv")) == "koinly"
        and by not in (None, "day")
    ):
        raise InputError("Koinly's rows are by day. Leave out --by.")
    with open_session(context) as session:
        try:
            read_end_blocks(session, holder, period, chain)
        except ServiceError as error:
            note(f"{error} Going on with what is stored.")
        with session.snapshot():
            report = lp_report(session, address, period, None if format_ == "koinly" else by, chain)
            as_csv = csv or format_ == "csv"
            if as_csv or format_:  # A file has no first lines in which to say it.
                for gap in report["missing"]:
                    note(gap["message"])
                if not report["pools"]:
                    note(why_empty(report))
            if format_ == "journal":
                emit(journal.journal(session, report), print, json, not json, journal.COLUMNS)
            elif format_ == "koinly":
                emit(koinly.koinly(session, report), print, json, not json, koinly.COLUMNS)
            else:
                emit(report, views.statement, json, as_csv, COLUMNS, report["pools"])


@app.command()
def pools(
    context: typer.Context,
    holders: Annotated[bool, typer.Option("--holders", help="List every LP's part, and the dust.")] = False,
    by: Annotated[str | None, typer.Option(help="day or month: a history, with one row for each.")] = None,
    chain: Chain = None,
    start: Start = None,
    end: End = None,
    from_block: FromBlock = None,
    to_block: ToBlock = None,
    include_unfinalized: Unfinalized = False,
    partial: Partial = False,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """Show each pool's assets, volume, fee APR beside realised return, and worst drawdown."""
    from countroom.cli import views
    from countroom.reports import pool_history, pools
    from countroom.reports.period import parse_period

    period = parse_period(start, end, from_block, to_block, include_unfinalized, partial)
    if pool_history.is_asked_for(period, by):
        if holders:
            raise InputError("--holders takes no period and no --by. For one LP's period, use `countroom statement`.")
        with open_report(context) as session:
            rows = pool_history.pool_history(session, period, by, chain)
        emit(rows, views.pool_history if by else views.pools, json, csv, pool_history.COLUMNS)
        return
    with open_report(context) as session:
        rows = (pools.holders if holders else pools.pools)(session, include_unfinalized, chain)
    emit(rows, views.holders if holders else views.pools, json, csv, pools.HOLDER_COLUMNS if holders else pools.COLUMNS)
