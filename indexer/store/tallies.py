"""The fairness tallies that checkpoints no longer hold, so that memory does not grow with the number of players."""

from collections.abc import Collection

from indexer.store.chain import ChainState
from indexer.store.database import Connection, fetch_steered
from indexer.store.sql import statements

SQL = statements(__file__)


def _scope(state: ChainState, **more: object) -> dict[str, object]:
    return {"chain": state.id, "first": state.own_blocks[0], "last": state.own_blocks[1], **more}


def of_players(connection: Connection, state: ChainState, players: Collection[bytes]) -> dict[bytes, bytes]:
    return dict(connection.execute(SQL["of_players"], _scope(state, players=list(players)), binary=True).fetchall())


def luckiest(connection: Connection, state: ChainState, count: int, skipped: int = 0) -> dict[bytes, bytes]:
    """Inside a transaction. Just after a backfill, the planner has no statistics, and would sort every player."""
    return dict(fetch_steered(connection, "sort", SQL["luckiest"], _scope(state, count=count, skipped=skipped)))
