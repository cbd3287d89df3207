"""Books the capital that comes into a pool and leaves it, and finds its amount where no event gives that."""

from collections.abc import Callable

from verifier.books import solvency
from verifier.books.checks.cash.check import CashCheck
from verifier.books.checks.cash.due import Due
from verifier.books.checks.cash.moves import transfers_of
from verifier.books.faults import Fault
from verifier.books.pools.book import PoolBook
from verifier.books.pools.ledger import value_of
from verifier.books.pools.share_price import check_price
from verifier.evm.logs import Log
from verifier.evm.tokens import NATIVE
from verifier.rules import Account, Deposit, Expense, Loan, Payment, Reward, Shares, Withdrawal
from verifier.rules.payments import PAYMENT, Party

Flow = Deposit | Withdrawal | Shares | Reward | Loan | Expense
_NOBODY = bytes(20)


class Capital:
    """Books one pool's deposits, withdrawals and other flows. `liability` gives what open bets could win from it."""

    def __init__(self, pool: PoolBook, cash: CashCheck | None, liability: Callable[[PoolBook], int]) -> None:
        self._pool, self._ledger, self._book = pool, pool.ledger, pool.book
        self._cash, self._liability = cash, liability

    def enter(self, record: Flow, log: Log) -> None:
        """Books a flow, and tells the cash check of it.

        The cash check is told even if the ledger cannot book the flow, so that its transfer is not taken for a bet's.
        """
        pool, ledger, is_booked = self._pool, self._ledger, self._pool.begin(log)
        match record:
            case Deposit():
                paid = self._deposit(record, log) if is_booked else record.assets or 0
                self._expect(log, record.payer or record.holder, -paid)
            case Withdrawal():
                sent = self._withdraw(record, log) if is_booked else record.assets or 0
                self._expect(log, record.receiver or record.holder, sent, is_named=record.receiver is not None)
            case Reward():  # It goes straight to the holder's wallet, so it is withdrawn as it is earned.
                if is_booked:
                    pool.move(log, record.holder, 0, "withdrawals", record.assets)
                self._expect(log, record.holder, record.assets)
            case Loan():
                if is_booked:
                    ledger.loan_rounding += record.rounding
                    pool.add_entry(log)
                solvency.note_loan(pool.book.memory, pool.contract.address, pool.currency)
                self._expect(log, record.borrower if record.assets > 0 else None, record.assets)
            case Expense():
                pool.spend(log, record.assets)
                if record.receiver:
                    self._expect(log, record.receiver, record.assets, is_named=True)
            case Shares() if is_booked and (record.sender != record.receiver or record.sender == _NOBODY):
                self._transfer(log, record.sender, record.receiver, record.shares)

    def _expect(self, log: Log, party: Party | None, amount: int, *, is_named: bool = False) -> None:
        contract, currency = self._pool.contract, self._pool.currency
        if isinstance(party, Account):
            payment = (
                Payment(contract.address, party, amount) if amount > 0 else Payment(party, contract.address, -amount)
            )
            if self._cash:
                like = Due(contract, log, currency, PAYMENT, None, 0, contract)
                self._cash.expect(payment, like, self._pool.rule)
        elif self._cash and amount:
            self._cash.expect_of_pool(contract, log, currency, party, amount, is_named=is_named)

    def _holder(self, record: Deposit | Withdrawal, log: Log) -> bytes | None:
        pool = self._pool
        if pool.has_shares:
            return record.holder or _NOBODY
        pool.find_owner(log)
        if record.balance is not None:
            pool.expect_at_block_end(log, record.balance)
        return self._ledger.owner

    def _deposit(self, record: Deposit, log: Log) -> int:
        ledger, holder, shares = self._ledger, self._holder(record, log), record.shares or 0
        assets = self._paid_for(shares, log) if record.assets is None else record.assets
        minted = shares if record.mints else 0
        self._check_terms(log, holder, assets, record.shares)
        if minted:
            ledger.mint(minted)
        ledger.quote(assets, shares)
        ledger.deposit(assets)
        self._move(log, holder, minted, "deposits" if assets or record.assets == 0 else None, assets)
        return assets

    def _withdraw(self, record: Withdrawal, log: Log) -> int:
        """Books a withdrawal, and returns how much of it is sent now."""
        ledger, holder, shares = self._ledger, self._holder(record, log), record.shares or 0
        burned = shares if record.burns else 0
        priced = None if record.shares is None else -record.shares
        if record.assets is None:
            assets, sent = self._redeem(holder or _NOBODY, shares, log)
            if record.holder and not record.receiver and not sent:
                self._await_payment(record.holder, assets, log)
        else:
            assets = sent = record.assets
            if burned and (booked := self._leave_queue(holder or _NOBODY, burned)) is not None:
                assets, burned, priced = assets - booked, 0, None
                if self._cash and holder:
                    self._cash.kept_back.release(self._pool.contract, self._pool.currency, holder, booked)
        self._check_terms(log, holder, -assets, priced)
        if burned:
            ledger.mint(-burned)
        ledger.withdraw(assets)
        if self._pool.states_assets:
            # It paid this out, so a plain transfer must have brought in what the ledger lacks.
            ledger.fund(max(-ledger.assets, 0))
        self._move(log, holder, -burned, "withdrawals", assets)
        if self._book.source.is_gapless and (left := self._left_after(record, log)) is not None:
            self._check_cover(log, assets, left)
        return sent

    def _check_terms(self, log: Log, holder: bytes | None, assets: int, shares: int | None) -> None:
        """Checks a move's share price, and notes the move for the timing check.

        Call it before the ledger has the move. Both amounts are negative for a withdrawal.
        """
        pool = self._pool
        if pool.has_shares and holder and self._book.source.is_gapless:
            pool.note_capital(log, holder, assets)
            if shares is not None:
                check_price(pool, log, holder, assets, shares)

    def _move(self, log: Log, holder: bytes | None, shares: int, line: str | None, value: int) -> None:
        if holder:
            self._pool.move(log, holder, shares, line, value)
        else:
            self._pool.add_entry(log)

    def _left_after(self, withdrawal: Withdrawal, log: Log) -> int | None:
        """Returns the pool's assets after a withdrawal, from the ledger if that is current, or else from a reading.

        The ledger of an owner's pool lacks the day's top-ups, unless its logs state its assets.
        """
        pool = self._pool
        if pool.are_assets_current and (pool.has_shares or pool.states_assets):
            return max(self._ledger.assets, withdrawal.balance or 0)
        reading = pool.reading(log.block_number)
        return reading[0] if reading else None

    def _check_cover(self, log: Log, amount: int, left: int) -> None:
        """Reports a withdrawal that leaves less than the open bets could win.

        If the pool could not have paid that before either, it is reported only if it was more than halved.
        """
        needed = self._liability(self._pool)
        if left < needed and (needed <= left + amount or left < amount):
            template = "was left with {} by a withdrawal of {}, where its open bets could win {}"
            fault = Fault("admin", template, (left, amount, needed), {"assets": needed}, {"assets": left})
            self._book.report(self._pool.contract, log, fault, currency=self._pool.currency)

    def _transfer(self, log: Log, sender: bytes, receiver: bytes, shares: int) -> None:
        pool, ledger = self._pool, self._ledger
        if _NOBODY in (sender, receiver):
            pool.note_supply(log)
            holder, minted = (receiver, shares) if sender == _NOBODY else (sender, -shares)
            if holder == pool.contract.address and minted < 0:  # It may only now log what left the supply before.
                logged_late = min(-minted, ledger.unlogged_burns)
                ledger.unlogged_burns -= logged_late
                ledger.supply += logged_late
            ledger.mint(minted)
            pool.move(log, holder, minted)
        else:
            pool.move(log, sender, -shares, "transfers_out", pool.value_of(shares))
            pool.move(log, receiver, shares, "transfers_in", pool.value_of(shares))

    def _paid_for(self, shares: int, log: Log) -> int:
        """Estimates what was paid for minted shares. It is 0 if they were given for nothing, as a manager's fee is."""
        worth, change = self._appraise(shares, log)
        if (paid := self._transfer_near(log, worth, is_in=True)) is not None:
            return paid
        if worth is None:
            return max(change, 0)
        if _is_near(change, worth):
            return change
        return worth if change > worth else 0

    def _redeem(self, holder: bytes, shares: int, log: Log) -> tuple[int, int]:
        """What burned shares fetch, and how much of that was seen to be sent. The rest waits in the queue."""
        worth, change = self._appraise(shares, log)
        if (paid := self._transfer_near(log, worth, is_in=False)) is not None:
            return paid, paid
        assets = -change if _is_near(-change, worth or 0) else worth or 0
        queued_shares, queued_assets = self._queued(holder)
        self._book.memory.put(self._pool.key + holder, (queued_shares + shares, queued_assets + assets))
        self._ledger.requested += assets
        return assets, 0

    def _await_payment(self, holder: bytes, assets: int, log: Log) -> None:
        """Has the cash check watch for the worth of burned shares, if their transaction gave their holder nothing."""
        contract, currency = self._pool.contract, self._pool.currency
        if self._cash and currency != NATIVE:
            [transfers] = transfers_of(self._book.source, [log])
            if transfers is not None and all(receiver != holder for _, _, receiver, _ in transfers):
                self._cash.kept_back.add(contract, log, currency, holder, assets)

    def _queued(self, holder: bytes) -> tuple[int, int]:
        return self._book.memory.get(self._pool.key + holder, tuple[int, int], (0, 0))

    def _leave_queue(self, holder: bytes, shares: int) -> int | None:
        """Takes shares that were burned earlier out of the queue. Returns what was booked for them, or None."""
        queued_shares, queued_assets = self._queued(holder)
        if not queued_shares:
            return None
        shares = min(shares, queued_shares)
        booked = queued_assets * shares // queued_shares
        self._book.memory.put(self._pool.key + holder, (queued_shares - shares, queued_assets - booked))
        return booked

    def _appraise(self, shares: int, log: Log) -> tuple[int | None, int]:
        """What shares are worth just before the log, and the change in its block's assets that no log has explained."""
        ledger, before, after = self._ledger, self._pool.assets_before(log), self._pool.reading(log.block_number)
        assets = ledger.assets if before is None else before
        worth = value_of(shares, assets, ledger.supply) if ledger.supply > 0 else None
        return worth, after[0] - assets if before is not None and after else 0

    def _transfer_near(self, log: Log, worth: int | None, *, is_in: bool) -> int | None:
        """The transaction's transfer to the pool, or from it, that is nearest to what the shares are worth."""
        pool, currency = self._pool.contract.address, self._pool.currency
        [transfers] = [None] if currency == NATIVE else transfers_of(self._book.source, [log])
        amounts = [
            amount
            for token, sender, receiver, amount in transfers or ()
            if token == currency and sender != receiver and pool == (receiver if is_in else sender)
        ]
        if worth is None:
            return max(amounts, default=None)
        return min(
            (each for each in amounts if _is_near(each, worth)), key=lambda each: abs(each - worth), default=None
        )


def _is_near(amount: int, worth: int) -> bool:
    """Whether an amount is from about half to twice the shares' worth, which allows for a fee or for unseen yield."""
    return amount > 0 and worth <= 2 * amount <= 4 * worth + 2
