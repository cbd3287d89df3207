"""What one game's bets can cost their pool."""

from contextlib import nullcontext

from verifier.books.book import Book
from verifier.books.checks import Check
from verifier.books.checks.judge import Judge, Verdict
from verifier.books.contract import Contract
from verifier.books.failures import failure_of, require_amount
from verifier.books.faults import Fault
from verifier.books.pairing import OpenBets, Placement
from verifier.books.pools.book import PoolBook
from verifier.books.pools.ledger import value_of
from verifier.books.pools.pools import Pools
from verifier.books.pools.risk import Risk
from verifier.books.rows import BetRow
from verifier.evm.logs import Log
from verifier.odds.ruin import Round
from verifier.rules import Game, Settlement
from verifier.rules.code import RULE_FAILURES
from verifier.rules.records import copy_of

_DEAREST_FEES = 10
"""Fees that no event reports are taken to be at most one part in this many of a bet's stakes and payout."""


class Exposure:
    def __init__(
        self, contract: Contract, game: Game, judge: Judge, open_bets: OpenBets, pools: Pools, book: Book
    ) -> None:
        self._contract, self._game, self._judge, self._open = contract, game, judge, open_bets
        self._pools, self._book = pools, book
        self._caps_stakes = contract.blueprint.defines("max_stake")
        self._has_fees = contract.blueprint.defines("amounts")
        self._risks: dict[Placement, Risk] = {}
        self._has_chances = contract.blueprint.defines("chances")
        pools.liabilities.append(self._liability)

    def open(self, placement: Placement, *, is_new: bool) -> None:
        bet = placement.bet
        if self._has_chances and (pool := self._pools.backing(self._contract, bet.currency, bet.pool)):
            risk = self._risks[placement] = self._pools.risk_of(pool)
            risk.add(placement, self._chances)
            if is_new and pool.is_open and not pool.ledger.lacks_capital:
                risk.weigh(placement)

    def close(self, placement: Placement) -> None:
        if risk := self._risks.pop(placement, None):
            risk.remove(placement)

    def _chances(self, placement: Placement, may_ask: bool) -> tuple[Round, int] | None:
        if placement.outcome and placement.outcome.due:
            return [(1, placement.outcome.due.payout)], 1
        context = self._game._context
        with nullcontext() if may_ask else context.at_end_of(context.log.block_number, lambda _: None):
            payouts = self._judge.payouts_by_chance(placement.bet)
        return (payouts, placement.bet.rounds) if payouts else None

    def check_stake(self, placement: Placement) -> Check | None:
        """Reports a stake that is over the cap. Returns the rule's error, if it had one."""
        bet = placement.bet
        pool = self._pools.backers.get((self._contract.address, bet.currency)) if self._caps_stakes else None
        if not pool or not pool.is_open:
            return None
        try:
            # The ledger misses yield, so only a reading can show that a stake was too large.
            cap = self._cap_below(placement, pool.ledger.assets)
            cap = None if cap is None else self._cap_below(placement, _assets_at(pool, placement.log))
        except RULE_FAILURES as error:
            failure = failure_of(error, self._game.max_stake)
            # An invalid bet has no reason, and is reported when it is settled.
            return failure if failure.reason and failure.faults else None
        if cap is not None:
            template = "took a stake of {} a round, where the pool's cap was {}"
            fault = Fault("over_max_bet", template, (bet.stake, cap), {"stake": cap}, {"stake": bet.stake})
            self._book.report_open(placement, fault)
        return None

    def _cap_below(self, placement: Placement, assets: int | None) -> int | None:
        """The cap for these assets, if the stake is over it."""
        cap = None if assets is None else self._game.max_stake(copy_of(placement.bet), assets)
        if cap is None or placement.bet.stake <= cap:
            return None
        require_amount(cap, "the largest stake", self._game.max_stake)
        return cap

    def _liability(self, pool: PoolBook) -> int:
        total = 0
        for placement in self._open:
            bet = placement.bet
            if bet.currency == pool.currency and self._pools.backing(self._contract, bet.currency, bet.pool) is pool:
                won = placement.outcome and placement.outcome.due
                total += max((won.payout if won else self._judge.top_prize(bet) or 0) - bet.stake, 0)
        return total

    def unbooked_cost(
        self, row: BetRow, verdict: Verdict, record: Settlement, placement: Placement | None
    ) -> int | None:
        """The most that a bet which was not judged can have cost beyond what was booked, if anything limits that."""
        staked = placement.staked if placement else 0
        paid = verdict.booked.outflow if verdict.refunded is None else verdict.refunded
        is_reported = record.payout is not None or record.payouts is not None
        is_payout_known = verdict.is_payout_known and (is_reported or not verdict.is_by_todays_rates)
        if not is_payout_known:
            top_prize = self._judge.top_prize(placement.bet) if placement and staked else None
            if top_prize is None or not placement:
                return None
            paid = top_prize * placement.bet.rounds
        is_booked = is_payout_known and row.currency and (row.pool or verdict.refunded is not None)
        most = 0 if is_booked else paid
        if self._has_fees and record.fees is None and verdict.refunded is None:
            most += (paid + staked) // _DEAREST_FEES
        holds_stakes = any(
            pool.rule.takes_stakes_at_placement
            for (game, _), pool in self._pools.backers.items()
            if game == row.contract
        )
        may_return_more = self._has_fees or record.results is not None
        # From a stake that the pool holds and we did not see, it may now pay fees or return unplayed rounds.
        is_excused = not verdict.amounts.faults or verdict.amounts.faults[0].kind == "rule_error"
        return None if holds_stakes and not staked and may_return_more and is_excused else most


def _assets_at(pool: PoolBook, log: Log) -> int | None:
    """Returns the pool's assets at a log, allowing for yield that came earlier in the same block.

    The block's closing share price shows such yield, and later deposits do not change that price.
    """
    if (before := pool.assets_before(log)) is None:
        return None
    after = pool.reading(log.block_number)
    return max(before, value_of(pool.ledger.supply, *after)) if after else before
