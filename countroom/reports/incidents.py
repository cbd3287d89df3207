"""Incidents, each with a summary that stands by itself in a page or a chat message."""

from countroom.reports.session import Session, report
from countroom.reports.shapes import Json, hex_or_none, iso_time, token_of
from indexer.store.database import Row, fetch
from indexer.store.rows import RUN_BLOCKS
from indexer.store.sql import statements
from verifier.books.suspicion import FIRST_BETS, RULE_IS_SUSPECT, RULE_KINDS, is_rule_suspect
from verifier.errors import NotFoundError, require_choice
from verifier.evm.addresses import checksummed, to_hex

SQL = statements(__file__)
STATES = ("open", "acknowledged", "resolved", "retracted")
COLUMNS = ("id", "state", "severity", "kind", "chain", "contract", "count", "opened_at", "closed_at", "summary")
MAX_ID = 2**63 - 1


@report
def incidents(
    session: Session, state: str | None = None, *, limit: int | None = None, after: int | None = None
) -> tuple[list[Json], int | None]:
    """Newest first. The state "live" means open or acknowledged. Also returns the `after` of the next page."""
    states = STATES[:2] if state == "live" else [require_choice("state", state, STATES)] if state else STATES
    scope = {"states": list(states), "from": 0, "to": after - 1 if after else MAX_ID, "limit": limit and limit + 1}
    rows = fetch(session.connection, SQL["incidents"], scope)
    return _described(session, rows[:limit]), rows[limit - 1]["id"] if limit and len(rows) > limit else None


def incident(session: Session, incident_id: int) -> Json:
    scope = {"states": list(STATES), "from": incident_id, "to": incident_id, "limit": 1}
    rows = fetch(session.connection, SQL["incidents"], scope)
    if not rows:
        raise NotFoundError(f"There is no incident {incident_id}.")
    return _described(session, rows)[0]


def _described(session: Session, rows: list[Row]) -> list[Json]:
    stale = {chain.id for chain in session.all_chains() if chain.is_stale}
    losses: dict[int, list[Json]] = {}
    sums = session.connection.execute(SQL["losses"], [[row["id"] for row in rows]]).fetchall()
    for id_, chain, currency, party, amount in sums:
        losses.setdefault(id_, []).append({"party": party, "amount": str(amount), **session.currency(chain, currency)})
    suspects = {row["id"] for row in rows if _is_rule_suspect(session, row)}
    return [
        {
            "id": row["id"],
            "state": row["state"],
            "severity": row["severity"],
            "kind": row["kind"],
            "chain": row["chain_name"],
            "contract": hex_or_none(row["contract"]),
            "count": row["count"],
            "tx_hashes": [to_hex(tx_hash) for tx_hash in dict.fromkeys(row["tx_hashes"] or []) if tx_hash],
            "summary": _summary(row, losses.get(row["id"], []), row["chain"] in stale)
            + f" {RULE_IS_SUSPECT}" * (row["id"] in suspects),
            "losses": losses.get(row["id"], []),
            "opened_at": iso_time(row["opened_at"]),
            "closed_at": iso_time(row["closed_at"]),
            "notes": row["notes"],
            "url": f"{session.config.public_url}/incidents/{row['id']}",
        }
        for row in rows
    ]


def _is_rule_suspect(session: Session, row: Row) -> bool:
    if row["kind"] not in RULE_KINDS or not row["count"]:
        return False
    first_bets = session.connection.execute(
        SQL["first_bets"], row | {"limit": FIRST_BETS, "run_blocks": RUN_BLOCKS}
    ).fetchall()
    is_among_them = len(first_bets) < FIRST_BETS or row["first_block"] <= first_bets[-1][1]
    return is_among_them and is_rule_suspect([status for status, _ in first_bets])


def _summary(row: Row, losses: list[Json], is_stale: bool) -> str:
    if row["detail"]:
        is_named = row["chain_name"] in row["detail"].replace(":", " ").split()
        return str(row["detail"] if is_named else f"On {row['chain_name']}: {row['detail']}")
    where = f"{checksummed(row['contract'])} on {row['chain_name']}"
    caveat = " (Stale: the rules have changed since.)" if is_stale else ""
    if row["count"] == 0:
        return f"No {row['kind']} finding is left for {where}."
    if row["count"] == 1:
        return f"{row['first_message']} At {where}.{caveat}"
    lost = [f"the {loss['party']} lost {token_of(loss).short(int(loss['amount']))}" for loss in losses]
    total = f" In all, {'; '.join(lost)}." if lost else ""
    return f"{row['count']:,} {row['kind']} findings at {where}.{total} The first: {row['first_message']}{caveat}"
