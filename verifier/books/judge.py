"""Holds one settlement against its bet, by the game's rule."""

from collections.abc import Mapping, Sequence
from copy import copy
from inspect import isgeneratorfunction
from itertools import islice
from operator import index
from typing import Any

from msgspec.structs import replace

from verifier.books.failures import Failure, MisfitError, failure_of, require_amount
from verifier.books.verdict import (
    MAX_ROUNDS,
    NO_PAYOUT,
    Fault,
    Verdict,
    banking_fault,
    compare_amounts,
    literal,
    stop_fault,
)
from verifier.evm.addresses import checksummed
from verifier.rules import Amounts, Bet, Game, InvalidBetError, Play, Settlement, known, require_between
from verifier.rules.blueprint import Blueprint
from verifier.rules.randomness import RiggedError
from verifier.rules.unknowns import UnknownError

_NO_DRAW = "the way in which its results are drawn is not known"
_NOT_REACHED = "its terms are not known, or not valid"


def as_booked(settlement: Settlement, bet: Bet | None) -> Verdict:
    """What the contract reports, with no word yet on whether it is right."""
    results, payout, fees = settlement.results, settlement.payout, settlement.fees
    played = 1 if results is None else min(len(results), MAX_ROUNDS)
    if payout is None:
        payout = sum(settlement.payouts or ())
    wagered = settlement.wagered
    if bet:
        played = min(played, bet.rounds)
        wagered = bet.stake * played if wagered is None else wagered
        if settlement.with_unplayed:
            payout -= bet.stake * (bet.rounds - played)
    reported = {name: fee for name, fee in fees.items() if fee is not None} if fees else {}
    return Verdict(played, wagered or 0, Amounts(payout, reported), payouts=settlement.payouts)


def blame(verdict: Verdict, failure: Failure) -> Verdict:
    verdict.reason = failure.reason
    if failure.fault:
        verdict.faults = [*verdict.faults, failure.fault]
    return verdict


