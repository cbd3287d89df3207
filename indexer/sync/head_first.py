"""Starts a chain's lead, keeps the history to its share of the calls meanwhile, and joins the two when they meet."""

import time
from collections.abc import Callable

from indexer.node.client import Node
from indexer.store import lead, usage
from indexer.store.chain import ChainState, read_state
from indexer.store.database import Connection
from indexer.sync import skip
from indexer.sync.pace import HISTORY_SHARE
from indexer.sync.plan import Plan
from indexer.sync.writer import Writer

_AFTER_SECONDS = 2
"""A daemon that has been catching up for this long starts a lead."""
_LOOK_BACK_BLOCKS = 100


class NoLeadError(Exception):
    """The first cursor has caught up, so the lead's follower has nothing more to do."""


class HistoryWaitsError(Exception):
    """A daemon's first cursor has used its share of the day's calls."""


class LeadChangedError(Exception):
    """A lead has begun or ended, so the step must start again."""


class HeadFirst:
    def __init__(self, plan: Plan, node: Node) -> None:
        self.on_lead: list[Callable[[], None]] = []
        """Called whenever the chain is found to have a lead, which needs a follower of its own."""
        self.behind_since: float | None = None
        """Set only while a daemon is on its way to the head."""
        self._plan, self._node = plan, node

    def note(self, state: ChainState) -> None:
        for notify in self.on_lead if state.lead_block is not None else ():
            notify()

    def require_allowance(self, connection: Connection) -> None:
        """For the first cursor. Raises HistoryWaitsError."""
        settings = self._plan.settings
        state = read_state(connection, self._plan.name) if settings.requests_per_day else None
        if not state or state.lead_block is None:
            return
        if usage.of_history(connection, state.id) >= HISTORY_SHARE * (settings.requests_per_day or 0):
            self.note(state)
            lead.note_waiting(connection, state.id, settings.max_lag_seconds)
            raise HistoryWaitsError

    def between_steps(self, writer: Writer, head_block: int) -> None:
        """Of a backfill."""
        if self.behind_since is not None and not writer.store.state.is_lead:
            if self._plan.settings.requests_per_day:
                self.require_allowance(writer.store.connection)
            if time.monotonic() > self.behind_since + _AFTER_SECONDS:
                self.begin(writer, head_block)

    def begin(self, writer: Writer, head_block: int, *, is_pruned: bool = False) -> None:
        """Unless there is a lead already, or the first cursor is as near the head as it would be."""
        store = writer.store
        if self.behind_since is None or store.state.lead_block is not None:
            return
        after_gaps = (last + 1 for _, last in writer.gaps)
        first_block = max(head_block - _LOOK_BACK_BLOCKS, store.cursor.number + 1, *after_gaps)
        if is_pruned:
            first_block = skip.oldest_served(self._node, self._plan, range(first_block, head_block))
        if store.state.is_stale or first_block > store.cursor.number + 1:
            lead.begin(store, first_block)
            raise LeadChangedError

    def join(self, writer: Writer) -> None:
        """If the first cursor has reached the lead."""
        store = writer.store
        if store.cursor.number == store.state.own_blocks[1]:
            with store.transaction():
                lead.hold(store.connection, store.state.id)
                # From now on only the lead's hash is compared.
                self._node.confirm([store.cursor] if store.cursor.hash else [])
                lead.join(store.connection, store.state.id)
            self.behind_since = None
            raise LeadChangedError
