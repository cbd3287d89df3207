"""A pool's ledger and readings at any block."""

import msgspec

from indexer.store.database import Connection, fetch_value
from indexer.store.spans import Span
from indexer.store.sql import statements
from verifier.books.pools.ledger import Ledger
from verifier.evm.logs import ALL_BLOCKS, Header

SQL = statements(__file__)
decode_ledger = msgspec.json.Decoder(Ledger).decode


class Drop(msgspec.Struct):
    """Two readings between which a pool fell behind its ledger, or kept assets that had been withdrawn."""

    block: Header
    assets: int
    earlier_block: int
    earlier_assets: int


class StoredPool(msgspec.Struct):
    connection: Connection
    chain: int
    address: bytes
    currency: bytes

    def scope(self, **more: object) -> dict[str, object]:
        return {"chain": self.chain, "pool": self.address, "currency": self.currency, **more}

    def ledger_at(self, block_number: int) -> Ledger:
        """Returns the ledger at the block's end: the last stored entry, carried through the bets after it."""
        entry = self.connection.execute(SQL["last_entry"], self.scope(block=block_number)).fetchone()
        if entry is None:
            return Ledger()
        ledger = decode_ledger(entry[2])
        scope = self.scope(after_block=entry[0], after_index=entry[1], block=block_number)
        for wagered, has_due, *amounts, edge, spread in self.connection.execute(SQL["bets_after"], scope).fetchall():
            ledger.enter_bet(wagered, tuple(amounts[:3]), tuple(amounts[3:]) if has_due else None, edge, spread)
        return ledger

    def bear_known_loss(self, ledger: Ledger, block_number: int) -> None:
        """Takes a known loss off the ledger, for a block with no reading.

        The stored ledger takes in a loss only at a day's end, and only if that was read.
        """
        drop = self.connection.execute(SQL["last_drop"], self.scope(block=block_number)).fetchone()
        if drop:
            known_at, assets, *_ = max(drop, self.last_reading(block_number) or drop)
            assets += ledger.explained - self.ledger_at(known_at).explained
            if assets < ledger.assets:
                ledger.revalue(assets)

    def last_reading(self, at_most: int) -> tuple[int, int, int] | None:
        """Returns the block, the assets and the supply of the last reading up to this block."""
        return self.connection.execute(SQL["last_reading"], self.scope(block=at_most)).fetchone()

    def knows_all_shares(self, at_most: int) -> bool:
        """Returns False if indexing began after the pool's first deposit, and no node could say what it held."""
        reading = self.last_reading(at_most)
        return self.ledger_at(reading[0]).accounts_for(reading[2]) if reading else self.ledger_at(at_most).supply >= 0

    def opening_shares(self, holder: bytes, ledger: Ledger) -> int | None:
        """Returns the shares that the holder had before the pool's start block, or None if that is not known."""
        if not ledger.opening_supply:
            return 0
        reply = fetch_value(self.connection, SQL["opening_shares"], self.scope(subject=self.address + holder))
        return int.from_bytes(reply[:32]) if reply else None

    def drops_after(self, block_number: int) -> list[Drop]:
        rows = self.connection.execute(SQL["drops_after"], self.scope(block=block_number)).fetchall()
        return [Drop(Header(*row[:3]), *row[3:]) for row in rows]

    def reading_at(self, block_number: int) -> tuple[int, int] | None:
        reading = self.last_reading(block_number)
        return reading[1:] if reading and reading[0] == block_number else None


def store_reading(
    connection: Connection,
    chain: int,
    pool: bytes,
    currency: bytes,
    block_number: int,
    reading: tuple[int, int] | None,
    *,
    is_provisional: bool = False,
) -> None:
    row = [chain, pool, block_number, *(reading or (None, None)), is_provisional, currency]
    connection.execute(SQL["store_reading"], row)


def store_block(connection: Connection, chain: int, block: Header, next_time: int | None = None) -> None:
    connection.execute(SQL["store_block"], [chain, block.number, block.hash, block.time, next_time])


def last_header(connection: Connection, chain: int, at_most: int) -> Header | None:
    """Returns the latest block, up to this one, whose hash and time are stored."""
    row = connection.execute(SQL["last_header"], {"chain": chain, "block": at_most}).fetchone()
    return Header(*row) if row else None


def last_block_before(
    connection: Connection, chain: int, seconds: int, blocks: Span = ALL_BLOCKS
) -> tuple[Header, int] | None:
    """Returns the last block before this time and the next block's time, if they are stored."""
    scope = {"chain": chain, "time": seconds, "first": blocks[0], "last": blocks[1]}
    row = connection.execute(SQL["last_block_before"], scope).fetchone()
    return (Header(*row[:3]), row[3]) if row and row[3] is not None and row[3] >= seconds else None
