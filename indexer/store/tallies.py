"""The fairness tallies that checkpoints no longer hold, so that memory does not grow with the number of players."""

from collections.abc import Collection

from indexer.store.database import Connection, fetch_steered
from indexer.store.segments import Segment
from indexer.store.sql import statements

SQL = statements(__file__)


def _scope(segment: Segment, **more: object) -> dict[str, object]:
    """Returns a query's parameters. The history's tallies are carried across gaps, and a lead begins with none."""
    first_block = segment.first_block if segment.is_lead else 0
    return {"chain": segment.chain, "first": first_block, "last": segment.last_block, **more}


def of_players(connection: Connection, segment: Segment, players: Collection[bytes]) -> dict[bytes, bytes]:
    return dict(connection.execute(SQL["of_players"], _scope(segment, players=list(players)), binary=True).fetchall())


def luckiest(connection: Connection, segment: Segment, count: int, skipped: int = 0) -> dict[bytes, bytes]:
    """Returns the luckiest players' tallies.

    Call it inside a transaction. The planner is steered, since just after a backfill it has no statistics, and would
    sort every player.
    """
    return dict(fetch_steered(connection, "sort", SQL["luckiest"], _scope(segment, count=count, skipped=skipped)))
