"""Turns blindness into incidents, and sends the heartbeat while there is none."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from uuid import uuid4

import psycopg

from countroom.alerts.courier import Courier, queue_updates
from countroom.alerts.receivers import DeliveryError, Message, bare_incident, envelope, request
from countroom.config import Config
from countroom.reports.health import Problem, age_seconds, problems
from countroom.reports.session import Chain, Session
from indexer.errors import CountroomError
from indexer.store import incidents
from indexer.store.database import Connection, Database
from indexer.threads import in_background

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.5
_DATABASE_GRACE_SECONDS = 8
"""A restart of Postgres is shorter, and pages nobody."""
_SEVERITIES = {"stalled": "critical", "lagging": "critical", "finality": "warning", "unverifiable": "warning"}
_BEHIND = ("stalled", "lagging")
"""One incident at a time covers both."""
_LIVE = "SELECT id, chain, contract, kind FROM incidents WHERE state IN ('open', 'acknowledged') AND kind = ANY(%s)"


class _Progress:
    """When a chain last came closer to the present. A backfill that is advancing does, and so pages nobody."""

    def __init__(self) -> None:
        self.at = time.monotonic()
        self._advanced_at: datetime | None = None
        self._age = float("inf")

    def observe(self, chain: Chain, max_lag_seconds: float) -> None:
        if chain.advanced_at != self._advanced_at:
            age, is_first = age_seconds(chain), self._advanced_at is None
            if is_first or age <= max_lag_seconds or age < self._age or chain.is_stale:
                self.at, self._age = time.monotonic(), age
            self._advanced_at = chain.advanced_at


class Watchdog:
    def __init__(self, config: Config, database: Database, couriers: Sequence[Courier]) -> None:
        self._config, self._database, self._couriers = config, database, couriers
        self._connection: Connection | None = None
        self._progress: dict[str, _Progress] = {}
        self._raised: set[tuple[int, bytes | None, str]] = set()
        self._seen_database_at = time.monotonic()
        self._outage: str | None = None
        self._beat_at = 0.0

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            looking = in_background(self._look)  # A database that hangs is as lost as one that refuses.
            while not stop.is_set():
                with suppress(TimeoutError):
                    looking.exception(_TICK_SECONDS)
                self._mind_database(is_there=looking.done() and not looking.exception())
                if looking.done():
                    break
            if looking.done() and not looking.exception() and looking.result():
                self._beat()
            stop.wait(_TICK_SECONDS)

    def _look(self) -> bool:
        """Returns whether all is well enough to page nobody."""
        try:
            if self._connection is None or self._connection.closed:
                self._connection = self._database.connect()
            return self._review(Session(self._connection, self._config))
        except (psycopg.Error, CountroomError):
            if self._connection:
                self._connection.close()
            raise

    def _review(self, session: Session) -> bool:
        connection, plans = session.connection, session.config.plans
        chains = [chain for chain in session.all_chains() if chain.name in plans]
        for chain in chains:
            self._progress.setdefault(chain.name, _Progress()).observe(
                chain, plans[chain.name].settings.max_lag_seconds
            )
        found = [problem for problem in problems(session) if problem.chain]
        live = {(row[1], row[2], row[3]): row[0] for row in connection.execute(_LIVE, [list(_SEVERITIES)])}
        ailing = {_key(problem) for problem in found}
        ailing |= {(chain, None, kind) for chain, _, held in set(ailing) for kind in _BEHIND if held in _BEHIND}
        self._raised &= ailing

        due = [problem for problem in found if self._should_page(problem)]
        for problem in due:
            chain_id, contract, kind = key = _key(problem)
            is_known = any((chain_id, None, other) in live for other in _BEHIND) if kind in _BEHIND else key in live
            # An operator may resolve an incident whose cause remains. It opens again only after it has cleared.
            if not is_known and key not in self._raised:
                detail = " ".join(filter(None, [problem.reason, problem.chain.error if problem.chain else None]))
                logger.error("blind", extra={"reason": detail})
                with connection.transaction():
                    incidents.raise_condition(connection, chain_id, contract, kind, _SEVERITIES[kind], detail)
            self._raised.add(key)
        ours = {chain.id for chain in chains}
        for key, incident in live.items():
            if key[0] in ours and key not in ailing:
                with connection.transaction():
                    incidents.clear_condition(connection, incident)
        if queue_updates(connection) or due:
            for courier in self._couriers:
                courier.wake.set()
        return not any(_key(problem)[2] in _BEHIND for problem in due)

    def _should_page(self, problem: Problem) -> bool:
        assert problem.chain
        if _key(problem)[2] not in _BEHIND:
            return not problem.chain.is_backfilling
        limit = self._config.plans[problem.chain.name].settings.max_lag_seconds
        return time.monotonic() - self._progress[problem.chain.name].at > limit

    def _mind_database(self, *, is_there: bool) -> None:
        grace = min(_DATABASE_GRACE_SECONDS, *(plan.settings.max_lag_seconds for plan in self._config.plans.values()))
        if is_there:
            if self._outage:
                self._tell("resolved", "The database is back. Indexing goes on from where it stopped.")
                self._progress.clear()
            self._seen_database_at, self._outage = time.monotonic(), None
        elif not self._outage and time.monotonic() - self._seen_database_at > grace:
            self._outage = str(uuid4())
            self._tell("opened", "countroom has lost its database. Nothing is being verified.")

    def _tell(self, event: str, summary: str) -> None:
        logger.error(summary)
        message = Message(
            f"countroom-{self._outage}-{event}",
            "countroom-database",
            envelope(event, bare_incident("database", "critical", summary)),
        )
        for courier in self._couriers:
            courier.send_directly(message)

    def _beat(self) -> None:
        config = self._config
        if config.heartbeat_url and time.monotonic() >= self._beat_at:
            self._beat_at = time.monotonic() + config.heartbeat_seconds
            in_background(_ping, config.heartbeat_url)


def _key(problem: Problem) -> tuple[int, bytes | None, str]:
    assert problem.chain
    return problem.chain.id, problem.contract, "lagging" if problem.kind == "backfilling" else problem.kind


def _ping(url: str) -> None:
    try:
        if (status := request("GET", url)) >= 300:
            raise DeliveryError(f"HTTP {status}")
    except DeliveryError as error:
        logger.warning("heartbeat not delivered", extra={"reason": str(error)})
