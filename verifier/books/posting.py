"""Posts what happens to one game's bets: to the rows and findings, the cash check, the pools and the fairness tests."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from verifier.books.archive import EarlierBet
from verifier.books.blindness import BlindnessCount
from verifier.books.book import Book
from verifier.books.changes import Changes, keepers_of
from verifier.books.checks import PASSED, Check, failed, not_called_for, unchecked
from verifier.books.checks.cash.dues import Dues
from verifier.books.checks.judge import REFUNDED, Judge, Verdict
from verifier.books.contract import Contract
from verifier.books.debts import Debts
from verifier.books.excuses import CUT_GROUP, Excuses
from verifier.books.fairness import Scorer
from verifier.books.faults import Fault
from verifier.books.pairing import OpenBets, Placement, split_key
from verifier.books.pools.exposure import Exposure
from verifier.books.pools.pools import Pools
from verifier.books.rows import BetRow, ClosedBet, bet_row
from verifier.books.timing import Timing
from verifier.evm.logs import Log
from verifier.randomness.draws import Draws
from verifier.rules import (
    Amounts,
    Bet,
    Claim,
    Forfeit,
    Game,
    Outcome,
    Refund,
    Settlement,
    arb_block_hash,
    block_hash,
    commit_reveal,
)

LOOK_AGAIN_BLOCKS = 5_000
"""How far back to read again for a missing placement, where its settlement does not name the block."""
_ACTS: dict[type, str] = {Refund: "refunded", Claim: "honoured a claim on"}


class Closing(Struct, gc=False):
    """A record that closes a bet."""

    move: type
    """The kind of record that the rule returned."""
    record: Settlement
    log: Log
    others: Sequence[Verdict] = ()
    """The record's verdicts against the other bets with its key that it fits just as well."""
    stake_correction: int = 0
    """How much more was wagered than earlier rows said, if this record shows that they were matched to wrong bets."""
    is_fair_sample: bool = True
    """False if its result may have decided which bet it was matched to."""


