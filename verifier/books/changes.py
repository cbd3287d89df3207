"""Changes to a contract's rates, tables and keepers, and the `admin` findings of the dangerous ones."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec import msgpack
from msgspec.structs import replace

from verifier.books.book import Book
from verifier.books.contract import Contract
from verifier.books.faults import Fault, literal
from verifier.books.memory import HAS_BETS
from verifier.books.rows import ChangeRow
from verifier.evm.abi import Abi, Function, function
from verifier.evm.addresses import to_hex
from verifier.evm.decoding import UndecodableError
from verifier.evm.evidence import Seen
from verifier.evm.logs import FIRST_OWN_INDEX, MAX_LOG_INDEX, Log
from verifier.evm.tokens import plain_text
from verifier.rules import Game, Rule, known
from verifier.rules.code import RULE_FAILURES
from verifier.rules.context import RuleContext

KINDS = ("rate", "table", "owner", "role", "coordinator", "implementation")
_HARMLESS = ("rate", "table")
_STANDARD = {
    function(signature).topic: change
    for signature, change in {
        "OwnershipTransferred(address,address)": ("owner", "owner"),
        "OwnerChanged(address,address)": ("owner", "owner"),
        "OwnerUpdated(address,address)": ("owner", "owner"),
        "AdminChanged(address,address)": ("owner", "proxy admin"),
        "Upgraded(address)": ("implementation", "implementation"),
        "BeaconUpgraded(address)": ("implementation", "beacon"),
        "CoordinatorSet(address)": ("coordinator", "coordinator"),
        "VrfCoordinatorChanged(address)": ("coordinator", "coordinator"),
    }.items()
}
"""Maps an event's topic to the kind and the name of its change. The event's last field is the new value."""
_GRANTED, _REVOKED, _ROLE_ADMIN = (
    function(signature).topic
    for signature in (
        "RoleGranted(bytes32,address,address)",
        "RoleRevoked(bytes32,address,address)",
        "RoleAdminChanged(bytes32,bytes32,bytes32)",
    )
)
[_CUT] = Abi(
    ["event DiamondCut((address facet, uint8 action, bytes4[] selectors)[] cuts, address init, bytes data)"]
).events
OF_CONTROLLERS = (*_STANDARD, _GRANTED, _REVOKED, _ROLE_ADMIN, _CUT.topic)
"""The topics of the standard events that change who controls a contract, or what code it runs."""
CONTROLLER = b"change in a controlling contract"
"""The topic of a log that we write ourselves, for one of those events in a contract that is not followed."""
_OWNER_TOPICS = {topic for topic, (_, name) in _STANDARD.items() if name == "owner"}
_READ_CHANGE = b"getter changed:"
_MOST_WATCHED = 1_000
_RUNNING_AFTER = 3
"""A getter whose value is new at so many readings in a row is a running figure, such as a jackpot, and no rate."""
_DEEP_COPIED = 100
_MAX_TEXT = 2_000


class Changes:
    """Lists each change that an event, a getter or a `@remember` handler reveals, and reports the dangerous ones."""

    def __init__(self, book: Book, context: RuleContext) -> None:
        self._book, self._context, self._memory = book, context, book.memory
        self._watched = self._memory.get(b"watched", dict[bytes, tuple[str | None, int, int]], {})
        """Maps an address and call to the last value, the block of that reading, and how often in a row it changed."""

    def note_first_bet(self, addresses: Sequence[bytes]) -> None:
        """From now on, a dangerous change to any of these contracts is a finding."""
        for address in addresses:
            self._memory.put(HAS_BETS + address, True)

    def enter(
        self, contract: Contract, log: Log, kind: str, name: str, old: Any, new: Any, *, fault: Fault | None = None
    ) -> None:
        """Enters a change that an event announced.

        If `old` is None, the value last entered under this name is used. `fault` replaces the usual finding.
        """
        key = b"value:" + log.address + name.encode()
        before, after = self._memory.get(key, str | None, None) if old is None else as_text(old), as_text(new)  # type: ignore[arg-type]
        self._memory.put(key, after)
        self._add(contract, log, kind, name, before, after, is_reported=not fault)
        if fault:
            self._book.report(contract, log, fault)

    def _add(
        self,
        contract: Contract,
        log: Log,
        kind: str,
        name: str,
        old: str | None,
        new: str | None,
        place: tuple[Any, ...] | None = None,
        *,
        is_reported: bool = True,
    ) -> None:
        """Adds the change's row, and an `admin` finding if the change is dangerous and the contract has had a bet.

        `place` says where the change was made, if that was before the log at which it was noticed.
        """
        if old == new or not self._book.is_posting:
            return
        place = place or (*log.position, log.block_time, log.tx_hash)
        changes, name = self._book.batch.changes, plain_text(name, 200)
        part = changes[-1].part + 1 if changes and changes[-1].noticed_at == log.position else 0
        changes.append(ChangeRow(log.position, part, *place, contract.address, kind, name, old, new))  # type: ignore[call-arg]
        if is_reported and kind not in _HARMLESS and self._memory.get(HAS_BETS + contract.address, bool, False):
            words = f"changed its {name} from {old} to {new}"
            if not old or not new:
                words = f"set its {name} to {new}" if new else f"took its {name} from {old}"
            self._book.report(contract, log, Fault("admin", literal(words)), part=part)

    def read_standard(self, contract: Contract, log: Log, name_source: Callable[[bytes], Fault | None] | None) -> None:
        """Enters a standard ownership, role, upgrade or coordinator event, whether or not the ABI lists it.

        `name_source` is called with a new coordinator's address, and may return the fault to report.
        """
        whose = ""
        if log.topics == CONTROLLER and log.log_index >= FIRST_OWN_INDEX:
            role, address, topics, data = msgpack.decode(log.data)
            whose, log = f"{role}'s ", replace(log, address=address, topics=topics, data=data)
        topic, values = log.topics[:32], log.topics[32:] + log.data
        words = [values[at : at + 32] for at in range(0, min(len(values), 96), 32)]
        if topic in _STANDARD and words:
            kind, name = _STANDARD[topic]
            old, new = words[0][12:] if len(words) > 1 else None, words[-1][12:]
            fault = name_source(new) if kind == "coordinator" and name_source else None
            self.enter(contract, log, kind, whose + name, old, new, fault=fault)
        elif topic == _CUT.topic:
            with suppress(UndecodableError):
                self._add(contract, log, "implementation", f"{whose}facets", None, _cut_text(_CUT.decode(log)))
        elif topic in (_GRANTED, _REVOKED) and len(words) == 3:
            name = f"role {to_hex(words[0])}" if any(words[0]) else "default admin role"
            holder = as_text(words[1][12:])
            old_holder, new_holder = (None, holder) if topic == _GRANTED else (holder, None)
            self._add(contract, log, "role", whose + name, old_holder, new_holder)
        elif topic == _ROLE_ADMIN and len(words) == 3:
            self.enter(contract, log, "role", f"{whose}admin of role {to_hex(words[0])}", words[1], words[2])

    def note_reading(self, contract: Contract, address: bytes, getter: Function, data: bytes, value: Any) -> None:
        """Notices that a getter has changed since it was last read, and bisects for the block."""
        key, log = address + data, self._context.log
        if (
            not known(value)
            or not self._book.is_posting
            or (key not in self._watched and len(self._watched) >= _MOST_WATCHED)
        ):
            return
        new = as_text(value)
        old, last_block, run = self._watched.get(key, (new, -1, 0))
        if log.block_number <= last_block or run >= _RUNNING_AFTER:
            return
        is_keeper = type(value) is bytes and len(value) == 20
        self._watched[key] = new, log.block_number, run + 1 if new != old and not is_keeper else 0
        if new != old:
            blocks = range(last_block + 1, log.block_number)
            block = blocks.start + bisect_left(
                blocks, True, key=lambda block: as_text(self._context.call(address, getter, data, block)) == new
            )
            time = self._context.time_of(block) or log.block_time
            name = f"{getter.name}({', '.join(map(_text, getter.arguments(data)))})".removesuffix("()")
            kind = kind_of(value)
            if is_keeper and not getter.inputs:
                kind = "owner" if name == "owner" else "role"
            self._add(contract, log, kind, name, old, new, (block, MAX_LOG_INDEX, time, None))
            if as_text(self._context.call(address, getter, data, block - 1)) == old:  # A jackpot changes all the time.
                self._memory.put(_READ_CHANGE + contract.address, block)

    def last_read_change(self, contract: Contract) -> int:
        """Returns the last block in which a getter that the contract's rule reads was seen to change, or -1."""
        return self._memory.get(_READ_CHANGE + contract.address, int, -1)

    def read_keepers(self, game: Game, getters: Sequence[str], log: Log) -> None:
        """Reads the getters of privileged addresses at the first bet of each hour, so that a change is noticed."""
        key, hour = b"keepers read:" + game.address, log.block_time // 3_600
        if hour != self._memory.get(key, int, -1):
            self._memory.put(key, hour)
            for getter in getters:
                with suppress(*RULE_FAILURES):
                    game.read(getter)

    def remembering(self, contract: Contract, rule: Rule) -> Callable[[Log], None]:
        """Copies a rule's public attributes before a `@remember` handler runs.

        Call the returned function afterwards, to enter whatever the handler changed.
        """
        before = {name: _copied(value) for name, value in vars(rule).items() if not name.startswith("_")}

        def enter_changes(log: Log) -> None:
            for name, value in vars(rule).items():
                if not name.startswith("_"):
                    for path, old, new in _differences(name, before.get(name, getattr(type(rule), name, None)), value):
                        self._add(contract, log, kind_of(new), path, as_text(old), as_text(new))

        return enter_changes

    def save(self) -> None:
        if self._watched:
            self._memory.put(b"watched", self._watched)


