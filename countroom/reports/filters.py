"""Narrows a list of things that happened on the chain."""

from collections.abc import Collection
from operator import eq, ge, le, lt
from typing import Any

import sqlalchemy as sa

from countroom.reports.period import Period
from countroom.reports.session import Session
from verifier.casinos import KINDS
from verifier.errors import require_choice


def conditions(table: sa.Table, chains: Collection[int], period: Period, **equal: Any) -> list[sa.ColumnElement[bool]]:
    """Returns SQL conditions for the chains, the period and the columns in `equal`.

    A value that is None or empty narrows nothing.
    """
    column = table.c
    tests = [
        *((eq, column[name], value) for name, value in equal.items()),
        (ge, column.block_time, period.from_time),
        (lt, column.block_time, period.before_time),
        (ge, column.block_number, period.from_block),
        (le, column.block_number, period.to_block),
    ]
    given = [compare(field, value) for compare, field, value in tests if value not in (None, "")]
    return [column.chain == sa.any_(sa.literal(list(chains))), *given]


def require_game(session: Session, kind: str) -> str:
    configured = {each.settings.kind: None for plan in session.config.plans.values() for each in plan.contracts}
    return require_choice("game", kind, configured | KINDS)
