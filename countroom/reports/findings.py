"""Findings, in the order of the chain."""

import re

from msgspec import Struct

from countroom.reports.period import Period
from countroom.reports.session import Session, report
from countroom.reports.shapes import Json, stored_finding
from indexer.store.database import fetch
from verifier.books.verdict import SEVERITIES, SEVERITY
from verifier.casinos.protocols import KINDS
from verifier.errors import InputError, require_choice
from verifier.evm.addresses import parse_address

_ORDER = ("chain", "block_number", "log_index", "id")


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
    tests = {
        "chain = ANY(%s::smallint[])": list(names),
        "kind = %s": wanted.kind and require_choice("kind", wanted.kind, SEVERITY),
        "severity = %s": wanted.severity and require_choice("severity", wanted.severity, SEVERITIES),
        "game = %s": wanted.game and require_choice("game", wanted.game, KINDS),
        "player = %s": wanted.player and parse_address(wanted.player),
        "incident = %s": wanted.incident,
        "block_time >= %s": wanted.period.from_time,
        "block_time < %s": wanted.period.before_time,
        "block_number >= %s": wanted.period.from_block,
        "block_number <= %s": wanted.period.to_block,
    }
    conditions = [test for test, value in tests.items() if value not in (None, "")]
    values: list[object] = [tests[test] for test in conditions]
    if after:
        conditions.append(f"({', '.join(_ORDER)}) {'<' if newest_first else '>'} (%s, %s, %s, %s)")
        values += _parse_cursor(after)
    order = ", ".join(f"{column} DESC" if newest_first else column for column in _ORDER)
    query = f"SELECT * FROM findings WHERE {' AND '.join(conditions)} ORDER BY {order} LIMIT %s"
    rows = fetch(session.connection, query, [*values, limit and limit + 1])
    cursor = None
    if limit and len(rows) > limit:
        last = rows[limit - 1]
        cursor = f"{last['chain']}-{last['block_number']}-{last['log_index']}-{last['id'].hex()}"
    return [stored_finding(names[row["chain"]], row) for row in rows[:limit]], cursor


def _parse_cursor(after: str) -> list[object]:
    parts = re.fullmatch(r"([0-9]{1,4})-([0-9]{1,18})-([0-9]{1,10})-([0-9a-f]{24})", after)
    if not parts:
        raise InputError("`after` is not a page marker. Take it from the Link header of the page before.")
    return [int(parts[1]), int(parts[2]), int(parts[3]), bytes.fromhex(parts[4])]
