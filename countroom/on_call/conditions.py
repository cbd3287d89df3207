"""Opens an incident for each overdue duty, and resolves it when the duty is done again."""

import logging
import time
from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from countroom.config import Config
from countroom.on_call.health import FOLLOWING, Problem, age_seconds, is_far_behind, lag_limit, lowest_limit, problems
from countroom.on_call.standstill import Standstill
from countroom.reports.session import Chain, Session
from indexer.settings import ChainSettings
from indexer.store import duties, incidents
from indexer.store.database import DISK_FULL, Connection, DiskFullError, require_room
from indexer.store.segments import HISTORY_WAITS
from verifier.books.faults import SEVERITIES

logger = logging.getLogger(__name__)

_BEHIND = ("stalled", "lagging", "backfilling")
_KINDS = [*_BEHIND, "finality", "unverifiable", "blind", "undelivered"]
_MAX_GAP_SECONDS = 2


class _Subject(NamedTuple):
    """Identifies what one incident is about.

    A chain that stalls, crawls and then catches up is behind all along, so it has one incident.
    """

    chain: int | None
    contract: bytes | None
    receiver: str | None
    topic: str


def _subject(chain: int | None, contract: bytes | None, receiver: str | None, kind: str) -> _Subject:
    return _Subject(chain, contract, receiver, FOLLOWING if kind in _BEHIND else kind)


class _Progress:
    """Tracks when a chain last came closer to the present, so that a backfill that is advancing pages nobody."""

    def __init__(self) -> None:
        self.at = 0.0
        self._active_at: datetime | None = None
        self._age = float("inf")

    def observe(self, chain: Chain, settings: ChainSettings, now: float) -> None:
        if chain.active_at != self._active_at:
            self._active_at, age = chain.active_at, age_seconds(chain)
            is_current = age <= lag_limit(settings) and not is_far_behind(chain, settings)
            if is_current or age < self._age or chain.is_stale or chain.excuse or chain.error == HISTORY_WAITS:
                self.at, self._age = now, age


