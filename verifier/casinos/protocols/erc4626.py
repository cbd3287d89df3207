"""An ERC-4626 vault that backs games: its ledger, and who holds its shares."""

from collections.abc import Sequence
from typing import ClassVar

import msgspec

from verifier.books.book import Book
from verifier.books.ledger import Ledger, value_of
from verifier.books.records import Bet, Contract, LedgerEntry, ShareMove
from verifier.casinos.protocols.base import Handler
from verifier.errors import InputError
from verifier.evm import abi
from verifier.evm.addresses import checksummed
from verifier.evm.logs import MAX_LOG_INDEX, Header, Log, Position
from verifier.evm.tokens import NATIVE
from verifier.settings import ContractSettings

_NOBODY = bytes(20)
_BETS_PER_ENTRY = 256
"""A report replays at most this many bets to have the ledger at any block."""


def balance_of(holder: bytes) -> bytes:
    return abi.call_data("balanceOf(address)", holder)


class Vault(Handler):
    TITLES: ClassVar = {"erc4626": "The pool"}
    OPTIONS: ClassVar = {"currency", "games", "complete"}
    is_pool = needs_days = True

    def __init__(self, settings: ContractSettings, book: Book) -> None:
        super().__init__(settings, book)
        if settings.currency is None:
            raise InputError(
                f'currency is missing. Give the token\'s address, or "{checksummed(NATIVE)}" for the coin.'
            )
        self.currency = settings.currency
        self.games: list[Contract] = []
        self._key = b"ledger:" + settings.address
        self._is_open = self._key in book.memory.entries
        self._ledger = book.memory.get(self._key, Ledger, Ledger())
        self._block_opening = (-1, 0)
        """The current block, and `explained` before its logs."""
        events = abi.packaged_events(settings.kind)
        self.route(events["Deposit"], self._deposit)
        self.route(events["Withdraw"], self._withdraw)
        self.route(events["Transfer"], self._transfer)
        self.ignore(abi.signature(events["Approval"]))

    def meet(self, others: Sequence[Handler]) -> None:
        followed = {other.contract.address: other.contract for other in others if not other.is_pool}
        games = self.contract.settings.games
        for game in followed if games is None else games:
            if game not in followed:
                raise InputError(f"games names {checksummed(game)}, which is not a game in this file.")
            self.games.append(followed[game])
            if self.book.pools.setdefault((game, self.currency), self) is not self:
                raise InputError("games must say which games each pool backs, since two pools share this currency.")

    def reach(self, block: Header) -> None:
        start_block = self.contract.settings.start_block
        if not self._is_open and block.number >= start_block:
            self._is_open = True
            self.book.source.token(self.currency)
            if not self.book.source.starts_at_deployment(self.contract):
                reading = self.book.source.pool_reading(self.contract.address, start_block - 1)
                self._ledger.assets, self._ledger.supply = reading or (0, 0)
                self._ledger.opening_supply = self._ledger.supply
                self._ledger.quote(self._ledger.assets, self._ledger.supply)
            self._enter((start_block - 1, MAX_LOG_INDEX), 0)
        if block.number != self._block_opening[0]:
            self._block_opening = block.number, self._ledger.explained

    def close_day(self, last_block: Header) -> None:
        if last_block.number >= self.contract.settings.start_block:
            self.reach(last_block)
            if reading := self.book.source.pool_reading(self.contract.address, last_block.number):
                self._ledger.read(reading[0])
            self._enter((last_block.number, MAX_LOG_INDEX), last_block.time)

    def settle(self, bet: Bet) -> None:
        booked, due = bet.verdict.booked, bet.verdict.due
        self._note_opening(bet.log.block_time)
        self._ledger.settle(bet.verdict.wagered, booked.booking(), due.booking() if due else None)
        if self._ledger.bets % _BETS_PER_ENTRY == 0:
            self._enter(bet.log.position, bet.log.block_time)

    def assets(self, log: Log, *, should_read: bool) -> int | None:
        if not self._is_open:
            return None
        if not should_read:
            return self._ledger.assets
        # The books miss yield, so with no reading they cannot show that a stake was too large.
        read, pool = self.book.source.pool_reading, self.contract.address
        if not (before := read(pool, log.block_number - 1)):
            return None
        assets = before[0] + self._ledger.explained - self._block_opening[1]
        # Yield may have come in this very block. The closing share price shows it, and later deposits leave that alone.
        after = read(pool, log.block_number)
        return max(assets, value_of(self._ledger.supply, *after)) if after else assets

    def _deposit(self, log: Log, sender: bytes, owner: bytes, assets: int, shares: int) -> None:
        self._ledger.quote(assets, shares)
        self._ledger.fund(assets)
        self._move(log, [(owner, 0, "deposits", assets)])
        if self.book.checks_cash:
            self.book.claim_cash(self.contract, log, self.currency, sender, received=assets)

    def _withdraw(self, log: Log, _sender: bytes, receiver: bytes, owner: bytes, assets: int, _shares: int) -> None:
        self._ledger.fund(-assets)
        self._move(log, [(owner, 0, "withdrawals", assets)])
        if self.book.checks_cash:
            self.book.claim_cash(self.contract, log, self.currency, receiver, sent_to_party=assets)

    def _transfer(self, log: Log, sender: bytes, receiver: bytes, shares: int) -> None:
        """Balances come from this event alone. The cash of a mint or burn is in its Deposit or Withdraw."""
        if sender == receiver:
            return
        if _NOBODY in (sender, receiver):
            holder, minted = (receiver, shares) if sender == _NOBODY else (sender, -shares)
            self._ledger.mint(minted)
            self._move(log, [(holder, minted, None, 0)])
        else:
            value = value_of(shares, self._ledger.assets, self._ledger.supply)
            self._move(log, [(sender, -shares, "transfers_out", value), (receiver, shares, "transfers_in", value)])

    def _move(self, log: Log, moves: list[tuple[bytes, int, str | None, int]]) -> None:
        pool = self.contract.address
        self.book.batch.moves += [ShareMove(pool, move[0], log.position, *move[1:]) for move in moves]
        if self._ledger.opening_supply:
            # A statement needs what the holder had before we began, and the node may not keep that for long.
            opening = self.contract.settings.start_block - 1
            for holder, *_ in moves:
                self.book.source.call(pool, balance_of(holder), opening, opening)
        self._note_opening(log.block_time)
        self._enter(log.position, log.block_time)

    def _note_opening(self, block_time: int) -> None:
        if self._ledger.opened_at is None:
            self._ledger.opened_at = block_time

    def _enter(self, position: Position, block_time: int) -> None:
        books = msgspec.json.encode(self._ledger)
        entry = LedgerEntry(self.contract.address, self.currency, position, block_time, self._ledger.assets, books)
        self.book.batch.ledger.append(entry)

    def save(self) -> None:
        if self._is_open:
            self.book.memory.put(self._key, self._ledger)
