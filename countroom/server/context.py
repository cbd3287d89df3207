"""What every request handler is given."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import psycopg
from fastapi import Depends, Request
from psycopg_pool import ConnectionPool, PoolTimeout

from countroom.current_config import CurrentConfig
from countroom.odds.pricer import Pricer
from countroom.on_call.courier import Courier
from countroom.reports.session import Session, StaleError
from countroom.server.access import Access
from indexer.store.database import CONNECTION_OPTIONS, Connection, Database, prepare
from verifier.errors import CountroomError, NotFoundError, ServiceError

STATEMENT_TIMEOUT_SECONDS = 10
_CONNECTIONS = 6
_WAIT_SECONDS = 2
_STATUSES = {NotFoundError: 404, StaleError: 409, ServiceError: 503}


class Context:
    def __init__(self, current: CurrentConfig, database: Database, couriers: Sequence[Courier]) -> None:
        self.current, self.database, self.couriers = current, database, couriers
        self.access = Access(current.config)
        self.pricer = Pricer(current)
        self.pool: ConnectionPool[Connection] = ConnectionPool(
            database.conninfo,
            kwargs=CONNECTION_OPTIONS,
            configure=prepare,
            check=self._check,
            min_size=1,
            max_size=_CONNECTIONS,
            timeout=_WAIT_SECONDS,
            reconnect_timeout=_WAIT_SECONDS,
            open=False,
        )

    def _check(self, connection: Connection) -> None:
        """After a restart of Postgres every idle connection is dead, so replace them all at once."""
        try:
            ConnectionPool.check_connection(connection)
        except psycopg.Error:
            self.pool.drain()
            raise

    @contextmanager
    def session(self) -> Iterator[Session]:
        """A database failure becomes a ServiceError that names no host or user, since anyone may see it."""
        try:
            with self.pool.connection() as connection:
                self.current.keep_up(connection)
                yield Session(connection, self.current.config, STATEMENT_TIMEOUT_SECONDS)
        except psycopg.errors.QueryCanceled:
            raise ServiceError(f"The database took over {STATEMENT_TIMEOUT_SECONDS} s. Ask for less.") from None
        except (PoolTimeout, psycopg.OperationalError, psycopg.InterfaceError):
            raise ServiceError("The database cannot be reached, or is too busy.") from None
        except psycopg.errors.ReadOnlySqlTransaction:
            raise ServiceError("This server's database is a read-only replica.") from None


def status_of(error: CountroomError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)


async def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Ctx = Annotated[Context, Depends(_context)]
