"""A pool's expected part of a stake, where the game builds its edge into the odds."""

from verifier.books.records import ClosedBet
from verifier.rules import Game


def edge_of(closed: ClosedBet) -> int | None:
    """The stakes, less the winnings that the chances lead one to expect and the fees that the house pays on top.

    Luck is then just the expected winnings less the actual ones, which averages zero.
    """
    rule, verdict = closed.contract.blueprint.rule, closed.verdict
    assert issubclass(rule, Game)
    if rule.books_edge_as_fee or not (verdict.chances and verdict.due and closed.placement):
        return None
    play, bet = verdict.play, closed.placement.bet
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
