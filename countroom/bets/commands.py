"""Commands that show verdicts."""

from typing import Annotated

import typer

from countroom.bets.questions import Bets, Changes, Findings, Owed
from countroom.cli.options import Chain, Csv, Json, load_config, open_report, open_session, report_command
from countroom.cli.output import emit, note, stream
from verifier.errors import NotFoundError, ServiceError

app = typer.Typer()
Limit = Annotated[int | None, typer.Option(min=1, max=10**9, metavar="N", help="Only the first N.")]
_NOTHING_INDEXED = "Nothing is indexed yet, so nothing has been checked. Run `countroom sync`."


@app.command()
def status(context: typer.Context, json: Json = False, csv: Csv = False) -> None:
    """Show how far each chain is indexed, and count bets by status."""
    from countroom.bets import views
    from countroom.bets.status import CHAIN_COLUMNS, status

    with open_session(context) as session:
        report = status(session)
    emit(report, views.status, json, csv, CHAIN_COLUMNS, report["chains"])


@report_command(app, Findings)
def findings(
    context: typer.Context, wanted: Findings, limit: Limit = None, json: Json = False, csv: Csv = False
) -> None:
    from countroom.bets import views
    from countroom.bets.findings import list_findings
    from countroom.on_call.incidents import incident
    from countroom.reports.paging import rows_of
    from countroom.reports.shapes import FINDING_COLUMNS

    with open_report(context) as session, session.snapshot():
        rows = rows_of(list_findings(session, wanted), limit)
        if wanted.incident is not None:
            incident(session, wanted.incident)  # Refuses one that does not exist.
        stream(rows, views.findings if session.has_data else _say_nothing_is_indexed, json, csv, FINDING_COLUMNS)


@report_command(app, Owed)
def owed(context: typer.Context, wanted: Owed, json: Json = False, csv: Csv = False) -> None:
    from countroom.bets import views
    from countroom.bets.owed import COLUMNS, caveat, owed

    with open_report(context) as session:
        emit(owed(session, wanted), views.owed if session.has_data else _say_nothing_is_indexed, json, csv, COLUMNS)
        if doubt := caveat(session, wanted.chain):
            note(doubt)


def _say_nothing_is_indexed(_: object) -> None:
    print(_NOTHING_INDEXED)


@report_command(app, Bets)
def bets(context: typer.Context, wanted: Bets, limit: Limit = None, json: Json = False, csv: Csv = False) -> None:
    from countroom.bets import views
    from countroom.bets.listing import COLUMNS, list_bets
    from countroom.reports.paging import rows_of

    with open_report(context) as session, session.snapshot():
        rows = rows_of(list_bets(session, wanted), limit)
        if wanted.unchecked:
            rows = (row | {"reason": row["unchecked"][wanted.unchecked]} for row in rows)
        stream((row | row["checks"] for row in rows) if csv else rows, views.bets, json, csv, COLUMNS)


@report_command(app, Changes)
def changes(context: typer.Context, wanted: Changes, json: Json = False, csv: Csv = False) -> None:
    from countroom.bets import views
    from countroom.bets.changes import COLUMNS, blind_spots, list_changes
    from countroom.reports.paging import rows_of

    with open_report(context) as session, session.snapshot():
        stream(rows_of(list_changes(session, wanted)), views.changes, json, csv, COLUMNS)
        for sentence in blind_spots(session, wanted):
            note(sentence)


@app.command()
def explain(context: typer.Context, tx: str, chain: Chain = None, json: Json = False, csv: Csv = False) -> None:
    """Show a bet's checks and arithmetic, from any of its transactions. Asks the node if that is not indexed."""
    from countroom.bets.explain import ROUND_COLUMNS, explain_from_node, explain_stored
    from countroom.bets.explain_view import explanation
    from verifier.evm.addresses import parse_hash

    tx_hash = parse_hash(tx)
    with open_session(context) as session:
        report = explain_stored(session, tx_hash)
    config = session.config if report else load_config(context)
    failures = []
    for plan in [config.plan(chain)] if chain else config.plans.values():
        try:
            report = report or explain_from_node(plan, tx_hash)
        except ServiceError as error:
            failures.append(error)
    if report is None:
        raise failures[0] if failures else NotFoundError(f"Transaction {tx} is not indexed, and no node has it.")
    rounds = [bet | each for bet in report["bets"] for each in bet["rounds"]]
    emit(report, explanation, json, csv, ROUND_COLUMNS, rounds)
