"""Runs the checks. Each asks the node in the background, so that new bets never wait, and none holds up another."""

import logging
import threading
import time
from concurrent.futures import Future
from contextlib import suppress

from msgspec.structs import replace

from indexer.node.client import ChainMovedError, Node
from indexer.node.failover import NodeError
from indexer.node.steps import StepReader
from indexer.store import duties, incidents
from indexer.store.database import Database
from indexer.sync.checks.auditor import Auditor, UnreadError
from indexer.sync.checks.check import Check, Occasional, Round
from indexer.sync.checks.controllers import Controllers
from indexer.sync.checks.finality import Finality
from indexer.sync.checks.holdings import Backing, Solvency
from indexer.sync.checks.quiet_pools import QuietPools
from indexer.sync.checks.repayments import Repayments
from indexer.sync.checks.silent_ends import SilentEnds
from indexer.sync.checks.stuck_bets import StuckBets
from indexer.sync.checks.token_names import TokenNames
from indexer.sync.replay import Replay
from indexer.sync.review import Reviewer, Suspicion
from indexer.sync.writer import Writer
from indexer.threads import in_background

logger = logging.getLogger(__name__)


class PeriodicChecks:
    def __init__(self, node: Node, database: Database, period_seconds: float) -> None:
        self.period_seconds = period_seconds
        self.done = threading.Event()
        """This is set when a job has ended."""
        reader = StepReader(node)
        self._finality, self.auditor = Finality(reader), Auditor(reader, database)
        self._of_unlogged = [SilentEnds(reader), Repayments(reader)]
        self._audits = [
            *self._of_unlogged,
            self.auditor,
            QuietPools(reader),
            Backing(reader),
            Solvency(reader),
            Controllers(reader),
        ]
        self._all = [self._finality, StuckBets(reader), *self._audits, TokenNames(reader)]
        self._jobs: dict[Check, tuple[Replay, Future[Suspicion | None]]] = {}
        """This holds each running job, with the books that it began on."""
        self._idle: set[Check] = set()
        self._started_at = float("-inf")

    def close(self) -> None:
        self.auditor.close()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._started_at + self.period_seconds

    @property
    def has_results(self) -> bool:
        return any(job.done() for _, job in self._jobs.values())

    def run(self, reviewer: Reviewer, round_: Round) -> None:
        """Runs every check in full, one by one. The node's first failure is raised at the end."""
        self._jobs.clear()
        writer, failures = reviewer.writer, []
        for check in self._all:
            try:
                with duties.attempt(writer.store.connection, writer.chain, check.duty):
                    self._run_to_end(check, reviewer, round_)
            except UnreadError as error:
                logger.warning(str(error))
            except NodeError as error:
                failures.append(error)
                writer.reset()
        self._started_at = time.monotonic()
        if failures:
            raise failures[0]

    def finalize(self, reviewer: Reviewer) -> None:
        """Runs the finality check up to the cursor, which is known to be final."""
        cursor = reviewer.writer.segment.cursor
        self._run_to_end(self._finality, reviewer, Round(final_header=lambda: cursor))

    def audit(self, reviewer: Reviewer) -> None:
        """Runs the audits to their end in this thread. It may be called inside a transaction."""
        with suppress(UnreadError):
            for check in self._audits:
                self._run_to_end(check, reviewer, Round())

    def _run_to_end(self, check: Check, reviewer: Reviewer, round_: Round) -> None:
        while (suspicion := _run_now(check, reviewer, round_)) and not self._review(reviewer, suspicion):
            pass

    def _review(self, reviewer: Reviewer, suspicion: Suspicion) -> bool:
        round_ = Round(suspect_blocks=[last for _, last in suspicion.blocks])
        return reviewer.review(suspicion, (_run_now(check, reviewer, round_) for check in self._of_unlogged))

    def start(self, reviewer: Reviewer, round_: Round) -> None:
        """Starts, in the background, each check for which something could have changed."""
        self._started_at, writer = time.monotonic(), reviewer.writer
        for check in [check for check in self._all if check not in self._jobs]:
            if job := check.prepare(reviewer, replace(round_, is_beside_writer=True)):
                self._idle.discard(check)
                self._jobs[check] = writer.replay, in_background(job)
                self._jobs[check][1].add_done_callback(lambda _: self.done.set())
            elif check not in self._idle:  # A duty that was failing, and has nothing left to do, no longer is.
                self._idle.add(check)
                duties.note(writer.store.connection, writer.chain, check.duty, None)

    def finish(self, reviewer: Reviewer) -> None:
        """Reviews the jobs that have ended. Results from before a reorg or a repair are dropped."""
        for check in [check for check, (_, job) in self._jobs.items() if job.done()]:
            writer, (books, job) = reviewer.writer, self._jobs.pop(check)
            try:
                if books is writer.replay:
                    with duties.attempt(writer.store.connection, writer.chain, check.duty):
                        if (suspicion := job.result()) and not self._review(reviewer, suspicion):
                            check.start_afresh()
            except (NodeError, ChainMovedError) as error:
                logger.warning(f"{check.duty} failed", extra={"chain": writer.plan.name, "reason": str(error)})
                if isinstance(check, Occasional) or not isinstance(error, UnreadError):
                    check.start_afresh()
                if not isinstance(error, UnreadError) and not job.exception():
                    writer.reset()

    def retract_emptied(self, writer: Writer) -> None:
        """Retracts incidents with no findings left.

        Call it once the cursor is level, since a reorg's transactions are mostly mined again at once.
        """
        incidents.retract_emptied(writer.store.connection, writer.chain, self.auditor.unaudited(writer))


def _run_now(check: Check, reviewer: Reviewer, round_: Round) -> Suspicion | None:
    check.start_afresh()
    job = check.prepare(reviewer, round_)
    return job() if job else None
