"""Judges one bet. A verdict depends on that bet and its evidence alone, and judging changes nothing."""

from collections.abc import Mapping, Sequence
from operator import index
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from verifier.books.checks import NO_DRAW, NO_PAYOUT, PASSED, Check, failed, not_called_for, unchecked
from verifier.books.checks.amounts import (
    MAX_ROUNDS,
    as_booked,
    check_payouts,
    check_stop,
    reported_payout,
    require_same_bet,
)
from verifier.books.checks.draw import DrawCheck
from verifier.books.failures import MisfitError, failure_of, require_amount
from verifier.books.faults import Fault, literal, one_line, wrong_payout
from verifier.evm.addresses import checksummed
from verifier.rules import Amounts, Bet, Chances, Game, Play, Settlement, Unknown, UnknownError
from verifier.rules.blueprint import Blueprint
from verifier.rules.code import RULE_FAILURES
from verifier.rules.records import copy_of

_NOT_REACHED = unchecked("its terms are not known, or not valid")
_UNKNOWN_RESULT = unchecked("the result that it was paid for is not known")
_FORFEITED = not_called_for("it was forfeited, so its result does not count")
REFUNDED = not_called_for("it was refunded")


class Verdict(Struct, gc=False):
    """What a closing record reports, what was due, and the checks as far as the bet's own logs show them."""

    bet: Bet | None
    """A copy of the bet, with the terms that its settlement and its rule added. None if its placement was not seen."""
    draw: Check
    amounts: Check
    rounds: int
    wagered: int
    booked: Amounts
    due: Amounts | None = None
    """None where the rule gives no amounts, since the bet is invalid or something is unknown."""
    results: Sequence[Any] = ()
    play: Play | None = None
    payouts: Sequence[int] | None = None
    """Each round's payout, where the contract reports that."""
    chances: Chances | None = None
    recipients: Mapping[str, Any] | None = None
    """The address that each fee is due to."""
    cash: Check = PASSED
    """It fails already if the events say that money went astray. Whether it really moved is checked later."""
    refunded: int | None = None
    is_payout_known: bool = True
    is_by_todays_rates: bool = False
    """Whether it was judged by today's rates. If so, an amount that no event reports is only a guess."""
    difference: int | None = None
    """How much more left the pool than today's rates give, for a bet that does not agree with them."""

    @property
    def fits(self) -> bool:
        return self.draw.passed is not False and self.amounts.passed is not False and self.cash.passed is not False

    @property
    def faults(self) -> tuple[Fault, ...]:
        return self.draw.faults + self.amounts.faults + self.cash.faults

    @property
    def sent(self) -> int:
        """What the events say that the player gets, with the stakes of any rounds that were not played."""
        if self.refunded is not None:
            return self.refunded
        unplayed = self.bet.stake * self.bet.rounds - self.wagered if self.bet else 0
        return self.booked.payout + max(unplayed, 0)

    @property
    def payment(self) -> tuple[bytes, bytes, int] | None:
        """The player, the currency and the amount of `sent`, or None if nothing is sent."""
        return (self.bet.player, self.bet.currency, self.sent) if self.bet and self.sent else None


