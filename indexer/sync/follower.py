"""Brings the database level with one chain. Backfilling and following the head are the same steps."""

import logging
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any, Self, TypeVar

import psycopg

from indexer.node.client import ChainMovedError, Node
from indexer.node.steps import StepReader
from indexer.store import chain
from indexer.store.chain import ChainStore, ConflictError
from indexer.store.database import Connection, Database, DatabaseDownError, describe
from indexer.sync import reviews, second_process
from indexer.sync.fork import find_fork
from indexer.sync.plan import Plan
from indexer.sync.pool_getters import require_getters
from indexer.sync.repair import repair_range
from indexer.sync.rereader import Rereader
from indexer.sync.writer import Progress, Writer
from verifier.errors import InputError
from verifier.evm.addresses import checksummed
from verifier.evm.logs import Header

T = TypeVar("T")
logger = logging.getLogger(__name__)

_SETBACKS = 14
"""In a row with no progress, before giving up. With the pauses between them, that is about 35 seconds."""
_MAX_PAUSE_SECONDS = 5.0
_CONFLICTS_BEFORE_LEAVING = 5
_MAY_PASS = ChainMovedError, ConflictError, DatabaseDownError
_POLLS_PER_REVIEW = 10
"""Finality, stuck bets and pool balances are looked at this much less often than the head."""
_SILENT_SECONDS = 60
"""Between the times that each open bet is asked about, in a game that can close one with no event."""


class RulesChangedError(InputError):
    """Another process has since derived this chain by another configuration."""


