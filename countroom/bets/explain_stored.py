"""Finds in the database the bets that a transaction placed, played on or closed."""

from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter

from countroom.bets.recall import Recall
from countroom.bets.story import Story, names_bet
from countroom.bets.working import closed_bet, open_bet
from countroom.reports.session import Chain, Session
from countroom.reports.shapes import Json, stored_finding
from indexer.store import history
from indexer.store.database import Row, fetch
from indexer.store.sql import statements
from verifier.books.pairing import BetPlace
from verifier.evm.logs import MAX_BLOCK, Log, Position

SQL = statements(__file__)
ExplainedBet = tuple[Story, Json]
"""This pairs a bet's logs with its working."""
_VERDICT = ("status", "reason", "draw_ok", "amounts_ok", "cash_ok", "draw_reason", "cash_reason")
_BLOCKS_TO_A_DRAW = 1_000
_MOST_LOGS_IN_A_GAME = 20_000
"""A bet's page looks through at most this many of the events that no rule reads, from its placement on."""


class StoredBets:
    """Explains one chain's bets with their stored verdicts, and works out their arithmetic again from the logs."""

    def __init__(self, session: Session, chain: Chain) -> None:
        self._connection, self._chain = session.connection, chain
        self._recall = Recall(session, chain)
        self.blank = self._recall.blank(0)

    def _fetch(self, name: str, **scope: object) -> list[Row]:
        return fetch(self._connection, SQL[name], {"chain": self._chain.id, **scope})

    def _positions(self, name: str, **scope: object) -> set[Position]:
        return set(self._connection.execute(SQL[name], {"chain": self._chain.id, **scope}))

    def _logs_at(self, positions: set[Position]) -> list[Log]:
        logs = history.transactions_at(self._connection, self._chain.id, positions) if positions else []
        return [log for log in logs if log.position in positions]

    def logs_of(self, tx_hash: bytes, block: int) -> list[Log]:
        logs = history.logs_of_block(self._connection, self._chain.id, block)
        return [log for log in logs if log.tx_hash == tx_hash]

    def bets_of(self, logs: list[Log], drawn_by: int = 0) -> list[ExplainedBet]:
        """Returns the bets that one transaction's logs closed, placed or played on, as they stand now.

        A failed draw is looked for soon after an open bet's placement, and up to the block `drawn_by`.
        """
        tx_hash, block = logs[0].tx_hash, logs[0].block_number
        closings = {(block, tx_hash): None}
        placements = self._positions("turned", block=block, log_indexes=[log.log_index for log in logs])
        placements |= {log.position for log in logs} | self._named_by(logs)
        still_open: set[BetPlace] = set()
        for number, positions in groupby(sorted(placements), key=itemgetter(0)):
            scope = {"block": number, "log_indexes": [log_index for _, log_index in positions]}
            still_open |= {(number, row["log_index"], row["part"]) for row in self._fetch("open_at", **scope)}
            closings |= {(row["block_number"], row["tx_hash"]): None for row in self._fetch("closing", **scope)}
        explained = [each for closing in closings for each in self._closed_in(*closing)]
        recalled = self._recall.open_bets({place[:2] for place in still_open})
        explained += [
            (Story(self._chain.chain_id, deriver, placement, None), open_bet(deriver, placement))
            for deriver, placement in sorted(recalled, key=lambda each: each[1].place)
            if placement.place in still_open
        ]
        for story, _ in explained:
            if story.placement and (story.placement.log.position in placements or story.last.log.tx_hash == tx_hash):
                self._add_turns(story, logs)
        explained = [(story, bet) for story, bet in explained if any(log.tx_hash == tx_hash for log in story.logs)]
        for story, _ in explained:
            story.find_failed_draw(max(story.last.log.block_number + _BLOCKS_TO_A_DRAW, drawn_by))
        return explained

    def _named_by(self, logs: list[Log]) -> set[Position]:
        """Finds the placements that events with no handler name, if the transaction has nothing that a rule reads."""
        routes = [self.blank.routes.get(log.address, {}).get(log.topics[:32]) for log in logs]
        named: set[Position] = set()
        if any(routes):
            return named
        for log in logs:
            if log.address not in self.blank.games:
                continue
            recalled = self._recall.open_bets(
                self._positions("open_during", block=log.block_number, contract=log.address)
            )
            named |= {each.log.position for deriver, each in recalled if names_bet(deriver, log, each)}
        return named

    def _add_turns(self, story: Story, asked: list[Log]) -> None:
        assert story.placement
        block, topics = story.placement.log.block_number, story.unhandled_topics()
        unhandled = [log for log in asked if log.topics[:32] in topics]
        if topics:
            blocks = {"first": block, "last": story.close.log.block_number if story.close else MAX_BLOCK}
            wanted = {"contract": story.last.contract.address, "topics": topics, "most": _MOST_LOGS_IN_A_GAME}
            unhandled += self._logs_at(self._positions("of_topics", **blocks, **wanted))
        story.add_turns(unhandled)

    def _closed_in(self, block: int, tx_hash: bytes) -> list[ExplainedBet]:
        rows = self._fetch("closed_in", block=block, tx=tx_hash)
        if not rows:
            return []
        logs = self.logs_of(tx_hash, block)
        stored = {(row["log_index"], _place(row) or row["part"]): row for row in rows}
        places = [place for row in rows if (place := _place(row))]
        deriver = self._recall.deriver({place[:2] for place in places}, logs[0].position)
        deriver.book.keeps_bets = True
        batch, explained = deriver.derive(logs), []
        for bet in batch.bets:
            row = stored.get((bet.log.log_index, bet.placement.place if bet.placement else bet.part), {})
            if row:
                for name in _VERDICT:
                    setattr(bet.row, name, row[name])
            story = Story(self._chain.chain_id, deriver, bet.placement, bet)
            explained.append((story, closed_bet(deriver, batch, bet)))
        return explained

    def findings_near(self, logs: Iterable[Log]) -> list[Json]:
        """Returns the findings in these logs' transactions. A bet that ended with no event is matched by its block."""
        places = {(log.tx_hash, log.block_number) for log in logs}
        scope = {"transactions": [tx for tx, _ in places], "blocks": [block for tx, block in places if not tx]}
        return [stored_finding(self._chain.name, row) for row in self._fetch("findings", **scope)]


def _place(row: Row) -> BetPlace | None:
    return None if row["placed_block"] is None else (row["placed_block"], row["placed_log_index"], row["placed_part"])
