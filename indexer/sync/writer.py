"""Derives and commits one chain's logs. It needs no node, and uses one, if given, only to call getters."""

from collections.abc import Callable
from functools import partial
from typing import Any

from indexer.node.client import Node
from indexer.store import chain, history, incidents, rows
from indexer.store.chain import ChainStore
from indexer.store.database import Connection
from indexer.sync import audit
from indexer.sync.chain_source import ChainSource, Write
from indexer.sync.plan import Plan
from verifier.books.records import Batch, Finding
from verifier.books.runs import unverifiable_run
from verifier.evm.logs import NOT_HEX, Header, Log, Logs

Progress = Callable[[str, int, int], None]
"""Takes what is being done, the block reached, and the block aimed for."""


def reverify_chain(plan: Plan, connection: Connection, progress: Progress) -> None:
    """Derives everything again by the plan's rules, taking turns with a daemon that writes to the same chain."""
    if chain.read_state(connection, plan.name) is None:
        return
    chain.register(connection, plan.name, plan.settings, plan.followed.values(), plan.rules_hash)
    with chain.turn(connection, plan.name) as state:
        Writer(plan, ChainStore(connection, state), None).derive_again(0, progress)


class Writer:
    """After an exception its state is ahead of the database's: drop it, and make another."""

    def __init__(self, plan: Plan, store: ChainStore, node: Node | None) -> None:
        self.plan, self.store = plan, store
        self.chain = store.state.id
        self._node = node
        self.missing_placements: list[tuple[int, int]] = []
        """Where the last deriving again would have had us look for bets that were settled and not placed."""
        self.reload(recall=not store.state.is_stale and store.state.derive_from != 0)

    def reload(self, *, recall: bool = True) -> None:
        """Goes back to what the database holds."""
        connection = self.store.connection
        self.source = ChainSource(self.plan.settings, self.store, None)
        self.deriver = self.plan.deriver(self.source, history.load_memory(connection, self.chain) if recall else None)
        if recall:
            pending, of_rules = history.pending(connection, self.chain), history.rule_positions(connection, self.chain)
            of_bets = history.logs_of_bets(connection, self.chain, {place[:2] for place in pending})
            self.deriver.recall(history.transactions_at(connection, self.chain, of_bets | of_rules), of_bets, of_rules)
            self.deriver.keep_open(pending)
            self.source.take_writes()
        self.source.node, self.source.unanswered_from = self._node, None

    def append(self, logs: Logs, batch: Batch, end: Header, then: Callable[[], None], **changes: Any) -> None:
        """One step, one transaction, in the background."""
        reads = self.source.take_writes()

        def write(connection: Connection, version: int) -> None:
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
        rows.write_batch(connection, self.chain, version, batch, last_block)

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

    def report(self, findings: list[Finding], write: Write | None = None) -> None:
        """For findings that no log gives."""
        with self.store.transaction() as version:
            for each in [*self.source.take_writes(), *([write] if write else [])]:
                each(self.store.connection)
            rows.write_findings(self.store.connection, self.chain, version, findings)
            incidents.gather(self.store.connection, self.chain)

    def derive_again(self, from_block: int, progress: Progress) -> None:
        """In one transaction, so that readers see the old verdicts or the new ones and never a mixture."""
        with self.store.transaction(is_stale=bool(self.store.backfills()), derive_from=None) as version:
            self._replay(from_block, version, progress)

    def undo(self, fork: Header | None, fork_block: int) -> None:
        """Drops the blocks after the fork, which have left the chain."""
        state = self.store.state
        changes = {"indexed_block": fork_block, "indexed_hash": fork and fork.hash, "indexed_time": fork and fork.time}
        if fork_block < state.final_block:
            changes |= {"final_block": fork_block, "final_hash": fork and fork.hash, "final_time": fork and fork.time}
        from_block = fork_block + 1 if state.derive_from is None else min(fork_block + 1, state.derive_from)
        with self.store.transaction(derive_from=None, **changes) as version:
            history.drop_blocks_after(self.store.connection, self.chain, fork_block)
            if fork_block < state.final_block and state.final_hash:
                detail = (
                    f"A reorg replaced the blocks after {fork_block}, though those up to {state.final_block} were "
                    "final. It has been undone, so reports and statements that covered them may have changed."
                )
                incidents.raise_condition(self.store.connection, self.chain, None, "deep_reorg", "critical", detail)
            self._replay(from_block, version, lambda *_: None)

    def _replay(self, from_block: int, version: int, progress: Progress) -> None:
        store, state, starts = self.store, self.store.state, self.plan.starts
        checkpoint = history.rewind(store.connection, self.chain, from_block)
        self.reload()
        self.missing_placements = []
        memory = self.deriver.book.memory
        rows.set_unverifiable_runs(
            store.connection, self.chain, {each: unverifiable_run(memory, each) for each in starts}
        )

        def page(first_block: int) -> tuple[int, list[Log]]:
            last_block = history.page_end(store.connection, self.chain, first_block, state.indexed_block)
            logs = history.logs_between(store.connection, self.chain, first_block, last_block)
            return last_block, [log for log in logs if starts.get(log.address, last_block + 1) <= log.block_number]

        cursor = store.cursor if state.indexed_hash else None
        ahead = page(checkpoint + 1) if checkpoint < state.indexed_block else None
        while ahead:
            last_block, logs = ahead
            is_last = last_block == state.indexed_block
            batch = self.deriver.derive(logs, cursor if is_last else None)
            self.missing_placements += batch.missing_placements
            ahead = None if is_last else page(last_block + 1)
            reads = self.source.take_writes()
            store.in_background(partial(self._write, version=version, batch=batch, reads=reads, last_block=last_block))
            progress("verifying", last_block, state.indexed_block)

        findings = audit.stored_findings(self.deriver, store, after_block=checkpoint)
        rows.write_findings(store.connection, self.chain, version, findings)
        incidents.gather(store.connection, self.chain)
        incidents.withdraw_underived(store.connection, self.chain, checkpoint, version)
        if self.source.unanswered_from is not None:
            query = "UPDATE chains SET derive_from = %s WHERE id = %s"
            store.connection.execute(query, [self.source.unanswered_from, self.chain])
