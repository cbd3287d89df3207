"""Says why a settlement or refund has no open bet."""

from collections.abc import Sequence

from msgspec import Struct

from verifier.books.memory import Memory
from verifier.books.records import BetRow, Contract
from verifier.books.source import ClosedBets, EarlierBet, Source
from verifier.evm.logs import Log

_UNDECODABLE = b"undecodable:"
_UNDECODABLE_KEPT = 1_000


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
        # A player can place several bets in a block. In one that we did not read, we cannot count them.
        if earlier and (placed_at is None or earlier.was_placed or self._would_have_seen(contract, placed_at)):
            closed = f"closed in block {earlier.block_number}"
            return Cause(f"it was already {closed}", "double_settlement", f"a bet again that it had {closed}", earlier)
        if not self._would_have_seen(contract, placed_at):
            return Cause("it was, or may have been, placed outside the logs that were read")
        if self._take_undecodable(contract, placed_at):
            return Cause("the log of its placement could not be decoded")
        return Cause("it was never placed", "orphan", "a bet that was never placed")

    def note_undecodable_placement(self, contract: Contract, log: Log) -> None:
        key = _UNDECODABLE + contract.address
        self._memory.put(key, [*self._memory.get(key, list[int], []), log.block_number][-_UNDECODABLE_KEPT:])

    def _earlier_bet(self, contract: Contract, log: Log, bet_id: int, player: bytes | None) -> EarlierBet | None:
        self._closed.add(self._bets[self._indexed :])
        self._indexed = len(self._bets)
        return self._source.earlier_bet(contract, bet_id, player, log) or self._closed.first(contract, bet_id, player)

    def _would_have_seen(self, contract: Contract, placed_at: int | None) -> bool:
        if not self._source.is_gapless:
            return False
        if placed_at is None:
            return self._source.starts_at_deployment(contract)
        return placed_at >= contract.settings.start_block

    def _take_undecodable(self, contract: Contract, placed_at: int | None) -> bool:
        key = _UNDECODABLE + contract.address
        blocks = self._memory.get(key, list[int], [])
        block = next((block for block in blocks if placed_at in (None, block)), None)
        if block is not None:
            blocks.remove(block)
            self._memory.put(key, blocks)
        return block is not None
