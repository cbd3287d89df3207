"""Takes one game's records through three steps: pair, judge and post."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import product
from operator import attrgetter
from typing import Any

from msgspec.structs import replace

from verifier.books.book import Book
from verifier.books.checks import DIFFERS, NO_PAYOUT, PASSED, Check, failed, unchecked
from verifier.books.checks.draw import is_same_result
from verifier.books.checks.judge import REFUNDED, Judge, Verdict
from verifier.books.contract import Contract
from verifier.books.failures import MisfitError, failure_of
from verifier.books.faults import Fault, literal
from verifier.books.pairing import BetPlace, OpenBets, Placement, SharedKey, changed_terms
from verifier.books.posting import Closing, Poster
from verifier.books.rows import TurnRow
from verifier.books.unread import bet_named_by
from verifier.books.vetting import vet
from verifier.evm.evidence import Ask
from verifier.evm.logs import Log
from verifier.rules import Amounts, Bet, Claim, Forfeit, Game, Outcome, Refund, Settlement, Turn
from verifier.rules.code import RULE_FAILURES
from verifier.rules.context import RuleContext
from verifier.rules.records import Record, copy_of
from verifier.rules.rule import Handler

_FIXED_ONCE_DECIDED = ("player", "currency", "stake", "rounds")
_NOT_DECIDED = failed(Fault("invalid_bet", "honoured a claim on a bet that had no result yet"))
_RESULT_NOT_SEEN = unchecked("it was claimed, and its result was not seen")


class GameBook:
    """Keeps the game's open bets. Each record moves one of them on: from open, perhaps to decided, and to closed."""

    def __init__(self, game: Game, open_bets: OpenBets, judge: Judge, poster: Poster, book: Book) -> None:
        self.contract: Contract = poster.contract
        self.game, self.open, self.judge, self.poster = game, open_bets, judge, poster
        self.can_end_silently = self.contract.blueprint.defines("ended_silently")
        self.lost_rate: Check | None = None
        """Why no further bet can be judged: a handler failed to remember a rate."""
        self._book = book
        self._context: RuleContext = game._context
        self._last_placed: Placement | None = None
        self._last_decided_at: Log | None = None

    def enter(self, record: Record, log: Log, handler: Handler, alternative: Any = None) -> None:
        """Moves a bet on by one record.

        `alternative` is the record that the handler gave when it was run again with the second candidates of its rates.
        """
        flaw = vet(record, handler)
        if flaw and record.key is None:
            return self.enter_unread(log, flaw)
        if alternative is not None and (flaw or type(alternative) is not type(record) or vet(alternative, handler)):
            alternative = None
        if type(record) is Bet:
            return self._place(record, log, flaw, alternative)
        if type(record) is not Turn and type(record) is not Outcome:
            return self._close(Closing(type(record), _as_settlement(record), log), flaw, alternative)
        if not (placement := self.open.next_to_move(record.key)):
            return self.poster.report_flaw(log, flaw)
        if flaw:
            return self._mark_flawed(placement, log, flaw)
        if isinstance(record, Turn):
            return self._amend(placement, record.terms, log, alternative and alternative.terms)
        return self._decide(placement, Settlement(record.key, record.result), log)

    def collect_copies(self, lent: Mapping[Placement, Bet], records: Sequence[Any], log: Log, handler: Handler) -> None:
        """Takes back the copies of bets that a handler was lent. Any change that it made to one counts as a turn."""
        has_changed = False
        for placement, copy in lent.items():
            turn = Turn(placement.bet.key)
            turn.terms = changed_terms(placement.bet, copy)
            has_changed |= bool(turn.terms)
            if turn.terms and (flaw := vet(turn, handler)):
                self._mark_flawed(placement, log, flaw)
            elif turn.terms:
                self._amend(placement, turn.terms, log)
        if has_changed or any(type(record) in (Bet, Turn) for record in records):
            # This log may be handled again at a restart, and must then find the same bets.
            needed = {(self.open.founders(each.bet) or [each.log.position])[0] for each in lent}
            self._book.batch.turns += [TurnRow(log.block_number, position, log.position) for position in sorted(needed)]

    def lacks_bets_of_groups_read(self) -> bool:
        return any(map(self.poster.excuses.lacks_bets_of, set(self.open.groups_read)))

    def enter_unread(self, log: Log, why: Check) -> None:
        """Enters a log that could not be decoded, or whose handler failed, so that nothing says what it did.

        If it names an open bet, it is taken to close that one. Failing that, it is taken to close one that could not
        be judged anyway. Should it have been a mere turn, the bet's real closing record is excused when it comes.
        """
        placement = bet_named_by(log, self.open, self._context.fields_of)
        oldest = next(iter(self.open), None)
        if not placement and oldest and oldest.flaw and oldest.log.event != log.event:
            placement = oldest
        if placement:
            self._close(Closing(Settlement, Settlement(placement.bet.key), log), why, None)
        self.poster.post_unread(log, why, placement)

    def _place(self, bet: Bet, log: Log, flaw: Check | None, alternative: Bet | None) -> None:
        if self.can_end_silently and bet.key in self.open.by_key:
            self.close_if_ended(self.open.by_key[bet.key][0], log, log.block_number - 1)
        last, bet.log = self._last_placed, log
        part = last.part + 1 if last and last.log is log else 0
        placement = self._last_placed = Placement(self.contract, log, part, bet, None, alternative)
        if alternative:
            alternative.log = log
        if flaw:
            placement.flaw = replace(flaw, faults=())
            if bet.stake is None or bet.rounds is None:
                bet.stake = bet.rounds = 0
        self.open.add(placement)
        if bet.group is not None or self.open.shared:
            self._tie(placement, log)
        self.poster.post_placement(placement, flaw)

    def _amend(
        self, placement: Placement, terms: Mapping[str, Any], log: Log, other_terms: Mapping[str, Any] | None = None
    ) -> None:
        bet, staked = placement.bet, placement.staked
        if placement.outcome and self._changes_the_win(bet, terms, placement.outcome):
            return self._report_late_change(placement, log, f"changed the {' and '.join(terms)} of a bet")
        if other_terms or placement.alternative:
            placement.alternative = placement.alternative or copy_of(bet)
            vars(placement.alternative).update(other_terms or terms, key=bet.key, group=bet.group)
        if self.poster.timing.has_draw and not self.game.player_decides:
            placement.earlier_terms += ((log, copy_of(bet)),)
        vars(bet).update(terms, key=bet.key, group=bet.group)
        self._note_turn(placement, log)
        return self.poster.post_stake(placement, log, placement.staked - staked)

    def _changes_the_win(self, bet: Bet, terms: Mapping[str, Any], decided: Verdict) -> bool:
        """Whether new terms undo a decided win. They may change its size, as a pot's does, but not make it a loss."""
        if any(terms[name] != getattr(bet, name) for name in _FIXED_ONCE_DECIDED if name in terms):
            return True
        changed = copy_of(bet)
        vars(changed).update(terms)
        due = self.judge.settlement(changed, Settlement(bet.key, results=decided.results or None)).due
        return bool(decided.due and due and not due.payout)

    def _mark_flawed(self, placement: Placement, log: Log, flaw: Check) -> None:
        """Marks a bet as one that cannot be judged, because a record about it was flawed."""
        placement.flaw = placement.flaw or replace(flaw, faults=())
        self._note_turn(placement, log)
        self.poster.post_flaw(placement, log, flaw)

    def _decide(self, placement: Placement, result: Settlement, log: Log) -> None:
        """A loss closes the bet, and a win waits for its claim."""
        if placement.outcome:
            return self._decide_again(placement, placement.outcome, result, log)
        closing = Closing(Outcome, result, log)
        verdict = self._verdict(placement, closing, None, None)
        if verdict.amounts is NO_PAYOUT:
            verdict.amounts = PASSED
        if placement.bet.group is None and self._last_decided_at is log:
            placement.shares_draw = placement.shares_own_draw = True
        self._last_decided_at = log
        if verdict.due and not verdict.due.payout:
            return self._post(placement, verdict, closing)
        self.poster.post_win(placement, verdict, log)
        placement.outcome, placement.decided_at, placement.bet = verdict, log.block_time, verdict.bet or placement.bet
        placement.decided_in = log.block_number
        return self._note_turn(placement, log)

    def _decide_again(self, placement: Placement, decided: Verdict, result: Settlement, log: Log) -> None:
        """Reports a second result for a decided bet, if it differs from the first. The first result stands."""
        try:
            is_repeated = result.result is None or is_same_result(list(decided.results), [result.result])
        except Exception:  # One of the two is unknown.
            is_repeated = True
        if not is_repeated:
            self._report_late_change(placement, log, f"decided a bet again, as {result.result},")

    def _report_late_change(self, placement: Placement, log: Log, what: str) -> None:
        """Reports a move that is not allowed. The bet stays as it was decided."""
        placement.has_late_change = True
        self._note_turn(placement, log)
        fault = Fault("double_settlement", literal(f"{what} after its result had been announced"))
        self._book.report(self.contract, log, fault, placement.bet.player, placement.bet.currency)

    def _close(self, closing: Closing, flaw: Check | None, alternative: Any) -> None:
        key = closing.record.key
        if not (queue := self.open.by_key.get(key)):
            return self.poster.post_unpaired(closing, flaw)
        if shared := self.open.shared.get(key):
            tried = {each: self._verdict(each, closing, flaw, alternative) for each in shared.candidates(queue)}
            fits = any(verdict.fits for verdict in tried.values())
        else:
            placement, verdict = queue[0], self._verdict(queue[0], closing, flaw, alternative)
            fits = verdict.fits
        if not fits and self.poster.may_close_earlier_bet(closing):
            return self.poster.post_unpaired(closing, flaw)
        if shared:
            placement, verdict = self._match(shared, queue, tried, closing)
        return self._post(placement, verdict, closing)

    def _match(
        self, shared: SharedKey, queue: list[Placement], tried: dict[Placement, Verdict], closing: Closing
    ) -> tuple[Placement, Verdict]:
        """Takes the oldest bet that the record fits. If it fits none, it is a discrepancy against the nearest."""
        fitting = {each: verdict for each, verdict in tried.items() if verdict.fits}
        # A bet that cannot be judged fits anything, so it is taken only if no other does.
        fitting = {each: verdict for each, verdict in fitting.items() if not each.flaw} or fitting
        fitting = self.poster.narrowed_by_cash(fitting, closing.log)
        if not fitting:
            nearest = min((each for each in queue if each in tried), key=lambda each: _distance(tried[each]))
            fitting = {nearest: tried[nearest]}
        chosen, verdict = next(iter(fitting.items()))
        placement, correction = shared.match(queue, chosen, {each.place: v.wagered for each, v in fitting.items()})
        closing.others, closing.stake_correction = list(fitting.values())[1:], correction
        closing.is_fair_sample = shared.are_alike
        return placement, verdict

    def _verdict(self, placement: Placement, closing: Closing, flaw: Check | None, alternative: Any) -> Verdict:
        judge, bet, decided, move, record = self.judge, placement.bet, placement.outcome, closing.move, closing.record
        if move is Refund:
            if why := flaw or placement.flaw:
                return Verdict(
                    bet,
                    REFUNDED,
                    why,
                    0,
                    0,
                    Amounts(0),
                    refunded=record.payout or 0,
                    is_payout_known=record.payout is not None,
                )
            return judge.refund(bet, record, decided)
        if why := flaw or placement.flaw or self.lost_rate:
            return judge.unjudged(bet, record, why)
        if move is Forfeit:
            is_early = (
                placement.decided_at is not None
                and closing.log.block_time < placement.decided_at + self.game.claim_seconds
            )
            return judge.forfeit(bet, decided if is_early else None)
        records = [record] if alternative is None else [record, _as_settlement(alternative)]
        if decided:  # Whatever the record says now, the result that was announced stands.
            records = [replace(each, result=None, results=decided.results or None) for each in records]
        elif move is Claim:
            return judge.unjudged(bet, record, _NOT_DECIDED if self._book.source.is_gapless else _RESULT_NOT_SEEN)
        self._context.has_other_value = False
        verdict = judge.settlement(bet, records[0])
        if not verdict.fits:
            return self._by_other_evidence(placement, records, verdict)
        lacks_rate = (not verdict.due or verdict.due.unchecked) and move is not Outcome
        return self._by_todays_rates(placement, records, verdict) if lacks_rate else verdict

    def _by_other_evidence(self, placement: Placement, records: list[Settlement], verdict: Verdict) -> Verdict:
        """Judges a failed bet again by other evidence, and returns the first verdict that fits, or else the old one.

        A search may have garbled the seed. And if a rate changed within a block, either value may be right.
        """
        draws = self.poster.draws
        if draws and verdict.draw.passed is False and draws.was_garbled(placement.bet):
            verdict = self.judge.settlement(placement.bet, records[0])
        others = () if verdict.fits else self._by_other_values(placement, records)
        return next((other for other in others if other.fits and other.due), verdict)

    def _by_todays_rates(self, placement: Placement, records: list[Settlement], verdict: Verdict) -> Verdict:
        """Judges a bet whose own rates are not known by today's rates.

        A bet that agrees with them passes. The rates may have changed since, so one that differs is only unchecked.
        """
        for other in self._by_other_values(placement, records):
            if other.due and not other.due.unchecked:
                if other.fits:
                    return replace(other, chances=None, is_by_todays_rates=True)
                verdict = replace(verdict, amounts=DIFFERS, difference=other.booked.outflow - other.due.outflow)
        return verdict

    def _by_other_values(self, placement: Placement, records: list[Settlement]) -> Iterator[Verdict]:
        """Yields a verdict for each combination of the rates' candidates, or nothing if no rate has a second one."""
        bets = [placement.bet] if placement.alternative is None else [placement.bet, placement.alternative]
        if self._context.has_other_value or len(bets) > 1 or len(records) > 1:
            for bet, record, reads_other_values in product(bets, records, (False, True)):
                with self._context.reading_other_values(reads_other_values):
                    verdict = self.judge.settlement(bet, record)
                yield verdict

    def _post(self, placement: Placement, verdict: Verdict, closing: Closing) -> None:
        if placement.bet.group is not None or self.open.shared:
            self._tie(placement, closing.log)
        self.poster.post_close(placement, verdict, closing)
        self.open.remove(placement)

    def _note_turn(self, placement: Placement, log: Log) -> None:
        placement.turns += (log,)
        self.open.awaiting_draws[placement] = None
        self._tie(placement, log)
        self._book.batch.turns.append(
            TurnRow(log.block_number, log.position, placement.log.position, bool(placement.outcome))
        )

    def _tie(self, placement: Placement, log: Log) -> None:
        """Links this log to the first bet of its group or shared key, so that recalling one bet recalls them all."""
        for founder in self.open.founders(placement.bet):
            if founder != log.position:
                self._book.batch.turns.append(TurnRow(log.block_number, log.position, founder))
                if log is placement.log:
                    self._book.batch.turns.append(TurnRow(log.block_number, founder, log.position))

    def silent_end(self, placement: Placement, block_number: int, ask: Ask | None = None) -> Refund | Forfeit | None:
        """Returns how the contract's storage says the bet had ended by the end of this block, or None if it had not."""
        try:
            with self._context.at_end_of(block_number, ask):
                record = self.game.ended_silently(copy_of(placement.bet))
            if record and not isinstance(record, Refund | Forfeit):
                raise MisfitError(self.game.ended_silently, "ended_silently returns a Refund, a Forfeit or None")
        except RULE_FAILURES as error:
            for fault in () if placement.flaw else failure_of(error, self.game.ended_silently).faults:
                self._book.report_open(placement, fault)
            return None
        return record if isinstance(record, Refund | Forfeit) else None

    def close_if_ended(self, placement: Placement, log: Log, block_number: int) -> None:
        if record := self.silent_end(placement, block_number):
            self.enter(record, log, self.game.ended_silently)

    def keep_open(self, places: Collection[BetPlace]) -> None:
        """Ends a recall, which has also placed the closed bets that shared a log with the open ones."""
        for placement in [each for each in self.open if each.place not in places]:
            self.open.remove(placement)

    def resume(self) -> None:
        """Tells the other books of the bets that are open at a restart."""
        for placement in sorted(self.open, key=attrgetter("place")):
            self.poster.resume(placement)

    def unchanged_since(self, last_block: int) -> Iterator[Placement]:
        """The open bets that are as they were at the end of this block, and that other books can take over."""
        for placement in self.open:
            is_later = (placement.turns or (placement.log,))[-1].block_number > last_block
            if not (is_later or placement.bet.key in self.open.shared or self.poster.timing.remembers(placement)):
                yield placement

    def take_over(self, former: "GameBook", placements: Sequence[Placement], last_block: int) -> None:
        self.open.take_over(former.open, placements, last_block)
        if draws := self.poster.draws:
            for placement in placements:
                draws.forget(placement.bet)

    def copy_from(self, other: "GameBook") -> None:
        for placement in other.open:
            self.open.add(replace(placement, bet=copy_of(placement.bet), alternative=None))


def _as_settlement(record: Any) -> Settlement:
    """Converts any closing record to a `Settlement`, so that later steps handle only one form."""
    if type(record) is Settlement:
        return record
    if type(record) is Refund:
        return Settlement(
            record.key, payout=record.amount, player=record.player, placed_at=record.placed_at, sent=record.sent
        )
    if type(record) is Claim:
        return Settlement(record.key, payout=record.payout, fees=record.fees)
    return Settlement(record.key, payout=0)


def _distance(verdict: Verdict) -> tuple[bool, int]:
    """Returns a sort key that puts first the verdict whose record is nearest to what was due."""
    if verdict.refunded is not None:
        return False, sum(loss for fault in verdict.faults for loss in fault.losses.values())
    due = verdict.due
    return due is None, abs(due.outflow - verdict.booked.outflow) if due else 0
