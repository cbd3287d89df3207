"""What games and pools have in common: events to handle, and a chain to read."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from inspect import isfunction
from operator import index
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from verifier.errors import InputError, suggestion
from verifier.evm.abi import Abi, Entry, Event, Function
from verifier.evm.evidence import ALWAYS, Kind, Question
from verifier.evm.logs import Log
from verifier.rules.calls import Call
from verifier.rules.code import RULE_FILES
from verifier.rules.context import Emitted, RuleContext, Transaction
from verifier.rules.offline import Sheet
from verifier.rules.payments import Account
from verifier.rules.unknowns import known, unknown

if TYPE_CHECKING:
    from verifier.settings import ContractSettings

Handler = Callable[..., Any]
H = TypeVar("H", bound=Handler)
R = TypeVar("R", bound="Rule")
Arrange = Callable[[Sequence[Any]], Sequence[Any]]
"""Turns all of an event's values into a handler's arguments."""
AbiSource = str | Sequence[str | Entry]
"""A path from the rule's file, or a list of paths, signatures and entries."""


def on(*events: str) -> Callable[[H], H]:
    """Handles these events. Parameters are the event's fields by name, and the result is a record, several, or None."""
    return _marker(events, remembers=False)


def remember(*events: str) -> Callable[[H], H]:
    """Marks a handler that keeps a rate or table on `self`. Its logs are handled again after a restart."""
    return _marker(events, remembers=True)


def _marker(events: Sequence[str], *, remembers: bool) -> Callable[[H], H]:
    if not events or not all(isinstance(name, str) for name in events):
        raise TypeError('name the event, as in @on("BetPlaced")')

    def mark(handler: H) -> H:
        vars(handler).setdefault("events", []).extend((name, remembers) for name in events)
        return handler

    return mark


@cache
def packaged_abi(kind: str) -> list[Entry]:
    """Reads one of the files in `abis/`."""
    entries: list[Entry] = json.loads((files("verifier.abis") / f"{kind}.json").read_bytes())
    return entries


@dataclass
class Listener:
    address: bytes
    event: Event
    handler: Handler
    takes_names: bool = True
    arrange: Arrange | None = None
    remembers: bool = False


@dataclass
class Binding:
    """A rule's tie to one contract."""

    context: RuleContext
    settings: "ContractSettings"
    abis: Mapping[str, Abi]
    """The ABIs, by the name of their link. The contract's own has the empty name."""
    listeners: list[Listener] = field(default_factory=list)
    getters: dict[tuple[str, int], tuple[bytes, Function]] = field(default_factory=dict)

    def locate(self, name: str) -> tuple[bytes, Abi, str]:
        """Splits "core.fees" into the linked contract's address and ABI, and the name within it."""
        link, dot, rest = name.partition(".")
        if not dot or "(" in link:
            return self.settings.address, self.abis[""], name
        if link not in self.abis:
            raise InputError(f'there is no link "{link}". {suggestion(link, filter(None, self.abis))}')
        return self.settings.links[link], self.abis[link], rest

    def getter(self, name: str, argument_count: int) -> tuple[bytes, Function]:
        if (name, argument_count) not in self.getters:
            address, abi, member = self.locate(name)
            self.getters[name, argument_count] = address, abi.getter(member, argument_count)
        return self.getters[name, argument_count]


