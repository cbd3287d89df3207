"""Asks again, ever less often, for the names of the tokens that could not be read."""

import time

from indexer.node import getters
from indexer.node.steps import StepReader
from indexer.sync.checks.check import Check, Job, Round
from indexer.sync.review import Reviewer, Suspicion

_FIRST_SECONDS, _LAST_SECONDS = 5, 86_400


class TokenNames(Check):
    duty = "token names"

    def __init__(self, reader: StepReader) -> None:
        super().__init__(reader)
        self._due_at, self._seconds = float("-inf"), _FIRST_SECONDS

    def start_afresh(self) -> None:
        self._due_at = float("-inf")

    def prepare(self, reviewer: Reviewer, round_: Round) -> Job | None:
        if time.monotonic() < self._due_at:
            return None
        if not (unnamed := reviewer.writer.source.archive.unnamed_tokens()):
            self._seconds = _FIRST_SECONDS
            return None
        self._seconds = min(2 * self._seconds, _LAST_SECONDS)
        self._due_at = time.monotonic() + self._seconds

        def job() -> Suspicion:
            tokens = {address: token for address in unnamed if (token := getters.read_token(self._node, address))}
            return Suspicion(report=lambda writer: writer.source.archive.rename(tokens))

        return job
