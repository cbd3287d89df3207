"""What a protocol's module provides for each kind of contract."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from msgspec import Struct

from verifier.books.book import Book
from verifier.books.records import Contract
from verifier.evm import abi
from verifier.evm.logs import Header, Log
from verifier.settings import ContractSettings


class Route(Struct):
    name: str
    decode: abi.Decoder
    handle: Callable[..., None]
    """Takes the log, then the decoded values."""
    is_placement: bool = False


class Handler:
    """Follows one contract. Its constructor raises InputError, naming the key, if the settings do not fit."""

    TITLES: ClassVar[dict[str, str]]
    """By kind."""
    OPTIONS: ClassVar[set[str]] = set()
    """The optional keys of `[[contracts]]` that it takes."""
    is_pool = False
    needs_days = False
    """Whether `close_day` is to be called. Finding each day's last block costs requests."""

    def __init__(self, settings: ContractSettings, book: Book) -> None:
        self.contract = Contract(settings.address, settings.name or self.TITLES[settings.kind], settings)
        self.book = book
        self.routes: dict[bytes, Route | None] = {}
        """By topic. None marks an event that is known, and of no concern."""

    def route(self, event: abi.Event, handle: Callable[..., None], *, is_placement: bool = False) -> None:
        self.routes[abi.topic(abi.signature(event))] = Route(event["name"], abi.decoder(event), handle, is_placement)

    def ignore(self, *signatures: str) -> None:
        for signature in signatures:
            self.routes.setdefault(abi.topic(signature), None)

    def remember(self, log: Log) -> None:
        """Marks a log that sets a rule. It is handled again, in order with the open bets, after a restart."""
        self.book.batch.rule_logs.append(log)

    def meet(self, others: Sequence["Handler"]) -> None:
        """Called once, with every handler of the chain."""

    def reach(self, block: Header) -> None:
        """Called, if `needs_days`, before a block's logs and at the end of a batch."""

    def close_day(self, last_block: Header) -> None:
        """Called after the logs of a UTC day's last block."""

    def save(self) -> None:
        """Puts running state into `book.memory`, at the end of a batch."""

    def describe(self, terms: Any) -> dict[str, Any]:
        """A placement's terms, as `explain` lists them."""
        return {}
