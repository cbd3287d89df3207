"""The answers that need no I/O, and the one way of fetching ahead."""

from collections.abc import Callable
from typing import TypeVar

from indexer.node.questions import Answer
from verifier.evm.evidence import ALWAYS, Ask, Kind, Question

T = TypeVar("T")
_MOST_RUNS = 4
"""A step is run at most this many times, since an answer can lead to a further question."""
_MOST_LASTING = 100_000


class AtHand:
    def __init__(self) -> None:
        self._of_batch: dict[Question, bytes | None] = {}
        self._lasting: dict[tuple[Kind, bytes], Answer] = {}
        """This holds the last answer to each question with a `since`, which may serve other blocks than its own."""

    def end_batch(self) -> None:
        self._of_batch = {}
        if len(self._lasting) > _MOST_LASTING:
            self._lasting.clear()

    def has(self, question: Question) -> bool:
        return question in self._of_batch or self._lasting_answer(question) is not None

    def reply(self, question: Question) -> bytes | None:
        lasting = self._lasting_answer(question)
        return lasting.data if lasting else self._of_batch.get(question)

    def _lasting_answer(self, question: Question) -> Answer | None:
        if question.since is None or not (answer := self._lasting.get((question.kind, question.subject))):
            return None
        holds = question.since <= answer.last_block and answer.first_block <= question.block_number
        return answer if holds or question.since == ALWAYS else None

    def note(self, question: Question, answer: Answer | None) -> None:
        """Remembers an answer.

        A getter's empty reply says only that the contract was not there yet, so it is not kept for later blocks.
        """
        is_real = answer and (answer.data or question.kind is not Kind.CALL)
        self._of_batch[question] = answer.data if answer and is_real else None
        if answer and is_real and question.since is not None:
            self._lasting[question.kind, question.subject] = answer

    def fetch_ahead(self, step: Callable[[Ask], T], fetch: Callable[[list[Question]], object]) -> tuple[T, int]:
        """Runs a pure step, has all that it lacked fetched, and runs it afresh. `fetch` notes an answer to each.

        Returns what the last run gave, and how many answers were lacking.
        """
        count = 0
        for _ in range(_MOST_RUNS):
            lacks = _Lacks(self)
            result = step(lacks.ask)
            if not lacks.questions:
                break
            count += len(lacks.questions)
            fetch(list(lacks.questions.values()))
        return result, count


class _Lacks:
    """Gives the answers that are at hand, and notes the other questions."""

    def __init__(self, at_hand: AtHand) -> None:
        self.questions: dict[object, Question] = {}
        self._at_hand = at_hand
        self._lacks_rate = False

    def ask(self, question: Question) -> bytes | None:
        # What a rule asks after a rate that it could not have may be only its way of doing without.
        is_fallback = question.kind is Kind.TODAY or (question.since == ALWAYS and self._lacks_rate)
        if not is_fallback and not self._at_hand.has(question):
            self._lacks_rate |= question.since not in (None, ALWAYS)
            key = question if question.since is None else (question.subject, question.since)
            self.questions.setdefault(key, question)
        return self._at_hand.reply(question)
