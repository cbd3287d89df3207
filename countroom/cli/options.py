"""What several commands share: options, the configuration and the database."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from countroom.cli.output import note

if TYPE_CHECKING:
    from countroom.config import Config
    from countroom.reports.session import Session
    from indexer.store.database import Database

Json = Annotated[bool, typer.Option("--json", help="Print JSON, with amounts in base units.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV, with amounts in base units.")]
Chain = Annotated[str | None, typer.Option(metavar="NAME", help="Only this chain.")]
Start = Annotated[str | None, typer.Option("--from", metavar="DATE", help="First day, or an ISO time. UTC.")]
End = Annotated[str | None, typer.Option("--to", metavar="DATE", help="Last day, or the ISO time to stop before.")]
FromBlock = Annotated[int | None, typer.Option(metavar="N", help="First block.")]
ToBlock = Annotated[int | None, typer.Option(metavar="N", help="Last block.")]
Unfinalized = Annotated[bool, typer.Option("--include-unfinalized", help="Also cover blocks that are not yet final.")]
Partial = Annotated[bool, typer.Option("--partial", help="Accept a period that ends beyond the data.")]


def config_path(context: typer.Context) -> Path:
    path: Path = context.obj or Path("countroom.toml")
    return path


def load_config(context: typer.Context) -> "Config":
    from countroom.config import Config

    return Config(config_path(context))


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
def open_session(context: typer.Context) -> Iterator["Session"]:
    from countroom.reports.session import Session

    config = load_config(context)
    with open_database(config) as database, database.connect() as connection:
        yield Session(connection, config)


@contextmanager
def open_report(context: typer.Context) -> Iterator["Session"]:
    """For a report that has no place of its own to say which blocks it lacks. They are named after it."""
    from countroom.reports.status import coverage
    from countroom.reports.wording import coverage_notes

    with open_session(context) as session:
        yield session
        for chain in session.all_chains():
            for line in coverage_notes(coverage(session, chain)):
                note(f"{chain.name}: {line}")
