"""A chain's second cursor. It follows the head, as if the contracts began there, until the first has caught up.

Each cursor writes to the same tables, and keeps to its own blocks.
"""

from indexer.store.chain import ChainStore
from indexer.store.database import Connection, fetch_value
from indexer.store.sql import statements

SQL = statements(__file__)
HISTORY_WAITS = "The history has had its share of requests_per_day, and waits. `countroom sync` loads it at full speed."


def begin(store: ChainStore, first_block: int) -> None:
    """`store` is of no further use."""
    with store.transaction():
        store.connection.execute(SQL["begin"], {"id": store.state.id, "first": first_block})


def hold(connection: Connection, chain: int) -> None:
    """Stops the lead until the transaction ends."""
    connection.execute("SELECT FROM leads WHERE id = %s FOR UPDATE", [chain])


def join(connection: Connection, chain: int) -> None:
    """The first cursor takes the lead's place, and is left to derive the lead's blocks again."""
    for name in ("take_over_contracts", "take_over"):
        connection.execute(SQL[name], {"id": chain})


def note_waiting(connection: Connection, chain: int, max_lag_seconds: float) -> None:
    """While the history waits, the chain counts as advancing for as long as its lead is current."""
    connection.execute(SQL["note_waiting"], {"id": chain, "words": HISTORY_WAITS, "seconds": max_lag_seconds})


def first_unread(connection: Connection, chain: int, address: bytes) -> int:
    """The first block whose logs of this contract the first cursor has not stored."""
    block: int = fetch_value(connection, SQL["first_unread"], [chain, address])
    return block
