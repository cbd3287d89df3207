"""Counts calls as providers bill them: each in a batch, each that fails, and each pushed event."""

import threading
from collections import Counter
from collections.abc import Mapping


class Meter:
    def __init__(self) -> None:
        self.total = 0
        self._untaken: Counter[str] = Counter()
        self._lock = threading.Lock()

    def add(self, calls: Mapping[str, int]) -> None:
        with self._lock:
            self._untaken.update(calls)
            self.total += sum(calls.values())

    def take(self) -> Counter[str]:
        """Returns the calls by method since this was last called."""
        with self._lock:
            taken, self._untaken = self._untaken, Counter()
        return taken