class Judge:
    def __init__(self, game: Game, blueprint: Blueprint) -> None:
        self._game = game
        self._uses_multipliers = blueprint.defines("multiplier")
        self._prize = game.multiplier if self._uses_multipliers else game.payout
        self._draws = blueprint.defines("draw")
        self._names_recipients = blueprint.defines("recipients")
        self._draws_rounds = isgeneratorfunction(game.draw)

    def __call__(self, bet: Bet, settlement: Settlement) -> Verdict:
        """Raises only if the settlement holds something of the wrong kind."""
        game, results = self._game, settlement.results
        if settlement.terms:
            bet.__dict__.update(settlement.terms)
        if results is None and settlement.result is not None:
            results = (settlement.result,)
        faults: list[Fault] = []
        is_result_unreported = results is None
        undrawn: str | None = _NOT_REACHED
        try:
            _require_same_bet(bet, settlement)
            game.prepare(bet)
            game.check(bet, settlement)
            if results is None:
                results = self._from_draw(bet)
                settlement, undrawn = replace(settlement, results=results), None
            else:
                undrawn = self._check_draw(bet, results, faults) if self._draws else _NO_DRAW
            verdict = self._check_amounts(bet, settlement, results, faults)
            if self._names_recipients:
                verdict.recipients = recipients = game.recipients(bet)
                faults += _miscredited(settlement.credited or {}, recipients, verdict.booked)
        except Exception as error:
            verdict = as_booked(settlement, bet)
            verdict.results, verdict.faults, verdict.undrawn = results or (), faults, undrawn
            return blame(verdict, failure_of(error, self._prize))
        verdict.undrawn = undrawn
        if faults and is_result_unreported:
            _blame_draw(verdict)
        elif faults and faults[0].kind == "draw" and (fair := self.would_pay(bet)) and fair.due:
            # Rounds that a stop would have left unplayed keep their stakes.
            due, paid = fair.due.payout + verdict.wagered - fair.wagered, verdict.booked.payout
            faults[0].expected, faults[0].actual = {"payout": due}, {"payout": paid}
            faults[0].losses = {"player" if due > paid else "pool": abs(due - paid)} if due != paid else {}
        return verdict

    def would_pay(self, bet: Bet) -> Verdict | None:
        """For a bet that was not settled, though its randomness is known."""
        verdict = self(copy(bet), Settlement(bet.key))
        return verdict if verdict.due and not verdict.faults else None

    def top_prize(self, bet: Bet) -> int:
        """Of one round, before fees. It is 0 where the rule cannot say."""
        try:
            self._game.prepare(bet := copy(bet))
            best = max(prize for ways, prize in self._game.chances(bet) or () if ways)
            return index(Play(bet.stake, [best], (bet.unit or self._game.unit) * self._uses_multipliers).won)
        except Exception:
            return 0

    def play(self, bet: Bet, results: Sequence[Any], paid: int | None = None) -> Play:
        prize, unit = self._prize, bet.unit or self._game.unit
        if self._uses_multipliers and not unit:
            raise MisfitError(prize, "a game of multipliers needs a `unit`, the multiplier that stands for 1×")
        prizes = [prize(bet, result) for result in results]
        if type(total := sum(prizes)) is not int:
            require_amount(total, f"the {prize.__name__}", prize)
        return Play(bet.stake, prizes, unit if self._uses_multipliers else 0, paid)

    def _drawn(self, bet: Bet, rounds: int) -> list[Any]:
        words = self._game.randomness(bet)
        if not known(words):
            raise UnknownError(words.why)  # type: ignore[attr-defined]
        drawn = self._game.draw(bet, words)
        results = list(islice(drawn, rounds)) if self._draws_rounds else [drawn][:rounds]
        for result in results:
            if not known(result):
                raise UnknownError(result.why)
        if len(results) < rounds:
            raise MisfitError(
                self._game.draw, f"draw gave {len(results)} results for {rounds} rounds. Yield one for each"
            )
        return results

    def _from_draw(self, bet: Bet) -> list[Any]:
        """For a contract whose events give no result."""
        results = self._drawn(bet, bet.rounds)
        if bet.rounds == 1 and bet.stop_gain is bet.stop_loss is None:
            return results
        play = self.play(bet, results)
        return results[: self._game.stops(bet, self._game.amounts(bet, play).rounds or play.payouts)]

    def _check_draw(self, bet: Bet, results: Sequence[Any], faults: list[Fault]) -> str | None:
        """Returns why it could not be checked."""
        try:
            drawn = self._drawn(bet, len(results))
        except UnknownError as error:
            return str(error)
        except RiggedError as error:
            faults.append(Fault("draw", literal(str(error))))
            return None
        for number, (reported, due) in enumerate(zip(results, drawn, strict=True), 1):
            if reported != due and _plain(reported) != _plain(due):
                place = f" in round {number}" if len(drawn) > 1 else ""
                words = f"reported the result {_plain(reported)}{place}, where its randomness gives {_plain(due)}"
                faults.append(Fault("draw", literal(words)))
                break
        return None

    def _check_amounts(self, bet: Bet, settlement: Settlement, results: Sequence[Any], faults: list[Fault]) -> Verdict:
        game, played, paid, by_round = self._game, len(results), settlement.payout, settlement.payouts
        if (paid is None and by_round is not None) or settlement.with_unplayed:
            paid = as_booked(settlement, bet).booked.payout
        play = self.play(bet, results, paid)
        try:
            due = game.amounts(bet, play)
            if type(due) is not Amounts or type(sum(due.fees.values(), due.payout)) is not int:
                self._refuse(due)
        except UnknownError as error:
            verdict, rounds_due = as_booked(settlement, bet), play.payouts
            verdict.reason, verdict.results, verdict.play = str(error), results, play
        else:
            rounds_due, fees = due.rounds or play.payouts, settlement.fees
            verdict = Verdict(played, bet.stake * played, due, due, (), due.unchecked, results, play, by_round)
            agrees = (
                type(paid) is int
                and paid == due.payout
                and (fees is None or fees == due.fees)
                and (by_round is None or by_round == rounds_due)
                and settlement.banked in (None, due.banked)
            )
            if not agrees:
                _compare(verdict, due, as_booked(settlement, bet).booked, settlement, rounds_due, faults)
            if settlement.payout is None is by_round:
                verdict.reason = NO_PAYOUT

        last_round = game.stops(bet, by_round or rounds_due)
        if (played < bet.rounds or last_round is not None) and (fault := stop_fault(played, bet.rounds, last_round)):
            faults.append(fault)
        verdict.faults = faults
        try:
            verdict.chances = game.chances(bet)
        except UnknownError:
            verdict.chances = None
        return verdict

    def _refuse(self, due: object) -> None:
        method = self._game.amounts
        if not isinstance(due, Amounts):
            raise UnknownError(due.why) if not known(due) else MisfitError(method, "amounts must return Amounts")  # type: ignore[attr-defined]
        for name, amount in due.by_name().items():
            require_amount(amount, "the payout" if name == "payout" else f"the {name} fee", method)


