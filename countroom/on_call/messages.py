"""What an alert says, whichever receiver it is for."""

from datetime import UTC, datetime

import msgspec

from countroom.on_call.advice import ADVICE
from countroom.reports.shapes import Json, iso_time

_MAX_LOSSES = 20
_MAX_NOTES = 10


class Message(msgspec.Struct):
    id: str
    """This is the same for every attempt to send the message."""
    dedup_key: str
    """This is the same for every message about one incident."""
    body: Json

    @property
    def event(self) -> str:
        return str(self.body["type"]).removeprefix("incident.")

    @property
    def is_graver(self) -> bool:
        """Only the update of an incident that has become graver has a note."""
        return self.event == "updated" and bool(self.body["data"]["note"])


def envelope(event: str, incident: Json, note: str | None = None) -> Json:
    """Receivers refuse large bodies, so the lists that can grow without end are cut."""
    data = incident | {"note": note}
    if "losses" in incident:
        losses = incident["losses"]
        data |= {"losses": losses[:_MAX_LOSSES], "more_losses": len(losses[_MAX_LOSSES:])}
        data["notes"] = incident["notes"][-_MAX_NOTES:]
    return {"type": f"incident.{event}", "timestamp": iso_time(datetime.now(UTC)), "data": data}


def bare_incident(kind: str, severity: str, summary: str, *, is_ongoing: bool = False) -> Json:
    """Describes an incident that is not in the database."""
    return {
        "id": 0,
        "kind": kind,
        "severity": severity,
        "chain": None,
        "contract": None,
        "count": 1,
        "tx_hashes": [],
        "summary": summary,
        "is_ongoing": is_ongoing,
        "advice": ADVICE[kind] if is_ongoing else None,
    }
