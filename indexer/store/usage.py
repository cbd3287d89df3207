"""The calls that were made to each chain's nodes in the last day."""

from collections.abc import Mapping

from indexer.store.database import Connection, fetch_value
from indexer.store.segments import Segment
from indexer.store.sql import statements

SQL = statements(__file__)


def add(connection: Connection, segment: Segment, calls: Mapping[str, int]) -> None:
    """Adds calls to the day's count. A lead has its own rows, so it never waits for the history's transaction."""
    if calls:
        purpose = "lead" if segment.is_lead else "history" if segment.has_lead else "following"
        scope = {"chain": segment.chain, "purpose": purpose, "methods": list(calls), "counts": list(calls.values())}
        connection.execute(SQL["add"], scope)


def add_cost_of_bets(connection: Connection, chain: int, calls: int, bets: int) -> None:
    """Records the calls and the bets of a step that had logs.

    Its calls are counted by method too, so these rows are left out of the day's total.
    """
    scope = {"chain": chain, "purpose": "bets", "methods": ["calls", "bets"], "counts": [calls, bets]}
    connection.execute(SQL["add"], scope)


def calls_per_bet(connection: Connection, chain: int) -> float | None:
    """Returns the calls for each bet, over the last two days on which there were logs, or None if no bet was closed."""
    ratio: float | None = fetch_value(connection, SQL["calls_per_bet"], [chain])
    return ratio


def of_history(connection: Connection, chain: int) -> int:
    calls: int = fetch_value(connection, SQL["of_history"], [chain])
    return calls


def last_day(connection: Connection, chain: int) -> dict[str, int]:
    """Returns the last day's calls by method, the most called first."""
    return dict(connection.execute(SQL["last_day"], [chain]).fetchall())
