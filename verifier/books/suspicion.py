"""Tells a rule that is wrong from a contract that has gone wrong."""

from collections.abc import Sequence

FIRST_BETS = 20
RULE_IS_SUSPECT = "Its bets have differed from the first ones checked, so the rule is the first suspect."
RULE_KINDS = ("outcome", "multiplier", "fee_total", "fee_split", "rounding", "invalid_bet", "stop_rule", "draw")


def is_rule_suspect(statuses: Sequence[str]) -> bool:
    """Takes a contract's first bets that are mismatched or paid something. Nearly any rule is right about a loss."""
    differing = statuses.count("mismatched")
    return "mismatched" in statuses[:3] and (
        differing == len(statuses) or (differing >= 3 and 4 * differing >= len(statuses))
    )
