"""Reads blocks a second time before they count as final, and asks again for the evidence that they lacked."""

from collections.abc import Sequence
from functools import partial

from indexer.node import questions
from indexer.node.client import Node
from indexer.node.questions import Answer, Questioner
from indexer.node.ranges import is_empty
from indexer.node.steps import StepReader
from indexer.store import answers, history, ledgers
from indexer.store.segments import finality_at
from indexer.sync.archive import Write
from indexer.sync.checks.check import Check, Job, Round
from indexer.sync.pace import STEPS_PER_FINALITY
from indexer.sync.review import Reviewer, Suspicion, read_spans
from indexer.sync.writer import Writer
from verifier.books.pools.book import PoolBook
from verifier.evm.evidence import Kind
from verifier.evm.logs import Header

_MAY_COME_LATE = (Kind.RECEIPT, Kind.TRANSFERS, Kind.TRANSACTION, Kind.VALUE)


class Finality(Check):
    duty = "finality"

    def __init__(self, reader: StepReader) -> None:
        super().__init__(reader)
        self._rounds_left = 0
        """While no log waits for finality, most rounds do not ask for it."""
        self._asked_at_block = -1

    def start_afresh(self) -> None:
        self._rounds_left = 0

    def prepare(self, reviewer: Reviewer, round_: Round) -> Job | None:
        writer, read_final = reviewer.writer, round_.final_header
        connection, cursor, final_block = writer.store.connection, writer.segment.cursor, writer.segment.final_block
        waiting = history.first_log_after(connection, writer.chain, final_block)
        self._rounds_left -= 1
        is_thorough = self._rounds_left <= 0 or (round_.is_still and cursor.number != self._asked_at_block)
        if not read_final or final_block >= cursor.number or (waiting is None and not is_thorough):
            return None
        if is_thorough:
            self._rounds_left, self._asked_at_block = STEPS_PER_FINALITY, cursor.number
        starts, chain, is_quiet = writer.plan.starts, writer.chain, waiting is None and not round_.is_still
        vaults = writer.deriver.pools.with_getters and writer.deriver.copied_pools().with_getters
        refused = answers.refusals(connection, chain, _MAY_COME_LATE, final_block + 1, cursor.number) if waiting else []

        def job() -> Suspicion | None:
            final = read_final()
            final = final if final.number < cursor.number else cursor
            if final.number <= (final_block if is_thorough or waiting is None else waiting - 1):
                return None
            span = final_block + 1, final.number
            logs = list(read_spans(self._reader, starts, [span], cursor, final, is_empty if is_quiet else None))
            late = Questioner(self._node).answers([each for each in refused if each.block_number <= final.number])
            late_answers = [answer for answer in late.values() if answer.data is not None]
            readings = _readings_at(vaults, self._node, chain, final.number)
            return Suspicion(second_reading=logs, report=partial(_finalize, final, late_answers, readings))

        return job


def _readings_at(vaults: Sequence[PoolBook], node: Node, chain: int, block_number: int) -> list[Write]:
    """Reads the vaults at a block that is about to become final, since statements end there."""
    return [
        partial(
            ledgers.store_reading,
            chain=chain,
            pool=vault.contract.address,
            currency=vault.currency,
            block_number=block_number,
            reading=reading,
            is_provisional=True,
        )
        for vault in vaults
        if block_number >= vault.contract.settings.start_block
        and (reading := vault.getters.reading(block_number, questions.once(node)))
    ]


def _finalize(final: Header, late: list[Answer], writes: Sequence[Write], writer: Writer) -> None:
    if writer.segment.final_block < final.number <= writer.segment.indexed_block:
        connection = writer.store.connection
        with connection.transaction():
            writer.add([], min((each.first_block for each in late), default=None), **finality_at(final))
            answers.write(connection, writer.chain, late)
            for write in writes:
                write(connection)
            writer.derive_again()
