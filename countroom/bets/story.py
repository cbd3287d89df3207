"""The logs of one bet, from its placement to its close, and the findings that are about it."""

from collections.abc import Sequence

from msgspec import Struct

from countroom.reports.shapes import Json, hex_or_none, iso_time
from verifier.books.derive import Deriver
from verifier.books.findings import finding_id
from verifier.books.pairing import Placement
from verifier.books.rows import ClosedBet
from verifier.evm.logs import Log
from verifier.randomness.draws import Fulfilment
from verifier.rules.context import source_failures

_MOST_REPEATS = 8
"""At most this many findings of one kind are recognised for one bet at one log."""


class Story(Struct):
    chain_id: int
    deriver: Deriver
    placement: Placement | None
    close: ClosedBet | None
    turns: list[Log] = []
    failed_draw: Fulfilment | None = None

    @property
    def last(self) -> ClosedBet | Placement:
        last = self.close or self.placement
        assert last
        return last

    @property
    def logs(self) -> list[Log]:
        return [*(each.log for each in (self.placement, self.close) if each), *self.turns]

    def unhandled_topics(self) -> list[bytes]:
        """Returns the topics of the events that the game's ABI has and its rule does not handle."""
        return [topic for topic, routes in self.deriver.routes[self.last.contract.address].items() if not routes]

    def add_turns(self, unhandled: Sequence[Log]) -> None:
        """Sets the bet's turns to the logs that its rule read, and those of the `unhandled` logs that name it."""
        if not self.placement:
            return
        own = [*self.placement.turns, *(log for log in unhandled if names_bet(self.deriver, log, self.placement))]
        first, last = self.placement.log.position, self.close.log.position if self.close else None
        by_position = {log.position: log for log in own if first < log.position and (not last or log.position < last)}
        self.turns = [log for _, log in sorted(by_position.items())]

    def find_failed_draw(self, last_block: int) -> None:
        """Looks for a coordinator's answer whose callback failed, so that the game logged nothing for it."""
        draws = self.deriver.games[self.last.contract.address].poster.draws
        if draws and draws.is_in_use and self.placement and not self.placement.flaw:
            last_block = self.close.log.block_number if self.close else last_block
            with source_failures(), self.deriver.context.at_end_of(last_block):
                found = draws.fulfilment(self.placement.bet)
                if isinstance(found, Fulfilment):
                    closed_the_bet = self.close and self.close.log.tx_hash == found.log.tx_hash
                    if not closed_the_bet and draws.has_failed(self.placement.bet, found):
                        self.failed_draw = found

    def transactions(self) -> list[Json]:
        steps = [("placement", self.placement.log)] if self.placement else []
        steps += [("turn", log) for log in {log.tx_hash: log for log in self.turns}.values()]
        if draw := self.failed_draw:
            steps.append(("failed draw", Log(*draw.position, b"", 0, draw.log.tx_hash, b"", b"", b"")))
        if self.close and self.close.verdict.refunded is not None:
            steps.append(("refund", self.close.log))
        elif self.close:
            steps.append(("claim" if self.placement and self.placement.outcome else "settlement", self.close.log))
        return [
            {
                "step": name,
                "event": event_name(self.deriver, log),
                "tx_hash": hex_or_none(log.tx_hash),
                "block_number": log.block_number,
                "time": iso_time(log.block_time),
            }
            for name, log in sorted(steps, key=lambda step: step[1].position)
        ]

    def findings(self, candidates: Sequence[Json]) -> list[Json]:
        """Picks out this bet's findings.

        One log can place or close several bets, whose findings only their ids tell apart.
        """
        player = hex_or_none(self.placement.bet.player if self.placement else None)
        parts = {each.log.position: each.part for each in (self.placement, self.close) if each}

        def is_at(log: Log, found: Json) -> bool:
            if log.block_number != found["block_number"] or found["log_index"] not in (None, log.log_index):
                return False
            if log.position not in parts:
                return found["log_index"] is not None and (found["kind"] == "draw" or found["player"] in (None, player))
            about = self.chain_id, self.last.contract.address, log, found["kind"], parts[log.position]
            return any(finding_id(*about, repeat).hex() == found["id"] for repeat in range(_MOST_REPEATS))

        return [found for found in candidates if any(is_at(log, found) for log in self.logs)]


def event_name(deriver: Deriver, log: Log) -> str | None:
    return next((each.name for each in deriver.context.emitted([log])), None)


def names_bet(deriver: Deriver, log: Log, placement: Placement) -> bool:
    """Says whether an event that no rule reads repeats the fields that hold the bet's key in its placement."""
    if log.address != placement.contract.address:
        return False
    placed, key = deriver.context.fields_of(placement.log), placement.bet.key
    repeated = [
        value for name, value in deriver.context.fields_of(log).items() if name in placed and placed[name] == value
    ]
    return all(part in repeated for part in (key if isinstance(key, tuple) else (key,)))
