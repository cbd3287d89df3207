"""Starts a chain's lead, so that new bets are checked while its history is read or derived, and paces the history."""

import time
from collections.abc import Callable

from indexer.node.client import Node
from indexer.store import chain, history, segments, usage
from indexer.store.database import Connection
from indexer.store.segments import Segment, SegmentStore
from indexer.sync import gaps
from indexer.sync.pace import HISTORY_SHARE
from indexer.sync.plan import Plan

_AFTER_SECONDS = 2
"""A daemon that has been catching up for this long starts a lead."""
_LOOK_BACK_BLOCKS = 100


class NoLeadError(Exception):
    """The history has caught up, so the lead's follower has nothing more to do."""


class HistoryWaitsError(Exception):
    """A daemon's history has used its share of the day's calls."""


class SegmentsChangedError(Exception):
    """A segment has begun or ended, so the step must start again."""


def begin(connection: Connection, name: str, first_block: int = 0) -> bool:
    """Starts a lead at this block, or just after the last block read if that is later. Returns whether it did."""
    with segments.turn(connection, name) as found:
        last = found[-1]
        if last.is_lead:
            return False
        first_block = max(first_block, last.indexed_block + 1)
        if first_block == last.first_block > 0:  # It waits after a gap, and can be the lead itself.
            is_ahead = last is not segments.history_of(found)[-1]
            SegmentStore(connection, last).update(is_lead=is_ahead)
            return is_ahead
        for segment in found:
            SegmentStore(connection, segment).update()
        segments.add(connection, last.chain, first_block, None, is_lead=True)
    return True


def is_long_to_derive(connection: Connection, segment: Segment, from_block: int) -> bool:
    return history.page_end(connection, segment.chain, from_block, segment.indexed_block) < segment.indexed_block


class HeadFirst:
    def __init__(self, plan: Plan, node: Node) -> None:
        self.on_lead: list[Callable[[], None]] = []
        """These are called whenever the chain is found to have a lead, which needs a follower of its own."""
        self.behind_since: float | None = None
        """This is set only while a daemon is on its way to the head."""
        self._plan, self._node = plan, node

    def note(self, segment: Segment) -> None:
        if segment.has_lead:
            for notify in self.on_lead:
                notify()

    def require_allowance(self, connection: Connection) -> None:
        """Raises HistoryWaitsError if the history, beside a lead, has used its share of the day's calls."""
        settings = self._plan.settings
        found = segments.history_of(segments.of_chain(connection, self._plan.name)) if settings.requests_per_day else []
        if not found or not found[-1].has_lead:
            return
        if usage.of_history(connection, found[-1].chain) >= HISTORY_SHARE * (settings.requests_per_day or 0):
            self.note(found[-1])
            segments.note_waiting(connection, found[-1], settings.max_lag_seconds)
            raise HistoryWaitsError

    def between_steps(self, store: SegmentStore, head_block: int) -> None:
        """Pauses a backfill if the day's calls are spent, and starts following the head after 2 s."""
        if self.behind_since is not None and not store.segment.is_lead:
            if self._plan.settings.requests_per_day:
                self.require_allowance(store.connection)
            if time.monotonic() > self.behind_since + _AFTER_SECONDS:
                self.begin(store, head_block)

    def before_deriving(self, store: SegmentStore, head_block: int) -> None:
        """Starts a lead before a long deriving, if a daemon is there to follow it.

        Deriving again is one transaction, so the lead cannot begin later.
        """
        segment = store.segment
        if segment.outdated_from is None or segment.is_lead or segment.has_lead:
            return
        is_followed = self.behind_since is not None or chain.has_daemon(store.connection, segment.chain)
        is_long = is_followed and is_long_to_derive(store.connection, segment, segment.outdated_from)
        if is_long and begin(store.connection, self._plan.name, head_block - _LOOK_BACK_BLOCKS):
            raise SegmentsChangedError

    def begin(self, store: SegmentStore, head_block: int, *, is_pruned: bool = False) -> None:
        """Starts a lead, unless there is one already, or the history is as near the head as the lead would be."""
        segment = store.segment
        if self.behind_since is None or segment.is_lead or segment.has_lead:
            return
        first_block = max(head_block - _LOOK_BACK_BLOCKS, segment.indexed_block + 1)
        if is_pruned:
            first_block = gaps.oldest_served(self._node, self._plan, range(first_block, head_block))
        is_behind = first_block > segment.indexed_block + 1 or segment.unread(self._plan.starts)
        if is_behind and begin(store.connection, self._plan.name, first_block):
            raise SegmentsChangedError
