"""Commands that show verdicts."""

from typing import Annotated

import typer

from countroom.cli.options import Chain, Csv, End, FromBlock, Json, Start, ToBlock, open_report, open_session
from countroom.cli.output import emit, note, stream
from verifier.errors import NotFoundError, ServiceError

app = typer.Typer()
Game = Annotated[str | None, typer.Option(help="A contract kind, such as yolo.flipper.")]
Address = Annotated[str | None, typer.Option(metavar="ADDRESS")]
Limit = Annotated[int | None, typer.Option(min=1, max=10**9, metavar="N", help="Only the first N.")]
_NOTHING_INDEXED = "Nothing is indexed yet, so nothing has been checked. Run `countroom sync`."


@app.command()
def status(context: typer.Context, json: Json = False, csv: Csv = False) -> None:
    """Show how far each chain is indexed, and count bets by status."""
    from countroom.cli import views
    from countroom.reports.status import CHAIN_COLUMNS, status

    with open_session(context) as session:
        report = status(session)
    emit(report, views.status, json, csv, CHAIN_COLUMNS, report["chains"])


@app.command()
def findings(
    context: typer.Context,
    kind: Annotated[str | None, typer.Option(help="Such as multiplier, or stuck.")] = None,
    severity: Annotated[str | None, typer.Option(help="info, warning or critical.")] = None,
    game: Game = None,
    player: Address = None,
    contract: Address = None,
    incident: Annotated[int | None, typer.Option(metavar="ID")] = None,
    chain: Chain = None,
    start: Start = None,
    end: End = None,
    from_block: FromBlock = None,
    to_block: ToBlock = None,
    limit: Limit = None,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """List discrepancies, in the order of the chain."""
    from countroom.cli import views
    from countroom.reports.findings import Filter, list_findings
    from countroom.reports.incidents import incident as describe_incident
    from countroom.reports.paging import rows_of
    from countroom.reports.period import parse_period
    from countroom.reports.shapes import FINDING_COLUMNS

    period = parse_period(start, end, from_block, to_block)
    with open_report(context) as session, session.snapshot():
        rows = rows_of(
            list_findings(session, Filter(chain, kind, severity, game, player, incident, period, contract)), limit
        )
        if incident is not None:
            describe_incident(session, incident)  # Refuses one that does not exist.
        is_indexed = any(each.indexed_time is not None for each in session.all_chains())
        stream(rows, views.findings if is_indexed else lambda _: print(_NOTHING_INDEXED), json, csv, FINDING_COLUMNS)


@app.command()
def owed(
    context: typer.Context,
    incident: Annotated[int | None, typer.Option(metavar="ID", help="Only the debts that it left.")] = None,
    player: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Only this creditor.")] = None,
    chain: Chain = None,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """List who is still owed what: one row for each address and currency."""
    from countroom.cli import views
    from countroom.reports.owed import COLUMNS, caveat, owed

    with open_report(context) as session:
        rows, doubt = owed(session, chain, player, incident), caveat(session, chain)
        is_indexed = any(each.indexed_time is not None for each in session.all_chains())
    emit(rows, views.owed if is_indexed else lambda _: print(_NOTHING_INDEXED), json, csv, COLUMNS)
    if doubt:
        note(doubt)


@app.command()
def bets(
    context: typer.Context,
    player: Address = None,
    game: Game = None,
    contract: Address = None,
    status: Annotated[
        str | None, typer.Option(help="verified, partial, mismatched, unverifiable, pending or refunded.")
    ] = None,
    unchecked: Annotated[
        str | None, typer.Option(metavar="CHECK", help="Only those that lack this check: draw, amounts or cash.")
    ] = None,
    chain: Chain = None,
    start: Start = None,
    end: End = None,
    from_block: FromBlock = None,
    to_block: ToBlock = None,
    limit: Limit = None,
    newest_first: Annotated[bool, typer.Option("--newest-first", help="Begin with each chain's latest.")] = False,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """List bets with their three checks, in the order of the chain."""
    from countroom.cli import views
    from countroom.reports.bets import COLUMNS, Filter, list_bets
    from countroom.reports.paging import rows_of
    from countroom.reports.period import parse_period

    wanted = Filter(chain, status, game, player, contract, parse_period(start, end, from_block, to_block), unchecked)
    with open_report(context) as session, session.snapshot():
        rows = rows_of(list_bets(session, wanted, newest_first=newest_first), limit)
        if unchecked:
            rows = (row | {"reason": row["unchecked"][unchecked]} for row in rows)
        stream((row | row["checks"] for row in rows) if csv else rows, views.bets, json, csv, COLUMNS)


@app.command()
def changes(
    context: typer.Context,
    kind: Annotated[str | None, typer.Option(help="rate, table, owner, role, coordinator or implementation.")] = None,
    contract: Address = None,
    chain: Chain = None,
    start: Start = None,
    end: End = None,
    from_block: FromBlock = None,
    to_block: ToBlock = None,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """List each change of a rate, table, owner, role, coordinator or implementation, with its old and new value."""
    from countroom.cli import views
    from countroom.reports.changes import COLUMNS, list_changes
    from countroom.reports.paging import rows_of
    from countroom.reports.period import parse_period

    period = parse_period(start, end, from_block, to_block)
    with open_report(context) as session, session.snapshot():
        stream(rows_of(list_changes(session, period, chain, kind, contract)), views.changes, json, csv, COLUMNS)


@app.command()
def explain(context: typer.Context, tx: str, chain: Chain = None, json: Json = False, csv: Csv = False) -> None:
    """Show a bet's checks and arithmetic, from any of its transactions. Asks the node if that is not indexed."""
    from countroom.cli import views
    from countroom.reports.explain import ROUND_COLUMNS, explain_from_node, explain_stored
    from verifier.evm.addresses import parse_hash

    tx_hash = parse_hash(tx)
    with open_session(context) as session:
        report = explain_stored(session, tx_hash)
    config, failures = session.config, []
    for plan in [config.plan(chain)] if chain else config.plans.values():
        try:
            report = report or explain_from_node(plan, tx_hash)
        except ServiceError as error:
            failures.append(error)
    if report is None:
        raise failures[0] if failures else NotFoundError(f"Transaction {tx} is not indexed, and no node has it.")
    rounds = [bet | each for bet in report["bets"] for each in bet["rounds"]]
    emit(report, views.explanation, json, csv, ROUND_COLUMNS, rounds)


@app.command()
def fairness(
    context: typer.Context,
    player: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Only this player.")] = None,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="List the N luckiest players.")] = 20,
    chain: Chain = None,
    json: Json = False,
    csv: Csv = False,
) -> None:
    """Compare observed returns and outcomes with the expected ones, by game and player."""
    from countroom.cli import views
    from countroom.reports.fairness import COLUMNS, fairness

    with open_report(context) as session:
        report = fairness(session, chain, player, limit)
    emit(report, views.fairness, json, csv, COLUMNS, report["games"] + report["players"])
