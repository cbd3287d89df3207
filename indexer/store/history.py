"""Reads back what is stored of a chain, and winds it back."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import msgspec

from indexer.store.database import Connection, fetch_value
from indexer.store.log_rows import stored_log
from indexer.store.rows import RUN_BLOCKS, add_to_totals
from indexer.store.sql import statements
from verifier.books.memory import Memory
from verifier.books.records import BetPlace
from verifier.books.verdict import STATUSES
from verifier.evm.logs import MAX_BLOCK, Log, Position

SQL = statements(__file__)
_PAGE_LOGS = 4_000


def _logs(connection: Connection, name: str, parameters: Any) -> list[Log]:
    return list(map(stored_log, connection.execute(SQL[name], parameters, binary=True).fetchall()))


def logs_between(connection: Connection, chain: int, first_block: int, last_block: int) -> list[Log]:
    return _logs(connection, "logs_between", [chain, first_block, last_block])


def page_end(connection: Connection, chain: int, first_block: int, last_block: int) -> int:
    """The last block of a run from `first_block` whose logs fit in memory with ease."""
    end: int | None = fetch_value(connection, SQL["page_end"], [chain, first_block, _PAGE_LOGS])
    return last_block if end is None else min(end, last_block)


def drop_logs(connection: Connection, chain: int, positions: Collection[Position]) -> None:
    connection.execute(SQL["drop_logs"], [chain, [each[0] for each in positions], [each[1] for each in positions]])


def transactions_at(connection: Connection, chain: int, wanted: Collection[Position]) -> list[Log]:
    """The logs at these positions, and the others of their transactions."""
    scope = {"chain": chain, "blocks": [each[0] for each in wanted], "indexes": [each[1] for each in wanted]}
    return _logs(connection, "transactions_at", scope)


def rule_positions(connection: Connection, chain: int) -> set[Position]:
    return set(connection.execute("SELECT block_number, log_index FROM rule_logs WHERE chain = %s", [chain]))


def pending(connection: Connection, chain: int) -> set[BetPlace]:
    return set(connection.execute("SELECT block_number, log_index, part FROM pending WHERE chain = %s", [chain]))


def logs_of_bets(connection: Connection, chain: int, placements: set[Position]) -> set[Position]:
    """Their placements and turns."""
    scope = {"chain": chain, "blocks": [each[0] for each in placements], "indexes": [each[1] for each in placements]}
    return set(connection.execute(SQL["turns"], scope))


def load_memory(connection: Connection, chain: int) -> Memory:
    entries: dict[bytes, bytes] = {}
    changes = 0
    for is_whole, encoded in connection.execute(SQL["checkpoints"], {"chain": chain}, binary=True):
        checkpoint = msgspec.msgpack.decode(encoded)
        entries.update(checkpoint)
        changes += 0 if is_whole else max(len(checkpoint), 1)
    return Memory(entries, changes)


def known_block(connection: Connection, chain: int, at_most: int) -> tuple[int, bytes] | None:
    """The number and hash of the latest block, up to this one, whose hash we hold."""
    return connection.execute(SQL["known_block"], {"chain": chain, "block": at_most}).fetchone()


def drop_blocks_after(connection: Connection, chain: int, block_number: int) -> None:
    """For blocks that have left the chain."""
    connection.execute(SQL["drop_blocks"], {"chain": chain, "block": block_number})
    connection.execute(SQL["lower_cursors"], {"chain": chain, "block": block_number})


def rewind(connection: Connection, chain: int, from_block: int) -> int:
    """Removes derived rows, but for findings, back to a checkpoint before `from_block`. Returns its block."""
    query = "SELECT coalesce(max(block_number), -1) FROM checkpoints WHERE chain = %s AND block_number < %s"
    checkpoint: int = fetch_value(connection, query, [chain, from_block])
    scope = {"chain": chain, "block": checkpoint}
    if checkpoint >= 0:
        add_to_totals(connection, chain, checkpoint + 1, MAX_BLOCK, sign=-1)
        connection.execute(SQL["reopen_bets"], scope)
    connection.execute(SQL["drop_emptied_totals"], scope | {"run_blocks": RUN_BLOCKS})
    connection.execute(SQL["rewind_ledger"], scope)
    connection.execute(SQL["drop_derived"], scope)
    return checkpoint


def stuck_positions(connection: Connection, chain: int) -> set[Position]:
    query = "SELECT block_number, log_index FROM findings WHERE chain = %s AND kind = 'stuck'"
    return set(connection.execute(query, [chain]).fetchall())


def forget_unanswered(connection: Connection, chain: int, first_block: int, last_block: int) -> None:
    """So that the node is asked again. State is read at the block before a log's."""
    connection.execute(SQL["forget_unanswered"], {"chain": chain, "first": first_block - 1, "last": last_block})


class Census(msgspec.Struct):
    last_block: int
    logs: int
    bets: Counter[str]
    findings: set[bytes]

    def changes_since(self, before: "Census") -> dict[str, Any]:
        return {
            "logs_added": self.logs - before.logs,
            "findings_added": len(self.findings - before.findings),
            "findings_removed": len(before.findings - self.findings),
            "bets": {status: self.bets[status] - before.bets[status] for status in STATUSES},
        }


def census(connection: Connection, chain: int, first_block: int, last_log_block: int, last_block: int) -> Census:
    """Counts a range's logs, and all that they could bear on up to `last_block`."""
    scope = {"chain": chain, "first": first_block, "last_log": last_log_block, "last": last_block}
    counts: Counter[str] = Counter(dict(connection.execute(SQL["census"], scope).fetchall()))
    query = "SELECT id FROM findings WHERE chain = %(chain)s AND block_number <= %(last)s"
    return Census(last_block, counts["logs"], counts, {row[0] for row in connection.execute(query, scope)})
