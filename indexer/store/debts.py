"""Reads the debts, for the checks that look for their repayments and their thefts."""

from msgspec import Struct

from indexer.store.database import Connection

_OPEN = """
    SELECT block_number, contract, address, currency, unpaid FROM open_debts
    WHERE chain = %s AND block_number <= %s AND address IS NOT NULL ORDER BY block_number, log_index, part
"""
_BLOCKS = """
    SELECT DISTINCT block_number FROM debts
    WHERE chain = %s AND currency = %s AND block_number >= %s AND block_number < %s ORDER BY 1 DESC LIMIT 256
"""


class OpenDebt(Struct):
    block_number: int
    contract: bytes
    address: bytes
    currency: bytes
    unpaid: int


def open_debts(connection: Connection, chain: int, last_block: int) -> list[OpenDebt]:
    """Returns the open debts whose creditor is known, oldest first."""
    return [OpenDebt(*row) for row in connection.execute(_OPEN, [chain, last_block])]


def blocks_with_debts(connection: Connection, chain: int, currency: bytes, blocks: range) -> list[int]:
    """Returns the latest 256 of these blocks that have a row in `debts` for this currency."""
    return [block for (block,) in connection.execute(_BLOCKS, [chain, currency, blocks.start, blocks.stop])]
