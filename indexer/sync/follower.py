"""Brings the database level with one chain. Backfilling and following the head are the same steps."""

import logging
import time
from collections.abc import Callable, Generator
from contextlib import closing, suppress
from functools import partial
from typing import Any, NoReturn, Self, TypeVar

import psycopg
from msgspec import Struct

from indexer.node.client import ChainMovedError, Node
from indexer.node.failover import NodeError, NoHistoryError
from indexer.node.ranges import IsEnough, is_empty, reaches
from indexer.node.steps import Step, StepReader
from indexer.store import chain, history, rows, segments, spans
from indexer.store.database import Connection, Database, DatabaseDownError, describe
from indexer.store.segments import ConflictError, Segment, SegmentStore, finality_at
from indexer.store.spans import Span
from indexer.sync import gaps, read_ahead
from indexer.sync.checks.check import Round
from indexer.sync.checks.periodic import PeriodicChecks
from indexer.sync.fork import find_fork
from indexer.sync.lead import HeadFirst, NoLeadError, SegmentsChangedError
from indexer.sync.plan import Plan
from indexer.sync.registration import register
from indexer.sync.repair import repair_range
from indexer.sync.review import Reviewer, Suspicion
from indexer.sync.writer import Progress, Writer
from verifier.errors import InputError
from verifier.evm.logs import NO_HEADER, Header, Position, first_and_last

T = TypeVar("T")
logger = logging.getLogger(__name__)

_SETBACKS = 14
"""The follower gives up after this many setbacks with no progress. With their pauses, that is about 35 seconds."""
_MAX_PAUSE_SECONDS = 5.0
_CONFLICTS_BEFORE_LEAVING = 5
_MAY_PASS = ChainMovedError, ConflictError, DatabaseDownError
_ADVICE_SECONDS = 600


class RulesChangedError(InputError):
    """Another process has since derived this chain by another configuration."""


class Hint(Struct, frozen=True):
    """What the daemon has already learnt, when it asks for a step."""

    head: Header | None = None
    logs: frozenset[Position] = frozenset()
    """These are the logs that the socket or a poll has told of."""
    is_quiet: bool = False
    """This is true if the new blocks are said to have no logs."""
    is_still: bool = False
    """This is true if the head has not moved of late."""

    @property
    def is_enough(self) -> IsEnough | None:
        if self.logs:
            return reaches(max(self.logs))
        return is_empty if self.is_quiet else None


