"""A game's logs that its rule could not read. Any of them may have placed a bet, or changed one."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import permutations
from typing import Any

from msgspec import Struct

from verifier.books.checks import Check, failed, unchecked
from verifier.books.memory import Memory
from verifier.books.pairing import OpenBets, Placement
from verifier.evm.logs import Log, Position

_MOST_KEPT = 1_000
_WORDS_KEPT = 12
_LONGEST_KEY, _KEY_FIELDS = 3, 8


class UnreadLog(Struct, array_like=True):
    position: Position
    event: tuple[bytes, bytes]
    words: bytes
    """Its first fields, as they were logged."""
    reason: str | None
    """Why it could not be read, or None if the rule refused it as an invalid bet."""
    closed: str | None = None
    """The key of the bet that it was taken to close, as text. It is then about no other."""
    has_excused: bool = False

    def holds(self, key: Hashable) -> bool:
        """Whether every part of the key is among the log's first fields."""
        words = {self.words[at : at + 32] for at in range(0, len(self.words), 32)}
        return all(_as_word(part) in words for part in (key if isinstance(key, tuple) else (key,)))

    @property
    def check(self) -> Check:
        """The amounts check of a bet that this log placed. It has no faults, since the log has its own finding."""
        return unchecked(self.reason) if self.reason else failed()


class UnreadLogs:
    """Keeps one game's latest unread logs.

    Each excuses at most one closing record that has no bet, and excuses a mismatch only in a bet that it could have
    changed.
    """

    def __init__(self, address: bytes, memory: Memory) -> None:
        self._memory, self._key = memory, b"unread:" + address
        self._logs = memory.get(self._key, list[UnreadLog], [])

    def add(self, log: Log, reason: str | None, closed: Hashable, fields: Mapping[str, Any]) -> None:
        """Keeps a log. `closed` is the key of the bet it was taken to close. `fields` is empty if it did not decode."""
        words = b"".join(filter(None, map(_as_word, fields.values()))) or log.topics[32:] + (log.data or b"")
        words = words[: 32 * _WORDS_KEPT]
        self._logs.append(UnreadLog(log.position, log.event, words, reason, None if closed is None else repr(closed)))
        del self._logs[:-_MOST_KEPT]

    def about(self, key: Hashable) -> UnreadLog | None:
        """Returns the first log that names this bet, and has excused nothing yet."""
        text = repr(key)
        return next((e for e in self._unused() if (e.closed == text if e.closed else e.holds(key))), None)

    def names(self, group: Hashable) -> bool:
        return any(each.holds(group) for each in self._logs)

    def about_any(self) -> UnreadLog | None:
        return next((each for each in self._unused() if not each.closed), None)

    def _unused(self) -> Iterator[UnreadLog]:
        return (each for each in self._logs if not each.has_excused)

    def bearing_on(self, placement: Placement, closing: Log, group_founder: Position | None) -> UnreadLog | None:
        """Returns a log that may have been a turn of this bet, or the placement of another bet of its group."""
        for each in self._logs:
            if each.closed or each.position >= closing.position:
                continue
            if each.event not in (placement.log.event, closing.event):
                if each.position > placement.log.position:
                    return each
            elif group_founder and (each.position > group_founder or each.holds(placement.bet.group)):
                return each
        return None

    def save(self) -> None:
        if self._logs:
            self._memory.put(self._key, self._logs)


def bet_named_by(log: Log, open_bets: OpenBets, fields_of: Callable[[Log], Mapping[str, Any]]) -> Placement | None:
    """The open bet whose key a log repeats: under the names that its placement gave it, or else in its first fields."""
    fields = [(name, value) for name, value in fields_of(log).items() if isinstance(value, int | bytes)][:_KEY_FIELDS]
    leading = None
    for size in range(1, _LONGEST_KEY + 1):
        for chosen in permutations(fields, size):
            values = tuple(value for _, value in chosen)
            queue = open_bets.by_key.get(values[0] if size == 1 else values)
            if queue and queue[0].log.event != log.event:
                placed = fields_of(queue[0].log)
                if all(placed.get(name) == value for name, value in chosen):
                    return queue[0]
                if set(chosen) == set(fields[:size]):
                    leading = leading or queue[0]
    return leading


def _as_word(value: object) -> bytes | None:
    if isinstance(value, int):
        return (value % (1 << 256)).to_bytes(32)
    return value.rjust(32, b"\0") if isinstance(value, bytes) and len(value) <= 32 else None
