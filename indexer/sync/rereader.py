"""Reads blocks a second time, for what a node left out or garbled, or a contract that was added."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from indexer.node.ranges import Starts
from indexer.node.steps import Step, StepReader
from indexer.store.log_rows import LogsWithRows
from indexer.sync.writer import Progress, Writer
from verifier.books.records import Batch
from verifier.evm.logs import Header, Log

logger = logging.getLogger(__name__)

NEAR_BLOCKS = 2_000

Span = tuple[int, int]
"""A first and a last block."""


@dataclass
class Rereader:
    writer: Writer
    reader: StepReader
    progress: Progress
    committed: Progress

    def anchor(self) -> Header:
        cursor = self.writer.store.cursor
        return cursor if cursor.hash or cursor.number < 0 else self.reader.node.header(cursor.number)

    def unseen(
        self, spans: Iterable[Span], anchor: Header, starts: Starts | None = None, end: Header | None = None
    ) -> Iterator[list[Log]]:
        starts = starts or self.writer.plan.starts
        for first, last in _merged(spans):
            for step in self.reader.steps(starts, first, last, anchor, is_final=True, also=end):
                if logs := self.writer.unseen(step.logs):
                    yield logs

    def read_again(self, spans: list[Span], starts: Starts | None = None, end: Header | None = None) -> bool:
        """`end` must prove to be on the stored chain. Returns whether any blocks were derived again."""
        for logs in self.unseen(spans, self.anchor(), starts, end) if spans else ():
            self.add(logs)
        return self.derive_again()

    def add(self, logs: list[Log]) -> None:
        extra = {"chain": self.writer.plan.name, "logs": len(logs)}
        logger.warning("found logs that a node had left out or garbled", extra=extra)
        self.writer.add(logs)

    def derive_again(self) -> bool:
        state = self.writer.store.state
        if state.derive_from is None and not state.is_stale:
            return False
        self.writer.derive_again(state.derive_from or 0, self.progress)
        self.committed("following", 0, 0)
        return True

    def backfill(self) -> None:
        """Brings the contracts that are behind the cursor up to it, all in one pass."""
        writer = self.writer
        behind, last_block = writer.store.backfills(), writer.store.state.indexed_block
        if not behind:
            return
        starts = {address: max(block, writer.plan.starts[address]) for address, block in behind.items()}
        for step in self.reader.steps(starts, min(behind.values()), last_block, self.anchor(), is_final=True):
            writer.add(writer.unseen(step.logs), backfilled_to=step.end.number)
            self.committed("backfilling", step.end.number, last_block)
        self.derive_again()
        self.read_again(writer.missing_placements, starts)

    def derive(self, step: Step, anchor: Header) -> Batch:
        """A settlement with no bet may mean that the node left a log out, so look again before believing it."""
        writer = self.writer
        while True:
            batch = writer.deriver.derive(step.logs, step.end)
            if not batch.missing_placements:
                return batch
            in_step = {log.position for log in step.logs}
            again = self.unseen(batch.missing_placements, anchor)
            found = [log for logs in again for log in logs if log.position not in in_step]
            if not found:
                return batch
            cursor = writer.store.state.indexed_block
            logs = step.logs.whole() if isinstance(step.logs, LogsWithRows) else list(step.logs)
            logs += [log for log in found if log.block_number > cursor]
            step.logs = sorted(logs, key=lambda log: log.position)
            if earlier := [log for log in found if log.block_number <= cursor]:
                self.add(earlier)
                self.derive_again()
            else:
                writer.reload()


def _merged(spans: Iterable[Span]) -> list[Span]:
    """Joins those that lie near one another."""
    merged: list[Span] = []
    for first, last in sorted(spans):
        if merged and first <= merged[-1][1] + NEAR_BLOCKS:
            merged[-1] = merged[-1][0], max(merged[-1][1], last)
        else:
            merged.append((max(first, 0), last))
    return merged
