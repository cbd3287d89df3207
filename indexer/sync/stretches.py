"""Answers many questions about a rate with few calls: its value holds between two readings that agree.

A rate that changes and changes back between them is seen only if a bet disagrees. So a stretch is short, never spans
an event that may have announced a change, and is used only for a getter that has proved steady.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from msgspec import Struct

from indexer.node.questions import Answer
from verifier.evm.evidence import Kind, Question

LONGEST = 256
"""One stretch may span this many questions. A bet asks two: about its block, and about the block before."""
_QUESTIONS_PER_CHANGE = 16
"""A getter that changes more often is a running figure, such as a jackpot, and is read at every block."""
_MOST_GETTERS = 10_000

Read = Callable[[list[Question]], Sequence[bytes | None]]
Run = list[int]
"""A run is blocks in order, of which only the first and the last are read if they agree."""


class _Getter(Struct):
    """What is known of one call to one contract."""

    asked: int = 0
    changes: int = 0
    values: dict[int, bytes | None] = {}
    """This holds, by block, the two latest readings and, while questions are being answered, their answers."""
    quiet_from: dict[int, int] = {}
    """This holds each of those blocks' `quiet_from`, as its question gave it."""

    @property
    def reach(self) -> int:
        """Returns how many questions a stretch may span. That grows with the evidence that the getter is steady."""
        between_changes = self.asked // (self.changes + 1)
        return min(between_changes // 2, LONGEST) if between_changes >= _QUESTIONS_PER_CHANGE else 1

    def runs(self) -> Iterator[Run]:
        blocks, reach = sorted(self.quiet_from), self.reach
        run = blocks[:1]
        for earlier, block in pairwise(blocks):
            is_parted = self.quiet_from[block] > earlier
            if is_parted or earlier in self.values or len(run) > reach:
                yield run
                run = [] if is_parted else [earlier]
            run.append(block)
        yield run

    def learn(self, blocks: Sequence[int]) -> None:
        """Counts the answers for these blocks, and forgets all but the two latest."""
        known = [self.values[block] for block in sorted(self.values) if self.values[block]]
        self.asked += sum(bool(self.values[block]) for block in blocks)
        self.changes += sum(earlier != later for earlier, later in pairwise(known))
        latest = sorted(self.values)[-2:]
        if len({self.values[block] for block in latest}) > 1:
            del latest[0]  # Or that change would be counted again.
        self.values = {block: self.values[block] for block in latest}
        self.quiet_from = {block: self.quiet_from[block] for block in latest}


class Stretches:
    def __init__(self, read: Read, keep: Callable[[list[Answer]], None]) -> None:
        """`read` asks the node, and `keep` is given each stretch that stood in for readings."""
        self._read, self._keep = read, keep
        self._getters: dict[bytes, _Getter] = {}

    def answers(self, questions: Sequence[Question]) -> dict[Question, bytes | None]:
        if len(self._getters) > _MOST_GETTERS:
            self._getters = {subject: each for subject, each in self._getters.items() if each.reach > 1}
        waiting: dict[bytes, list[Question]] = {}
        for question in sorted(questions, key=lambda each: each.block_number):
            waiting.setdefault(question.subject, []).append(question)
        answers: dict[Question, bytes | None] = {}
        while waiting:
            # No more than it has had so far, so that a new getter is judged by its first few.
            turn = {}
            for subject, own in waiting.items():
                count = max(self._getters.setdefault(subject, _Getter()).asked, _QUESTIONS_PER_CHANGE)
                turn[subject], own[:count] = own[:count], []
            answers |= self._answer(turn)
            for subject, own in waiting.items():  # Where state is gone, it would never get further.
                if own and not answers[turn[subject][-1]]:
                    answers |= dict(zip(own, self._read(own), strict=True))
                    own.clear()
            waiting = {subject: own for subject, own in waiting.items() if own}
        return answers

    def _answer(self, by_subject: dict[bytes, list[Question]]) -> dict[Question, bytes | None]:
        getters = self._getters
        for subject, questions in by_subject.items():
            quiet_from = getters[subject].quiet_from
            for each in questions:
                quiet_from[each.block_number] = max(each.quiet_from or 0, quiet_from.get(each.block_number, 0))
        runs = [(subject, run) for subject in by_subject for run in getters[subject].runs()]
        while runs:
            ends = {(subject, end) for subject, run in runs for end in (run[0], run[-1])}
            unread = [Question(Kind.CALL, subject, end) for subject, end in ends if end not in getters[subject].values]
            for question, value in zip(unread, self._read(unread), strict=True):
                getters[question.subject].values[question.block_number] = value
            runs = [(subject, half) for subject, run in runs if len(run) > 2 for half in self._fill(subject, run)]
        answers = {q: getters[subject].values[q.block_number] for subject, own in by_subject.items() for q in own}
        for subject, questions in by_subject.items():
            getters[subject].learn([each.block_number for each in questions])
        return answers

    def _fill(self, subject: bytes, run: Run) -> list[Run]:
        """Gives the ends' value to the blocks between them. If they differ, it returns the run's halves."""
        values, middle = self._getters[subject].values, len(run) // 2
        if not (value := values[run[0]]) or value != values[run[-1]]:
            return [run[: middle + 1], run[middle:]]
        values |= dict.fromkeys(run, value)
        self._keep([Answer(Kind.STRETCH, subject, run[1], run[-2], value)])
        return []
