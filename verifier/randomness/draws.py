"""Finds a bet's request and its random words in the logs of its game's provider."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Literal

from msgspec import Struct, msgpack

from verifier.books.book import Book
from verifier.books.changes import Changes
from verifier.books.contract import Contract
from verifier.books.faults import UNCONFIRMED
from verifier.books.pairing import OpenBets, Placement
from verifier.evm.addresses import checksummed
from verifier.evm.decoding import UndecodableError
from verifier.evm.evidence import Found, Ids, Kind, Question, Search, Seen
from verifier.evm.logs import Log, Position
from verifier.randomness.providers import Asked, Provider, Providers, request_in
from verifier.rules import Bet, Delivery, Game, Request, chainlink, pyth, unknown
from verifier.rules.context import from_source
from verifier.rules.randomness import RiggedError, Seed

_BUILT_IN = (*vars(chainlink)["oracles"], *vars(pyth)["oracles"])
_UNFULFILLED = "no fulfilment for it is in the VRF's logs"
_OTHER_REQUEST = (
    "Its transaction delivers another request. If the game asks again for a bet, return a Turn with that `request_id`."
)
_ASKED_AT_MISS = {16**power for power in range(8)}
_SHORT_HOLE = 100
"""Any node can search this many blocks in a call or a few."""
_REQUEST_SECONDS = 86_400
"""Chainlink drops a request that it has not fulfilled in a day."""


class Fulfilment(Struct, gc=False):
    provider: Provider
    log: Seen
    delivery: Delivery

    @property
    def position(self) -> Position:
        return self.log.block_number, self.log.log_index


class _Wait(Struct, gc=False):
    """The evidence found so far of a bet's request. It is kept on the bet, and all of the bet's copies share it."""

    among: tuple[int, int] = (0, 0)
    """How many placements come before it in its transaction, and how many after."""
    request_id: int | None = None
    requests: list[Asked] | None = None
    """The requests that may be this bet's. It is None until they have been looked for."""
    searched_to: int = -1
    is_seen: bool = False
    """Whether its one request was seen."""
    has_hole: bool = False
    """Whether a search for its fulfilment has left blocks out."""
    fulfilment: Fulfilment | None = None


