"""Logs and block headers."""

import marshal
from binascii import a2b_hex
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, starmap
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple

DAY = 86_400
LATEST_TIME = 253_402_214_400
"""Calendars end with the year 9999."""
MAX_BLOCK = 2**62
ALL_BLOCKS = 0, MAX_BLOCK
MAX_LOG_INDEX = 2**31 - 1
"""Stands for the end of a block in a position. No log has it."""
FIRST_OWN_INDEX = MAX_LOG_INDEX - 2**20
"""From here on, the indexes are those of logs that we write ourselves."""

NOT_HEX = b"not hexadecimal: "
"""Begins the data of a log that the node sent garbled."""

Position = tuple[int, int]
"""A block number and a log index."""


class Header(Struct, frozen=True):
    number: int
    hash: bytes
    time: int
    parent_hash: bytes = b""


NO_HEADER = Header(-1, b"", 0)
"""Stands for a block before all others."""


class Log(Struct, gc=False):
    block_number: int
    log_index: int
    block_hash: bytes
    block_time: int
    """Seconds since 1970, or 0 where the source did not say."""
    tx_hash: bytes
    address: bytes
    topics: bytes
    """Joined end to end, 32 bytes each."""
    data: bytes
    values: Any = None
    """The event's fields, if they were decoded ahead."""

    @property
    def position(self) -> Position:
        return self.block_number, self.log_index

    @property
    def event(self) -> tuple[bytes, bytes]:
        """Its contract and its first topic, which are the same in all logs of one event."""
        return self.address, self.topics[:32]

    @property
    def content(self) -> tuple[bytes, ...]:
        return self.block_hash, self.tx_hash, self.address, self.topics, self.data


def moment_in(block: Header, log_index: int = MAX_LOG_INDEX) -> Log:
    """Returns a stand-in log for a place in a block at which there is none, by default the block's end."""
    return Log(block.number, log_index, block.hash, block.time, b"", b"", b"", b"")


class PackedLogs(Struct):
    """Logs that are unpacked a few at a time as they are read, and so are used while still in the processor's cache."""

    chunks: list[bytes]

    @staticmethod
    def of(logs: Sequence[Log], decode: Callable[[Log], Any]) -> "PackedLogs":
        """Decodes and packs logs. A log that is decoded gives up its data, which is most of its size."""
        for log in logs:
            log.values = decode(log)
            if log.values is not None:
                log.data = None  # type: ignore[assignment]
        return PackedLogs([marshal.dumps(list(map(astuple, chunk)), _PLAIN_MARSHAL) for chunk in in_chunks(logs)])

    def __iter__(self) -> Iterator[Log]:
        return chain.from_iterable(map(_unpack, self.chunks))

    def __bool__(self) -> bool:
        return bool(self.chunks)


Logs = Sequence[Log] | PackedLogs
_FIRST_CHUNK_LOGS, _CHUNK_LOGS = 8, 64
_PLAIN_MARSHAL = 2
"""Later formats of marshal look for repeated objects, which is slower. MessagePack has no integers above 64 bits."""


def _unpack(chunk: bytes) -> list[Log]:
    return list(starmap(Log, marshal.loads(chunk)))


def first_and_last(logs: Logs) -> list[Log]:
    if isinstance(logs, PackedLogs):
        return [_unpack(logs.chunks[0])[0], _unpack(logs.chunks[-1])[-1]] if logs else []
    return [logs[0], logs[-1]] if logs else []


def in_chunks(logs: Logs) -> Iterator[Sequence[Log]]:
    """Yields the logs in short runs of whole transactions."""
    if isinstance(logs, PackedLogs):
        yield from map(_unpack, logs.chunks)
        return
    start = 0
    while start < len(logs):
        end = start + min(start + _FIRST_CHUNK_LOGS, _CHUNK_LOGS)
        while end < len(logs) and logs[end].tx_hash == logs[end - 1].tx_hash:
            end += 1
        yield logs[start:end]
        start = end


class WireLog(Struct, rename="camel", gc=False):
    """A log as `eth_getLogs` sends it."""

    address: str
    topics: list[str]
    data: str
    block_number: str
    block_hash: str
    transaction_hash: str
    log_index: str
    block_timestamp: str | int | None = None
    removed: bool | None = False

    def parse(self) -> Log:
        """Raises ValueError if the log's place on the chain is malformed. Garbled topics or data raise nothing."""
        time = self.block_timestamp or 0
        try:
            data = a2b_hex(self.data[2:])
            topics = _recurring(self.topics[0]) if len(self.topics) == 1 else _joined(self.topics)
        except ValueError:
            # Keep the text under no topic, so that the log is stored and flagged instead of stopping the sync.
            topics, data = b"", NOT_HEX + " ".join([*self.topics, self.data]).encode(errors="replace")
        return Log(
            int(self.block_number, 16),
            int(self.log_index, 16),
            a2b_hex(self.block_hash[2:]),
            int(time, 16) if isinstance(time, str) else time,
            a2b_hex(self.transaction_hash[2:]),
            _recurring(self.address),
            topics,
            data,
        )


def _joined(topics: list[str]) -> bytes:
    return a2b_hex("".join(topics).replace("0x", ""))


@lru_cache(maxsize=1024)
def _recurring(text: str) -> bytes:
    return a2b_hex(text[2:])
