"""Reports the bets that have waited too long for their casino, once their game's logs have been read again."""

from indexer.store import history
from indexer.sync.checks.check import Check, Job, Round
from indexer.sync.review import Reviewer, Suspicion, read_spans
from indexer.sync.writer import Writer
from verifier.books.pairing import Placement
from verifier.evm.logs import Log

_LEAST_LOOK_AHEAD, _MOST_LOOK_AHEAD = 20, 20_000
"""These bound how many blocks after a stuck bet are searched again for its settlement."""


class StuckBets(Check):
    duty = "stuck bets"

    def prepare(self, reviewer: Reviewer, round_: Round) -> Job | None:
        writer, blocks = reviewer.writer, dict[bytes, list[int]]()
        cursor, starts, one_request = writer.segment.cursor, writer.plan.starts, reviewer.reader.logs.span - 1
        for bet in _overdue(writer, cursor.time):
            blocks.setdefault(bet.contract.address, []).append(bet.log.block_number)
        if not blocks:
            return None
        anchor = reviewer.anchor()
        slowest = {each: history.slowest_settlement(writer.store.connection, writer.chain, each) for each in blocks}

        def job() -> Suspicion:
            """Reads only the game's own logs, and only as far as its bets take, unless one request covers more."""
            found: list[list[Log]] = []
            for address, numbers in blocks.items():
                reach = min(max(2 * slowest[address], one_request, _LEAST_LOOK_AHEAD), _MOST_LOOK_AHEAD)
                spans = [(block, min(block + reach, cursor.number)) for block in numbers]
                found += read_spans(self._reader, {address: starts[address]}, spans, anchor)
            return Suspicion(second_reading=found, may_be_unlogged=True, report=report)

        def report(writer: Writer) -> None:
            if bets := _overdue(writer, cursor.time):
                writer.report(writer.deriver.book.stuck(bets, writer.plan.settings.stuck_after_seconds))

        return job


def _overdue(writer: Writer, now: int) -> list[Placement]:
    """Returns the overdue bets that have not been reported yet."""
    bets = writer.deriver.overdue(now, writer.plan.settings.stuck_after_seconds)
    reported = history.stuck_positions(writer.store.connection, writer.chain) if bets else ()
    return [bet for bet in bets if bet.log.position not in reported]
