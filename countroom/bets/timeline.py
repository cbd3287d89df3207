"""Findings and changes together, newest first, so that a fault is seen beside the change that came before it."""

from dataclasses import replace
from functools import partial

from countroom.bets.changes import list_changes
from countroom.bets.findings import list_findings
from countroom.bets.questions import Changes, Findings
from countroom.reports.paging import Lister, Listing, latest
from countroom.reports.session import Session, report
from countroom.reports.shapes import Json


@report
def timeline(
    session: Session, wanted: Findings, limit: int, after: str | None = None, *, only: str | None = None
) -> tuple[list[Json], str | None]:
    """Returns a page of findings and changes, and the marker of the next page.

    `only` is "findings" or "changes". A filter that no change could meet, such as a player, leaves changes out.
    """
    has_changes = only != "findings" and not (wanted.kind or wanted.severity or wanted.player or wanted.incident)
    listers: list[Lister] = []
    for chain in session.chains(wanted.chain):
        own = replace(wanted, chain=chain.name)
        if only != "changes":
            listers.append(partial(list_findings, session, own, newest_first=True))
        if has_changes:
            listers.append(partial(_changes, session, own))
    return latest(listers, limit, after)


def _changes(session: Session, wanted: Findings, after: str | None) -> Listing:
    of_changes = Changes(contract=wanted.contract, chain=wanted.chain, period=wanted.period)
    listing = list_changes(session, of_changes, after, newest_first=True)
    return ((key, row) for key, row in listing if wanted.game in (None, row["game"]))
