"""The Deriver's archive for a file. Its closed bets, by which a second settlement is known, are kept out of memory."""

from collections.abc import Sequence
from sqlite3 import Connection

from verifier.books.archive import Archive, EarlierBet
from verifier.books.contract import Contract
from verifier.books.rows import BetRow
from verifier.evm.logs import Log

_CREATE = "CREATE TABLE IF NOT EXISTS closed_bets (contract, bet_id, rank, block_number, player, currency)"
_INDEX = "CREATE INDEX IF NOT EXISTS closed_bets_by_id ON closed_bets (contract, bet_id, rank)"
_FIND = """
SELECT block_number, player, currency, rank < 0 FROM closed_bets
WHERE contract = :contract AND bet_id = :bet_id AND (:player IS NULL OR player = :player) ORDER BY rank LIMIT 1
"""


class FileArchive(Archive):
    def __init__(self, native_symbol: str, database: Connection) -> None:
        super().__init__(native_symbol)
        self._database, self._count = database, 0
        database.execute(_CREATE)

    def note_closed(self, bets: Sequence[BetRow]) -> None:
        rows = []
        for bet in bets:
            self._count += 1
            rank = self._count if bet.placed_block is None else -self._count  # The last that was paired comes first.
            rows.append((bet.contract, hex(bet.bet_id), rank, bet.block_number, bet.player, bet.currency))
        self._database.executemany("INSERT INTO closed_bets VALUES (?, ?, ?, ?, ?, ?)", rows)

    def earlier_bet(self, contract: Contract, bet_id: int, player: bytes | None, before: Log) -> EarlierBet | None:
        if not self._count:
            return None
        self._database.execute(_INDEX)  # Only now, as a whole and honest history never asks.
        key = {"contract": contract.address, "bet_id": hex(bet_id), "player": player}
        for block_number, its_player, currency, was_placed in self._database.execute(_FIND, key):
            return EarlierBet(block_number, its_player, currency, bool(was_placed))
        return None
