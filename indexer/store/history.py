"""Reads back what is stored of a chain, and winds it back."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import msgspec

from indexer.store.database import Connection, fetch_value
from indexer.store.log_rows import stored_log
from indexer.store.rows import add_to_totals, drop_emptied_totals, write_checkpoint
from indexer.store.segments import Segment
from indexer.store.spans import Span
from indexer.store.sql import statements
from verifier.books.checks import STATUSES
from verifier.books.memory import Memory
from verifier.books.pairing import BetPlace
from verifier.evm.logs import FIRST_OWN_INDEX, MAX_BLOCK, Log, Position

SQL = statements(__file__)
_PAGE_LOGS = 4_000


def _logs(connection: Connection, name: str, parameters: Any) -> list[Log]:
    return list(map(stored_log, connection.execute(SQL[name], parameters, binary=True).fetchall()))


def logs_between(connection: Connection, chain: int, first_block: int, last_block: int) -> list[Log]:
    return _logs(connection, "logs_between", [chain, first_block, last_block])


def logs_of_block(connection: Connection, chain: int, block_number: int) -> list[Log]:
    return logs_between(connection, chain, block_number, block_number)


def page_end(connection: Connection, chain: int, first_block: int, last_block: int) -> int:
    """Returns the last block of a run from `first_block` whose logs fit in memory with ease."""
    end: int | None = fetch_value(connection, SQL["page_end"], [chain, first_block, _PAGE_LOGS])
    return last_block if end is None else min(end, last_block)


def drop_logs(connection: Connection, chain: int, positions: Collection[Position]) -> None:
    connection.execute(SQL["drop_logs"], [chain, [each[0] for each in positions], [each[1] for each in positions]])


def transactions_at(connection: Connection, chain: int, wanted: Collection[Position]) -> list[Log]:
    """Returns the logs at these positions, and the others of their transactions."""
    scope = {"chain": chain, "blocks": [each[0] for each in wanted], "indexes": [each[1] for each in wanted]}
    return _logs(connection, "transactions_at", scope)


def rule_positions(connection: Connection, chain: int, last_block: int = MAX_BLOCK) -> set[Position]:
    query = "SELECT block_number, log_index FROM rule_logs WHERE chain = %s AND block_number <= %s"
    return set(connection.execute(query, [chain, last_block]))


def pending(connection: Connection, chain: int, blocks: Span) -> set[BetPlace]:
    query = "SELECT block_number, log_index, part FROM pending WHERE chain = %s AND block_number BETWEEN %s AND %s"
    return set(connection.execute(query, [chain, *blocks]))


def logs_left_open(connection: Connection, chain: int, addresses: list[bytes], before_block: int) -> list[Log]:
    """Returns the logs of the transactions that placed these contracts' open bets, before this block."""
    placements = connection.execute(SQL["left_open"], [chain, before_block, addresses]).fetchall()
    return transactions_at(connection, chain, placements) if placements else []


def first_log_after(connection: Connection, chain: int, block_number: int) -> int | None:
    """Returns the number of the first later block that has a stored log."""
    query = "SELECT min(block_number) FROM logs WHERE chain = %s AND block_number > %s"
    block: int | None = fetch_value(connection, query, [chain, block_number])
    return block


def last_blocks_with_logs(connection: Connection, chain: int, blocks: range, most: int) -> list[int]:
    """Returns the last `most` of these blocks that have logs, in order."""
    rows = connection.execute(SQL["last_blocks_with_logs"], [chain, blocks.start, blocks.stop - 1, most])
    return sorted(block for (block,) in rows)


def logs_of_bets(connection: Connection, chain: int, placements: set[Position]) -> set[Position]:
    """Returns the positions of these bets' placements and turns, and of all logs of their groups."""
    scope = {"chain": chain, "blocks": [each[0] for each in placements], "indexes": [each[1] for each in placements]}
    return set(connection.execute(SQL["turns"], scope))


