"""Brings bets back from their stored logs, since only their verdicts and sums are kept as rows."""

from collections.abc import Collection, Iterator
from itertools import groupby

from countroom.reports.session import Chain, Session
from indexer.store import gaps, history
from indexer.store.chain import ChainStore, read_state
from indexer.sync.writer import Writer
from verifier.books.derive import Deriver
from verifier.books.pairing import Placement
from verifier.evm.logs import MAX_LOG_INDEX, Position


class Recall:
    """Sees the rules as the cursor that judged a bet saw them: the history's or the lead's, since the last gap."""

    def __init__(self, session: Session, chain: Chain) -> None:
        self._connection, self._chain, self._plan = session.connection, chain, session.config.plan(chain.name)
        self._lead = session.lead(chain)
        self._starts = [0, *(last + 1 for _, last in gaps.of_chain(session.connection, chain.id))]
        self._starts += [self._lead.own_blocks[0]] if self._lead else []

    def _start_of(self, block_number: int) -> int:
        return max(start for start in self._starts if start <= block_number)

    def _reader(self, block_number: int) -> Writer:
        """One that has recalled nothing, has no node, and is never asked to write."""
        is_lead = self._lead is not None and block_number >= self._lead.own_blocks[0]
        state = self._lead if is_lead else read_state(self._connection, self._chain.name)
        assert state
        return Writer(self._plan, ChainStore(self._connection, state), None, blank_at=block_number)

    def blank(self, block_number: int) -> Deriver:
        return self._reader(block_number).deriver

    def deriver(self, placements: Collection[Position], before: Position | None = None) -> Deriver:
        """One in which the bets that these logs placed are open, with their turns up to `before`."""
        of_bets = history.logs_of_bets(self._connection, self._chain.id, set(placements))
        end = before or (max(of_bets, default=(0, 0))[0], MAX_LOG_INDEX)
        reader = self._reader(end[0])
        reader.recall(of_bets, end)
        return reader.deriver

    def open_bets(self, placements: Collection[Position]) -> Iterator[tuple[Deriver, Placement]]:
        """Those of these logs, and any that are tied to them, as they stand after their last turn."""
        for _, positions in groupby(sorted(placements), key=lambda position: self._start_of(position[0])):
            deriver = self.deriver(list(positions))
            yield from ((deriver, placement) for placement in deriver.open_bets())
