"""Routes a log to a rule's handler, decodes it, runs the handler, and catches the rule's errors."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, get_args

from verifier.books.book import Book
from verifier.books.changes import KINDS, Changes
from verifier.books.checks import PASSED, Check, unchecked
from verifier.books.checks.cash.check import CashCheck
from verifier.books.checks.cash.due import Due
from verifier.books.contract import Contract
from verifier.books.failures import MisfitError, failure_of
from verifier.books.faults import Fault, literal
from verifier.books.game_book import GameBook
from verifier.books.pairing import OpenBets
from verifier.books.pools.pools import Pools
from verifier.books.vetting import listed, vet
from verifier.evm.decoding import Decoder, UndecodableError, decoder
from verifier.evm.logs import Log
from verifier.rules import NATIVE, Account, Change, FeesAccrued, FeesPaid, Payment, Pool, Rule
from verifier.rules.code import RULE_FAILURES
from verifier.rules.payments import PAYMENT, REPAYMENT
from verifier.rules.records import Record
from verifier.rules.rule import Arrange, Listener

_BET_RECORDS = frozenset(get_args(Record))
_UNDECODABLE = "a log that may be about it could not be decoded"

_PAYMENT_UNKNOWN = unchecked("the amount of another payment that its log calls for is not known")


class Destination:
    """Where one rule's records go. A pool's rule has no `game`."""

    def __init__(
        self,
        contract: Contract,
        rule: Rule,
        game: GameBook | None,
        *,
        book: Book,
        changes: Changes,
        pools: Pools,
        cash: CashCheck | None,
    ) -> None:
        self.contract, self.rule, self.game = contract, rule, game
        self.book, self.changes, self.pools, self.cash = book, changes, pools, cash

    def enter(self, record: Any, log: Log, handler: Callable[..., Any]) -> None:
        """Enters any record that is not about a bet."""
        kind = type(record)
        if kind is Change and record.kind not in KINDS:
            self.report(log, failure_of(MisfitError(handler, f"a Change's kind is one of {', '.join(KINDS)}"), handler))
        elif kind is Change:
            self.rule._context.note_event()
            self.changes.enter(self.contract, log, record.kind, str(record.name), record.old, record.new)
        elif kind is FeesAccrued or kind is FeesPaid:
            if flaw := vet(record, handler):
                self.report(log, flaw)
            elif self.cash and self.book.is_posting:
                self.cash.enter_fees(record, log, self.contract, self.rule)
        elif kind is Payment:
            self._enter_payment(record, log, handler)
        elif not isinstance(self.rule, Pool) or not self.pools.takes(self.rule, kind):
            whose = "a game's handler" if self.game else "this pool's handlers"
            self.fail(log, failure_of(MisfitError(handler, f"{whose} cannot return a {kind.__name__}"), handler))
        elif flaw := vet(record, handler):
            self.fail(log, flaw)
        elif self.book.is_posting:
            self.pools.enter(self.contract, record, log)

    def _enter_payment(self, payment: Payment, log: Log, handler: Callable[..., Any]) -> None:
        """Enters a payment that is no part of a bet.

        Its amount may be a sum over a group's bets, so it is left unchecked if some of those were not seen.
        """
        contract, flaw = self.contract, vet(payment, handler)
        if not self.cash or not self.book.is_posting:
            return
        currency = payment.currency or contract.currency
        if flaw or (self.game and self.game.lacks_bets_of_groups_read()):
            self.report(log, flaw or PASSED)
            self.cash.unknown.append(log)
            self.cash.payments_in_doubt[log.position] = _PAYMENT_UNKNOWN
            self.pools.allow_for(contract, log, None, None)
            return
        backer = self.pools.backing(contract, currency, None)
        pool = contract if contract.blueprint.is_pool else backer.contract if backer else None
        like = Due(contract, log, currency, PAYMENT, None, 0, pool, is_checked=contract.settings.check_transfers)
        if payment.line == REPAYMENT:
            creditor = payment.receiver.holder if isinstance(payment.receiver, Account) else payment.receiver
            self.cash.debts.clear(contract, log, currency, creditor or NATIVE, payment.amount)
            payment = payment.replace(line=PAYMENT)
        self.pools.book_gain(contract, log, currency, self.cash.expect(payment, like, self.rule))

    def fail(self, log: Log, why: Check) -> None:
        """Enters a log whose records are not known, because it could not be decoded or its handler failed."""
        if self.game:
            self.game.enter_unread(log, why)
        elif self.book.is_posting:
            self.report(log, why)
            self.pools.enter_unread(self.contract, log)

    def report(self, log: Log, why: Check) -> None:
        for fault in why.faults:
            self.book.report(self.contract, log, fault)


class Route:
    """One handler, for one topic of one contract."""

    def __init__(self, versions: Sequence[Listener], destination: Destination) -> None:
        self.remembers = versions[0].remembers
        self.belongs_to_game = destination.game is not None
        self.layout = versions[0].event.inputs if len(versions) == 1 else None
        self._name, self._handler = versions[0].event.name, versions[0].handler
        self._decoders = list(map(_decoder, versions))
        self._arrange = _arranger(versions[0])
        self._to, self._game, self._context = destination, destination.game, destination.rule._context
        self._open = destination.game.open if destination.game else OpenBets()

    def handle(self, log: Log) -> None:
        handler, game = self._handler, self._game
        values = self._decode(log) if log.values is None else self._arrange(log.values)
        if values is None:
            return None
        if self.remembers:
            return self._remember(log, values)
        self._context.has_other_value = False
        lent = self._open.lent = {}
        self._open.groups_read = ()
        try:
            returned = handler(*values)
            records = [returned] if type(returned) in _BET_RECORDS else listed(returned)
        except RULE_FAILURES as error:
            self._open.lent = None
            return self._to.fail(log, failure_of(error, handler))
        alternatives = self._by_other_values(values, len(records)) if self._context.has_other_value else None
        self._open.lent = None
        if game and lent:
            game.collect_copies(lent, records, log, handler)
        for record in records:
            alternative = alternatives and alternatives.pop(0)
            if game and type(record) in _BET_RECORDS:
                game.enter(record, log, handler, alternative)
            else:
                self._to.enter(record, log, handler)
        return None

    def _decode(self, log: Log) -> Sequence[Any] | None:
        """Decodes a log by the first version of its event that fits. If none does, reports that and returns None."""
        errors = []
        for decode in self._decoders:
            try:
                return decode(log.topics, log.data)
            except UndecodableError as error:
                errors.append(str(error))
        why = unchecked(
            _UNDECODABLE, Fault("undecodable", literal(f"emitted a {self._name} that cannot be decoded: {errors[0]}"))
        )
        if self.remembers:
            self._to.report(log, why)
        else:
            self._to.fail(log, why)
        return None

    def _by_other_values(self, values: Sequence[Any], count: int) -> list[Any] | None:
        """Runs the handler again with the second candidates of the rates that it read, and returns its records."""
        self._open.lent = {}
        try:
            with self._context.reading_other_values():
                records = listed(self._handler(*values))
        except RULE_FAILURES:
            return None
        return records if len(records) == count else None

    def _remember(self, log: Log, values: Sequence[Any]) -> None:
        """Runs a `@remember` handler, and enters the `Change`s that it returns, or else the attributes it changed."""
        to = self._to
        self._context.note_event()
        to.book.batch.rule_logs.append(log.position)
        if to.game and to.book.source.is_gapless and not to.book.source.is_dry_run:
            to.game.poster.timing.before_change_of_rate(log)
        enter_differences = to.changes.remembering(to.contract, to.rule) if to.book.is_posting else None
        try:
            changes = listed(self._handler(*values))
            if any(type(each) is not Change for each in changes):
                problem = "a handler marked @remember returns only a Change. Write a second, with @on"
                raise MisfitError(self._handler, problem)
        except RULE_FAILURES as error:
            why = failure_of(error, self._handler)
            to.report(log, why)
            if self._game:
                self._game.lost_rate = unchecked(why.reason or "a rate that its rule remembers is outside the rules")
            return
        if enter_differences and not changes:
            enter_differences(log)
        if enter_differences:
            for change in changes:
                to.enter(change, log, self._handler)


def _decoder(listener: Listener) -> Decoder:
    """Returns a decoder that gives the handler's arguments, in the handler's order."""
    event = listener.event
    if not listener.takes_names and not listener.arrange:
        return decoder(event.inputs)
    names = inspect.signature(listener.handler).parameters
    if listener.takes_names and all(name in event.fields for name in names):
        return decoder(event.inputs, [event.fields.index(name) for name in names])
    decode, arrange = decoder(event.inputs), _arranger(listener)
    return lambda topics, data: arrange(decode(topics, data))


def _arranger(listener: Listener) -> Arrange:
    """Returns a function that picks the handler's arguments from all of the event's values."""
    if not listener.takes_names:
        return listener.arrange or tuple
    fields, parameters = listener.event.fields, inspect.signature(listener.handler).parameters
    sources = [(fields.index(name) if name in fields else None, each.default) for name, each in parameters.items()]
    return lambda values: [default if place is None else values[place] for place, default in sources]
