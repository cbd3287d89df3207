"""Finds a bet's random words in the logs of its game's Chainlink VRF coordinator, version 2 or 2.5."""

import re
from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

from msgspec import Struct, msgpack

from verifier.books.book import Book
from verifier.books.changes import Changes
from verifier.books.contract import Contract
from verifier.books.faults import UNCONFIRMED
from verifier.books.pairing import OpenBets, Placement
from verifier.evm.abi import function
from verifier.evm.addresses import keccak
from verifier.evm.evidence import Found, Ids, Kind, Question, Search, Seen
from verifier.evm.logs import Log, Position
from verifier.rules import Bet, Game, chainlink, known, unknown
from verifier.rules.context import from_source
from verifier.rules.randomness import RiggedError

_REQUESTED = tuple(
    function(f"RandomWordsRequested({fields})").topic
    for fields in (
        "bytes32,uint256,uint256,uint64,uint16,uint32,uint32,address",
        "bytes32,uint256,uint256,uint256,uint16,uint32,uint32,bytes,address",
    )
)
_SUCCESS_AT = {
    function("RandomWordsFulfilled(uint256,uint256,uint96,bool)").topic: 95,
    function("RandomWordsFulfilled(uint256,uint256,uint256,uint96,bool,bool,bool)").topic: 127,
}
"""By topic: the byte of the data that says whether the game's callback succeeded."""
_USUAL_GETTERS = ("s_vrfCoordinator() returns (address)", "vrfCoordinator() returns (address)")
_UNFULFILLED = "no fulfilment for it is in the VRF's logs"
_MOST_WORDS = 500
_ASKED_AT_MISS = {16**power for power in range(8)}
_SHORT_HOLE = 100
"""Blocks, which any node searches in a call or a few."""
_REQUEST_SECONDS = 86_400
"""Chainlink drops a request that it has not fulfilled in a day."""


class Fulfilment(Struct, gc=False):
    position: Position
    tx_hash: bytes
    seed: bytes
    is_delivered: bool


class _Wait(Struct, gc=False):
    """The evidence found so far of a bet's request. It is kept on the bet, and all of the bet's copies share it."""

    among: tuple[int, int] = (0, 0)
    """How many placements come before it in its transaction, and how many after."""
    request_id: int | None = None
    requests: list[tuple[bytes, bytes]] | None = None
    """Each a coordinator and an id. None until they have been looked for."""
    searched_to: int = -1
    is_seen: bool = False
    """Whether its one request was seen."""
    has_hole: bool = False
    """Whether a search for its fulfilment has left blocks out."""
    fulfilment: Fulfilment | None = None


class Words(Sequence[int]):
    """Each is worked out when it is asked for."""

    def __init__(self, seed: bytes) -> None:
        self._seed = seed

    def __getitem__(self, index: Any) -> Any:
        if type(index) is slice:
            return [self[each] for each in range(_MOST_WORDS)[index]]
        return int.from_bytes(keccak(self._seed + range(_MOST_WORDS)[index].to_bytes(32)))

    def __len__(self) -> int:
        return _MOST_WORDS


