"""Reads blocks a second time, for what a node left out or garbled, or a contract that was added."""

import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from indexer.node.failover import NoHistoryError
from indexer.node.ranges import Starts
from indexer.node.steps import Step, StepReader
from indexer.store import gaps
from indexer.store.gaps import Span
from indexer.store.log_rows import LogsWithRows
from indexer.sync.writer import Progress, Writer
from verifier.books.rows import Batch
from verifier.evm.logs import MAX_BLOCK, Header, Log

logger = logging.getLogger(__name__)

NEAR_BLOCKS = 2_000


def read_spans(
    reader: StepReader,
    starts: Starts,
    spans: Iterable[Span],
    anchor: Header,
    end: Header | None = None,
    *,
    is_quiet: bool = False,
) -> Iterator[list[Log]]:
    """`end` must prove to be on the anchor's chain. If the node has dropped the blocks, the first reading stands."""
    for first, last in gaps.merged(spans, min(reader.logs.span, NEAR_BLOCKS)):
        try:
            for step in reader.steps(starts, first, last, anchor, is_final=True, also=end, is_quiet=is_quiet):
                yield list(step.logs)
        except NoHistoryError:
            logger.info("not read again", extra={"chain": reader.node.name, "from_block": first, "to_block": last})
            reader.node.confirm([anchor, *filter(None, [end])])


@dataclass
class Rereader:
    writer: Writer
    reader: StepReader
    progress: Progress
    committed: Progress

    def anchor(self) -> Header:
        cursor = self.writer.store.cursor
        return cursor if cursor.hash or cursor.number < 0 else self.reader.node.header(cursor.number)

    def _unseen(self, spans: Iterable[Span], anchor: Header) -> list[Log]:
        """Never from a gap, or from the other cursor's blocks."""
        writer = self.writer
        first, last = writer.store.state.own_blocks
        holes = [*writer.gaps, (-MAX_BLOCK, first - 1), (last + 1, MAX_BLOCK)]
        found = read_spans(self.reader, writer.plan.starts, gaps.without(spans, holes), anchor)
        logs = [log for each in found for log in writer.unseen(each)]
        return [log for log in logs if not any(a <= log.block_number <= b for a, b in holes)]

    def read_again(self, spans: list[Span]) -> bool:
        """Returns whether any blocks were derived again."""
        return self.take_in([self._unseen(spans, self.anchor())] if spans else [])

    def take_in(self, second_reading: Iterable[list[Log]]) -> bool:
        for found in second_reading:
            if logs := self.writer.unseen(found):
                self.add(logs)
        return self.derive_again()

    def add(self, logs: list[Log]) -> None:
        extra = {"chain": self.writer.plan.name, "logs": len(logs)}
        logger.warning("found logs that a node had left out or garbled", extra=extra)
        self.writer.add(logs)

    def derive_again(self) -> bool:
        """Nobody hears of an orphan before its blocks have been read again."""
        writer, state = self.writer, self.writer.store.state
        if (state.derive_from is None and not state.is_stale) or writer.store.backfills():
            return False
        with writer.store.connection.transaction():
            writer.derive_again(state.derive_from or 0, self.progress)
            while writer.missing_placements and (logs := self._unseen(writer.missing_placements, self.anchor())):
                self.add(logs)
                writer.derive_again(logs[0].block_number, self.progress)
        self.committed("following", 0, 0)
        return True

    def backfill(self, make_way: Callable[[], None]) -> None:
        """Brings the contracts that are behind the cursor up to it, in one pass. Calls `make_way` between steps."""
        writer = self.writer
        behind, last_block = writer.store.backfills(), writer.store.state.indexed_block
        if not behind:
            return
        starts = {address: max(block, writer.plan.starts[address]) for address, block in behind.items()}
        for first, last in gaps.without([(min(behind.values()), last_block)], writer.gaps):
            for step in self.reader.steps(starts, first, last, self.anchor(), is_final=True):
                writer.add(writer.unseen(step.logs), backfilled_to=step.end.number)
                self.committed("backfilling", step.end.number, last_block)
                make_way()
        writer.add([], backfilled_to=last_block)

    def derive(self, step: Step, anchor: Header) -> Batch:
        """A settlement with no bet may mean that the node left a log out, so look again before believing it."""
        writer = self.writer
        while True:
            batch = writer.deriver.derive(step.logs, step.end)
            if not batch.missing_placements:
                return batch
            in_step = {log.position for log in step.logs}
            found = [log for log in self._unseen(batch.missing_placements, anchor) if log.position not in in_step]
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
