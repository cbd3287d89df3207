"""The calls that were made to each chain's nodes in the last day."""

from collections.abc import Mapping

from indexer.store.chain import ChainState
from indexer.store.database import Connection, fetch_value
from indexer.store.sql import statements

SQL = statements(__file__)


def add(connection: Connection, state: ChainState, calls: Mapping[str, int]) -> None:
    """Each cursor counts apart, so that neither waits for the other's transaction."""
    if calls:
        purpose = "following" if state.lead_block is None else "lead" if state.is_lead else "history"
        scope = {"chain": state.id, "purpose": purpose, "methods": list(calls), "counts": list(calls.values())}
        connection.execute(SQL["add"], scope)


def of_history(connection: Connection, chain: int) -> int:
    calls: int = fetch_value(connection, SQL["of_history"], [chain])
    return calls


def last_day(connection: Connection, chain: int) -> dict[str, int]:
    """By method, the most called first."""
    return dict(connection.execute(SQL["last_day"], [chain]).fetchall())
