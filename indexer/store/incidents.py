"""Incidents, and the outbox of messages about them. One incident gathers the findings of one contract and kind."""

import re

from indexer.store.database import Connection, fetch_value
from indexer.store.sql import statements
from verifier.errors import InputError, NotFoundError

SQL = statements(__file__)
MAX_NOTE_LENGTH = 2_000
_ALSO_TEXT = re.compile(r"[ \t\r\n\xa0\u2000-\u200d\u202f\u3000\U000e0020-\U000e007f\U0001f000-\U0001faff]")
"""What a note may hold though Python does not call it printable: spaces, what joins emoji and Persian, new emoji."""


def gather(connection: Connection, chain: int) -> None:
    """Puts new findings into their live incident, or opens one."""
    for contract, kind, severity in connection.execute(SQL["new_groups"], [chain]).fetchall():
        incident = _live(connection, chain, contract, kind) or _open(connection, chain, contract, kind, severity, 0)
        connection.execute(SQL["attach"], {"incident": incident, "chain": chain, "contract": contract, "kind": kind})


def withdraw_underived(connection: Connection, chain: int, after_block: int, version: int) -> None:
    """Removes the findings that deriving again did not give again."""
    scope = {"chain": chain, "block": after_block, "version": version}
    _withdraw(connection, SQL["underived"], scope, "retracted", "A reorg, a repair or new rules removed its findings.")
    _withdraw(
        connection, SQL["never_placed"], scope, "retracted", "The blocks that placed its bets have left the chain."
    )
    clear_stuck(connection, chain)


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
    if incident := _live(connection, chain, contract, kind):
        connection.execute("UPDATE incidents SET detail = %s, count = count + 1 WHERE id = %s", [detail, incident])
    else:
        _open(connection, chain, contract, kind, severity, 1, detail)


def open_condition(
    connection: Connection, chain: int, contract: bytes | None, kind: str, severity: str, detail: str
) -> None:
    """For a state that lasts, and that another daemon may have noticed first."""
    with connection.transaction():
        _open(connection, chain, contract, kind, severity, 1, detail)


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


def queue(connection: Connection, incident: int, event: str, note: str | None = None) -> None:
    connection.execute("INSERT INTO outbox (incident, type, note) VALUES (%s, %s, %s)", [incident, event, note])


def _lock(connection: Connection, incident: int, note: str | None) -> str:
    if note and (len(note) > MAX_NOTE_LENGTH or not _ALSO_TEXT.sub("", note).isprintable()):
        raise InputError(f"A note is plain text of at most {MAX_NOTE_LENGTH:,} characters.")
    state: str | None = fetch_value(
        connection, "SELECT state FROM incidents WHERE id = %s FOR NO KEY UPDATE", [incident]
    )
    if state is None:
        raise NotFoundError(f"There is no incident {incident}. `countroom incidents` lists them.")
    return state


def _live(connection: Connection, chain: int, contract: bytes | None, kind: str) -> int | None:
    incident: int | None = fetch_value(connection, SQL["live"], [chain, contract or b"", kind])
    return incident


def _open(
    connection: Connection,
    chain: int,
    contract: bytes | None,
    kind: str,
    severity: str,
    count: int,
    detail: str | None = None,
) -> int | None:
    incident: int | None = fetch_value(connection, SQL["open"], [chain, contract, kind, severity, count, detail])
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
