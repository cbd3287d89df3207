"""Opens an incident for a problem of health that lasts, and resolves it when the problem has gone."""

import logging
import time
from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from countroom.reports.health import Problem, age_seconds, problems
from countroom.reports.session import Chain, Session
from indexer.store import incidents

logger = logging.getLogger(__name__)

_SEVERITIES = {"stalled": "critical", "lagging": "critical", "finality": "warning", "unverifiable": "warning"}
_BEHIND = "behind"
_LIVE = "SELECT id, chain, contract, kind FROM incidents WHERE state IN ('open', 'acknowledged') AND kind = ANY(%s)"
_MAX_GAP_SECONDS = 2


class _Subject(NamedTuple):
    """A chain that stalls, crawls and then catches up is behind all along, and has one incident."""

    chain: int
    contract: bytes | None
    topic: str


def _subject(chain: int, contract: bytes | None, kind: str) -> _Subject:
    return _Subject(chain, contract, _BEHIND if kind in ("stalled", "lagging", "backfilling") else kind)


class _Progress:
    """When a chain last came closer to the present. A backfill that is advancing does, and so pages nobody."""

    def __init__(self) -> None:
        self.at = 0.0
        self._advanced_at: datetime | None = None
        self._age = float("inf")

    def observe(self, chain: Chain, max_lag_seconds: float, now: float) -> None:
        if chain.advanced_at != self._advanced_at:
            self._advanced_at, age = chain.advanced_at, age_seconds(chain)
            if age <= max_lag_seconds or age < self._age or chain.is_stale:
                self.at, self._age = now, age


class Conditions:
    def __init__(self) -> None:
        self._progress: defaultdict[int, _Progress] = defaultdict(_Progress)
        self._since: dict[_Subject, float] = {}
        self._paged: set[_Subject] = set()
        """An operator may resolve an incident whose cause remains. It opens again only after it has cleared."""
        self._now = 0.0
        """Seconds spent watching. While the database is lost no chain can advance, and that has its own alert."""
        self._reviewed_at = time.monotonic()

    def review(self, session: Session) -> bool:
        """Returns whether no chain has been behind for long enough to page."""
        connection, plans = session.connection, session.config.plans
        with session.snapshot():
            chains = {chain.id: chain for chain in session.all_chains() if chain.name in plans}
            found = {_subject(p.chain.id, p.contract, p.kind): p for p in problems(session) if p.chain}
            live = {_subject(*subject): id_ for id_, *subject in connection.execute(_LIVE, [list(_SEVERITIES)])}
        self._now += min(time.monotonic() - self._reviewed_at, _MAX_GAP_SECONDS)
        self._reviewed_at = time.monotonic()
        limits = {chain.id: plans[chain.name].settings.max_lag_seconds for chain in chains.values()}
        for chain in chains.values():
            self._progress[chain.id].observe(chain, limits[chain.id], self._now)
        self._since = {subject: self._since.get(subject, self._now) for subject in found}

        def has_cleared(subject: _Subject) -> bool:
            """Nothing can be said of the finality of a chain that is behind."""
            is_unknown = subject.topic == "finality" and _Subject(subject.chain, None, _BEHIND) in found
            return subject.chain in chains and subject not in found and not is_unknown

        due = {subject for subject in found if self._is_due(subject, chains[subject.chain], limits[subject.chain])}
        for subject in due - self._paged - live.keys():
            _open(session, chains[subject.chain], found[subject])
        for subject in filter(has_cleared, live):
            incidents.clear_condition(connection, live[subject])
        self._paged = {subject for subject in self._paged | due | live.keys() if not has_cleared(subject)}
        return not any(subject.topic == _BEHIND for subject in due)

    def _is_due(self, subject: _Subject, chain: Chain, max_lag_seconds: float) -> bool:
        if subject.topic == _BEHIND:
            return self._now - self._progress[chain.id].at > max_lag_seconds
        if subject.topic == "finality":  # After downtime it looks frozen until the follower has asked.
            return self._now - self._since[subject] > max_lag_seconds
        return not chain.is_backfilling


def _open(session: Session, chain: Chain, problem: Problem) -> None:
    kind = "lagging" if problem.kind == "backfilling" else problem.kind
    detail = f"{problem.reason} {chain.error}" if chain.error else problem.reason
    logger.error("blind", extra={"reason": detail})
    incidents.open_condition(session.connection, chain.id, problem.contract, kind, _SEVERITIES[kind], detail)
