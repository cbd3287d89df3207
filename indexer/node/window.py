"""How many requests one endpoint is sent at once."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

MOST_IN_FLIGHT = 128
_FIRST_IN_FLIGHT = 16


class Window:
    """Limits the requests in flight.

    The limit doubles with each round of replies until the node first pushes back, and then grows by one a round.
    """

    def __init__(self) -> None:
        self._size = float(_FIRST_IN_FLIGHT)
        self._in_flight = 0
        self._narrowed_at: float | None = None
        self._room = threading.Condition()

    @property
    def size(self) -> int:
        return int(self._size)

    @size.setter
    def size(self, size: int) -> None:
        self._size = float(size)

    @contextmanager
    def slot(self) -> Iterator[float]:
        """Yields the time at which the request may go."""
        with self._room:
            self._room.wait_for(lambda: self._in_flight < self.size)
            self._in_flight += 1
        try:
            yield time.monotonic()
        finally:
            with self._room:
                self._in_flight -= 1
                self._room.notify(2)

    def widen(self) -> None:
        """Raises the limit, but only while it is in use, or a quiet day would leave it wide open."""
        if 4 * self._in_flight >= self._size:
            self._size = min(self._size + (1 if self._narrowed_at is None else 1 / self._size), MOST_IN_FLIGHT)

    def narrow(self, sent_at: float) -> None:
        """Halves the limit. Requests that were in flight together are refused together, and count once."""
        with self._room:
            if self._narrowed_at is None or sent_at >= self._narrowed_at:
                self._size, self._narrowed_at = max(self._size / 2, 1), time.monotonic()
