"""Books one game's records: opens bets, pairs what closes them, and has each settlement judged."""

from collections.abc import Collection
from copy import copy
from itertools import product
from typing import Any

from verifier.books.book import Book
from verifier.books.cash.teller import Teller
from verifier.books.changes import keepers_of
from verifier.books.exposure import Exposure
from verifier.books.failures import RECORDS, Failure, MisfitError, failure_of, require_amount
from verifier.books.judge import Judge, as_booked, blame
from verifier.books.pairing import MAX_RIVALS, OpenBets, split_key
from verifier.books.public_draws import PublicDraws
from verifier.books.records import BetPlace, ClosedBet, Contract, Placement, TurnRow
from verifier.books.scoring import Scorer
from verifier.books.unpaired import as_settlement, close_unpaired
from verifier.books.verdict import Fault, Verdict, misdirected_refund, refund_fault
from verifier.books.vetting import NO_KEY, is_plain_bet, vet
from verifier.books.vrf import Vrf
from verifier.evm.logs import Log
from verifier.rules import Amounts, Bet, Claim, Forfeit, Game, Outcome, Refund, Settlement, Turn
from verifier.rules.cursor import Ask, Cursor
from verifier.rules.rule import Handler

RATES_AGREE = b"rates agree:"
_ADDRESS_OR_NONE = (type(None), bytes)
_UNLESS_SKIPPED = "unless a rate changed in the blocks that were skipped"


