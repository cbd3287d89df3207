"""What every periodic check is."""

from collections.abc import Callable
from typing import ClassVar

from msgspec import Struct

from indexer.node.steps import StepReader
from indexer.sync.review import Reviewer, Suspicion
from verifier.evm.logs import Header

Job = Callable[[], Suspicion | None]
"""It may run in another thread, so it has its own copy of all that it needs, and uses nothing else but the node."""


class Round(Struct, kw_only=True):
    """What the checks are told when they are started."""

    final_header: Callable[[], Header] | None = None
    is_still: bool = True
    """Whether the head has not moved of late."""
    is_beside_writer: bool = False


class Check:
    duty: ClassVar[str]

    def __init__(self, reader: StepReader) -> None:
        self._reader, self._node = reader, reader.node

    def prepare(self, reviewer: Reviewer, round_: Round) -> Job | None:
        """Takes from the books what its job needs. Returns None if nothing can have changed since it last ran."""
        raise NotImplementedError

    def start_afresh(self) -> None:
        """Has the next round run it in full."""
