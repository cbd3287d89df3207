"""Says why a settlement or refund has no open bet."""

from collections.abc import Sequence

from msgspec import Struct

from verifier.books.memory import Memory
from verifier.books.records import BetRow, Contract
from verifier.books.source import ClosedBets, EarlierBet, Source
from verifier.evm.logs import Log

_LOST = b"undecodable:"
_LOST_KEPT = 1_000
_UNREAD = "the log of its placement could not be decoded, or its rule could not read it"


class Cause(Struct):
    reason: str
    kind: str | None = None
    """Of the finding, if it is one."""
    what: str = ""
    """The bet, as the finding's message names it."""
    earlier: EarlierBet | None = None


class Unpaired:
    def __init__(self, source: Source, memory: Memory) -> None:
        self._source, self._memory = source, memory
        self.start_batch([])

    def start_batch(self, bets: Sequence[BetRow]) -> None:
        """`bets` grows as the batch goes on. It is indexed only on demand, as honest contracts never need that."""
        self._bets, self._indexed, self._closed = bets, 0, ClosedBets()

    def cause(self, contract: Contract, log: Log, bet_id: int, player: bytes | None, placed_at: int | None) -> Cause:
        """`player` is given if it is part of the bet's key, and `placed_at` if the log names the placement's block."""
        earlier = self._earlier_bet(contract, log, bet_id, player)
        is_key_reused = bool(earlier and earlier.player and bet_id == int.from_bytes(earlier.player))
        if is_key_reused and self._take_lost(contract, placed_at):
            return Cause(_UNREAD)
        # A player can place several bets in a block. In one that we did not read, we cannot count them.
        if earlier and (placed_at is None or earlier.was_placed or self._would_have_seen(contract, placed_at)):
            closed = f"closed in block {earlier.block_number}"
            return Cause(f"it was already {closed}", "double_settlement", f"a bet again that it had {closed}", earlier)
        if not self._would_have_seen(contract, placed_at):
            return Cause("it was, or may have been, placed outside the logs that were read")
        if self._take_lost(contract, placed_at):
            return Cause(_UNREAD)
        return Cause("it was never placed", "orphan", "a bet that was never placed")

    def note_lost_placement(self, contract: Contract, log: Log) -> None:
        key = _LOST + contract.address
        self._memory.put(key, [*self._memory.get(key, list[int], []), log.block_number][-_LOST_KEPT:])

    def _earlier_bet(self, contract: Contract, log: Log, bet_id: int, player: bytes | None) -> EarlierBet | None:
        self._closed.add(self._bets[self._indexed :])
        self._indexed = len(self._bets)
        recent = self._closed.find(contract, bet_id, player)
        if recent and recent.was_placed:
            return recent
        return self._source.earlier_bet(contract, bet_id, player, log) or recent

    def _would_have_seen(self, contract: Contract, placed_at: int | None) -> bool:
        if not self._source.is_gapless:
            return False
        if placed_at is None:
            return self._source.starts_at_deployment(contract.address, contract.settings.start_block)
        return placed_at >= contract.settings.start_block

    def _take_lost(self, contract: Contract, placed_at: int | None) -> bool:
        key = _LOST + contract.address
        blocks = self._memory.get(key, list[int], [])
        block = next((block for block in blocks if placed_at in (None, block)), None)
        if block is not None:
            blocks.remove(block)
            self._memory.put(key, blocks)
        return block is not None
