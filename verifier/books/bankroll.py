"""The books of a pool that has no shares, and states each currency's balance in its logs."""

from functools import partial

import msgspec

from verifier.books.book import Book
from verifier.books.ledger import Ledger
from verifier.books.memory import LEDGER
from verifier.books.moves import add_move, handover
from verifier.books.owned_vault import read_owner
from verifier.books.records import ClosedBet, Contract, LedgerEntry, ShareMove
from verifier.books.verdict import shortfall
from verifier.evm.logs import Log
from verifier.evm.tokens import NATIVE
from verifier.rules import Balance, Deposit, Owner, Pool, Withdrawal
from verifier.rules.cursor import Ask, Cursor

READ_BALANCE = b"balance that was read".ljust(32)
"""The topic of a log that we write ourselves, for a balance that fell with no event. It holds the currency and that."""
_STATED = b"stated:"


class _StatedBalance(msgspec.Struct, gc=False):
    """A Balance, until it is known whether a followed game's settlement comes after it."""

    log: Log
    balance: Balance
    assets_before: int


class Bankroll:
    records = (Deposit, Withdrawal, Balance, Owner)

    def __init__(self, contract: Contract, rule: Pool, book: Book, cursor: Cursor) -> None:
        self.contract, self._rule, self._book, self._cursor = contract, rule, book, cursor
        self._ledgers: dict[bytes, Ledger] = {}
        self._stated: _StatedBalance | None = None
        self._readings: dict[bytes, int] = {}
        """By currency, at the end of the block of its last change."""
        self._last_changes: dict[bytes, Log] = {}
        """By currency, for each ledger that has changed since its last entry in the history."""
        self._handed_over: dict[bytes, Log] = {}
        """By currency: the last log that changed the owner. Statements need an entry at it."""

    def enter(self, record: Deposit | Withdrawal | Balance | Owner, log: Log) -> None:
        if isinstance(record, Balance):
            self._check_balance()
            ledger = self._change_ledger(log, record.currency)
            if ledger.opened_at is None:
                ledger.opened_at = log.block_time
            elif self._is_adrift(record.currency):
                self._book.memory.put(_STATED + self._key(record.currency), True)
            else:
                self._stated = _StatedBalance(log, record, ledger.assets)
            ledger.revalue(record.assets)
        else:
            currency = record.currency or self.contract.settings.currency or NATIVE
            if isinstance(record, Owner):
                self._check_balance()
                self._hand_over(log, currency, record.holder)
            elif isinstance(record, Deposit):
                assets = record.assets or 0
                self._fund(log, currency, assets, record.balance)
                self._book.claim_for_pool(self.contract, log, currency, record.payer, received=assets)
            else:
                assets = record.assets or 0
                if (left := self._fund(log, currency, -assets, record.balance)) and not self._is_adrift(currency):
                    self._book.check_withdrawal(
                        self.contract, log, currency, assets, max(left.assets, record.balance or 0)
                    )
                self._book.claim_for_pool(self.contract, log, currency, record.receiver, sent=assets)

    def enter_reading(self, log: Log) -> None:
        self.enter(Balance(log.data[:20], int.from_bytes(log.data[20:]), least_change=0), log)
        self._check_balance()

    def known_balances(self) -> dict[bytes, int]:
        """By currency, between batches."""
        memory, prefix = self._book.memory, self._key(b"")
        ledgers = {
            key[len(prefix) :]: memory.get(key, Ledger, Ledger()) for key in memory.entries if key.startswith(prefix)
        }
        return {
            each: ledger.assets
            for each, ledger in ledgers.items()
            if ledger.opened_at is not None and not self._is_adrift(each)
        }

    def read(self, currency: bytes, block_number: int, ask: Ask) -> int | None:
        return self._cursor.integer_at(block_number, ask, partial(self._rule.holds, currency))

    def _is_adrift(self, currency: bytes) -> bool:
        """After a gap the ledger lacks what happened in it, until the pool states its balance."""
        memory = self._book.memory
        return memory.is_after_gap and _STATED + self._key(currency) not in memory.entries

    def _find_owner(self, log: Log, currency: bytes) -> None:
        if owner := read_owner(self._rule, currency):
            self._hand_over(log, currency, owner)

    def _hand_over(self, log: Log, currency: bytes, owner: bytes) -> None:
        ledger = self._ledger(currency)
        if ledger.opened_at is None or owner == ledger.owner or not any(owner):
            return
        self._change_ledger(log, currency)
        for move in handover(ledger.owner, owner, ledger.assets):
            self._move(log, currency, *move)
        ledger.owner = owner
        self._handed_over[currency] = log

    def _move(self, log: Log, currency: bytes, holder: bytes, shares: int, line: str | None, value: int) -> None:
        move = ShareMove(self.contract.address, holder, log.position, shares, line if value else None, value, currency)
        add_move(self._book.batch.moves, move)

    def book_bet(self, bet: ClosedBet) -> None:
        assert bet.currency
        verdict, ledger = bet.verdict, self._change_ledger(bet.log, bet.currency)
        due = verdict.due.booking() if verdict.due else None
        change = ledger.count(verdict.wagered, verdict.booked.booking(), due, bet.edge or 0)
        self._check_balance(None if verdict.faults else change, is_followed=True)
        if ledger.bets == 1 and not ledger.owner:
            self._find_owner(bet.log, bet.currency)

    def assets(self, log: Log, *, should_read: bool) -> None:
        """Stakes are not checked against this pool."""

    def _check_balance(self, change: int | None = None, *, is_followed: bool = False) -> None:
        """`change` is exact, and known only from a settlement that can be believed."""
        stated, self._stated = self._stated, None
        if stated and self._book.source.is_gapless:
            balance = stated.balance
            if balance.paid_out and not is_followed:
                self._book.claim_for_pool(self.contract, stated.log, balance.currency, None, sent=balance.paid_out)
            expected = stated.assets_before + (balance.least_change if change is None else change)
            if balance.assets < expected:
                self._book.report(
                    self.contract, stated.log, shortfall(expected, balance.assets), currency=balance.currency
                )

    def _fund(self, log: Log, currency: bytes, amount: int, balance: int | None) -> Ledger | None:
        """After a late start the balance is unknown until the pool first states it."""
        self._check_balance()
        ledger, contract = self._ledger(currency), self.contract
        if ledger.opened_at is None and self._book.source.starts_at_deployment(
            contract.address, contract.settings.start_block
        ):
            ledger.opened_at = log.block_time
        if ledger.opened_at is None:
            return None
        if not ledger.owner:
            self._find_owner(log, currency)
        self._change_ledger(log, currency).fund(amount)
        if ledger.owner:
            self._move(log, currency, ledger.owner, 0, "deposits" if amount > 0 else "withdrawals", abs(amount))
        ledger.fund(max(-ledger.assets, 0))
        if balance is not None:
            self._readings[currency] = balance
        return ledger

    def _ledger(self, currency: bytes) -> Ledger:
        if currency not in self._ledgers:
            self._book.source.token(currency)
            self._ledgers[currency] = self._book.memory.get(self._key(currency), Ledger, Ledger())
        return self._ledgers[currency]

    def _key(self, currency: bytes) -> bytes:
        return LEDGER + self.contract.address + currency

    def _change_ledger(self, log: Log, currency: bytes) -> Ledger:
        """The history keeps one entry a block and currency, so a block's is written when a later block begins."""
        last_change = self._last_changes.get(currency)
        if last_change and last_change.block_number != log.block_number:
            self._add_entry(last_change, currency)
        elif last_change and last_change is not log and self._handed_over.get(currency) is last_change:
            self._write_entry(last_change, currency)
        self._last_changes[currency] = log
        return self._ledger(currency)

    def _add_entry(self, log: Log, currency: bytes) -> None:
        ledger = self._ledgers[currency]
        # What the logs do not explain came by plain transfer: capital, and no return. A loss is left to be reported.
        ledger.fund(max(self._readings.pop(currency, 0) - ledger.assets, 0))
        self._write_entry(log, currency)

    def _write_entry(self, log: Log, currency: bytes) -> None:
        ledger, pool = self._ledgers[currency], self.contract.address
        entry = LedgerEntry(pool, currency, log.position, log.block_time, ledger.assets, msgspec.json.encode(ledger))
        self._book.batch.ledger[pool, currency, log.position] = entry

    def save(self) -> None:
        self._check_balance()
        for currency, log in self._last_changes.items():
            self._add_entry(log, currency)
        for currency, ledger in self._ledgers.items():
            self._book.memory.put(self._key(currency), ledger)
        self._last_changes.clear()
        self._ledgers.clear()
