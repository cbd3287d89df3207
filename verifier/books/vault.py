"""The books of a pool that has shares: its ledger, and who holds them."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import msgspec

from verifier.books.book import Book
from verifier.books.ledger import Ledger, value_of
from verifier.books.memory import LEDGER
from verifier.books.moves import add_move
from verifier.books.records import ClosedBet, Contract, LedgerEntry, ShareMove
from verifier.books.source import Reading
from verifier.books.unpriced import is_near, transfer_for
from verifier.errors import InputError
from verifier.evm.addresses import checksummed
from verifier.evm.logs import MAX_LOG_INDEX, Header, Log, Position
from verifier.rules import Deposit, Expense, Loan, Owner, Pool, Reward, Shares, Withdrawal
from verifier.rules.cursor import Ask, Cursor

VaultRecord = Deposit | Withdrawal | Shares | Reward | Loan | Expense | Owner
_NOBODY = bytes(20)
_BETS_PER_ENTRY = 256
"""A report replays at most this many bets to have the ledger at any block."""


class Vault:
    def __init__(self, contract: Contract, rule: Pool, book: Book, cursor: Cursor, currency: bytes) -> None:
        self.contract, self.book, self.currency = contract, book, currency
        self.games: list[Contract] = []
        self._rule, self._cursor = rule, cursor
        self._key = LEDGER + contract.address + currency
        self._is_open = self._key in book.memory.entries
        self._ledger = book.memory.get(self._key, Ledger, Ledger())
        self._block_opening = (-1, 0)
        """The current block, and `explained` before its logs."""
        self._entered_at: Position | None = None
        self.history: dict[int, Ledger] | None = None
        """If it is given a dictionary, it fills it with the ledger before each block's logs."""

    def back(self, games: Sequence[Contract]) -> None:
        followed = {game.address: game for game in games}
        named = self.contract.settings.games
        for game in followed if named is None else named:
            if game not in followed:
                raise InputError(f"games names {checksummed(game)}, which is not a game in this file.")
            self.games.append(followed[game])
            if self.book.backers.setdefault((game, self.currency), self) is not self:
                raise InputError("games must say which games each pool backs, since two pools share this currency.")
            if self._rule.takes_stakes_at_placement:
                self.book.stake_takers[game, self.currency] = self

    def account_of(self, holder: bytes) -> bytes:
        """Tells a holder's shares in this vault from those in the contract's others."""
        return holder + self.currency if self.contract.settings.currencies else holder

    def _evaluate(self, getter: Callable[[], Any], block_number: int, ask: Ask) -> int | None:
        """An empty reply is no reading: a node may give it for a contract that exists, in a block that it dropped."""
        if block_number < 0:
            return 0
        self._rule.currency = self.currency
        return self._cursor.integer_at(block_number, ask, getter)

    def read_assets(self, block_number: int, ask: Ask) -> int | None:
        return self._evaluate(self._rule.assets, block_number, ask)

    def read_shares(self, holder: bytes, block_number: int, ask: Ask) -> int | None:
        return self._evaluate(partial(self._rule.shares, holder), block_number, ask)

    def read(self, block_number: int, ask: Ask) -> Reading | None:
        assets = self.read_assets(block_number, ask)
        supply = None if assets is None else self.read_supply(block_number, ask)
        return None if assets is None or supply is None else (assets, supply)

    def read_supply(self, block_number: int, ask: Ask) -> int | None:
        return self._evaluate(self._rule.supply, block_number, ask)

    @property
    def standing(self) -> Ledger:
        return deepcopy(self._ledger)

    def _reading(self, block_number: int) -> Reading | None:
        return self.book.source.pool_reading(
            self.contract.address, self.currency, block_number, partial(self.read, block_number)
        )

    def on_block(self, block: Header) -> None:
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
            self.on_block(last_block)
            if reading := self._reading(last_block.number):
                self._ledger.read_supply(reading[1])
                self._ledger.read(reading[0])
            self._add_entry((last_block.number, MAX_LOG_INDEX), last_block.time)

    def book_bet(self, bet: ClosedBet) -> None:
        booked, due = bet.verdict.booked, bet.verdict.due
        self._note_opening(bet.log.block_time)
        held = 0
        if self._rule.takes_stakes_at_placement:
            held = bet.placement.staked if bet.placement else bet.verdict.wagered
        self._ledger.enter_bet(
            bet.verdict.wagered, booked.booking(), due.booking() if due else None, bet.edge or 0, held
        )
        # A bet's row does not say what the pool held of it, so reports could not replay such a bet.
        if held or self._ledger.bets % _BETS_PER_ENTRY == 0 or self._entered_at == bet.log.position:
            self._add_entry(bet.log.position, bet.log.block_time)

    def take_stake(self, log: Log, amount: int) -> None:
        if log.block_number >= self.contract.settings.start_block:
            self._ledger.take_stake(amount)
            self._add_entry(log.position, log.block_time)

    def return_stake(self, refund: ClosedBet) -> None:
        log, refunded = refund.log, refund.verdict.refunded or 0
        if log.block_number >= self.contract.settings.start_block:
            self._ledger.return_stake(refund.placement.staked if refund.placement else refunded, refunded)
            self._add_entry(log.position, log.block_time)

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

    def enter(self, record: VaultRecord, log: Log) -> None:
        if isinstance(record, Deposit):
            self._deposit(record, log)
        elif isinstance(record, Withdrawal):
            self._withdraw(record, log)
        elif isinstance(record, Reward):
            # It goes straight to the holder's wallet, so it is withdrawn as it is earned.
            self._move(log, [(record.holder, 0, "withdrawals", record.assets)])
            self.book.claim_for_pool(self.contract, log, self.currency, record.holder, sent=record.assets)
        elif isinstance(record, Loan):
            self._ledger.loan_rounding += record.rounding
            self._add_entry(log.position, log.block_time)
            lent, returned = max(record.assets, 0), max(-record.assets, 0)
            party = record.borrower if lent else None
            self.book.claim_for_pool(self.contract, log, self.currency, party, received=returned, sent=lent)
        elif isinstance(record, Expense):
            self._ledger.spend(record.assets)
            self._add_entry(log.position, log.block_time)
            if record.receiver:
                self.book.claim_for_pool(self.contract, log, self.currency, record.receiver, sent=record.assets)
        elif isinstance(record, Shares) and record.sender != record.receiver:
            self._transfer(log, record.sender, record.receiver, record.shares)

    def _deposit(self, record: Deposit, log: Log) -> None:
        ledger, holder, minted = self._ledger, record.holder or _NOBODY, record.shares * record.mints
        assets = self._paid_for(record.shares, log) if record.assets is None else record.assets
        if minted:
            ledger.mint(minted)
        ledger.quote(assets, record.shares)
        ledger.deposit(assets)
        self._move(log, [(holder, minted, "deposits" if assets or record.assets == 0 else None, assets)])
        self.book.claim_for_pool(self.contract, log, self.currency, record.payer or record.holder, received=assets)

    def _withdraw(self, record: Withdrawal, log: Log) -> None:
        ledger, holder, burned = self._ledger, record.holder or _NOBODY, record.shares * record.burns
        if record.assets is None:
            assets, sent = self._redeem(holder, record.shares, log)
        else:
            assets = sent = record.assets
            if burned and (booked := self._leave_queue(holder, burned)) is not None:
                assets, burned = assets - booked, 0
        if burned:
            ledger.mint(-burned)
        ledger.withdraw(assets)
        self._move(log, [(holder, -burned, "withdrawals", assets)])
        self.book.claim_for_pool(self.contract, log, self.currency, record.receiver or record.holder, sent=sent)
        if (left := self._left_after(log)) is not None:
            self.book.check_withdrawal(self.contract, log, self.currency, assets, left)

    def _left_after(self, withdrawal: Log) -> int | None:
        return self._read_after(withdrawal) if self.book.memory.is_after_gap else max(self._ledger.assets, 0)

    def _read_after(self, log: Log) -> int | None:
        reading = self._reading(log.block_number)
        return reading[0] if reading else None

    def _paid_for(self, shares: int, log: Log) -> int:
        """0 for shares that were given for nothing, as a manager's fee is."""
        worth, change = self._appraise(shares, log)
        paid = transfer_for(self.book.source, log, self.currency, self.contract.address, worth, is_in=True)
        if paid is not None:
            return paid
        if worth is None:
            return max(change, 0)
        return change if is_near(change, worth) else worth * (change > worth)

    def _redeem(self, holder: bytes, shares: int, log: Log) -> tuple[int, int]:
        """What burned shares fetch, and how much of that was seen to be sent. The rest waits in the queue."""
        worth, change = self._appraise(shares, log)
        paid = transfer_for(self.book.source, log, self.currency, self.contract.address, worth, is_in=False)
        if paid is not None:
            return paid, paid
        assets = -change if is_near(-change, worth or 0) else worth or 0
        queued_shares, queued_assets = self._queued(holder)
        self.book.memory.put(self._key + holder, (queued_shares + shares, queued_assets + assets))
        self._ledger.requested += assets
        return assets, 0

    def _queued(self, holder: bytes) -> tuple[int, int]:
        return self.book.memory.get(self._key + holder, tuple[int, int], (0, 0))

    def _leave_queue(self, holder: bytes, shares: int) -> int | None:
        """If these shares were burned earlier, what was then booked as withdrawn for them."""
        queued_shares, queued_assets = self._queued(holder)
        if not queued_shares:
            return None
        shares = min(shares, queued_shares)
        booked = queued_assets * shares // queued_shares
        self.book.memory.put(self._key + holder, (queued_shares - shares, queued_assets - booked))
        return booked

    def _appraise(self, shares: int, log: Log) -> tuple[int | None, int]:
        """What shares are worth just before the log, and the change in its block's assets that no log has explained."""
        ledger = self._ledger
        before, after = self._reading(log.block_number - 1), self._reading(log.block_number)
        assets = before[0] + ledger.explained - self._block_opening[1] if before else ledger.assets
        worth = value_of(shares, assets, ledger.supply) if ledger.supply > 0 else None
        return worth, after[0] - assets if before and after else 0

    def _transfer(self, log: Log, sender: bytes, receiver: bytes, shares: int) -> None:
        if _NOBODY in (sender, receiver):
            holder, minted = (receiver, shares) if sender == _NOBODY else (sender, -shares)
            if holder == self.contract.address and minted < 0:  # It may only now log what left the supply before.
                logged_late = min(-minted, self._ledger.unlogged_burns)
                self._ledger.unlogged_burns -= logged_late
                self._ledger.supply += logged_late
            self._ledger.mint(minted)
            self._move(log, [(holder, minted, None, 0)])
        else:
            value = value_of(shares, self._ledger.assets, self._ledger.supply)
            self._move(log, [(sender, -shares, "transfers_out", value), (receiver, shares, "transfers_in", value)])

    def _move(self, log: Log, moves: list[tuple[bytes, int, str | None, int]]) -> None:
        pool, entered = self.contract.address, self.book.batch.moves
        for holder, shares, line, value in moves:
            add_move(entered, ShareMove(pool, holder, log.position, shares, line, value, self.currency))
            if self._ledger.opening_supply:
                # A statement needs what the holder had before we began, and the node may not keep that for long.
                opening = self.contract.settings.start_block - 1
                read = partial(self.read_shares, holder, opening)
                self.book.source.note_opening_shares(pool, self.account_of(holder), opening, read)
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
