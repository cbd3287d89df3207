"""A size that a node refused to go beyond."""

_MAX_PATIENCE = 1_024


class Ceiling:
    """Holds a limit that a node has imposed, and tests it again ever more rarely.

    A passing fault can look like a limit, and a daemon runs for months.
    """

    def __init__(self, highest: int, patience: int) -> None:
        self.value = self._highest = highest
        self._patience = self._first_patience = patience
        self._refused = highest + 1
        self._successes = 0

    @property
    def is_lowered(self) -> bool:
        return self.value < self._highest

    def lower(self, value: int, refused: int) -> None:
        self.value, self._refused = min(self.value, value), min(self._refused, refused)
        self._successes = 0

    def note_success(self, size: int) -> None:
        if size >= self._refused:
            self.value, self._refused, self._patience = self._highest, self._highest + 1, self._first_patience
        elif size >= self.value and self.is_lowered:
            self._successes += 1
            if self._successes >= self._patience:
                self.value, self._successes = min(2 * self.value, self._highest), 0
                self._patience = min(2 * self._patience, _MAX_PATIENCE)
