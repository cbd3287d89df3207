"""Brings a database to the newest format, in one transaction."""

from importlib.resources import files

import psycopg
import sqlalchemy
from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from verifier.errors import InputError

OLDEST_POSTGRES = 14
_LOCK = int.from_bytes(b"countrm")


def migrate(conninfo: str, revision: str = "head") -> None:
    engine = sqlalchemy.create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(conninfo, prepare_threshold=None),
        poolclass=sqlalchemy.NullPool,
    )
    config = Config()
    config.set_main_option("script_location", str(files("indexer.migrations")).replace("%", "%%"))
    role = None
    try:
        with engine.begin() as connection:
            major = int(connection.exec_driver_sql("SHOW server_version_num").scalar_one()) // 10_000
            if major < OLDEST_POSTGRES:
                raise InputError(f"database_url names Postgres {major}. countroom needs {OLDEST_POSTGRES} or later.")
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_LOCK})")
            role = connection.exec_driver_sql("SELECT quote_ident(current_user)").scalar()
            config.attributes["connection"] = connection
            command.upgrade(config, revision)
    except CommandError:
        raise InputError("A newer release of countroom wrote this database. Upgrade countroom to open it.") from None
    except sqlalchemy.exc.DBAPIError as error:
        if isinstance(error.orig, psycopg.errors.DuplicateTable):
            raise InputError(
                f"database_url names a database that is in other use ({error.orig}). Give it its own."
            ) from None
        if isinstance(error.orig, psycopg.errors.InsufficientPrivilege | psycopg.errors.InvalidSchemaName):
            raise InputError(
                f"The role {role} in database_url cannot create or alter countroom's tables: "
                f"{error.orig.diag.message_primary}. It must own them, and have CREATE on their schema. As the "
                f"database's owner, run: GRANT USAGE, CREATE ON SCHEMA public TO {role};"
            ) from None
        raise error.orig or error from None
