"""Whose randomness is believed. Anyone can deploy a contract that emits a provider's events."""

from collections.abc import Sequence

from verifier.books.book import Book
from verifier.books.contract import Contract
from verifier.books.faults import Fault
from verifier.books.memory import TRUST
from verifier.evm.addresses import checksummed
from verifier.rules import Oracle


class Trust:
    """Decides whose draws count for one game.

    It trusts the addresses that the configuration pins. With none, it trusts those that the provider publishes for the
    chain. With none of those either, it trusts the source of the game's first bet.
    """

    def __init__(self, contract: Contract, oracles: Sequence[Oracle], book: Book) -> None:
        self._pinned, self._memory, self._key = contract.settings.coordinator, book.memory, TRUST + contract.address
        self._published = {address for each in oracles for address in each.published.get(book.chain_id, ())}
        self._operators = {address for each in oracles for address in each.operators}
        self._first, self._reported = book.memory.get(self._key, tuple[list[bytes], list[bytes]], ([], []))
        """The contract and the operator of its first bet, and the addresses that have had a finding."""

    @property
    def awaits_first_bet(self) -> bool:
        return not self._first

    def basis(self, address: bytes) -> str | None:
        """Returns the reason that a contract or an operator is trusted, or None if it is not."""
        if address in self._pinned:
            return "is pinned in the configuration"
        if address in self._operators or (address in self._published and not self._pinned):
            return "its provider publishes"
        is_first = address in self._first and not (self._pinned or self._published)
        return "was the source of the game's first bet" if is_first else None

    def use(self, *addresses: bytes, is_first_bet: bool) -> Fault | None:
        """Notes a source that a bet has used or the game has named. Returns a fault once for each untrusted one."""
        if is_first_bet:
            self._first += [each for each in addresses if each not in self._first]
        elif not (self._first or self._pinned):
            return None  # It is judged when a bet uses it.
        strangers = [each for each in addresses if not self.basis(each) and each not in self._reported]
        self._reported += strangers
        if strangers or is_first_bet:
            self._memory.put(self._key, (self._first, self._reported))
        return self._fault(strangers[0]) if strangers else None

    def _fault(self, address: bytes) -> Fault:
        what = f"takes its randomness from {checksummed(address)}"
        advice = "None of its draws passes. If you trust that address, add it to `coordinator`."
        if self._pinned:
            return Fault("admin", f"{what}, which is not pinned", severity="critical", caveat=advice)
        if address in self._first:
            return Fault("admin", f"{what}, which its provider does not publish", caveat=advice)
        what += ", which its provider does not publish" if self._published else ", and not from its first bet's source"
        return Fault("admin", f"now {what}", severity="critical", caveat=advice)
