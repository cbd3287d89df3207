"""Holds one game's bets against what its pool can bear."""

from verifier.books.book import Book
from verifier.books.failures import Failure, failure_of, require_amount
from verifier.books.judge import Judge
from verifier.books.pairing import OpenBets
from verifier.books.records import Contract, Placement
from verifier.books.verdict import Fault
from verifier.rules import Game


class Exposure:
    def __init__(self, contract: Contract, game: Game, judge: Judge, open_bets: OpenBets, book: Book) -> None:
        self._contract, self._game, self._judge, self._open, self._book = contract, game, judge, open_bets, book
        book.liabilities.append(self._liability)

    def check_stake(self, placement: Placement) -> Failure | None:
        """Returns the rule's failure, if it had one."""
        bet, log = placement.bet, placement.log
        pool = self._book.backers.get((self._contract.address, bet.currency))
        for should_read in (False, True):
            if pool is None or (assets := pool.assets(log, should_read=should_read)) is None:
                return None
            try:
                cap = self._game.max_stake(bet, assets)
                if cap is None or bet.stake <= cap:
                    return None
                require_amount(cap, "the largest stake", self._game.max_stake)
            except Exception as error:
                failure = failure_of(error, self._game.max_stake)
                # An invalid bet is reported when it is settled.
                return failure if failure.reason and failure.fault else None
        assert cap is not None
        template = "took a stake of {} a round, where the pool's cap was {}"
        fault = Fault("over_max_bet", template, (bet.stake, cap), {"stake": cap}, {"stake": bet.stake})
        self._book.report(self._contract, log, fault, bet.player, bet.currency, placement.part)
        return None

    def _liability(self, pool: bytes, currency: bytes) -> int:
        backer = self._book.backers.get((self._contract.address, currency))
        total = 0
        for placement in self._open:
            bet = placement.bet
            if bet.currency == currency and pool in (bet.pool, backer and backer.contract.address):
                won = placement.outcome and placement.outcome.due
                total += max((won.payout if won else self._judge.top_prize(bet)) - bet.stake, 0)
        return total