def load_memory(connection: Connection, segment: Segment) -> Memory:
    """Merges the segment's checkpoints. After a gap, the first is at the block before the segment's first."""
    first_block = segment.first_block - 1 if segment.goes_on_after_gap else segment.first_block
    entries: dict[bytes, bytes] = {}
    changes, scope = 0, {"chain": segment.chain, "first": first_block, "last": segment.last_block}
    for is_whole, encoded in connection.execute(SQL["checkpoints"], scope, binary=True):
        checkpoint = msgspec.msgpack.decode(encoded)
        entries.update(checkpoint)
        changes += 0 if is_whole else max(len(checkpoint), 1)
    return Memory(entries, changes)


def carry_across_gap(connection: Connection, earlier: Segment, later: Segment) -> None:
    chain, block_number = later.chain, later.first_block - 1
    connection.execute("DELETE FROM checkpoints WHERE (chain, block_number) = (%s, %s)", [chain, block_number])
    write_checkpoint(connection, chain, block_number, load_memory(connection, earlier).across_gap())


def known_block(connection: Connection, segment: Segment, at_most: int) -> tuple[int, bytes] | None:
    """Returns the number and hash of the segment's latest block, up to this one, whose hash we hold."""
    of_logs = connection.execute(SQL["known_block"], [segment.chain, segment.first_block, at_most]).fetchall()
    known = [*of_logs, (segment.indexed_block, segment.indexed_hash), (segment.final_block, segment.final_hash)]
    return max(((number, block_hash) for number, block_hash in known if block_hash and number <= at_most), default=None)


def drop_blocks_after(connection: Connection, segment: Segment, block_number: int) -> None:
    """Deletes what the node said about the segment's blocks after this one, which have left the chain."""
    connection.execute(
        SQL["drop_blocks"], {"chain": segment.chain, "block": block_number, "last": segment.next_block - 1}
    )


def rewind(connection: Connection, segment: Segment, from_block: int) -> int:
    """Removes derived rows, but for findings, back to a checkpoint before `from_block`. Returns its block."""
    scope = {"chain": segment.chain, "first": segment.first_block, "last": segment.last_block}
    checkpoint: int = fetch_value(connection, SQL["checkpoint"], scope | {"before": from_block})
    scope["block"] = checkpoint
    if checkpoint < 0 and segment.last_block == MAX_BLOCK:
        connection.execute(SQL["drop_totals"], scope)
    else:
        add_to_totals(connection, segment, (checkpoint + 1, segment.last_block), sign=-1)
        drop_emptied_totals(connection, segment.chain, checkpoint, is_lead=segment.is_lead)
        connection.execute(SQL["reopen_bets"], scope)
    connection.execute(SQL["rewind_ledger"], scope)
    connection.execute(SQL["drop_derived"], scope)
    return checkpoint


def own_logs(connection: Connection, chain: int, blocks: Span) -> list[Log]:
    """Returns the logs that we wrote ourselves, for what contracts did with no event."""
    return _logs(connection, "own_logs", [chain, *blocks, FIRST_OWN_INDEX])


def disputed_blocks(connection: Connection, chain: int, blocks: Span) -> list[int]:
    """Returns the blocks with a finding that rests on other evidence than the followed logs."""
    return [block for (block,) in connection.execute(SQL["disputed_blocks"], [chain, *blocks])]


def slowest_settlement(connection: Connection, chain: int, contract: bytes) -> int:
    """Returns the most blocks that any of the contract's recent bets took to settle."""
    blocks: int = fetch_value(connection, SQL["slowest_settlement"], [chain, contract])
    return blocks


def stuck_positions(connection: Connection, chain: int) -> set[Position]:
    query = "SELECT block_number, log_index FROM findings WHERE chain = %s AND kind = 'stuck'"
    return set(connection.execute(query, [chain]).fetchall())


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
