"""The operator's commands."""

from typing import Annotated

import typer

from countroom.cli.options import Csv, Json, load_config, open_session, report_command
from countroom.cli.output import emit, table
from countroom.on_call.questions import Incidents
from verifier.errors import InputError

app = typer.Typer()
alerts = typer.Typer(help="Check the alert receivers.", no_args_is_help=True)
app.add_typer(alerts, name="alerts")

Id = Annotated[int, typer.Argument(metavar="ID", min=1, max=2**63 - 1)]
Note = Annotated[str | None, typer.Option(help="Kept with the incident, and sent to the receivers.")]


@report_command(app, Incidents)
def incidents(context: typer.Context, wanted: Incidents, json: Json = False, csv: Csv = False) -> None:
    from countroom.on_call import views
    from countroom.on_call.incidents import COLUMNS, incidents

    with open_session(context) as session:
        rows, _ = incidents(session, wanted.state)
    emit(rows, views.incidents, json, csv, COLUMNS)


@app.command()
def ack(context: typer.Context, incident_id: Id, note: Note = None, json: Json = False) -> None:
    """Acknowledge an incident: it keeps counting, and pages no more."""
    _change(context, incident_id, note, json, should_resolve=False)


@app.command()
def resolve(context: typer.Context, incident_id: Id, note: Note = None, json: Json = False) -> None:
    """Close an incident: a later fault opens a new one."""
    _change(context, incident_id, note, json, should_resolve=True)


def _change(context: typer.Context, incident_id: int, note: str | None, json: bool, *, should_resolve: bool) -> None:
    from countroom.on_call import views
    from countroom.on_call.incidents import incident
    from indexer.store import incidents

    # A rule that does not load must not keep anyone from answering a page.
    with open_session(context, needs_rules=False) as session:
        (incidents.resolve if should_resolve else incidents.acknowledge)(session.connection, incident_id, note)
        emit(incident(session, incident_id), lambda row: views.incidents([row]), json)


@alerts.command()
def test(context: typer.Context, json: Json = False) -> None:
    """Send a test message to every receiver, and say which took it."""
    from countroom.on_call.receivers import receivers, try_out
    from indexer.threads import in_background

    config = load_config(context, needs_nodes=False)
    if not config.alerts:
        raise InputError(f"{config.path} has no [[alerts]] table, so nobody would be paged.")
    trials = {receiver.name: in_background(try_out, receiver) for receiver in receivers(config)}
    errors = {name: trial.result() for name, trial in trials.items()}
    rows = [{"receiver": name, "delivered": error is None, "error": error} for name, error in errors.items()]
    lines = [[name, error or "delivered"] for name, error in errors.items()]
    emit(rows, lambda _: table(["Receiver", "Result"], lines), json)
    raise typer.Exit(3 if any(errors.values()) else 0)
