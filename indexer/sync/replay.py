"""From logs and a source to rows. Every command that has a chain behind it gets its deriver here."""

from collections.abc import Iterator, Mapping

from indexer.store import history, segments, spans
from indexer.store.segments import SegmentStore
from indexer.sync.plan import Plan
from indexer.sync.source import ChainSource
from verifier.books.memory import Memory
from verifier.books.rows import Batch
from verifier.evm.logs import MAX_LOG_INDEX, Log, Position

_UNREAD_RATES_SECONDS = 15
_UNREAD_RATES = "it differs, and the history of its rates is not yet read"


class Replay:
    """A deriver for which it is as if every contract began at `first_block`, and the source that it asks.

    All that makes a late `start_block` safe thus makes a lead, the blocks after a gap, and `try` safe too.
    """

    def __init__(self, plan: Plan, source: ChainSource, first_block: int, memory: Memory | None = None) -> None:
        self._plan, self.source, self._first_block, self._store = plan, source, first_block, source.store
        narrowed = plan.starting_at(first_block) if first_block > plan.first_block else plan
        self.deriver = narrowed.deriver(self.source, memory)

    @staticmethod
    def unstored(plan: Plan, source: ChainSource, first_block: int) -> "Replay":
        """Returns a replay for a command with no database, with the rates that events set before this block."""
        replay = Replay(plan, source, first_block)
        replay.recall(set(), (first_block, 0))
        return replay

    @staticmethod
    def resumed(
        plan: Plan, source: ChainSource, store: SegmentStore, former: "Replay | None", last_block: int
    ) -> "Replay":
        """Returns a replay that stands at `last_block`, where the segment's rows end, with its open bets.

        `former` has derived the same logs up to there, and perhaps further. Its bets that have not changed since are
        taken over, so that a reorg handles again only the logs of the bets that it touched.
        """
        connection, segment = store.connection, store.segment
        replay = Replay(plan, source, segment.first_block, history.load_memory(connection, segment))
        pending = history.pending(connection, segment.chain, segment.blocks)
        unchanged = {
            game: [each for each in game.unchanged_since(last_block) if each.place in pending]
            for game in (former.deriver.games.values() if former else ())
        }
        others = pending.difference(each.place for own in unchanged.values() for each in own)
        of_bets = history.logs_of_bets(connection, segment.chain, {place[:2] for place in others})
        replay.recall(of_bets, (segment.last_block, MAX_LOG_INDEX))
        games = replay.deriver.games
        for game in games.values():
            game.keep_open(pending)
        for game, own in unchanged.items():
            if lasting := [each for each in own if each.log.position not in of_bets]:
                games[game.contract.address].take_over(game, lasting, last_block)
        for game in games.values():
            game.resume()
        return replay

    def recall(self, of_bets: set[Position], before: Position) -> None:
        """Shows the deriver these stored logs of bets, and the logs that set the rates."""
        source, node, unanswered_from = self.source, self.source.node, self.source.unanswered_from
        # A rule that can read its rates is better off with none of the earlier events than with some.
        topics = self.deriver.remembered_topics(only_needed=self._first_block > self._plan.first_block)
        unstored = source.rate_events_before(self._plan.starts, topics) + self._unread_rate_events(topics)
        of_bets = {position for position in of_bets if position < before}
        stored, of_rules = list[Log](), set[Position]()
        if store := self._store:
            of_rules = history.rule_positions(store.connection, store.segment.chain, before[0])
            stored = history.transactions_at(store.connection, store.segment.chain, of_bets | of_rules)
        logs = {log.position: log for log in unstored + stored}
        of_rules = {
            position
            for position in of_rules.union(log.position for log in unstored) & logs.keys()
            if position < before and (position[0] >= self._first_block or logs[position].address in topics)
        }
        source.node = node if unstored else None  # What stored logs needed is stored too.
        self.deriver.recall([logs[position] for position in sorted(logs)], of_bets, of_rules)
        source.node, source.unanswered_from = node, unanswered_from

    def _unread_rate_events(self, topics: Mapping[bytes, set[bytes]]) -> list[Log]:
        """Fetches the events that set rates in the unread blocks between a contract's start and the first block."""
        if self._store and not self._store.segment.is_lead:
            return []
        earlier = segments.of_chain(self._store.connection, self._plan.name) if self._store else []
        logs: list[Log] = []
        for address in topics.keys() & self._plan.starts.keys():
            read = [span for each in earlier if not each.is_lead for span in each.logs_read.get(address.hex(), ())]
            wanted = spans.within([(self._plan.starts[address], self._first_block - 1)], (0, self._first_block))
            for first, last in spans.without(wanted, read + segments.gaps_of(earlier)):
                found = self.source.rate_events(address, topics[address], range(first, last + 1), _UNREAD_RATES_SECONDS)
                if found is None:
                    self.deriver.doubt_rates([address], _UNREAD_RATES)
                logs += found or []
        return logs

    def batches(self, first_block: int) -> Iterator[tuple[int, Batch]]:
        """Derives the segment's stored logs from this block on, and yields each batch after its last block."""
        assert self._store
        store, segment, starts = self._store, self._store.segment, self._plan.starts

        def page(first_block: int) -> tuple[int, list[Log]] | None:
            if first_block > segment.indexed_block:
                return None
            last_block = history.page_end(store.connection, segment.chain, first_block, segment.indexed_block)
            logs = history.logs_between(store.connection, segment.chain, first_block, last_block)
            return last_block, [log for log in logs if starts.get(log.address, last_block + 1) <= log.block_number]

        ahead = page(first_block)
        while ahead:
            last_block, logs = ahead
            is_last = last_block == segment.indexed_block and segment.indexed_hash
            batch = self.deriver.derive(logs, segment.cursor if is_last else None)
            ahead = page(last_block + 1)  # Now, so that the connection is free for writing this batch.
            yield last_block, batch
