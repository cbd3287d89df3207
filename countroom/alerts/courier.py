"""Delivers the outbox to one receiver, in order, at least once. Each has its own, so a dead one delays no other."""

import logging
import threading
import time
from collections import deque

import msgspec
import psycopg

from countroom.alerts.receivers import DeliveryError, Message, Receiver, envelope
from countroom.config import Config
from countroom.reports.incidents import incident
from countroom.reports.session import Session
from indexer.errors import CountroomError
from indexer.store.database import Connection, Database, Row, fetch, fetch_value
from indexer.store.sql import statements

SQL = statements(__file__)
logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
"""For messages that another process queued. Our own wake the courier."""
_RETRY_SECONDS = (1, 2, 4, 8, 15, 30)


class Courier:
    def __init__(self, receiver: Receiver, config: Config, database: Database) -> None:
        self.receiver = receiver
        self.failures = 0
        """In a row."""
        self.wake = threading.Event()
        self._config, self._database = config, database
        self._connection: Connection | None = None
        self._direct: deque[Message] = deque(maxlen=100)
        self._is_enrolled = False

    def send_directly(self, message: Message) -> None:
        """For when the outbox is what was lost."""
        self._direct.append(message)
        self.wake.set()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.wake.clear()
            try:
                is_busy = self._send_direct() or self._send_next()
            except DeliveryError as error:
                logger.error("alert not delivered", extra={"receiver": self.receiver.name, "reason": str(error)})
                stop.wait(_RETRY_SECONDS[min(self.failures, len(_RETRY_SECONDS) - 1)])
                self.failures += 1
                continue
            except (psycopg.Error, CountroomError):
                is_busy = False  # The watchdog reports the database.
                if self._connection:
                    self._connection.close()
            if not is_busy:
                self.wake.wait(_POLL_SECONDS)

    def _send_direct(self) -> bool:
        if not self._direct:
            return False
        self._send(self._direct[0])
        self._direct.popleft()
        return True

    def _send_next(self) -> bool:
        if self._connection is None or self._connection.closed:
            self._connection = self._database.connect()
        connection = self._connection
        scope: dict[str, object] = {"receiver": self.receiver.id, "severities": self.receiver.severities}
        if not self._is_enrolled:
            connection.execute(SQL["enrol"], scope)
            self._is_enrolled = True
        rows = fetch(connection, SQL["next"], scope)
        message = _written(Session(connection, self._config), rows[0]) if rows else None
        if message is None:
            return False
        with connection.transaction():
            # While one daemon sends, the other finds the lock taken, and afterwards finds the delivery.
            scope["message"] = rows[0]["id"]
            if not fetch_value(connection, SQL["lock"], scope) or fetch_value(connection, SQL["is_done"], scope):
                return False
            connection.execute(SQL["done"], scope | {"outcome": self._send(message)})
        return True

    def _send(self, message: Message) -> str:
        details = {"receiver": self.receiver.name, "type": message.body["type"], "incident": message.body["data"]["id"]}
        started, outcome = time.monotonic(), "delivered"
        try:
            self.receiver.send(message)
        except DeliveryError as error:
            if not error.is_final:
                raise
            outcome = f"refused: {error}"
        self.failures = 0
        level = logging.INFO if outcome == "delivered" else logging.ERROR
        logger.log(level, f"alert {outcome}", extra=details | {"seconds": round(time.monotonic() - started, 3)})
        return outcome


def _written(session: Session, row: Row) -> Message | None:
    """A message is put into words when it is first sent, so that it counts all the findings up to then."""
    connection, body = session.connection, row["body"]
    if body is None:
        with connection.transaction():
            connection.execute("SELECT FROM incidents WHERE id = %s FOR NO KEY UPDATE", [row["incident"]])
            described = incident(session, row["incident"])
            words = msgspec.json.encode(envelope(row["type"], described, row["note"])).decode()
            body = fetch_value(connection, SQL["write"], {"id": row["id"], "body": words, "count": described["count"]})
    key = f"countroom-{row['dedup_key']}"
    return Message(f"{key}-{row['id']}", key, msgspec.json.decode(body)) if body else None


def queue_updates(connection: Connection) -> bool:
    """For open incidents that have grown or shrunk, at ever longer intervals."""
    return bool(connection.execute(SQL["queue_updates"]).rowcount)
