"""What a settled bet's chances led its pool to expect, and how far from that it could have ended."""

from math import isqrt

from msgspec import Struct

from verifier.books.checks.judge import Verdict
from verifier.books.contract import Contract
from verifier.rules import Game
from verifier.rules.unknowns import UnknownError


class Prospect(Struct, gc=False):
    """What a bet could be expected to win before fees, and how widely that varies, in base units."""

    mean: int
    spread: int
    """The standard deviation. Like the mean, it is over all the rounds that were played."""
    top_prize: int
    """The most that one round could have won."""
    top_chance: float


def prospect_of(verdict: Verdict, game: Contract) -> Prospect | None:
    """Returns None if the rule gives no chances, or ones that make no sense. `Scorer` reports those as its error."""
    rule, play, bet, rounds = game.blueprint.rule, verdict.play, verdict.bet, verdict.rounds
    assert issubclass(rule, Game)
    if not (verdict.chances and verdict.due and bet):
        return None
    all_ways = total = squares = top = top_ways = 0
    try:
        for ways, prize in verdict.chances:
            all_ways += ways
            if ways and prize:
                total += ways * prize
                squares += ways * prize * prize
                if prize > top:
                    top, top_ways = prize, ways
                elif prize == top:
                    top_ways += ways
    except (TypeError, ValueError, UnknownError):
        return None
    if type(all_ways) is not int or type(total) is not int or all_ways <= 0:
        return None
    unit = play.unit if play else bet.unit or rule.unit
    stake, unit = (bet.stake, unit) if unit else (1, 1)
    divisor = all_ways * unit
    mean = (2 * total * stake * rounds + divisor) // (2 * divisor)
    spread = isqrt(max(squares * all_ways - total * total, 0) * rounds * stake * stake) // divisor
    return Prospect(mean, spread, top * stake // unit, top_ways / all_ways)


def edge_of(verdict: Verdict, prospect: Prospect) -> int:
    """The stakes, less the winnings that the chances lead one to expect and the fees that the house pays on top.

    Luck is then just the expected winnings less the actual ones, which averages zero.
    """
    assert verdict.due
    fees_on_top = verdict.due.payout + verdict.due.total_fee - (verdict.play.won if verdict.play else 0)
    return verdict.wagered - prospect.mean - fees_on_top
