"""Delivers to one receiver, in order, at least once. Each has its own courier, so a dead one delays no other."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable

import psycopg

from countroom.alerts import outbox
from countroom.alerts.messages import Message
from countroom.alerts.receivers import DeliveryError, Receiver
from countroom.config import Config
from countroom.reports.session import Session
from indexer.store.database import Connection, Database
from verifier.errors import CountroomError

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
"""For messages that no commit of our own followers announces."""
_RETRY_SECONDS = (1, 2, 4, 8, 15, 30)
_MAX_DIRECT_MESSAGES = 100


class Courier:
    def __init__(self, receiver: Receiver, config: Config, database: Database) -> None:
        self.receiver = receiver
        self.failures = 0
        """In a row."""
        self.wake = threading.Event()
        self._config, self._database = config, database
        self._connection: Connection | None = None
        self._direct: deque[Message] = deque(maxlen=_MAX_DIRECT_MESSAGES)

    def send_directly(self, message: Message) -> None:
        """For when the outbox is what was lost."""
        self._direct.append(message)

    def run(self, stop: threading.Event) -> None:
        self._keep_sending(self._send_from_outbox, self.wake, stop)

    def run_direct(self, stop: threading.Event) -> None:
        """In a thread of its own, since a database that hangs holds up `run`."""
        self._keep_sending(self._send_direct, threading.Event(), stop)

    def _keep_sending(self, send_next: Callable[[], bool], wake: threading.Event, stop: threading.Event) -> None:
        while not stop.is_set():
            wake.clear()
            try:
                if not send_next():
                    wake.wait(_POLL_SECONDS)
            except DeliveryError as error:
                logger.error("alert not delivered", extra={"receiver": self.receiver.name, "reason": str(error)})
                self.failures += 1
                stop.wait(_RETRY_SECONDS[min(self.failures, len(_RETRY_SECONDS)) - 1])

    def _send_direct(self) -> bool:
        if not self._direct:
            return False
        self._send(self._direct[0])
        self._direct.popleft()
        return True

    def _send_from_outbox(self) -> bool:
        try:
            if self._connection is None or self._connection.closed:
                self._connection = self._database.connect()
                outbox.enrol(self._connection, self.receiver)
            if outbox.deliver_next(Session(self._connection, self._config), self.receiver, self._send):
                return True
            if not self._direct:
                self.failures = 0  # Another daemon has taken over what we failed to send.
        except (psycopg.Error, CountroomError):  # The watchdog reports the database.
            if self._connection:
                self._connection.close()
        return False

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
