"""The one way in which blocks are read a second time. Nobody is accused until that has added nothing."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from msgspec import Struct

from indexer.node.failover import NoHistoryError
from indexer.node.ranges import IsEnough, Starts
from indexer.node.steps import Step, StepReader
from indexer.store import history, spans
from indexer.store.log_rows import LogsWithRows
from indexer.store.spans import Span
from indexer.sync.writer import Progress, Writer
from verifier.books.rows import Batch
from verifier.evm.addresses import to_hex
from verifier.evm.logs import FIRST_OWN_INDEX, Header, Log

logger = logging.getLogger(__name__)

NEAR_BLOCKS = 2_000


class Unlogged(Struct):
    """Something that a contract did with no event. It is stored as a log of our own, at the end of its block."""

    block: Header
    address: bytes
    topic: bytes
    data: bytes
    calls: Sequence[str] = ()
    """These are the block's transactions that called the contract. If just one of them left no log, that one did it."""
    unknown_tx: bytes = b""
    """This stands for its transaction's hash if `calls` does not single one out."""


class Suspicion(Struct, kw_only=True):
    """What a check has to say."""

    blocks: Sequence[Span] = ()
    """A log that the node left out of these blocks would explain it. If one turns up, the check must begin anew."""
    second_reading: Sequence[Sequence[Log]] = ()
    """These are the logs of blocks that the check has read again itself."""
    may_be_unlogged: bool = False
    """This is true if an act with no event, such as closing a bet or paying a debt, would explain it too."""
    unlogged: Sequence[Unlogged] = ()
    report: Callable[[Writer], object] | None = None


def read_spans(
    reader: StepReader,
    starts: Starts,
    wanted: Iterable[Span],
    anchor: Header,
    end: Header | None = None,
    is_enough: IsEnough | None = None,
) -> Iterator[list[Log]]:
    """Reads these blocks again.

    If the node has dropped them, the first reading stands. `end` must prove to be on the anchor's chain.
    """
    for first, last in spans.merged(wanted, min(reader.logs.span, NEAR_BLOCKS)):
        try:
            for step in reader.steps(starts, first, last, anchor, is_final=True, also=end, is_enough=is_enough):
                yield list(step.logs)
        except NoHistoryError:
            logger.info("not read again", extra={"chain": reader.node.name, "from_block": first, "to_block": last})
            reader.node.confirm([anchor, *filter(None, [end])])


def as_logs(unlogged: Iterable[Unlogged], logs_of: Callable[[int], list[Log]]) -> list[Log]:
    """Makes logs of our own, each at the end of its block. `logs_of` gives a block's known logs."""
    logs: list[Log] = []
    for each in unlogged:
        number = each.block.number
        others = [*logs_of(number), *(log for log in logs if log.block_number == number)]
        log_index = max([FIRST_OWN_INDEX, *(log.log_index + 1 for log in others)])
        silent = {call.lower() for call in each.calls} - {to_hex(log.tx_hash) for log in others}
        tx_hash = bytes.fromhex(silent.pop()[2:]) if len(silent) == 1 else each.unknown_tx
        logs.append(
            Log(number, log_index, each.block.hash, each.block.time, tx_hash, each.address, each.topic, each.data)
        )
    return logs


@dataclass
class Reviewer:
    writer: Writer
    reader: StepReader
    progress: Progress
    committed: Progress

    def anchor(self) -> Header:
        cursor = self.writer.segment.cursor
        return cursor if cursor.hash or cursor.number < 0 else self.reader.node.header(cursor.number)

    def review(self, suspicion: Suspicion, explanations: Iterable[Suspicion | None] = ()) -> bool:
        """Reads the suspicion's blocks again, derives, and reports. Returns False if that changed the books under it.

        `explanations` is taken from only if they are needed, and after the blocks have been read again.
        """
        writer, books = self.writer, self.writer.replay
        left_out = [log for logs in suspicion.second_reading for log in writer.unseen(logs)]
        self._add(left_out)
        # A node that left out one log has left out the rest of its transaction too.
        self._add(self._unseen([*suspicion.blocks, *((log.block_number,) * 2 for log in left_out)]))
        if (refuted_from := writer.source.refute([last for _, last in suspicion.blocks])) is not None:
            writer.add([], refuted_from)
        self.derive_again()
        if suspicion.may_be_unlogged:
            for explanation in filter(None, explanations):
                self.review(explanation)
        if suspicion.blocks and writer.replay is not books:
            return False
        if suspicion.unlogged or (suspicion.blocks and suspicion.report):
            self.reader.node.confirm([self.anchor()])
        if suspicion.unlogged:
            logs_of = partial(history.logs_of_block, writer.store.connection, writer.chain)
            writer.add(as_logs(suspicion.unlogged, logs_of))
            self.derive_again()
        if suspicion.report:
            suspicion.report(writer)
            self.committed("following", 0, 0)
        return True

    def derive_again(self) -> None:
        """Derives what is outdated.

        An orphan's blocks are read again before the commit, and so before anyone hears of it.
        """
        writer = self.writer
        if writer.segment.outdated_from is not None and not writer.unread:
            with writer.store.connection.transaction():
                while writer.derive_again(self.progress):
                    self._add(self._unseen(writer.missing_placements))
            self.committed("following", 0, 0)

    def derive(self, step: Step, anchor: Header) -> Batch:
        """Derives a step that is not yet stored, reading again any blocks in which a placement seems to be missing."""
        writer = self.writer
        while True:
            batch = writer.deriver.derive(step.logs, step.end)
            refuted_from = writer.source.refute(batch.disputed_blocks)
            found = self._unseen(batch.missing_placements, anchor, known=step.logs)
            if not found and refuted_from is None:
                return batch
            cursor = writer.segment.indexed_block
            logs = step.logs.whole() if isinstance(step.logs, LogsWithRows) else list(step.logs)
            step.logs = sorted([*logs, *(e for e in found if e.block_number > cursor)], key=lambda log: log.position)
            self._add([log for log in found if log.block_number <= cursor])
            if refuted_from is not None and refuted_from <= cursor:
                writer.add([], refuted_from)
            if writer.segment.outdated_from is not None:
                self.derive_again()
            else:
                writer.reload()

    def _unseen(self, blocks: Sequence[Span], anchor: Header | None = None, known: Iterable[Log] = ()) -> list[Log]:
        """Reads these blocks again, within this segment, and returns the logs that are not stored or `known`."""
        writer = self.writer
        if not (wanted := spans.within(blocks, writer.segment.blocks)):
            return []
        found = read_spans(self.reader, writer.plan.starts, wanted, anchor or self.anchor())
        positions = {log.position for log in known}
        return [log for logs in found for log in writer.unseen(logs) if log.position not in positions]

    def _add(self, logs: list[Log]) -> None:
        if logs:
            extra = {"chain": self.writer.plan.name, "logs": len(logs)}
            logger.warning("found logs that a node had left out or garbled", extra=extra)
            self.writer.add(logs)
