"""Logs as rows of a binary COPY. A long backfill makes these in its worker, which has time to spare."""

import struct
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import lz4.block

from verifier.evm.logs import Log, PackedLogs

COLUMNS = "chain, block_number, log_index, block_hash, block_time, tx_hash, address, topics, is_compressed, data"
_HEADER, _TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
_COMPRESSED_FROM_BYTES = 128
"""Event data is mostly zeros. Compressing it halves what Postgres writes."""


class LogsWithRows(PackedLogs):
    rows: bytes = b""

    def whole(self) -> list[Log]:
        """Returns the logs with the data that decoding dropped, which only the rows still hold."""
        logs, at = list(self), len(_HEADER)
        for log in logs:
            at, fields = at + 2, []
            for _ in COLUMNS.split():
                start, at = at + 4, at + 4 + int.from_bytes(self.rows[at : at + 4])
                fields.append(self.rows[start:at])
            log.data = lz4.block.decompress(fields[-1]) if any(fields[-2]) else fields[-1]
        return logs


def copy_data(chain: int, logs: Iterable[Log]) -> bytes:
    parts = [_HEADER]
    for log in logs:
        block_hash, tx_hash, address, topics = log.block_hash, log.tx_hash, log.address, log.topics
        is_compressed = len(log.data) >= _COMPRESSED_FROM_BYTES
        data = lz4.block.compress(log.data) if is_compressed else log.data
        sizes = len(block_hash), len(tx_hash), len(address), len(topics)
        # A count of fields, then each field's size and value.
        parts += _layout(sizes)(
            10, 2, chain, 8, log.block_number, 4, log.log_index, sizes[0], block_hash, 8, log.block_time,
            sizes[1], tx_hash, sizes[2], address, sizes[3], topics, 1, is_compressed, len(data),
        ), data  # fmt: skip
    return b"".join([*parts, _TRAILER])


@lru_cache(maxsize=64)
def _layout(sizes: tuple[int, ...]) -> Any:
    return struct.Struct(">h ih iq ii i{}s iq i{}s i{}s i{}s i? i".format(*sizes)).pack


def stored_log(row: tuple[Any, ...]) -> Log:
    """Builds a log from a row that has Log's fields, and then `is_compressed`."""
    log = Log(*row[:-1])
    if row[-1]:
        log.data = lz4.block.decompress(log.data)
    return log
