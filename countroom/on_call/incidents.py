"""Incidents, each with a summary that stands by itself in a page or a chat message."""

import re

from countroom.on_call.advice import ADVICE
from countroom.on_call.incident_text import whole_loss
from countroom.reports.parameters import MAX_ID
from countroom.reports.session import Chain, Session, report
from countroom.reports.shapes import Json, hex_or_none, iso_time
from indexer.store.database import Row, fetch
from indexer.store.rows import RUN_BLOCKS
from indexer.store.sql import statements
from verifier.books.suspicion import CHECK_OF_KIND, FIRST_BETS, RULE_IS_SUSPECT, suspect_checks
from verifier.errors import NotFoundError, require_choice
from verifier.evm.addresses import checksummed, to_hex

SQL = statements(__file__)
STATES = ("open", "acknowledged", "resolved", "retracted")
COLUMNS = ("id", "state", "severity", "kind", "chain", "contract", "count", "opened_at", "closed_at", "summary")
MAX_PLAYERS = 20
_QUIET_SECONDS = 3_600
"""With no finding for so long, an incident is no longer going on."""


@report
def incidents(
    session: Session, state: str | None = None, *, limit: int | None = None, after: int | None = None
) -> tuple[list[Json], int | None]:
    """Returns incidents, newest first, and the `after` of the next page. The state "live" is open or acknowledged."""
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
    chains = {chain.id: chain for chain in session.all_chains()}
    return [_describe(session, row, chains.get(row["chain"])) for row in rows]


def _describe(session: Session, row: Row, chain: Chain | None) -> Json:
    def amount(each: Row) -> Json:
        return {"amount": str(each["amount"]), **session.currency(row["chain"], each["currency"])}

    scope = {"id": row["id"], "limit": MAX_PLAYERS}
    losses = [{"party": each["party"], **amount(each)} for each in fetch(session.connection, SQL["losses"], scope)]
    has_players = any(loss["party"] == "player" for loss in losses)
    players = fetch(session.connection, SQL["losses_by_player"], scope) if has_players else []
    has_several = len({each["player"] for each in players}) > 1
    summary = _summary(row, whole_loss(losses, has_several_players=has_several), bool(chain and chain.is_stale))
    if _is_rule_suspect(session, row):
        summary += f" {RULE_IS_SUSPECT}"
    return {
        "id": row["id"],
        "state": row["state"],
        "severity": row["severity"],
        "kind": row["kind"],
        "chain": row["chain_name"],
        "contract": hex_or_none(row["contract"]),
        "title": row["title"],
        "count": row["count"],
        "tx_hashes": [to_hex(tx_hash) for tx_hash in dict.fromkeys(row["tx_hashes"] or []) if tx_hash],
        "summary": summary,
        "losses": losses,
        "losses_by_player": [{"player": to_hex(each["player"]), **amount(each)} for each in players],
        "more_losses_by_player": players[0]["count"] - len(players) if players else 0,
        "is_ongoing": _is_ongoing(row, chain),
        "recurred_as": row["recurrence"],
        "last_finding_at": iso_time(row["last_time"]),
        "advice": ADVICE.get(row["kind"], "").replace("--incident ID", f"--incident {row['id']}") or None,
        "opened_at": iso_time(row["opened_at"]),
        "closed_at": iso_time(row["closed_at"]),
        "notes": row["notes"],
        "url": f"{session.config.public_url}/incidents/{row['id']}",
    }


def _is_ongoing(row: Row, chain: Chain | None) -> bool:
    """Says whether the fault is still going on.

    It goes by the chain's own time, so that a fault does not seem to have stopped merely because indexing has.
    """
    if row["closed_at"] or row["kind"] == "deep_reorg":
        return False
    if row["detail"] or row["kind"] == "stuck":  # These resolve themselves when they end.
        return True
    if chain is None or chain.has_ended or row["last_time"] is None:
        return False
    return bool((chain.indexed_time or 0) - row["last_time"] < _QUIET_SECONDS)


def _is_rule_suspect(session: Session, row: Row) -> bool:
    if row["kind"] not in CHECK_OF_KIND or not row["count"]:
        return False
    first_bets = session.connection.execute(
        SQL["first_bets"], row | {"limit": FIRST_BETS, "run_blocks": RUN_BLOCKS}
    ).fetchall()
    is_among_them = len(first_bets) < FIRST_BETS or row["first_block"] <= first_bets[-1][0]
    return is_among_them and CHECK_OF_KIND[row["kind"]] in suspect_checks([bet[1:] for bet in first_bets])


def _summary(row: Row, loss: str, is_stale: bool) -> str:
    if row["detail"]:
        is_named = not row["chain_name"] or row["chain_name"] in re.split(r"[\s:,]", row["detail"])
        return str(row["detail"] if is_named else f"On {row['chain_name']}: {row['detail']}")
    where = f"{checksummed(row['contract'])} on {row['chain_name']}"
    caveat = " (Stale: the rules have changed since.)" if is_stale else ""
    if row["count"] == 0:
        return f"No {row['kind']} finding is left for {where}."
    if row["count"] == 1:
        return f"{row['first_message']} At {where}.{caveat}"
    place = "" if row["title"] == "The pool" else f" at {row['title'] or 'a contract'}"
    lead = f"{loss[0].upper()}{loss[1:]}{place}. " if loss else ""
    return f"{lead}{row['count']:,} {row['kind']} findings at {where}. The first: {row['first_message']}{caveat}"
