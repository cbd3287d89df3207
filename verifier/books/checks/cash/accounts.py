"""What a contract owes and has not paid: its accounts, held against its getters and against what is paid out."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from verifier.books.checks import failed
from verifier.books.checks.cash.due import Due, Ruling, doubt
from verifier.books.failures import LastFailure
from verifier.books.faults import Fault, literal
from verifier.books.memory import Memory
from verifier.books.source import Source
from verifier.evm.addresses import checksummed
from verifier.evm.evidence import Ask
from verifier.evm.logs import Log
from verifier.rules import Account, Pool, Rule
from verifier.rules.payments import PAYMENT

UNREAD = "the fees accrued in its block could not be read"
_UNREAD_ACCOUNT = "the account that it was paid through could not be read in its block"
_NO_GETTER = "it was paid through an account that no getter shows. Define `held`"
_BALANCE, _TOTAL, _UNKNOWN = b"account:", b"accounts' total:", b"logs with unknown dues:"


class Entry(Struct, gc=False):
    account: Account
    due: Due
    """Any ruling on this entry is made against this due."""
    amount: int
    """It is negative for what leaves the account."""
    is_fee: bool = False


class _Key(Struct, frozen=True, gc=False):
    name: str
    currency: bytes
    holder: bytes | None

    @property
    def stored(self) -> bytes:
        return self.currency + (self.holder or b"") + self.name.encode()

    def title(self, is_fee: bool) -> str:
        fees = " fees" if is_fee else ""
        holder = f" of {checksummed(self.holder)}" if self.holder else ""
        return literal(self.name + fees + holder)


class _Balance(Struct, array_like=True):
    """What the logs so far say that one account holds."""

    held: int = 0
    is_complete: bool = False
    """Whether the rule tells of all that moves it. A game's fees may be withdrawn with no event."""
    sure_at: int | None = None
    """How many logs had had unknown dues when `held` was last known to be right. None if it never was."""


class _Change(Struct, gc=False):
    """By how much an account changed in one block, according to its getter."""

    amount: int
    is_exact: bool
    """Whether this block was read alone. If not, only a stretch around it was read, and that changed as it should."""
    before: int | None = None


Stretch = tuple[_Key, list[int]]
"""An account, and the blocks in which it should have changed."""


def totals_of(memory: Memory) -> dict[tuple[bytes, bytes], int]:
    """Returns the sum of each contract's complete accounts, by contract and currency.

    A contract is left out once it has had a log whose dues are not known, since that may have emptied any of them.
    """
    found = {key.removeprefix(_TOTAL): int(value) for key, value in memory.entries.items() if key.startswith(_TOTAL)}
    return {(key[:20], key[20:]): n for key, n in found.items() if n and _UNKNOWN + key[:20] not in memory.entries}


