"""Finds a transaction in the database, and says what it did besides its bets."""

from countroom.reports.session import Chain, Session
from countroom.reports.shapes import Json
from indexer.store.database import Connection, fetch, fetch_steered
from indexer.store.sql import statements
from verifier.evm.addresses import to_hex
from verifier.evm.logs import Log

SQL = statements(__file__)


def prepare_lookups(connection: Connection) -> None:
    """Does now what vacuum would do soon. Until then, searches and lists read all that a backfill has written."""
    connection.execute("ANALYZE bets")
    connection.execute("SELECT brin_summarize_new_values('logs_by_transaction')")


def blocks_of(session: Session, tx_hash: bytes) -> dict[int, int]:
    """Returns the transaction's block number on each chain where a followed contract logged anything in it."""
    # The planner takes a BRIN index to be of use only on a column whose values rise with the rows.
    return dict(fetch_steered(session.connection, "seqscan", SQL["blocks"], [tx_hash]))


def unused_draws(session: Session, chain: Chain, tx_hash: bytes) -> list[tuple[int, bytes, int]]:
    """Finds the bets that a delivery of randomness was for, when no game logged anything in its transaction.

    Each row has the block and the transaction of a placement, and the block of the delivery.
    """
    return session.connection.execute(SQL["unused_draws"], [chain.id, tx_hash]).fetchall()


def pool_moves(session: Session, chain: Chain, logs: list[Log]) -> list[Json]:
    """Returns the deposits, withdrawals and transfers of shares among one transaction's logs."""
    scope = {"chain": chain.id, "block": logs[0].block_number, "log_indexes": [log.log_index for log in logs]}
    return [
        {
            "pool": to_hex(row["pool"]),
            "holder": to_hex(row["holder"]),
            "line": row["line"],
            "amount": str(row["value"]),
            **session.currency(chain.id, row["currency"]),
        }
        for row in fetch(session.connection, SQL["moves"], scope)
    ]
