"""Runs a rule on a few events that are written by hand, with no node and no database. docs/testing.md shows how."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eth_abi.exceptions import EncodingError
from msgspec.structs import asdict

from countroom import own_packages  # noqa: F401  # Before anything imports indexer or verifier.
from countroom.config import validated
from countroom.files.rule_file import RuleFiles
from countroom.reports.shapes import verdict_fields
from verifier.books.contract import Contract
from verifier.books.derive import Deriver
from verifier.books.rows import BetRow
from verifier.books.source import Source
from verifier.errors import InputError, suggestion
from verifier.evm.abi import Abi, Function, Member
from verifier.evm.decoding import Parameter, type_of
from verifier.evm.evidence import Kind, Question
from verifier.evm.logs import Log
from verifier.rules import NATIVE, Amounts, Bet, Rule, Words, abi_encode, keccak256, unknown
from verifier.rules.context import RuleContext
from verifier.settings import ContractSettings

__all__ = ["ALICE", "BOB", "CONTRACT", "TOKEN", "Scenario"]

ALICE, BOB, TOKEN, CONTRACT = (bytes.fromhex(digits * 10) for digits in ("a11c", "b0b0", "70ce", "c0de"))
_CHAIN_ID, _FIRST_TIME, _BLOCK_SECONDS = 31337, 1_700_000_000, 12


@dataclass(frozen=True)
class ClosedBet:
    status: str
    checks: dict[str, str]
    reason: str | None
    """This says why the bet is `partial` or `unverifiable`."""
    paid: int
    due: int | None
    fees_due: dict[str, int]


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: str
    message: str


@dataclass(frozen=True)
class Result:
    bets: list[ClosedBet]
    """The bets are in the order in which they were closed."""
    open_bets: list[Bet]
    findings: list[Finding]


class Scenario:
    """A made-up history of one contract. Each event has a block of its own, unless it is inside `transaction`."""

    def __init__(self, rule: str | type[Rule], **settings: Any) -> None:
        """`rule` is a class, or a kind such as "rules.py:Dice". `settings` are further keys of `[[contracts]]`."""
        kind = rule if isinstance(rule, str) else f"{inspect.getfile(rule)}:{rule.__name__}"
        blueprint = RuleFiles(Path.cwd()).blueprint(kind)
        given = {"chain": "test", "kind": kind, "address": CONTRACT, "start_block": 0, "check_transfers": False}
        given["links"] = {link: keccak256(link)[:20] for link in blueprint.abis if link}
        if getattr(blueprint.rule, "bankroll", None):
            given["currencies"] = [NATIVE, TOKEN]
        self._contract = Contract.of(validated(ContractSettings, given | settings, ""), blueprint)
        self._chain = _Chain()
        self._logs: list[Log] = []
        self._is_in_transaction = False

    def emit(self, event: str, /, **fields: Any) -> None:
        """A field that is left out is zero, or empty."""
        address, abi, name = self._locate(event)
        versions = abi.events_named(name)
        chosen = next((each for each in versions if fields.keys() <= set(each.fields)), versions[0])
        topics, in_data = chosen.topic, []
        for declared, value in zip(chosen.inputs, _values(chosen, fields), strict=True):
            if not declared["indexed"]:
                in_data.append((declared, value))
            elif declared["type"] in ("string", "bytes"):
                topics += keccak256(_filled(declared, value))
            else:
                topics += _encoded([declared], [value])
        data = _encoded([each for each, _ in in_data], [value for _, value in in_data])
        if not self._is_in_transaction:
            self._chain.head += 1
        block, time = self._chain.head, _FIRST_TIME + _BLOCK_SECONDS * self._chain.head + self._chain.waited
        self._logs.append(Log(block, len(self._logs), _hash_of(block), time, block.to_bytes(32), address, topics, data))

    @contextmanager
    def transaction(
        self, function: str | None = None, /, *, sender: bytes = ALICE, value: int = 0, **arguments: Any
    ) -> Iterator[None]:
        """The events inside come from one call of the contract, which `self.call` and `self.tx` then give."""
        data = b""
        if function:
            called = _function(self._contract.blueprint.abis[""], function)
            data = called.topic[:4] + _encoded(called.inputs, _values(called, arguments))
        self._chain.head += 1
        self._chain.transactions[self._chain.head] = sender + self._contract.address + value.to_bytes(32) + data
        self._is_in_transaction = True
        try:
            yield
        finally:
            self._is_in_transaction = False

    def set(self, getter: str, value: Any, /) -> None:
        """From now on the getter returns this. Give a function of its arguments, where the value depends on those."""
        _, abi, name = self._locate(getter)
        found = abi.getter(name, None)
        if not callable(value):
            _reply(found, value)
        self._chain.getters.append((self._next_block, found, value))
        if not self._is_in_transaction:
            self._chain.head += 1

    def set_words(self, *words: int) -> None:
        """From now on these are the random words, whatever the rule's `randomness` is."""
        if not all(isinstance(word, int) for word in words):
            raise InputError("set_words takes integers, as in set_words(7, 12).")
        self._chain.words.append((self._next_block, words))

    @property
    def _next_block(self) -> int:
        """This is the block that the next event will be in."""
        return self._chain.head if self._is_in_transaction else self._chain.head + 1

    def wait(self, seconds: int) -> None:
        self._chain.waited += seconds

    def verify(self) -> Result:
        """Checks the draw and the amounts of every bet so far. Only a node can show the cash."""
        deriver = Deriver(_CHAIN_ID, [self._contract], self._chain)
        deriver.book.keeps_bets = True
        for book in deriver.games.values():
            if self._contract.blueprint.defines("draw"):
                vars(book.game)["randomness"] = lambda _: self._chain.words_at(deriver.context.log.block_number)
        batch = deriver.derive(self._logs)
        return Result(
            [_closed(bet.row, bet.verdict.due) for bet in batch.bets],
            [placement.bet for placement in deriver.open_bets()],
            [Finding(*(each.row()[name] for name in ("kind", "severity", "message"))) for each in batch.findings],
        )

    def _locate(self, name: str) -> tuple[bytes, Abi, str]:
        return self._contract.blueprint.bind(RuleContext(self._chain), self._contract.settings).locate(name)


