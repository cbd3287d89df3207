"""Bets whose VRF draw became public, and that were not settled by it."""

from verifier.books.book import Book
from verifier.books.judge import Judge
from verifier.books.pairing import OpenBets
from verifier.books.records import Contract, Placement
from verifier.books.verdict import Fault
from verifier.books.vrf import Fulfilment, Vrf
from verifier.evm.logs import Log
from verifier.rules.cursor import Cursor


class PublicDraws:
    def __init__(
        self, contract: Contract, vrf: Vrf, judge: Judge, open_bets: OpenBets, book: Book, cursor: Cursor
    ) -> None:
        self._contract, self._vrf, self._judge, self._open = contract, vrf, judge, open_bets
        self._book, self._cursor = book, cursor

    def refund_fault(self, placement: Placement, log: Log) -> Fault | None:
        """The house saw the draw, and called the bet off."""
        found = not placement.reason and self._vrf.fulfilment(placement.bet)
        if not isinstance(found, Fulfilment) or found.position > log.position:
            return None
        won = self._winnings(placement)
        if won is None or won <= placement.staked:
            return None
        template = f"refunded {{}} after the draw in block {found.position[0]} had shown that the bet wins {{}}"
        amounts = placement.staked, won
        return Fault("refund", template, amounts, {"payout": won}, {"payout": amounts[0]}, {"player": won - amounts[0]})

    def finish_batch(self) -> None:
        """A draw that could not be delivered will not come again, so its bet is stuck already."""
        with self._cursor.at_end_of(self._book.batch_end):
            found = [(placement, self._vrf.watch(placement.bet)) for placement in self._open if not placement.reason]
        for placement, fulfilment in found:
            if fulfilment and not fulfilment.is_delivered:
                with self._cursor.at_end_of(fulfilment.position[0]):
                    won = self._winnings(placement)
                template = f"failed to settle a bet of {{}} when its draw came in block {fulfilment.position[0]}"
                amounts = [placement.staked] if won is None else [placement.staked, won]
                fault = Fault("stuck", template + ". It would have paid {}" * (won is not None), amounts)
                fault.expected = {} if won is None else {"payout": won}
                self._book.report(
                    self._contract, placement.log, fault, placement.bet.player, placement.bet.currency, placement.part
                )
        self._vrf.finish_batch()

    def _winnings(self, placement: Placement) -> int | None:
        """By its draw, with the stakes of rounds that it would not have played."""
        verdict = self._judge.would_pay(placement.bet)
        return verdict.due.payout + placement.staked - verdict.wagered if verdict and verdict.due else None
