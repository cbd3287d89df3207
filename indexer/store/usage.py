"""The calls that were made to each chain's nodes in the last day."""

from collections.abc import Mapping

from indexer.store.database import Connection
from indexer.store.sql import statements

SQL = statements(__file__)


def add(connection: Connection, chain: int, calls: Mapping[str, int], *, is_lead: bool) -> None:
    if calls:
        scope = {"chain": chain, "is_lead": is_lead, "methods": list(calls), "counts": list(calls.values())}
        connection.execute(SQL["add"], scope)


def last_day(connection: Connection, chain: int) -> dict[str, int]:
    """By method, the most called first."""
    return dict(connection.execute(SQL["last_day"], [chain]).fetchall())
