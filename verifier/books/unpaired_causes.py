"""Says why a settlement or refund has no open bet."""

from collections.abc import Sequence

from msgspec import Struct

from verifier.books.memory import Memory
from verifier.books.records import BetRow, Contract
from verifier.books.source import ClosedBets, EarlierBet, Source
from verifier.evm.logs import Log

_LOST, _NUMBERING = b"undecodable:", b"numbering:"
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
        own_block = placed_at if self.is_own_block(contract, log, placed_at) else None
        if is_key_reused and self._take_lost(contract, own_block):
            return Cause(_UNREAD)
        # A player can place several bets in a block. In one that we did not read, we cannot count them.
        if earlier and (placed_at is None or earlier.was_placed or self._would_have_seen(contract, log, placed_at)):
            closed = f"closed in block {earlier.block_number}"
            return Cause(f"it was already {closed}", "double_settlement", f"a bet again that it had {closed}", earlier)
        if not self._would_have_seen(contract, log, placed_at):
            return Cause("it was, or may have been, placed outside the logs that were read")
        if self._take_lost(contract, own_block):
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

    def note_numbering(self, contract: Contract, placed_at: int, block_number: int) -> None:
        """Keeps the first block number that a contract gave for a placement, and the block that it was really in."""
        if _NUMBERING + contract.address not in self._memory.entries:
            self._memory.put(_NUMBERING + contract.address, (placed_at, block_number))

    def _numbering(self, contract: Contract) -> tuple[int, int] | None:
        return self._memory.get(_NUMBERING + contract.address, tuple[int, int] | None, None)  # type: ignore[arg-type]

    def is_own_block(self, contract: Contract, log: Log, placed_at: int | None) -> bool:
        """On Arbitrum and its like, a contract's `block.number` is another chain's."""
        numbering = self._numbering(contract)
        return placed_at is not None and placed_at <= log.block_number and (not numbering or len(set(numbering)) == 1)

    def _would_have_seen(self, contract: Contract, log: Log, placed_at: int | None) -> bool:
        if not self._source.is_gapless:
            return False
        if placed_at is not None:
            numbering = self._numbering(contract)
            if numbering and placed_at > numbering[0]:
                return True
            if self.is_own_block(contract, log, placed_at) and placed_at >= contract.settings.start_block:
                return True
        return self._source.starts_at_deployment(contract.address, contract.settings.start_block)

    def _take_lost(self, contract: Contract, placed_at: int | None) -> bool:
        key = _LOST + contract.address
        blocks = self._memory.get(key, list[int], [])
        block = next((block for block in blocks if placed_at in (None, block)), None)
        if block is not None:
            blocks.remove(block)
            self._memory.put(key, blocks)
        return block is not None
