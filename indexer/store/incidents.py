"""Incidents, and the outbox of messages about them. One incident gathers the findings of one contract and kind."""

import re

from indexer.store.database import Connection, fetch_value
from indexer.store.sql import statements
from verifier.books.faults import SEVERITIES
from verifier.errors import InputError, NotFoundError

SQL = statements(__file__)
MAX_NOTE_LENGTH = 2_000
_ALSO_TEXT = re.compile(r"[ \t\r\n\xa0\u2000-\u200d\u202f\u3000\U000e0020-\U000e007f\U0001f000-\U0001faff]")
"""What a note may hold though Python does not call it printable: spaces, what joins emoji and Persian, new emoji."""


def gather(connection: Connection, chain: int) -> None:
    """Puts new findings into their live incident, or opens one."""
    for contract, kind, severity in connection.execute(SQL["new_groups"], [chain]).fetchall():
        if incident := live(connection, chain, contract, kind):
            _escalate(connection, incident, severity)
        else:
            incident = _open(connection, chain, contract, kind, severity, 0)
        connection.execute(SQL["attach"], {"incident": incident, "chain": chain, "contract": contract, "kind": kind})


def withdraw_underived(connection: Connection, chain: int, after_block: int, version: int) -> None:
    """Removes the findings that deriving again did not give again."""
    scope = {"chain": chain, "block": after_block, "version": version}
    _withdraw(connection, SQL["underived"], scope, "retracted", "A reorg, a repair or new rules removed its findings.")
    _withdraw(
        connection, SQL["never_placed"], scope, "retracted", "The blocks that placed its bets have left the chain."
    )
    clear_stuck(connection, chain)
    for (incident,) in connection.execute(SQL["graver"], scope).fetchall():
        _escalate(connection, incident, "critical")


def clear_stuck(connection: Connection, chain: int) -> None:
    _withdraw(connection, SQL["no_longer_stuck"], {"chain": chain}, "resolved", "Every bet has now been closed.")


def _withdraw(connection: Connection, statement: str, scope: dict[str, int], state: str, note: str) -> None:
    for incident, count in connection.execute(statement, scope).fetchall():
        if count == 0:
            _close(connection, incident, state, note)


def raise_condition(
    connection: Connection, chain: int, contract: bytes | None, kind: str, severity: str, detail: str
) -> None:
    """For an event that leaves no findings. If its incident is live, this counts one more, and an update follows."""
    if incident := live(connection, chain, contract, kind):
        connection.execute("UPDATE incidents SET detail = %s, count = count + 1 WHERE id = %s", [detail, incident])
    else:
        _open(connection, chain, contract, kind, severity, 1, detail)


def open_condition(
    connection: Connection,
    chain: int | None,
    contract: bytes | None,
    kind: str,
    severity: str,
    detail: str,
    receiver: str | None = None,
) -> None:
    """For a state that lasts, and that another daemon may have noticed first."""
    with connection.transaction():
        _open(connection, chain, contract, kind, severity, 1, detail, receiver)


def restate_condition(connection: Connection, incident: int, severity: str, count: int, detail: str) -> None:
    """For one that has come to have `count` causes."""
    with connection.transaction():
        connection.execute(SQL["restate"], {"id": incident, "count": count, "detail": detail})
        _escalate(connection, incident, severity)


def clear_condition(connection: Connection, incident: int) -> None:
    with connection.transaction():
        _close(connection, incident, "resolved", "The condition has cleared.")


def acknowledge(connection: Connection, incident: int, note: str | None) -> None:
    """It stays live and keeps counting, and sends no more updates."""
    with connection.transaction():
        state = _lock(connection, incident, note)
        if state not in ("open", "acknowledged"):
            raise InputError(f"Incident {incident} is already {state}.")
        connection.execute(SQL["set_state"], {"id": incident, "state": "acknowledged", "note": note})
        if state == "open":
            queue(connection, incident, "acknowledged", note)


