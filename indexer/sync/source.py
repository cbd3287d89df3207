"""Answers deriving's questions: from memory, else from the database, else from the node, whose answer is stored."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from msgspec import Struct

from indexer import presets
from indexer.node import searches
from indexer.node.client import Node
from indexer.node.questions import Answer, Questioner
from indexer.node.searches import Searcher
from indexer.settings import ChainSettings
from indexer.store import answers
from indexer.store.segments import SegmentStore
from indexer.sync.archive import ChainArchive, Write
from indexer.sync.at_hand import AtHand
from indexer.sync.stretches import Stretches
from verifier.books.source import Source
from verifier.evm.evidence import Ask, Found, Ids, Kind, Question, Search, Seen
from verifier.evm.logs import MAX_BLOCK, Log

_ASKED_BEFORE_FETCHING_AHEAD = 6
_RATE_SEARCH_SECONDS, _BET_SEARCH_SECONDS = 60, 10
"""A finding may be waiting for the search for a bet, so that is given less time."""


class Doubt(Struct):
    """What the node is asked for again. The stored answer stands unless the node gives another."""

    searched: range = range(0)
    """Searches of these blocks are made again, since a node may have left a log out."""
    disputed: Collection[int] = ()
    """All other evidence is asked for again in these blocks."""
    refuted: list[Answer] = []
    """A rate has proved to change within these stretches, so each of their blocks is read."""


class ChainSource(Source):
    """Without a store it remembers nothing. Without a node it notes the first block for which it needed one.

    With a `doubt` it takes rates from stretches, and its caller must then call `refute` after each batch.
    """

    is_gapless = True
    looks_back = True
    """This is False for a caller that has searched the earlier blocks itself."""

    def __init__(
        self, settings: ChainSettings, store: SegmentStore | None, node: Node | None, doubt: Doubt | None = None
    ) -> None:
        self.node = node
        self.unanswered_from: int | None = None
        self._chain_id, self.store, self._doubt = settings.chain_id, store, doubt or Doubt()
        self._at_hand = AtHand()
        self._stretches = Stretches(self.get, self.take_in) if doubt else None
        self._new: dict[tuple[Kind, bytes], list[Answer]] = {}
        self._written: dict[tuple[Kind, bytes], list[Answer]] = {}
        self._written_from = MAX_BLOCK
        """`_written` holds the last batch's answers, which may still be on their way to the database.

        They are all that is stored from this block on.
        """
        self._searched_again_to: dict[bytes, int] = {}
        self._asked_alone = 0
        self._from_deployment: dict[tuple[bytes, int], bool] = {}
        self.archive: ChainArchive = ChainArchive(settings.native_symbol, store, self._online, self._worked_out)

    @property
    def has_node(self) -> bool:
        return self.node is not None

    @cached_property
    def _questioner(self) -> Questioner:
        assert self.node
        return Questioner(self.node)

    @cached_property
    def searcher(self) -> Searcher:
        assert self.node
        return Searcher(self.node)

    def _online(self, block_number: int) -> Node | None:
        if not self.node and self.unanswered_from is None:
            self.unanswered_from = max(block_number, 0)
        return self.node

    def _store_of(self, block_number: int) -> SegmentStore | None:
        """Returns the store, unless no step has reached this block.

        A read would wait for the last step's write in vain.
        """
        return self.store if self.store and block_number <= self.store.segment.indexed_block else None

    def take_in(self, new: Iterable[Answer]) -> None:
        for answer in new:
            self._new.setdefault((answer.kind, answer.subject), []).append(answer)

    def take_writes(self) -> list[Write]:
        """Ends a batch, and returns the writes that store its new answers."""
        writes, new = self.archive.take_writes(), [answer for each in self._new.values() for answer in each]
        if new and self.store:
            segment = self.store.segment
            writes.append(partial(answers.write, chain=segment.chain, answers=new, stored_to=segment.indexed_block))
        self._written = self._new
        self._written_from = self.store.segment.indexed_block + 1 if self.store else MAX_BLOCK
        self._new, self._asked_alone, self.is_asked_often = {}, 0, False
        self._at_hand.end_batch()
        return writes

    # Questions.

    def ask(self, question: Question) -> bytes | None:
        if (reply := self._at_hand.reply(question)) is not None or self._at_hand.has(question):
            return reply
        self._asked_alone += 1
        self.is_asked_often = self._asked_alone >= _ASKED_BEFORE_FETCHING_AHEAD
        self._fetch([question])
        return self._at_hand.reply(question)

    def get(self, questions: Sequence[Question], *, may_fetch: bool = True) -> list[bytes | None]:
        wanted = [question for question in dict.fromkeys(questions) if not self._at_hand.has(question)]
        self._fetch(wanted, may_fetch=may_fetch)
        return list(map(self._at_hand.reply, questions))

    def fetch_ahead(self, step: Callable[[Ask], object]) -> int:
        self._asked_alone, self.is_asked_often = 0, False
        return self._at_hand.fetch_ahead(step, self._fetch)[1]

    def _load(self, questions: Sequence[Question]) -> None:
        asked = [each for each in questions if each.since is not None or self._store_of(each.block_number)]
        if asked and (store := self.store):
            for question, answer in answers.to_questions(store.connection, store.segment.chain, asked).items():
                self._at_hand.note(question, answer)
        if rates := [each for each in questions if self._may_assume(each) and not self._at_hand.reply(each)]:
            blocks, by_subject = [each.block_number for each in rates], defaultdict[bytes, list[Answer]](list)
            for stretch in self._stretches_within(min(blocks), max(blocks)):
                by_subject[stretch.subject].append(stretch)
            for question in rates:
                if covering := [each for each in by_subject[question.subject] if question.block_number in each.blocks]:
                    self._at_hand.note(question, covering[-1])

    def _stretches_within(self, first: int, last: int) -> list[Answer]:
        """Returns every getter's stretches that touch these blocks. They may overlap."""
        store, new = self._store_of(first), [own for (kind, _), own in self._new.items() if kind is Kind.STRETCH]
        stored = answers.of_kind(store.connection, store.segment.chain, Kind.STRETCH, first, last) if store else []
        return stored + [each for own in new for each in own if each.last_block >= first and each.first_block <= last]

    def _may_assume(self, question: Question) -> bool:
        subject, block_number, doubt = question.subject, question.block_number, self._doubt
        if question.quiet_from is None or block_number < 0 or block_number in doubt.disputed:
            return False
        return not any(each.subject == subject and block_number in each.blocks for each in doubt.refuted)

    def refute(self, disputed_blocks: Collection[int]) -> int | None:
        """Reads the rates of these blocks where a stretch stood in for them, so that nobody is accused by a guess.

        If one differs, it returns the block from which to derive again, with a new source that has the same `doubt`.
        """
        blocks = sorted({block - offset for block in disputed_blocks for offset in (0, 1)})
        asked = [
            (each, Question(Kind.CALL, each.subject, block))
            for each in (self._stretches_within(blocks[0], blocks[-1]) if blocks else ())
            if each not in self._doubt.refuted
            for block in blocks[bisect_left(blocks, each.first_block) : bisect_right(blocks, each.last_block)]
        ]
        replies = self.get([question for _, question in asked])
        wrong = [each for (each, _), reply in zip(asked, replies, strict=True) if reply not in (None, each.data)]
        self._doubt.refuted += wrong
        return min((each.first_block for each in wrong), default=None)

    def _fetch(self, questions: Sequence[Question], *, may_fetch: bool = True) -> None:
        """Brings the answers to hand. A stored answer that is in doubt is asked for again even without `may_fetch`."""
        self._load(questions)
        at_hand, disputed = self._at_hand, self._doubt.disputed
        missing = {question for question in questions if not at_hand.has(question)}
        if not may_fetch:
            questions, missing = [question for question in questions if question not in missing], set()
        if self._stretches and self.node and (rates := set(filter(self._may_assume, missing))):
            for question, data in self._stretches.answers([*rates]).items():
                at_hand.note(question, Answer.to(question, data))
            questions, missing = [question for question in questions if question not in rates], missing - rates
        asked = [q for q in questions if (q in missing and q.block_number >= 0) or q.block_number in disputed]
        fetched = self._questioner.answers(asked) if asked and self._online(min(q.block_number for q in asked)) else {}
        for question in questions:
            answer = fetched.get(question)
            if question in missing or (answer and _says_something(answer)):
                at_hand.note(question, answer)
                self.take_in([answer] if answer else [])

    def _worked_out(self, question: Question, work_out: Callable[[Node], bytes | None]) -> bytes | None:
        """Answers a kind of question that takes more than one request, by calling `work_out` if nothing is stored."""
        if not self._at_hand.has(question):
            self._load([question])
        if not self._at_hand.has(question) and (node := self._online(question.block_number)):
            answer = Answer.to(question, work_out(node))
            self._at_hand.note(question, answer)
            self.take_in([answer])
        return self._at_hand.reply(question)

    def may_have(self, newest: Question, first_block: int) -> bool:
        kind, last_block = newest.kind, newest.block_number
        store = self._store_of(first_block)
        if store and answers.has_any(store.connection, store.segment.chain, kind, first_block, last_block):
            return True
        if any(last_block in refusal.blocks for refusal in self._answers(kind, b"", last_block, last_block)):
            return False
        if self.node and self.get([newest]) == [None]:
            self.take_in([Answer(kind, b"", first_block - 1, last_block, None)])  # State is read a block before.
            return False
        return True

    def starts_at_deployment(self, address: bytes, start_block: int) -> bool:
        if (address, start_block) not in self._from_deployment:
            if start_block == 0 or presets.is_first_block(self._chain_id, address, start_block):
                code: bytes | None = b""
            else:
                code = self.ask(Question(Kind.CODE, address, start_block - 1))
            if code is None and not self.node:
                return False  # A node may yet be given, and know better.
            self._from_deployment[address, start_block] = code == b""
        return self._from_deployment[address, start_block]

    # Runs of blocks.

    def _answers(self, kind: Kind, subject: bytes, first: int, last: int) -> list[Answer]:
        """Returns the answers that touch these blocks. Those of this batch come last, since they are the newer."""
        store, new = self._store_of(first), self._new.get((kind, subject), [])
        if kind is Kind.SEARCH and first >= self._written_from:
            store, new = None, self._written.get((kind, subject), []) + new
        stored = answers.of_blocks(store.connection, store.segment.chain, kind, subject, first, last) if store else []
        return stored + [each for each in new if each.last_block >= first and each.first_block <= last]

    def logs(
        self, search: Search, blocks: Mapping[bytes, Sequence[int]], ids: Ids | None = None, *, may_fetch: bool = True
    ) -> Found:
        known = {
            address: self._answers(Kind.SEARCH, searches.subject_of(search, address), numbers[0], numbers[-1])
            for address, numbers in blocks.items()
        }
        found = Found()
        unasked: dict[bytes, list[Sequence[int]]] = {}
        for address, stored in known.items():
            found.logs += [log for answer in stored for log in searches.logs_in(answer)]
            found.searched[address] = [answer.blocks for answer in stored if answer.data is not None]
            left = _without(blocks[address], [answer.blocks for answer in stored])
            if runs := sorted(left + self._doubted(search, address, blocks[address]), key=lambda run: run[0]):
                unasked[address] = runs
        if unasked and may_fetch and self._online(first := min(runs[0][0] for runs in unasked.values())):
            last = max(run[-1] for runs in unasked.values() for run in runs)
            blocks_asked = sum(len(run) for runs in unasked.values() for run in runs)
            self._search(found, search, list(unasked), range(first, last + 1), ids() if ids else (), blocks_asked)
        elif self.node:  # Blocks that are in doubt count as not searched, so that the caller has them searched again.
            for address, runs in unasked.items():
                holes = [range(run[0], run[-1] + 1) for run in runs]
                sure = [run for each in found.searched[address] for run in _without(each, holes)]
                found.searched[address] = [range(run[0], run[-1] + 1) for run in sure]
        if sum(map(len, found.searched.values())) > len(blocks):
            found.logs = _merged(found.logs)
        missed = [run for address, numbers in blocks.items() for run in _without(numbers, found.searched[address])]
        found.missed = [range(run[0], run[-1] + 1) for run in missed]
        return found

    def _doubted(self, search: Search, address: bytes, blocks: Sequence[int]) -> list[Sequence[int]]:
        if not (doubted := self._doubt.searched):
            return []
        first = max(doubted.start, self._searched_again_to.get(searches.subject_of(search, address), -1) + 1)
        run = blocks[bisect_left(blocks, first) : bisect_left(blocks, doubted.stop)]
        return [run] if run else []

    def _search(
        self, found: Found, search: Search, addresses: list[bytes], blocks: range, ids: Sequence[bytes], most_calls: int
    ) -> None:
        """Searches the node.

        A second search removes no log, so the new answer also holds those that earlier ones found.
        """
        logs = self.searcher.fetch(search, addresses, blocks, ids, most_calls)
        for address in addresses:
            subject = searches.subject_of(search, address)
            self._searched_again_to[subject] = max(blocks[-1], self._searched_again_to.get(subject, -1))
            earlier = self._answers(Kind.SEARCH, subject, blocks[0], blocks[-1]) if logs is not None else []
            kept = [log for answer in earlier for log in searches.logs_in(answer) if log.block_number in blocks]
            self.take_in([searches.answer_of(search, address, blocks, _merged(kept + (logs or [])) if kept else logs)])
            if logs is not None:
                found.searched[address].append(blocks)
        found.logs += logs or ()

    def earlier_logs(self, addresses: Sequence[bytes], first: int, last: int, most: int) -> list[Log] | None:
        blocks, subject = range(first, last + 1), searches.digest(addresses, first, last)
        search = partial(searches.whole_logs, addresses=addresses, topics=(), blocks=blocks, most=most)
        return (
            self._whole_logs(subject, last, partial(search, seconds=_BET_SEARCH_SECONDS)) if self.looks_back else None
        )

    def rate_events(
        self, address: bytes, topics: Collection[bytes], blocks: range, seconds: float = _RATE_SEARCH_SECONDS
    ) -> list[Log] | None:
        """Returns a contract's logs with these topics in unfollowed blocks, or None unless all can be had."""
        subject = address + searches.digest(sorted(topics), blocks.start)
        search = partial(searches.whole_logs, addresses=[address], topics=[sorted(topics)], blocks=blocks)
        return self._whole_logs(subject, blocks[-1], partial(search, seconds=seconds)) if blocks else []

    def rate_events_before(self, starts: Mapping[bytes, int], topics: Mapping[bytes, set[bytes]]) -> list[Log]:
        """Returns the events that set rates before each contract's `start_block`, where they can be had."""
        late = [each for each in topics if starts.get(each) and not self.starts_at_deployment(each, starts[each])]
        return [log for each in late for log in self.rate_events(each, topics[each], range(starts[each])) or ()]

    def _whole_logs(self, subject: bytes, last: int, search: Callable[[Node], list[Log] | None]) -> list[Log] | None:
        def work_out(node: Node) -> bytes | None:
            logs = search(node)
            return None if logs is None else searches.packed(logs)

        data = self._worked_out(Question(Kind.EARLIER_LOGS, subject, last), work_out)
        return None if data is None else searches.unpacked(data, Log)

    def accruals(self, address: bytes, first_block: int, last_block: int) -> tuple[list[Any], Container[int]]:
        stored = self._answers(Kind.ACCRUALS, address, first_block, last_block)
        rows = [
            row
            for answer in stored
            for row in (searches.unpacked(answer.data, Any) if answer.data else ())
            if answer.first_block <= row[0] <= answer.last_block and row[0] not in self._doubt.disputed
        ]
        return rows, _Blocks([answer.blocks for answer in stored if answer.data is None])

    def keep_accruals(self, address: bytes, rows: Sequence[Sequence[Any]], unread_blocks: Sequence[int]) -> None:
        for blocks, data in ([row[0] for row in rows], searches.packed(rows)), (unread_blocks, None):
            if blocks and self.node:
                self.take_in([Answer(Kind.ACCRUALS, address, min(blocks), max(blocks), data)])


class _Blocks(Struct):
    runs: list[range]

    def __contains__(self, block_number: object) -> bool:
        return any(block_number in run for run in self.runs)


def _says_something(answer: Answer) -> bool:
    return bool(answer.data) or (answer.data is not None and answer.kind not in (Kind.CALL, Kind.CODE))


def _without(blocks: Sequence[int], holes: Iterable[range]) -> list[Sequence[int]]:
    """Returns the runs of these sorted blocks that lie in none of the holes."""
    runs, start = [], 0
    for hole in sorted(holes, key=lambda each: each.start):
        runs.append(blocks[start : bisect_left(blocks, hole.start)])
        start = max(start, bisect_right(blocks, hole.stop - 1))
    return [run for run in [*runs, blocks[start:]] if run]


def _merged(logs: Iterable[Seen]) -> list[Seen]:
    """Sorts the logs. Of two at one position, the later stands."""
    return [log for _, log in sorted({(log.block_number, log.log_index): log for log in logs}.items())]
