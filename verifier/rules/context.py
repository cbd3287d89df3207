"""Where on the chain the rules stand, and how they ask it things."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from msgspec import Struct

from verifier.errors import InputError
from verifier.evm.abi import BALANCE_OF, Abi, Event, Function
from verifier.evm.decoding import UndecodableError
from verifier.evm.evidence import ALWAYS, Ask, Kind, Question
from verifier.evm.logs import MAX_LOG_INDEX, Log
from verifier.evm.tokens import NATIVE
from verifier.rules.calls import Call, arguments_of, find_call
from verifier.rules.code import RULE_FAILURES
from verifier.rules.unknowns import known, unknown

if TYPE_CHECKING:
    from verifier.rules.rule import Rule

P = ParamSpec("P")
T = TypeVar("T")
_position = attrgetter("block_number", "log_index")


class History:
    """Answers a rule's questions about a chain. This base class has no chain, and so knows no answer."""

    is_gapless = False
    """Whether the logs are all that the contracts emitted from their `start_block` on."""

    def ask(self, question: Question) -> bytes | None:
        return None

    def starts_at_deployment(self, address: bytes, start_block: int) -> bool:
        return False


class SourceFailed(BaseException):
    """Carries a failure of the node or the database past a rule, whose own failures are caught."""


@contextmanager
def source_failures() -> Iterator[None]:
    """Wraps all code that runs a rule, and raises a failure of the node or the database as itself again."""
    try:
        yield
    except SourceFailed as failed:
        raise failed.__cause__ or failed from None


