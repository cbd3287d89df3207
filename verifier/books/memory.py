"""Running state that the next log depends on, saved with each batch so that any batch can be the last."""

from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")

LEDGER, PLAYER, CONTRACT, RAISED, HAS_BETS = b"ledger:", b"player:", b"contract:", b"raised:", b"has bets:"
RESTING, BLINDNESS, DEBTS = b"resting", b"blindness:", b"debt:"
TRUST, EARLY_MOVES, STAKES = b"trust:", b"early moves:", b"stakes:"
"""Keys that begin so are kept across a gap. The others speak of what was open, held or set, which may have changed."""
_AFTER_GAP = b"after gap"


class Checkpoint(msgspec.Struct):
    entries: dict[bytes, bytes]
    is_whole: bool


class Memory:
    """Holds the running state as keys and encoded values.

    A checkpoint usually holds only what changed. Once the changes add up to twice the state, the next checkpoint holds
    all of it, so that loading stays quick.
    """

    def __init__(self, entries: dict[bytes, bytes] | None = None, changes_since_whole: int = 0) -> None:
        self.entries = entries or {}
        self._changed: dict[bytes, bytes] = {}
        self._changes_since_whole = changes_since_whole
        self._has_removals = False

    def get(self, key: bytes, value_type: type[T], default: T) -> T:
        encoded = self.entries.get(key)
        return default if encoded is None else msgspec.json.decode(encoded, type=value_type)

    def put(self, key: bytes, value: Any) -> None:
        encoded = msgspec.json.encode(value)
        if self.entries.get(key) != encoded:
            self.update({key: encoded})

    def update(self, entries: dict[bytes, bytes]) -> None:
        self.entries.update(entries)
        self._changed.update(entries)

    def remove(self, keys: Iterable[bytes]) -> list[bytes]:
        """Removes the keys and returns their values.

        Only a whole checkpoint can record a removal, so the next one is whole.
        """
        self._has_removals = True
        return [self.entries.pop(key) for key in keys]

    def checkpoint(self) -> Checkpoint:
        changed, self._changed = self._changed, {}
        self._changes_since_whole += max(len(changed), 1)
        if self._changes_since_whole <= 2 * len(self.entries) and not self._has_removals:
            return Checkpoint(changed, is_whole=False)
        self._changes_since_whole, self._has_removals = 0, False
        return Checkpoint(dict(self.entries), is_whole=True)

    def across_gap(self) -> Checkpoint:
        """Returns the checkpoint to go on from after blocks that were not read."""
        lasting = LEDGER, PLAYER, CONTRACT, RAISED, HAS_BETS, RESTING, BLINDNESS, DEBTS, TRUST, EARLY_MOVES, STAKES
        kept = {key: value for key, value in self.entries.items() if key.startswith(lasting)}
        return Checkpoint(kept | {_AFTER_GAP: b"true"}, is_whole=True)

    @property
    def is_after_gap(self) -> bool:
        return _AFTER_GAP in self.entries

    @property
    def has_changed(self) -> bool:
        return bool(self._changed) or self._has_removals
