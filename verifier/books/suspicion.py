"""Tells a rule that is wrong from a contract that has gone wrong."""

from collections.abc import Sequence

FIRST_BETS = 20
RULE_IS_SUSPECT = "Its bets have differed from the first ones checked, so the rule is the first suspect."
CHECK_OF_KIND = {
    "draw": "draw",
    **dict.fromkeys(
        ("outcome", "multiplier", "fee_total", "fee_split", "rounding", "invalid_bet", "stop_rule"), "amounts"
    ),
}
"""The findings that a wrong rule can cause, each with its check."""


def suspect_checks(first_bets: Sequence[tuple[bool | None, bool | None, int]]) -> list[str]:
    """Returns the checks that have failed so early and so often that the rule is the first suspect.

    Each of `first_bets` says whether a judged bet's draw and amounts passed, and what it paid.

    Nearly any rule is right about the amounts of a loss, so those prove nothing.
    """
    draws = [draw for draw, _, _ in first_bets if draw is not None]
    amounts = [amounts for _, amounts, paid in first_bets if amounts is False or (amounts and paid)]
    return [check for check, results in (("draw", draws), ("amounts", amounts)) if _differs_from_the_first(results)]


def _differs_from_the_first(results: Sequence[bool]) -> bool:
    differing = results.count(False)
    return False in results[:3] and (differing == len(results) or (differing >= 3 and 4 * differing >= len(results)))
