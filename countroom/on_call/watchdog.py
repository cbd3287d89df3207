"""Has the duties reviewed, notices when the database is lost, and sends the heartbeat while faults would be paged."""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent import futures
from functools import partial
from uuid import uuid4

import psycopg

from countroom.config import Config
from countroom.on_call import outbox
from countroom.on_call.conditions import Conditions
from countroom.on_call.courier import Courier
from countroom.on_call.health import lowest_limit
from countroom.on_call.messages import Message, bare_incident, envelope
from countroom.on_call.sending import Attempts, DeliveryError, request
from countroom.reports.session import Session
from indexer.store.database import DISK_FULL, Connection, Database, describe, require_room
from indexer.threads import in_background
from verifier.errors import CountroomError, ServiceError

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_CALM_SECONDS = 30
"""A database that keeps crashing and coming back has one outage, which ends when it has been well for so long."""
_PRUNE_SECONDS = 3_600


class Watchdog:
    def __init__(self, config: Config, database: Database, couriers: Sequence[Courier]) -> None:
        self._config, self._database, self._couriers = config, database, couriers
        self._connection: Connection | None = None
        self._conditions = Conditions(config)
        self._limit = lowest_limit(config)
        self._failing_since: float | None = None
        self._failed_at = 0.0
        self._outage_id: str | None = None
        self._beat_at = self._prune_at = 0.0
        self._beats = Attempts()

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            look, started = in_background(self._look), time.monotonic()
            while futures.wait([look], _TICK_SECONDS).not_done:  # A database that hangs is as lost as one that refuses.
                if stop.is_set():
                    return
                if time.monotonic() - started > self._limit:
                    self._on_database_failure("It does not answer.", since=started)
            try:
                can_see = look.result()
            except (psycopg.Error, CountroomError) as error:
                if self._connection:
                    self._connection.close()
                self._on_database_failure(str(describe(error)), since=started)
            else:
                self._on_database_success()
                if can_see and self._can_page():
                    self._beat()
            stop.wait(_TICK_SECONDS)

    def _look(self) -> bool:
        """Reviews the duties and tends the outbox. Returns whether every chain's critical faults would be seen."""
        if self._connection is None or self._connection.closed:
            self._connection = self._database.connect()
        if self._outage_id:
            require_room(self._connection)
        for courier in self._couriers:
            if error := courier.outbox_error:
                raise ServiceError(error)
        can_see = self._conditions.review(Session(self._connection, self._config))
        outbox.queue_updates(self._connection)
        if time.monotonic() >= self._prune_at:
            self._prune_at = time.monotonic() + _PRUNE_SECONDS
            outbox.prune(self._connection)
        return can_see

    def _on_database_failure(self, reason: str, since: float) -> None:
        """A restart of Postgres or its pooler is over within the limit, and pages nobody. A full disk stays full."""
        self._failed_at, self._failing_since = time.monotonic(), self._failing_since or since
        if not self._outage_id and (self._failed_at - self._failing_since > self._limit or DISK_FULL in reason):
            self._outage_id = str(uuid4())
            self._send_alert(logging.ERROR, "opened", f"countroom has lost its database, so faults go unseen. {reason}")
        if self._outage_id:
            self._conditions.start_over()

    def _on_database_success(self) -> None:
        self._failing_since = None
        if self._outage_id and time.monotonic() - self._failed_at > min(_CALM_SECONDS, self._limit):
            self._send_alert(logging.INFO, "resolved", "The database is back. Indexing goes on from where it stopped.")
            self._outage_id = None

    def _send_alert(self, level: int, event: str, summary: str) -> None:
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
            in_background(self._ping, config.heartbeat_url)

    def _ping(self, url: str) -> None:
        try:
            self._beats.make(partial(request, "GET", url))
        except DeliveryError as error:
            logger.warning("heartbeat not delivered", extra={"reason": str(error)})
