"""What an incident's summary leaves out, as sentences for a terminal or a chat. It needs no database."""

from collections.abc import Sequence

from countroom.reports.shapes import Json, token_of
from countroom.reports.wording import readable_time
from verifier.evm.addresses import checksummed

_LOSSES_NAMED = 5


def who_lost(losses: Sequence[Json], count: int) -> str:
    """Names the first few of `count` losses, which are each a party's or a player's."""
    clauses = [f"{_loser(loss)} lost {token_of(loss).short(int(loss['amount']))}" for loss in losses[:_LOSSES_NAMED]]
    more = count - len(clauses)
    return "; ".join(clauses) + (f"; and {more:,} more" if more else "")


def _loser(loss: Json) -> str:
    return checksummed(loss["player"]) if "player" in loss else f"the {loss['party']}"


def details(incident: Json) -> list[str]:
    """An alert that is not of a stored incident lacks some of the keys."""
    sentences = []
    if by_player := incident.get("losses_by_player"):
        sentences.append(f"{who_lost(by_player, len(by_player) + incident['more_losses_by_player'])}.")
    if latest := incident.get("last_finding_at"):
        verdict = "It is still going on. " if incident["is_ongoing"] else "It has gone quiet. "
        is_live = incident["closed_at"] is None
        sentences.append(f"{verdict * is_live}The latest finding is of {readable_time(latest)}.")
    elif incident.get("is_ongoing"):
        sentences.append("It is still going on.")
    if incident.get("advice") and not incident.get("closed_at"):
        sentences.append(f"Next: {incident['advice']}")
    return sentences
