"""Puts a rule's questions to a node. Each answer is None where the node or the contract cannot give one."""

from binascii import a2b_hex
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct, field

from indexer.node.client import Node
from verifier.evm.addresses import to_hex
from verifier.rules.cursor import ALWAYS, BALANCE, BLOCK_HASH, BLOCK_TIME, CODE, TRANSACTION, Ask, Question


class _WireTransaction(Struct):
    sender: str = field(name="from")
    to: str | None = None
    value: str = "0x0"
    input: str = "0x"


class _WireBlock(Struct):
    hash: str
    timestamp: str | int = 0


def _request(question: Question) -> tuple[str, type[Any], list[Any]]:
    block = hex(question.block_number)
    if question.data in (BLOCK_HASH, BLOCK_TIME):
        return "eth_getBlockByNumber", _WireBlock, [block, False]
    if not question.address:
        return "eth_getTransactionByHash", _WireTransaction, [to_hex(question.data.removeprefix(TRANSACTION))]
    if question.data == CODE:
        return "eth_getCode", str, [to_hex(question.address), block]
    return "eth_call", str, [{"to": to_hex(question.address), "data": to_hex(question.data)}, block]


def _answer(question: Question, result: object) -> bytes | None:
    with suppress(ValueError, OverflowError):
        match result:
            case _WireTransaction(sender, to, value, data):
                parties = a2b_hex(sender[2:]) + a2b_hex((to or "0x")[2:]).rjust(20, b"\0")
                return parties + int(value, 16).to_bytes(32) + a2b_hex(data[2:])
            case _WireBlock(_, seconds) if question.data == BLOCK_TIME:
                return int(str(seconds), 0).to_bytes(8)
            case _WireBlock(text) | str(text):
                return a2b_hex(text[2:4] if question.data == CODE else text[2:])
    return None


def once(node: Node) -> Ask:
    """For a reading that can be taken again later, and so is not insisted on."""

    def ask(question: Question) -> bytes | None:
        if question.data == CODE:
            return node.code(question.address, question.block_number)
        if question.data == BALANCE:
            balance = node.lookup("eth_getBalance", [to_hex(question.address), hex(question.block_number)], str)
            with suppress(ValueError, OverflowError):
                return int(balance or "", 16).to_bytes(32)
            return None
        return node.call(question.address, question.data, question.block_number) if question.address else None

    return ask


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
                return code and code[:1]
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
                method, result_type, params = _request(question)
                by_method[method, result_type][question] = params
        return {
            question: answer
            for (method, result_type), calls in by_method.items()
            for question, result in zip(calls, node.try_many(method, list(calls.values()), result_type), strict=True)
            if (answer := _answer(question, result))
        }
