"""What rules ask of the chain: from memory, else the database, else the node, whose answer is then stored."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress

from indexer.node.client import Node
from indexer.node.failover import NodeError
from indexer.node.questions import Questioner
from indexer.node.ranges import LogReader
from indexer.store.chain import ChainStore
from indexer.store.sql import statements
from verifier.books.source import Source
from verifier.evm.logs import MAX_BLOCK
from verifier.rules.context import ALWAYS, CODE, Question

SQL = statements(__file__)
_ASKED_BEFORE_GATHERING = 6
_DRY_RUNS = 4
"""An answer can lead to a further question."""
_MOST_LASTING = 100_000
_MOST_RANGES = 200


class Answers:
    def __init__(self, store: ChainStore | None, online: Callable[[int], Node | None]) -> None:
        self._store, self._online = store, online
        self._questioner = Questioner()
        self._of_batch: dict[Question, bytes | None] = {}
        self._lasting: dict[tuple[bytes, bytes], tuple[int, bytes]] = {}
        """The last answer, with its block, to each question whose answer holds for many blocks."""
        self._new: list[tuple[bytes, bytes, int, bytes | None]] = []
        self._asked_alone = 0
        self.remembered: Mapping[bytes, tuple[int, set[bytes]]] = {}
        """By address: its first block, and the events by which its rule learns that a rate has changed."""
        self._next_changes: dict[tuple[bytes, bytes], int] = {}
        """For each question that later state could not answer, the block up to which that stays so."""

    @property
    def are_many(self) -> bool:
        return self._asked_alone >= _ASKED_BEFORE_GATHERING

    def take_new(self) -> list[tuple[bytes, bytes, int, bytes | None]]:
        """Ends a batch, and returns its rows for `calls`."""
        new, self._new, self._of_batch, self._asked_alone = self._new, [], {}, 0
        if len(self._lasting) > _MOST_LASTING:
            self._lasting.clear()
        return new

    def recall(self, question: Question) -> tuple[bool, bytes | None]:
        """Whether it is settled with no I/O, and the answer."""
        if question.since is not None and (last := self._lasting.get((question.address, question.data))):
            block_number, reply = last
            if question.since == ALWAYS or question.since <= block_number <= question.block_number:
                return True, reply
        return question in self._of_batch, self._of_batch.get(question)

    def ask(self, question: Question) -> bytes | None:
        if not self.recall(question)[0]:
            self._asked_alone += 1
            if self._load([question]) and (node := self._online(question.block_number)):
                self._fetch(node, question)
        return self.recall(question)[1]

    def gather(self, dry_run: Callable[[Source], object], real: Source, node: Node | None) -> int:
        count = 0
        for _ in range(_DRY_RUNS):
            dry_source = _DryRun(self, real)
            dry_run(dry_source)
            count += len(dry_source.wanted)
            wanted = self._load(dry_source.wanted.values())
            if wanted and node:
                # The oldest goes first and alone, to learn how far back the node has state.
                self._fetch(node, min(wanted, key=lambda each: (not each.address, each.block_number)))
                for question, reply in self._questioner.many(
                    node, [q for q in wanted if q not in self._of_batch]
                ).items():
                    self._keep(question, reply)
                for question in wanted:
                    self._fetch(node, question)
            if not dry_source.wanted:
                break
        self._asked_alone = 0
        return count

    def _fetch(self, node: Node, question: Question) -> None:
        if not self.recall(question)[0]:
            is_hopeless = self._questioner.is_hopeless(question)
            reply = None if is_hopeless else self._questioner.one(node, question)
            if not reply and (later := self._from_the_head(node, question)):
                self._keep(question, later)
            elif is_hopeless:
                self._of_batch[question] = None
            else:
                self._keep(question, reply)

    def _from_the_head(self, node: Node, question: Question) -> bytes | None:
        """A rate that no event has set since the start is still the same at the head, unless one has by then."""
        key, (start, topics) = (question.address, question.data), self.remembered.get(question.address, (0, set()))
        if question.since in (None, ALWAYS) or not topics or (question.since or 0) >= start:
            return None
        if question.block_number < self._next_changes.get(key, -1):
            return None
        head, reader = node.head(), LogReader(node, [sorted(topics)])
        self._next_changes[key] = head.number
        with suppress(NodeError):
            reply = node.call(*key, head.number)
            for end, logs in reader.ranges({key[0]: 0}, question.block_number + 1, head.number, head) if reply else ():
                if logs or (head.number - end) // (reader.span_cap or head.number) > _MOST_RANGES:
                    self._next_changes[key] = logs[0].block_number if logs else head.number
                    return None
            return reply
        return None

    def _keep(self, question: Question, reply: bytes | None) -> None:
        self._new.append((question.address, question.data, question.block_number, reply))
        self._note(question, question.block_number, reply)

    def _note(self, question: Question, block_number: int, reply: bytes | None) -> None:
        """An empty reply to a getter says only that the contract was not there yet, which holds for no later block."""
        self._of_batch[question] = reply if reply or question.data == CODE else None
        if reply and question.since is not None:
            self._lasting[question.address, question.data] = block_number, reply

    def _load(self, questions: Collection[Question]) -> list[Question]:
        """Takes in the stored answers, and returns the questions that have none."""
        asked = list(questions)
        if self._store and asked:
            scope = {
                "chain": self._store.state.id,
                "addresses": [each.address for each in asked],
                "data": [each.data for each in asked],
                "blocks": [each.block_number for each in asked],
                "firsts": [each.block_number if each.since is None else each.since for each in asked],
                "lasts": [MAX_BLOCK if each.since == ALWAYS else each.block_number for each in asked],
            }
            for number, block_number, reply in self._store.connection.execute(SQL["stored"], scope).fetchall():
                self._note(asked[number - 1], block_number, reply)
        return [question for question in asked if question not in self._of_batch]


class _DryRun(Source):
    """Gives the answers that are at hand, and notes the other questions."""

    is_gapless = is_dry_run = True

    def __init__(self, answers: Answers, real: Source) -> None:
        super().__init__()
        self.wanted: dict[object, Question] = {}
        self._answers, self._real = answers, real
        self._lacks_rate = False

    def starts_at_deployment(self, address: bytes, start_block: int) -> bool:
        return self._real.starts_at_deployment(address, start_block)

    def ask(self, question: Question) -> bytes | None:
        is_settled, reply = self._answers.recall(question)
        # What a rule asks after a rate that it could not have may be only its way of doing without.
        if not is_settled and not (question.since == ALWAYS and self._lacks_rate):
            self._lacks_rate |= question.since not in (None, ALWAYS)
            self.wanted.setdefault(
                question if question.since is None else (question.address, question.data, question.since), question
            )
        return reply
