"""Segments: the runs of a chain's blocks that have been read. Each has its own cursor, and its own rows.

A gap lies between two segments, and the head is followed at the end of the last. A lead is a segment that was begun
near the head while those before it were still being read or derived. When a segment reaches the next, they become one.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import pairwise, takewhile
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from indexer.store import spans
from indexer.store.database import Connection, fetch
from indexer.store.spans import Span
from indexer.store.sql import statements
from indexer.threads import in_background
from verifier.books.derive import VERSION
from verifier.errors import ServiceError
from verifier.evm.logs import MAX_BLOCK, Header

SQL = statements(__file__)
HISTORY_WAITS = "The history has had its share of requests_per_day, and waits. `countroom sync` loads it at full speed."


class ConflictError(ServiceError):
    """Another process wrote to this segment first. Read it again."""


class Segment(msgspec.Struct):
    """A row of `segments`, whose migration explains the columns, and what follows from its neighbours."""

    chain: int
    first_block: int
    skipped_from: int | None
    is_lead: bool
    is_closed: bool
    version: int
    indexed_block: int
    indexed_hash: bytes | None
    indexed_time: int | None
    final_block: int
    final_hash: bytes | None
    final_time: int | None
    rules_hash: str
    engine: int
    derive_from: int | None
    is_backfilling: bool
    logs_read: dict[str, list[Span]]
    audited: dict[str, Span]
    chains_rules_hash: str
    last_block: int = MAX_BLOCK
    """This is the last block that the segment is to read."""
    next_block: int = MAX_BLOCK + 1
    """This is the first block of the next segment."""
    has_lead: bool = False
    """This is true if the segment is a part of the history, and a lead follows the head."""

    @property
    def blocks(self) -> Span:
        return self.first_block, self.last_block

    @property
    def cursor(self) -> Header:
        """Returns the last indexed block. Its hash is empty until a block has been read."""
        return Header(self.indexed_block, self.indexed_hash or b"", self.indexed_time or 0)

    @property
    def goes_on_after_gap(self) -> bool:
        """Says whether its ledgers and tallies are carried over from the segment before."""
        return self.skipped_from is not None and not self.is_lead

    @property
    def outdated_from(self) -> int | None:
        """Returns the first block whose rows are to be derived again, or None if all are current."""
        is_outdated = self.rules_hash != self.chains_rules_hash or self.engine != VERSION
        return self.first_block if is_outdated else self.derive_from

    def unread(self, starts: Mapping[bytes, int]) -> dict[bytes, list[Span]]:
        """Returns each contract's blocks behind the cursor whose logs are not stored, as when it was just added."""
        wanted = {address: (max(start, self.first_block), self.indexed_block) for address, start in starts.items()}
        return {
            address: lacking
            for address, span in wanted.items()
            if span[0] <= span[1] and (lacking := spans.without([span], self.logs_read.get(address.hex(), ())))
        }

    def having_read(self, starts: Mapping[bytes, int], blocks: Span) -> dict[str, list[Span]]:
        """Returns what `logs_read` becomes once these contracts' logs in these blocks are stored."""
        read = {address.hex(): spans.within([blocks], (start, MAX_BLOCK)) for address, start in starts.items()}
        return _joined(self.logs_read, read)

    def audited_to(self, pool: bytes, start_block: int) -> int | None:
        first, last = self.audited.get(pool.hex(), (None, None))
        return last if first == start_block else None

    def audited_at_most(self, block_number: int) -> dict[str, Span]:
        return {pool: (first, min(last, block_number)) for pool, (first, last) in self.audited.items()}


def _joined(one: Mapping[str, list[Span]], other: Mapping[str, list[Span]]) -> dict[str, list[Span]]:
    joined = {address: spans.merged([*one.get(address, ()), *other.get(address, ())]) for address in {*one, *other}}
    return {address: each for address, each in joined.items() if each}


def of_chain(connection: Connection, name: str) -> list[Segment]:
    """Returns the chain's segments in order. There are none if the database lacks the chain."""
    found = [msgspec.convert(row, Segment) for row in fetch(connection, SQL["of_chain"], [name])]
    for segment, following in pairwise(found):
        skipped_from, segment.next_block = following.skipped_from, following.first_block
        segment.last_block = (following.first_block if skipped_from is None else skipped_from) - 1
        segment.has_lead = found[-1].is_lead and not segment.is_lead
    return found


def history_of(segments: Sequence[Segment]) -> list[Segment]:
    """Returns the segments that reports cover. The cursor of the last of them is the chain's."""
    closed = list(takewhile(lambda segment: segment.is_closed, segments))
    return list(segments[: len(closed) + 1])


def lead_of(segments: Sequence[Segment]) -> Segment | None:
    """Returns the first lead segment that has blocks left to read. A gap can split a lead into several."""
    return next((each for each in segments if each.is_lead and each.indexed_block < each.last_block), None)


def gaps_of(segments: Sequence[Segment]) -> list[Span]:
    return [(each.skipped_from, each.first_block - 1) for each in segments if each.skipped_from is not None]


def holding(segments: Sequence[Segment], block_number: int) -> Segment:
    return next(each for each in segments if block_number < each.next_block)


@contextmanager
def turn(connection: Connection, name: str, *, stops_lead: bool = False) -> Iterator[list[Segment]]:
    """Yields the segments within one transaction, during which no other process writes to the chain's history."""
    with connection.transaction():
        connection.execute(SQL["take_turn"], [name, stops_lead])
        if not (segments := of_chain(connection, name)):
            raise ConflictError(f"Another process has renamed the chain {name}.")
        yield segments


