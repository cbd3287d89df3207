"""Enters one game's results in the fairness tallies."""

from verifier.books.book import Book
from verifier.books.failures import MisfitError, failure_of
from verifier.books.judge import blame
from verifier.books.records import Contract, Placement
from verifier.books.tallies import score_of
from verifier.books.verdict import Verdict
from verifier.evm.logs import Log
from verifier.rules import Game, Play


class Scorer:
    def __init__(self, contract: Contract, game: Game, book: Book) -> None:
        self._game, self._book = game, book
        # When such a bet is settled may depend on its result, which the fairness tests must allow for.
        self.waits = game.player_decides or game.player_settles
        book.tallies.waiting_games |= {contract.address} if self.waits else set()

    def tally(self, placement: Placement, log: Log, verdict: Verdict) -> None:
        play, chances = verdict.play, verdict.chances
        if not (chances and play and play.prizes and play.stake):
            return
        try:
            score = score_of(chances, play, is_fixed=not self._game.player_decides)
        except Exception as error:
            misfit = MisfitError(self._game.chances, "the chances leave out what this bet won")
            failure = failure_of(misfit if isinstance(error, KeyError) else error, self._game.chances)
            if failure.fault:
                blame(verdict, failure)
        else:
            self._count(placement, log, score)

    def count_lapsed(self, placement: Placement, log: Log, verdict: Verdict) -> None:
        """Players let their losses lapse. To leave those out would make the rest look too lucky."""
        game, bet = self._game, placement.bet
        try:
            game.prepare(bet)
            verdict.chances = game.chances(bet)
            score = score_of(verdict.chances or (), Play(bet.stake, [0], bet.unit or game.unit), is_fixed=False)
        except Exception:
            return
        self._count(placement, log, score)

    def _count(self, placement: Placement, log: Log, score: int) -> None:
        book = self._book
        if book.source.is_gapless and not book.is_recalling:
            book.tallies.count(placement, log, score)
