"""Finds a transaction in the database, and says what it did besides its bets."""

from collections.abc import Iterator

import lz4.block

from countroom.reports.session import Chain, Session
from countroom.reports.shapes import Json
from indexer.node.questions import Answer
from indexer.node.searches import logs_in
from indexer.store.database import Connection, fetch, fetch_steered
from indexer.store.sql import statements
from verifier.evm.addresses import to_hex
from verifier.evm.evidence import Kind, Seen
from verifier.evm.logs import MAX_BLOCK, Log

SQL = statements(__file__)


def prepare_lookups(connection: Connection) -> None:
    """Does now what vacuum would do soon. Until then, searches and lists read all that a backfill has written."""
    connection.execute("ANALYZE bets")
    connection.execute("SELECT brin_summarize_new_values('logs_by_transaction')")


def blocks_of(session: Session, tx_hash: bytes) -> dict[int, int]:
    """By chain, if a followed contract logged anything in it."""
    # The planner takes a BRIN index to be of use only on a column whose values rise with the rows.
    return dict(fetch_steered(session.connection, "seqscan", SQL["blocks"], [tx_hash]))


def failed_draw(session: Session, chain: Chain, tx_hash: bytes) -> tuple[Seen, Seen] | None:
    """A coordinator's answer and its request. Where the callback failed, the game logged nothing in the transaction."""
    for answer in _others_logs(session, chain, tx_hash, MAX_BLOCK):
        if answer.tx_hash == tx_hash and (request_id := answer.topics[32:64]):
            for request in _others_logs(session, chain, request_id, answer.block_number):
                if (request.address, request.data[:32]) == (answer.address, request_id):
                    return answer, request
    return None


def _others_logs(session: Session, chain: Chain, wanted: bytes, last_block: int) -> Iterator[Seen]:
    """The stored logs of coordinators, from runs of blocks that hold these bytes, newest first."""
    scope = {"chain": chain.id, "last": last_block}
    for stored in session.connection.execute(SQL["draws"], scope, binary=True):
        if wanted in lz4.block.decompress(stored[-1]):
            yield from logs_in(Answer(Kind.SEARCH, b"", *stored))


def pool_moves(session: Session, chain: Chain, logs: list[Log]) -> list[Json]:
    """Deposits, withdrawals and transfers of shares."""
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
