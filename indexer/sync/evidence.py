"""Evidence of the draw and the cash: from the database, else from the node, and then stored by runs of blocks."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from hashlib import blake2b
from typing import TYPE_CHECKING, Any

import lz4.block
import msgspec

from indexer.node.client import ChainMovedError, Node
from indexer.node.failover import NodeError
from indexer.node.lookups import Lookups, Wanted
from indexer.node.ranges import LogReader, Topics
from indexer.store.sql import statements
from verifier.errors import ServiceError
from verifier.evm.evidence import Ids, Lookup, Search, Seen
from verifier.evm.logs import NO_HEADER, Log

if TYPE_CHECKING:  # The second process has no database.
    from indexer.store.chain import ChainStore

SQL = statements(__file__)
_MOST_IDS = 500
"""In one request. Nodes allow a thousand."""
_SEEN, _ROWS = msgspec.msgpack.Decoder(list[Seen]), msgspec.msgpack.Decoder(list[list[Any]])
_LOGS = msgspec.msgpack.Decoder(list[Log])


class Piece(msgspec.Struct):
    first_block: int
    last_block: int
    data: bytes | None
    """None where the node was asked, and could not say."""

    def logs(self) -> list[Seen] | None:
        if self.data is None:
            return None
        return [log for log in _SEEN.decode(lz4.block.decompress(self.data)) if log.block_number <= self.last_block]

    def rows(self) -> list[list[Any]]:
        rows = _ROWS.decode(lz4.block.decompress(self.data)) if self.data else []
        return [row for row in rows if row[0] <= self.last_block]


class Order(msgspec.Struct):
    """A search as it was last made."""

    addresses: list[bytes]
    last_block: int
    ids: Sequence[bytes]
    """Those that it did not find."""


Row = tuple[bytes, int, int, bytes | None]
"""A piece, after its key."""


class Refusals:
    def __init__(self, pieces: Sequence[Piece]) -> None:
        self._runs = [range(piece.first_block, piece.last_block + 1) for piece in pieces if piece.data is None]

    def __bool__(self) -> bool:
        return bool(self._runs)

    def __contains__(self, block_number: object) -> bool:
        return any(block_number in run for run in self._runs)


class Evidence:
    def __init__(self, store: "ChainStore | None", online: Callable[[int], Node | None]) -> None:
        self._store, self._online = store, online
        self._new: dict[bytes, list[Piece]] = {}
        self._readers: dict[Search, LogReader] = {}
        self._lookups: Lookups | None = None
        self._orders: dict[Search, Order] = {}

    def take_new(self) -> list[Row]:
        new, self._new = self._new, {}
        return [(key, each.first_block, each.last_block, each.data) for key, pieces in new.items() for each in pieces]

    def take_in(self, rows: Sequence[Row]) -> None:
        """What was fetched ahead."""
        for key, *piece in rows:
            self._new.setdefault(key, []).append(Piece(*piece))  # type: ignore[arg-type]

    def take_orders(self) -> dict[Search, Order]:
        """The searches that had to be made since the last call, and so are worth making ahead."""
        orders, self._orders = self._orders, {}
        return orders

    def may_be_stored(self, block_number: int) -> bool:
        """Reading waits for the step before to be written, so it is left out for blocks that no step has reached."""
        return self._store is not None and block_number <= self._store.state.indexed_block

    def _pieces(self, key: bytes, first: int, last: int) -> list[Piece]:
        pieces = [each for each in self._new.get(key, []) if each.last_block >= first and each.first_block <= last]
        if self._store and self.may_be_stored(first):
            rows = self._store.connection.execute(SQL["pieces"], [self._store.state.id, key, first, last], binary=True)
            pieces += [Piece(*row) for row in rows]
        return pieces

    def _add(self, key: bytes, first: int, last: int, items: Sequence[Any] | None) -> None:
        data = None if items is None else lz4.block.compress(msgspec.msgpack.encode(items))
        self._new.setdefault(key, []).append(Piece(first, last, data))

    def kept(self, key: bytes, first: int, last: int) -> tuple[list[Any], Refusals]:
        pieces = self._pieces(key, first, last)
        return [row for piece in pieces for row in piece.rows()], Refusals(pieces)

    def keep(self, key: bytes, rows: Sequence[Sequence[Any]], unread_blocks: Sequence[int]) -> None:
        if rows:
            self._add(key, min(row[0] for row in rows), max(row[0] for row in rows), rows)
        if unread_blocks:
            self._add(key, min(unread_blocks), max(unread_blocks), None)

    def whole_logs(self, key: bytes, block_number: int, fetch: Callable[[Node], list[Log] | None]) -> list[Log] | None:
        """Logs up to this block, with all that a rule may read of them."""
        if pieces := self._pieces(key, -1, block_number):
            return pieces[0].data and _LOGS.decode(lz4.block.decompress(pieces[0].data))  # type: ignore[return-value]
        if not (node := self._online(block_number)):
            return None
        self._add(key, block_number, block_number, logs := fetch(node))
        return logs

    def lookups(self, block_number: int) -> Lookups | None:
        if node := self._online(block_number):
            self._lookups = self._lookups or Lookups(node)
        return self._lookups if node else None

    def look_up(self, kind: Lookup, wanted: Wanted) -> list[bytes | None]:
        if not wanted:
            return []
        rows, refused = self.kept(kind.value, wanted[0][0], wanted[-1][0])
        known = {(block, subject): answer for block, subject, answer in rows}
        missing = (
            [each for each in wanted if each not in known and each[0] not in refused] if rows or refused else wanted
        )
        if missing and (lookups := self.lookups(missing[0][0])):
            answers = list(zip(missing, lookups.look_up(kind, missing), strict=True))
            found = {each: answer for each, answer in answers if answer is not None}
            self.keep(kind.value, [(*each, found[each]) for each in found], [e[0] for e, a in answers if a is None])
            known |= found
        return list(map(known.get, wanted))

    def may_have(self, kind: Lookup, first: int, newest: tuple[int, bytes], is_online: bool) -> bool:
        last = newest[0]
        if pieces := self._pieces(kind.value, first, last):
            return last not in Refusals(pieces) or any(piece.data for piece in pieces)
        if is_online and self.look_up(kind, [newest]) == [None]:
            self._add(kind.value, first - 1, last, None)  # A change in a block is read from the one before.
            return False
        return True

    def search(
        self, search: Search, blocks: Mapping[bytes, Sequence[int]], may_fetch: bool
    ) -> tuple[list[Seen], set[tuple[bytes, int]]]:
        found: list[list[Seen]] = []
        missed: set[tuple[bytes, int]] = set()
        unasked: dict[bytes, list[int]] = {}
        for address, numbers in blocks.items():
            left, pieces = list(numbers), self._pieces(_key(search, address), numbers[0], numbers[-1])
            for piece in pieces:
                if (logs := piece.logs()) is not None:
                    found.append(logs)
                    del left[bisect_left(left, piece.first_block) : bisect_right(left, piece.last_block)]
            if refused := Refusals(pieces):
                missed |= {(address, block) for block in left if block in refused}
                left = [block for block in left if block not in refused]
            unasked |= {address: left} if left else {}
        if unasked:
            first, last = min(each[0] for each in unasked.values()), max(each[-1] for each in unasked.values())
            if may_fetch and (logs := self.fetch(search, list(unasked), first, last)) is not None:
                found.append(logs)
            else:
                missed |= {(address, block) for address, numbers in unasked.items() for block in numbers}
        if len(found) == 1:
            return found[0], missed
        return list({(log.block_number, log.log_index): log for logs in found for log in logs}.values()), missed

    def search_from(
        self, search: Search, address: bytes, first: int, last: int, ids: Ids | None, may_fetch: bool
    ) -> tuple[list[Seen] | None, int]:
        pieces = self._pieces(_key(search, address), first, last)
        if covering := [piece for piece in pieces if piece.first_block <= first]:
            best = max(covering, key=lambda piece: (piece.data is not None, piece.last_block))
            return best.logs(), best.last_block
        last = min([last + 1, *(piece.first_block for piece in pieces)]) - 1
        if not may_fetch:
            self._add(_key(search, address), first, last, None)
            return None, last
        return self.fetch(search, [address], first, last, ids() if ids and self._online(first) else ()), last

    def fetch(
        self, search: Search, addresses: list[bytes], first: int, last: int, ids: Sequence[bytes] = ()
    ) -> list[Seen] | None:
        """A node that refuses to serve them costs a check, and does not stop the sync."""
        if not (node := self._online(first)):
            return None
        narrowed = [(*search.topics, ids[at : at + _MOST_IDS]) for at in range(0, len(ids), _MOST_IDS)]
        if search not in self._readers:
            self._readers[search] = LogReader(node, is_confirmed=search.is_confirmed)
        reader, starts = self._readers[search], dict.fromkeys(addresses, 0)

        def read(topics: Topics) -> list[Seen]:
            reader.narrow(topics)
            return [Seen.of(log) for _, found in reader.ranges(starts, first, last, NO_HEADER) for log in found]

        try:
            logs = [log for topics in narrowed or [search.topics] for log in read(topics)]
        except ChainMovedError:
            raise
        except ServiceError as error:
            if isinstance(error, NodeError) and error.may_pass:  # That is no answer to keep.
                raise
            node.head()
            for address in addresses:
                self._add(_key(search, address), first, last, None)
            return None
        awaited = set(ids).difference(log.topics[32:64] for log in logs) if ids else ()
        self._orders[search] = Order(addresses, last, sorted(awaited))
        for address in addresses:
            self._add(_key(search, address), first, last, [log for log in logs if log.address == address])
        return logs


def _key(search: Search, address: bytes) -> bytes:
    return b"logs:" + address + blake2b(msgspec.msgpack.encode((search.topics, search.scope)), digest_size=12).digest()
