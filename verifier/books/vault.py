"""The books of a pool that has shares: its ledger, and who holds them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

from verifier.books.book import Book
from verifier.books.ledger import Ledger, value_of
from verifier.books.records import ClosedBet, Contract, LedgerEntry, ShareMove
from verifier.books.source import Reading
from verifier.errors import InputError
from verifier.evm.addresses import checksummed
from verifier.evm.logs import MAX_LOG_INDEX, Header, Log, Position
from verifier.evm.tokens import NATIVE
from verifier.rules import Deposit, Pool, Shares, Withdrawal
from verifier.rules.cursor import CODE, Ask, Cursor, Question, source_failures

_NOBODY = bytes(20)
_BETS_PER_ENTRY = 256
"""A report replays at most this many bets to have the ledger at any block."""


class Vault:
    records = (Deposit, Withdrawal, Shares)

    def __init__(self, contract: Contract, rule: Pool, book: Book, cursor: Cursor) -> None:
        currency = contract.settings.currency
        if currency is None:
            raise InputError(
                f'currency is missing. Give the token\'s address, or "{checksummed(NATIVE)}" for the coin.'
            )
        self.contract, self.book, self.currency = contract, book, currency
        self.games: list[Contract] = []
        self._rule, self._cursor = rule, cursor
        self._key = b"ledger:" + contract.address
        self._is_open = self._key in book.memory.entries
        self._ledger = book.memory.get(self._key, Ledger, Ledger())
        self._block_opening = (-1, 0)
        """The current block, and `explained` before its logs."""
        self._entered_at: Position | None = None
        self.history: dict[int, tuple[int, int]] | None = None
        """If it is given a dictionary, it fills it with `explained` and `supply` before each block's logs."""

    def back(self, games: Sequence[Contract]) -> None:
        followed = {game.address: game for game in games}
        named = self.contract.settings.games
        for game in followed if named is None else named:
            if game not in followed:
                raise InputError(f"games names {checksummed(game)}, which is not a game in this file.")
            self.games.append(followed[game])
            if self.book.backers.setdefault((game, self.currency), self) is not self:
                raise InputError("games must say which games each pool backs, since two pools share this currency.")

    def _evaluate(self, getter: Callable[[], Any], block_number: int, ask: Ask) -> int | None:
        """A contract that does not exist yet holds nothing."""
        replies: list[bytes | None] = []

        def noting(question: Question) -> bytes | None:
            replies.append(ask(question))
            return replies[-1]

        if block_number < 0:
            return 0
        value = None
        with source_failures(), self._cursor.at_end_of(block_number, noting), suppress(Exception):
            value = getter()
        if type(value) is int:
            return value
        is_absent = b"" in replies and ask(Question(self.contract.address, CODE, block_number)) == b""
        return 0 if is_absent else None

    def read_assets(self, block_number: int, ask: Ask) -> int | None:
        return self._evaluate(self._rule.assets, block_number, ask)

    def read_shares(self, holder: bytes, block_number: int, ask: Ask) -> int | None:
        return self._evaluate(partial(self._rule.shares, holder), block_number, ask)

    def read(self, block_number: int, ask: Ask) -> Reading | None:
        assets = self.read_assets(block_number, ask)
        supply = None if assets is None else self._evaluate(self._rule.supply, block_number, ask)
        return None if assets is None or supply is None else (assets, supply)

    @property
    def standing(self) -> tuple[int, int]:
        return self._ledger.explained, self._ledger.supply

    def _reading(self, block_number: int) -> Reading | None:
        return self.book.source.pool_reading(self.contract.address, block_number, partial(self.read, block_number))

    def reach(self, block: Header) -> None:
        """Called before a block's logs, and at the end of a batch."""
        start_block = self.contract.settings.start_block
        if not self._is_open and block.number >= start_block:
            self._is_open = True
            self.book.source.token(self.currency)
            if not self.book.source.starts_at_deployment(self.contract.address, start_block):
                self._ledger.assets, self._ledger.supply = self._reading(start_block - 1) or (0, 0)
                self._ledger.opening_supply = self._ledger.supply
                self._ledger.quote(self._ledger.assets, self._ledger.supply)
            self._add_entry((start_block - 1, MAX_LOG_INDEX), 0)
        if block.number != self._block_opening[0]:
            self._block_opening = block.number, self._ledger.explained
            if self.history is not None:
                self.history[block.number] = self.standing

    def close_day(self, last_block: Header) -> None:
        """Called after the logs of a UTC day's last block."""
        if last_block.number >= self.contract.settings.start_block:
            self.reach(last_block)
            if reading := self._reading(last_block.number):
                self._ledger.read(reading[0])
            self._add_entry((last_block.number, MAX_LOG_INDEX), last_block.time)

    def settle(self, bet: ClosedBet) -> None:
        booked, due = bet.verdict.booked, bet.verdict.due
        self._note_opening(bet.log.block_time)
        self._ledger.settle(bet.verdict.wagered, booked.booking(), due.booking() if due else None)
        if self._ledger.bets % _BETS_PER_ENTRY == 0 or self._entered_at == bet.log.position:
            self._add_entry(bet.log.position, bet.log.block_time)

    def assets(self, log: Log, *, should_read: bool) -> int | None:
        if not self._is_open:
            return None
        if not should_read:
            return self._ledger.assets
        # The books miss yield, so with no reading they cannot show that a stake was too large.
        if not (before := self._reading(log.block_number - 1)):
            return None
        assets = before[0] + self._ledger.explained - self._block_opening[1]
        # Yield may have come in this very block. The closing share price shows it, and later deposits leave that alone.
        after = self._reading(log.block_number)
        return max(assets, value_of(self._ledger.supply, *after)) if after else assets

    def enter(self, record: Deposit | Withdrawal | Shares, log: Log) -> None:
        ledger, book = self._ledger, self.book
        if isinstance(record, Deposit):
            ledger.quote(record.assets, record.shares)
            ledger.fund(record.assets)
            self._move(log, [(record.holder or _NOBODY, 0, "deposits", record.assets)])
            book.claim_for_pool(
                self.contract, log, self.currency, record.payer or record.holder, received=record.assets
            )
        elif isinstance(record, Withdrawal):
            ledger.fund(-record.assets)
            self._move(log, [(record.holder or _NOBODY, 0, "withdrawals", record.assets)])
            book.claim_for_pool(self.contract, log, self.currency, record.receiver or record.holder, sent=record.assets)
            book.check_withdrawal(self.contract, log, self.currency, record.assets, max(ledger.assets, 0))
        elif record.sender != record.receiver:
            self._transfer(log, record.sender, record.receiver, record.shares)

    def _transfer(self, log: Log, sender: bytes, receiver: bytes, shares: int) -> None:
        if _NOBODY in (sender, receiver):
            holder, minted = (receiver, shares) if sender == _NOBODY else (sender, -shares)
            self._ledger.mint(minted)
            self._move(log, [(holder, minted, None, 0)])
        else:
            value = value_of(shares, self._ledger.assets, self._ledger.supply)
            self._move(log, [(sender, -shares, "transfers_out", value), (receiver, shares, "transfers_in", value)])

    def _move(self, log: Log, moves: list[tuple[bytes, int, str | None, int]]) -> None:
        pool, entered = self.contract.address, self.book.batch.moves
        for holder, shares, line, value in moves:
            if entered and (entered[-1].pool, entered[-1].holder, entered[-1].position) == (pool, holder, log.position):
                same = entered.pop()  # One event can both take assets in and mint their shares.
                shares, line, value = shares + same.shares, line or same.line, value + same.value
            entered.append(ShareMove(pool, holder, log.position, shares, line, value))
            if self._ledger.opening_supply:
                # A statement needs what the holder had before we began, and the node may not keep that for long.
                opening = self.contract.settings.start_block - 1
                self.book.source.note_opening_shares(pool, holder, opening, partial(self.read_shares, holder, opening))
        self._note_opening(log.block_time)
        self._add_entry(log.position, log.block_time)

    def _note_opening(self, block_time: int) -> None:
        if self._ledger.opened_at is None:
            self._ledger.opened_at = block_time

    def _add_entry(self, position: Position, block_time: int) -> None:
        self._entered_at, pool, books = position, self.contract.address, msgspec.json.encode(self._ledger)
        entry = LedgerEntry(pool, self.currency, position, block_time, self._ledger.assets, books)
        self.book.batch.ledger[pool, self.currency, position] = entry

    def save(self) -> None:
        if self._is_open:
            self.book.memory.put(self._key, self._ledger)
