"""Findings, in the order of the chain."""

from countroom.bets.questions import Findings
from countroom.reports.filters import conditions, require_game
from countroom.reports.paging import Listing, in_order, key_of
from countroom.reports.session import Session
from countroom.reports.shapes import stored_finding
from indexer.store.tables import FINDINGS
from verifier.books.faults import SEVERITIES, SEVERITY
from verifier.errors import require_choice
from verifier.evm.addresses import parse_address

_ORDER = tuple(FINDINGS.c["chain", "block_number", "log_index", "id"])


def list_findings(
    session: Session, wanted: Findings, after: str | None = None, *, newest_first: bool = False
) -> Listing:
    names = {chain.id: chain.name for chain in session.chains(wanted.chain)}
    narrowed = conditions(
        FINDINGS,
        names,
        wanted.period,
        kind=wanted.kind and require_choice("kind", wanted.kind, SEVERITY),
        severity=wanted.severity and require_choice("severity", wanted.severity, SEVERITIES),
        game=wanted.game and require_game(session, wanted.game),
        player=wanted.player and parse_address(wanted.player),
        contract=wanted.contract and parse_address(wanted.contract),
        incident=wanted.incident,
    )
    query, key = FINDINGS.select().where(*narrowed), key_of(after, int, int, int, bytes)
    rows = in_order(session.connection, query, _ORDER, key, newest_first)
    return ((place, stored_finding(names[row["chain"]], row)) for place, row in rows)
