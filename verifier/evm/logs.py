"""Logs and block headers."""

from binascii import a2b_hex
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain

from msgspec import Struct, msgpack

LATEST_TIME = 253_402_214_400
"""Calendars end with the year 9999."""
MAX_BLOCK = 2**62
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


class Log(Struct, gc=False, array_like=True):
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

    @property
    def position(self) -> Position:
        return self.block_number, self.log_index


class PackedLogs(Struct):
    """Logs that are unpacked a few at a time as they are read, and so are used while still in the processor's cache."""

    chunks: list[bytes]

    @staticmethod
    def of(logs: list[Log]) -> "PackedLogs":
        return PackedLogs(
            [msgpack.encode(logs[start : start + _CHUNK_LOGS]) for start in range(0, len(logs), _CHUNK_LOGS)]
        )

    def __iter__(self) -> Iterator[Log]:
        return chain.from_iterable(map(_unpack, self.chunks))

    def __bool__(self) -> bool:
        return bool(self.chunks)


Logs = Sequence[Log] | PackedLogs
_CHUNK_LOGS = 64
_unpack = msgpack.Decoder(list[Log]).decode


class WireLog(Struct, rename="camel", gc=False):
    """As `eth_getLogs` sends it."""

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
        """Raises ValueError if the log cannot be placed on a chain. Its payload is never a reason."""
        time = self.block_timestamp or 0
        try:
            data = a2b_hex(self.data[2:])
            topics = _recurring(self.topics[0]) if len(self.topics) == 1 else b"".join(map(_recurring, self.topics))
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


@lru_cache(maxsize=1024)
def _recurring(text: str) -> bytes:
    return a2b_hex(text[2:])
