"""Commands that add up money."""

from typing import Annotated

import typer

from countroom.cli.options import Chain, Csv, End, FromBlock, Json, Partial, Start, ToBlock, Unfinalized, open_session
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
    with open_session(context) as session:
        rows = fees(session, period, grouping, chain)
    emit(rows, lambda rows: views.fees(rows, grouping), json, csv, columns(grouping))


@app.command()
def statement(
    context: typer.Context,
    address: str,
    by: Annotated[str | None, typer.Option(help="month or day: one roll-forward for each.")] = None,
    format_: Annotated[
        str | None, typer.Option("--format", help="koinly: daily rows for the tax tool. Or csv.")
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
    from countroom.reports import koinly
    from countroom.reports.period import parse_period
    from countroom.reports.statement import COLUMNS, statement
    from verifier.errors import require_choice
    from verifier.evm.addresses import parse_address

    holder = parse_address(address)
    period = parse_period(start, end, from_block, to_block, include_unfinalized, partial)
    if format_ and require_choice("format", format_, ("koinly", "csv")) == "koinly" and by not in (None, "day"):
        raise InputError("Koinly's rows are by day. Leave out --by.")
    with open_session(context) as session:
        try:
            read_end_blocks(session, holder, period, chain)
        except ServiceError as error:
            note(f"{error} Going on with what is stored.")
        if format_ == "koinly":
            emit(koinly.koinly(session, address, period, chain), print, json, not json, koinly.COLUMNS)
            return
        report = statement(session, address, period, by, chain)
    emit(report, views.statement, json, csv or format_ == "csv", COLUMNS, report["pools"])


@app.command()
def pools(
    context: typer.Context,
    holders: Annotated[bool, typer.Option("--holders", help="List every LP's part, and the dust.")] = False,
    chain: Chain = None,
    include_unfinalized: Unfinalized = False,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """Show each pool's assets, volume, fee APR beside realised return, and worst drawdown."""
    from countroom.cli import views
    from countroom.reports import pools

    with open_session(context) as session:
        rows = (pools.holders if holders else pools.pools)(session, include_unfinalized, chain)
    emit(rows, views.holders if holders else views.pools, json, csv, pools.HOLDER_COLUMNS if holders else pools.COLUMNS)