class Poster:
    """Posts one game's bets. While `Book.is_posting` is false it posts nothing, though the open bets are still kept."""

    def __init__(
        self,
        contract: Contract,
        game: Game,
        open_bets: OpenBets,
        judge: Judge,
        *,
        book: Book,
        changes: Changes,
        pools: Pools,
        dues: Dues,
        debts: Debts,
        scorer: Scorer,
        excuses: Excuses,
    ) -> None:
        self.contract, self.excuses = contract, excuses
        self._game, self._open, self._judge, self._book = game, open_bets, judge, book
        self._changes, self._pools, self._dues, self._scorer = changes, pools, dues, scorer
        self._debts = debts
        self._exposure = Exposure(contract, game, judge, open_bets, pools, book)
        self.draws = None
        if type(game).randomness not in (Game.randomness, block_hash, arb_block_hash, commit_reveal):
            # A method of the rule's own may use a provider too.
            self.draws = Draws(contract, game, open_bets, book, changes)
            game._delivered_words = self.draws.words
        self.timing = Timing(
            game, judge, open_bets, contract=contract, draws=self.draws, pools=pools, changes=changes, book=book
        )
        self.blindness = BlindnessCount(contract.address, book)
        self._keepers = keepers_of(game)
        self._has_bets = False

    def post_placement(self, placement: Placement, flaw: Check | None) -> None:
        book, bet, log = self._book, placement.bet, placement.log
        if self.draws:
            self.draws.note_placement(placement)
        if not book.is_posting:
            return
        if not self._has_bets:
            self._has_bets = True
            self.excuses.note_time(log)
            self._changes.note_first_bet([self.contract.address, *self._pools.addresses])
        book.opened[placement] = None
        if flaw:
            self.post_flaw(placement, log, flaw)
        else:
            self._dues.expect_stake(placement, log, bet.stake * bet.rounds if bet.charged is None else bet.charged)
            self._scorer.open(placement)
        if self._pools.backers:
            self._pools.take_stake(self.contract, bet, log, placement.staked)
            if not flaw and (failure := self._exposure.check_stake(placement)):
                placement.flaw = replace(failure, faults=())
                book.report_open(placement, failure.faults[0])
        if self._pools.addresses and not flaw:
            self._exposure.open(placement, is_new=True)
        if self._keepers:
            self._changes.read_keepers(self._game, self._keepers, log)

    def resume(self, placement: Placement) -> None:
        """Tells the cash check, the pool and the fairness tests of a bet that is open at a restart."""
        self._dues.resume(placement)
        if not placement.flaw:
            self._exposure.open(placement, is_new=False)
        if not placement.flaw and not placement.outcome:
            self._scorer.resume(placement)

    def post_stake(self, placement: Placement, log: Log, amount: int) -> None:
        """Posts the amount by which a turn raises a bet's stake or, if negative, lowers it."""
        if self._book.is_posting and amount:
            self._pools.take_stake(self.contract, placement.bet, log, amount)
            if not placement.flaw:
                self._exposure.open(placement, is_new=False)
            if amount > 0 or (placement.bet.charged is None and not placement.flaw):
                self._dues.expect_stake(placement, log, amount)

    def post_flaw(self, placement: Placement, log: Log, flaw: Check) -> None:
        if self._book.is_posting:
            bet = placement.bet
            self._dues.expect_unknown(placement, log)
            for fault in flaw.faults:
                self._book.report(self.contract, log, fault, bet.player, bet.currency, placement.part)

    def report_flaw(self, log: Log, flaw: Check | None) -> None:
        """Reports the flaw, if any, of a log that is about no open bet."""
        for fault in flaw.faults if flaw else ():
            self._book.report(self.contract, log, fault)

    def post_unread(self, log: Log, why: Check, closed: Placement | None) -> None:
        """Posts a log that could not be read.

        `closed` is the bet that the log was taken to close, whose row then carries the finding.
        """
        if not self._book.is_posting:
            return
        self.excuses.note_time(log)
        self.excuses.unread.add(log, why.reason, closed and closed.bet.key, self._game._context.fields_of(log))
        if not closed:
            self.report_flaw(log, why)
            self._dues.expect_unknown(None, log)
            self._pools.allow_for(self.contract, log, None, None)
            if not why.faults:
                self._book.ignored[f"that the rule could not read, as {why.reason}"] += 1
                self.blindness.payments.append(None)

    def post_win(self, placement: Placement, verdict: Verdict, log: Log) -> None:
        """Posts a win that waits for its claim. A wrong draw is reported now, and the amounts when it is claimed."""
        if self._book.is_posting:
            self._scorer.count(placement, log, verdict)
            self._scorer.close(placement)
            if verdict.draw.faults and not self._excuse(placement, verdict, log):
                self._book.dispute(placement)
                self._book.report(
                    self.contract, log, verdict.draw.faults[0], placement.bet.player, placement.bet.currency
                )

    def narrowed_by_cash(self, fitting: dict[Placement, Verdict], log: Log) -> dict[Placement, Verdict]:
        """Narrows the bets that fit a record to those whose payment was really made, if there are any.

        The bets may have different players, or different stakes to return.
        """
        if len({verdict.payment for verdict in fitting.values()}) < 2:
            return fitting
        paid = {each: v for each, v in fitting.items() if self._dues.sent_to(each.bet, log) == v.sent}
        return paid or fitting

    def post_close(self, placement: Placement, verdict: Verdict, closing: Closing) -> None:
        book, record, log = self._book, closing.record, closing.log
        if not book.is_posting:
            return
        if placement in book.opened:
            del book.opened[placement]
        else:
            book.batch.closed.append(placement)
        bet = verdict.bet or placement.bet
        if closing.move is Refund:
            if self.timing.has_draw and verdict.fits and not placement.outcome:
                self.timing.check_refund(placement, verdict, log)
        elif closing.move is Forfeit:
            self._scorer.count_lapsed(placement, log, verdict)
        elif closing.is_fair_sample and not placement.outcome:
            self._scorer.count(placement, log, verdict)
        self._scorer.close(placement)
        if (bet.group is not None or not verdict.fits) and (excuse := self._excuse(placement, verdict, log)):
            verdict = self._excused(verdict, closing, excuse)
        if (self.timing.has_draw or placement.log.tx_hash == log.tx_hash) and closing.move not in (Refund, Forfeit):
            self.timing.check_result(placement, verdict, log)
        if placement.has_late_change:
            verdict.amounts = verdict.amounts.and_also(failed())
        self.excuses.note_closed(placement, record, verdict, log)

        row = self._row(closing, bet.player, bet.currency, placement, verdict)
        row.wagered += closing.stake_correction
        row.placed_block, row.placed_log_index, row.placed_part = placement.place
        self._conclude(row, verdict, self._dues.expect_payments(placement, verdict, record, log, row))
        if closing.others:
            self._dues.allow_for_others(log, verdict, closing.others)
        if self._pools.addresses:
            pool = self._pools.book_bet(self.contract, log, row, verdict, record.pool or bet.pool, placement.staked)
            self._exposure.close(placement)
            if pool and pool.capital_moves and verdict.refunded is None:
                self.timing.check_capital(pool, placement, verdict, row, log)
            if self._dues.reroutes_payments:
                self._pools.book_stake_gains(log, bet)
            if verdict.due is None or verdict.is_by_todays_rates or closing.others or closing.stake_correction:
                self._allow_for(row, verdict, closing, placement)

    def _excuse(self, placement: Placement, verdict: Verdict, log: Log) -> Check | None:
        bet = placement.bet
        founder = self._open.founders(bet)[0] if bet.group is not None else None
        if verdict.refunded is not None:  # No rate or pot bears on a refund, but a raise that was not read does.
            unread = not verdict.fits and self.excuses.unread.bearing_on(placement, log, None)
            return unchecked(unread.reason) if unread and unread.reason else None
        return self.excuses.for_verdict(placement, verdict, log, founder)

    def _excused(self, verdict: Verdict, closing: Closing, excuse: Check) -> Verdict:
        if verdict.refunded is not None:
            return replace(verdict, amounts=excuse)
        record = closing.record
        if closing.move is Outcome:
            record = replace(record, payout=0)
            if excuse is CUT_GROUP:  # With its whole group it may have won, and then it will be claimed.
                self.excuses.unread.add(closing.log, excuse.reason, record.key, {})
        excused = self._judge.unjudged(verdict.bet, record, excuse)
        if verdict.draw.passed is not False:
            excused.draw = verdict.draw
        return excused

    def post_unpaired(self, closing: Closing, flaw: Check | None) -> None:
        """Posts a closing record that has no open bet. It is a finding unless it has an excuse."""
        record, log, is_refund = closing.record, closing.log, closing.move is Refund
        if not self._book.is_posting:
            return
        self.excuses.note_time(log)
        cause = self.excuses.for_unpaired(record, log)
        verdict = self._judge.unjudged(None, record, PASSED)
        if cause.earlier and closing.move in (Claim, Forfeit) and not verdict.booked.outflow and not flaw:
            return  # It was closed as a loss when its result came.
        player, currency = record.player or split_key(record.key)[1], record.currency or self.contract.settings.currency
        if cause.earlier:
            player, currency = player or cause.earlier.player, currency or cause.earlier.currency
            verdict.wagered = verdict.rounds = 0  # The stake came in once, and is already counted.
        verdict.amounts = cause.excuse or self._accuse(closing, verdict.booked, cause.earlier)
        if cause.placed and closing.move is Settlement and not flaw:
            player, currency = player or cause.placed[0].player, currency or cause.placed[0].currency
            verdict.amounts = self._against_earlier_bets(cause.placed, record) or verdict.amounts
        if flaw:
            verdict.amounts = flaw.and_also(verdict.amounts)
        if is_refund:
            verdict = replace(verdict, draw=REFUNDED, rounds=0, booked=Amounts(0), refunded=verdict.booked.payout)
        row = self._row(closing, player, currency, None, verdict)
        self._conclude(row, verdict, self._dues.expect_unknown(None, log, verdict.amounts.reason))
        if self._pools.addresses:
            self._pools.book_bet(self.contract, log, row, verdict, record.pool, None)
            self._allow_for(row, verdict, closing, None)

    def may_close_earlier_bet(self, closing: Closing) -> bool:
        """Whether a record that fits no open bet with its key may close a bet from before the start."""
        return self._book.is_posting and self.excuses.is_placed_earlier(closing.record, closing.log, was_key_seen=True)

    def _against_earlier_bets(self, bets: Sequence[Bet], record: Settlement) -> Check | None:
        """Returns a failed check if the record's amounts are wrong for every one of these bets from before the start.

        It never returns a pass, since their stakes were not seen to move.
        """
        checks = [self._judge.settlement(bet, record).amounts for bet in bets]
        is_wrong = all(check.passed is False and check.faults[0].losses for check in checks)
        return checks[0] if is_wrong else None

    def _accuse(self, closing: Closing, paid: Amounts, earlier: EarlierBet | None) -> Check:
        log = closing.log
        act = _ACTS.get(closing.move, "settled")
        kind, reason, what = "orphan", "it was never placed", "a bet that was never placed"
        if earlier:
            kind, reason = "double_settlement", "it was already closed"
            what = f"a bet again that it had closed in block {earlier.block_number}"
        block = self.excuses.own_block(closing.record.placed_at, log)
        blocks = (log.block_number - LOOK_AGAIN_BLOCKS, log.block_number) if block is None else (block, block)
        self._book.batch.missing_placements.append(blocks)
        losses = {"pool": paid.outflow} if paid.outflow > 0 else {}
        fault = Fault(kind, f"{act} {what}, paying {{}}", (paid.payout,), {"payout": 0}, paid.by_name(), losses)
        return unchecked(reason, fault)

    def _row(
        self,
        closing: Closing,
        player: bytes | None,
        currency: bytes | None,
        placement: Placement | None,
        verdict: Verdict,
    ) -> BetRow:
        book, log = self._book, closing.log
        rows = book.batch.rows
        is_same_log = rows and rows[-1].log_index == log.log_index and rows[-1].block_number == log.block_number
        part = rows[-1].part + 1 if is_same_log else 0
        row = bet_row(self.contract, log, part, split_key(closing.record.key)[0], player, currency, verdict)
        rows.append(row)
        if faults := verdict.faults:
            if placement:
                book.dispute(placement)
            for fault in faults:
                book.report(self.contract, log, fault, player, currency, part)
            if currency:
                self._debts.add_verdict(self.contract, log, part, player, currency, verdict)
        if verdict.booked.payout or not verdict.is_payout_known:
            self.blindness.payments.append(row)
        if verdict.difference is not None and currency:
            self.blindness.add_difference(currency, verdict.difference)
        if verdict.due and verdict.due.is_unsplit:
            book.batch.unsplit_fees += 1
        if book.keeps_bets:
            book.batch.bets.append(ClosedBet(self.contract, log, placement, verdict, row))
        return row

    def _conclude(self, row: BetRow, verdict: Verdict, cash: Check) -> None:
        draw = verdict.draw
        if draw.passed is None and draw.is_called_for and not self._book.source.is_gapless:
            draw = not_called_for(draw.reason or "")
        row.conclude(draw, verdict.amounts, verdict.cash.and_also(cash))

    def _allow_for(self, row: BetRow, verdict: Verdict, closing: Closing, placement: Placement | None) -> None:
        """Tells the pool's audit the most that this bet can have cost beyond what was booked."""
        doubt = max([0, *(verdict.wagered - other.wagered for other in closing.others)])
        most: int | None = doubt + max(closing.stake_correction, 0)
        if verdict.is_by_todays_rates or (verdict.due is None and verdict.amounts.passed is not True):
            most = self._exposure.unbooked_cost(row, verdict, closing.record, placement)
        if most != 0:
            self._pools.allow_for(self.contract, closing.log, row.currency, most)

    def finish_batch(self) -> None:
        self.timing.finish_batch()
        self._scorer.save()
        self.excuses.finish_batch()

    def forget_evidence(self) -> None:
        """Forgets what a recall looked for, since its searches covered other blocks than the next batch's."""
        self._open.has_missed = False
        if self.draws:
            self.draws.start_batch()