class Vrf:
    """One game's. Anyone can emit these events, so only those of a coordinator that the game has named count."""

    def __init__(self, contract: Contract, game: Game, open_bets: OpenBets, book: Book, changes: Changes) -> None:
        self._contract, self._game, self._open, self._book, self._context = (
            contract,
            game,
            open_bets,
            book,
            game._context,
        )
        self._changes = changes
        self._is_declared = type(game).randomness is chainlink
        self._key = b"coordinators:" + contract.address
        given = [contract.settings.coordinator] if contract.settings.coordinator else []
        kept = book.memory.get(self._key, tuple[list[bytes], int, bool], (given, 0, False))
        self.coordinators, self._misses, self._has_requested = kept
        senders = sorted(each.rjust(32, b"\0") for each in contract.with_links)
        self._of_requests = Search((_REQUESTED, (), (), tuple(senders)), is_confirmed=True)
        self._of_fulfilments = Search((tuple(_SUCCESS_AT),), contract.address, True, self._of_requests)
        self.start_batch()

    def start_batch(self) -> None:
        self._requests: dict[bytes, list[Seen]] = {}
        """By transaction."""
        self._unsearched: list[range] = []
        """The blocks that the node would not search."""
        self._fulfilments: dict[tuple[bytes, bytes], Fulfilment] = {}
        self._searched: dict[tuple[bytes, bool], list[range]] = {}
        """By coordinator, and by whether it is for requests."""

    def finish_batch(self) -> None:
        if self.coordinators or self._misses:
            self._book.memory.put(self._key, (self.coordinators, self._misses, self._has_requested))
        self.start_batch()

    @property
    def is_in_use(self) -> bool:
        """A `randomness` method of the rule's own shows that it uses the VRF only by calling `chainlink`."""
        return self._is_declared or bool(self._misses or self._has_requested)

    def add_coordinator(self, address: bytes) -> None:
        self.coordinators = [address, *(each for each in self.coordinators if each != address)]

    def note_placement(self, placement: Placement) -> None:
        """Counts the placements before and after it in its transaction, to tell whose request is whose."""
        bet, wait = placement.bet, _Wait()
        if type(getattr(bet, "request_id", None)) is not int:
            event, beside = bet.log.event, self._context.beside
            before, after = (sum(log.event == event for log in beside(step)) for step in (-1, 1))
            wait.among = before, after
        bet._wait = wait
        if placement.alternative:
            placement.alternative._wait = wait
        if self._book.is_posting and self.is_in_use:
            self._find_coordinator(bet)

    def _find_coordinator(self, bet: Bet) -> None:
        """Asks the contract at first, and again, ever less often, while requests are missing."""
        self._search_requests(bet.log.block_number, bet.log.block_number)
        if bet.log.tx_hash in self._requests:
            self._misses, self._has_requested = 0, True
            return
        self._misses += 1
        if self._misses in _ASKED_AT_MISS and (address := self._read_coordinator()):
            if self.coordinators and address != self.coordinators[0]:
                self._changes.enter(
                    self._contract, bet.log, "coordinator", "coordinator", self.coordinators[0], address
                )
            self.add_coordinator(address)

    def _read_coordinator(self) -> bytes | None:
        getters = [
            f"{link}.{getter.name}".lstrip(".")
            for link, abi in sorted(self._game._binding.abis.items())
            for getter in abi.functions
            if re.search("(?i)coordinator", getter.name)
            and not getter.inputs
            and [each["type"] for each in getter.outputs] == ["address"]
        ]
        read = self._game.stored if self.coordinators else self._game.constant
        for getter in getters or _USUAL_GETTERS:
            if known(address := read(getter)) and any(address):
                return bytes(address)
        return None

    def words(self, bet: Bet) -> Sequence[int]:
        found = self.fulfilment(bet)
        if isinstance(found, str) and self._context.log.tx_hash and bet._wait.requests is not None:
            found = self._make_sure(bet, bet._wait) or found
        words: Sequence[int] = Words(found.seed) if isinstance(found, Fulfilment) else unknown(found)
        return words

    def _make_sure(self, bet: Bet, wait: _Wait) -> Fulfilment | None:
        """For a bet that is settled, though no search has shown its draw. Raises if there certainly was none."""
        log = self._context.log
        if not wait.is_seen or not wait.requests:
            if self._has_requested and self._lacks(bet.log, _REQUESTED) and self._lacks(log, _SUCCESS_AT):
                raise RiggedError("settled a bet for which it never asked its VRF coordinator")
            return None
        # A search may have left a log out, so the receipt comes first.
        request, receipt = wait.requests[0], self._receipt(log.block_number, log.tx_hash)
        self._read_fulfilments(receipt)
        blocks = bet.log.block_number, log.block_number
        has_hole = (
            wait.has_hole or not self._was_searched(*blocks) or bet.log.block_time + _REQUEST_SECONDS < log.block_time
        )
        if request not in self._fulfilments and (has_hole or not receipt) and not self._search_alone(request, *blocks):
            return None
        if request not in self._fulfilments or self._fulfilments[request].position[0] > log.block_number:
            raise RiggedError("settled a bet before its VRF request was fulfilled", None if receipt else UNCONFIRMED)
        return self._fulfilments[request]

    def _search_alone(self, request: tuple[bytes, bytes], first: int, last: int) -> bool:
        """For this one request, which the searches of each step may have given up on. False if the node refuses."""
        search = Search((tuple(_SUCCESS_AT), (request[1],)), is_confirmed=True)
        found = from_source(self._book.source.logs, search, {request[0]: range(first, last + 1)})
        self._read_fulfilments(found.logs)
        return not found.missed

    def _was_searched(self, first: int, last: int) -> bool:
        return not any(blocks.start <= last and first < blocks.stop for blocks in self._unsearched)

    def was_garbled(self, bet: Bet) -> bool:
        """For a draw that seems wrong: takes its seed from the receipt, and returns whether that differs."""
        found = self.fulfilment(bet)
        if not isinstance(found, Fulfilment):
            return False
        receipt = self._receipt(found.position[0], found.tx_hash)
        seeds = [
            log.data[:32]
            for log in receipt
            if (log.address, log.topics[32:64]) in bet._wait.requests and log.log_index == found.position[1]
        ]
        was_garbled, found.seed = seeds not in ([], [found.seed]), (*seeds, found.seed)[0]
        return was_garbled

    def _receipt(self, block_number: int, tx_hash: bytes) -> list[Seen]:
        [receipt] = from_source(self._book.source.get, [Question(Kind.RECEIPT, tx_hash, block_number)])
        return msgpack.decode(receipt, type=list[Seen]) if receipt else []

    def _lacks(self, log: Log, topics: Container[bytes]) -> bool:
        """From any address, as the coordinator may have changed where the node has no state to show it."""
        receipt = self._receipt(log.block_number, log.tx_hash)
        return bool(receipt) and not any(each.topics[:32] in topics for each in receipt)

    def _read_fulfilments(self, logs: Iterable[Seen]) -> None:
        for log in logs:
            if len(log.data) > (at := _SUCCESS_AT.get(log.topics[:32], len(log.data))):
                found = Fulfilment((log.block_number, log.log_index), log.tx_hash, log.data[:32], log.data[at] > 0)
                self._fulfilments[log.address, log.topics[32:64]] = found

    def fulfilment(self, bet: Bet) -> Fulfilment | str:
        """Up to the end of the current log's block, or else why there is none."""
        log = self._context.log
        if not self._book.source.is_gapless or self._book.source.is_dry_run:
            return "its coordinator's logs are read only from a node"
        if not (self._misses or self._has_requested):
            self._find_coordinator(bet)
        if not self.coordinators:
            return "its VRF coordinator is not known. Set `coordinator`"
        wait = self._wait_of(bet)
        if wait.fulfilment and wait.fulfilment.position[0] <= log.block_number:
            return wait.fulfilment
        found = [each for request in wait.requests or () if (each := self._fulfilled(bet, wait, request))]
        if len(wait.requests or ()) > 1:
            found = [each for each in found if each.tx_hash == log.tx_hash]
            if len(found) != 1:
                return "its transaction made several VRF requests, and the rule gives no `request_id`"
        return found[0] if found else _UNFULFILLED if wait.requests else "no request for it is in the VRF's logs"

    def watch(self, bet: Bet) -> Fulfilment | None:
        """For a bet that is open at the end of a batch: returns its fulfilment, the first time that one is seen."""
        if (
            not self.coordinators
            or not self.is_in_use
            or self._has_lapsed(bet)
            or (wait := self._wait_of(bet)).fulfilment
        ):
            return None
        found = self.fulfilment(bet)
        wait.searched_to, wait.fulfilment = self._book.batch_end, found if isinstance(found, Fulfilment) else None
        wait.has_hole |= not self._was_searched(bet.log.block_number, wait.searched_to)
        return wait.fulfilment

    def _has_lapsed(self, bet: Bet) -> bool:
        return bet.log.block_time + _REQUEST_SECONDS < self._book.batch_start.time

    def _wait_of(self, bet: Bet) -> _Wait:
        """With no `request_id`, requests go to placements in order if they are as many, and else to a neighbour."""
        log, request_id = bet.log, getattr(bet, "request_id", None)
        wait: _Wait = bet._wait
        if wait.requests is None or wait.request_id != request_id:
            self._search_requests(log.block_number, log.block_number)
            made = self._requests.get(log.tx_hash, [])
            if type(request_id) is int:
                requests = [(made[0].address if made else self.coordinators[0], request_id.to_bytes(32))]
            elif len(made) == sum(wait.among) + 1:
                requests = [(each.address, each.data[:32]) for each in made[wait.among[0] :][:1]]
            else:
                place = bisect_left([each.log_index for each in made], log.log_index)
                requests = [(each.address, each.data[:32]) for each in made[max(place - 1, 0) : place + 1]]
            is_seen = len(requests) == 1 and any(each.data[:32] == requests[0][1] for each in made)
            wait.request_id, wait.requests, wait.is_seen = request_id, requests, is_seen
            wait.searched_to, wait.has_hole, wait.fulfilment = log.block_number - 1, False, None
        return wait

    def _search_requests(self, first_block: int, last_block: int) -> None:
        for coordinator in self.coordinators:
            for log in chain.from_iterable(self._unread(coordinator, self._of_requests, first_block, last_block)):
                made = self._requests.setdefault(log.tx_hash, [])
                made += [log] if log not in made else []

    def _fulfilled(self, bet: Bet, wait: _Wait, request: tuple[bytes, bytes]) -> Fulfilment | None:
        last_block, coordinator = self._context.log.block_number, request[0]
        if request not in self._fulfilments:
            awaited, first_block = partial(self._awaited, request[1]), wait.searched_to + 1
            for logs in self._unread(coordinator, self._of_fulfilments, first_block, last_block, awaited, bet):
                self._read_fulfilments(logs)
                if request in self._fulfilments:
                    break
        fulfilment = self._fulfilments.get(request)
        return fulfilment if fulfilment and bet.log.position < fulfilment.position < (last_block + 1, 0) else None

    def _unread(
        self, coordinator: bytes, search: Search, first: int, last: int, ids: Ids | None = None, bet: Bet | None = None
    ) -> Iterator[list[Seen]]:
        """Yields what this batch has not yet read of these blocks, the stored first. It reads to the batch's end."""
        book, searched = self._book, self._searched.setdefault((coordinator, ids is None), [])

        def read(blocks: range, *, may_fetch: bool) -> Found:
            found = from_source(book.source.logs, search, {coordinator: blocks}, ids, may_fetch=may_fetch)
            searched.extend(found.searched.get(coordinator, ()))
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
            blocks = range(first, (first if is_old and not ids else until) + 1)
            found = read(blocks, may_fetch=may_fetch)
            searched += [blocks] * may_fetch
            self._unsearched += found.missed
            yield found.logs
            first = blocks.stop

    def _awaited(self, request_id: bytes) -> list[bytes]:
        """The requests that may be fulfilled in this batch."""
        log = self._context.log
        if log.tx_hash:  # Bets that are placed later in the batch are not open yet.
            self._search_requests(log.block_number, self._book.batch_end)
        waiting = [each.bet for each in self._open if not self._has_lapsed(each.bet)]
        ids = [request for bet in waiting for _, request in self._wait_of(bet).requests or ()]
        return sorted({request_id, *ids, *(each.data[:32] for made in self._requests.values() for each in made)})
