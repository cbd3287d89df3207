"""What deriving needs to know beyond the logs in hand. Throughout, None means "cannot be known"."""

from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any

from verifier.books.archive import Archive
from verifier.evm.evidence import Ask, Found, Ids, Question, Search
from verifier.evm.logs import Log
from verifier.rules.context import History


class Source(History):
    """Answers questions about the chain. This base class has no chain behind it, as for a file, and knows nothing."""

    is_dry_run = False
    """Whether it only notes what the rules ask, so that nothing else need be worked out."""
    is_asked_often = False
    """Whether this batch has had to ask several things one by one, so that `fetch_ahead` would pay."""

    def __init__(self, archive: Archive | None = None) -> None:
        self.archive = archive or Archive()

    @property
    def has_node(self) -> bool:
        """Whether it can learn more than is stored."""
        return False

    def get(self, questions: Sequence[Question], *, may_fetch: bool = True) -> Sequence[bytes | None]:
        return [None] * len(questions)

    def logs(
        self, search: Search, blocks: Mapping[bytes, Sequence[int]], ids: Ids | None = None, *, may_fetch: bool = True
    ) -> Found:
        """Searches other contracts' logs.

        `blocks` gives each contract's blocks, in order. `ids` gives the values to which the search's next topic is
        narrowed.
        """
        return Found(missed=[range(numbers[0], numbers[-1] + 1) for numbers in blocks.values()])

    def earlier_logs(self, addresses: Sequence[bytes], first: int, last: int, most: int) -> list[Log] | None:
        """Returns these contracts' logs in blocks that are not followed, or None if over `most` or too costly."""
        return None

    def fetch_ahead(self, step: Callable[[Ask], object]) -> int:
        """Runs a pure step, fetches at once all that it lacked, and runs it afresh. Returns how much it lacked."""
        return 0

    def may_have(self, newest: Question, first_block: int) -> bool:
        """Returns False if no question of this kind has an answer, from `first_block` up to the block of `newest`."""
        return False

    def accruals(self, address: bytes, first_block: int, last_block: int) -> tuple[list[Any], Container[int]]:
        """The rows that `keep_accruals` was given, and the blocks that could not be read."""
        return [], ()

    def keep_accruals(self, address: bytes, rows: Sequence[Sequence[Any]], unread_blocks: Sequence[int]) -> None:
        """Stores rows that each begin with a block number, in place of any from their first block to their last."""


class DryRun(Source):
    """Stands in for the real source while a step runs ahead."""

    is_gapless = is_dry_run = True

    def __init__(self, ask: Ask, real: Source) -> None:
        super().__init__()
        self._ask, self._real = ask, real

    def ask(self, question: Question) -> bytes | None:
        return self._ask(question)

    def starts_at_deployment(self, address: bytes, start_block: int) -> bool:
        return self._real.starts_at_deployment(address, start_block)
