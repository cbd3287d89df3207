"""What no single log shows: finality, stuck bets and pool balances.

Each check asks the node in the background, so that new bets never wait for it, and one that fails holds up no other.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from indexer.node import getters
from indexer.node.client import ChainMovedError, Node
from indexer.node.failover import NodeError
from indexer.node.steps import StepReader
from indexer.store import duties, history, incidents
from indexer.store.database import Database
from indexer.sync.archive import Write
from indexer.sync.auditor import Auditor, UnreadError, readings_at
from indexer.sync.pace import STEPS_PER_FINALITY
from indexer.sync.quiet_pools import QuietPool, quiet_pools, store_losses
from indexer.sync.rereader import NEAR_BLOCKS, Rereader, read_spans
from indexer.sync.silent_ends import silent_ends
from indexer.sync.source import ChainSource
from indexer.sync.writer import Writer
from indexer.threads import in_background
from verifier.books.pairing import Placement
from verifier.books.source import Source
from verifier.evm.logs import Header, Log

logger = logging.getLogger(__name__)

_SILENT_SECONDS = 60
"""Between the times that each open bet is asked about, in a game that can close one with no event."""
_LEAST_LOOK_AHEAD, _MOST_LOOK_AHEAD = 20, 20_000
"""The blocks after a stuck bet in which its settlement is looked for again."""
_FIRST_NAMING_SECONDS, _LAST_NAMING_SECONDS = 5, 86_400

Finish = Callable[[Rereader], object]
Job = Callable[[], Finish | None]
"""Runs in another thread, so it may use the node and nothing of the writer's. Returns what to do with its results."""
FinalHeader = Callable[[], Header]


