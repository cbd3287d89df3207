"""What the daemon must keep doing, and how that last went.

To report a duty is to have it watched: one that has kept failing for `max_lag_seconds` fails /healthz and pages. That
takes two failures so far apart, with no success between them, so whoever reports a failure must also try again.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psycopg

from indexer.secrets import scrub
from indexer.store.database import Connection, Row, describe, fetch, fetch_value
from indexer.store.sql import statements
from verifier.evm.tokens import plain_text

SQL = statements(__file__)
RESTING, DERIVING = "resting", "deriving"
"""These excuse a cursor that stands still: the chain makes blocks on demand, or is being derived again."""
LEAD = "checking new bets"
"""This is the duty of the cursor that follows the head while the history loads."""
_MAX_ERROR_LENGTH = 500


@contextmanager
def attempt(connection: Connection, chain: int | None, name: str) -> Iterator[None]:
    """Records whether the block of code succeeds.

    Use it outside any transaction, whose rollback would take the record of a failure with it.
    """
    try:
        yield
    except Exception as error:
        with suppress(psycopg.Error):  # The database may be what failed, and its loss is noticed without a record.
            note(connection, chain, name, error)
        raise
    note(connection, chain, name, None)


def note(connection: Connection, chain: int | None, name: str, error: Exception | str | None) -> None:
    """Records a duty's failure or, with no error, its success. A repeated outcome is written only now and then."""
    cause = describe(error)
    words = None if cause is None else " ".join(scrub(str(cause) or type(cause).__name__).split())
    scope = {"chain": chain, "name": name, "error": words and plain_text(words, _MAX_ERROR_LENGTH)}
    connection.execute(SQL["note"], scope)


def failing(connection: Connection) -> list[Row]:
    """Returns the failing duties, each with the `seconds` from its first failure in a row to its last."""
    return fetch(connection, SQL["failing"])


def excuse(connection: Connection, chain: int, reason: str) -> None:
    """Records why the cursor stands still. Following then counts as done now, though no block was indexed."""
    connection.execute(SQL["excuse"], [chain, reason])


def is_being_written(connection: Connection, chain: int, seconds: float) -> bool:
    """Says whether the chain is held by a transaction that has lasted this long and is still at work.

    Deriving again is such a transaction.
    """
    return bool(fetch_value(connection, SQL["is_being_written"], {"chain": chain, "seconds": seconds}))


def wind_back(connection: Connection) -> None:
    """Corrects times that lie in the future after the clock is set back, or nothing would be overdue until then."""
    connection.execute(SQL["wind_back"])
