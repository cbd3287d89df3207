"""Brings bets back from their stored logs, since only their verdicts and sums are kept as rows."""

from collections.abc import Collection, Iterator
from itertools import groupby

from countroom.reports.session import Chain, Session
from indexer.store import history, segments
from indexer.store.segments import SegmentStore
from indexer.sync.replay import Replay
from indexer.sync.source import ChainSource
from verifier.books.derive import Deriver
from verifier.books.pairing import Placement
from verifier.evm.logs import MAX_LOG_INDEX, Position


class Recall:
    """Replays a bet's logs with the rules as they were in the segment that judged it."""

    def __init__(self, session: Session, chain: Chain) -> None:
        self._connection, self._chain, self._plan = session.connection, chain, session.config.plan(chain.name)
        self._segments = session.segments(chain)

    def _start_of(self, block_number: int) -> int:
        return segments.holding(self._segments, block_number).first_block

    def _replay(self, block_number: int) -> Replay:
        """Returns a replay of this block's segment that has recalled no bet yet, and has no node."""
        store = SegmentStore(self._connection, segments.holding(self._segments, block_number))
        return Replay(self._plan, ChainSource(self._plan.settings, store, None), store.segment.first_block)

    def blank(self, block_number: int) -> Deriver:
        return self._replay(block_number).deriver

    def deriver(self, placements: Collection[Position], before: Position | None = None) -> Deriver:
        """Returns a deriver in which the bets that these logs placed are open, with their turns up to `before`."""
        of_bets = history.logs_of_bets(self._connection, self._chain.id, set(placements))
        end = before or (max(of_bets, default=(0, 0))[0], MAX_LOG_INDEX)
        replay = self._replay(end[0])
        replay.recall(of_bets, end)
        return replay.deriver

    def open_bets(self, placements: Collection[Position]) -> Iterator[tuple[Deriver, Placement]]:
        """Yields the bets that these logs placed, and any tied to them, as they stand after their last turn."""
        for _, positions in groupby(sorted(placements), key=lambda position: self._start_of(position[0])):
            deriver = self.deriver(list(positions))
            yield from ((deriver, placement) for placement in deriver.open_bets())
