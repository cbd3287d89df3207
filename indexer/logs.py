"""A log, and its form on the wire."""

from binascii import a2b_hex

from msgspec import Struct

MAX_NUMBER = 2**63 - 1
MAX_LOG_INDEX = 2**31 - 1
"""Stands for the end of a block in a position. No log has it."""

Position = tuple[int, int]
"""A block number and a log index."""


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

    @property
    def position(self) -> Position:
        return self.block_number, self.log_index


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
            topics = a2b_hex("".join(self.topics).replace("0x", ""))
        except ValueError:
            # Keep the text under no topic, so that the log is stored and flagged instead of stopping the sync.
            topics, data = b"", " ".join([*self.topics, self.data]).encode()
        return Log(
            int(self.block_number, 16),
            int(self.log_index, 16),
            a2b_hex(self.block_hash[2:]),
            int(time, 16) if isinstance(time, str) else time,
            a2b_hex(self.transaction_hash[2:]),
            a2b_hex(self.address[2:]),
            topics,
            data,
        )
