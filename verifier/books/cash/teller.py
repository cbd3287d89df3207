"""Makes the claims of one game's bets."""

from verifier.books.book import Book
from verifier.books.cash.accruals import Account, Accruals
from verifier.books.cash.balances import NO_EVIDENCE
from verifier.books.cash.cashier import Cashier
from verifier.books.cash.claim import CashClaim, Fee
from verifier.books.records import BetRow, Contract, Placement
from verifier.books.verdict import Verdict
from verifier.evm.logs import Log
from verifier.evm.tokens import NATIVE
from verifier.rules import Game, Settlement
from verifier.rules.cursor import Cursor

SWITCHED_OFF = "check_transfers is false"
UNKNOWN_TX = bytes(32)


class Teller:
    def __init__(self, contract: Contract, game: Game, book: Book, cashier: Cashier, cursor: Cursor) -> None:
        self._contract, self._book, self._cashier = contract, book, cashier
        self._is_checked = contract.settings.check_transfers
        self._accruals = None
        if contract.blueprint.defines("accrued") and self._is_checked:
            self._accruals = cashier.accruals[contract.address] = Accruals(game, cursor, book.source, book.memory)
        self._do_fees_accrue = game.accrued_fees or contract.blueprint.defines("accrued")

    def _is_blind(self) -> bool:
        return self._is_checked and not self._cashier.sees_coin

    def _claim(self, placement: Placement, log: Log, pool_address: bytes | None) -> CashClaim:
        book, bet, pool = self._book, placement.bet, None
        if book.pools:
            named = pool_address or (bet.pool if type(bet.pool) is bytes else b"")
            pool = book.pools.get(named) or book.backers.get((self._contract.address, bet.currency))
        claim = CashClaim(
            self._contract, log, bet.currency, bet.player, pool.contract if pool else None, 0, 0, placement
        )
        if not self._is_checked:
            claim.is_checked, claim.doubt = False, SWITCHED_OFF
        self._cashier.claims.append(claim)
        return claim

    def take_stake(self, placement: Placement, log: Log, amount: int) -> None:
        if self._book.is_recalling:
            self._cashier.recall(placement)
        elif placement.reason or type(amount) is not int:
            self.miss(placement, log)
        elif placement.bet.currency == NATIVE and self._is_blind():
            placement.cash = placement.cash or NO_EVIDENCE
        elif amount or not self._is_checked:
            self._claim(placement, log, None).received = amount

    def miss(
        self,
        placement: Placement | None,
        log: Log,
        row: BetRow | None = None,
        why: str = "what it should move is not known",
    ) -> None:
        """For a log whose cash is not known."""
        if placement:
            placement.cash = placement.cash or why
            if row and placement.cash != NO_EVIDENCE:
                self._cashier.unclaimed.append((placement, row))
        if not self._book.is_recalling:
            self._cashier.unknown.append(log)

    def pay_settlement(
        self, placement: Placement, log: Log, row: BetRow, verdict: Verdict, settlement: Settlement | None
    ) -> None:
        """With no settlement, it is a loss that nobody will claim."""
        if placement.bet.currency == NATIVE and not self._do_fees_accrue and self._is_blind():
            self.miss(placement, log, row, NO_EVIDENCE)
            return
        due = verdict.booked.payout + max(placement.staked - verdict.wagered, 0)
        if settlement is None:
            self.pay(placement, log, row, due, verdict)
        elif (settlement.payout is None is settlement.payouts and not verdict.due) or (
            placement.reason and not placement.staked
        ):
            self.miss(placement, log, row)
        else:
            self.pay(placement, log, row, due if settlement.sent is None else settlement.sent, verdict, settlement.pool)

    def pay(
        self, placement: Placement, log: Log, row: BetRow, amount: int, verdict: Verdict, pool: bytes | None = None
    ) -> None:
        bet = placement.bet
        if not bet.player or not bet.currency or log.tx_hash == UNKNOWN_TX:
            return self.miss(placement, log, row)
        claim = self._claim(placement, log, pool)
        claim.sent, claim.row = amount, row
        if row.protocol_fee or row.split:
            recipients = verdict.recipients or {}
            named = self._contract.settings.fee_recipient
            fees: list[Fee] = [
                (name, address if type(address := recipients.get(name)) is bytes else named, fee)
                for name, fee in verdict.booked.fees.items()
                if fee and name != "lp"
            ]
            if not self._do_fees_accrue:
                claim.fees = fees
            elif fees and self._is_checked:
                self._accrue(claim, fees)
        if placement.has_rival:
            self._allow_for_rivals(claim, placement, verdict)
        return None

    def _accrue(self, claim: CashClaim, fees: list[Fee]) -> None:
        accrued = self._cashier.accrued
        if self._accruals:
            for name, address, fee in fees:
                self._accruals.enter(Account(name, claim.currency, address), claim, fee)
        elif accrued and (accrued[-1].log.tx_hash, accrued[-1].currency) == (claim.log.tx_hash, claim.currency):
            self._cashier.awaiting.append((claim, accrued[-1]))
        else:
            claim.doubt = "its fees accrue where they cannot be read"

    def _allow_for_rivals(self, claim: CashClaim, placement: Placement, verdict: Verdict) -> None:
        """Another bet with its key may be the one that was closed, and have other stakes to return."""
        rivals = [placement.bet, *placement.shadows, *placement.rivals]
        if any(rival.currency != claim.currency for rival in rivals):
            claim.is_checked, claim.doubt = False, "it may be another bet with the same key, in another token"
            self._cashier.unknown.append(claim.log)
        elif verdict.rounds:
            unplayed = [rival.stake * max(rival.rounds - verdict.rounds, 0) for rival in rivals]
            claim.sent += min(unplayed) - unplayed[0]
            claim.slack = max(unplayed) - min(unplayed)
