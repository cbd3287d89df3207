"""The logs of one bet, from its placement to its close, and the findings that are about it."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from countroom.reports.shapes import Json, hex_or_none, iso_time
from verifier.books.deriver import Deriver
from verifier.books.failures import may_make
from verifier.books.records import ClosedBet, Placement, finding
from verifier.books.verdict import Fault
from verifier.books.vrf import Fulfilment
from verifier.errors import InputError
from verifier.evm.decoding import UndecodableError
from verifier.evm.logs import Log
from verifier.evm.tokens import UNKNOWN_TOKEN
from verifier.rules import Outcome, Turn
from verifier.rules.blueprint import marked_listeners
from verifier.rules.cursor import source_failures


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
        """Of the events that the game's ABI has and its rule does not need."""
        return [topic for topic, routes in self.deriver.routes[self.last.contract.address].items() if not routes]

    def add_turns(self, tied: Sequence[Log], unhandled: Sequence[Log]) -> None:
        """A log is also tied to a bet where it placed or closed a rival, or another bet of its group."""
        if not self.placement or not (tied or unhandled):
            return
        game = self.deriver.games[self.placement.contract.address].game
        turning = {
            (each.address, each.event.topic)
            for each in [*marked_listeners(game, game._binding), *game._binding.listeners]
            if may_make(each.handler, Turn) or may_make(each.handler, Outcome)
        }
        own = [log for log in tied if (log.address, log.topics[:32]) in turning]
        own += [log for log in unhandled if names_bet(self.deriver, log, self.placement)]
        first, last = self.placement.log.position, self.close.log.position if self.close else None
        by_position = {log.position: log for log in own if first < log.position and (not last or log.position < last)}
        self.turns = [log for _, log in sorted(by_position.items())]

    def find_failed_draw(self, last_block: int) -> None:
        """A coordinator's answer whose callback failed. The game logged nothing in that transaction."""
        vrf = self.deriver.games[self.last.contract.address].vrf
        if vrf and self.placement and not self.placement.reason:
            last_block = self.close.log.block_number if self.close else last_block
            with source_failures(), self.deriver.cursor.at_end_of(last_block):
                found = vrf.fulfilment(self.placement.bet)
            self.failed_draw = found if isinstance(found, Fulfilment) and not found.is_delivered else None

    def transactions(self) -> list[Json]:
        steps = [("placement", self.placement.log)] if self.placement else []
        steps += [("turn", log) for log in {log.tx_hash: log for log in self.turns}.values()]
        if draw := self.failed_draw:
            steps.append(("failed draw", Log(*draw.position, b"", 0, draw.tx_hash, b"", b"", b"")))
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
        """One log can place or close several bets, whose findings only their ids tell apart."""
        player = hex_or_none(self.placement.bet.player if self.placement else None)
        parts = {each.log.position: each.part for each in (self.placement, self.close) if each}

        def is_at(log: Log, found: Json) -> bool:
            if log.block_number != found["block_number"] or found["log_index"] not in (None, log.log_index):
                return False
            if log.position not in parts:
                return found["log_index"] is not None and (found["kind"] == "draw" or found["player"] in (None, player))
            fault, part = Fault(found["kind"], ""), parts[log.position]
            own = finding(self.chain_id, self.last.contract, log, fault, None, None, UNKNOWN_TOKEN, part)
            return bool(own.id.hex() == found["id"])

        return [found for found in candidates if any(is_at(log, found) for log in self.logs)]


def event_name(deriver: Deriver, log: Log) -> str | None:
    return next((each.name for each in deriver.cursor.emitted([log])), None)


def logged_fields(deriver: Deriver, log: Log) -> dict[str, Any]:
    """Empty if the log cannot be decoded."""
    for event in deriver.cursor.abis[log.address].by_topic.get(log.topics[:32], ()):
        try:
            return dict(zip(event.fields, event.decode(log), strict=True))
        except (UndecodableError, InputError):
            continue
    return {}


def names_bet(deriver: Deriver, log: Log, placement: Placement) -> bool:
    """For an event that no rule reads: whether it repeats the fields that hold the bet's key in its placement."""
    if log.address != placement.contract.address:
        return False
    placed, key = logged_fields(deriver, placement.log), placement.bet.key
    repeated = [
        value for name, value in logged_fields(deriver, log).items() if name in placed and placed[name] == value
    ]
    return all(part in repeated for part in (key if isinstance(key, tuple) else (key,)))
