"""Brings the database level with one chain. Backfilling and following the head are the same steps."""

import logging
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self

import psycopg

from indexer import audit
from indexer.addresses import checksummed
from indexer.errors import InputError, ServiceError
from indexer.logs import Header, Log
from indexer.node import apart
from indexer.node.client import ChainMovedError, Node
from indexer.node.ranges import Starts
from indexer.node.steps import Step, StepReader
from indexer.plan import Plan
from indexer.records import Batch, Placement
from indexer.store import chain, history
from indexer.store.chain import ChainStore, ConflictError
from indexer.store.database import Connection, Database, DatabaseDownError, describe
from indexer.writer import Progress, Writer
from verifier.verdict import Fault

logger = logging.getLogger(__name__)

_SETBACKS = 14
"""In a row with no progress, before giving up. With the pauses between them, that is about half a minute."""
_POLLS_PER_REVIEW = 10
"""Finality, stuck bets and pool balances are looked at this much less often than the head."""
_STUCK_LOOK_AHEAD_BLOCKS = 20_000
_NEAR_BLOCKS = 2_000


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
        self._review_at = 0.0
        self._commits = 0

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

    def converge(self, to_block: int | None = None, *, is_polling: bool = False) -> None:
        """Indexes up to the head. When polling, the slower reviews are done only now and then."""
        self._persist(lambda: self._converge(to_block, is_polling))

    def repair(self, first_block: int, last_block: int) -> dict[str, Any]:
        """Fetches a range again, asks again what the node could not answer, and returns what that changed."""
        before: list[history.Census] = []

        def work() -> None:
            self._resume(self._node.head())
            store = self.writer.store
            if last_block > store.state.indexed_block:
                raise InputError(
                    f"{self.plan.name} is indexed only to block {store.state.indexed_block}. Lower --to-block."
                )
            scope = (
                store.state.id,
                first_block,
                last_block,
                before[0].last_block if before else store.state.indexed_block,
            )
            before.append(history.census(store.connection, *scope))
            self._read_again(self.plan.starts, first_block, last_block)
            history.forget_unanswered(store.connection, store.state.id, first_block, last_block)
            self.writer.derive_again(min(first_block, store.state.derive_from or first_block), self._progress)

        self._persist(work)
        after = history.census(self.connection, self.writer.chain, first_block, last_block, before[0].last_block)
        return after.changes_since(before[0])

    def _persist(self, work: Callable[[], None]) -> None:
        setbacks = 0
        while True:
            commits = self._commits
            try:
                return work()
            except (ChainMovedError, ConflictError, DatabaseDownError, psycopg.Error) as cause:
                error = describe(cause) if isinstance(cause, psycopg.Error) else cause
                self._forget(disconnect=isinstance(error, DatabaseDownError))
                setbacks = 1 if self._commits > commits else setbacks + 1
                if setbacks > _SETBACKS or type(error) is ServiceError or not self._is_registered:
                    raise error from None
                logger.info("starting the step again", extra={"chain": self.plan.name, "reason": str(error)})
                time.sleep(min(0.01 * 2**setbacks, 5))
            except BaseException:
                self._forget()
                raise

    def _forget(self, *, disconnect: bool = False) -> None:
        if self._writer:
            self._writer.store.settle()
        self._writer = None
        if disconnect and self._connection:
            self._connection.close()

    def _converge(self, to_block: int | None, is_polling: bool) -> None:
        head = self._node.head()
        if to_block is not None and to_block > head.number:
            raise InputError(f"--to-block is {to_block}, but the head of {self.plan.name} is block {head.number}.")
        if not self._resume(head):
            return
        store, end_block = self.writer.store, self.plan.settings.end_block
        last_block = min(block for block in (head.number, to_block, end_block) if block is not None)
        target = head if last_block == head.number else self._node.header(last_block)
        is_far = target.number - store.state.indexed_block > self.plan.settings.finality_depth
        if is_polling and not is_far and time.monotonic() < self._review_at:
            self._advance(target, target, is_final=False)
            return

        final = target if target.number == end_block else self._node.finalized(head)
        final = final if final.number < target.number else target
        if store.state.indexed_block < final.number:
            self._finalize(self._cursor())
            self._advance(final, target, is_final=True)
        self._advance(target, target, is_final=False)
        self._finalize(final)
        self._report_stuck()
        self._audit_pools()
        self._review_at = time.monotonic() + _POLLS_PER_REVIEW * self.plan.settings.poll_seconds

    def _resume(self, head: Header) -> bool:
        """Undoes any reorg, and finishes work left behind the cursor. False if the node has to catch up with us."""
        self._load()
        store = self.writer.store
        self.connection.execute(chain.SQL["note_head"], {"id": store.state.id, "head": head.number})
        if store.state.indexed_hash not in (None, head.hash, head.parent_hash):
            self._undo_reorg(head)
        if head.number < store.state.indexed_block and store.state.indexed_hash:
            return False
        if store.state.is_stale:
            for address, first_block in store.backfills().items():
                self._read_again(
                    {address: self.plan.starts[address]}, first_block, store.state.indexed_block, is_backfill=True
                )
        self._derive_again()
        return True

    def _load(self) -> None:
        connection, plan = self.connection, self.plan
        if not self._is_registered:
            known = chain.stored_addresses(connection, plan.name)
            for address in plan.starts.keys() - known:
                if self._node.code(address, None) == b"":
                    raise InputError(
                        f"There is no contract at {checksummed(address)} on {plan.name}. Check its address and chain."
                    )
            chain.register(connection, plan.name, plan.settings, plan.contracts, plan.rules_hash)
            self._is_registered = True
        state = chain.read_state(connection, plan.name)
        if state is None or state.rules_hash != plan.rules_hash:
            raise RulesChangedError(f"Another process has changed the rules of {plan.name}. Start this one again.")
        if self._writer is None or self._writer.store.state != state:
            self._writer = Writer(plan, ChainStore(connection, state), self._node)

    def _cursor(self) -> Header:
        state = self.writer.store.state
        return Header(state.indexed_block, state.indexed_hash or b"", state.indexed_time or 0)

    def _undo_reorg(self, head: Header) -> None:
        """Finds the last block whose stored hash the node still has. A head that merely went down deletes nothing."""
        store = self.writer.store
        top = min(head.number, store.state.indexed_block)
        headers = {head.number: head}

        def known(at_most: int) -> tuple[int, bytes] | None:
            return history.known_block(store.connection, store.state.id, at_most)

        def is_replaced(at_most: int) -> bool:
            block = known(at_most)
            if block and block[0] not in headers:
                headers[block[0]] = self._node.header(block[0])
            return block is not None and headers[block[0]].hash != block[1]

        if not is_replaced(top):
            return
        depth = 16
        while depth < top and is_replaced(top - depth):
            depth *= 16
        suspects = range(max(top - depth, 0), top)
        first_replaced = suspects.start + bisect_left(suspects, True, key=is_replaced)
        fork = known(first_replaced - 1)
        fork_block = fork[0] if fork else min(min(self.plan.starts.values()), first_replaced) - 1
        logger.warning("undoing a reorg", extra={"chain": self.plan.name, "after_block": fork_block})
        self.writer.undo(self._node.header(fork_block) if fork else None, fork_block)
        self._committed()

    def _committed(self, activity: str = "following", block: int = 0, last_block: int = 0) -> None:
        self._commits += 1
        self._progress(activity, block, last_block)

    def _advance(self, last: Header, target: Header, *, is_final: bool) -> None:
        store = self.writer.store
        first, starts = store.state.indexed_block + 1, self.plan.starts
        if is_final and last.number - first >= apart.WORTH_IT_FROM_BLOCKS:
            steps = apart.steps_apart(self._node, starts, first, last)
        else:
            steps = self._reader.steps(starts, first, last.number, last, is_final=is_final)
        for step in steps:
            batch, end = self._derive(step, last), step.end
            finality = {"final_block": end.number, "final_hash": end.hash, "final_time": end.time} if is_final else {}
            self.writer.append(
                step.logs,
                batch,
                end,
                partial(self._committed, "indexing", end.number, target.number),
                is_backfilling=end.number < target.number,
                **finality,
            )
        _ = store.connection

    def _derive(self, step: Step, anchor: Header) -> Batch:
        """A settlement with no bet may mean that the node left a log out, so look again before believing it."""
        while True:
            writer = self.writer
            batch = writer.deriver.derive(step.logs, step.end)
            if not batch.missing_placements:
                return batch
            in_step = {log.position for log in step.logs}
            found = [
                log
                for first, last in _merged(batch.missing_placements)
                for again in self._reader.steps(self.plan.starts, first, last, anchor, is_final=True)
                for log in writer.unseen(again.logs)
                if log.position not in in_step
            ]
            if not found:
                return batch
            cursor = writer.store.state.indexed_block
            step.logs = sorted(
                step.logs + [log for log in found if log.block_number > cursor], key=lambda log: log.position
            )
            if earlier := [log for log in found if log.block_number <= cursor]:
                self._add(earlier)
                self._derive_again()
            else:
                writer.reload()

    def _add(self, logs: list[Log]) -> None:
        logger.warning("found logs that a node had left out", extra={"chain": self.plan.name, "logs": len(logs)})
        self.writer.add(logs)

    def _read_again(self, starts: Starts, first_block: int, last_block: int, *, is_backfill: bool = False) -> None:
        """A second reading only ever adds logs."""
        for step in self._reader.steps(starts, first_block, last_block, self._anchor(), is_final=True):
            logs = self.writer.unseen(step.logs)
            if is_backfill:
                self.writer.add(logs, (list(starts), step.end.number))
                self._committed("backfilling", step.end.number, last_block)
            elif logs:
                self._add(logs)

    def _anchor(self) -> Header:
        cursor = self._cursor()
        return cursor if cursor.hash or cursor.number < 0 else self._node.header(cursor.number)

    def _derive_again(self) -> bool:
        state = self.writer.store.state
        if state.derive_from is None and not state.is_stale:
            return False
        self.writer.derive_again(state.derive_from or 0, self._progress)
        self._committed()
        return True

    def _finalize(self, final: Header) -> None:
        """Blocks that were read near the head are read again before they count as final."""
        store = self.writer.store
        if store.state.final_block < final.number <= store.state.indexed_block:
            self._read_again(self.plan.starts, store.state.final_block + 1, final.number)
            self._derive_again()
            with store.transaction(final_block=final.number, final_hash=final.hash or None, final_time=final.time):
                pass

    def _report_stuck(self) -> None:
        store, limit = self.writer.store, self.plan.settings.stuck_after_seconds
        cursor, reported = self._cursor(), history.stuck_positions(store.connection, store.state.id)

        def overdue() -> list[Placement]:
            bets = self.writer.deriver.book.open_bets()
            return [
                bet for bet in bets if bet.log.block_time + limit <= cursor.time and bet.log.position not in reported
            ]

        blocks = [bet.log.block_number for bet in overdue()]
        for first, last in _merged((block, block + _STUCK_LOOK_AHEAD_BLOCKS) for block in blocks):
            self._read_again(self.plan.starts, first, min(last, cursor.number))
        self._derive_again()
        book, template = self.writer.deriver.book, f"has not settled a bet of {{}} within {limit:,} s"
        if bets := overdue():
            self.writer.report(
                [
                    book.finding(b.contract, b.log, Fault("stuck", template, (b.staked,)), b.player, b.currency)
                    for b in bets
                ]
            )
            self._committed()

    def _audit_pools(self) -> None:
        for vault in audit.vaults(self.writer.deriver):
            check = audit.Audit(vault, self.writer.store, self._node)
            if not check.run():
                continue
            for first, last in _merged(
                (max(d.earlier_block + 1, d.block.number - _NEAR_BLOCKS), d.block.number) for d in check.drops
            ):
                self._read_again(self.plan.starts, first, last)
            if self._derive_again():
                return self._audit_pools()
            cursor = self._anchor()
            if self._node.header(cursor.number).hash != cursor.hash:
                raise ChainMovedError(f"The blocks of {self.plan.name} keep changing.")
            self.writer.report(check.findings(), check.write)
            self._committed()
        return None


def _merged(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Joins ranges of blocks that lie near one another."""
    merged: list[tuple[int, int]] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + _NEAR_BLOCKS:
            merged[-1] = merged[-1][0], max(merged[-1][1], last)
        else:
            merged.append((max(first, 0), last))
    return merged
