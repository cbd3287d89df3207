"""What is stored about one holder in one pool, beyond a statement's sums."""

from msgspec import Struct

from countroom.reports.session import Session
from countroom.reports.shapes import Json
from indexer.store.ledgers import StoredPool, decode_ledger
from indexer.store.sql import statements
from verifier.books.pools.statement import FLOWS
from verifier.evm.addresses import parse_address

SQL = statements(__file__)


class Movement(Struct):
    """A deposit, withdrawal or transfer."""

    block_number: int
    time: int
    line: str
    amount: int
    """This is negative where value leaves the holder's position."""
    tx_hash: bytes | None


class Holding:
    """Reads one holder's history in the blocks of `entries`, which are one pool's consecutive roll-forwards."""

    def __init__(self, session: Session, address: str, entries: list[Json]) -> None:
        first, last = entries[0], entries[-1]
        [chain] = session.chains(first["chain"])
        self._connection, self._closing_shares = session.connection, int(last["closing_shares"])
        self._scope = {
            "chain": chain.id,
            "pool": parse_address(first["pool"]),
            "currency": parse_address(first["currency"]),
            "holder": parse_address(address),
            "first": first["from_block"],
            "last": last["to_block"],
            "lines": list(FLOWS),
        }

    def flows(self) -> list[tuple[int, int]]:
        """Returns each movement's block and amount, without the cost of finding its transaction."""
        rows = self._connection.execute(SQL["flows"], self._scope).fetchall()
        return [(block, FLOWS[line] * value) for block, line, value in rows]

    def movements(self) -> list[Movement]:
        rows = self._connection.execute(SQL["movements"], self._scope).fetchall()
        return [Movement(block, time, line, FLOWS[line] * value, tx_hash) for block, time, line, value, tx_hash in rows]

    def losses(self, kind: str) -> list[tuple[int, int]]:
        """Returns the block of each finding of this kind, and the holder's part of its loss.

        A loss of the pool's goes by their shares at the block's end. A finding may also name a loss of their own.
        """
        shortfalls = self._connection.execute(SQL["shortfalls"], self._scope | {"kind": kind}).fetchall()
        changes = self._connection.execute(SQL["share_changes"], self._scope).fetchall() if shortfalls else []
        shares = self._closing_shares
        losses: list[tuple[int, int]] = self._connection.execute(
            SQL["own_losses"], self._scope | {"kind": kind}
        ).fetchall()
        for block, missing, books, mover, movers_shares in shortfalls:  # Newest first, to undo later moves in turn.
            while changes and changes[-1][0] > block:
                shares -= changes.pop()[1]
            supply = decode_ledger(books).all_shares - max(movers_shares, 0)
            if supply > 0 and mover != self._scope["holder"]:
                losses.append((block, -(missing * shares // supply)))
        return losses


def pool_losses(pool: StoredPool, first_block: int, last_block: int) -> list[tuple[int, int]]:
    """Returns the block and the amount of each loss that nothing explains."""
    return pool.connection.execute(SQL["pool_losses"], pool.scope(first=first_block, last=last_block)).fetchall()


def first_times(session: Session, chain_id: int, blocks: list[int]) -> list[int | None]:
    return [time for (time,) in session.connection.execute(SQL["first_times"], {"chain": chain_id, "blocks": blocks})]
