"""The archive in the database: earlier bets and tallies, and the tokens, readings and days' ends that reports read."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from indexer.node import getters, questions
from indexer.node.client import Node
from indexer.store import history, ledgers, tallies
from indexer.store.database import Connection
from indexer.store.segments import SegmentStore
from indexer.store.sql import statements
from verifier.books.archive import Archive, EarlierBet, Reading
from verifier.books.contract import Contract
from verifier.books.rows import BetRow
from verifier.evm.evidence import Ask, Kind, Question
from verifier.evm.logs import Header, Log
from verifier.evm.tokens import Token

SQL = statements(__file__)

Write = Callable[[Connection], object]
Online = Callable[[int], Node | None]
"""Gives the node, if there is one, for a question about this block."""
WorkedOut = Callable[[Question, Callable[[Node], bytes | None]], bytes | None]
"""Gives the stored answer, or else works one out and stores it."""


class ChainArchive(Archive):
    """Reads the archive from the database.

    A figure that is not stored is read from the node, and stored with the batch.
    """

    def __init__(self, native_symbol: str, store: SegmentStore | None, online: Online, worked_out: WorkedOut) -> None:
        super().__init__(native_symbol)
        self._store, self.keeps_tallies = store, store is not None
        self._chain, self._online, self._worked_out = store.segment.chain if store else 0, online, worked_out
        self._writes: list[Write] = []
        self._readings: dict[tuple[bytes, bytes, int], Reading | None] = {}
        self._asked_tokens = set(self.tokens)
        for address, symbol, decimals in self._select("tokens"):
            self._asked_tokens.add(address)
            if symbol is not None:
                self.tokens[address] = Token(symbol, decimals)

    def take_writes(self) -> list[Write]:
        writes, self._writes, self._readings = self._writes, [], {}
        return writes

    def _select(self, name: str, *parameters: object) -> list[tuple[Any, ...]]:
        return self._store.connection.execute(SQL[name], [self._chain, *parameters]).fetchall() if self._store else []

    def note_closed(self, bets: Sequence[BetRow]) -> None:
        for currency in {bet.currency for bet in bets}:
            self.token(currency)

    def earlier_bet(self, contract: Contract, bet_id: int, player: bytes | None, before: Log) -> EarlierBet | None:
        blocks = contract.settings.start_block, before.block_number
        rows = self._select("earlier_bet", bet_id, contract.address, player, *blocks)
        return EarlierBet(*rows[0]) if rows else None

    def logs_left_open(self, addresses: Sequence[bytes], before_block: int) -> list[Log]:
        store = self._store
        return history.logs_left_open(store.connection, self._chain, list(addresses), before_block) if store else []

    def resting_tallies(self, players: Collection[bytes]) -> Mapping[bytes, bytes]:
        return tallies.of_players(self._store.connection, self._store.segment, players) if self._store else {}

    def token(self, currency: bytes | None) -> Token:
        if currency and currency not in self._asked_tokens and (node := self._online(0)):
            self._asked_tokens.add(currency)
            if token := getters.read_token(node, currency):
                self.tokens[currency] = token
            row = self._chain, currency, token and token.symbol, token and token.decimals
            self._writes.append(lambda connection: connection.execute(SQL["add_token"], row))
        return super().token(currency)

    def unnamed_tokens(self) -> list[bytes]:
        return [address for (address,) in self._select("unnamed_tokens")]

    def rename(self, tokens: Mapping[bytes, Token]) -> None:
        self.tokens |= tokens
        for address, token in tokens.items():
            if self._store:
                self._store.connection.execute(SQL["name_token"], [token.symbol, token.decimals, self._chain, address])

    def pool_reading(
        self, pool: bytes, currency: bytes, block_number: int, read: Callable[[Ask], Reading | None]
    ) -> Reading | None:
        key = pool, currency, block_number
        if key not in self._readings:
            stored = self._select("reading", *key)
            node = None if stored else self._online(block_number)
            reading: Reading | None = None
            if node:
                reading = read(questions.once(node))
            elif stored and stored[0][0] is not None:
                reading = stored[0]
            if stored or node:  # One that an audit took would not last otherwise.
                self._writes.append(lambda connection: ledgers.store_reading(connection, self._chain, *key, reading))
            self._readings[key] = reading
        return self._readings[key]

    def note_opening_shares(
        self, pool: bytes, holder: bytes, block_number: int, read: Callable[[Ask], int | None]
    ) -> None:
        def work_out(node: Node) -> bytes | None:
            shares = read(questions.once(node))
            return None if shares is None else shares.to_bytes(32)

        if self._store:
            self._worked_out(Question(Kind.SHARES, pool + holder, block_number), work_out)

    def last_block_before(self, seconds: int, low: Header, high: Header) -> tuple[Header, int] | None:
        if not self._store:
            return None
        # Another segment's blocks may be of a fork that it has not yet undone.
        found = ledgers.last_block_before(self._store.connection, self._chain, seconds, (low.number, high.number - 1))
        if not found and (node := self._online(low.number)):
            found = node.last_block_before(seconds, low, high)
            self._writes.append(partial(ledgers.store_block, chain=self._chain, block=found[0], next_time=found[1]))
        return found