class Draws:
    """Matches each of one game's bets to its request, and that request to the provider's delivery."""

    def __init__(self, contract: Contract, game: Game, open_bets: OpenBets, book: Book, changes: Changes) -> None:
        self._contract, self._game, self._open, self._book = contract, game, open_bets, book
        self._context, declared = game._context, getattr(type(game).randomness, "oracles", None)
        self._is_declared = bool(declared)
        self.providers = Providers(contract, game, declared or _BUILT_IN, book, changes)
        self._key = b"requests:" + contract.address
        self._misses, self._has_requested = book.memory.get(self._key, tuple[int, bool], (0, False))
        self.start_batch()

    def start_batch(self) -> None:
        self._requests: dict[bytes, list[Asked]] = {}
        """The game's requests, by the hash of their transaction."""
        self._unsearched: list[range] = []
        """The blocks that the node would not search."""
        self._fulfilments: dict[tuple[bytes, bytes, int], Fulfilment] = {}
        self._searched: dict[tuple[Provider, bool], list[range]] = {}
        """The blocks already searched, by provider and by whether the search was for requests or for deliveries."""

    def finish_batch(self) -> None:
        if self._has_requested or self._misses:
            self._book.memory.put(self._key, (self._misses, self._has_requested))
        self.start_batch()

    @property
    def is_in_use(self) -> bool:
        """A `randomness` method of the rule's own shows that it uses a provider only by calling it."""
        return self._is_declared or bool(self._misses or self._has_requested)

    def note_placement(self, placement: Placement) -> None:
        """Counts the placements before and after it in its transaction, to tell whose request is whose."""
        bet, wait = placement.bet, _Wait()
        if _request_id(bet) is None:
            event, beside = bet.log.event, self._context.beside
            before, after = (sum(log.event == event for log in beside(step)) for step in (-1, 1))
            wait.among = before, after
        bet._wait = wait
        if placement.alternative:
            placement.alternative._wait = wait
        if self._book.is_posting and self.is_in_use:
            self._find_provider(bet.log)

    def _find_provider(self, log: Log) -> None:
        """Finds the provider that a placement used, from the game's getter or else from the receipt.

        Both cost calls, so while requests stay missing they are tried ever less often.
        """
        made = self._made_in(log)
        if not made and self._misses + 1 in _ASKED_AT_MISS:
            self.providers.ask_the_game(log)
            if not (made := self._made_in(log)):
                self.providers.look_in(receipt := self._receipt(log.block_number, log.tx_hash), log)
                for provider in self.providers if not self._made_in(log) else ():  # The search may have left it out.
                    self._read_requests(provider, [each for each in receipt if each.address == provider.address])
                made = self._made_in(log)
        for each in made:
            self.providers.use(each, log, is_first_bet=not self._has_requested)
        self._misses, self._has_requested = (0, True) if made else (self._misses + 1, self._has_requested)

    def _made_in(self, log: Log) -> list[Asked]:
        if log.tx_hash not in self._requests or len(self.providers.all) > 1:
            self._search_requests(log.block_number, log.block_number)
        return self._requests.get(log.tx_hash, [])

    def words(self, bet: Bet) -> Sequence[int]:
        found = self.fulfilment(bet)
        if isinstance(found, str) and self._context.log.tx_hash and bet._wait.requests is not None:
            found = self._make_sure(bet, bet._wait) or found
        if isinstance(found, Fulfilment):
            address, operator = found.provider.address, found.delivery.operator
            if not self._has_requested and self.providers.trust.awaits_first_bet:
                asked = Asked(found.provider, Request(0, b"", operator))  # Its requests are made apart from its bets.
                self.providers.use(asked, self._context.log, is_first_bet=True)
            bet._seed = Seed(found.position, (found.position[0], 0), partial(self._origin, found), found.log.tx_hash)
            basis = self.providers.trust.basis
            if basis(address) and (not operator or basis(operator)):
                return found.delivery.words
            found = (
                f"its randomness came from {checksummed(operator if basis(address) else address)}, which is not trusted"
            )
        words: Sequence[int] = unknown(found)
        return words

    def _origin(self, found: Fulfilment) -> str:
        title, address = found.provider.oracle.title, found.provider.address
        basis = self.providers.trust.basis(address) or "is not trusted"
        return f"{title}, in block {found.position[0]}, from {checksummed(address)}, which {basis}"

    def _make_sure(self, bet: Bet, wait: _Wait) -> Fulfilment | None:
        """Looks harder for the draw of a settled bet, which no search has shown. Raises if there certainly was none."""
        log = self._context.log
        if not wait.is_seen or not wait.requests:
            if self._has_requested and self._lacks(bet.log, "request_events") and self._lacks(log, "delivery_events"):
                raise RiggedError("settled a bet for which it never asked its VRF coordinator")
            return None
        # A search may have left a log out, so the receipt comes first.
        asked, receipt = wait.requests[0], self._receipt(log.block_number, log.tx_hash)
        self._read_fulfilments(asked.provider, receipt)
        blocks = bet.log.block_number, log.block_number
        has_hole = (
            wait.has_hole or not self._was_searched(*blocks) or bet.log.block_time + _REQUEST_SECONDS < log.block_time
        )
        if asked.key not in self._fulfilments and (has_hole or not receipt) and not self._search_alone(asked, *blocks):
            return None
        if asked.key not in self._fulfilments or self._fulfilments[asked.key].position[0] > log.block_number:
            has_other = any(each.topics[:32] in asked.provider.oracle.delivery_events for each in receipt)
            caveat = _OTHER_REQUEST if has_other else None if receipt else UNCONFIRMED
            raise RiggedError("settled a bet before its VRF request was fulfilled", caveat)
        return self._fulfilments[asked.key]

    def _search_alone(self, asked: Asked, first: int, last: int) -> bool:
        """Searches for one request's delivery, which a step may have given up on. Returns False if the node refuses."""
        provider, search = asked.provider, asked.provider.of_deliveries
        if provider.oracle.is_searched_by_id:
            search = Search((*search.topics, (asked.request.id.to_bytes(32),)), is_confirmed=True)
        found = from_source(self._book.source.logs, search, {provider.address: range(first, last + 1)})
        self._read_fulfilments(provider, found.logs)
        return not found.missed

    def _was_searched(self, first: int, last: int) -> bool:
        return not any(blocks.start <= last and first < blocks.stop for blocks in self._unsearched)

    def was_garbled(self, bet: Bet) -> bool:
        """Reads a seemingly wrong draw's words again from the receipt, and returns whether the search had others."""
        found = self.fulfilment(bet)
        if not isinstance(found, Fulfilment):
            return False
        seen = found.log
        for log in self._receipt(seen.block_number, seen.tx_hash):
            is_it = (log.address, log.log_index, log.topics) == (seen.address, seen.log_index, seen.topics)
            if is_it and log.data != seen.data and (delivery := _delivery_in(log, found.provider)):
                found.log, found.delivery = log, delivery
                return True
        return False

    def has_failed(self, bet: Bet, found: Fulfilment) -> bool:
        """Says whether the game's callback failed, given a bet that its delivery did not settle."""
        asked = next(each for each in bet._wait.requests if each.request.id == found.delivery.id)
        has_failed = found.delivery.has_failed
        if has_failed or (has_failed is not None and asked.request.requester not in found.provider.wrappers):
            return has_failed
        receipt, house = self._receipt(found.log.block_number, found.log.tx_hash), self._contract.with_links
        is_silent = bool(receipt) and not self._game.player_settles and not any(e.address in house for e in receipt)
        return found.provider.oracle.has_failed(asked.request, receipt, is_game_silent=is_silent)

    def _receipt(self, block_number: int, tx_hash: bytes) -> list[Seen]:
        [receipt] = from_source(self._book.source.get, [Question(Kind.RECEIPT, tx_hash, block_number)])
        return msgpack.decode(receipt, type=list[Seen]) if receipt else []

    def _lacks(self, log: Log, events: Literal["request_events", "delivery_events"]) -> bool:
        """Says whether the log's receipt shows that its transaction has none of these events.

        Any address counts, since the provider may have changed where the node has no state to show it.
        """
        receipt = self._receipt(log.block_number, log.tx_hash)
        topics = [getattr(each, events) for each in self.providers.oracles]
        return bool(receipt) and not any(each.topics[:32] in own for each in receipt for own in topics)

    def _read_fulfilments(self, provider: Provider, logs: Iterable[Seen]) -> None:
        """Keeps each request's first delivery. A failed callback may be tried again, but its words are public."""
        for log in logs:
            if delivery := _delivery_in(log, provider):
                key, found = (provider.address, delivery.operator, delivery.id), Fulfilment(provider, log, delivery)
                if key not in self._fulfilments or found.position <= self._fulfilments[key].position:
                    self._fulfilments[key] = found

    def fulfilment(self, bet: Bet) -> Fulfilment | str:
        """Returns the bet's delivery up to the end of the current block, or else the reason that there is none."""
        log = self._context.log
        if not self._book.source.is_gapless or self._book.source.is_dry_run:
            return "its coordinator's logs are read only from a node"
        if not (self._misses or self._has_requested):
            self._find_provider(bet.log)
        if not self.providers.all:
            return "its VRF coordinator is not known. Set `coordinator`"
        wait = self._wait_of(bet)
        if wait.fulfilment and wait.fulfilment.position[0] <= log.block_number:
            return wait.fulfilment
        found = [each for asked in wait.requests or () if (each := self._fulfilled(bet, wait, asked))]
        if len(wait.requests or ()) > 1:
            found = [each for each in found if each.log.tx_hash == log.tx_hash]
            if len(found) != 1:
                return "its transaction made several VRF requests, and the rule gives no `request_id`"
        return found[0] if found else _UNFULFILLED if wait.requests else "no request for it is in the VRF's logs"

    def watch(self, placement: Placement) -> Fulfilment | None:
        """Looks for the delivery of a bet that is open at the end of a batch, and returns it when first seen."""
        bet, book = placement.bet, self._book
        if placement.flaw or self._has_lapsed(bet):
            del self._open.awaiting_draws[placement]
            return None
        if not self.providers.all or not self.is_in_use or bet.log.block_number == book.batch_end:
            return None
        wait, found = self._wait_of(bet), None
        if not wait.fulfilment:
            found = each if isinstance(each := self.fulfilment(bet), Fulfilment) else None
            wait.searched_to, wait.fulfilment = book.batch_end, found
            wait.has_hole |= not self._was_searched(bet.log.block_number, wait.searched_to)
        if wait.fulfilment or not wait.requests:  # Only a turn can give it another request.
            del self._open.awaiting_draws[placement]
        return found

    def forget(self, bet: Bet) -> None:
        """Drops the evidence found so far, as some of its blocks may have left the chain."""
        wait: _Wait = bet._wait
        wait.requests = None

    def _has_lapsed(self, bet: Bet) -> bool:
        return bet.log.block_time + _REQUEST_SECONDS < self._book.batch_start.time

    def _wait_of(self, bet: Bet) -> _Wait:
        """Returns what is known of the bet's request, after working out which request that is.

        With no `request_id`, a transaction's requests go to its placements in order if they are as many. Otherwise the
        requests just before and just after the placement are both candidates.
        """
        log, request_id = bet.log, _request_id(bet)
        wait: _Wait = bet._wait
        if wait.requests is None or wait.request_id != request_id:
            made = self._made_in(log)
            if request_id is not None:
                requests = [each for each in made if each.request.id == request_id][:1]
            elif len(made) == sum(wait.among) + 1:
                requests = [made[wait.among[0]]]
            else:
                place = bisect_left([each.log_index for each in made], log.log_index)
                requests = made[max(place - 1, 0) : place + 1]
            wait.request_id, wait.requests, wait.is_seen = request_id, requests, len(requests) == 1
            if request_id is not None and not requests:  # It was made later, and is taken to be like the others.
                like = made[0] if made else Asked(self.providers.all[0], Request(0, self._contract.address))
                request = Request(request_id, like.request.requester, like.request.operator)
                wait.requests = [Asked(like.provider, request)]
            wait.searched_to, wait.has_hole, wait.fulfilment = log.block_number - 1, False, None
        return wait

    def _search_requests(self, first_block: int, last_block: int) -> None:
        for provider in self.providers:
            for logs in self._unread(provider, provider.of_requests, first_block, last_block):
                self._read_requests(provider, logs)

    def _read_requests(self, provider: Provider, logs: Iterable[Seen]) -> None:
        for log in logs:
            if (request := request_in(log, provider.oracle)) and request.requester in provider.requesters:
                made = self._requests.setdefault(log.tx_hash, [])
                if not made or all(each.log_index != log.log_index for each in made):
                    made.append(Asked(provider, request, log.log_index))

    def _fulfilled(self, bet: Bet, wait: _Wait, asked: Asked) -> Fulfilment | None:
        last_block, provider, key = self._context.log.block_number, asked.provider, asked.key
        if key not in self._fulfilments:
            awaited = partial(self._awaited, asked.request.id) if provider.oracle.is_searched_by_id else None
            for logs in self._unread(provider, provider.of_deliveries, wait.searched_to + 1, last_block, awaited, bet):
                self._read_fulfilments(provider, logs)
                if key in self._fulfilments:
                    break
        fulfilment = self._fulfilments.get(key)
        return fulfilment if fulfilment and fulfilment.position[0] <= last_block else None

    def _unread(
        self, provider: Provider, search: Search, first: int, last: int, ids: Ids | None = None, bet: Bet | None = None
    ) -> Iterator[list[Seen]]:
        """Yields what this batch has not yet read of these blocks, the stored first. It reads to the batch's end."""
        book, searched = self._book, self._searched.setdefault((provider, bet is None), [])

        def read(blocks: range, *, may_fetch: bool) -> Found:
            found = from_source(book.source.logs, search, {provider.address: blocks}, ids, may_fetch=may_fetch)
            searched.extend(found.searched.get(provider.address, ()))
            return found

        while first <= last:
            if blocks := next((each for each in reversed(searched) if first in each), None):
                first = blocks.stop
                continue
            found = read(range(first, last + 1), may_fetch=False)
            yield found.logs
            if not found.missed:
                return
            first = found.missed[0].start
            is_old = first <= book.batch_start.number
            # Months may lie between a lapsed request and its refund. Only what is stored of those is read.
            may_fetch = not (first < book.batch_start.number - _SHORT_HOLE and bet and self._has_lapsed(bet))
            until = max(book.batch_end, last) if may_fetch else book.batch_start.number
            blocks = range(first, (first if is_old and not bet else until) + 1)
            found = read(blocks, may_fetch=may_fetch)
            searched += [blocks] * may_fetch
            self._unsearched += found.missed
            yield found.logs
            first = blocks.stop

    def _awaited(self, request_id: int) -> list[bytes]:
        """Returns the ids of all the requests that may be fulfilled in this batch, so that one search finds them."""
        log = self._context.log
        # Bets that are placed later in the batch are not open yet. Those of its last block are drawn after it.
        if log.tx_hash and log.block_number < self._book.batch_end:
            self._search_requests(log.block_number, self._book.batch_end)
        bets = [each.bet for each in self._open.awaiting_draws if not self._has_lapsed(each.bet)]
        waiting = [self._wait_of(bet).requests or () for bet in bets]
        ids = {request_id, *(each.request.id for each in chain(*waiting, *self._requests.values()))}
        return [each.to_bytes(32) for each in sorted(ids)]


def _request_id(bet: Bet) -> int | None:
    given = getattr(bet, "request_id", None)
    return given if type(given) is int else int.from_bytes(given) if type(given) is bytes else None


def _delivery_in(log: Seen, provider: Provider) -> Delivery | None:
    if log.address == provider.address and log.topics[:32] in provider.oracle.delivery_events:
        with suppress(UndecodableError, IndexError):
            return provider.oracle.delivery(log)
    return None
