"""Notices when the database is lost, has the chains reviewed, and sends the heartbeat while faults would be paged."""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent import futures
from uuid import uuid4

import psycopg

from countroom.alerts import outbox
from countroom.alerts.conditions import Conditions
from countroom.alerts.courier import Courier
from countroom.alerts.messages import Message, bare_incident, envelope
from countroom.alerts.receivers import DeliveryError, request
from countroom.config import Config
from countroom.reports.session import Session
from indexer.store.database import Connection, Database
from indexer.threads import in_background
from verifier.errors import CountroomError

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_DATABASE_GRACE_SECONDS = 8
"""A restart of Postgres is shorter, and pages nobody."""
_PRUNE_SECONDS = 3_600


class Watchdog:
    def __init__(self, config: Config, database: Database, couriers: Sequence[Courier]) -> None:
        self._config, self._database, self._couriers = config, database, couriers
        self._connection: Connection | None = None
        self._conditions = Conditions()
        lag_limits = [plan.settings.max_lag_seconds for plan in config.plans.values()]
        self._grace_seconds = min(_DATABASE_GRACE_SECONDS, *lag_limits)
        self._seen_database_at = time.monotonic()
        self._outage_id: str | None = None
        self._beat_at = self._prune_at = 0.0

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            look = in_background(self._look)  # A database that hangs is as lost as one that refuses.
            while futures.wait([look], _TICK_SECONDS).not_done:
                if stop.is_set():
                    return
                self._miss_database()
            try:
                is_current = look.result()
            except (psycopg.Error, CountroomError):
                if self._connection:
                    self._connection.close()
                self._miss_database()
            else:
                self._see_database()
                if is_current and self._can_page():
                    self._beat()
            stop.wait(_TICK_SECONDS)

    def _look(self) -> bool:
        """Returns whether every chain is current, or on its way."""
        if self._connection is None or self._connection.closed:
            self._connection = self._database.connect()
        is_current = self._conditions.review(Session(self._connection, self._config))
        outbox.queue_updates(self._connection)
        if time.monotonic() >= self._prune_at:
            self._prune_at = time.monotonic() + _PRUNE_SECONDS
            outbox.prune(self._connection)
        return is_current

    def _miss_database(self) -> None:
        if not self._outage_id and time.monotonic() - self._seen_database_at > self._grace_seconds:
            self._outage_id = str(uuid4())
            self._tell(logging.ERROR, "opened", "countroom has lost its database. Nothing is being verified.")

    def _see_database(self) -> None:
        if self._outage_id:
            self._tell(logging.INFO, "resolved", "The database is back. Indexing goes on from where it stopped.")
        self._seen_database_at, self._outage_id = time.monotonic(), None

    def _tell(self, level: int, event: str, summary: str) -> None:
        logger.log(level, summary)
        body = envelope(event, bare_incident("database", "critical", summary, is_ongoing=event == "opened"))
        for courier in self._couriers:
            courier.send_directly(Message(f"countroom-{self._outage_id}-{event}", "countroom-database", body))

    def _can_page(self) -> bool:
        """When every receiver is failing, a missed heartbeat is the only way left to say so."""
        return not self._couriers or not all(courier.failures for courier in self._couriers)

    def _beat(self) -> None:
        config = self._config
        if config.heartbeat_url and time.monotonic() >= self._beat_at:
            self._beat_at = time.monotonic() + config.heartbeat_seconds
            in_background(_ping, config.heartbeat_url)


def _ping(url: str) -> None:
    try:
        request("GET", url)
    except DeliveryError as error:
        logger.warning("heartbeat not delivered", extra={"reason": str(error)})