class Follower:
    def __init__(
        self, plan: Plan, database: Database, progress: Progress = lambda *_: None, *, is_lead: bool = False
    ) -> None:
        self.plan, self.node = plan, Node(plan.name, plan.settings)
        self.checks = PeriodicChecks(self.node, database, plan.schedule(is_listening=False).step_seconds)
        self.head_first = HeadFirst(plan, self.node)
        self.last_log_block = -1
        self._database, self._progress, self.is_lead = database, progress, is_lead
        self._reader = StepReader(self.node)
        self._connection: Connection | None = None
        self._writer: Writer | None = None
        self._former_writer: Writer | None = None
        self._is_registered = is_lead
        self._is_level = self._was_far = False
        self._peek_from = 0
        self._advice = -1, 0.0, ""
        """This caches the advice about dropped blocks: the cursor that it is for, when it expires, and its words."""
        self._commits = self._conflicts = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._forget(disconnect=True)
        self.node.__exit__()
        self.checks.close()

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
    def cursor(self) -> Header:
        return self._writer.segment.cursor if self._writer else NO_HEADER

    @property
    def has_lead(self) -> bool:
        return self._writer is not None and self._writer.segment.has_lead

    @property
    def _reviewer(self) -> Reviewer:
        return Reviewer(self.writer, self._reader, self._progress, self._committed)

    def _own_segment(self, found: list[Segment]) -> Segment | None:
        """Returns the lead if this follows it, and otherwise the first segment that has work left."""
        if self.is_lead:
            return segments.lead_of(found)
        starts = self.plan.starts
        return next((e for e in found if not e.is_closed or e.outdated_from is not None or e.unread(starts)), None)

    def is_level(self) -> bool:
        """Says whether the last step went as far as it could, and nobody else has written since."""
        segment = self._own_segment(segments.of_chain(self.connection, self.plan.name))
        return self._is_level and self._writer is not None and self._writer.segment == segment

    def take_was_far(self) -> bool:
        """Says whether the follower has had to catch up since this was last asked."""
        was_far, self._was_far = self._was_far, False
        return was_far

    def converge(self, to_block: int | None = None, *, is_polling: bool = False, hint: Hint | None = None) -> None:
        """Indexes up to the head.

        When polling, the periodic checks run only when due, and with a hint, in the background.
        """
        goals: list[int] = []
        heads = [hint.head] if hint and hint.head else []
        self._is_level = False

        def work() -> None:
            head = heads.pop() if heads else self.node.head()
            if to_block is not None and to_block > head.number:
                raise InputError(f"--to-block is {to_block}, but the head of {self.plan.name} is block {head.number}.")
            if not is_polling and (first_block := self.plan.first_block) > head.number + 1:
                raise InputError(f"start_block is {first_block}, but the head of {self.plan.name} is {head.number}.")
            limits = head.number, to_block, self.plan.settings.end_block
            goals.append(min(block for block in limits if block is not None))
            if hint and goals[-1] == head.number and self.head_first.behind_since is None:
                self.head_first.behind_since = time.monotonic()
            if not self._is_done_by_another(goals[0]):
                try:
                    self._converge(head, goals[-1], is_polling, hint)
                except NodeError as error:
                    raise self._after_refusal(error, head) from None
                self.writer.store_usage(self.writer.store.connection)

        self._persist(work)
        self._is_level, self.head_first.behind_since = True, None

    def require_allowance(self) -> None:
        """Raises HistoryWaitsError if the history has used its share of the day's calls."""
        if not self.is_lead and self._is_registered:
            self.head_first.require_allowance(self._writer.store.connection if self._writer else self.connection)

    def peek(self) -> set[Position] | None:
        """Returns the positions of unstored logs that one call shows, or None if the node refuses."""
        logs = self._reader.logs.peek(self.plan.starts, max(self._peek_from, 0))
        return None if logs is None else {log.position for log in self.writer.unseen(logs)}

    def finish_checks(self) -> None:
        def work() -> None:
            self._load()
            self.checks.finish(self._reviewer)
            if self._is_level:
                self._retract_emptied()

        if self.checks.has_results:
            self._persist(work)

    def repair(self, first_block: int, last_block: int) -> dict[str, Any]:
        def work() -> dict[str, Any]:
            if not self._resume(head := self.node.head()):
                raise ChainMovedError(f"The node of chains.{self.plan.name} is behind the database. Let it catch up.")
            if (
                self.cursor.number == self.writer.segment.last_block
                and head.number >= self.writer.segment.next_block - 1
            ):
                self._finish_segment(head)
            return repair_range(self._reviewer, self.checks, (first_block, last_block))

        return self._persist(work)

    def skip(self, first_block: int, last_block: int) -> list[Span]:
        head = self.node.head()
        self._register()
        return gaps.skip(self.connection, self.plan, (first_block, last_block), head.number)

    def _persist(self, work: Callable[[], T]) -> T:
        """Runs `work`, and starts it again after failures that may pass.

        A conflict is another writer's progress, and is waited out for as long as that goes on.
        """
        setbacks = self._conflicts = 0
        while True:
            commits = self._commits
            try:
                return work()
            except SegmentsChangedError:
                self._forget()
            except (*_MAY_PASS, psycopg.Error) as cause:
                error = describe(cause)
                self._former_writer = self._writer if isinstance(error, ChainMovedError) else None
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
        """Says whether, after repeated conflicts, another process has reached the goal.

        Beside a daemon on a fast chain, every write of ours may come too late.
        """
        if self._conflicts < _CONFLICTS_BEFORE_LEAVING:
            return False
        self._load()
        segment = self.writer.segment
        return segment.indexed_block >= goal and segment.rules_hash == self.plan.rules_hash

    def _forget(self, *, disconnect: bool = False) -> None:
        if self._writer:
            self._writer.store.wait_quietly()
        self._writer = None
        if disconnect and self._connection:
            self._connection.close()

    def _converge(self, head: Header, last_block: int, is_polling: bool, hint: Hint | None) -> None:
        if not self._resume(head, last_block):
            return
        writer, before = self.writer, self.cursor
        if last_block >= writer.segment.next_block - 1:
            self._finish_segment(head)
        last_block = min(last_block, writer.segment.last_block)
        target = self._catch_up(head, last_block, is_polling, hint.is_enough if hint else None)
        if self.has_lead:
            return

        reviewer, stored = self._reviewer, partial(history.logs_of_block, writer.store.connection, writer.chain)
        if hint and (
            missing := [n for n in {block for block, _ in hint.logs} if n <= self.cursor.number and not stored(n)]
        ):
            reviewer.review(Suspicion(blocks=[(block, block) for block in missing]))
        # The next polls cover a quiet step's blocks too, which is a second reading at no cost.
        is_wide = 4 * (target.number - before.number) < (self._reader.logs.span_cap or float("inf"))
        self._peek_from = before.number if hint and hint.is_quiet and is_wide else self.cursor.number
        final = partial(self._final, head, target)
        if hint:
            self.checks.finish(reviewer)
            if self.checks.is_due:
                self.checks.start(reviewer, Round(final_header=final, is_still=hint.is_still and before == self.cursor))
        elif not is_polling or self.checks.is_due:
            self.checks.run(reviewer, Round(final_header=final))
        self._retract_emptied()

    def _retract_emptied(self) -> None:
        """Retracts incidents with no findings left, unless there is a lead: the history may yet find them again."""
        if not self.has_lead and not self.is_lead:
            self.checks.retract_emptied(self.writer)

    def _finish_segment(self, head: Header) -> NoReturn:
        """Reads the segment to its end. It then joins the next, or is closed if a gap lies between them."""
        writer, gap_end = self.writer, None
        if self.cursor.number < writer.segment.last_block:
            self._catch_up(head, writer.segment.last_block, is_polling=False)
        has_gap = writer.segment.last_block + 1 < writer.segment.next_block
        if self.is_lead:
            raise SegmentsChangedError
        if has_gap:
            with suppress(NoHistoryError):
                self.checks.finalize(self._reviewer)
            self.checks.audit(self._reviewer)  # No later audit reaches back across the gap.
            with suppress(NoHistoryError):
                gap_end = self.node.header(writer.segment.next_block - 1)
        connection, segment = writer.store.connection, writer.segment
        with segments.turn(connection, self.plan.name, stops_lead=True) as found:
            if segment not in found:
                raise ConflictError("Another process keeps writing to the same chain.")
            later = segments.holding(found, segment.next_block)
            with suppress(NoHistoryError):  # From now on only the later one's hash is compared.
                self.node.confirm([segment.cursor] if segment.indexed_hash else [])
            if has_gap:
                segments.close(connection, segment, later, gap_end)
            else:
                segments.join(connection, segment, later)
            rows.join_totals(connection, segment.chain)
        if later.is_lead:
            self.head_first.behind_since = None
        self._committed("following", 0, 0)
        raise SegmentsChangedError

    def _catch_up(self, head: Header, last_block: int, is_polling: bool, is_enough: IsEnough | None = None) -> Header:
        """Indexes up to `last_block`, and returns its header."""
        cursor, settings = self.cursor, self.plan.settings
        target = head if last_block == head.number else self.node.header(last_block)
        blocks, seconds = target.number - cursor.number, target.time - cursor.time
        is_far = blocks > settings.finality_depth and (
            seconds > 2 * self.checks.period_seconds or blocks > read_ahead.WORTH_IT_FROM_BLOCKS
        )
        if is_far or not is_polling:
            final = self._final(head, target)
            self._was_far, is_enough = True, None
            if cursor.number < final.number:
                self.checks.finalize(self._reviewer)
                self._advance(final, target, is_final=True)
        self._advance(target, target, is_final=False, is_enough=is_enough)
        return target

    def _final(self, head: Header, target: Header) -> Header:
        if target.number == self.plan.settings.end_block:
            return target
        final = self.node.finalized(head, self.plan.first_block) or Header(self.plan.first_block - 1, b"", 0)
        return final if final.number < target.number else target

    def _after_refusal(self, error: NodeError, head: Header) -> Exception:
        """Starts a lead, since refused old blocks are no reason to miss new ones, and returns the error to raise."""
        self._forget()
        self._load()
        self.head_first.begin(self.writer.store, head.number, is_pruned=isinstance(error, NoHistoryError))
        self.writer.store_usage(self.connection)
        indexed_block = self.cursor.number
        if not isinstance(error, NoHistoryError) or indexed_block >= head.number:
            return error
        if self.writer.unread:
            return NoHistoryError(f"{error} Use one, or raise the start_block that was just added or lowered.")
        if self._advice[0] != indexed_block or time.monotonic() > self._advice[1]:
            words = gaps.advice(self.node, self.plan, indexed_block + 1, head.number)
            self._advice = indexed_block, time.monotonic() + _ADVICE_SECONDS, words
        return NoHistoryError(f"{error} {self._advice[2]}")

    def _resume(self, head: Header, last_block: int = -1) -> bool:
        """Undoes any reorg, and finishes work left behind the cursor. Returns False if the node is behind us."""
        writer = self._writer
        self._load()
        store, cursor = self.writer.store, self.cursor
        chain.note_head(store.connection, self.writer.chain, head.number)
        if store.segment.is_closed:
            store.update(is_closed=False)
        # The next step compares the cursor's hash anyway, and a mismatch brings us back here with a new writer.
        is_left_to_step = writer is self._writer and min(last_block, store.segment.last_block) > cursor.number + 1
        if cursor.hash not in (b"", head.hash, head.parent_hash) and not is_left_to_step:
            self._undo_reorg(head)
        if head.number < self.cursor.number and self.cursor.hash:
            return False
        self._read_added_contracts(head)
        self.head_first.before_deriving(store, head.number)
        self._reviewer.derive_again()
        return True

    def _read_added_contracts(self, head: Header) -> None:
        """Reads the logs that added contracts lack behind the cursor, in one pass."""
        writer, unread = self.writer, self.writer.unread
        starts = {address: lacking[0][0] for address, lacking in unread.items()}
        for first, last in spans.merged(span for lacking in unread.values() for span in lacking):
            for step in self._reader.steps(starts, first, last, self._reviewer.anchor(), is_final=True):
                logs_read = writer.segment.having_read(starts, (first, step.end.number))
                is_backfilling = step.end.number < last
                writer.add(writer.unseen(step.logs), first, logs_read=logs_read, is_backfilling=is_backfilling)
                chain.renew_lease(writer.store.connection, writer.chain)
                self._committed("backfilling", step.end.number, self.cursor.number)
                self.head_first.between_steps(writer.store, head.number)

    def _register(self) -> None:
        if not self._is_registered:
            register(self.connection, self.plan, self.node)
            self._is_registered = True

    def _load(self) -> None:
        self._register()
        connection, plan = self.connection, self.plan
        found = segments.of_chain(connection, plan.name)
        if not found or found[0].chains_rules_hash != plan.rules_hash:
            raise RulesChangedError(f"Another process has changed the rules of {plan.name}. Start this one again.")
        if not (segment := self._own_segment(found)):
            raise NoLeadError
        self.head_first.note(segment)
        if self._writer is None or self._writer.segment != segment:
            former, self._former_writer = self._former_writer, None
            self._writer = Writer(plan, SegmentStore(connection, segment), self.node, former=former)

    def _undo_reorg(self, head: Header) -> None:
        writer, fork = self.writer, None
        with suppress(NoHistoryError):  # Blocks that are too old to ask about are too old to change.
            fork = find_fork(writer.store, self.node, head, self.plan.first_block)
        if fork:
            logger.warning("undoing a reorg", extra={"chain": self.plan.name, "after_block": fork.number})
            writer.undo(fork)
            self._committed("following", 0, 0)
            if not fork.hash and writer.segment.goes_on_after_gap:
                raise SegmentsChangedError

    def _committed(self, activity: str, block: int, last_block: int) -> None:
        self._commits += 1
        self._progress(activity, block, last_block)

    def _steps(self, last: Header, is_final: bool, is_enough: IsEnough | None) -> Generator[Step, None, None]:
        writer, cursor, starts = self.writer, self.cursor, self.plan.starts
        if is_final and read_ahead.is_worth_it(self.node, last.number - cursor.number):
            run = read_ahead.Run(writer.chain, writer.deriver.layouts(), starts, cursor, last)
            return read_ahead.steps(self.node, run, lambda: writer.source.searcher.take_orders())
        first = cursor.number + 1
        return self._reader.steps(starts, first, last.number, last, is_final=is_final, also=cursor, is_enough=is_enough)

    def _advance(self, last: Header, target: Header, *, is_final: bool, is_enough: IsEnough | None = None) -> None:
        store, reviewer = self.writer.store, self._reviewer
        if self.cursor.number >= last.number:
            return
        metered = self.node.meter.total
        with closing(self._steps(last, is_final, is_enough)) as steps:
            for step in steps:
                self.writer.source.take_in(step.evidence)
                batch, end = reviewer.derive(step, last), step.end
                if step.logs:
                    self.last_log_block = first_and_last(step.logs)[-1].block_number
                calls, metered = self.node.meter.total - metered, self.node.meter.total
                self.writer.append(
                    step,
                    batch,
                    calls,
                    partial(self._committed, "indexing", end.number, target.number),
                    is_backfilling=end.number < target.number or self.has_lead,
                    **(finality_at(end) if is_final else {}),
                )
                if is_final:
                    self.head_first.between_steps(store, self.node.highest_block)
        store.wait()
