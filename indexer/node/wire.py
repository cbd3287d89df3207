"""Blocks, transactions and receipts as nodes send them, with only the fields that we read."""

from binascii import a2b_hex

from msgspec import Struct, field

from verifier.evm.logs import LATEST_TIME, Header, WireLog


class WireHeader(Struct, rename="camel"):
    number: str
    hash: str
    timestamp: str | int
    parent_hash: str = "0x"

    def parse(self) -> Header:
        seconds = int(self.timestamp, 16) if isinstance(self.timestamp, str) else self.timestamp
        if not 0 <= seconds < LATEST_TIME:
            raise ValueError(f"block time {seconds}")
        return Header(int(self.number, 16), a2b_hex(self.hash[2:]), seconds, a2b_hex(self.parent_hash[2:]))


class WireTransaction(Struct):
    hash: str
    sender: str = field(name="from")
    to: str | None = None
    value: str = "0x0"
    input: str = "0x"


class WireBlock(Struct):
    transactions: list[WireTransaction]


class WireReceipt(Struct, rename="camel"):
    logs: list[WireLog]
    gas_used: str = "0x0"
    effective_gas_price: str = "0x0"
    l1_fee: str | None = None


def address_bytes(text: str | None) -> bytes:
    """A transaction that creates a contract has none, which gives the zero address."""
    return a2b_hex((text or "0x")[2:]).rjust(20, b"\0")