class Rule:
    """Says what one contract's events mean. Each contract gets an instance, which must depend on the chain alone."""

    abi: ClassVar[AbiSource] = ()
    links: ClassVar[Mapping[str, AbiSource]] = {}
    """Other contracts whose events or getters it uses, as "name.Event". The configuration gives their addresses."""
    title: ClassVar[str] = ""
    """What findings call it. By default, the class's name."""
    options: ClassVar[set[str]] = set()
    """The optional keys of `[[contracts]]` that it takes."""
    sheets: ClassVar[Mapping[str, Sheet]] = {}
    """The keys of `[[contracts.rules]]` that name a table."""
    needs_history: ClassVar[bool] = True
    """False if it can do without remembered events from before the logs in hand, by reading getters."""
    mints: ClassVar[bool] = False
    """True if it mints what it pays out of its accounts, and so need not hold what they come to."""

    _containers: ClassVar[Sequence[str]] = ()

    def __init_subclass__(cls) -> None:
        cls._containers = [
            name for name in dir(cls) if not hasattr(Rule, name) and isinstance(getattr(cls, name), dict | list | set)
        ]
        if not cls.__module__.startswith(__package__):
            RULE_FILES.update(each.__code__.co_filename for each in vars(cls).values() if _is_method_of(cls, each))

    def __init__(self, binding: Binding) -> None:
        self._binding = binding
        self._context = binding.context
        for name in self._containers:  # Or all contracts would write to the class's.
            setattr(self, name, deepcopy(getattr(self, name)))

    def setup(self) -> None:
        """Runs once all the chain's rules exist. To refuse a setting, raise an InputError that starts with its key."""

    def read_at_start(self) -> None:
        """Runs at a late `start_block`, to read the rates that the node may drop before a bet needs them."""

    def accrued(self, recipient: str, currency: bytes, holder: bytes | None) -> int:
        """Reads from the contract's getters the fees that it holds for a recipient until they are withdrawn."""
        raise NotImplementedError

    def held(self, account: Account, currency: bytes) -> int | None:
        """Returns what the contract's getters say that an account holds."""
        return None

    def listen(self, event: Event, handler: Handler, arrange: Arrange | None = None) -> None:
        """Adds a handler from `setup`, for an event that the settings choose. It takes the event's values in order."""
        self._binding.listeners.append(Listener(self.address, event, handler, False, arrange))

    def followed(self, kind: type[R]) -> list[R]:
        """Returns the rules of the chain's configured contracts that are of this class."""
        return [rule for rule in self._context.rules if isinstance(rule, kind)]

    @property
    def settings(self) -> "ContractSettings":
        return self._binding.settings

    @property
    def address(self) -> bytes:
        return self._binding.settings.address

    @property
    def chain_id(self) -> int:
        """Solidity's `block.chainid`."""
        chain_id: int = self._context.chain_id or unknown("its chain is not known")
        return chain_id

    @property
    def events(self) -> list[Event]:
        """The events of the contract's own ABI."""
        return self._binding.abis[""].events

    @property
    def is_gapless(self) -> bool:
        """Whether every log from `start_block` on is seen. A file promises no such thing."""
        return self._context.history.is_gapless

    @property
    def is_from_deployment(self) -> bool:
        """Whether every log is seen, and the contract did not exist before `start_block`."""
        return self._context.starts_at_deployment(self.address, self.settings.start_block)

    @property
    def log(self) -> Log:
        """The log that is being handled. While a bet is judged, it is the log that closes the bet."""
        return self._context.log

    @property
    def event(self) -> Emitted:
        """The log that is being handled, decoded."""
        return next(self._context.emitted([self.log]))

    @property
    def tx(self) -> Transaction:
        transaction: Transaction = self._context.transaction(self.address, self._binding.abis[""])
        return transaction

    @property
    def call(self) -> Call:
        """The call into the contract that emitted the log, however many wallets and routers came first."""
        call: Call = self._context.call_of_log()
        return call

    def earlier(self, event: str | None = None) -> Iterator[Emitted]:
        """Yields this transaction's events before the log, nearest first: those named, or any followed contract's."""
        return self._named(event, self._context.beside(-1))

    def later(self, event: str | None = None) -> Iterator[Emitted]:
        return self._named(event, self._context.beside(1))

    def _named(self, name: str | None, logs: Iterable[Log]) -> Iterator[Emitted]:
        if name:
            address, abi, pattern = self._binding.locate(name)
            topics = {event.topic for event in abi.events_named(pattern)}
            logs = [log for log in logs if log.address == address and log.topics[:32] in topics]
        return self._context.emitted(logs)

    def read(self, getter: str, *arguments: Any, at: bytes | None = None, since: int | None = None) -> Any:
        """Reads a rate or table as it stood at the log. `since` is a block after which it is known not to change."""
        return self._call(getter, arguments, at, None if since is None else self.log.block_number - 1, since)

    def stored(self, getter: str, *arguments: Any, at: bytes | None = None) -> Any:
        """Reads what the transaction left in storage, such as a bet's terms, at the end of its block."""
        return self._call(getter, arguments, at, self.log.block_number, None)

    def constant(self, getter: str, *arguments: Any, at: bytes | None = None) -> Any:
        """Reads a value that never changes once it is set. It is read once, and needs no old state."""
        return self._call(getter, arguments, at, self.log.block_number, ALWAYS)

    def _call(self, name: str, arguments: Sequence[Any], at: bytes | None, block: int | None, since: int | None) -> Any:
        address, getter = self._binding.getter(name, len(arguments))
        for value in (at, *arguments):
            if not known(value):
                return value
        data = getter.call_data(*arguments)
        if block is None:
            return self._context.call_at_log(self.address, at or address, getter, data)
        return self._context.call(at or address, getter, data, block, since)

    def block_hash(self, block_number: int) -> bytes:
        """Returns the hash of the log's block, or of an earlier one."""
        log, block_number = self.log, index(block_number)
        if block_number == log.block_number and log.block_hash:
            return log.block_hash
        is_mined = 0 <= block_number <= log.block_number
        reply = self._context.ask(Question(Kind.HASH, b"", block_number)) if is_mined else None
        return reply or unknown("a block's hash could not be read")


def _is_method_of(kind: type[Rule], member: object) -> bool:
    return isfunction(member) and member.__module__ == kind.__module__
