"""Commits one segment's logs and rows. It needs no node, and uses one, if given, only for what rules ask."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from indexer.node.client import Node
from indexer.node.steps import Step
from indexer.store import chain, history, incidents, rows, segments, spans, usage
from indexer.store.database import Connection
from indexer.store.segments import ConflictError, Segment, SegmentStore, cursor_at, finality_at
from indexer.store.spans import Span
from indexer.sync.archive import Write
from indexer.sync.checks import audit
from indexer.sync.plan import Plan
from indexer.sync.replay import Replay
from indexer.sync.source import ChainSource, Doubt
from verifier.books.blindness import blindness_of
from verifier.books.derive import VERSION, Deriver
from verifier.books.findings import Finding
from verifier.books.rows import Batch
from verifier.evm.logs import NOT_HEX, Header, Log, Logs

Progress = Callable[[str, int, int], None]
"""Takes what is being done, the block reached, and the block aimed for."""


class Writer:
    """Writes one segment. After an exception its state is ahead of the database's: drop it, and make another."""

    def __init__(
        self,
        plan: Plan,
        store: SegmentStore,
        node: Node | None,
        doubt: Doubt | None = None,
        former: "Writer | None" = None,
    ) -> None:
        """`former` is a writer that was dropped. Its open bets are of use if nothing has been written since."""
        self.plan, self.store, self.chain = plan, store, store.segment.chain
        self._node, self._doubt = node, doubt or Doubt()
        self.missing_placements: list[Span] = []
        """The last `derive_again` found settlements with no placement, and these are the blocks to search for those."""
        self._load(former.replay if former and former.segment == store.segment else None, store.segment.indexed_block)

    @property
    def segment(self) -> Segment:
        return self.store.segment

    @property
    def deriver(self) -> Deriver:
        return self.replay.deriver

    @property
    def source(self) -> ChainSource:
        return self.replay.source

    @property
    def unread(self) -> dict[bytes, list[Span]]:
        return self.segment.unread(self.plan.starts)

    def reload(self) -> None:
        """Goes back to what the database holds.

        It makes a new `replay`, by which others can tell that the books changed.
        """
        self._load(self.replay, self.segment.indexed_block)

    def _load(self, former: Replay | None, last_block: int) -> None:
        source = ChainSource(self.plan.settings, self.store, self._node, self._doubt)
        if self.segment.outdated_from is None:
            self.replay = Replay.resumed(self.plan, source, self.store, former, last_block)
        else:
            self.replay = Replay(self.plan, source, self.segment.first_block)

    def reset(self) -> None:
        """Loads the segment and its books again, after an exception that left the connection sound."""
        self.store.wait_quietly()
        stored = [each for each in self._segments() if each.blocks == self.segment.blocks]
        if not stored or stored[0].chains_rules_hash != self.plan.rules_hash:
            raise ConflictError(f"Another process has changed what is stored of {self.plan.name}.")
        self.store.segment = stored[0]
        self._load(None, self.segment.indexed_block)

    def _segments(self) -> list[Segment]:
        return segments.of_chain(self.store.connection, self.plan.name)

    def append(self, step: Step, batch: Batch, calls: int, then: Callable[[], None], **changes: Any) -> None:
        """Commits a step as one transaction, in the background. `calls` are what it cost."""
        reads, segment, logs, end = self.source.take_writes(), self.segment, step.logs, step.end

        def write(connection: Connection, version: int) -> None:
            self.store_usage(connection)
            if logs and not segment.is_lead:
                usage.add_cost_of_bets(connection, self.chain, calls, len(batch.rows))
            rows.write_logs(connection, self.chain, logs)
            self._write(connection, version, batch, reads, end.number)
            if batch.findings:
                incidents.gather(connection, self.chain)
            if batch.closed or batch.turns:
                incidents.clear_stuck(connection, self.chain)
            chain.renew_lease(connection, self.chain)

        logs_read = segment.having_read(self.plan.starts, (segment.indexed_block + 1, end.number))
        self.store.commit(write, then, logs_read=logs_read, **cursor_at(end), **changes)

    def _write(self, connection: Connection, version: int, batch: Batch, reads: list[Write], last_block: int) -> None:
        for write in reads:
            write(connection)
        if self.segment.is_lead:  # Its first bets were placed before it began, which is no sign of blindness.
            batch.blindness = {}
        rows.write_batch(connection, self.segment, version, batch, last_block)

    def store_usage(self, connection: Connection) -> None:
        if self._node:
            usage.add(connection, self.segment, self._node.meter.take())

    def unseen(self, found: Logs) -> list[Log]:
        """Returns the logs that are not stored, or whose stored copy a reply garbled."""
        logs = list(found)
        if not logs:
            return []
        stored = history.logs_between(self.store.connection, self.chain, logs[0].block_number, logs[-1].block_number)
        by_position = {log.position: log for log in stored}
        return [log for log in logs if (old := by_position.get(log.position)) is None or self._corrects(log, old)]

    def _corrects(self, log: Log, old: Log) -> bool:
        """Says whether `log` should replace the stored copy. Either may be the garbled one, so the receipt decides."""
        if log.content == old.content or log.block_hash != old.block_hash or log.data.startswith(NOT_HEX):
            return False
        if old.data.startswith(NOT_HEX):
            return True
        [receipt] = self._node.receipt_logs([log.tx_hash]) if self._node else [None]
        if receipt is None:
            return len(log.topics + log.data) > len(old.topics + old.data)
        return any(each.content == log.content for each in receipt)

    def add(self, logs: Sequence[Log], from_block: int | None = None, **changes: Any) -> None:
        """Stores logs of blocks behind the cursor, and notes that those, or `from_block` on, must be derived again."""
        first_blocks = [*(log.block_number for log in logs), from_block, self.segment.derive_from]
        derive_from = min((block for block in first_blocks if block is not None), default=None)
        with self.store.transaction(derive_from=derive_from, **changes):
            history.drop_logs(self.store.connection, self.chain, [log.position for log in logs])
            rows.write_logs(self.store.connection, self.chain, logs)

    def report(self, findings: list[Finding], writes: Sequence[Write] = (), **changes: Any) -> None:
        """Stores findings that no log gives, and gathers them into incidents."""
        with self.store.transaction(**changes) as version:
            for each in [*self.source.take_writes(), *writes]:
                each(self.store.connection)
            rows.write_findings(self.store.connection, self.chain, version, findings)
            incidents.gather(self.store.connection, self.chain)

    def undo(self, fork: Header) -> None:
        """Drops the blocks after the fork, which have left the chain. It has no hash if none of the segment is left."""
        before, connection = self.segment, self.store.connection
        changes = cursor_at(fork) | (finality_at(fork) if fork.number < before.final_block else {})
        logs_read = {address: spans.within(read, (0, fork.number)) for address, read in before.logs_read.items()}
        with connection.transaction():
            self.add([], fork.number + 1, logs_read=logs_read, audited=before.audited_at_most(fork.number), **changes)
            history.drop_blocks_after(connection, before, fork.number)
            if fork.number < before.final_block and before.final_hash:
                detail = (
                    f"A reorg replaced the blocks after {fork.number}, though those up to {before.final_block} were "
                    "final. It has been undone, so reports and statements that covered them may have changed."
                )
                incidents.raise_condition(connection, self.chain, None, "deep_reorg", "critical", detail)
            self.derive_again()
            if not fork.hash and before.goes_on_after_gap:  # The reorg may reach back across the gap.
                earlier = segments.holding(self._segments(), before.first_block - 1)
                SegmentStore(connection, earlier).update(is_closed=False)

    def derive_again(self, progress: Progress = lambda *_: None) -> bool:
        """Derives again whatever is outdated, and returns whether anything was.

        It is one transaction, so that readers see the old verdicts or the new ones, and never a mixture.
        """
        store, from_block = self.store, self.segment.outdated_from
        if from_block is None or self.unread:  # Settlements whose bets are still to be read would seem to be orphans.
            return False
        with store.transaction(rules_hash=self.plan.rules_hash, engine=VERSION, derive_from=None) as version:
            segment, checkpoint, self.missing_placements = self.segment, from_block, []
            while from_block is not None:
                first_block = self._rewind(from_block)
                checkpoint = min(checkpoint, first_block - 1)
                from_block = self._replay(first_block, version, progress)
            findings = audit.stored_findings(self.deriver, store, checkpoint, segment.indexed_block)
            rows.write_findings(store.connection, self.chain, version, findings)
            incidents.gather(store.connection, self.chain)
            incidents.withdraw_underived(store.connection, self.chain, (checkpoint + 1, segment.last_block), version)
            if self.source.unanswered_from is not None:
                store.update(derive_from=max(self.source.unanswered_from, segment.first_block))
            if segment.is_closed:
                following = segments.holding(self._segments(), segment.next_block)
                SegmentStore(store.connection, following).update(derive_from=following.first_block)
        return True

    def _rewind(self, from_block: int) -> int:
        """Goes back to the checkpoint before this block, and returns the first block that is left to derive."""
        connection, segment = self.store.connection, self.segment
        checkpoint = history.rewind(connection, segment, from_block)
        if segment.goes_on_after_gap and checkpoint < segment.first_block:
            history.carry_across_gap(connection, segments.holding(self._segments(), segment.first_block - 1), segment)
        self._load(self.replay, checkpoint)
        return checkpoint + 1

    def _replay(self, first_block: int, version: int, progress: Progress) -> int | None:
        """Derives and writes the stored logs from this block on.

        If a rate proves to be other than was assumed, it stops, and returns the block to go back to.
        """
        if not self.segment.is_lead:
            blindness = {each: blindness_of(self.deriver.book.memory, each) for each in self.plan.starts}
            rows.set_blindness(self.store.connection, self.chain, blindness)
        for last_block, batch in self.replay.batches(first_block):
            if (refuted_from := self.source.refute(batch.disputed_blocks)) is not None:
                return refuted_from
            self.missing_placements += batch.missing_placements
            reads = self.source.take_writes()
            write = partial(self._write, version=version, batch=batch, reads=reads, last_block=last_block)
            self.store.in_background(write)
            progress("verifying", last_block, self.segment.indexed_block)
        return None
