"""A pool's expected part of a stake, where the game builds its edge into the odds."""

from verifier.books.checks.judge import Verdict
from verifier.books.contract import Contract
from verifier.rules import Game


def edge_of(verdict: Verdict, game: Contract) -> int | None:
    """The stakes, less the winnings that the chances lead one to expect and the fees that the house pays on top.

    Luck is then just the expected winnings less the actual ones, which averages zero.
    """
    rule, play, bet = game.blueprint.rule, verdict.play, verdict.bet
    assert issubclass(rule, Game)
    if rule.books_edge_as_fee or not (verdict.chances and verdict.due and bet):
        return None
    try:
        all_ways = sum(ways for ways, _ in verdict.chances)
        weighted = sum(ways * prize for ways, prize in verdict.chances)
    except (TypeError, ValueError):  # The fairness tally reports such chances as the rule's error.
        return None
    if type(all_ways) is not int or type(weighted) is not int or all_ways <= 0:
        return None
    if unit := play.unit if play else bet.unit or rule.unit:
        weighted, all_ways = weighted * bet.stake, all_ways * unit
    expected = (2 * weighted * verdict.rounds + all_ways) // (2 * all_ways)
    fees_on_top = verdict.due.payout + verdict.due.total_fee - (play.won if play else 0)
    return verdict.wagered - expected - fees_on_top or None
