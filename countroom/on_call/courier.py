"""Delivers to one receiver, at least once. Each has its own courier, so a dead one delays no other."""

import logging
import threading
import time
from collections import deque
from contextlib import suppress

import psycopg

from countroom.config import Config
from countroom.on_call import outbox
from countroom.on_call.messages import Message
from countroom.on_call.receivers import Receiver
from countroom.on_call.sending import DeliveryError
from countroom.reports.session import Session
from indexer.store import duties
from indexer.store.database import Connection, Database, Row, describe
from verifier.errors import CountroomError

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
"""The outbox is polled this often, for messages that no commit of our own followers announces."""
_RETRY_SECONDS = (1, 2, 4, 8, 15, 30)
_REFUSALS_BEFORE_OVERTAKING = 3
_MAX_DIRECT_MESSAGES = 100
_HELD_UP_SECONDS = 90
"""This is longer than a delivery takes, even after waiting for another daemon's."""


class Courier:
    def __init__(self, receiver: Receiver, config: Config, database: Database) -> None:
        self.receiver = receiver
        self.failures = 0
        """This counts the attempts in a row that the receiver has failed."""
        self.wake = threading.Event()
        self._config, self._database = config, database
        self._connection: Connection | None = None
        self._direct: deque[Message] = deque(maxlen=_MAX_DIRECT_MESSAGES)
        self._refusal: str | None = None
        self._outbox_error: str | None = None
        self._retry_at = 0.0
        self._turned_at = time.monotonic()
        self._last_sent: str | None = None
        """This is the last message's id.

        If its delivery could not be recorded, as on a full disk, only the record is tried again.
        """

    @property
    def outbox_error(self) -> str | None:
        """Says why the courier cannot read its messages, if it cannot. No message in the outbox could report that."""
        is_held_up = time.monotonic() - self._turned_at > _HELD_UP_SECONDS
        return f"The messages for {self.receiver.name} are held up by a lock." if is_held_up else self._outbox_error

    def send_directly(self, message: Message) -> None:
        """Queues a message in memory, for use when the database, and so the outbox, is lost."""
        self._direct.append(message)

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            self.wake.clear()
            has_sent, self._turned_at = False, time.monotonic()
            try:
                has_sent = self._send_from_outbox(self._connect())
                self._outbox_error = None
            except Exception as error:
                self._lose_outbox(error)
            if not has_sent:
                (stop if self._outbox_error else self.wake).wait(_POLL_SECONDS)

    def run_direct(self, stop: threading.Event) -> None:
        """Sends the messages that are queued in memory. It has its own thread, since a hung database holds up `run`."""
        while not stop.wait(_POLL_SECONDS):
            with suppress(DeliveryError):
                while self._direct and time.monotonic() >= self._retry_at:
                    self._send(self._direct[0])
                    self._direct.popleft()

    def _connect(self) -> Connection:
        if self._connection is None or self._connection.closed:
            self._connection = self._database.connect()
            outbox.enrol(self._connection, self.receiver)
        return self._connection

    def _send_from_outbox(self, connection: Connection) -> bool:
        has_sent = False
        if time.monotonic() >= self._retry_at:
            session, rows = Session(connection, self._config), outbox.waiting(connection, self.receiver)
            try:
                has_sent = bool(rows) and outbox.deliver(session, self.receiver, rows[0], self._send_once)
            except DeliveryError as error:
                if self.failures >= _REFUSALS_BEFORE_OVERTAKING and not error.wait_seconds:
                    self._let_overtake(session, [row for row in rows[1:] if row["severity"] == "critical"])
            else:
                if not self._direct:  # If we failed to send it, another daemon has since.
                    self.failures, self._refusal = 0, None
        duties.note(connection, None, self.receiver.id, self._refusal)
        return has_sent

    def _let_overtake(self, session: Session, rows: list[Row]) -> None:
        """Sends later messages ahead of one that keeps being refused, since the receiver may refuse only that one.

        Each call begins with a different one of them.
        """
        first = self.failures % len(rows) if rows else 0
        with suppress(DeliveryError):
            for row in rows[first:] + rows[:first]:
                self._turned_at = time.monotonic()
                outbox.deliver(session, self.receiver, row, self.receiver.send)
                logger.info(
                    "alert delivered early", extra={"receiver": self.receiver.name, "incident": row["incident"]}
                )

    def _lose_outbox(self, error: Exception) -> None:
        cause = describe(error)
        is_expected = isinstance(cause, CountroomError)
        reason = str(cause) if is_expected else f"An alert could not be prepared ({type(cause).__name__})."
        if reason != self._outbox_error:
            details = {"receiver": self.receiver.name, "reason": reason}
            logger.error("outbox not read", extra=details, exc_info=None if is_expected else error)
        self._outbox_error = reason
        if self._connection:
            with suppress(psycopg.Error):
                duties.note(self._connection, None, self.receiver.id, reason)
            self._connection.close()  # After a failover it may be to a replica.

    def _send_once(self, message: Message) -> None:
        if message.id != self._last_sent:
            self._send(message)
            self._last_sent = message.id

    def _send(self, message: Message) -> None:
        details = {"receiver": self.receiver.name, "type": message.body["type"], "incident": message.body["data"]["id"]}
        started = time.monotonic()
        try:
            self.receiver.send(message)
        except DeliveryError as error:
            logger.error("alert not delivered", extra=details | {"reason": str(error)})
            self.failures, self._refusal = self.failures + 1, f"{error}."
            pause = _RETRY_SECONDS[min(self.failures, len(_RETRY_SECONDS)) - 1]
            self._retry_at = time.monotonic() + max(pause, error.wait_seconds)
            raise
        self.failures, self._refusal = 0, None
        logger.info("alert delivered", extra=details | {"seconds": round(time.monotonic() - started, 3)})
