"""Puts questions to a node, which may keep state, traces and transactions only for recent blocks, or not at all."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import Any

from msgspec import Struct

from indexer.node.client import CANNOT_ANSWER, Node
from indexer.node.failover import NodeError
from indexer.node.ranges import LogReader
from indexer.node.refusals import Cause, RefusalError
from indexer.node.replies import FLAT_TRACE, REQUESTS, Request
from indexer.node.survey import is_undeployed
from indexer.node.wire import WireBlock, WireReceipt
from verifier.errors import ServiceError
from verifier.evm.addresses import to_hex
from verifier.evm.evidence import ALWAYS, Ask, Kind, Question

_ALONE = 2
"""This many of the newest are asked for one by one, to learn whether the node has any."""
_FIRST_RUN, _LONGEST_RUN = 20, 2_000
_UNSUPPORTED_SECONDS = 600
_NEW_BLOCKS, _LATE_RECEIPT_PAUSES = 64, (0.25, 0.5, 1, 2, 4)
"""A receipt that is missing this near the head is asked for again after each of these pauses, in seconds."""
_MOST_RANGES = 200
"""The search for a change between a bet and the head gives up if it would take more requests than this."""
_DELEGATES = bytes.fromhex("ef0100")
"""The code of a wallet that delegates, by EIP-7702, begins with these bytes."""
_DOUBTFUL = (Cause.UNKNOWN_BLOCK, Cause.OTHER, Cause.TOO_MANY_BLOCKS, Cause.TOO_MANY_LOGS)
_FOR_TRACES = (Cause.TIMEOUT, Cause.OVERLOADED, Cause.DROPPED)


class Answer(Struct, gc=False):
    """What the node said, and the blocks for which that holds. It is stored in this form."""

    kind: Kind
    subject: bytes
    first_block: int
    last_block: int
    data: bytes | None
    """This is None where the node was asked, and could not say."""

    @staticmethod
    def to(question: Question, data: bytes | None) -> "Answer":
        return Answer(question.kind, question.subject, question.block_number, question.block_number, data)

    @property
    def blocks(self) -> range:
        return range(self.first_block, self.last_block + 1)


def once(node: Node) -> Ask:
    """Returns an `Ask` that neither insists on an answer nor stores it, for readings that can be taken again later."""

    def ask(question: Question) -> bytes | None:
        request = REQUESTS.get(question.kind)
        if question.kind is Kind.CALL:
            return node.call(question.subject[:20], question.subject[20:], question.block_number)
        if not request:
            return None
        params = request.params(question.subject, hex(question.block_number))
        return request.answer(question, node.lookup(request.method, params, request.result_type))

    return ask


class Questioner:
    """Gets the answers that bets depend on. A failure that may pass is waited out or raised, and is never an answer."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self._oldest_state = 0
        """The node keeps no state from before this block. Asking for each bet there would slow a backfill a lot."""
        self._supported: set[str] = set()
        self._retry_at: dict[str, float] = {}

    def answers(self, questions: Sequence[Question]) -> dict[Question, Answer]:
        """Answers the questions, except those about state that the node is known to have dropped."""
        answers: dict[Question, Answer] = {}
        for kind, group in groupby(sorted(questions, key=attrgetter("kind", "block_number")), attrgetter("kind")):
            asked = list(group)
            if kind is Kind.TODAY:
                answers |= {question: self._today(question) for question in asked}
                continue
            if kind in (Kind.CALL, Kind.CODE):
                replies = dict(self._of_state(asked))
            elif kind is Kind.SPENDING:
                replies = {question: self._spending(question) for question in asked}
            elif kind in (Kind.RECEIPT, Kind.TRANSFERS):
                replies = self._of_receipts(asked)
            else:
                replies = self._of_recent_blocks(asked, REQUESTS[kind])
            if kind is Kind.TRACE and (untraced := [each for each in asked if replies[each] is None]):
                replies |= self._of_recent_blocks(untraced, FLAT_TRACE)
            answers |= {question: Answer.to(question, data) for question, data in replies.items()}
        return answers

    def in_batches(self, questions: Sequence[Question]) -> dict[Question, bytes]:
        """Returns the answers that one try gives.

        Empty ones are left out, since a node says that of state that it lacks.
        """
        answers: dict[Question, bytes] = {}
        for kind, group in groupby(sorted(questions, key=attrgetter("kind")), attrgetter("kind")):
            request, asked = REQUESTS.get(kind), list(group)
            if request:
                tags = [
                    "latest" if each.block_number < self._oldest_state else hex(each.block_number) for each in asked
                ]
                calls = list(map(request.params, (each.subject for each in asked), tags))
                results = zip(asked, self.node.try_many(request.method, calls, request.result_type), strict=True)
                answers |= {each: data for each, result in results if (data := request.answer(each, result))}
        return answers

    # State.

    def _of_state(self, questions: list[Question]) -> Iterator[tuple[Question, bytes | None]]:
        """Reads getters or code. The oldest question goes first and alone, to learn how far back the node has state."""
        if self._may_have_state(questions[0]):
            yield questions[0], self._read_state(questions[0])
        rest = list(filter(self._may_have_state, questions[1:]))
        batched = self.in_batches(rest) if len(rest) > 1 else {}
        for question in rest:
            if question in batched:
                yield question, batched[question]
            elif self._may_have_state(question):
                yield question, self._read_state(question)

    def _may_have_state(self, question: Question) -> bool:
        return question.block_number >= self._oldest_state or question.since == ALWAYS

    def _read_state(self, question: Question) -> bytes | None:
        node, address, data, block = self.node, question.subject[:20], question.subject[20:], question.block_number
        if question.kind is Kind.CODE:
            code = node.code(address, block, insist=True)
            if code is None:
                return None
            if code:
                return code[:1]
            return b"" if is_undeployed(node, address, block) else None
        reply = None
        if block >= self._oldest_state and (reply := node.call(address, data, block, insist=True)) is None:
            if node.code(address, block) is None:
                self._oldest_state = node.oldest_state(address, block)
            else:  # The refusal may have come from one pruned replica among many.
                reply = node.call(address, data, block, insist=True)
        return node.call(address, data, None) if not reply and question.since == ALWAYS else reply

    def _today(self, question: Question) -> Answer:
        """Reads a getter at the head, as an answer that holds from the question's block to there.

        If an event may have changed the value on the way, the answer has no data, and holds up to that event.
        """
        node, address, head = self.node, question.subject[:20], self.node.head()
        answer = Answer(Kind.TODAY, question.subject, question.block_number, head.number, None)
        reply, reader = node.call(address, question.subject[20:], head.number), LogReader(node, [question.changed_by])
        first_block = question.block_number if reply and question.changed_by else head.number + 1
        try:
            for end, logs in reader.ranges({address: 0}, first_block, head.number, head):
                if logs or (head.number - end) // (reader.span_cap or head.number) > _MOST_RANGES:
                    answer.last_block = logs[-1].block_number if logs else head.number
                    return answer
        except NodeError as error:
            if error.may_pass:
                raise
            return answer
        answer.data = reply or None
        return answer

    def _spending(self, question: Question) -> bytes | None:
        node, address, block_number = self.node, question.subject, question.block_number
        code = node.code(address, block_number)
        delegates = bool(code and code.startswith(_DELEGATES))
        if code is None:
            return None
        if code and not delegates:
            return b""
        if not (block := node.lookup("eth_getBlockByNumber", [hex(block_number), True], WireBlock)):
            return None
        value = fees = 0
        for transaction in [each for each in block.transactions if each.sender.lower() == to_hex(address)]:
            if not (receipt := node.lookup("eth_getTransactionReceipt", [transaction.hash], WireReceipt)):
                return None
            value += int(transaction.value, 16)
            fees += receipt.fees
        return value.to_bytes(32) + fees.to_bytes(32) + (b"\1" if delegates else b"")

    # Blocks and transactions.

    def _of_receipts(self, questions: list[Question]) -> dict[Question, bytes | None]:
        """Answers questions from receipts.

        A new transaction's receipt may be null for some seconds, and an old one's may be found only through its block.
        """
        request = REQUESTS[questions[0].kind]
        answers = self._of_recent_blocks(questions, request)
        for pause in _LATE_RECEIPT_PAUSES:
            newest = self.node.highest_block - _NEW_BLOCKS
            if late := [each for each in questions if answers[each] is None and each.block_number > newest]:
                time.sleep(pause)
                answers |= self._of_recent_blocks(late, request)
        missing = [each for each in reversed(questions) if answers[each] is None]
        for block, asked in groupby(missing, attrgetter("block_number")):
            if not (receipts := self._one("eth_getBlockReceipts", [hex(block)], list[WireReceipt])):
                break
            by_hash = {receipt.logs[0].transaction_hash.lower(): receipt for receipt in receipts if receipt.logs}
            answers |= {each: request.answer(each, by_hash.get(to_hex(each.subject))) for each in asked}
        return answers

    def _of_recent_blocks(self, questions: list[Question], request: Request) -> dict[Question, bytes | None]:
        """Goes back from the newest in growing runs, until the node does not answer the oldest of a run."""
        answers = dict[Question, bytes | None].fromkeys(questions)
        end, size = len(questions), _ALONE
        while end > 0 and time.monotonic() >= self._retry_at.get(request.method, 0):
            run = questions[max(end - size, 0) : end]
            calls = [request.params(each.subject, hex(each.block_number)) for each in run]
            results = self._several(request, calls) if size > _ALONE else [None] * len(calls)
            # What failed after the oldest answer was not for want of history.
            oldest = next((place for place, result in enumerate(results) if result is not None), len(calls) - 1)
            for place in range(max(oldest - 1, 0), len(calls)):
                results[place] = results[place] or self._one(request.method, calls[place], request.result_type)
            answers |= {each: request.answer(each, result) for each, result in zip(run, results, strict=True)}
            if not any(results[:_ALONE]):
                break
            end, size = end - len(run), min(max(size * 10, _FIRST_RUN), _LONGEST_RUN)
        return answers

    def _several(self, request: Request, calls: list[list[Any]]) -> list[Any]:
        with suppress(ServiceError):  # One trace that the node cannot finish fails its whole batch.
            return list(self.node.try_many(request.method, calls, request.result_type))
        return [self._one(request.method, call, request.result_type) for call in calls]

    def _one(self, method: str, params: list[Any], result_type: type[Any]) -> Any:
        """Makes one call, and returns None if it is refused.

        Providers refuse traces in any words, and some traces never finish. Neither may stop a sync.
        """
        if time.monotonic() < self._retry_at.get(method, 0):
            return None
        is_trace = "trace" in method
        is_untried = is_trace and method not in self._supported
        doubt = list[Cause](_DOUBTFUL)
        if is_trace:
            doubt += _FOR_TRACES
        if is_untried:
            doubt.append(Cause.RATE_LIMIT)
        try:
            result = self.node.ask(
                lambda each: each.call(method, params, result_type), pass_on=CANNOT_ANSWER, doubt=doubt
            )
        except RefusalError as refusal:
            lacks_block = refusal.cause in (Cause.NO_HISTORY, Cause.UNKNOWN_BLOCK, Cause.NO_BLOCK)
            if method not in self._supported and not lacks_block and (is_untried or refusal.cause in CANNOT_ANSWER):
                self._retry_at[method] = time.monotonic() + _UNSUPPORTED_SECONDS
            return None
        self._supported.add(method)
        return result
