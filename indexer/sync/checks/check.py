"""What every periodic check is."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from msgspec import Struct

from indexer.node.steps import StepReader
from indexer.sync.pace import STEPS_PER_FINALITY
from indexer.sync.review import Reviewer, Suspicion
from verifier.evm.logs import Header

Job = Callable[[], Suspicion | None]
"""A job may run in another thread, so it has its own copy of all that it needs, and uses nothing else but the node."""


class Round(Struct, kw_only=True):
    """What the checks are told when they are started."""

    final_header: Callable[[], Header] | None = None
    is_still: bool = True
    """This is true if the head has not moved of late."""
    is_beside_writer: bool = False
    suspect_blocks: Sequence[int] = ()
    """These are the blocks in which another check is about to report a loss."""


class Check:
    duty: ClassVar[str]

    def __init__(self, reader: StepReader) -> None:
        self._reader, self._node = reader, reader.node

    def prepare(self, reviewer: Reviewer, round_: Round) -> Job | None:
        """Takes from the books what its job needs. Returns None if nothing can have changed since it last ran."""
        raise NotImplementedError

    def start_afresh(self) -> None:
        """Makes the next round run this check in full."""


class Occasional(Check):
    """A check that runs in one round of ten."""

    _rounds_left = 0

    def start_afresh(self) -> None:
        self._rounds_left = 0

    def prepare(self, reviewer: Reviewer, round_: Round) -> Job | None:
        self._rounds_left -= 1
        if self._rounds_left > 0 or not (job := self.make_job(reviewer, round_)):
            return None
        self._rounds_left = STEPS_PER_FINALITY
        return job

    def make_job(self, reviewer: Reviewer, round_: Round) -> Job | None:
        raise NotImplementedError
