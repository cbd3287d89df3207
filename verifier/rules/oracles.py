"""How a provider of randomness is described: by its events, and by the addresses that it publishes."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

from msgspec import Struct

from verifier.evm.abi import Abi, Event
from verifier.evm.evidence import Seen
from verifier.evm.logs import Log
from verifier.rules.game import Game
from verifier.rules.records import Bet


class Request(Struct, gc=False):
    id: int
    requester: bytes
    operator: bytes = b""
    """Who is to supply the number, where anyone may do so through one contract. Each operator has its own ids."""


class Delivery(Struct, gc=False):
    id: int
    words: Sequence[int]
    has_failed: bool | None = None
    """Whether the game's callback failed. None if the event does not say."""
    operator: bytes = b""


class Oracle:
    """One version of a provider's contract. The first event of a kind decides how its logs are searched for."""

    title: ClassVar[str]
    requests: ClassVar[Sequence[str]]
    deliveries: ClassVar[Sequence[str]]
    """The signatures of its events, with `indexed` and the fields' names."""
    requester: ClassVar[str] = ""
    """The field that names the game. Where it is indexed, only the game's logs are fetched."""
    is_searched_by_id: ClassVar[bool] = False
    """True if a request's data begin with its id, and that is its delivery's first indexed field."""
    has_wrappers: ClassVar[bool] = False
    """True if a game may ask through another contract, which is then the requester."""
    getter: ClassVar[str] = ""
    """A word in the name of the game's getter of this contract's address."""
    usual_getters: ClassVar[Sequence[str]] = ()
    """The getters to try if the game's ABI has none with that word."""
    published: ClassVar[Mapping[int, Collection[bytes]]] = {}
    """The addresses of the provider's real contracts, by chain id."""
    operators: ClassVar[Collection[bytes]] = ()
    """The operators that are trusted on every chain."""

    def request(self, log: Seen) -> Request:
        raise NotImplementedError

    def delivery(self, log: Seen) -> Delivery:
        raise NotImplementedError

    def has_failed(self, request: Request, receipt: Sequence[Seen], *, is_game_silent: bool) -> bool:
        """Says whether the callback failed for a bet that its delivery left open.

        It is asked where the delivery's event does not say, or the request came through a wrapper.
        """
        return is_game_silent

    @cached_property
    def request_events(self) -> dict[bytes, Event]:
        return {each.topic: each for each in Abi(self.requests).events}

    @cached_property
    def delivery_events(self) -> dict[bytes, Event]:
        return {each.topic: each for each in Abi(self.deliveries).events}

    def args(self, log: Seen) -> Any:
        """Returns the fields of a request or a delivery, by name."""
        event = self.request_events.get(log.topics[:32]) or self.delivery_events[log.topics[:32]]
        return event.decode(Log(0, 0, b"", 0, b"", log.address, log.topics, log.data))


def oracle(*versions: Oracle) -> Any:
    """Makes a provider a `randomness`. Of several versions, give the likeliest first."""

    def randomness(game: Game, bet: Bet) -> Sequence[int]:
        """Returns the words of the request in the bet's term `request_id`, or else of its transaction's request."""
        return game._delivered_words(bet)

    vars(randomness)["oracles"] = versions
    return randomness
