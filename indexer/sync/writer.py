"""Derives and commits one chain's logs. It needs no node, and uses one, if given, only to call getters."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from indexer.node.client import Node
from indexer.store import chain, gaps, history, incidents, lead, rows, usage
from indexer.store.chain import ChainStore, ConflictError
from indexer.store.database import Connection
from indexer.store.gaps import Span
from indexer.sync import audit
from indexer.sync.archive import Write
from indexer.sync.plan import Plan
from indexer.sync.source import ChainSource, Doubt
from verifier.books.blindness import blindness_of
from verifier.books.findings import Finding
from verifier.books.rows import Batch
from verifier.evm.logs import MAX_LOG_INDEX, NOT_HEX, Header, Log, Logs, Position

Progress = Callable[[str, int, int], None]
"""Takes what is being done, the block reached, and the block aimed for."""
_LEAD_SEARCH_SECONDS = 15


def reverify_chain(plan: Plan, connection: Connection, progress: Progress) -> None:
    """Derives everything again by the plan's rules, taking turns with a daemon that writes to the same chain."""
    if chain.read_state(connection, plan.name) is None:
        return
    chain.register(connection, plan.name, plan.settings, plan.followed.values(), plan.rules_hash, plan.text_hash)
    with chain.turn(connection, plan.name) as state:
        store = ChainStore(connection, state)
        Writer(plan, store, None).derive_again(0, progress)
        if not store.backfills():
            incidents.retract_emptied(connection, state.id)


