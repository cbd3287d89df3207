"""Long lists, read a few rows at a time. A marker names a row's place, so rows that arrive later cause no repeats."""

import re
from collections.abc import Callable, Iterator, Sequence
from heapq import merge
from itertools import islice
from operator import gt, lt
from typing import Any

import sqlalchemy as sa

from countroom.reports.shapes import Json
from indexer.store.database import Connection, Row
from indexer.store.tables import fetch_select
from verifier.errors import InputError

Key = tuple[Any, ...]
Listing = Iterator[tuple[Key, Json]]
"""A listing yields each row's key and then the row. Read it within the snapshot that it was made in."""
Lister = Callable[[str | None], Listing]
"""A lister takes a marker, and lists the rows after it."""

_FIRST_READ, _LARGEST_READ = 32, 2_048
_NOT_A_MARKER = "`after` is not a page marker. Take it from the Link header of the page before."


def marker_of(key: Key) -> str:
    return "-".join(part.hex() if isinstance(part, bytes) else str(part) for part in key)


def key_of(marker: str | None, *kinds: type) -> Key | None:
    if not marker:
        return None
    pattern = "-".join("((?:[0-9a-f]{2}){1,32})" if kind is bytes else "([0-9]{1,18})" for kind in kinds)
    if not (parts := re.fullmatch(pattern, marker)):
        raise InputError(_NOT_A_MARKER)
    return tuple(bytes.fromhex(p) if kind is bytes else int(p) for kind, p in zip(kinds, parts.groups(), strict=True))


def in_order(
    connection: Connection, query: sa.Select[Any], order: Sequence[Any], after: Key | None, newest_first: bool
) -> Iterator[tuple[Key, Row]]:
    """Yields the query's rows with their keys, in ever larger reads. The columns in `order` must together be unique."""
    query, size = query.order_by(*(map(sa.desc, order) if newest_first else order)), _FIRST_READ
    while True:
        rest = query.where((lt if newest_first else gt)(sa.tuple_(*order), after)) if after else query
        rows = fetch_select(connection, rest.limit(size))
        for row in rows:
            after = tuple(row[column.name] for column in order)
            yield after, row
        if len(rows) < size:
            return
        size = min(4 * size, _LARGEST_READ)


def rows_of(listing: Listing, limit: int | None = None) -> Iterator[Json]:
    return (row for _, row in islice(listing, limit))


def first_page(listing: Listing, limit: int | None) -> tuple[list[Json], str | None]:
    """Returns the first rows, and the `after` of the next page if there is one."""
    entries = list(islice(listing, limit and limit + 1))
    marker = marker_of(entries[limit - 1][0]) if limit and len(entries) > limit else None
    return [row for _, row in entries[:limit]], marker


def latest(listers: Sequence[Lister], limit: int, after: str | None = None) -> tuple[list[Json], str | None]:
    """Merges several lists into one page, newest first. The next page's marker joins a marker for each list."""
    markers = after.split("_") if after else [""] * len(listers)
    if len(markers) != len(listers):
        raise InputError(_NOT_A_MARKER)

    def numbered(number: int) -> Iterator[tuple[int, Key, Json]]:
        return ((number, key, row) for key, row in listers[number](markers[number]))

    merged = merge(*map(numbered, range(len(listers))), key=lambda entry: _moment(entry[2]), reverse=True)
    entries = list(islice(merged, limit + 1))
    for number, key, _ in entries[:limit]:
        markers[number] = marker_of(key)
    return [row for _, _, row in entries[:limit]], "_".join(markers) if len(entries) > limit else None


def _moment(row: Json) -> tuple[str, int, int]:
    return row["time"] or "", row["block_number"], row["log_index"] or 0
