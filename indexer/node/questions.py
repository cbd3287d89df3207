"""Puts a rule's questions to a node. Each answer is None where the node or the contract cannot give one."""

from binascii import a2b_hex
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from indexer.node.client import Node
from indexer.node.survey import is_undeployed
from indexer.node.wire import WireHeader, WireTransaction, address_bytes
from verifier.evm.addresses import to_hex
from verifier.rules.context import ALWAYS, BALANCE, BLOCK_HASH, BLOCK_TIME, CODE, TRANSACTION, Ask, Question

T = TypeVar("T")


def _request(question: Question, block: str | None = None) -> tuple[str, type[Any], list[Any]]:
    block = block or hex(question.block_number)
    if question.data in (BLOCK_HASH, BLOCK_TIME):
        return "eth_getBlockByNumber", WireHeader, [block, False]
    if not question.address:
        return "eth_getTransactionByHash", WireTransaction, [to_hex(question.data.removeprefix(TRANSACTION))]
    if question.data in (CODE, BALANCE):
        return "eth_getCode" if question.data == CODE else "eth_getBalance", str, [to_hex(question.address), block]
    return "eth_call", str, [{"to": to_hex(question.address), "data": to_hex(question.data)}, block]


def _answer(question: Question, result: object) -> bytes | None:
    with suppress(ValueError, OverflowError):
        match result:
            case WireTransaction(_, sender, to, value, data):
                parties = address_bytes(sender) + address_bytes(to)
                return parties + int(value, 16).to_bytes(32) + a2b_hex(data[2:])
            case WireHeader() if question.data == BLOCK_TIME:
                return result.parse().time.to_bytes(8)
            case str(text) if question.data == BALANCE:
                return int(text, 16).to_bytes(32) if int(text, 16) else None  # Zero is asked again, with care.
            case WireHeader(hash=text) | str(text):
                return a2b_hex(text[2:4] if question.data == CODE else text[2:])
    return None


def once(node: Node) -> Ask:
    """For a reading that can be taken again later, and so is not insisted on."""

    def ask(question: Question) -> bytes | None:
        address, block = question.address, question.block_number
        if question.data == BALANCE:
            balance = node.lookup("eth_getBalance", [to_hex(address), hex(block)], str)
            with suppress(ValueError, OverflowError):  # A node that lacks the state may say 0, and shows no code.
                return (
                    int(balance or "", 16).to_bytes(32) if int(balance or "", 16) or node.code(address, block) else None
                )
            return None
        return node.call(address, question.data, block) if address else None

    return ask


def together(node: Node, read: Callable[[Ask], T]) -> T:
    """Runs `read` until it asks nothing new, and fetches its questions in batches. Any answer may be missing."""
    answers: dict[Question, bytes | None] = {}
    while True:
        wanted: dict[Question, None] = {}
        result = read(lambda q: answers[q] if q in answers else wanted.setdefault(q))  # noqa: B023
        if not wanted:
            return result
        answers |= wanted | Questioner().many(node, list(wanted))


class Questioner:
    """For answers that bets depend on."""

    def __init__(self) -> None:
        self._oldest_state = 0
        """The node keeps no state from before this block. Asking for each bet there would slow a backfill a lot."""

    def is_hopeless(self, question: Question) -> bool:
        return bool(question.address) and question.block_number < self._oldest_state and question.since != ALWAYS

    def one(self, node: Node, question: Question) -> bytes | None:
        address, block = question.address, question.block_number
        if not address:
            method, result_type, params = _request(question)
            return _answer(question, node.lookup(method, params, result_type))
        reply = None
        if block >= self._oldest_state:
            if question.data == CODE:
                code = node.code(address, block, insist=True)
                return code[:1] if code else code if code is None or is_undeployed(node, address, block) else None
            if question.data == BALANCE:
                return once(node)(question)
            if (reply := node.call(address, question.data, block, insist=True)) is None:
                if node.code(address, block) is None:
                    self._oldest_state = node.oldest_state(address, block)
                else:  # The refusal may have come from one pruned replica among many.
                    reply = node.call(address, question.data, block, insist=True)
        return node.call(address, question.data, None) if not reply and question.since == ALWAYS else reply

    def many(self, node: Node, questions: Sequence[Question]) -> dict[Question, bytes]:
        """Those that batches answer. The rest are left to be asked alone."""
        by_method: defaultdict[tuple[str, type[Any]], dict[Question, list[Any]]] = defaultdict(dict)
        for question in questions:
            if not self.is_hopeless(question):
                is_pruned = bool(question.address) and question.block_number < self._oldest_state
                method, result_type, params = _request(question, "latest" if is_pruned else None)
                by_method[method, result_type][question] = params
        return {
            question: answer
            for (method, result_type), calls in by_method.items()
            for question, result in zip(calls, node.try_many(method, list(calls.values()), result_type), strict=True)
            if (answer := _answer(question, result))
        }
