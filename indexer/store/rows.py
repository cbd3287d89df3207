"""Writes logs and what was derived from them."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec.structs import astuple

from indexer.store import log_rows
from indexer.store.database import Connection
from indexer.store.segments import Segment
from indexer.store.spans import Span
from indexer.store.sql import statements
from verifier.books.findings import Finding
from verifier.books.memory import Checkpoint
from verifier.books.rows import Batch, BetRow, Blindness
from verifier.evm.logs import Logs

SQL = statements(__file__)
RUN_BLOCKS = 16_384
"""A row of `totals` or `split_totals` covers this many blocks. A change needs a migration of the stored rows."""

_BETS = (
    f"bets ({', '.join(BetRow.__struct_fields__[:-1])}, chain)",
    "int8 int4 int4 int8 bytea bytea numeric bytea bytea int4 numeric bool numeric numeric numeric int8 int4 int4 "
    "numeric numeric numeric jsonb bytea numeric text bool bool bool text text text numeric "
    "numeric numeric float4 int4 numeric numeric int2",
)
_PENDING = "pending", "int2 int8 int4 int4"
_TURNS = "turns", "int2 int8 int8 int4 int8 int4 bool"
_UNUSED_DRAWS = "unused_draws", "int2 int8 bytea int8 int8 bytea"
_CHANGES = "changes", "int2 int8 int4 int4 int8 int4 int8 bytea bytea text text text text"
_DEBTS = "debts", "int8 int4 int4 bytea bytea bytea text bytea numeric bytea[] int2"
_RULE_LOGS = "rule_logs", "int2 int8 int4"
_TALLIES = "tallies", "int2 int8 float4 bytea bytea"
_LEDGER = "ledger", "int2 bytea bytea int8 int4 int8 numeric bytea"
_MOVES = "share_moves", "int2 bytea bytea int8 int4 numeric text numeric bytea"


def copy_rows(connection: Connection, table: tuple[str, str], rows: Iterable[Sequence[Any]]) -> None:
    if rows:
        with connection.cursor().copy(f"COPY {table[0]} FROM STDIN (FORMAT BINARY)") as copy:
            copy.set_types(table[1].split())
            for row in rows:
                copy.write_row(row)


def write_logs(connection: Connection, chain: int, logs: Logs) -> None:
    if logs:
        with connection.cursor().copy(f"COPY logs ({log_rows.COLUMNS}) FROM STDIN (FORMAT BINARY)") as copy:
            copy.write(logs.rows if isinstance(logs, log_rows.LogsWithRows) else log_rows.copy_data(chain, logs))


def write_batch(connection: Connection, segment: Segment, version: int, batch: Batch, last_block: int) -> None:
    chain = segment.chain
    if batch.rows:
        last_column, has_splits = (chain,), any(row.split for row in batch.rows)
        copy_rows(connection, _BETS, (fields[:-1] + last_column for fields in map(astuple, batch.rows)))
        add_to_totals(connection, segment, (batch.rows[0].block_number, last_block), sign=1, has_splits=has_splits)
    if batch.closed:
        places = zip(*(placement.place for placement in batch.closed), strict=True)
        connection.execute(SQL["close_pending"], [chain, *map(list, places)])
    copy_rows(connection, _PENDING, [(chain, *each.place) for each in batch.opened])
    copy_rows(connection, _TURNS, [(chain, t.block_number, *t.log, *t.placement, t.is_outcome) for t in batch.turns])
    copy_rows(connection, _UNUSED_DRAWS, [(chain, *astuple(each)) for each in batch.unused_draws])
    copy_rows(connection, _CHANGES, [(chain, *each.noticed_at, *astuple(each)[1:]) for each in batch.changes])
    copy_rows(connection, _DEBTS, [(*astuple(each), chain) for each in batch.debts])
    copy_rows(connection, _RULE_LOGS, [(chain, *position) for position in dict.fromkeys(batch.rule_logs)])
    entries = [(chain, e.pool, e.currency, *e.position, e.block_time, e.assets, e.books) for e in batch.ledger.values()]
    copy_rows(connection, _LEDGER, entries)
    copy_rows(
        connection,
        _MOVES,
        [(chain, m.pool, m.holder, *m.position, m.shares, m.line, m.value, m.currency) for m in batch.moves],
    )
    write_findings(connection, chain, version, batch.findings)
    copy_rows(connection, _TALLIES, [(chain, last_block, *each) for each in batch.resting_tallies])
    if batch.checkpoint:
        write_checkpoint(connection, chain, last_block, batch.checkpoint)
    set_blindness(connection, chain, batch.blindness)


def write_checkpoint(connection: Connection, chain: int, block_number: int, checkpoint: Checkpoint) -> None:
    row = chain, block_number, checkpoint.is_whole, msgspec.msgpack.encode(checkpoint.entries)
    connection.execute("INSERT INTO checkpoints VALUES (%s, %s, %s, %b)", row)


def set_blindness(connection: Connection, chain: int, by_contract: dict[bytes, Blindness]) -> None:
    for address, each in by_contract.items():
        connection.execute(SQL["set_blindness"], [each.run, json.dumps(each.differences), chain, address])


def add_to_totals(
    connection: Connection, segment: Segment, blocks: Span, *, sign: int, has_splits: bool = True
) -> None:
    scope = {"chain": segment.chain, "is_lead": segment.is_lead, "first": blocks[0], "last": blocks[1]}
    connection.execute(SQL["add_to_totals"], scope | {"run_blocks": RUN_BLOCKS, "sign": sign, "has_splits": has_splits})


def drop_emptied_totals(connection: Connection, chain: int, after_block: int, *, is_lead: bool) -> None:
    connection.execute(
        SQL["drop_emptied_totals"], {"chain": chain, "block": after_block - RUN_BLOCKS, "is_lead": is_lead}
    )


def join_totals(connection: Connection, chain: int) -> None:
    """Adds a lead's totals to the history's."""
    connection.execute(SQL["join_totals"], {"chain": chain})
    drop_emptied_totals(connection, chain, -1, is_lead=False)


def write_findings(connection: Connection, chain: int, version: int, findings: Sequence[Finding]) -> None:
    """Stores findings. One that is already there keeps its incident."""
    if findings:
        rows = {finding.id: _as_text(finding.row()) for finding in findings}
        connection.execute(SQL["write_findings"], [chain, version, msgspec.json.encode(list(rows.values())).decode()])


def _as_text(row: dict[str, Any]) -> dict[str, Any]:
    return {name: "\\x" + value.hex() if isinstance(value, bytes) else value for name, value in row.items()}