def from_source(method: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Calls the source on a rule's behalf, so that the source's failure is never taken for the rule's."""
    try:
        return method(*args, **kwargs)
    except Exception as error:
        raise SourceFailed from error


class Emitted(Struct):
    """An event of the current transaction."""

    name: str
    args: Any
    log: Log


class Transaction(Struct):
    """The log's transaction. Only `origin` is known if it called another contract first, as a multisig's does."""

    origin: bytes
    sender: bytes
    value: int
    function: str
    args: Any


class RuleContext:
    """The log that all of a chain's rules are looking at, and their way of asking the chain about it."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.log = block_end(0)
        self.nearby: Sequence[Log] = ()
        """Logs of followed contracts, in order, among them all of the current transaction's."""
        self.rules: list[Rule] = []
        self.abis: dict[bytes, Abi] = {}
        self.starts: dict[bytes, int] = {}
        """Each contract's first block."""
        self.remembered: dict[bytes, set[bytes]] = {}
        """By contract, the topics of the events from which a rule learns that a rate has changed."""
        self.last_events: dict[bytes, int] = {}
        """By contract: the last block in which it logged something that may have announced a change of a rate."""
        self.has_other_value = False
        """Whether a rate that was read has a second candidate: one from the end of the log's block, or today's."""
        self._reads_other_value = False
        self._announcers: dict[tuple[bytes, str], tuple[bytes, ...]] = {}
        self.chain_id = 0
        self.given: Callable[[str], Any] | None = None
        """In the calculator, this gives a getter's value by its name."""
        self.on_reading: Callable[[bytes, bytes, Function, bytes, Any], None] = lambda *_: None
        """Takes the contract whose rule read a rate, then the call, and its value at the end of the block."""
        self._ask: Ask = history.ask

    @contextmanager
    def at_end_of(self, block_number: int, ask: Ask | None = None) -> Iterator[None]:
        before = self.log, self.nearby, self._ask
        self.log, self.nearby, self._ask = block_end(block_number), (), ask or self._ask
        try:
            yield
        finally:
            self.log, self.nearby, self._ask = before

    @contextmanager
    def reading_other_values(self, is_wanted: bool = True) -> Iterator[None]:
        self._reads_other_value = is_wanted
        try:
            yield
        finally:
            self._reads_other_value = False

    def integer_at(
        self, block_number: int, ask: Ask, getter: Callable[[], Any], on_error: Callable[[BaseException], object]
    ) -> int | None:
        """Returns what a rule's getter gives at the end of a block, or None if it fails or cannot know."""
        value = None
        with source_failures(), self.at_end_of(block_number, ask):
            try:
                value = getter()
            except RULE_FAILURES as error:
                on_error(error)
        return value if type(value) is int else None

    def note_event(self) -> None:
        """Notes that the current log may announce a change of its contract's rates."""
        self.last_events[self.log.address] = self.log.block_number

    def ask(self, question: Question) -> bytes | None:
        return from_source(self._ask, question)

    def time_of(self, block_number: int) -> int | None:
        return int.from_bytes(self.ask(Question(Kind.TIME, b"", block_number)) or b"") or None

    def starts_at_deployment(self, address: bytes, start_block: int) -> bool:
        return from_source(self.history.starts_at_deployment, address, start_block)

    def call(self, address: bytes, getter: Function, data: bytes, block_number: int, since: int | None = None) -> Any:
        if self.given:
            return self.given(getter.name)
        value = _result(getter, self.ask(Question(Kind.CALL, address + data, block_number, since)))
        if known(value) or since is None or since == ALWAYS:
            return value
        # A rate that only events change, and that none has set since the start, is still the same today.
        if since < self.starts.get(address, 0) and address in self.remembered:
            return self._today(address, getter, data, block_number + 1, value)
        return self._or_today(address, getter, data, value)

    def balance_of(self, holder: bytes, currency: bytes) -> Any:
        """Returns a contract's balance at the current log.

        A node that lacks the state may give a balance of 0 in the coin. It then shows no code either.
        """
        if currency != NATIVE:
            return self.call_at_log(holder, currency, BALANCE_OF, BALANCE_OF.call_data(holder), is_rate=False)
        reply = self.ask(Question(Kind.BALANCE, holder, self.log.block_number))
        if reply and (any(reply) or self.ask(Question(Kind.CODE, holder, self.log.block_number))):
            return int.from_bytes(reply)
        return unknown("the contract's balance could not be read")

    def call_at_log(self, reader: bytes, address: bytes, getter: Function, data: bytes, *, is_rate: bool = True) -> Any:
        """Reads a getter as it stood at the current log.

        Nodes give state only between blocks, so a value that changed in the log's block has two candidates.
        """
        block_number = self.log.block_number
        if self.log.log_index == MAX_LOG_INDEX:
            return self.call(address, getter, data, block_number)
        quiet_from = self.last_events.get(address, 0) if is_rate else None
        # The later comes first, since it and an earlier bet's reading may then stand for the other.
        after, before = (
            _result(getter, self.ask(Question(Kind.CALL, address + data, block, quiet_from=quiet_from)))
            for block in (block_number, block_number - 1)
        )
        if not known(after):
            return self._or_today(address, getter, data, after)
        self.on_reading(reader, address, getter, data, after)
        if not known(before):
            is_new = self.ask(Question(Kind.CODE, address, block_number - 1)) == b""
            return after if is_new else self._or_today(address, getter, data, before)
        self.has_other_value |= before != after
        return after if self._reads_other_value else before

    def _or_today(self, address: bytes, getter: Function, data: bytes, lacking: Any) -> Any:
        """Returns `lacking` for a value whose old state is gone, with today's value as its second candidate."""
        today = self._today(address, getter, data, self.log.block_number, lacking)
        self.has_other_value |= known(today)
        return today if self._reads_other_value else lacking

    def _today(self, address: bytes, getter: Function, data: bytes, block_number: int, lacking: Any) -> Any:
        """Returns a getter's value today, or `lacking` if a change of it has been logged since the block.

        A change is an event that a rule remembers, or one that is named after the getter.
        """
        if (address, getter.name) not in self._announcers:
            name, events = _plain(getter.name).removeprefix("get"), self.abis.get(address, Abi([])).events
            named = {each.topic for each in events if name in _plain(each.name) or _sets(each, name)}
            self._announcers[address, getter.name] = tuple(sorted(named | self.remembered.get(address, set())))
        topics = self._announcers[address, getter.name]
        reply = self.ask(Question(Kind.TODAY, address + data, block_number, block_number, topics))
        return _result(getter, reply) if reply else lacking

    def transaction(self, address: bytes, abi: Abi) -> Any:
        if self.given:
            return _Given(self.given)
        log = self.log
        reply = self.ask(Question(Kind.TRANSACTION, log.tx_hash, log.block_number))
        if not reply:
            return unknown("its transaction could not be read")
        sender, receiver, value, data = reply[:20], reply[20:40], int.from_bytes(reply[40:72]), reply[72:]
        if receiver != address:
            hidden = unknown("its transaction called another address, and not the contract itself")
            return Transaction(sender, hidden, hidden, hidden, hidden)
        return Transaction(sender, sender, value, *arguments_of(abi, data))

    def call_of_log(self) -> Any:
        if self.given:
            return _Given(self.given)
        log, abi = self.log, self.abis.get(self.log.address, Abi([]))
        before, after = ([each for each in self.beside(step) if each.address == log.address] for step in (-1, 1))
        found = find_call(self.ask, log, before, after)
        return unknown(found) if isinstance(found, str) else Call(*found, *arguments_of(abi, found[2]))

    def beside(self, step: int) -> Iterator[Log]:
        """Yields the transaction's logs before the current one if `step` is −1, or after it if 1, nearest first."""
        log, nearby = self.log, self.nearby
        place = bisect_left(nearby, log.position, key=_position) + step
        while 0 <= place < len(nearby) and nearby[place].tx_hash == log.tx_hash:
            yield nearby[place]
            place += step

    def fields_of(self, log: Log) -> dict[str, Any]:
        """Returns a log's fields by name, or none if the log cannot be decoded."""
        abi = self.abis.get(log.address)
        for event in abi.by_topic.get(log.topics[:32], ()) if abi else ():
            with suppress(UndecodableError, InputError):
                return dict(zip(event.fields, event.decode(log), strict=True))
        return {}

    def emitted(self, logs: Iterable[Log]) -> Iterator[Emitted]:
        for log in logs:
            abi = self.abis.get(log.address)
            if versions := abi and abi.by_topic.get(log.topics[:32]):
                yield Emitted(versions[0].name, _arguments(versions, log), log)


def _arguments(versions: Sequence[Event], log: Log) -> Any:
    """Decodes a log by the first version of its event that fits."""
    for event in versions:
        try:
            return event.decode(log)
        except UndecodableError:
            continue
    return unknown(f"its {versions[0].name} could not be decoded")


def _result(getter: Function, reply: bytes | None) -> Any:
    try:
        return getter.result(reply) if reply else unknown(f"{getter.name}() could not be read")
    except UndecodableError:
        return unknown(f"the reply of {getter.name}() does not fit the ABI")


def _plain(name: str) -> str:
    return name.lower().replace("_", "")


def _sets(event: Event, name: str) -> bool:
    return f"new{name}" in map(_plain, event.fields)


class _Given:
    """A transaction whose value and arguments are the calculator's options."""

    def __init__(self, given: Callable[[str], Any]) -> None:
        self._given = given

    def __getattr__(self, name: str) -> Any:
        return self if name == "args" else self._given(name)


def block_end(block_number: int) -> Log:
    return Log(block_number, MAX_LOG_INDEX, b"", 0, b"", b"", b"", b"")
