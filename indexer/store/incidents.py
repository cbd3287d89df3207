"""Incidents, and the outbox of messages about them. One incident gathers the findings of one contract and kind."""

import re
from collections.abc import Collection
from typing import Any

from indexer.store.database import Connection, fetch_value
from indexer.store.spans import Span
from indexer.store.sql import statements
from verifier.books.faults import SEVERITIES
from verifier.errors import InputError, NotFoundError

SQL = statements(__file__)
MAX_NOTE_LENGTH = 2_000
_INVISIBLE = re.compile(r"[\xad\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\ufeff\ufff9-\ufffb]")
"""These characters come along with pasted text and say nothing. Some could make a note read as it was not written."""
_ALSO_TEXT = re.compile(
    r"[ \t\r\n\xa0\u2000-\u200d\u2028\u2029\u202f\u205f\u3000\U000e0020-\U000e007f\U0001f000-\U0001faff]"
)
"""A note may hold these, though Python calls them unprintable: spaces, joiners for emoji and Persian, new emoji."""


def gather(connection: Connection, chain: int) -> None:
    """Puts new findings into their live incident, or opens one. One that was withdrawn goes back where it was."""
    for contract, kind, severity in connection.execute(SQL["new_groups"], [chain]).fetchall():
        scope = {"chain": chain, "contract": contract, "kind": kind}
        restored = _take_back(connection, scope)
        has_others = fetch_value(connection, SQL["has_new"], scope)
        if has_others:  # An acknowledgement of findings that are gone covers no others.
            _retract(connection, SQL["emptied_of_kind"], scope)
        if incident := live(connection, chain, contract, kind):
            _escalate(connection, incident, severity)
            if has_others and incident in restored:
                _page_again(connection, incident, "It is back, with findings that it did not have.")
        elif has_others:
            incident = _open(connection, chain, contract, kind, severity, 0)
        connection.execute(SQL["attach"], scope | {"incident": incident})


def _take_back(connection: Connection, scope: dict[str, Any]) -> list[int]:
    """Gives returning findings back to their former incidents, and returns the retracted ones that are live again.

    If another incident is live by now, that one gets the findings.
    """
    restored = []
    for incident, state, state_before in connection.execute(SQL["former_incidents"], scope).fetchall():
        if state == "retracted":
            if state_before != "resolved":
                _retract(connection, SQL["emptied_of_kind"], scope)
                if live(connection, scope["chain"], scope["contract"], scope["kind"]):
                    continue
                restored.append(incident)
            _restore(connection, incident, state_before)
        connection.execute(SQL["take_back"], scope | {"incident": incident})
    return restored


def _restore(connection: Connection, incident: int, state: str) -> None:
    """Undoes an incident's retraction. If nobody has heard of its end, nobody hears of its return."""
    connection.execute(SQL["set_state"], {"id": incident, "state": state, "note": "Its findings are back."})
    is_untold = connection.execute(SQL["unsay_retraction"], [incident]).rowcount
    if state != "resolved" and not fetch_value(connection, "SELECT told_at FROM incidents WHERE id = %s", [incident]):
        queue(connection, incident, "opened")
    elif not is_untold and state != "resolved":
        queue(connection, incident, "updated" if state == "open" else state)


def withdraw_underived(connection: Connection, chain: int, blocks: Span, version: int) -> None:
    """Removes the findings that deriving again did not give again. Their incidents wait for `retract_emptied`."""
    scope = {"chain": chain, "first": blocks[0], "last": blocks[1], "version": version}
    connection.execute(SQL["underived"], scope)
    _withdraw(
        connection, SQL["never_placed"], scope, "retracted", "The blocks that placed its bets have left the chain."
    )
    clear_stuck(connection, chain)
    for (incident,) in connection.execute(SQL["graver"], scope).fetchall():
        _escalate(connection, incident, "critical")


def retract_emptied(connection: Connection, chain: int, unaudited: Collection[bytes] = ()) -> None:
    """Retracts the incidents that have no findings left, except those that wait for these pools' audits.

    Call it once all else that could find their findings again has run.
    """
    with connection.transaction():
        _retract(connection, SQL["emptied"], {"chain": chain, "unaudited": list(unaudited)})


def _retract(connection: Connection, statement: str, scope: dict[str, Any]) -> None:
    _withdraw(connection, statement, scope, "retracted", "A reorg, a repair or new rules removed its findings.")


def clear_stuck(connection: Connection, chain: int) -> None:
    _withdraw(connection, SQL["no_longer_stuck"], {"chain": chain}, "resolved", "Every bet has now been closed.")


def _withdraw(connection: Connection, statement: str, scope: dict[str, Any], state: str, note: str) -> None:
    for incident, count in connection.execute(statement, scope).fetchall():
        if count == 0:
            _close(connection, incident, state, note)