class Follower:
    def __init__(self, plan: Plan, database: Database, progress: Progress = lambda *_: None) -> None:
        self.plan = plan
        self._database, self._progress = database, progress
        self._node = Node(plan.name, plan.settings)
        self._reader = StepReader(self._node)
        self._connection: Connection | None = None
        self._writer: Writer | None = None
        self._is_registered = False
        self._review_at = self._ask_silent_at = 0.0
        self._commits = 0
        self._conflicts = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._forget(disconnect=True)
        self._node.__exit__()

    @property
    def connection(self) -> Connection:
        if self._connection is None or self._connection.closed:
            self._connection, self._writer = self._database.connect(), None
        return self._connection

    @property
    def writer(self) -> Writer:
        assert self._writer
        return self._writer

    @property
    def _rereader(self) -> Rereader:
        return Rereader(self.writer, self._reader, self._progress, self._committed)

    def converge(self, to_block: int | None = None, *, is_polling: bool = False) -> None:
        """Indexes up to the head. When polling, the slower reviews are done only now and then."""
        goals: list[int] = []

        def work() -> None:
            head = self._node.head()
            if to_block is not None and to_block > head.number:
                raise InputError(f"--to-block is {to_block}, but the head of {self.plan.name} is block {head.number}.")
            if not is_polling and (first_block := self.plan.first_block) > head.number + 1:
                raise InputError(f"start_block is {first_block}, but the head of {self.plan.name} is {head.number}.")
            limits = head.number, to_block, self.plan.settings.end_block
            goals.append(min(block for block in limits if block is not None))
            if not self._is_done_by_another(goals[0]):
                self._converge(head, goals[-1], is_polling)

        self._persist(work)

    def repair(self, first_block: int, last_block: int) -> dict[str, Any]:
        def work() -> dict[str, Any]:
            if not self._resume(self._node.head()):
                raise ChainMovedError(f"The node of chains.{self.plan.name} is behind the database. Let it catch up.")
            return repair_range(self._rereader, first_block, last_block)

        return self._persist(work)

    def _persist(self, work: Callable[[], T]) -> T:
        """A conflict is another writer's progress, and is waited out for as long as that goes on."""
        setbacks = self._conflicts = 0
        while True:
            commits = self._commits
            try:
                return work()
            except (ChainMovedError, ConflictError, DatabaseDownError, psycopg.Error) as cause:
                error = describe(cause) if isinstance(cause, psycopg.Error) else cause
                # Whatever the database's complaint: after a failover the old connection may be to a replica.
                self._forget(disconnect=not isinstance(error, ChainMovedError | ConflictError))
                if self._commits > commits:
                    setbacks = self._conflicts = 0
                if isinstance(error, ConflictError):
                    self._conflicts += 1
                else:
                    setbacks += 1
                if setbacks > _SETBACKS or not isinstance(error, _MAY_PASS) or not self._is_registered:
                    raise error from None
                logger.info("starting the step again", extra={"chain": self.plan.name, "reason": str(error)})
                time.sleep(min(0.01 * 2 ** min(setbacks + self._conflicts, 10), _MAX_PAUSE_SECONDS))
            except BaseException:
                self._forget()
                raise

    def _is_done_by_another(self, goal: int) -> bool:
        """Beside a daemon on a fast chain, every write of ours may come too late."""
        if self._conflicts < _CONFLICTS_BEFORE_LEAVING:
            return False
        self._load()
        state = self.writer.store.state
        return state.indexed_block >= goal and not state.is_stale

    def _forget(self, *, disconnect: bool = False) -> None:
        if self._writer:
            self._writer.store.settle()
        self._writer = None
        if disconnect and self._connection:
            self._connection.close()

    def _converge(self, head: Header, last_block: int, is_polling: bool) -> None:
        if not self._resume(head, last_block):
            return
        store, settings, rereader = self.writer.store, self.plan.settings, self._rereader
        target = head if last_block == head.number else self._node.header(last_block)
        is_far = target.number - store.state.indexed_block > settings.finality_depth
        if is_polling and not is_far and time.monotonic() < self._review_at:
            self._advance(target, target, is_final=False)
            return

        first_block = self.plan.first_block
        final = target if target.number == settings.end_block else self._node.finalized(head, first_block)
        final = final or Header(first_block - 1, b"", 0)
        final = final if final.number < target.number else target
        if store.state.indexed_block < final.number:
            reviews.finalize(rereader, store.cursor)
            self._advance(final, target, is_final=True)
        self._advance(target, target, is_final=False)
        reviews.finalize(rereader, final)
        if not is_polling or time.monotonic() >= self._ask_silent_at:
            reviews.close_silent(rereader)
            self._ask_silent_at = time.monotonic() + _SILENT_SECONDS
        reviews.report_stuck(rereader)
        reviews.audit_pools(rereader)
        self._review_at = time.monotonic() + _POLLS_PER_REVIEW * settings.poll_seconds

    def _resume(self, head: Header, last_block: int = -1) -> bool:
        """Undoes any reorg, and finishes work left behind the cursor. False if the node has to catch up with us."""
        writer = self._writer
        self._load()
        store = self.writer.store
        store.connection.execute(chain.SQL["note_head"], {"id": store.state.id, "head": head.number})
        # The next step compares the cursor's hash anyway, and a mismatch brings us back here with a new writer.
        is_left_to_step = writer is self._writer and last_block > store.state.indexed_block + 1
        if store.state.indexed_hash not in (None, head.hash, head.parent_hash) and not is_left_to_step:
            self._undo_reorg(head)
        if head.number < store.state.indexed_block and store.state.indexed_hash:
            return False
        if store.state.is_stale:
            self._rereader.backfill()
        self._rereader.derive_again()
        return True

    def _load(self) -> None:
        connection, plan = self.connection, self.plan
        if not self._is_registered:
            known = chain.stored_addresses(connection, plan.name)
            for address in plan.starts.keys() - known:
                if self._node.lacks_contract(address):
                    raise InputError(
                        f"There is no contract at {checksummed(address)} on {plan.name}. Check its address and chain."
                    )
                require_getters(plan.followed[address], self._node)
            chain.register(connection, plan.name, plan.settings, plan.followed.values(), plan.rules_hash)
            self._is_registered = True
        state = chain.read_state(connection, plan.name)
        if state is None or state.rules_hash != plan.rules_hash:
            raise RulesChangedError(f"Another process has changed the rules of {plan.name}. Start this one again.")
        if self._writer is None or self._writer.store.state != state:
            self._writer = Writer(plan, ChainStore(connection, state), self._node)

    def _undo_reorg(self, head: Header) -> None:
        if fork := find_fork(self.writer.store, self._node, head, self.plan.first_block):
            logger.warning("undoing a reorg", extra={"chain": self.plan.name, "after_block": fork[1]})
            self.writer.undo(*fork)
            self._committed("following", 0, 0)

    def _committed(self, activity: str, block: int, last_block: int) -> None:
        self._commits += 1
        self._progress(activity, block, last_block)

    def _advance(self, last: Header, target: Header, *, is_final: bool) -> None:
        store, rereader, starts = self.writer.store, self._rereader, self.plan.starts
        cursor = store.cursor
        if cursor.number >= last.number:
            return
        if is_final and second_process.is_worth_it(self._node, last.number - cursor.number):
            steps = second_process.steps(
                self._node,
                store.state.id,
                self.writer.deriver.layouts(),
                starts,
                cursor,
                last,
                lambda: self.writer.source.evidence.take_orders(),
            )
        else:
            steps = self._reader.steps(starts, cursor.number + 1, last.number, last, is_final=is_final, also=cursor)
        with closing(steps):
            for step in steps:
                self.writer.source.evidence.take_in(step.evidence)
                batch, end = rereader.derive(step, last), step.end
                finality = {"final_block": end.number, "final_hash": end.hash, "final_time": end.time}
                self.writer.append(
                    step.logs,
                    batch,
                    end,
                    partial(self._committed, "indexing", end.number, target.number),
                    is_backfilling=end.number < target.number,
                    **(finality if is_final else {}),
                )
        _ = store.connection