def controller_data(role: str, log: Seen) -> bytes:
    return msgpack.encode((role, log.address, log.topics, log.data))


def _cut_text(args: Any) -> str | None:
    verbs = dict(enumerate(("added from", "replaced from", "removed from")))
    cuts = [
        f"{len(each.selectors)} functions {verbs.get(each.action, 'of')} {to_hex(each.facet)}" for each in args.cuts
    ]
    if any(args.init):
        cuts.append(f"{to_hex(args.init)} was called")
    return as_text("; ".join(cuts))


def keepers_of(game: Game) -> list[str]:
    """Returns the names of the getters of privileged addresses, such as the owner, that can change with no event."""
    abi = game._binding.abis[""]
    has_owner = any(each.signature == "owner()" for each in abi.functions) and not _OWNER_TOPICS & abi.by_topic.keys()
    return ["owner", *game.keepers] if has_owner else list(game.keepers)


def kind_of(value: Any) -> str:
    return "table" if isinstance(value, list | tuple | dict | set) else "rate"


def as_text(value: Any) -> str | None:
    return None if value is None else plain_text(_text(value), _MAX_TEXT)


def _text(value: Any) -> str:
    if isinstance(value, bytes):
        return to_hex(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_text(key)}: {_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple | set):
        return f"[{', '.join(sorted(map(_text, value)) if isinstance(value, set) else map(_text, value))}]"
    return str(value)


def _copied(value: Any) -> Any:
    if isinstance(value, dict) and len(value) <= _DEEP_COPIED:
        return {key: _copied(item) for key, item in value.items()}
    return value.copy() if isinstance(value, dict | list | set) else value


def _differences(name: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            if old.get(key) is not new.get(key):
                yield from _differences(f"{name}[{_text(key)}]", old.get(key), new.get(key))
    elif known(old) and known(new) and old != new:
        yield name, old, new