class Conditions:
    def __init__(self, config: Config) -> None:
        self._settings = {name: plan.settings for name, plan in config.plans.items()}
        self._lowest_limit = lowest_limit(config)
        self._standstills = {name: Standstill(name, settings) for name, settings in self._settings.items()}
        self._progress: defaultdict[int, _Progress] = defaultdict(_Progress)
        self._since: dict[_Subject, float] = {}
        self._paged: dict[_Subject, set[str]] = {}
        """This holds the duties that each subject has paged for.

        An operator may resolve an incident whose cause remains, and it then opens again only for another duty.
        """
        self._started_at = self._now = 0.0
        """These count seconds spent watching, to which neither the system's clock nor a lost database adds."""
        self._reviewed_at = time.monotonic()

    def start_over(self) -> None:
        """Gives each duty its whole limit in which to recover, after a page for the database."""
        self._started_at = self._now

    def review(self, session: Session) -> bool:
        """Opens and resolves incidents, and returns whether every chain's critical faults would be seen."""
        connection = session.connection
        duties.wind_back(connection)
        for chain in self._own_chains(session):
            self._standstills[chain.name].review(connection, chain)
        with session.snapshot():
            chains, found = self._own_chains(session), _by_subject(problems(session))
            live = {_subject(*about): id_ for id_, *about in connection.execute(incidents.SQL["live_of"], [_KINDS])}
        self._now += min(time.monotonic() - self._reviewed_at, _MAX_GAP_SECONDS)
        self._reviewed_at = time.monotonic()
        for chain in chains:
            self._progress[chain.id].observe(chain, self._settings[chain.name], self._now)
            limit = lag_limit(self._settings[chain.name])
            if chain.error == DISK_FULL and min(chain.idle_seconds, self._now) > limit:
                raise DiskFullError(DISK_FULL)
        self._since = {subject: self._since.get(subject, self._now) for subject in found}

        for subject in live.keys() | self._paged.keys():
            # Nothing can be said of the finality of a chain that is behind, nor of another daemon's chain.
            is_unknown = subject.topic == "finality" and subject._replace(topic=FOLLOWING) in found
            if subject.chain in (None, *self._progress) and subject not in found and not is_unknown:
                if subject in live:
                    incidents.clear_condition(connection, live[subject])
                self._paged.pop(subject, None)

        due = {subject: causes for subject, causes in found.items() if self._is_due(subject, causes[0].chain)}
        for subject, causes in due.items():
            if subject.topic == FOLLOWING:
                self._page_for_following(connection, subject, due, live)
            elif _Subject(subject.chain, None, None, FOLLOWING) not in due:  # It then fails its other duties too.
                self._page_news(connection, subject, causes, live.get(subject))
        return not any(cause.chain and cause.severity == "critical" for causes in due.values() for cause in causes)

    def _page_for_following(
        self, connection: Connection, subject: _Subject, due: dict[_Subject, list[Problem]], live: dict[_Subject, int]
    ) -> None:
        """A chain that cannot be seen has one incident, whichever of its duties fell due first."""
        blind, causes, incident = subject._replace(topic="blind"), due[subject], live.get(subject)
        failing = due.get(blind, [])
        if not incident and blind in live and any(each.severity == "critical" for each in failing):
            self._paged.pop(blind, None)
            incident = live[blind]
            incidents.recast_condition(connection, incident, _kind_of(causes))
        self._page_news(connection, subject, causes + [each for each in failing if each.duty == duties.LEAD], incident)

    def _page_news(self, connection: Connection, subject: _Subject, causes: list[Problem], live: int | None) -> None:
        if news := {cause.duty for cause in causes} - self._paged.get(subject, set()):
            _page(connection, subject, causes, live)
            self._paged.setdefault(subject, set()).update(news)

    def _own_chains(self, session: Session) -> list[Chain]:
        return [chain for chain in session.all_chains() if chain.name in self._settings]

    def _is_due(self, subject: _Subject, chain: Chain | None) -> bool:
        """Says whether the problem has lasted long enough to page for.

        What is stored may be from before a restart, so only the time that this daemon has been watching counts.
        """
        watched = self._now - self._started_at
        if chain is None:
            return watched > self._lowest_limit
        settings = self._settings[chain.name]
        if subject.topic == FOLLOWING:
            is_overdue = min(watched, self._now - self._progress[chain.id].at) > lag_limit(settings)
            return is_overdue and (subject in self._paged or not self._standstills[chain.name].is_undecided)
        if subject.topic == "finality":  # After a backfill it looks frozen until the follower has asked.
            return min(watched, self._now - self._since[subject]) > lag_limit(settings)
        if subject.topic == "unverifiable":  # Bets that are still to be derived may end the run.
            return not chain.is_backfilling and chain.derive_from is None
        return watched > settings.max_lag_seconds


def _by_subject(found: list[Problem]) -> dict[_Subject, list[Problem]]:
    subjects: dict[_Subject, list[Problem]] = {}
    for each in found:
        if each.chain or each.receiver:
            subject = _subject(each.chain.id if each.chain else None, each.contract, each.receiver, each.kind)
            subjects.setdefault(subject, []).append(each)
    return subjects


def _kind_of(found: list[Problem]) -> str:
    return "lagging" if found[0].kind == "backfilling" else found[0].kind


def _page(connection: Connection, subject: _Subject, found: list[Problem], incident: int | None) -> None:
    detail = " ".join(filter(None, (text for each in found for text in (each.reason, each.error))))
    require_room(connection)  # A full disk fails every duty of every chain, and gets one page, as `database`.
    logger.error("blind", extra={"reason": detail})
    severity = max((each.severity for each in found), key=SEVERITIES.index)
    if incident:
        incidents.restate_condition(connection, incident, severity, len(found), detail)
    else:
        scope = subject.chain, subject.contract, _kind_of(found), severity, detail, subject.receiver
        incidents.open_condition(connection, *scope)
