"""Takes a log to a rule's handler, and what that returns to the books."""

import inspect
from collections.abc import Callable, Sequence
from types import GeneratorType
from typing import Any

from msgspec.structs import asdict

from verifier.books.bankroll import Bankroll
from verifier.books.book import Book
from verifier.books.cash.fee_accounts import enter_fees
from verifier.books.changes import KINDS
from verifier.books.failures import (
    Failure,
    MisfitError,
    failure_of,
    may_make,
    require_address,
    require_amount,
    salvage,
)
from verifier.books.game_book import GameBook
from verifier.books.vaults import Vaults
from verifier.books.verdict import Fault
from verifier.evm.decoding import Decoder, UndecodableError, decoder
from verifier.evm.logs import Log
from verifier.rules import Bet, Change, FeesAccrued, FeesPaid, Rule, Turn, known
from verifier.rules.cursor import Cursor
from verifier.rules.rule import Arrange, Handler, Listener

_SEVERAL = (list, tuple, GeneratorType)
_OF_ANY_RULE = (Change, FeesAccrued, FeesPaid)
_POOL_AMOUNTS = ("assets", "shares", "least_change", "paid_out", "balance", "mints", "burns", "rounding")


class Route:
    """One handler, for one topic of one contract."""

    def __init__(
        self,
        versions: Sequence[Listener],
        rule: Rule,
        books: GameBook | Vaults | Bankroll,
        book: Book,
        cursor: Cursor,
    ) -> None:
        self.remembers = versions[0].remembers
        self.is_a_pools = not isinstance(books, GameBook)
        self._name, self._handler = versions[0].event.name, versions[0].handler
        self._decode, *self._other_decoders = map(_decoder, versions)
        self._arrange = _arranger(versions[0])
        self.layout = versions[0].event.inputs if len(versions) == 1 else None
        self._books, self._book, self._cursor = books, book, cursor
        self._rule = rule
        self._enter_in_books = books.enter if isinstance(books, GameBook) else self._enter_in_pool

    def handle(self, log: Log) -> None:
        cursor, handler = self._cursor, self._handler
        try:
            values = self._decode(log.topics, log.data) if log.values is None else self._arrange(log.values)
        except UndecodableError as error:
            if (other := self._decode_otherwise(log, error)) is None:
                return
            values = other
        if self.remembers:
            self._remember(log, values)
            return
        cursor.saw_change = False
        try:
            records = handler(*values)
            if type(records) in _SEVERAL:
                records = list(records)
        except Exception as error:
            self._fail(log, error)
            return
        if records is None:
            return
        if type(records) is list or cursor.saw_change or type(records) in _OF_ANY_RULE:
            records = _listed(records)
            twins = self._twins(values, len(records)) if cursor.saw_change else [None] * len(records)
            for record, twin in zip(records, twins, strict=True):
                self._enter(record, log, None, twin)
        else:
            self._enter_in_books(records, log, handler)

    def _enter(self, record: Any, log: Log, failure: Failure | None = None, twin: Any = None) -> None:
        if type(record) not in _OF_ANY_RULE:
            self._enter_in_books(record, log, self._handler, failure, twin)
            return
        contract = self._books.contract
        try:
            if type(record) is Change:
                if record.kind not in KINDS:
                    raise MisfitError(self._handler, f"a Change's kind is one of {', '.join(KINDS)}")
                self._book.changes.enter(contract, log, record.kind, str(record.name), record.old, record.new)
            else:
                require_address(record.currency, "the currency", self._handler)
                for amount in record.fees.values() if type(record) is FeesAccrued else [record.amount]:
                    require_amount(amount, "a fee", self._handler)
                enter_fees(record, log, contract, self._rule, self._book, self._cursor)
        except Exception as error:
            if fault := failure_of(error, self._handler).fault:
                self._book.report(contract, log, fault)

    def _remember(self, log: Log, values: Sequence[Any]) -> None:
        """What the handler changed is listed, in its own words if it returns any."""
        book = self._book
        book.batch.rule_logs.append(log.position)
        enter_changes = None if book.is_recalling else book.changes.remembering(self._books.contract, self._rule)
        try:
            changes = _listed(self._handler(*values))
            if any(type(each) is not Change for each in changes):
                raise MisfitError(
                    self._handler, "a handler marked @remember returns only a Change. Write a second, with @on"
                )
        except Exception as error:
            self._fail(log, error)
            return
        if enter_changes and not changes:
            enter_changes(log)
        for change in changes if enter_changes else ():
            self._enter(change, log)

    def _decode_otherwise(self, log: Log, error: UndecodableError) -> Sequence[Any] | None:
        for decode in self._other_decoders:
            try:
                return decode(log.topics, log.data)
            except UndecodableError:
                continue
        self._report(
            log, Failure(None, Fault("undecodable", f"emitted a {self._name} that cannot be decoded: {error}"))
        )
        return None

    def _twins(self, values: Sequence[Any], count: int) -> list[Any]:
        """What the handler returns by the rates at the end of the block."""
        self._cursor.reads_block_end = True
        try:
            twins = _listed(self._handler(*values))
        except Exception:
            twins = []
        self._cursor.reads_block_end = False
        return twins if len(twins) == count else [None] * count

    def _fail(self, log: Log, error: Exception) -> None:
        failure = failure_of(error, self._handler)
        records = [] if self.is_a_pools or self.remembers else salvage(error)
        for number, record in enumerate(records):
            self._enter(record, log, Failure(failure.reason) if number else failure)
        if not records:
            self._report(log, failure)
        if self.remembers and isinstance(self._books, GameBook):
            self._books.doubt = failure.reason

    def _report(self, log: Log, failure: Failure) -> None:
        if isinstance(self._books, GameBook):
            may_place, may_turn = (not self.remembers and may_make(self._handler, kind) for kind in (Bet, Turn))
            self._books.fail(log, failure, may_place=may_place, may_turn=may_turn)
        elif failure.fault:
            self._book.report(self._books.contract, log, failure.fault)

    def _enter_in_pool(self, record: Any, log: Log, handler: Handler, _: object = None, __: object = None) -> None:
        books: Any = self._books
        try:
            if type(record) not in books.records:
                raise MisfitError(handler, f"this pool's handlers cannot return a {type(record).__name__}")
            for name in "balance", "borrower":  # The books can do without these.
                if not known(getattr(record, name, None)):
                    setattr(record, name, None)
            for name, value in asdict(record).items():
                if value is not None:
                    check: Callable[..., None] = require_amount if name in _POOL_AMOUNTS else require_address
                    check(value, name, handler)
        except Exception as error:
            self._fail(log, error)
        else:
            books.enter(record, log)


def _listed(records: Any) -> list[Any]:
    return [each for each in (records if type(records) in _SEVERAL else [records]) if each is not None]


def _decoder(listener: Listener) -> Decoder:
    """Gives the handler's arguments, in its own order."""
    event = listener.event
    if not listener.takes_names and not listener.arrange:
        return decoder(event.inputs)
    names = inspect.signature(listener.handler).parameters
    if listener.takes_names and all(name in event.fields for name in names):
        return decoder(event.inputs, [event.fields.index(name) for name in names])
    decode, arrange = decoder(event.inputs), _arranger(listener)
    return lambda topics, data: arrange(decode(topics, data))


def _arranger(listener: Listener) -> Arrange:
    """From all of the event's values to the handler's arguments."""
    if not listener.takes_names:
        return listener.arrange or tuple
    fields, parameters = listener.event.fields, inspect.signature(listener.handler).parameters
    sources = [(fields.index(name) if name in fields else None, each.default) for name, each in parameters.items()]
    return lambda values: [default if place is None else values[place] for place, default in sources]
