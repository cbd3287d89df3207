"""Findings, in the order of the chain."""

import re
from operator import gt, lt

import sqlalchemy as sa
from msgspec import Struct

from countroom.reports.filters import conditions
from countroom.reports.period import Period
from countroom.reports.session import Session, report
from countroom.reports.shapes import Json, stored_finding
from indexer.store.tables import FINDINGS, fetch_select
from verifier.books.verdict import SEVERITIES, SEVERITY
from verifier.casinos import KINDS
from verifier.errors import InputError, require_choice
from verifier.evm.addresses import parse_address

_ORDER = FINDINGS.c["chain", "block_number", "log_index", "id"]


class Filter(Struct):
    chain: str | None = None
    kind: str | None = None
    severity: str | None = None
    game: str | None = None
    player: str | None = None
    incident: int | None = None
    period: Period = Period()


@report
def findings(
    session: Session, wanted: Filter, *, limit: int | None = None, after: str | None = None, newest_first: bool = False
) -> tuple[list[Json], str | None]:
    """Also returns the `after` of the next page, if there is one."""
    names = {chain.id: chain.name for chain in session.chains(wanted.chain)}
    games = {each.settings.kind: None for plan in session.config.plans.values() for each in plan.contracts} | KINDS
    narrowed = conditions(
        FINDINGS,
        names,
        wanted.period,
        kind=wanted.kind and require_choice("kind", wanted.kind, SEVERITY),
        severity=wanted.severity and require_choice("severity", wanted.severity, SEVERITIES),
        game=wanted.game and require_choice("game", wanted.game, games),
        player=wanted.player and parse_address(wanted.player),
        incident=wanted.incident,
    )
    query = FINDINGS.select().where(*narrowed)
    if after:
        query = query.where((lt if newest_first else gt)(sa.tuple_(*_ORDER), _parse_cursor(after)))
    query = query.order_by(*(map(sa.desc, _ORDER) if newest_first else _ORDER)).limit(limit and limit + 1)
    rows = fetch_select(session.connection, query)
    cursor = None
    if limit and len(rows) > limit:
        last = rows[limit - 1]
        cursor = f"{last['chain']}-{last['block_number']}-{last['log_index']}-{last['id'].hex()}"
    return [stored_finding(names[row["chain"]], row) for row in rows[:limit]], cursor


def _parse_cursor(after: str) -> tuple[int, int, int, bytes]:
    parts = re.fullmatch(r"([0-9]{1,4})-([0-9]{1,18})-([0-9]{1,10})-([0-9a-f]{24})", after)
    if not parts:
        raise InputError("`after` is not a page marker. Take it from the Link header of the page before.")
    return int(parts[1]), int(parts[2]), int(parts[3]), bytes.fromhex(parts[4])