def resolve(connection: Connection, incident: int, note: str | None) -> None:
    """A later finding of its contract and kind opens a new incident."""
    with connection.transaction():
        state = _lock(connection, incident, note)
        if state == "retracted":
            raise InputError(f"Incident {incident} is already {state}.")
        connection.execute(SQL["set_state"], {"id": incident, "state": "resolved", "note": note})
        if state != "resolved":
            _tell_of_end(connection, incident, "resolved", note)


def queue(
    connection: Connection, incident: int, event: str, note: str | None = None, audience: list[str] | None = None
) -> None:
    """`audience` holds the values of `min_severity` that it is for. By default the incident's severity decides."""
    statement = "INSERT INTO outbox (incident, type, note, audience) VALUES (%s, %s, %s, %s)"
    connection.execute(statement, [incident, event, note, audience])


def _escalate(connection: Connection, incident: int, severity: str) -> None:
    """It is never lowered, or those who heard of its start would not hear of its end."""
    query = "SELECT state, severity, told_at FROM incidents WHERE id = %s FOR NO KEY UPDATE"
    [(state, before, told_at)] = connection.execute(query, [incident]).fetchall()
    low, high = SEVERITIES.index(before) + 1, SEVERITIES.index(severity) + 1
    if high <= low or state not in ("open", "acknowledged"):
        return
    knew, new, note = list(SEVERITIES[:low]), list(SEVERITIES[low:high]), f"It has gone from {before} to {severity}."
    connection.execute("UPDATE incidents SET severity = %s, updates = 0 WHERE id = %s", [severity, incident])
    # What was acknowledged was the lesser trouble.
    connection.execute(SQL["set_state"], {"id": incident, "state": "open", "note": note})
    if told_at:
        connection.execute("UPDATE outbox SET audience = %s WHERE incident = %s AND audience IS NULL", [knew, incident])
        queue(connection, incident, "updated", note, knew)
        queue(connection, incident, "opened", note, new)
    else:
        connection.execute("DELETE FROM outbox WHERE incident = %s AND type <> 'opened'", [incident])


def _lock(connection: Connection, incident: int, note: str | None) -> str:
    if note and (len(note) > MAX_NOTE_LENGTH or not _ALSO_TEXT.sub("", note).isprintable()):
        raise InputError(f"A note is plain text of at most {MAX_NOTE_LENGTH:,} characters.")
    state: str | None = fetch_value(
        connection, "SELECT state FROM incidents WHERE id = %s FOR NO KEY UPDATE", [incident]
    )
    if state is None:
        raise NotFoundError(f"There is no incident {incident}. `countroom incidents` lists them.")
    return state


def live(connection: Connection, chain: int, contract: bytes | None, kind: str) -> int | None:
    incident: int | None = fetch_value(connection, SQL["live"], [chain, contract or b"", kind])
    return incident


def _open(
    connection: Connection,
    chain: int | None,
    contract: bytes | None,
    kind: str,
    severity: str,
    count: int,
    detail: str | None = None,
    receiver: str | None = None,
) -> int | None:
    values = [chain, contract, kind, severity, count, detail, receiver]
    incident: int | None = fetch_value(connection, SQL["open"], values)
    if incident:
        queue(connection, incident, "opened")
    return incident


def _close(connection: Connection, incident: int, state: str, note: str) -> None:
    before = _lock(connection, incident, None)
    if before in ("open", "acknowledged") or (before, state) == ("resolved", "retracted"):
        connection.execute(SQL["set_state"], {"id": incident, "state": state, "note": note})
        _tell_of_end(connection, incident, state, note)


def _tell_of_end(connection: Connection, incident: int, state: str, note: str | None) -> None:
    """If nobody has yet been told of its start, nobody is told of either."""
    if fetch_value(connection, "SELECT told_at FROM incidents WHERE id = %s", [incident]):
        queue(connection, incident, state, note)
    else:
        connection.execute("DELETE FROM outbox WHERE incident = %s", [incident])
