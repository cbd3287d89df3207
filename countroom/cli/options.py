"""What several commands share: options, the configuration and the database."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from countroom.cli.output import keeping_results_apart, note
from countroom.reports.parameters import Parameter, ask, parameters_of

if TYPE_CHECKING:
    from countroom.config import Config
    from countroom.reports.session import Session
    from indexer.store.database import Database

Json = Annotated[bool, typer.Option("--json", help="Print JSON, with amounts in base units.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV, with amounts in base units.")]
Chain = Annotated[str | None, typer.Option(metavar="NAME", help="Only this chain.")]


def report_command(app: typer.Typer, question: type[Any]) -> Callable[[Callable[..., None]], None]:
    """Adds a command whose parameter `wanted` is this question. Its options and its help are the question's."""

    def add(command: Callable[..., None]) -> None:
        declared = list(parameters_of(question))

        def run(**given: Any) -> None:
            wanted = ask(question, {each.keyword: given.pop(each.keyword) for each in declared})
            command(wanted=wanted, **given)

        parameters: list[inspect.Parameter] = []
        for own in inspect.signature(command).parameters.values():
            parameters += map(_option, declared) if own.name == "wanted" else [own.replace(kind=own.KEYWORD_ONLY)]
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        app.command(command.__name__, help=question.__doc__)(run)

    return add


def _option(declared: Parameter) -> inspect.Parameter:
    least, most = declared.bounds or (None, None)
    # A block's bounds are checked with its period, in better words.
    bounds: dict[str, Any] = {} if declared.name.endswith("_block") else {"min": least, "max": most}
    option = typer.Option(declared.flag, help=declared.help, metavar=declared.metavar, **bounds)
    annotation = Annotated[declared.type, option]  # type: ignore[name-defined]
    return inspect.Parameter(
        declared.keyword, inspect.Parameter.KEYWORD_ONLY, default=declared.default, annotation=annotation
    )


def config_path(context: typer.Context) -> Path:
    """Returns the configuration's path, and guards the rest of the command against the rules that it may load.

    From then on, what a rule prints goes to standard error, and a rule that hangs is named.
    """
    from countroom.cli.slow_rules import naming_slow_rules

    if not context.meta.get("runs rules"):
        context.meta["runs rules"] = True
        context.with_resource(keeping_results_apart())
        context.with_resource(naming_slow_rules())
    path: Path = context.obj or Path("countroom.toml")
    return path


def load_config(context: typer.Context, *, needs_nodes: bool = True, needs_rules: bool = True) -> "Config":
    from countroom.config import Config

    return Config(config_path(context), needs_nodes=needs_nodes, needs_rules=needs_rules)


@contextmanager
def open_database(config: "Config") -> Iterator["Database"]:
    import psycopg

    from indexer.store.database import Database, describe

    try:
        with Database(config.database_url, config.data_dir) as database:
            yield database
    except psycopg.Error as error:
        raise describe(error) from None


@contextmanager
def open_session(context: typer.Context, *, needs_rules: bool = True) -> Iterator["Session"]:
    from countroom.reports.session import Session

    config = load_config(context, needs_nodes=False, needs_rules=needs_rules)
    with open_database(config) as database, database.connect() as connection:
        yield Session(connection, config)


@contextmanager
def open_report(context: typer.Context) -> Iterator["Session"]:
    """Opens a session for a report, and afterwards says on standard error which blocks the report lacks."""
    from countroom.bets.status import coverage
    from countroom.reports.wording import coverage_notes

    with open_session(context) as session:
        yield session
        for chain in session.all_chains():
            for line in coverage_notes(coverage(session, chain)):
                note(f"{chain.name}: {line}")
