"""Moves every stored answer of the node into one table."""

from pathlib import Path

import lz4.block
import msgspec
from alembic import op

revision = "0010"
down_revision = "0009"

_KINDS = {b"trace": "trace", b"receipt": "receipt", b"call": "value", b"balance": "balance", b"spending": "spending"}
_INSERT = "INSERT INTO answers VALUES (%s, %s, %s, %s, %s, %s)"


def upgrade() -> None:
    connection = op.get_bind()
    connection.exec_driver_sql(
        Path(__file__).with_suffix(".sql").read_text(), execution_options={"no_parameters": True}
    )
    for key, kind in _KINDS.items():
        query = "SELECT chain, first_block, last_block, data FROM evidence WHERE key = %s"
        runs = connection.exec_driver_sql(query, (key,), execution_options={"stream_results": True})
        for chain, first_block, last_block, data in runs:
            rows = [(chain, kind, b"", first_block, last_block, None)]
            if data is not None:
                answers = msgspec.msgpack.decode(lz4.block.decompress(data))
                rows = [(chain, kind, subject, at, at, answer) for at, subject, answer in answers if at <= last_block]
            if rows:
                connection.exec_driver_sql(_INSERT, rows)
    connection.exec_driver_sql("DROP TABLE calls, receipts, evidence")
