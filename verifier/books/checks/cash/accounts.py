"""Fees that stay in a contract until they are withdrawn, held against its getters and against those withdrawals."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from functools import partial

from msgspec import Struct

from verifier.books.checks import failed
from verifier.books.checks.cash.due import Due, Ruling, doubt
from verifier.books.faults import Fault, literal
from verifier.books.memory import Memory
from verifier.books.source import Source
from verifier.evm.addresses import checksummed
from verifier.evm.evidence import Ask
from verifier.rules import Pool, Rule

UNREAD = "the fees accrued in its block could not be read"


class Account(Struct, frozen=True, gc=False):
    recipient: str
    currency: bytes
    holder: bytes | None

    @property
    def key(self) -> bytes:
        return self.currency + (self.holder or b"") + self.recipient.encode()

    def __str__(self) -> str:
        return literal(f"{self.recipient} fees" + (f" of {checksummed(self.holder)}" if self.holder else ""))


Stretch = tuple[Account, list[int]]
"""Blocks in which the account should have changed."""


class Accounts:
    """One contract's."""

    def __init__(self, rule: Rule, source: Source, memory: Memory) -> None:
        self._rule, self._context, self._source, self._memory = rule, rule._context, source, memory
        self._key = b"accrued:" + rule.address
        self._entries: dict[Account, list[tuple[Due, int]]] = {}
        self._overdrawn: set[Due] = set()
        """Withdrawals that have been reported already. The getter can only say the same again."""

    def enter(self, account: Account, due: Due, amount: int) -> None:
        """A withdrawal is negative. `due` takes the ruling."""
        self._entries.setdefault(account, []).append((due, amount))

    def check(self, unknown_blocks: Container[int]) -> Iterator[Ruling]:
        """Ends a batch. In `unknown_blocks`, a bet may have added fees that were not entered."""
        entries, self._entries = self._entries, {}
        expected: dict[Account, dict[int, int]] = {}
        for account, changes in entries.items():
            yield from self._check_withdrawals(account, changes)
            by_block = expected[account] = {}
            for due, amount in changes:
                by_block[due.log.block_number] = by_block.get(due.log.block_number, 0) + amount
        actual = self._changes(expected) if expected else {}
        # A contract that answers only some of its getters may not be the one that the rule describes.
        unread = {block for account, blocks in expected.items() for block in blocks if (account, block) not in actual}
        losses = _losses(expected, actual)
        for account, changes in entries.items():
            wrong = {block for block, change in expected[account].items() if actual.get((account, block)) != change}
            by_wrong_block: dict[int, list[Due]] = {}
            for due, _ in changes if wrong else ():
                if due.log.block_number in wrong:
                    by_wrong_block.setdefault(due.log.block_number, []).append(due)
            for block, dues in by_wrong_block.items():
                if block in unread:
                    yield from doubt(dues, UNREAD)
                elif block in unknown_blocks and not isinstance(self._rule, Pool):
                    yield from doubt(dues, "its block also holds a bet whose fees are not known")
                elif dues[0] not in self._overdrawn:
                    lost = losses.pop((account.currency, block), {})
                    fault = _wrong_accrual(account, actual[account, block], expected[account][block], lost)
                    yield Ruling(dues[0], failed(fault))
                    yield from doubt(dues[1:], "the fees accrued in its block are wrong, and may be another bet's")
        self._overdrawn.clear()

    def _check_withdrawals(self, account: Account, changes: Sequence[tuple[Due, int]]) -> Iterator[Ruling]:
        """From the logs alone, so it holds on a node that has no old state. Only a pool's logs list every fee."""
        key = self._key + account.key
        held = self._memory.get(key, int, 0)
        for due, amount in changes:
            if held + amount < 0 and isinstance(self._rule, Pool) and self._source.starts_at_deployment(*self._start):
                template = f"paid out {{}} of {account} where only {{}} had accrued"
                named = {account.recipient: held}, {account.recipient: -amount}
                self._overdrawn.add(due)
                yield Ruling(
                    due, failed(Fault("transfer", template, (-amount, held), *named, {"pool": -amount - held}))
                )
            held = max(held + amount, 0)
        self._memory.put(key, held)

    @property
    def _start(self) -> tuple[bytes, int]:
        return self._rule.address, self._rule.settings.start_block

    def _changes(self, due: dict[Account, dict[int, int]]) -> dict[tuple[Account, int], int]:
        """What each account changed by in each block. One that was read in a stretch that agrees changed as due."""
        first, last = (limit(limit(blocks) for blocks in due.values()) for limit in (min, max))
        kept, refused = self._source.accruals(self._rule.address, first, last)
        stored = {(block, key): (int(change), is_exact) for block, key, change, is_exact in kept}
        known: dict[tuple[Account, int], int] = {}
        stretches: list[Stretch] = []
        for account, by_block in due.items():
            key, unread = account.key, []
            for block, change_due in by_block.items():
                change, is_exact = stored.get((block, key), (None, False))
                if change is not None and (is_exact or change == change_due):
                    known[account, block] = change
                elif block not in refused:
                    unread.append(block)
            stretches += [(account, unread)] if unread else []
        if stretches:
            found, unread = self._bisect(stretches, due)
            known |= {(account, block): change for account, block, change, _ in found}
            stored |= {(block, account.key): (change, is_exact) for account, block, change, is_exact in found}
            rows = [(*place, str(change), is_exact) for place, (change, is_exact) in stored.items()] if found else []
            self._source.keep_accruals(self._rule.address, [row for row in rows if first <= row[0] <= last], unread)
        return known

    def _bisect(
        self, stretches: list[Stretch], due: dict[Account, dict[int, int]]
    ) -> tuple[list[tuple[Account, int, int, bool]], list[int]]:
        """Returns the changes, each with whether its own block was read, and the blocks that could not be."""
        found: list[tuple[Account, int, int, bool]] = []
        unread: list[int] = []
        while stretches:
            ends = [(account, block) for account, blocks in stretches for block in (blocks[0] - 1, blocks[-1])]
            self._source.fetch_ahead(partial(self._read_all, ends))
            values, halves = self._read_all(ends, self._source.ask), []
            for (account, blocks), before, after in zip(stretches, values[::2], values[1::2], strict=True):
                changes = [due[account][block] for block in blocks]
                if after is None or (before is None and len(blocks) == 1):
                    unread += blocks
                elif before is not None and len(blocks) == 1:
                    found.append((account, blocks[0], after - before, True))
                elif before is not None and after - before == sum(changes):
                    found += [(account, block, change, False) for block, change in zip(blocks, changes, strict=True)]
                else:
                    halves += [(account, blocks[: len(blocks) // 2]), (account, blocks[len(blocks) // 2 :])]
            stretches = halves
        return found, unread

    def _read_all(self, ends: Sequence[tuple[Account, int]], ask: Ask) -> list[int | None]:
        return [self._read(account, block, ask) for account, block in ends]

    def _read(self, account: Account, block_number: int, ask: Ask) -> int | None:
        accrued = partial(self._rule.accrued, account.recipient, account.currency, account.holder)
        return self._context.integer_at(block_number, ask, accrued)


def _losses(
    due: dict[Account, dict[int, int]], actual: dict[tuple[Account, int], int]
) -> dict[tuple[bytes, int], dict[str, int]]:
    """By currency and block. What one recipient got of another's fee costs the pool nothing, but any more does."""
    changes: dict[tuple[bytes, int], Counter[str]] = {}
    for (account, block), change in actual.items():
        if excess := change - due[account][block]:
            lost = changes.setdefault((account.currency, block), Counter())
            lost[account.recipient] += max(-excess, 0)
            lost["pool"] += excess
    return {place: dict(+lost) for place, lost in changes.items()}


def _wrong_accrual(account: Account, change: int, due: int, losses: dict[str, int]) -> Fault:
    name, template = account.recipient, f"had the accrued {account} change by {{}} where the events say {{}}"
    return Fault("transfer", template, (change, due), {name: due}, {name: change}, losses)
