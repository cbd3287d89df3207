"""Says what one game's bets should move."""

from collections.abc import Sequence

from msgspec.structs import replace

from verifier.books.book import Book
from verifier.books.checks import NO_CASH, PASSED, Check, not_called_for, unchecked
from verifier.books.checks.cash.accounts import Entry
from verifier.books.checks.cash.balances import NO_EVIDENCE
from verifier.books.checks.cash.check import CashCheck
from verifier.books.checks.cash.due import Due
from verifier.books.checks.judge import Verdict
from verifier.books.contract import Contract
from verifier.books.failures import MisfitError, failure_of
from verifier.books.pairing import Placement
from verifier.books.pools.pools import Pools
from verifier.books.rows import BetRow
from verifier.books.vetting import listed, vet
from verifier.evm.logs import Log
from verifier.evm.tokens import NATIVE
from verifier.rules import Account, Bet, Game, Payment, Settlement
from verifier.rules.code import RULE_FAILURES
from verifier.rules.payments import PAYOUT, STAKE
from verifier.rules.records import copy_of

UNKNOWN_TX = bytes(32)
_UNKNOWN = unchecked("what it should move is not known")
_NO_NODE = not_called_for("only a node can show transfers")
_UNREADABLE_FEES = unchecked("its fees accrue where they cannot be read")