def _require_same_bet(bet: Bet, settlement: Settlement) -> None:
    played = 1 if settlement.results is None else len(settlement.results)
    if not played <= bet.rounds <= MAX_ROUNDS or not bet.rounds:
        require_between("round count", bet.rounds, 1, MAX_ROUNDS)
        raise InvalidBetError(f"{played} rounds played of {bet.rounds}")
    if (settlement.player or bet.player) != bet.player or (settlement.currency or bet.currency) != bet.currency:
        raise InvalidBetError("another player or token in its settlement than in its placement")
    if settlement.wagered is not None and settlement.wagered != bet.stake * played:
        raise InvalidBetError(f"a total stake of {settlement.wagered} for {played} rounds of {bet.stake}")
    if settlement.payouts is not None and settlement.results is not None and len(settlement.payouts) != played:
        raise InvalidBetError(f"{played} results and {len(settlement.payouts)} payouts")


def _compare(
    verdict: Verdict,
    due: Amounts,
    booked: Amounts,
    settlement: Settlement,
    rounds_due: Sequence[int],
    faults: list[Fault],
) -> None:
    """What the contract does not report is taken to be as due."""
    fees, by_round = settlement.fees, settlement.payouts
    if settlement.payout is None is by_round:
        booked.payout = due.payout
    booked.fees = (
        due.fees
        if fees is None
        else {name: due.fees.get(name, 0) if fee is None else fee for name, fee in fees.items()}
    )
    verdict.booked = booked
    has_same_fees = all(booked.fees.get(name, 0) == due.fees.get(name, 0) for name in booked.fees | due.fees)
    if booked.payout != due.payout or not has_same_fees or (by_round and list(by_round) != list(rounds_due)):
        payouts = list(zip(rounds_due, by_round, strict=True)) if by_round else [(due.payout, booked.payout)]
        assert verdict.play
        faults.append(compare_amounts(due, booked, verdict.play, payouts))
    elif settlement.banked is not None and due.banked is not None and settlement.banked != due.banked:
        faults.append(banking_fault(due.banked, settlement.banked))


def _miscredited(credited: Mapping[str, bytes], recipients: Mapping[str, Any], booked: Amounts) -> list[Fault]:
    faults = []
    for name, address in credited.items():
        rightful, fee = recipients.get(name), booked.fees.get(name, 0)
        if fee and type(rightful) is bytes and address != rightful:
            template = f"credited the {name} fee of {{}} to {checksummed(address)}, and not to {checksummed(rightful)}"
            faults.append(Fault("transfer", template, (fee,), {name: fee}, {name: 0}, {name: fee}))
    return faults


def _blame_draw(verdict: Verdict) -> None:
    """Where no event gives the result, a win paid as a loss, or the reverse, is all that shows a wrong one."""
    for fault in verdict.faults:
        if fault.kind == "outcome":
            fault.kind, fault.template = "draw", f"{fault.template} by its randomness"
            verdict.reason = "the result that it was paid for is not known"


def _plain(result: Any) -> Any:
    """So that a list and a tuple of the same numbers agree."""
    return [_plain(each) for each in result] if isinstance(result, list | tuple) else result