class PeriodicChecks:
    def __init__(self, node: Node, database: Database, period_seconds: float) -> None:
        self.period_seconds = period_seconds
        self.done = threading.Event()
        """Set when a job has ended."""
        self._node, self._reader, self.auditor = node, StepReader(node), Auditor(node, database)
        self._jobs: dict[str, tuple[object, Future[Finish | None]]] = {}
        """By duty, each with the era of the books that it began on."""
        self._idle: set[str] = set()
        self._started_at = self._silent_at = self._name_at = self._quiet_pools_at = float("-inf")
        self._naming_seconds = float(_FIRST_NAMING_SECONDS)
        self._rounds_to_finality = 0
        self._finality_at_block = -1

    def close(self) -> None:
        self.auditor.close()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._started_at + self.period_seconds

    @property
    def has_results(self) -> bool:
        return any(job.done() for _, job in self._jobs.values())

    def run(self, rereader: Rereader, final: FinalHeader) -> None:
        """All of them in full, one by one. The first failure is raised at the end."""
        self._jobs.clear()
        self.auditor.start_afresh()
        self._silent_at = self._name_at = self._quiet_pools_at = float("-inf")
        failures = []
        for name, prepare in self._preparers(final, is_thorough=True, is_still=True, is_beside=False).items():
            try:
                with duties.attempt(rereader.writer.store.connection, rereader.writer.chain, name):
                    _see_through(prepare, rereader)
            except UnreadError as error:
                logger.warning(str(error))
            except NodeError as error:
                failures.append(error)
                rereader.writer.reset()
        self._started_at = time.monotonic()
        if failures:
            raise failures[0]

    def retract_emptied(self, writer: Writer) -> None:
        """Call it once the cursor is level, since a reorg's transactions are mostly mined again at once."""
        incidents.retract_emptied(writer.store.connection, writer.chain, self.auditor.unaudited(writer))

    def audit_now(self, rereader: Rereader) -> None:
        """Also inside a transaction."""
        _see_through(self._ask_about_open_bets, rereader)
        with suppress(UnreadError):
            _see_through(partial(self._audits, True, is_beside=False), rereader)
            _see_through(self._quiet_pools, rereader)

    def start(self, rereader: Rereader, final: FinalHeader, *, is_still: bool) -> None:
        """Those for which something could have changed. `is_still` says that the head has not moved of late."""
        self._started_at = time.monotonic()
        self._rounds_to_finality -= 1
        preparers = self._preparers(final, is_thorough=self._rounds_to_finality <= 0, is_still=is_still, is_beside=True)
        for name, prepare in preparers.items():
            if name in self._jobs:
                continue
            if job := prepare(rereader):
                self._idle.discard(name)
                self._jobs[name] = rereader.writer.era, in_background(job)
                self._jobs[name][1].add_done_callback(lambda _: self.done.set())
            elif name not in self._idle:  # A duty that was failing, and has nothing left to do, is no longer failing.
                self._idle.add(name)
                duties.note(rereader.writer.store.connection, rereader.writer.chain, name, None)

    def finish(self, rereader: Rereader) -> None:
        """Takes in the jobs that have ended. Results from before a reorg or a repair are dropped."""
        for name in [name for name, (_, job) in self._jobs.items() if job.done()]:
            writer, (era, job) = rereader.writer, self._jobs.pop(name)
            try:
                if era is writer.era:
                    with duties.attempt(writer.store.connection, writer.chain, name):
                        if finish := job.result():
                            finish(rereader)
            except (NodeError, ChainMovedError) as error:
                logger.warning(f"{name} failed", extra={"chain": writer.plan.name, "reason": str(error)})
                self._rounds_to_finality, self._silent_at = 0, float("-inf")
                if not job.exception() and not isinstance(error, UnreadError):
                    writer.reset()

    def _preparers(
        self, final: FinalHeader, *, is_thorough: bool, is_still: bool, is_beside: bool
    ) -> dict[str, Callable[[Rereader], Job | None]]:
        return {
            "finality": partial(self._finality, final, is_thorough, is_still),
            "stuck bets": self._stuck_bets,
            "silent ends": self._silent_ends,
            "pool audits": partial(self._audits, is_still, is_beside=is_beside),
            "bankroll audits": self._quiet_pools_if_due,
            "token names": self._token_names,
        }

    def _finality(self, read_final: FinalHeader, is_thorough: bool, is_still: bool, rereader: Rereader) -> Job | None:
        store = rereader.writer.store
        chain, cursor, final_block = store.state.id, store.cursor, store.state.final_block
        waiting = history.first_log_after(store.connection, chain, final_block)
        is_thorough |= is_still and cursor.number != self._finality_at_block
        if final_block >= cursor.number or (waiting is None and not is_thorough):
            return None
        if is_thorough:
            self._rounds_to_finality, self._finality_at_block = STEPS_PER_FINALITY, cursor.number
        starts, is_quiet = rereader.writer.plan.starts, waiting is None and not is_still
        vaults = (
            rereader.writer.deriver.working_copy(Source()).pools.with_getters
            if rereader.writer.deriver.pools.with_getters
            else []
        )

        def job() -> Finish | None:
            final = read_final()
            final = final if final.number < cursor.number else cursor
            if final.number <= (final_block if is_thorough or waiting is None else waiting - 1):
                return None
            span = final_block + 1, final.number
            logs = list(read_spans(self._reader, starts, [span], cursor, final, is_quiet=is_quiet))
            return partial(finalize, final, logs, writes=readings_at(vaults, self._node, chain, final.number))

        return job

    def _stuck_bets(self, rereader: Rereader) -> Job | None:
        writer = rereader.writer
        store, limit = writer.store, writer.plan.settings.stuck_after_seconds
        cursor, reported = store.cursor, history.stuck_positions(store.connection, store.state.id)

        def overdue() -> list[Placement]:
            return [bet for bet in writer.deriver.overdue(cursor.time, limit) if bet.log.position not in reported]

        blocks: dict[bytes, list[int]] = {}
        for bet in overdue():
            blocks.setdefault(bet.contract.address, []).append(bet.log.block_number)
        if not blocks:
            return None
        anchor, starts = rereader.anchor(), writer.plan.starts
        slowest = {each: history.slowest_settlement(store.connection, writer.chain, each) for each in blocks}

        def job() -> Finish:
            """Only the game's own logs, and only as far as its bets take, unless one request covers more."""
            found: list[list[Log]] = []
            for address, numbers in blocks.items():
                reach = min(
                    max(2 * slowest[address], rereader.reader.logs.span - 1, _LEAST_LOOK_AHEAD), _MOST_LOOK_AHEAD
                )
                spans = [(block, min(block + reach, cursor.number)) for block in numbers]
                found += read_spans(self._reader, {address: starts[address]}, spans, anchor)
            return partial(report, found)

        def report(found: list[list[Log]], rereader: Rereader) -> None:
            # A node that left out a settlement has left out the rest of its transaction too.
            missing = {log.block_number for logs in found for log in writer.unseen(logs)}
            rereader.read_again([(block, block) for block in missing])
            _see_through(self._ask_about_open_bets, rereader)
            if bets := overdue():
                writer.report(writer.deriver.book.stuck(bets, limit))
                rereader.committed("following", 0, 0)

        return job

    def _silent_ends(self, rereader: Rereader) -> Job | None:
        return self._ask_about_open_bets(rereader) if time.monotonic() >= self._silent_at else None

    def _ask_about_open_bets(self, rereader: Rereader) -> Job | None:
        writer, node = rereader.writer, self._node
        if not any(game.can_end_silently and game.open.by_key for game in writer.deriver.games.values()):
            return None
        self._silent_at = time.monotonic() + _SILENT_SECONDS
        source, last_block = ChainSource(writer.plan.settings, None, node), writer.store.cursor.number
        working_copy = writer.deriver.working_copy(source)

        def job() -> Finish:
            """The source keeps its answers, so that they need not be waited for when it comes to the books."""
            silent_ends(working_copy, source, node, last_block, lambda _: [])
            return close

        def close(rereader: Rereader) -> None:
            store, book = writer.store, writer.deriver.book
            logs_of = partial(history.logs_of_block, store.connection, writer.chain)
            logs = silent_ends(writer.deriver, source, node, last_block, logs_of)
            if book.batch.findings:  # The rule failed.
                writer.report(book.take_batch().findings)
            if logs:
                node.confirm([rereader.anchor()])
                writer.add(logs)
                rereader.derive_again()

        return job

    def _audits(self, is_still: bool, rereader: Rereader, *, is_beside: bool) -> Job | None:
        writer = rereader.writer
        if not (audits := self.auditor.prepare(writer, may_wait=not is_still)):
            return None

        def job() -> Finish:
            if is_beside:
                self.auditor.run_beside_writer(audits)
            else:
                self.auditor.run(audits, writer.store.connection)
            return report

        def report(rereader: Rereader) -> object:
            drops = [drop for audit in audits for drop in audit.drops]
            spans = [(max(d.earlier_block + 1, d.block.number - NEAR_BLOCKS), d.block.number) for d in drops]
            era = writer.era
            if drops:  # A log that was left out, or a refund with no event, would explain them.
                rereader.read_again(spans)
                _see_through(self._ask_about_open_bets, rereader)
            if writer.era is not era:
                return _AGAIN
            if drops:
                self._node.confirm([rereader.anchor()])
            self.auditor.write(writer, audits)
            rereader.committed("following", 0, 0)
            return None

        return job

    def _quiet_pools_if_due(self, rereader: Rereader) -> Job | None:
        is_due = time.monotonic() >= self._quiet_pools_at + STEPS_PER_FINALITY * self.period_seconds
        return self._quiet_pools(rereader) if is_due else None

    def _quiet_pools(self, rereader: Rereader) -> Job | None:
        writer, quiet = rereader.writer, quiet_pools(rereader.writer)

        def job() -> Finish:
            return partial(report, [(each, log) for each in quiet for log in each.losses(self._node)])

        def report(losses: list[tuple[QuietPool, Log]], rereader: Rereader) -> object:
            spans = [
                (max(each.last_change + 1, log.block_number - NEAR_BLOCKS), log.block_number) for each, log in losses
            ]
            if losses and rereader.read_again(spans):  # A log that was left out would explain them.
                return _AGAIN
            self._quiet_pools_at = time.monotonic()
            if losses:
                self._node.confirm([rereader.anchor()])
                store_losses(writer, [log for _, log in losses])
                rereader.derive_again()
            return None

        return job if quiet else None

    def _token_names(self, rereader: Rereader) -> Job | None:
        """Asks again, ever less often, for those that could not be read."""
        writer, now = rereader.writer, time.monotonic()
        if now < self._name_at:
            return None
        rows = writer.source.archive.unnamed_tokens()
        self._naming_seconds = min(2 * self._naming_seconds, _LAST_NAMING_SECONDS) if rows else _FIRST_NAMING_SECONDS
        self._name_at = now + self._naming_seconds * bool(rows)

        def job() -> Finish:
            tokens = {address: token for address in rows if (token := getters.read_token(self._node, address))}
            return lambda _: writer.source.archive.rename(tokens)

        return job if rows else None


_AGAIN = object()
"""Returned by a check that found missing logs, and so has to begin anew."""


def _see_through(prepare: Callable[[Rereader], Job | None], rereader: Rereader) -> None:
    while (job := prepare(rereader)) and (finish := job()) and finish(rereader) is _AGAIN:
        pass


def finalize(final: Header, second_reading: list[list[Log]], rereader: Rereader, writes: Sequence[Write] = ()) -> None:
    store = rereader.writer.store
    if store.state.final_block < final.number <= store.state.indexed_block:
        rereader.take_in(second_reading)
        with store.transaction(final_block=final.number, final_hash=final.hash or None, final_time=final.time):
            for write in writes:
                write(store.connection)
