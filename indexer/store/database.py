"""Connections to a database that is at this release's format."""

import re
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
import psycopg
from psycopg.adapt import Buffer, Loader, PyFormat
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.rows import TupleRow
from psycopg.types.json import set_json_dumps

from indexer.secrets import hide, scrub
from indexer.store.embedded import EmbeddedPostgres
from verifier.errors import InputError, ServiceError

E = TypeVar("E")

EMBEDDED = "embedded"
DISK_FULL = "The database's disk is full. Free some space on it."
REVISION = max(each.name[:4] for each in (files("indexer.migrations") / "versions").iterdir() if each.name[0] == "0")
"""This is the newest migration. Comparing with it spares most commands the import of Alembic."""

Connection = psycopg.Connection[TupleRow]
Row = dict[str, Any]

CONNECTION_OPTIONS: dict[str, Any] = {"autocommit": True, "prepare_threshold": None}
"""No state is kept in the session, so a transaction pooler may stand in front of Postgres."""
_DEFAULTS = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 5, "tcp_user_timeout": 30_000}
_MISCONFIGURED = ("does not exist", "authentication failed", "no password supplied", "pg_hba.conf", "invalid ")
_UNKNOWN_PARAMETER = r'invalid URI query parameter: ("[\w-]+")'


class DatabaseDownError(ServiceError):
    pass


class DiskFullError(DatabaseDownError):
    pass


class _IntegerLoader(Loader):
    """Every NUMERIC here is an integer, and Decimal arithmetic would round it to 28 digits."""

    def load(self, data: Buffer) -> int:
        return int(bytes(data))


def prepare(connection: Connection) -> None:
    connection.adapters.register_loader("numeric", _IntegerLoader)
    set_json_dumps(msgspec.json.encode, connection)
    # COPY picks dumpers by column type, and psycopg's pick for bytea is one written in Python.
    connection.adapters.register_dumper(None, connection.adapters.get_dumper(bytes, PyFormat.BINARY))


def describe(error: psycopg.Error | E) -> ServiceError | E:
    """Turns a database's error into a ServiceError that a user can read. Any other error is returned as it is."""
    if not isinstance(error, psycopg.Error):
        return error
    if isinstance(error, psycopg.errors.DiskFull) or "No space left on device" in str(error):
        return DiskFullError(DISK_FULL)
    message = (
        f"The database failed: {scrub(' '.join(str(error).split('Multiple connection')[0].split()))[:300].rstrip('.')}."
    )
    if isinstance(error, psycopg.OperationalError | psycopg.InterfaceError):
        return DatabaseDownError(f"{message} Check database_url.")
    if isinstance(error, psycopg.errors.InsufficientPrivilege):
        return ServiceError(f"{message} Grant that to the role in database_url, or name the role that owns the tables.")
    return ServiceError(message)


def fetch(connection: Connection, query: str, parameters: Any = None) -> list[Row]:
    return connection.cursor(row_factory=psycopg.rows.dict_row).execute(query, parameters).fetchall()


def fetch_value(connection: Connection, query: str, parameters: Any = None) -> Any:
    row = connection.execute(query, parameters).fetchone()
    return row[0] if row else None


def fetch_steered(connection: Connection, without: str, query: str, parameters: Any) -> list[Any]:
    """Runs one query with the planner told to avoid a kind of step, such as "sort". Call it inside a transaction."""
    connection.execute(f"SET LOCAL enable_{without} = off")
    rows = connection.execute(query, parameters).fetchall()
    connection.execute(f"SET LOCAL enable_{without} TO DEFAULT")
    return rows


def require_room(connection: Connection) -> None:
    """Small writes still fit into a full disk's existing files, so this makes Postgres spill 1 MB into a new one."""
    with suppress(psycopg.errors.ConfigurationLimitExceeded), connection.transaction():
        connection.execute("SET LOCAL work_mem = '64kB'; SELECT count(*) FROM generate_series(1, 75000)")


class Database:
    def __init__(self, url: str, data_dir: Path) -> None:
        self._embedded = EmbeddedPostgres(data_dir) if url == EMBEDDED else None
        self._is_current = False
        if not self._embedded:
            try:
                parts = conninfo_to_dict(url.replace("postgresql+psycopg://", "postgresql://"))
            except psycopg.ProgrammingError as error:
                parts = {}
                # Before an @, what looks like a parameter is part of a password.
                if "@" not in url.partition("?")[2] and (unknown := re.search(_UNKNOWN_PARAMETER, str(error))):
                    raise InputError(
                        f"database_url has the parameter {unknown[1]}, which Postgres's client does not know. Remove "
                        "it. countroom needs no setting to work through a pooler."
                    ) from None
            if not parts or "@" in str(parts.get("host")):
                raise InputError(
                    'database_url is neither "embedded" nor a URL such as postgresql://user:password@host/name. '
                    "In a password, write @ as %40, / as %2F and % as %25."
                )
            hide(str(parts.get("password", "")))
            self._conninfo = make_conninfo("", **(_DEFAULTS | parts))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._embedded:
            self._embedded.close()

    def conninfo(self) -> str:
        return self._embedded.url() if self._embedded else self._conninfo

    def connect(self) -> Connection:
        try:
            connection = psycopg.connect(self.conninfo(), application_name="countroom", **CONNECTION_OPTIONS)
        except psycopg.Error as error:
            if any(words in str(error) for words in _MISCONFIGURED) and not self._is_current:
                raise InputError(str(describe(error))) from None
            raise describe(error) from None
        prepare(connection)
        if not self._is_current:
            if _revision(connection) != REVISION:
                from indexer.store.migrate import migrate

                migrate(self.conninfo())
            self._is_current = True
        return connection


def _revision(connection: Connection) -> str | None:
    has_table = fetch_value(connection, "SELECT to_regclass('countroom_version')")
    return fetch_value(connection, "SELECT version_num FROM countroom_version") if has_table else None
