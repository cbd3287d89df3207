"""The messages that wait in the database, and which receiver is done with which."""

from collections.abc import Callable

import msgspec

from countroom.on_call.incidents import incident
from countroom.on_call.messages import Message, envelope
from countroom.on_call.receivers import Receiver
from countroom.reports.session import Session
from indexer.store.database import Connection, Row, fetch, fetch_value
from indexer.store.sql import statements
from verifier.books.faults import SEVERITIES

SQL = statements(__file__)


def enrol(connection: Connection, receiver: Receiver) -> None:
    connection.execute(SQL["enrol"], {"receiver": receiver.id})


def waiting(connection: Connection, receiver: Receiver) -> list[Row]:
    """Returns each incident's next message, oldest first."""
    severities = list(SEVERITIES[SEVERITIES.index(receiver.min_severity) :])
    rows = fetch(connection, SQL["waiting"], {"receiver": receiver.id, "severities": severities})
    return sorted(rows, key=lambda row: row["id"])


def deliver(session: Session, receiver: Receiver, row: Row, send: Callable[[Message], None]) -> bool:
    """Sends one message and records its delivery.

    Returns False if it has just been withdrawn. If `send` raises, the message stays waiting.
    """
    connection = session.connection
    body = row["body"] or _put_into_words(session, row)
    if not body:
        return False
    key, scope = f"countroom-{row['dedup_key']}", {"receiver": receiver.id, "message": row["id"]}
    with connection.transaction():
        # While one daemon sends, the other waits, and afterwards finds the delivery.
        connection.execute(SQL["lock"], scope)
        if fetch_value(connection, SQL["is_waiting"], scope):
            send(Message(f"{key}-{row['id']}", key, msgspec.json.decode(body)))
            connection.execute(SQL["done"], scope)
    return True


def _put_into_words(session: Session, row: Row) -> str | None:
    """Writes and stores the message's body.

    Returns None if the message has just been withdrawn. This is left until the first attempt, so that the body counts
    all the findings up to then.
    """
    connection = session.connection
    with connection.transaction():
        connection.execute("SELECT FROM incidents WHERE id = %s FOR NO KEY UPDATE", [row["incident"]])
        described = incident(session, row["incident"])
        words = msgspec.json.encode(envelope(row["type"], described, row["note"])).decode()
        body: str | None = fetch_value(
            connection, SQL["write"], {"id": row["id"], "body": words, "count": described["count"]}
        )
    return body


def queue_updates(connection: Connection) -> None:
    """Queues an update for each open incident that has grown or shrunk, at ever longer intervals."""
    connection.execute(SQL["queue_updates"])


def prune(connection: Connection) -> None:
    connection.execute(SQL["prune"])