class GameBook:
    def __init__(self, contract: Contract, game: Game, book: Book, cursor: Cursor) -> None:
        self.contract, self.game = contract, game
        self.open = game._open_bets = OpenBets()
        self._book, self._cursor = book, cursor
        self._judge = Judge(game, contract.blueprint)
        self._caps_stakes = contract.blueprint.defines("max_stake")
        self._scorer = Scorer(contract, game, book)
        self._waits = self._scorer.waits
        self.can_end_silently = contract.blueprint.defines("ended_silently")
        self.doubt: str | None = None
        """Why no further bet can be checked: a handler failed to remember a rate."""
        self.missed: str | None = None
        """Why its rates may be out of date."""
        self.is_after_gap = False
        """Whether a rate may have changed in blocks that were skipped, and no bet that pays has agreed since."""
        self._teller = book.cashier and Teller(contract, game, book, book.cashier, cursor)
        self.vrf = Vrf(contract, game, self.open, book, cursor) if contract.blueprint.uses_chainlink else None
        self.draws = PublicDraws(contract, self.vrf, self._judge, self.open, book, cursor) if self.vrf else None
        if self.vrf:
            game._vrf_words = self.vrf.words
        self._keepers = keepers_of(game)
        self._has_numbering = False
        self._has_bets = False
        self._exposure = Exposure(contract, game, self._judge, self.open, book)
        self._last_placed: Placement | None = None
        self._last_drawn: Log | None = None

    def enter(self, record: Any, log: Log, handler: Handler, failure: Failure | None = None, twin: Any = None) -> None:
        """`failure` is the handler's. `twin` is the same record by the other value of a rate that just changed."""
        kind = type(record)
        if kind is Settlement and not failure and twin is None and self._close_if_sound(record, log):
            return None
        if kind is not Bet or not is_plain_bet(record):
            if kind not in RECORDS:
                misfit = MisfitError(handler, f"a game's handler cannot return a {kind.__name__}")
                return self.fail(log, failure_of(misfit, handler), may_place=True)
            unsound = vet(record, handler)
            failure = failure or unsound
        if twin is not None and (failure or type(twin) is not kind or vet(twin, handler)):
            twin = None
        if kind is Bet:
            return self._place(record, log, failure, twin)
        if kind is Turn or kind is Outcome:
            return self._play_on(record, log, failure)
        if self._book.is_recalling:
            return self._forget(record)
        return self._close(record, log, failure, twin)

    def _forget(self, record: Settlement | Claim | Refund | Forfeit | Outcome) -> None:
        """In a recall. A group's bets are recalled together, so those that have left it must leave again."""
        if (queue := self.open.by_key.get(record.key)) and queue[0].bet.group is not None:
            self._book.opened.pop(id(queue[0]), None)
            self.open.remove(queue[0])

    def _close_if_sound(self, settlement: Settlement, log: Log) -> bool:
        """Nearly every settlement has one bet and agrees with it, which spares it the vetting of its fields."""
        try:
            placement = self.open.by_key[settlement.key][0]
            if placement.has_rival or placement.reason or placement.outcome or self.doubt or self._book.is_recalling:
                return False
            verdict = self._judge(placement.bet, settlement)
            if verdict.booked is not verdict.due or verdict.faults or type(settlement.pool) not in _ADDRESS_OR_NONE:
                return False
            if settlement.sent is not None:
                require_amount(settlement.sent, "sent", self.game.amounts)
        except Exception:
            return False
        self._scorer.tally(placement, log, verdict)
        self._book_settlement(placement, log, verdict, settlement)
        return True

    def fail(self, log: Log, failure: Failure, *, may_place: bool, may_turn: bool = False) -> None:
        """For a failure that names no bet."""
        if failure.fault:
            self._book.report(self.contract, log, failure.fault)
        elif failure.reason:
            self._book.ignored[f"that the rule could not read, as {failure.reason}"] += 1
        if self._teller:
            self._teller.miss(None, log)
        if failure.reason and may_turn:
            for placement in self.open:
                if not placement.missed:
                    placement.missed = failure.reason
                    self._book.batch.turns.append(TurnRow(log.block_number, log.position, placement.log.position))
        if may_place and not self._book.is_recalling:
            self._book.unpaired.note_lost_placement(self.contract, log)

    def _place(self, bet: Bet, log: Log, failure: Failure | None, twin: Bet | None) -> None:
        book, last = self._book, self._last_placed
        if failure and bet.key is NO_KEY:
            return self.fail(log, failure, may_place=True)
        if self.can_end_silently and bet.key in self.open.by_key and not book.is_recalling:
            self.close_if_ended(self.open.by_key[bet.key][0], log, log.block_number - 1)
        if not self._has_bets and not book.is_recalling:
            self._has_bets = True
            book.changes.note_first_bet(self.contract.address)
        bet.log = log
        placement = Placement(self.contract, log, last.part + 1 if last and last.log is log else 0, bet)
        self._last_placed = placement
        if twin:
            twin.log, placement.twin = log, twin
            if self.vrf:
                self.vrf.note_placement(twin)
        if failure:
            self._spoil(placement, log, failure)
        self.open.add(placement)
        book.opened[id(placement)] = placement
        if book.stake_takers:
            book.pass_stake(placement, log, placement.staked)
        if self._waits and not failure:
            book.tallies.open(placement, bet.rounds)
        if bet.group is not None:
            self._join_group(placement, log)
        if self._teller:
            self._teller.take_stake(placement, log, bet.stake * bet.rounds if bet.charged is None else bet.charged)
        if self.vrf:
            self.vrf.note_placement(bet)
        if self._keepers and not book.is_recalling:
            book.changes.read_keepers(self.game, self._keepers, log)
        is_capped = self._caps_stakes and book.backers and not failure and not book.is_recalling
        if is_capped and (failure := self._exposure.check_stake(placement)):
            self._spoil(placement, log, failure)
        return None

    def _join_group(self, placement: Placement, log: Log) -> None:
        """Ties a log to the group's first bet, and the bet to that, so that a recall of any brings back all."""
        first = self.open.founder(placement.bet.group)
        turns, position = self._book.batch.turns, placement.log.position
        if first != log.position:
            turns.append(TurnRow(log.block_number, log.position, first))
            turns += [TurnRow(log.block_number, first, position)] if log is placement.log else []

    def _spoil(self, placement: Placement, log: Log, failure: Failure) -> None:
        placement.reason = placement.reason or failure.reason or "its terms are outside the rules"
        if not failure.reason:
            placement.fault = failure.fault
        elif failure.fault:
            bet = placement.bet
            self._book.report(self.contract, log, failure.fault, bet.player, bet.currency, placement.part)

    def _play_on(self, record: Turn | Outcome, log: Log, failure: Failure | None) -> None:
        book = self._book
        if not (queue := self.open.by_key.get(record.key)):
            return self.fail(log, failure, may_place=False, may_turn=record.key is NO_KEY) if failure else None
        placement = queue[0]
        bet, staked = placement.bet, placement.staked
        if failure:
            self._spoil(placement, log, failure)
            if self._teller:
                self._teller.miss(placement, log)
        elif isinstance(record, Turn):
            for each in filter(None, (bet, placement.twin)):
                vars(each).update(record.terms, key=bet.key, group=bet.group)
            if placement.staked != staked:
                book.pass_stake(placement, log, placement.staked - staked)
            if self._teller and placement.staked > staked:
                self._teller.take_stake(placement, log, placement.staked - staked)
        if isinstance(record, Outcome):
            verdict = self._verdict(placement, Settlement(record.key, record.result, 0))
            book.tallies.close(placement)
            if bet.group is None and self._last_drawn is log:
                placement.shares_draw = placement.shares_own_draw = True
            self._last_drawn = log
            self._scorer.tally(placement, log, verdict)
            if verdict.due and not verdict.due.payout:
                return (
                    self._forget(record) if book.is_recalling else self._book_settlement(placement, log, verdict, None)
                )
            placement.outcome, verdict.results = verdict, [record.result]
            for fault in verdict.faults:
                if fault.kind == "draw":
                    book.report(self.contract, log, fault, bet.player, bet.currency)
        if bet.group is not None:
            self._join_group(placement, log)
        book.batch.turns.append(
            TurnRow(log.block_number, log.position, placement.log.position, bool(placement.outcome))
        )
        return None

    def _close(
        self, record: Settlement | Claim | Refund | Forfeit, log: Log, failure: Failure | None, twin: Any
    ) -> None:
        queue = self.open.by_key.get(record.key)
        if record.key is NO_KEY:  # One that cannot be checked anyway is taken for it, so that it is counted once.
            queue = next((queue for queue in self.open.by_key.values() if queue[0].reason), None)
        if not queue:
            return close_unpaired(self._book, self.contract, record, log, failure)
        placement = queue[0]
        if isinstance(record, Refund):
            return self._refund(queue, record, log, failure)
        settlement = record if isinstance(record, Settlement) else as_settlement(record, placement)
        if failure:
            verdict = blame(as_booked(settlement, placement.bet), failure)
        elif isinstance(record, Forfeit):
            verdict = self._forfeit(placement, log)
        elif isinstance(record, Claim) and not placement.outcome:
            verdict = blame(
                as_booked(settlement, placement.bet), Failure("it was claimed, and its result was not seen")
            )
        else:
            verdict = self._verdict(placement, settlement, twin)
            if placement.has_rival:
                placement, verdict = self._best_fit(queue, settlement, verdict)
            elif verdict.chances and not placement.outcome:
                self._scorer.tally(placement, log, verdict)
        return self._book_settlement(placement, log, verdict, settlement, is_known=not failure)

    def _verdict(self, placement: Placement, settlement: Settlement, twin: Settlement | None = None) -> Verdict:
        """Where a rate changed within a block, either of its values may be the one that the contract used."""
        cursor = self._cursor
        if placement.reason or self.doubt:
            return blame(as_booked(settlement, placement.bet), Failure(placement.reason or self.doubt, placement.fault))
        cursor.saw_change = False
        verdict = self._judge(placement.bet, settlement)
        if self.vrf and any(fault.kind == "draw" for fault in verdict.faults) and self.vrf.was_garbled(placement.bet):
            verdict = self._judge(placement.bet, settlement)
        if verdict.faults and (cursor.saw_change or placement.twin or twin):
            bets, settlements = filter(None, (placement.bet, placement.twin)), filter(None, (settlement, twin))
            for bet, each, cursor.reads_block_end in product(bets, settlements, (False, True)):
                if not (other := self._judge(bet, each)).faults:
                    verdict = other
                    break
            cursor.reads_block_end = False
        if verdict.faults and (missed := placement.missed or self.missed):
            return blame(as_booked(settlement, placement.bet), Failure(missed))
        if verdict.faults and self.is_after_gap:
            seen = verdict.faults[0]
            doubt = Fault("gap", f"{seen.template}, {_UNLESS_SKIPPED}", seen.amounts, seen.expected, seen.actual)
            return blame(as_booked(settlement, placement.bet), Failure(f"it is wrong, {_UNLESS_SKIPPED}", doubt))
        return verdict

    def _best_fit(self, queue: list[Placement], settlement: Settlement, first: Verdict) -> tuple[Placement, Verdict]:
        """The oldest open bet that it fits. It is a discrepancy, against the nearest, only if no pairing fits."""
        tried = []
        for placement in queue[:MAX_RIVALS]:
            tried.append((placement, first if placement is queue[0] else self._verdict(placement, settlement)))
            if not tried[-1][1].faults:
                return tried[-1]
        for placement, _ in tried:
            for shadow in placement.shadows:
                if (
                    shadow.currency == placement.bet.currency
                    and not (verdict := self._judge(shadow, settlement)).faults
                ):
                    verdict.wagered = placement.bet.stake * verdict.rounds  # The shadow's stake is booked already.
                    return placement, verdict
        return min(tried, key=lambda each: _distance(each[1]))

    def _forfeit(self, placement: Placement, log: Log) -> Verdict:
        bet = placement.bet
        verdict = Verdict(
            bet.rounds, placement.staked, Amounts(0), undrawn="it was forfeited, so its result does not count"
        )
        if placement.reason:
            return blame(verdict, Failure(placement.reason, placement.fault))
        verdict.due = Amounts(0)
        if not placement.outcome:
            self._scorer.count_lapsed(placement, log, verdict)
        return verdict

    def _close_bet(self, placement: Placement, log: Log, verdict: Verdict) -> ClosedBet:
        batch, bet = self._book.batch, placement.bet
        if self._waits:
            self._book.tallies.close(placement)
        if bet.group is not None:
            self._join_group(placement, log)
        placement.is_closed = True
        if rivals := self.open.remove(placement):
            placement.rivals = [rival.bet for rival in rivals]
            batch.turns += [TurnRow(log.block_number, placement.log.position, rival.log.position) for rival in rivals]
        if self._book.opened.pop(id(placement), None) is None:
            batch.closed.append(placement)
        return ClosedBet(self.contract, log, 0, split_key(bet.key)[0], bet.player, bet.currency, placement, verdict)

    def _book_settlement(
        self, placement: Placement, log: Log, verdict: Verdict, settlement: Settlement | None, *, is_known: bool = True
    ) -> None:
        """With no settlement, it is a loss that nobody will claim."""
        book, pool = self._book, settlement.pool if settlement else None
        row = book.enter(self._close_bet(placement, log, verdict), verdict.status, pool)
        if self.is_after_gap and verdict.status == "verified" and verdict.booked.payout:
            self.is_after_gap = False
            book.memory.put(RATES_AGREE + self.contract.address, True)
        if verdict.due and verdict.due.is_unsplit:
            book.batch.unsplit_fees += 1
        if settlement and settlement.placed_at is not None and not self._has_numbering:
            self._has_numbering = True
            book.unpaired.note_numbering(self.contract, settlement.placed_at, placement.log.block_number)
        if self._teller and is_known:
            self._teller.pay_settlement(placement, log, row, verdict, settlement)
        elif self._teller:
            self._teller.miss(placement, log, row)

    def _refund(self, queue: list[Placement], refund: Refund, log: Log, failure: Failure | None) -> None:
        placement = next((each for each in queue[:MAX_RIVALS] if each.staked == refund.amount), queue[0])
        amount = placement.staked if refund.amount is None else refund.amount
        verdict, bet = Verdict(0, 0, Amounts(0), refunded=amount), placement.bet
        is_a_shadows = any(shadow.stake * shadow.rounds == amount for shadow in placement.shadows)
        if failure:
            blame(verdict, failure)
        elif not is_a_shadows and not (placement.reason and not placement.staked):
            fault = refund_fault(placement.staked, amount) or misdirected_refund(amount, bet.player, refund.player)
            if self.draws and not fault:
                fault = self.draws.refund_fault(placement, log)
            verdict.faults = [fault] if fault else []
        status = verdict.status if failure or verdict.faults else "refunded"
        row = self._book.enter(self._close_bet(placement, log, verdict), status, is_refund=True)
        row.has_due, row.amounts_ok = not failure, row.amounts_ok if verdict.faults or failure else True
        if self._teller and (failure or (refund.player or bet.player) != bet.player):
            self._teller.miss(placement, log, row)
        elif self._teller:
            self._teller.pay(placement, log, row, amount if refund.sent is None else refund.sent, verdict)

    def silent_end(self, placement: Placement, block_number: int, ask: Ask | None = None) -> Refund | Forfeit | None:
        """How the contract's storage says that the bet had ended by the end of this block, if it had."""
        try:
            with self._cursor.at_end_of(block_number, ask):
                record = self.game.ended_silently(placement.bet)
        except Exception as error:
            failure = failure_of(error, self.game.ended_silently)
            if failure.fault and not placement.reason:
                bet = placement.bet
                self._book.report(self.contract, placement.log, failure.fault, bet.player, bet.currency, placement.part)
            return None
        return record if isinstance(record, Refund | Forfeit) else None

    def close_if_ended(self, placement: Placement, log: Log, block_number: int) -> None:
        if record := self.silent_end(placement, block_number):
            self.enter(record, log, self.game.ended_silently)

    def keep_open(self, places: Collection[BetPlace]) -> None:
        """Ends a recall, which also places the bets that shared a log or a key with the open ones."""
        for placement in [each for each in self.open if each.place not in places]:
            self.open.remove(placement)
            self._book.opened.pop(id(placement), None)
            self._book.tallies.close(placement)

    def copy_from(self, other: "GameBook") -> None:
        for placement in map(copy, other.open):
            placement.bet = copy(placement.bet)
            placement.twin, placement.shadows = None, ()
            self.open.add(placement)


def _distance(verdict: Verdict) -> tuple[bool, int]:
    due = verdict.due
    return due is None, abs(due.outflow - verdict.booked.outflow) if due else 0
