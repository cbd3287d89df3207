"""Counts what each contract pays unchecked, so that somebody is paged when we are blind to it."""

from verifier.books.book import Book
from verifier.books.memory import BLINDNESS, Memory
from verifier.books.rows import BetRow, Blindness


def blindness_of(memory: Memory, address: bytes) -> Blindness:
    return memory.get(BLINDNESS + address, Blindness, Blindness())


class BlindnessCount:
    """Counts one game's unchecked payments in a row, and sums how its bets differ from today's rates."""

    def __init__(self, address: bytes, book: Book) -> None:
        self.payments: list[BetRow | None] = []
        """The batch's rows that paid or may have, in order. None stands for a log that could not be read."""
        self._address, self._book = address, book
        self._count = blindness_of(book.memory, address)

    def add_difference(self, currency: bytes, difference: int) -> None:
        bets, over, under = self._count.differences.get(currency.hex(), (0, 0, 0))
        self._count.differences[currency.hex()] = bets + 1, over + max(difference, 0), under + max(-difference, 0)

    def finish_batch(self) -> None:
        """Updates the count of unchecked payments in a row. Call it once the batch's cash has been checked."""
        count, memory, run = self._count, self._book.memory, 0
        for row in reversed(self.payments):
            if row and row.amounts_ok is None and row.checks[1].faults:
                continue  # It already has a finding, so it neither lengthens the run nor ends it.
            if row and row.status in ("verified", "mismatched"):
                count.run = 0
                break
            run += 1
        count.run += run
        self.payments.clear()
        if count != blindness_of(memory, self._address):
            memory.put(BLINDNESS + self._address, count)
            self._book.batch.blindness[self._address] = blindness_of(memory, self._address)
