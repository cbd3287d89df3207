"""The books of a bankroll that has one owner, and a getter or a balance for its assets."""

from contextlib import suppress

from verifier.books.moves import handover
from verifier.books.records import ClosedBet, ShareMove
from verifier.books.vault import Vault, VaultRecord
from verifier.evm.logs import MAX_LOG_INDEX, Header, Log, moment_in
from verifier.rules import Deposit, Owner, Pool, Withdrawal
from verifier.rules.cursor import Ask

_BEFORE_LOGS = -1


def read_owner(rule: Pool, currency: bytes) -> bytes | None:
    owner = None
    with suppress(Exception):  # Without an owner there is no statement, and all else is as right as before.
        owner = rule.owner(currency)
    return owner if type(owner) is bytes and len(owner) == 20 else None


class OwnedVault(Vault):
    """Owners top up by plain transfer, so what a reading shows beyond the ledger is their deposit, and no return."""

    def enter(self, record: VaultRecord, log: Log) -> None:
        ledger = self._ledger
        if isinstance(record, Owner):
            if ledger.opened_at is not None:  # Until then the getter will tell.
                self._hand_over(log, record.holder)
            return
        self._open_books(log)
        if isinstance(record, Deposit | Withdrawal):
            record.holder = ledger.owner
        super().enter(record, log)

    def on_block(self, block: Header) -> None:
        """After a late start, what it already holds is its owner's opening value."""
        was_open = self._is_open
        super().on_block(block)
        if self._is_open and not was_open and self._ledger.assets > 0:
            opening = self.contract.settings.start_block - 1, MAX_LOG_INDEX
            with self._cursor.at_end_of(opening[0]):
                owner = self._ledger.owner = read_owner(self._rule, self.currency)
            if owner:
                self.book.batch.moves.append(
                    ShareMove(self.contract.address, owner, opening, 1, None, 0, self.currency)
                )
                self._add_entry(opening, 0)

    def take_stake(self, log: Log, amount: int) -> None:
        self._open_books(log)
        super().take_stake(log, amount)

    def book_bet(self, bet: ClosedBet) -> None:
        self._open_books(bet.log)
        super().book_bet(bet)

    def close_day(self, last_block: Header) -> None:
        if self._ledger.opened_at is not None and (reading := self._reading(last_block.number)):
            self._top_up(moment_in(last_block), reading[0])
            self._ledger.revalue(reading[0])
        super().close_day(last_block)

    def read_supply(self, block_number: int, ask: Ask) -> int:
        return 0

    def _left_after(self, withdrawal: Log) -> int | None:
        """The ledger lacks the day's top-ups."""
        return self._read_after(withdrawal)

    def _open_books(self, log: Log) -> None:
        """At its first log, finds whose it is and what they have put in."""
        ledger = self._ledger
        if ledger.opened_at is not None or log.block_number < self.contract.settings.start_block:
            return
        ledger.opened_at, ledger.lacks_capital = log.block_time, not ledger.owner
        if not (owner := read_owner(self._rule, self.currency)):
            return
        # The statement has a row for each log, so what came before this one is dated at the block's start.
        before = moment_in(Header(log.block_number, log.block_hash, log.block_time), _BEFORE_LOGS)
        reading = self._reading(log.block_number - 1)
        if ledger.owner:
            self._hand_over(before, owner)
        else:
            ledger.owner = owner
            self._move(before, [(owner, 1, None, 0)])
        if reading:
            self._top_up(before, reading[0])

    def _top_up(self, log: Log, assets: int) -> None:
        ledger = self._ledger
        surplus, ledger.lacks_capital = assets - ledger.assets, False
        if surplus > 0:
            ledger.assets = assets
            if ledger.owner:
                self._move(log, [(ledger.owner, 0, "deposits", surplus)])

    def _hand_over(self, log: Log, owner: bytes) -> None:
        ledger = self._ledger
        if owner != ledger.owner and any(owner):
            moves, ledger.owner = handover(ledger.owner, owner, ledger.assets), owner
            self._move(log, moves)