class _Chain(Source):
    """Answers a rule from what the test has set."""

    is_gapless = True

    def __init__(self) -> None:
        super().__init__()
        self.head = self.waited = 0
        self.getters: list[tuple[int, Function, Any]] = []
        self.words: list[tuple[int, Words]] = []
        """Each entry here and in `getters` holds from its block on."""
        self.transactions: dict[int, bytes] = {}

    def starts_at_deployment(self, address: bytes, start_block: int) -> bool:
        return True

    def words_at(self, block_number: int) -> Words:
        given = [words for block, words in self.words if block <= block_number]
        return given[-1] if given else unknown("the test has not called set_words")

    def ask(self, question: Question) -> bytes | None:
        if question.kind == Kind.TRANSACTION:
            return self.transactions.get(question.block_number)
        if question.kind == Kind.HASH:
            return _hash_of(question.block_number)
        if question.kind != Kind.CALL:
            return None
        call_data = question.subject[20:]
        for block, getter, value in reversed(self.getters):
            if getter.topic[:4] == call_data[:4] and block <= question.block_number:
                return _reply(getter, value(*getter.arguments(call_data)) if callable(value) else value)
        return None


def _closed(row: BetRow, due: Amounts | None) -> ClosedBet:
    verdict = verdict_fields(asdict(row))
    paid, payout_due = (row.paid, due.payout if due else None) if row.refunded is None else (row.refunded, row.staked)
    return ClosedBet(row.status, verdict["checks"], verdict["reason"], paid, payout_due, due.fees if due else {})


def _hash_of(block_number: int) -> bytes:
    return keccak256(block_number.to_bytes(32))


def _function(abi: Abi, name: str) -> Function:
    for each in abi.functions:
        if name in (each.name, each.signature):
            return each
    raise InputError(f'the ABI has no function "{name}". {suggestion(name, [each.name for each in abi.functions])}')


def _values(member: Member, given: Mapping[str, Any]) -> list[Any]:
    for name in given.keys() - member.fields:
        raise InputError(f'{member.name} has no field "{name}". {suggestion(name, member.fields)}')
    return [given.get(name) for name in member.fields]


def _reply(getter: Function, result: Any) -> bytes:
    outputs = [{**each, "name": each["name"] or getter.name} for each in getter.outputs]
    return _encoded(outputs, [result] if len(outputs) == 1 else result)


def _encoded(declared: Sequence[Parameter], values: Sequence[Any]) -> bytes:
    for each, value in zip(declared, values, strict=True):
        try:
            abi_encode([type_of(each)], [_filled(each, value)])
        except (EncodingError, TypeError, ValueError, AttributeError):
            raise InputError(f"{each['name']} is {value!r}, which is no {type_of(each)}.") from None
    return abi_encode(list(map(type_of, declared)), [_filled(*each) for each in zip(declared, values, strict=True)])


def _filled(declared: Parameter, value: Any) -> Any:
    """Prepares a value for encoding, with zero in place of None.

    A struct may be a dictionary, and an address or bytes may be text that begins with 0x.
    """
    kind = declared["type"]
    if kind.endswith("]"):
        item, _, length = kind[:-1].rpartition("[")
        items = [None] * int(length or 0) if value is None else value
        return [_filled({**declared, "type": item}, each) for each in items]
    if kind == "tuple":
        parts = declared["components"]
        items = value if isinstance(value, list | tuple) else [(value or {}).get(each["name"]) for each in parts]
        return [_filled(*each) for each in zip(parts, items, strict=True)]
    if value is None:
        return NATIVE if kind == "address" else b"" if kind.startswith(("bytes", "string")) else 0
    is_hexadecimal = isinstance(value, str) and kind.startswith(("address", "bytes"))
    return bytes.fromhex(value.removeprefix("0x")) if is_hexadecimal else value
