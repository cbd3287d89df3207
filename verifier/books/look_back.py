"""Which of a game's bets were open at the first block that was read, from the logs before it."""

from collections.abc import Callable, Hashable, Sequence

from verifier.books.contract import Contract
from verifier.books.pairing import OpenBets, Placement
from verifier.books.source import Source
from verifier.books.unread import UnreadLogs
from verifier.evm.logs import Log

_FIRST_REACH, _GROWTH = 128, 16
"""The first search covers this many blocks, and each later one this many times more.

Nearly every bet is found by the first, and a whole chain takes only a few more.
"""
_MOST_LOGS = 50_000

Pair = Callable[[Sequence[Log]], tuple[OpenBets, UnreadLogs]]
"""Pairs logs apart from the books, and with no node."""


class LookBack:
    """Searches the logs before a game's start block, only when asked and only as far back as the question needs."""

    def __init__(self, contract: Contract, source: Source, pair: Pair) -> None:
        self._contract, self._source, self._pair = contract, source, pair
        self._searched_from, self._reach = contract.settings.start_block, _FIRST_REACH
        self._logs: list[Log] | None = None
        self._open: dict[Hashable, list[Placement]] = {}
        self._groups: set[Hashable] = set()
        self._unread: UnreadLogs | None = None
        self._is_refused = False

    def open_with(self, key: Hashable, wanted: int) -> int:
        """Counts the bets with this key that were open at the start. The search ends once it has found `wanted`."""
        while self._count(key) < wanted and self._search_on():
            pass
        return self._count(key)

    def found_with(self, key: Hashable) -> list[Placement]:
        """Returns the open bets with this key that the searches so far have found."""
        return self._open.get(key, [])

    def _count(self, key: Hashable) -> int:
        return len(self.found_with(key)) or int(bool(self._unread and self._unread.about(key)))

    def has_group(self, group: Hashable, *, is_thorough: bool) -> bool:
        """Whether a bet of this group was open at the start.

        Unless `is_thorough`, the search ends as soon as it has found any of the game's logs.
        """
        while group not in self._groups and (is_thorough or not self._logs) and self._search_on():
            pass
        return group in self._groups

    @property
    def last_unread_block(self) -> int | None:
        """The newest block before the start that has not been searched, or None if all have been."""
        return self._searched_from - 1 if self._searched_from > 0 else None

    def _search_on(self) -> bool:
        """Searches the next range of earlier blocks. Returns False if none is left, or the source refuses."""
        addresses = [self._contract.address, *self._contract.heard_links]
        if self._logs is None:  # Before a gap, the bets that were left open are stored.
            self._take_in(self._source.archive.logs_left_open(addresses, self._searched_from))
            self._logs = self._logs or []
        if self._is_refused or not self._searched_from:
            return False
        first = max(self._searched_from - self._reach, 0)
        found = self._source.earlier_logs(addresses, first, self._searched_from - 1, _MOST_LOGS)
        if found is None:
            self._is_refused = True
            return False
        self._searched_from, self._reach = first, self._reach * _GROWTH
        self._take_in(found)
        return True

    def _take_in(self, found: Sequence[Log]) -> None:
        if found:
            by_position = {log.position: log for log in (*(self._logs or ()), *found)}
            self._logs = [log for _, log in sorted(by_position.items())]
            open_bets, self._unread = self._pair(self._logs)
            self._open = open_bets.by_key
            self._groups = {placement.bet.group for placement in open_bets}