def raise_condition(
    connection: Connection, chain: int, contract: bytes | None, kind: str, severity: str, detail: str
) -> None:
    """Opens an incident for an event that leaves no findings.

    If one is live, it counts one more, and an update follows.
    """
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
    """Opens an incident for a state that lasts, unless another daemon has noticed it first."""
    with connection.transaction():
        _open(connection, chain, contract, kind, severity, 1, detail, receiver)


def restate_condition(connection: Connection, incident: int, severity: str, count: int, detail: str) -> None:
    """Updates a condition's incident, which now has `count` causes, and pages again if they have grown."""
    with connection.transaction():
        before = fetch_value(connection, "SELECT count FROM incidents WHERE id = %s FOR NO KEY UPDATE", [incident])
        connection.execute(SQL["restate"], {"id": incident, "count": count, "detail": detail})
        _escalate(connection, incident, severity)
        if count > before:
            _page_again(connection, incident, "Another duty is failing too.")


def recast_condition(connection: Connection, incident: int, kind: str) -> None:
    """Changes the kind of an incident that has turned out to be part of a larger trouble."""
    with connection.transaction():
        connection.execute("UPDATE incidents SET kind = %s, told_count = 0 WHERE id = %s", [kind, incident])
        _page_again(connection, incident, f"The chain is now {kind}.")


def _page_again(connection: Connection, incident: int, note: str) -> None:
    """Reopens an acknowledged incident, since the trouble has grown. Whoever has an open one is being paged already."""
    if _lock(connection, incident) == "acknowledged":
        connection.execute(SQL["set_state"], {"id": incident, "state": "open", "note": note})
        queue(connection, incident, "updated", note)


def clear_condition(connection: Connection, incident: int) -> None:
    with connection.transaction():
        _close(connection, incident, "resolved", "The condition has cleared.")


def acknowledge(connection: Connection, incident: int, note: str | None) -> None:
    """Acknowledges an incident. It stays live and keeps counting, and sends no more updates."""
    with connection.transaction():
        note, state = _as_note(note), _lock(connection, incident)
        if state not in ("open", "acknowledged"):
            raise InputError(f"Incident {incident} is already {state}.")
        connection.execute(SQL["set_state"], {"id": incident, "state": "acknowledged", "note": note})
        if state == "open":
            queue(connection, incident, "acknowledged", note)


def resolve(connection: Connection, incident: int, note: str | None, *, only_if_live: bool = False) -> None:
    """Resolves an incident, so that a later finding of its contract and kind opens a new one.

    By default, one that is resolved already takes a further note.
    """
    with connection.transaction():
        note, state = _as_note(note), _lock(connection, incident)
        if state == "retracted" or (state == "resolved" and only_if_live):
            raise InputError(f"Incident {incident} is already {state}.")
        connection.execute(SQL["set_state"], {"id": incident, "state": "resolved", "note": note})
        if state != "resolved":
            _tell_of_end(connection, incident, "resolved", note)


def queue(
    connection: Connection, incident: int, event: str, note: str | None = None, audience: list[str] | None = None
) -> None:
    """Puts a message in the outbox.

    `audience` holds the values of `min_severity` that it is for. By default the incident's severity decides.
    """
    statement = "INSERT INTO outbox (incident, type, note, audience) VALUES (%s, %s, %s, %s)"
    connection.execute(statement, [incident, event, note, audience])


def _escalate(connection: Connection, incident: int, severity: str) -> None:
    """Raises an incident's severity. It is never lowered, or those who heard of its start would not hear of its end."""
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


def _as_note(typed: str | None) -> str | None:
    note = _INVISIBLE.sub("", typed or "")
    if len(note) > MAX_NOTE_LENGTH or not _ALSO_TEXT.sub("", note).isprintable():
        raise InputError(f"A note is plain text of at most {MAX_NOTE_LENGTH:,} characters.")
    return note or None


def _lock(connection: Connection, incident: int) -> str:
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
    before = _lock(connection, incident)
    if before in ("open", "acknowledged") or (before, state) == ("resolved", "retracted"):
        connection.execute(SQL["set_state"], {"id": incident, "state": state, "note": note})
        _tell_of_end(connection, incident, state, note)


def _tell_of_end(connection: Connection, incident: int, state: str, note: str | None) -> None:
    """Queues the news of an incident's end. If nobody has yet been told of its start, nobody is told of either."""
    if fetch_value(connection, "SELECT told_at FROM incidents WHERE id = %s", [incident]):
        queue(connection, incident, state, note)
    else:
        connection.execute("DELETE FROM outbox WHERE incident = %s", [incident])