class Accounts:
    """Collects a batch's entries in one contract's accounts, and checks them when the batch ends."""

    def __init__(self, rule: Rule, source: Source, memory: Memory) -> None:
        self._rule, self._context, self._source, self._memory = rule, rule._context, source, memory
        self._has_getter = type(rule).held is not Rule.held or type(rule).accrued is not Rule.accrued
        self._entries: dict[_Key, list[Entry]] = {}
        self._failure = LastFailure(rule.held)

    def enter(self, entry: Entry) -> None:
        key = _Key(entry.account.name, entry.due.currency, entry.account.holder)
        self._entries.setdefault(key, []).append(entry)

    def check(self, unknown: Sequence[Log]) -> Iterator[Ruling]:
        """Ends a batch. The `unknown` logs may have moved accounts in ways that were not entered."""
        entries, self._entries = self._entries, {}
        blocks = _UnknownBlocks(unknown, self._rule, self._memory)
        expected: dict[_Key, dict[int, int]] = {}
        for key, own in entries.items():
            by_block = expected[key] = {}
            for entry in own:
                block = entry.due.log.block_number
                by_block[block] = by_block.get(block, 0) + entry.amount
        actual = self._changes(expected) if expected and self._has_getter else {}
        # A contract that answers only some of its getters may not be the one that the rule describes.
        unread = {block for key, blocks in expected.items() for block in blocks if (key, block) not in actual}
        losses = _losses(expected, actual)
        for key, own in entries.items():
            overdrawn = list(self._update_balance(key, own, expected[key], actual, blocks))
            yield from overdrawn
            changes = {block: actual.get((key, block)) for block in expected[key]}
            wrong = {block for block, change in changes.items() if not change or change.amount != expected[key][block]}
            by_wrong_block: dict[int, list[Entry]] = {}
            for entry in own if wrong else ():
                if entry.due.log.block_number in wrong and entry.due.is_checked:
                    by_wrong_block.setdefault(entry.due.log.block_number, []).append(entry)
            for block, (first, *others) in by_wrong_block.items():
                dues, change = [first.due, *(each.due for each in others)], changes[block]
                if block in unread or not change:
                    why = UNREAD if first.is_fee else _UNREAD_ACCOUNT if self._has_getter else _NO_GETTER
                    yield from doubt(dues, self._failure.check or why)
                elif blocks.count_to(block + 1) > blocks.count_to(block):
                    yield from doubt(dues, "its block also holds a bet whose payments are not known")
                elif not any(ruling.due is first.due for ruling in overdrawn):  # The getter says no more.
                    lost = losses.pop((key.currency, block), {})
                    yield _wrong_change(key, first, change.amount, expected[key][block], lost)
                    yield from doubt(dues[1:], "its account is wrong in its block, which may be another bet's doing")

    def _update_balance(
        self,
        key: _Key,
        entries: Sequence[Entry],
        expected: Mapping[int, int],
        actual: Mapping[tuple[_Key, int], _Change],
        unknown: "_UnknownBlocks",
    ) -> Iterator[Ruling]:
        """Finds what no event explains between two blocks and, from the logs alone, more paid out than was held."""
        rule = self._rule
        place, is_pool = _BALANCE + rule.address + key.stored, isinstance(rule, Pool)
        if not (balance := self._memory.get(place, _Balance | None, None)):  # type: ignore[arg-type]
            is_new = self._source.starts_at_deployment(rule.address, rule.settings.start_block)
            balance = _Balance(is_complete=is_pool, sure_at=0 if is_new else None)
        counted = balance.held if balance.is_complete else 0
        block, correction = None, 0
        for entry in entries:
            balance.is_complete |= not entry.is_fee
            if not entry.is_fee and entry.due.log.block_number != block:
                balance.held, block = balance.held + correction, entry.due.log.block_number
                change, correction = actual.get((key, block)), 0
                if change and change.before is not None:
                    if balance.sure_at == unknown.count_to(block) and change.before != balance.held:
                        yield _unexplained(key, entry.due, change.before, balance.held)
                    balance.held, balance.sure_at = change.before, unknown.count_to(block + 1)
                    correction = change.amount - expected[block]
            is_sure = balance.is_complete and balance.sure_at == unknown.count_to(entry.due.log.block_number + 1)
            if balance.held + entry.amount < 0 and is_sure and not correction:
                yield _overdrawn(key, entry, balance.held)
            balance.held = max(balance.held + entry.amount, -max(correction, 0))
        balance.held += correction
        self._memory.put(place, balance)
        total = _TOTAL + rule.address + key.currency
        now_counted = balance.held if balance.is_complete else 0
        self._memory.put(total, self._memory.get(total, int, 0) + now_counted - counted)

    def _changes(self, due: dict[_Key, dict[int, int]]) -> dict[tuple[_Key, int], _Change]:
        """Returns what each account changed by in each block.

        A block within a stretch whose total agrees is taken to have changed as it should.
        """
        first = min(min(blocks) for blocks in due.values())
        last = max(max(blocks) for blocks in due.values())
        rows, refused = self._source.accruals(self._rule.address, first, last)
        stored = {(row[0], row[1]): _Change(int(row[2]), row[3], int(row[4]) if row[4:] else None) for row in rows}
        known: dict[tuple[_Key, int], _Change] = {}
        stretches: list[Stretch] = []
        for key, by_block in due.items():
            name, unread = key.stored, []
            for block, change_due in by_block.items():
                if (change := stored.get((block, name))) and (change.is_exact or change.amount == change_due):
                    known[key, block] = change
                elif block not in refused:
                    unread.append(block)
            if unread:
                stretches.append((key, unread))
        if stretches:
            found, unread = self._bisect(stretches, due)
            stored |= {(block, key.stored): change for (key, block), change in found.items()}
            rows = [
                (block, name, str(each.amount), each.is_exact, *([] if each.before is None else [str(each.before)]))
                for (block, name), each in stored.items()
                if first <= block <= last and found
            ]
            self._source.keep_accruals(self._rule.address, rows, [] if self._failure.check else unread)
            known |= found
        return known

    def _bisect(
        self, stretches: list[Stretch], due: dict[_Key, dict[int, int]]
    ) -> tuple[dict[tuple[_Key, int], _Change], list[int]]:
        """Reads the getter at both ends of each stretch, and halves any stretch whose change is not what was due.

        Returns the changes that it found, and the blocks that could not be read.
        """
        found: dict[tuple[_Key, int], _Change] = {}
        unread: list[int] = []
        while stretches:
            ends = [(key, block) for key, blocks in stretches for block in (blocks[0] - 1, blocks[-1])]
            self._source.fetch_ahead(partial(self._read_all, ends))
            values, halves = self._read_all(ends, self._source.ask), []
            for (key, blocks), before, after in zip(stretches, values[::2], values[1::2], strict=True):
                changes = [due[key][block] for block in blocks]
                if after is None or (before is None and len(blocks) == 1):
                    unread += blocks
                elif before is not None and len(blocks) == 1:
                    found[key, blocks[0]] = _Change(after - before, True, before)
                elif before is not None and after - before == sum(changes):
                    for block, change in zip(blocks, changes, strict=True):
                        found[key, block], before = _Change(change, False, before), before + change
                else:
                    halves += [(key, blocks[: len(blocks) // 2]), (key, blocks[len(blocks) // 2 :])]
            stretches = halves
        return found, unread

    def _read_all(self, ends: Sequence[tuple[_Key, int]], ask: Ask) -> list[int | None]:
        return [self._context.integer_at(block, ask, partial(self._read, key), self._failure) for key, block in ends]

    def _read(self, key: _Key) -> int:
        held = self._rule.held(Account(key.name, key.holder), key.currency)
        return self._rule.accrued(key.name, key.currency, key.holder) if held is None else held


class _UnknownBlocks:
    """Counts a contract's logs whose dues are not known, since each may have moved any of its accounts."""

    def __init__(self, unknown: Sequence[Log], rule: Rule, memory: Memory) -> None:
        """A pool's own logs list all of its fees, whatever is known of its games' bets."""
        own = [log for log in unknown if log.address == rule.address or not isinstance(rule, Pool)]
        self._blocks, key = sorted(log.block_number for log in own), _UNKNOWN + rule.address
        self._earlier = memory.get(key, int, 0)
        if own:
            memory.put(key, self._earlier + len(own))

    def count_to(self, block_number: int) -> int:
        """Returns how many such logs came before this block."""
        return self._earlier + bisect_left(self._blocks, block_number)


def _losses(
    due: dict[_Key, dict[int, int]], actual: dict[tuple[_Key, int], _Change]
) -> dict[tuple[bytes, int], dict[str, int]]:
    """Returns who lost how much, by currency and block.

    Money that one account got in place of another costs the pool nothing, but any excess beyond that does.
    """
    changes: dict[tuple[bytes, int], Counter[str]] = {}
    for (key, block), change in actual.items():
        if excess := change.amount - due[key][block]:
            lost = changes.setdefault((key.currency, block), Counter())
            lost[key.name] += max(-excess, 0)
            lost["pool"] += excess
    return {place: dict(+lost) for place, lost in changes.items()}


def _wrong_change(key: _Key, entry: Entry, change: int, due: int, losses: dict[str, int]) -> Ruling:
    what = f"accrued {key.title(is_fee=True)}" if entry.is_fee else key.title(is_fee=False)
    if not entry.is_fee:
        losses = {"pool" if party == "pool" else "holder": loss for party, loss in losses.items()}
    template = f"had the {what} change by {{}} where the events say {{}}"
    fault = Fault("transfer", template, (change, due), {key.name: due}, {key.name: change}, losses)
    if entry.is_fee:
        return Ruling(entry.due, failed(fault), owed=(key.name, key.holder, due - change))
    return Ruling(entry.due, failed(fault), entry.amount + change - due)


def _unexplained(key: _Key, noticed_at: Due, held: int, due: int) -> Ruling:
    """Rules on a balance that was wrong before this log. The fault is not held against the log's own bet."""
    template = f"had {{}} in the {key.title(False)} before this block, where the events leave {{}}"
    losses = {"pool" if held > due else "holder": abs(held - due)}
    fault = Fault("transfer", template, (held, due), {key.name: due}, {key.name: held}, losses)
    apart = replace(noticed_at, line=PAYMENT, party=key.holder, placement=None)
    return Ruling(apart, failed(fault), owed=(PAYMENT, key.holder, due - held))


def _overdrawn(key: _Key, entry: Entry, held: int) -> Ruling:
    paid = -entry.amount
    template = f"paid out {{}} of {key.title(True)} where only {{}} had accrued"
    if not entry.is_fee:
        template = f"paid {{}} out of the {key.title(False)}, which held only {{}}"
    fault = Fault("transfer", template, (paid, held), {key.name: held}, {key.name: paid}, {"pool": paid - held})
    return Ruling(entry.due, failed(fault))