class Dues:
    """Turns one game's stakes, payouts and fees into dues for the cash check.

    A check that a method returns is provisional: the evidence may still change it when the batch ends.
    """

    def __init__(self, contract: Contract, game: Game, cash: CashCheck | None, pools: Pools, book: Book) -> None:
        self._contract, self._game, self._cash, self._pools, self._book = contract, game, cash, pools, book
        self._is_checked = contract.settings.check_transfers and cash is not None
        self._not_checked = _NO_NODE if contract.settings.check_transfers else NO_CASH
        self._has_fees = contract.blueprint.defines("amounts")
        self._keeps_fees = contract.blueprint.defines("accrued")
        self._do_fees_accrue = game.accrued_fees or self._keeps_fees
        self.reroutes_payments = contract.blueprint.defines("payments")

    def resume(self, placement: Placement) -> None:
        if self._cash:
            placement.cash = self._cash.check_of_stakes(placement)

    def sent_to(self, bet: Bet, log: Log) -> int | None:
        is_known = self._cash and self._is_checked and bet.player and bet.currency
        return self._cash.sent_to(bet.player, bet.currency, log) if self._cash and is_known else None

    def expect_stake(self, placement: Placement, log: Log, amount: int) -> None:
        """Adds the due for a stake. A negative amount lowers the stake, and is due back to the player."""
        cash, bet = self._cash, placement.bet
        if not cash:
            return
        if bet.currency == NATIVE and self._is_checked and not cash.sees_coin and not self.reroutes_payments:
            placement.cash = placement.cash.and_also(NO_EVIDENCE)
        elif amount:
            pool, line = self._pool_of(bet, None), STAKE if amount > 0 else PAYOUT
            due = Due(self._contract, log, bet.currency, line, bet.player, -amount, pool, placement, placement.part)
            due.is_checked = self._is_checked
            self._expect(cash, due, bet)

    def _expect(self, cash: CashCheck, due: Due, bet: Bet) -> None:
        """Adds a due, or else the payments that the rule's `payments` method makes of it.

        Whatever those cost the house beyond the due is its pool's expense.
        """
        if not self.reroutes_payments:
            return cash.dues.append(due)
        if (payments := self._payments(due, bet)) is None:
            return None
        gains = {due.currency: due.amount}
        for payment in payments:
            currency = payment.currency or due.currency
            like = due if currency == due.currency else replace(due, pool=self._pool_in(currency, None))
            gains[currency] = gains.get(currency, 0) + cash.expect(payment, like, self._game)
        if not any(each.line == due.line and due.party in (each.sender, each.receiver) for each in payments):
            # The due's party is paid, or pays, in some other way, so nothing may move between them directly.
            cash.expect(Payment(self._contract.address, due.party, 0, line=PAYOUT), due, self._game)
        for currency, gain in gains.items():
            self._pools.book_gain(self._contract, due.log, currency, gain, bet if due.line == STAKE else None)
        return None

    def _payments(self, due: Due, bet: Bet) -> list[Payment] | None:
        """Returns the payments that the rule makes of a due, or None if the rule cannot say."""
        house, method = self._contract.address, self._game.payments
        ends = (bet.player, house) if due.line == STAKE else (house, due.party)
        try:
            payments = listed(method(copy_of(bet), Payment(*ends, abs(due.amount), due.currency, due.line)))
            if not all(type(each) is Payment for each in payments):
                raise MisfitError(method, "payments must return a Payment, or a list of them")
            flaw = next(filter(None, (vet(each, method) for each in payments)), None)
        except RULE_FAILURES as error:
            flaw = failure_of(error, method)
        if not flaw:
            return payments
        for fault in flaw.faults:
            self._book.report(self._contract, due.log, fault, bet.player, bet.currency, due.part)
        self.expect_unknown(due.placement, due.log)
        self._pools.allow_for(self._contract, due.log, None, None)
        return None

    def expect_unknown(self, placement: Placement | None, log: Log, reason: str | None = None) -> Check:
        """Notes a log whose dues are not known. Other bets' transfers in its transaction then prove less."""
        if self._cash:
            self._cash.unknown.append(log)
        if not self._is_checked:
            return self._not_checked
        if placement:
            placement.cash = placement.cash.and_also(_UNKNOWN)
        return unchecked(reason) if reason else _UNKNOWN

    def expect_payments(
        self, placement: Placement, verdict: Verdict, record: Settlement, log: Log, row: BetRow
    ) -> Check:
        cash, bet = self._cash, verdict.bet
        if not cash or not bet:
            return self._not_checked
        if self._is_checked:
            cash.closed.append((placement, row))
        is_misdirected = verdict.refunded is not None and record.player not in (None, bet.player)
        is_known = verdict.is_payout_known and bet.player and bet.currency and bet.rounds and log.tx_hash != UNKNOWN_TX
        if is_misdirected or not is_known or (placement.flaw and placement.turns):
            return self.expect_unknown(None, log)
        is_blind = bet.currency == NATIVE and self._is_checked and not cash.sees_coin
        if is_blind and not self._do_fees_accrue and not self.reroutes_payments:
            return NO_EVIDENCE
        sent = verdict.sent if record.sent is None else record.sent
        payout = Due(
            self._contract,
            log,
            bet.currency,
            PAYOUT,
            bet.player,
            sent,
            self._pool_of(bet, record.pool),
            placement,
            row.part,
            self._is_checked,
        )
        if verdict.is_by_todays_rates:
            payout.is_guess = record.payout is None and record.payouts is None
        elif not verdict.due and self._has_fees and record.fees is None and verdict.refunded is None:
            cash.unknown.append(log)  # Its fees are neither reported nor known, and must not be taken for a theft.
        self._expect(cash, payout, bet)
        check = self._expect_fees(cash, payout, verdict, record) if row.protocol_fee or row.split else PASSED
        return check if self._is_checked else self._not_checked

    def _expect_fees(self, cash: CashCheck, payout: Due, verdict: Verdict, record: Settlement) -> Check:
        contract, log, currency, recipients = self._contract, payout.log, payout.currency, verdict.recipients or {}
        fees = [(name, fee) for name, fee in verdict.booked.fees.items() if fee and name != "lp"]
        if self._do_fees_accrue and not (fees and self._is_checked):
            return PASSED
        if self._do_fees_accrue and not self._keeps_fees:
            return self._take_credit(cash, payout)
        for name, fee in fees:
            address = named if type(named := recipients.get(name)) is bytes else contract.settings.fee_recipient
            due = Due(
                contract,
                log,
                currency,
                name,
                address,
                fee,
                payout.pool,
                payout.placement,
                payout.part,
                self._is_checked,
            )
            due.is_guess = verdict.is_by_todays_rates and (record.fees or {}).get(name) is None
            if self._keeps_fees:
                cash.credits.append(due)
                cash.accounts_of(self._game).enter(Entry(Account(name, address), due, fee, is_fee=True))
            elif verdict.bet:
                self._expect(cash, due, verdict.bet)
        return PASSED

    def _take_credit(self, cash: CashCheck, payout: Due) -> Check:
        """Makes this bet answer for the fees that another contract has just credited in the same transaction."""
        credit = cash.credits[-1] if cash.credits else None
        if (
            not credit
            or credit.placement
            or (credit.log.tx_hash, credit.currency) != (payout.log.tx_hash, payout.currency)
        ):
            return _UNREADABLE_FEES
        credit.contract, credit.log = self._contract, payout.log
        credit.placement, credit.part = payout.placement, payout.part
        return PASSED

    def allow_for_others(self, log: Log, verdict: Verdict, others: Sequence[Verdict]) -> None:
        """Loosens the last payout's due, as its record also fits other bets whose payments or stakes may differ."""
        recent = self._cash.dues[-1 - len(verdict.booked.fees) :] if self._cash else []
        for due in [due for due in recent if due.log is log and due.line == PAYOUT][-1:]:
            due.other_stake = max(other.bet.stake * other.bet.rounds if other.bet else 0 for other in others)
            for payment in {other.payment for other in others} - {verdict.payment}:
                player, currency, sent = payment or (due.party, due.currency, 0)
                if (player, currency) != (due.party, due.currency):
                    self.expect_unknown(due.placement, log)
                if player == due.party:
                    due.leeway = max(due.leeway, abs(sent - due.amount) if currency == due.currency else due.amount)

    def _pool_of(self, bet: Bet, named: bytes | None) -> Contract | None:
        return self._pool_in(bet.currency, named or bet.pool)

    def _pool_in(self, currency: bytes, named: bytes | None) -> Contract | None:
        pool = self._pools.backing(self._contract, currency, named) if self._pools.addresses else None
        return pool.contract if pool else None