class Writer:
    """After an exception its state is ahead of the database's: drop it, and make another."""

    def __init__(
        self,
        plan: Plan,
        store: ChainStore,
        node: Node | None,
        *,
        blank_at: int | None = None,
        doubt: Doubt | None = None,
    ) -> None:
        """With `blank_at`, it recalls nothing, and follows the rules that held at that block."""
        self.plan, self.store = plan, store
        self.chain = store.state.id
        self._node, self._doubt = node, doubt
        self.missing_placements: list[Span] = []
        """Where the last deriving again would have had us look for bets that were settled and not placed."""
        self.gaps = gaps.of_chain(store.connection, self.chain)
        state = store.state
        is_current = not state.is_stale and state.derive_from != 0 and state.rules_hash == plan.rules_hash
        self.reload(blank_at, recall=is_current and blank_at is None)

    def reset(self) -> None:
        """After an exception that left the connection sound."""
        self.store.wait_quietly()
        state = chain.read_state(self.store.connection, self.plan.name, is_lead=self.store.state.is_lead)
        if state is None or state.rules_hash != self.plan.rules_hash:
            raise ConflictError(f"Another process has changed what is stored of {self.plan.name}.")
        self.store.state = state
        self.reload()

    def reload(self, after_block: int | None = None, *, recall: bool = True) -> None:
        """Goes back to what the database holds. After a gap or in a lead, it is as if the contracts began there."""
        state, connection = self.store.state, self.store.connection
        after_block = state.indexed_block if after_block is None else after_block
        crossed = [min(last, after_block) + 1 for first, last in self.gaps if first <= after_block]
        self._first_block = first = max([state.own_blocks[0], *crossed])
        plan = self.plan.starting_at(first) if first > self.plan.first_block else self.plan
        self.era = object()
        """Changes whenever what was derived may have."""
        self.source = ChainSource(plan.settings, self.store, self._node, self._doubt)
        memory = history.load_memory(connection, self.chain, state.own_blocks) if recall else None
        self.deriver = plan.deriver(self.source, memory)
        if recall:
            pending = history.pending(connection, self.chain, (first, state.own_blocks[1]))
            of_bets = history.logs_of_bets(connection, self.chain, {place[:2] for place in pending})
            self.recall(of_bets, (state.own_blocks[1], MAX_LOG_INDEX))
            self.deriver.keep_open(pending)

    def recall(self, of_bets: set[Position], before: Position) -> None:
        """Shows a fresh deriver these logs of bets, and those that set the rules."""
        source, connection, unanswered_from = self.source, self.store.connection, self.source.unanswered_from
        # A rule that can read its rates is better off with none of the earlier events than with some.
        topics = self.deriver.remembered_topics(only_needed=self._first_block > self.plan.first_block)
        unstored = source.rate_events_before(self.plan.starts, topics)
        unstored += self._before_lead(topics) if self.store.state.is_lead else []
        of_bets = {position for position in of_bets if position < before}
        of_rules = {each for each in history.rule_positions(connection, self.chain, before[0]) if each < before}
        stored = history.transactions_at(connection, self.chain, of_bets | of_rules)
        logs = {log.position: log for log in unstored + stored}
        of_rules = {
            position
            for position in of_rules.union(log.position for log in unstored) & logs.keys()
            if position < before and (position[0] >= self._first_block or logs[position].address in topics)
        }
        source.node = self._node if unstored else None  # What stored logs needed is stored too.
        self.deriver.recall([logs[position] for position in sorted(logs)], of_bets, of_rules)
        source.node, source.unanswered_from = self._node, unanswered_from

    def _before_lead(self, topics: Mapping[bytes, set[bytes]]) -> list[Log]:
        """The remembered events that the first cursor has not reached."""
        logs: list[Log] = []
        last = self.store.state.own_blocks[0] - 1
        for address in topics.keys() & self.plan.starts.keys():
            first = max(lead.first_unread(self.store.connection, self.chain, address), self.plan.starts[address])
            found = self.source.rate_events(address, topics[address], range(first, last + 1), _LEAD_SEARCH_SECONDS)
            if found is None:
                self.deriver.doubt_rates([address], "it differs, and the history of its rates is still being read")
            logs += found or []
        return logs

    def next_gap(self, after_block: int) -> Span | None:
        """What is left of it."""
        last_own = self.store.state.own_blocks[1]
        ahead = [(max(a, after_block + 1), min(b, last_own)) for a, b in self.gaps if b > after_block and a <= last_own]
        return ahead[0] if ahead and ahead[0][0] <= ahead[0][1] else None

    def cross(self, last_block: int, header: Header | None) -> None:
        """Moves the cursor to the end of a gap that begins just after it."""
        time = header.time if header else self.store.state.indexed_time
        cursor = {"indexed_block": last_block, "indexed_hash": header and header.hash, "indexed_time": time}
        with self.store.transaction(**cursor, final_block=last_block, final_hash=None, final_time=time):
            self._start_after(last_block)

    def _start_after(self, gap_end: int) -> None:
        for write in self.source.take_writes():
            write(self.store.connection)
        rows.write_checkpoint(self.store.connection, self.chain, gap_end, self.deriver.book.memory.across_gap())
        self.reload(gap_end)

    def append(self, logs: Logs, batch: Batch, end: Header, then: Callable[[], None], **changes: Any) -> None:
        """One step, one transaction, in the background."""
        reads = self.source.take_writes()

        def write(connection: Connection, version: int) -> None:
            self.store_usage(connection)
            rows.write_logs(connection, self.chain, logs)
            self._write(connection, version, batch, reads, end.number)
            if batch.findings:
                incidents.gather(connection, self.chain)
            if batch.closed or batch.turns:
                incidents.clear_stuck(connection, self.chain)

        self.store.commit(
            write, then, indexed_block=end.number, indexed_hash=end.hash, indexed_time=end.time, **changes
        )

    def _write(self, connection: Connection, version: int, batch: Batch, reads: list[Write], last_block: int) -> None:
        for write in reads:
            write(connection)
        if self.store.state.is_lead:  # Its first bets were placed before it began, which is no sign of blindness.
            batch.blindness = {}
        rows.write_batch(connection, self.chain, version, batch, last_block)

    def store_usage(self, connection: Connection) -> None:
        if self._node:
            usage.add(connection, self.store.state, self._node.meter.take())

    def unseen(self, found: Logs) -> list[Log]:
        """Those that are not stored, or whose stored copy a reply garbled."""
        logs = list(found)
        if not logs:
            return []
        stored = history.logs_between(self.store.connection, self.chain, logs[0].block_number, logs[-1].block_number)
        by_position = {log.position: log for log in stored}
        return [log for log in logs if (old := by_position.get(log.position)) is None or self._corrects(log, old)]

    def _corrects(self, log: Log, old: Log) -> bool:
        """Either reply may be the garbled one, so the receipt decides."""
        if log.content == old.content or log.block_hash != old.block_hash or log.data.startswith(NOT_HEX):
            return False
        if old.data.startswith(NOT_HEX):
            return True
        [receipt] = self._node.receipt_logs([log.tx_hash]) if self._node else [None]
        if receipt is None:
            return len(log.topics + log.data) > len(old.topics + old.data)
        return any(each.content == log.content for each in receipt)

    def add(self, logs: list[Log], backfilled_to: int | None = None) -> None:
        """Stores logs of blocks behind the cursor, and notes that those must be derived again."""
        first_blocks = [log.block_number for log in logs[:1]] + [self.store.state.derive_from]
        derive_from = min((block for block in first_blocks if block is not None), default=None)
        cursor = self.store.state.indexed_block
        changes = {} if backfilled_to is None else {"is_backfilling": backfilled_to < cursor}
        with self.store.transaction(derive_from=derive_from, **changes):
            history.drop_logs(self.store.connection, self.chain, [log.position for log in logs])
            rows.write_logs(self.store.connection, self.chain, logs)
            if backfilled_to is not None:
                scope = {"id": self.chain, "block": backfilled_to, "cursor": cursor}
                self.store.connection.execute(chain.SQL["note_backfilled"], scope)

    def report(self, findings: list[Finding], writes: Sequence[Write] = ()) -> None:
        """For findings that no log gives."""
        with self.store.transaction() as version:
            for each in [*self.source.take_writes(), *writes]:
                each(self.store.connection)
            rows.write_findings(self.store.connection, self.chain, version, findings)
            incidents.gather(self.store.connection, self.chain)

    def derive_again(self, from_block: int, progress: Progress) -> None:
        """In one transaction, so that readers see the old verdicts or the new ones and never a mixture."""
        if self.store.backfills():  # Settlements whose bets are still to be fetched would be taken for orphans.
            return
        with self.store.transaction(is_stale=False, derive_from=None) as version:
            self._replay(from_block, version, progress)

    def undo(self, fork: Header | None, fork_block: int) -> None:
        """Drops the blocks after the fork, which have left the chain."""
        state = self.store.state
        changes = {"indexed_block": fork_block, "indexed_hash": fork and fork.hash, "indexed_time": fork and fork.time}
        if fork_block < state.final_block:
            changes |= {"final_block": fork_block, "final_hash": fork and fork.hash, "final_time": fork and fork.time}
        from_block = fork_block + 1 if state.derive_from is None else min(fork_block + 1, state.derive_from)
        is_waiting = bool(self.store.backfills())
        with self.store.transaction(derive_from=0 if is_waiting else None, **changes) as version:
            history.drop_blocks_after(self.store.connection, state, fork_block)
            if fork_block < state.final_block and state.final_hash:
                detail = (
                    f"A reorg replaced the blocks after {fork_block}, though those up to {state.final_block} were "
                    "final. It has been undone, so reports and statements that covered them may have changed."
                )
                incidents.raise_condition(self.store.connection, self.chain, None, "deep_reorg", "critical", detail)
            if not is_waiting:
                self._replay(from_block, version, lambda *_: None)

    def _replay(self, from_block: int, version: int, progress: Progress) -> None:
        store, state = self.store, self.store.state
        after_block = checkpoint = history.rewind(store.connection, state, from_block)
        self.reload(checkpoint)
        self.missing_placements = []
        if not state.is_lead:
            runs = {each: blindness_of(self.deriver.book.memory, each) for each in self.plan.starts}
            rows.set_blindness(store.connection, self.chain, runs)
        unanswered = []
        while True:
            gap = self.next_gap(after_block)
            gap = gap if gap and gap[1] <= state.indexed_block else None
            last_block = gap[0] - 1 if gap else state.indexed_block
            self._replay_run(after_block + 1, last_block, version, progress)
            findings = audit.stored_findings(self.deriver, store, after_block, last_block)
            rows.write_findings(store.connection, self.chain, version, findings)
            unanswered += [] if self.source.unanswered_from is None else [self.source.unanswered_from]
            if not gap:
                break
            self._start_after(after_block := gap[1])

        history.keep_findings_after(store.connection, self.chain, state.own_blocks[1], version)
        incidents.gather(store.connection, self.chain)
        incidents.withdraw_underived(store.connection, self.chain, checkpoint, version)
        if unanswered:
            store.leave_to_derive(min(unanswered))

    def _replay_run(self, first_block: int, run_end: int, version: int, progress: Progress) -> None:
        """Of blocks with no gap among them."""
        store, state, starts = self.store, self.store.state, self.plan.starts

        def page(first_block: int) -> tuple[int, list[Log]]:
            last_block = history.page_end(store.connection, self.chain, first_block, run_end)
            logs = history.logs_between(store.connection, self.chain, first_block, last_block)
            return last_block, [log for log in logs if starts.get(log.address, last_block + 1) <= log.block_number]

        cursor = store.cursor if state.indexed_hash and run_end == state.indexed_block else None
        ahead = page(first_block) if first_block <= run_end else None
        while ahead:
            last_block, logs = ahead
            batch = self.deriver.derive(logs, cursor if last_block == run_end else None)
            self.missing_placements += batch.missing_placements
            ahead = None if last_block == run_end else page(last_block + 1)
            reads = self.source.take_writes()
            store.in_background(partial(self._write, version=version, batch=batch, reads=reads, last_block=last_block))
            progress("verifying", last_block, state.indexed_block)