class Judge:
    """Holds one game's closing records against their bets, by the game's rule."""

    def __init__(self, game: Game, blueprint: Blueprint) -> None:
        self._game = game
        self._uses_multipliers = blueprint.defines("multiplier")
        self._prize = game.multiplier if self._uses_multipliers else game.payout
        self._names_recipients = blueprint.defines("recipients")
        self._check_draw = DrawCheck(game, blueprint)
        self._undrawn = _NOT_REACHED if self._check_draw.is_defined else NO_DRAW

    def settlement(self, placed: Bet, settlement: Settlement) -> Verdict:
        game, bet, draw, results = self._game, copy_of(placed), self._undrawn, settlement.results
        if results is None and settlement.result is not None:
            results = (settlement.result,)
        is_result_reported = results is not None
        try:
            if settlement.terms:
                bet.__dict__.update(settlement.terms)
            require_same_bet(bet, settlement)
            game.prepare(bet)
            game.check(bet, settlement)
            if results is None:
                results, draw = self._results_by_draw(bet), PASSED
            elif draw is not NO_DRAW:
                draw = self._check_draw(bet, results)
            verdict = self._check_amounts(bet, settlement, results, draw)
        except RULE_FAILURES as error:
            # What the rule has done to its copy may be what made it fail.
            verdict = self.unjudged(placed, replace(settlement, results=results), failure_of(error, self._prize))
            verdict.draw = draw if verdict.draw is self._undrawn else verdict.draw
            return verdict
        if not is_result_reported and verdict.amounts.faults:
            _blame_the_draw(verdict)
        elif draw.faults:
            self._add_cost_of_draw(verdict, bet)
        return verdict

    def unjudged(self, bet: Bet | None, settlement: Settlement, why: Check) -> Verdict:
        """Takes the settlement at its word, for a bet that cannot be held against the rule."""
        results = settlement.results
        played = 1 if results is None else min(len(results), MAX_ROUNDS)
        wagered, unplayed = settlement.wagered, 0
        if bet and bet.rounds:
            played = min(played, bet.rounds)
            unplayed = bet.stake * (bet.rounds - played)
            if wagered is None:
                wagered = bet.stake * played
        paid = reported_payout(settlement, unplayed)
        fees = {name: fee for name, fee in (settlement.fees or {}).items() if fee is not None}
        verdict = Verdict(bet, self._undrawn, why, played, wagered or 0, Amounts(paid or 0, fees))
        verdict.results, verdict.payouts, verdict.is_payout_known = results or (), settlement.payouts, paid is not None
        if why.faults and why.faults[0].kind == "draw":
            verdict.draw, verdict.amounts = why, _UNKNOWN_RESULT
        return verdict

    def refund(self, bet: Bet, refund: Settlement, decided: Verdict | None) -> Verdict:
        """Judges a refund. `decided` is the verdict on the bet's result, if that had been announced."""
        staked = bet.stake * bet.rounds
        amount = staked if refund.payout is None else refund.payout
        amounts = PASSED
        if decided and not decided.due:
            amounts = unchecked(decided.amounts.reason or "its result is outside the rules")
        elif decided and decided.due and amount != decided.due.payout:
            words = "refunded {} for a bet whose result had already won {}"
            amounts = failed(wrong_payout("refund", words, amount, decided.due.payout))
        elif not decided and amount != staked:
            amounts = failed(wrong_payout("refund", "refunded {} where {} was staked", amount, staked))
        elif refund.player not in (None, bet.player):
            words = f"refunded {{}} to {checksummed(refund.player)}, who is not the bet's player"
            amounts = failed(Fault("refund", words, (amount,), {"payout": amount}, {"payout": 0}, {"player": amount}))
        return Verdict(bet, REFUNDED, amounts, 0, 0, Amounts(0), refunded=amount)

    def forfeit(self, placed: Bet, claimable: Verdict | None) -> Verdict:
        """Judges a forfeit.

        `claimable` is the verdict on a win that its player should still have been able to claim.
        """
        amounts, due = PASSED, Amounts(0)
        if claimable and claimable.due:
            words, due = "paid {} for a win of {}, which it forfeited before it could lapse", claimable.due
            amounts = failed(wrong_payout("outcome", words, 0, due.payout))
        return Verdict(placed, _FORFEITED, amounts, placed.rounds, placed.stake * placed.rounds, Amounts(0), due)

    def by_draw(self, bet: Bet) -> Verdict | None:
        """Returns how a bet should be settled by its randomness, or None if that is not known."""
        verdict = self.settlement(bet, Settlement(bet.key))
        return verdict if verdict.due and verdict.fits else None

    def payouts_by_chance(self, bet: Bet) -> list[tuple[int, int]]:
        """Returns pairs of ways and what one round then wins before fees. It is empty if the rule cannot say."""
        try:
            bet = copy_of(bet)
            self._game.prepare(bet)
            stake = bet.stake
            unit = (bet.unit or self._game.unit) if self._uses_multipliers else 0
            chances = self._game.chances(bet) or ()
            return [
                (index(ways), index(stake * prize // unit if unit else prize)) for ways, prize in chances if ways > 0
            ]
        except RULE_FAILURES:
            return []

    def top_prize(self, bet: Bet) -> int | None:
        return max((payout for _, payout in self.payouts_by_chance(bet)), default=None)

    def _play(self, bet: Bet, results: Sequence[Any], paid: int | None = None) -> Play:
        prize, unit = self._prize, bet.unit or self._game.unit
        if self._uses_multipliers and not unit:
            raise MisfitError(prize, "a game of multipliers needs a `unit`, the multiplier that stands for 1×")
        prizes = [prize(bet, result) for result in results]
        if type(total := sum(prizes)) is not int:
            require_amount(total, f"the {prize.__name__}", prize)
        return Play(bet.stake, prizes, unit if self._uses_multipliers else 0, paid)

    def _results_by_draw(self, bet: Bet) -> list[Any]:
        """Draws the results of the rounds that are played before a stop, for a contract whose events give none."""
        results = self._check_draw.results_of(bet, bet.rounds)
        if bet.rounds == 1 and bet.stop_gain is None and bet.stop_loss is None:
            return results
        play = self._play(bet, results)
        return results[: self._game.stops(bet, self._game.amounts(bet, play).rounds or play.payouts)]

    def _check_amounts(self, bet: Bet, settlement: Settlement, results: Sequence[Any], draw: Check) -> Verdict:
        game, played, by_round = self._game, len(results), settlement.payouts
        paid = reported_payout(settlement, bet.stake * (bet.rounds - played))
        play = self._play(bet, results, paid)
        try:
            due = game.amounts(bet, play)
            if type(due) is not Amounts or type(sum(due.fees.values(), due.payout)) is not int:
                self._require_amounts(due)
        except UnknownError as error:  # The stop can still be checked.
            due_by_round = play.payouts
            verdict = self.unjudged(bet, replace(settlement, results=results), failure_of(error, game.amounts))
            verdict.draw, verdict.play = draw, play
        else:
            due_by_round, booked = due.rounds or play.payouts, as_booked(settlement, paid, due)
            amounts = check_payouts(due, booked, play, due_by_round, by_round)
            if amounts is PASSED and (due.unchecked or paid is None):
                amounts = unchecked(one_line(due.unchecked)) if due.unchecked else NO_PAYOUT
            verdict = Verdict(bet, draw, amounts, played, bet.stake * played, booked, due, results, play, by_round)
            if settlement.banked != due.banked and amounts.passed is not False:
                verdict.cash = _check_banked(due.banked, settlement.banked)

        stopped_at = game.stops(bet, by_round or due_by_round)
        if (stop := check_stop(played, bet.rounds, stopped_at)) is not PASSED:
            verdict.amounts = verdict.amounts.and_also(stop)
        if self._names_recipients:
            verdict.recipients = recipients = dict(game.recipients(bet))
            if settlement.credited and (faults := _miscredited(settlement.credited, recipients, verdict.booked)):
                verdict.cash = verdict.cash.and_also(failed(*faults))
        try:
            verdict.chances = game.chances(bet)
        except UnknownError:
            verdict.chances = None
        return verdict

    def _require_amounts(self, due: object) -> None:
        method = self._game.amounts
        if type(due) is Unknown:
            raise UnknownError(due.why)
        if not isinstance(due, Amounts):
            raise MisfitError(method, "amounts must return Amounts")
        for name, amount in due.by_name().items():
            require_amount(amount, "the payout" if name == "payout" else f"the {name} fee", method)

    def _add_cost_of_draw(self, verdict: Verdict, bet: Bet) -> None:
        """Says in the finding what the true results would have paid."""
        if (fair := self.by_draw(bet)) and fair.due:
            # Rounds that a stop would have left unplayed keep their stakes.
            due = fair.due.payout + verdict.wagered - fair.wagered
            [fault] = verdict.draw.faults
            verdict.draw = failed(replace(wrong_payout("draw", fault.template, verdict.booked.payout, due), amounts=()))


def _blame_the_draw(verdict: Verdict) -> None:
    """Moves a wrong outcome to the draw check.

    Where no event gives the result, a win paid as a loss, or the reverse, is the only sign of a wrong draw.
    """
    first = verdict.amounts.faults[0]
    if first.kind == "outcome":
        verdict.draw = failed(replace(first, kind="draw", template=f"{first.template} by its randomness"))
        verdict.amounts = _UNKNOWN_RESULT


def _check_banked(due: int | None, booked: int | None) -> Check:
    """Holds what the pool's own log says it took in or paid out against what it should have."""
    if due is None or booked is None:
        return PASSED
    did, should = ("pay out {}" if amount < 0 else "take in {}" for amount in (booked, due))
    template = f"had the pool {did} where it should {should}"
    loss = {"pool" if booked < due else "player": abs(due - booked)}
    return failed(Fault("transfer", template, (abs(booked), abs(due)), {"bank": due}, {"bank": booked}, loss))


def _miscredited(credited: Mapping[str, bytes], recipients: Mapping[str, Any], booked: Amounts) -> list[Fault]:
    faults = []
    for name, address in credited.items():
        rightful, fee = recipients.get(name), booked.fees.get(name, 0)
        if fee and type(rightful) is bytes and address != rightful:
            where = f"to {checksummed(address)}, and not to {checksummed(rightful)}"
            template = f"credited the {literal(name)} fee of {{}} {where}"
            faults.append(Fault("transfer", template, (fee,), {name: fee}, {name: 0}, {name: fee}))
    return faults
