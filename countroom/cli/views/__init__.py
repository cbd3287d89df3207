"""Reports as people read them: token units, symbols and checksummed addresses."""

from countroom.cli.views.accounts import fees, holders, pool_history, pools, statement
from countroom.cli.views.bets import bets
from countroom.cli.views.explain import explanation
from countroom.cli.views.figures import bet_counts, check_counts
from countroom.cli.views.problems import changes, findings, incidents, owed
from countroom.cli.views.verdicts import fairness, status

__all__ = [
    "bet_counts",
    "bets",
    "changes",
    "check_counts",
    "explanation",
    "fairness",
    "fees",
    "findings",
    "holders",
    "incidents",
    "owed",
    "pool_history",
    "pools",
    "statement",
    "status",
]
