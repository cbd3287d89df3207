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
    blob_gas_used: str | None = None
    blob_gas_price: str | None = None
    operator_fee_scalar: str | None = None
    operator_fee_constant: str | None = None
    da_footprint_gas_scalar: str | None = None
    """This is set only on OP chains from the Jovian upgrade on, which also changed the operator fee's unit."""

    @property
    def fees(self) -> int:
        """Returns all the fees that the sender paid for the transaction."""
        gas = _quantity(self.gas_used)
        operator_fee = gas * _quantity(self.operator_fee_scalar)
        operator_fee = operator_fee // 10**6 if self.da_footprint_gas_scalar is None else operator_fee * 100
        blob_fee = _quantity(self.blob_gas_used) * _quantity(self.blob_gas_price)
        others = blob_fee + _quantity(self.l1_fee) + operator_fee + _quantity(self.operator_fee_constant)
        return gas * _quantity(self.effective_gas_price) + others


def _quantity(text: str | None) -> int:
    return int(text or "0", 16)


def address_bytes(text: str | None) -> bytes:
    """Decodes an address. A missing one, as when a transaction creates a contract, gives the zero address."""
    return a2b_hex((text or "0x")[2:]).rjust(20, b"\0")