def add(connection: Connection, chain: int, first_block: int, skipped_from: int | None, *, is_lead: bool) -> None:
    """Adds an empty segment. Unless it is a lead, deriving opens its books once the one before is closed."""
    scope = {"chain": chain, "first": first_block, "skipped_from": skipped_from, "is_lead": is_lead}
    connection.execute(SQL["add"], scope | {"engine": VERSION, "derive_from": None if is_lead else first_block})


def remove(connection: Connection, segment: Segment) -> None:
    connection.execute(SQL["remove"], [segment.chain, segment.first_block])


def join(connection: Connection, earlier: Segment, later: Segment) -> None:
    """Joins two segments that touch. The later's blocks are left to be derived again, now that their past is known."""
    changes: dict[str, Any] = {"is_closed": later.is_closed, "is_backfilling": later.is_backfilling}
    if later.indexed_block > earlier.indexed_block:
        changes |= cursor_at(later.cursor)
        changes["derive_from"] = later.first_block if earlier.derive_from is None else earlier.derive_from
    if earlier.final_block == earlier.indexed_block < later.final_block:
        changes |= finality_at(Header(later.final_block, later.final_hash or b"", later.final_time or 0))
    remove(connection, later)
    # Findings bear the version that derived them, so the next must be higher than either's.
    version = max(earlier.version, later.version) + 1
    SegmentStore(connection, earlier).update(
        version=version, logs_read=_joined(earlier.logs_read, later.logs_read), **changes
    )


def close(connection: Connection, earlier: Segment, later: Segment, gap_end: Header | None) -> None:
    """Closes the segment before a gap. The history goes on after the gap, with the books that this one leaves."""
    SegmentStore(connection, earlier).update(is_closed=True)
    changes = {"final_block": later.final_block, "is_backfilling": later.is_backfilling}  # It has advanced just now.
    if later.indexed_block < later.first_block:
        gap_end = gap_end or Header(later.indexed_block, b"", earlier.indexed_time or 0)
        changes |= cursor_at(gap_end) | finality_at(Header(gap_end.number, b"", gap_end.time))
    SegmentStore(connection, later).update(is_lead=False, derive_from=later.first_block, **changes)


def cursor_at(block: Header) -> dict[str, Any]:
    return {"indexed_block": block.number, "indexed_hash": block.hash or None, "indexed_time": block.time or None}


def finality_at(block: Header) -> dict[str, Any]:
    return {"final_block": block.number, "final_hash": block.hash or None, "final_time": block.time or None}


def note_waiting(connection: Connection, segment: Segment, max_lag_seconds: float) -> None:
    """While the history waits, the chain counts as advancing for as long as its lead is current."""
    scope = {"chain": segment.chain, "first": segment.first_block, "words": HISTORY_WAITS, "seconds": max_lag_seconds}
    connection.execute(SQL["note_waiting"], scope)


class SegmentStore:
    """Moves one segment on, by compare-and-set.

    One write may run in the background while the next batch is derived. Any other use of the connection waits for it.
    """

    def __init__(self, connection: Connection, segment: Segment) -> None:
        self.segment = segment
        self._connection = connection
        self._writing: Future[None] | None = None

    @property
    def connection(self) -> Connection:
        self.wait()
        return self._connection

    def wait(self) -> None:
        """Waits for the background write, and raises its failure if it had one."""
        if writing := self._writing:
            try:
                writing.result()
            finally:
                self._writing = writing if not writing.done() else None

    def wait_quietly(self) -> None:
        """Waits for the background write, whatever becomes of it."""
        with suppress(Exception):
            self.wait()

    def in_background(self, write: Callable[[Connection], None]) -> None:
        self._writing = in_background(write, self.connection)

    def commit(self, write: Callable[[Connection, int], None], then: Callable[[], None], **changes: Any) -> None:
        """In the background, sets these columns and calls `write` with the new version, in one transaction."""
        swap = self._swap(changes)

        def run(connection: Connection) -> None:
            with swap as version:
                write(connection, version)
            then()

        self.in_background(run)

    @contextmanager
    def transaction(self, **changes: Any) -> Iterator[int]:
        """Sets these columns in a transaction of the caller's own thread, and yields the new version."""
        with self._swap(changes) as version:
            try:
                yield version
                self.wait()
            finally:
                self.wait_quietly()

    def update(self, **changes: Any) -> None:
        """Sets these columns. With no changes it only moves the version, so that another process takes notice."""
        with self.transaction(**changes):
            pass

    def _swap(self, changes: dict[str, Any]) -> AbstractContextManager[int]:
        connection, old_version = self.connection, self.segment.version
        self.segment = replace(self.segment, **{"version": old_version + 1} | changes)
        return _stored(connection, self.segment, old_version, list(changes))


@contextmanager
def _stored(connection: Connection, segment: Segment, old_version: int, changed: list[str]) -> Iterator[int]:
    """Opens a transaction that stores the segment. Raises ConflictError if its row has left the old version."""
    columns = asdict(segment) | {"logs_read": json.dumps(segment.logs_read), "audited": json.dumps(segment.audited)}
    with connection.transaction():
        if not connection.execute(SQL["swap"], columns | {"old_version": old_version, "changed": changed}).rowcount:
            raise ConflictError("Another process keeps writing to the same chain.")
        yield segment.version
