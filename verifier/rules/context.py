"""Where on the chain the rules stand, and how they ask it things."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from verifier.errors import InputError
from verifier.evm.abi import Abi, Function
from verifier.evm.decoding import UndecodableError
from verifier.evm.logs import MAX_LOG_INDEX, Log
from verifier.rules.unknowns import known, unknown

if TYPE_CHECKING:
    from verifier.rules.rule import Rule

CODE, BLOCK_HASH, BLOCK_TIME, TRANSACTION = b"code", b"hash", b"time", b"transaction:"
"""In place of call data, for what is not a getter. A transaction's hash follows the last."""
BALANCE = b"balance"
"""Likewise, for a pool's reading of the coin."""
ALWAYS = -2
_position = attrgetter("block_number", "log_index")


class Question(Struct, frozen=True, gc=False):
    """About the end of a block. A transaction's answer is its sender, receiver, value and input, end to end."""

    address: bytes
    data: bytes
    block_number: int
    since: int | None = None
    """The answer has not changed from this block on. With ALWAYS, a later block's will do too."""


Ask = Callable[[Question], bytes | None]


class History:
    """What can be known of a chain: here, nothing."""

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
    """Around all that runs a rule: raises the node's or the database's failure as itself again."""
    try:
        yield
    except SourceFailed as failed:
        raise failed.__cause__ or failed from None


class Emitted(Struct):
    """An event of the current transaction."""

    name: str
    args: Any
    log: Log


class Transaction(Struct):
    """All but `origin` are unknown where it called another contract first, as a multisig's does."""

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
        self.reads_block_end = False
        """Which of the two values a getter gives, if it changed in the log's own block."""
        self.saw_change = False
        self.given: Callable[[str], Any] | None = None
        """In the calculator: values by the name of their getter."""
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
    def reading_block_end(self, reads_block_end: bool) -> Iterator[None]:
        self.reads_block_end = reads_block_end
        try:
            yield
        finally:
            self.reads_block_end = False

    def integer_at(self, block_number: int, ask: Ask, getter: Callable[[], Any]) -> int | None:
        """What a rule's getter gives at the end of a block, unless it fails or cannot know."""
        value = None
        with source_failures(), self.at_end_of(block_number, ask), suppress(Exception):
            value = getter()
        return value if type(value) is int else None

    def ask(self, address: bytes, data: bytes, block_number: int, since: int | None = None) -> bytes | None:
        try:
            return self._ask(Question(address, data, block_number, since))
        except Exception as error:
            raise SourceFailed from error

    def starts_at_deployment(self, address: bytes, start_block: int) -> bool:
        try:
            return self.history.starts_at_deployment(address, start_block)
        except Exception as error:
            raise SourceFailed from error

    def call(self, address: bytes, getter: Function, data: bytes, block_number: int, since: int | None = None) -> Any:
        if self.given:
            return self.given(getter.name)
        reply = self.ask(address, data, block_number, since)
        try:
            return getter.result(reply) if reply else unknown(f"{getter.name}() could not be read")
        except UndecodableError:
            return unknown(f"the reply of {getter.name}() does not fit the ABI")

    def call_at_log(self, reader: bytes, address: bytes, getter: Function, data: bytes) -> Any:
        """Nodes give state only between blocks, so a value that changed in the log's block has two candidates."""
        block_number = self.log.block_number
        if self.log.log_index == MAX_LOG_INDEX:
            return self.call(address, getter, data, block_number)
        before, after = (self.call(address, getter, data, block) for block in (block_number - 1, block_number))
        if not known(after):
            return after
        self.on_reading(reader, address, getter, data, after)
        if not known(before):
            is_new = self.ask(address, CODE, block_number - 1) == b""
            return after if is_new else before
        self.saw_change |= before != after
        return after if self.reads_block_end else before

    def transaction(self, address: bytes, abi: Abi) -> Any:
        if self.given:
            return _Given(self.given)
        log = self.log
        reply = self.ask(b"", TRANSACTION + log.tx_hash, log.block_number)
        if not reply:
            return unknown("its transaction could not be read")
        sender, receiver, value, data = reply[:20], reply[20:40], int.from_bytes(reply[40:72]), reply[72:]
        if receiver != address:
            hidden = unknown("its transaction called another address, and not the contract itself")
            return Transaction(sender, hidden, hidden, hidden, hidden)
        function, unlisted = abi.by_selector.get(data[:4]), unknown("its transaction's input does not fit the ABI")
        try:
            name, arguments = (function.name, function.arguments(data)) if function else (unlisted, unlisted)
        except UndecodableError:
            name, arguments = unlisted, unlisted
        return Transaction(sender, sender, value, name, arguments)

    def beside(self, step: int) -> Iterator[Log]:
        """The transaction's logs before the current one if `step` is −1, and after it if 1, nearest first."""
        log, nearby = self.log, self.nearby
        place = bisect_left(nearby, log.position, key=_position) + step
        while 0 <= place < len(nearby) and nearby[place].tx_hash == log.tx_hash:
            yield nearby[place]
            place += step

    def fields_of(self, log: Log) -> dict[str, Any]:
        """By name. It is empty if the log cannot be decoded."""
        abi = self.abis.get(log.address)
        for event in abi.by_topic.get(log.topics[:32], ()) if abi else ():
            with suppress(UndecodableError, InputError):
                return dict(zip(event.fields, event.decode(log), strict=True))
        return {}

    def emitted(self, logs: Iterable[Log]) -> Iterator[Emitted]:
        for log in logs:
            abi = self.abis.get(log.address)
            if versions := abi and abi.by_topic.get(log.topics[:32]):
                args = unknown(f"its {versions[0].name} could not be decoded")
                for event in versions:
                    try:
                        args = event.decode(log)
                    except UndecodableError:
                        continue
                yield Emitted(versions[0].name, args, log)


class _Given:
    """A transaction whose value and arguments are the calculator's options."""

    def __init__(self, given: Callable[[str], Any]) -> None:
        self._given = given

    def __getattr__(self, name: str) -> Any:
        return self if name == "args" else self._given(name)


def block_end(block_number: int) -> Log:
    return Log(block_number, MAX_LOG_INDEX, b"", 0, b"", b"", b"", b"")
