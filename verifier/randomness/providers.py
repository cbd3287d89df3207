"""Finds the contracts that one game asks for randomness, and says how their logs are searched for."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import Struct

from verifier.books.book import Book
from verifier.books.changes import Changes
from verifier.books.contract import Contract
from verifier.books.faults import Fault
from verifier.evm.abi import Event
from verifier.evm.decoding import UndecodableError
from verifier.evm.evidence import Search, Seen
from verifier.evm.logs import Log
from verifier.randomness.trust import Trust
from verifier.rules import Game, Oracle, Request, known

_MALFORMED = (UndecodableError, IndexError)


class Provider:
    """A provider's contract, in the version that it speaks. `wrappers` ask it on the game's behalf."""

    def __init__(self, contract: Contract, address: bytes, oracle: Oracle, wrappers: Sequence[bytes] = ()) -> None:
        self.address, self.oracle, self.wrappers = address, oracle, wrappers
        self.requesters = {*contract.with_links, *wrappers}
        self.of_requests = Search(self._topics(oracle.request_events), is_confirmed=True, has_fallback=True)
        self.of_deliveries = Search(self._topics(oracle.delivery_events), is_confirmed=True)
        if oracle.is_searched_by_id:
            self.of_deliveries = Search((tuple(oracle.delivery_events),), contract.address, True, self.of_requests)

    def _topics(self, events: dict[bytes, Event]) -> tuple[tuple[bytes, ...], ...]:
        indexed = [each["name"] for each in next(iter(events.values())).inputs if each.get("indexed")]
        if self.oracle.requester not in indexed:
            return (tuple(events),)
        requesters = tuple(sorted(each.rjust(32, b"\0") for each in self.requesters))
        return tuple(events), *[()] * indexed.index(self.oracle.requester), requesters


class Asked(Struct, gc=False):
    """A request that a game made."""

    provider: Provider
    request: Request
    log_index: int = -1

    @property
    def key(self) -> tuple[bytes, bytes, int]:
        return self.provider.address, self.request.operator, self.request.id


def request_in(log: Seen, oracle: Oracle) -> Request | None:
    if log.topics[:32] in oracle.request_events:
        with suppress(*_MALFORMED):
            return oracle.request(log)
    return None


class Providers:
    """The providers' contracts that one game has used, newest first.

    One that is not trusted is followed too, so that its draws are known not to count.
    """

    def __init__(self, contract: Contract, game: Game, oracles: Sequence[Oracle], book: Book, changes: Changes) -> None:
        self._contract, self._game, self._book, self._changes = contract, game, book, changes
        self.oracles, self.trust = oracles, Trust(contract, oracles, book)
        self._key = b"sources:" + contract.address
        pinned = [(address, 0, list[bytes]()) for address in contract.settings.coordinator]
        kept = book.memory.get(self._key, list[tuple[bytes, int, list[bytes]]], pinned)
        self.all = [Provider(contract, address, oracles[version], wrappers) for address, version, wrappers in kept]
        self._used: set[tuple[bytes, bytes]] = set()

    def __iter__(self) -> Iterator[Provider]:
        return iter(self.all)

    def name(self, address: bytes) -> Fault | None:
        """Follows a contract that the game has named in an event. Returns a fault if it is not trusted."""
        self._add(self._known(address) or Provider(self._contract, address, self.oracles[0]))
        return self.trust.use(address, is_first_bet=False)

    def use(self, asked: Asked, log: Log, *, is_first_bet: bool) -> None:
        if (addresses := (asked.provider.address, asked.request.operator)) not in self._used and self._book.is_posting:
            self._used.add(addresses)
            if fault := self.trust.use(*filter(None, addresses), is_first_bet=is_first_bet):
                self._book.report(self._contract, log, fault)

    def ask_the_game(self, log: Log) -> None:
        """Finds the provider's contract by a getter of the game that is named after it, such as `coordinator`."""
        words, abis = {each.getter for each in self.oracles if each.getter}, self._game._binding.abis
        getters = [
            f"{link}.{getter.name}".lstrip(".")
            for link, abi in sorted(abis.items())
            for getter in abi.functions
            if any(word in getter.name.lower() for word in words)
            and not getter.inputs
            and [each["type"] for each in getter.outputs] == ["address"]
        ]
        usual = dict.fromkeys(f"{name}() returns (address)" for each in self.oracles for name in each.usual_getters)
        read = self._game.stored if self.all else self._game.constant
        for getter in getters or usual:
            if known(address := read(getter)) and any(address):
                self._turn_to(self._known(address) or Provider(self._contract, address, self.oracles[0]), log)
                return

    def look_in(self, receipt: Sequence[Seen], log: Log) -> None:
        """Finds the provider's contract, its version and any wrapper, by the request nearest to the bet's own log.

        A game that has been asking its provider itself has no part in another contract's request to another provider.
        """
        house, may_be_wrapped = self._contract.with_links, self.trust.awaits_first_bet or any(e.wrappers for e in self)
        for oracle in self.oracles:
            for each in sorted(receipt, key=lambda each: abs(each.log_index - log.log_index)):
                request, old = request_in(each, oracle), self._known(each.address)
                if request and (request.requester in house or (oracle.has_wrappers and (old or may_be_wrapped))):
                    wrappers = sorted({*(old.wrappers if old else ()), request.requester}.difference(house))
                    self._turn_to(Provider(self._contract, each.address, oracle, wrappers), log)
                    return

    def _known(self, address: bytes) -> Provider | None:
        return next((each for each in self.all if each.address == address), None)

    def _turn_to(self, provider: Provider, log: Log) -> None:
        if not self._known(provider.address) and not self.trust.awaits_first_bet and self.all and self._book.is_posting:
            fault = self.trust.use(provider.address, is_first_bet=False)
            old = self.all[0].address
            self._changes.enter(self._contract, log, "coordinator", "coordinator", old, provider.address, fault=fault)
        self._add(provider)

    def _add(self, provider: Provider) -> None:
        self.all = [provider, *(each for each in self.all if each.address != provider.address)]
        kept = [(each.address, self.oracles.index(each.oracle), each.wrappers) for each in self.all]
        self._book.memory.put(self._key, kept)
