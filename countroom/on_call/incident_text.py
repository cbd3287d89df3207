"""What an incident's summary leaves out, as sentences for a terminal or a chat. It needs no database."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

from countroom.reports.shapes import Json, token_of
from countroom.reports.wording import readable_time
from verifier.evm.addresses import checksummed

_LOSSES_NAMED = 5


def whole_loss(losses: Sequence[Json], *, has_several_players: bool) -> str:
    """Words each party's loss, as in "players lost 1 ETH and 20 USDC, and the pool lost 2 ETH"."""
    clauses = []
    for party, own in groupby(losses, itemgetter("party")):
        amounts = list(map(_amount, own))
        if len(amounts) > _LOSSES_NAMED:
            amounts[_LOSSES_NAMED:] = [f"{len(amounts) - _LOSSES_NAMED:,} more tokens"]
        loser = "players" if party == "player" and has_several_players else f"the {party}"
        clauses.append(f"{loser} lost {' and '.join(filter(None, [', '.join(amounts[:-1]), amounts[-1]]))}")
    return ", and ".join(clauses)


def _each_loss(by_player: Sequence[Json], count: int) -> str:
    """Names the first few of `count` losses."""
    clauses = [f"{checksummed(loss['player'])} lost {_amount(loss)}" for loss in by_player[:_LOSSES_NAMED]]
    more = count - len(clauses)
    return "; ".join(clauses) + (f"; and {more:,} more" if more else "")


def _amount(loss: Json) -> str:
    return token_of(loss).short(int(loss["amount"]))


def details(incident: Json) -> list[str]:
    """Returns the sentences that follow the summary. An incident that is not stored lacks some of the keys."""
    sentences = []
    if by_player := incident.get("losses_by_player"):
        sentences.append(f"{_each_loss(by_player, len(by_player) + incident['more_losses_by_player'])}.")
    if latest := incident.get("last_finding_at"):
        verdict = "It is still going on. " if incident["is_ongoing"] else "It has gone quiet. "
        if incident["closed_at"] is not None:
            verdict = ""
        sentences.append(f"{verdict}The latest finding is of {readable_time(latest)}.")
    elif incident.get("is_ongoing"):
        sentences.append("It is still going on.")
    if incident.get("recurred_as"):
        sentences.append(f"It has come again, as incident {incident['recurred_as']}.")
    if incident.get("advice") and not incident.get("closed_at"):
        sentences.append(f"Next: {incident['advice']}")
    return sentences
