"""Brings bets back from their stored logs, since only their verdicts and sums are kept as rows."""

from collections.abc import Collection
from functools import cached_property

from countroom.reports.session import Chain, Session
from indexer.store import history
from indexer.store.chain import ChainStore, read_state
from indexer.sync.chain_source import ChainSource
from verifier.books.deriver import Deriver
from verifier.evm.logs import MAX_LOG_INDEX, Position


class Recall:
    def __init__(self, session: Session, chain: Chain) -> None:
        self._connection, self._chain = session.connection, chain.id
        self.plan, state = session.config.plan(chain.name), read_state(session.connection, chain.name)
        assert state
        self.source = ChainSource(self.plan.settings, ChainStore(session.connection, state), None)

    @cached_property
    def _of_rules(self) -> set[Position]:
        return history.rule_positions(self._connection, self._chain)

    def deriver(self, placements: Collection[Position], before: Position | None = None) -> Deriver:
        """One in which the bets that these logs placed are open, with their turns up to `before`."""
        of_bets = history.logs_of_bets(self._connection, self._chain, set(placements))
        end = before or (max(of_bets, default=(0, 0))[0], MAX_LOG_INDEX)
        of_bets, of_rules = ({each for each in logs if each < end} for logs in (of_bets, self._of_rules))
        deriver = self.plan.deriver(self.source)
        deriver.recall(history.transactions_at(self._connection, self._chain, of_bets | of_rules), of_bets, of_rules)
        return deriver
