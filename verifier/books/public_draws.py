"""Bets whose VRF draw became public, and that were not settled by it."""

from verifier.books.book import Book
from verifier.books.changes import Changes
from verifier.books.checks import PASSED, Check, failed
from verifier.books.checks.judge import Judge
from verifier.books.contract import Contract
from verifier.books.faults import Fault, wrong_payout
from verifier.books.pairing import OpenBets, Placement
from verifier.evm.logs import Log
from verifier.randomness.chainlink import Fulfilment, Vrf
from verifier.rules import Game, block_hash, commit_reveal
from verifier.rules.context import RuleContext


class PublicDraws:
    def __init__(self, vrf: Vrf, judge: Judge, open_bets: OpenBets, book: Book, context: RuleContext) -> None:
        self.vrf, self._judge, self._open, self._book, self._context = vrf, judge, open_bets, book, context

    @staticmethod
    def of(
        contract: Contract, game: Game, judge: Judge, open_bets: OpenBets, book: Book, changes: Changes
    ) -> "PublicDraws | None":
        """None for a game that cannot be using a VRF. A `randomness` method of its own may be."""
        if type(game).randomness in (Game.randomness, block_hash, commit_reveal):
            return None
        vrf = Vrf(contract, game, open_bets, book, changes)
        game._vrf_words = vrf.words
        return PublicDraws(vrf, judge, open_bets, book, game._context)

    def check_refund(self, placement: Placement, log: Log) -> Check:
        """Fails if the house saw that the draw had won, and called the bet off."""
        found = self.vrf.is_in_use and not placement.flaw and self.vrf.fulfilment(placement.bet)
        if not isinstance(found, Fulfilment) or found.position > log.position:
            return PASSED
        won = self._winnings(placement)
        if won is None or won <= placement.staked:
            return PASSED
        template = f"refunded {{}} after the draw in block {found.position[0]} had shown that the bet wins {{}}"
        return failed(wrong_payout("refund", template, placement.staked, won))

    def finish_batch(self) -> None:
        """A draw that could not be delivered will not come again, so its bet is stuck already."""
        with self._context.at_end_of(self._book.batch_end):
            found = [(placement, self.vrf.watch(placement.bet)) for placement in self._open if not placement.flaw]
        for placement, fulfilment in found:
            if fulfilment and not fulfilment.is_delivered:
                with self._context.at_end_of(fulfilment.position[0]):
                    won = self._winnings(placement)
                template = f"failed to settle a bet of {{}} when its draw came in block {fulfilment.position[0]}"
                fault = Fault("stuck", template, [placement.staked])
                if won is not None:
                    fault = Fault(
                        "stuck", f"{template}. It would have paid {{}}", [placement.staked, won], {"payout": won}
                    )
                self._book.report_open(placement, fault)
        self.vrf.finish_batch()

    def _winnings(self, placement: Placement) -> int | None:
        """By its draw, with the stakes of rounds that it would not have played."""
        verdict = self._judge.by_draw(placement.bet)
        return verdict.sent if verdict else None
