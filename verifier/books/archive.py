"""What is kept beside the books: the bets of earlier batches, and the figures that reports read too."""

from collections.abc import Callable, Collection, Mapping, Sequence

from msgspec import Struct

from verifier.books.contract import Contract
from verifier.books.rows import BetRow
from verifier.evm.addresses import checksummed
from verifier.evm.evidence import Ask
from verifier.evm.logs import Header, Log
from verifier.evm.tokens import NATIVE, UNKNOWN_TOKEN, Token

Reading = tuple[int, int]
"""A pool's assets and supply."""


class EarlierBet(Struct, gc=False):
    block_number: int
    player: bytes | None
    currency: bytes | None
    was_placed: bool = True
    """Whether the log that placed the bet was seen."""


class ClosedBets:
    """Finds closed bets by contract and id, and optionally by player."""

    def __init__(self) -> None:
        self._by_id: dict[tuple[bytes, int], dict[bytes | None, EarlierBet]] = {}

    def add(self, bets: Sequence[BetRow]) -> None:
        for bet in bets:
            by_player = self._by_id.setdefault((bet.contract, bet.bet_id), {})
            for player in (bet.player, None):
                if bet.placed_block is not None or player not in by_player:
                    by_player[player] = EarlierBet(
                        bet.block_number, bet.player, bet.currency, bet.placed_block is not None
                    )

    def find(self, contract: Contract, bet_id: int, player: bytes | None) -> EarlierBet | None:
        return self._by_id.get((contract.address, bet_id), {}).get(player)


class Archive:
    """The base archive keeps everything in memory. It has no node, so it cannot fill in a missing figure."""

    keeps_tallies = False
    """Whether a batch's `resting_tallies` are stored."""

    def __init__(self, native_symbol: str = "ETH") -> None:
        self.tokens = {NATIVE: Token(native_symbol, 18)}
        self._closed = ClosedBets()

    def note_closed(self, bets: Sequence[BetRow]) -> None:
        self._closed.add(bets)

    def earlier_bet(self, contract: Contract, bet_id: int, player: bytes | None, before: Log) -> EarlierBet | None:
        """Finds a closed bet of an earlier batch by its id, and by its player if one is given.

        Of several, it returns the last whose placement was seen, or else the first.
        """
        return self._closed.find(contract, bet_id, player)

    def logs_left_open(self, addresses: Sequence[bytes], before_block: int) -> list[Log]:
        """Returns the logs of the transactions that placed the bets left open when an earlier segment ended."""
        return []

    def resting_tallies(self, players: Collection[bytes]) -> Mapping[bytes, bytes]:
        return {}

    def token(self, currency: bytes | None) -> Token:
        if currency is None:
            return UNKNOWN_TOKEN
        return self.tokens.get(currency) or Token(f"base units of {checksummed(currency)}", 0)

    def pool_reading(
        self, pool: bytes, currency: bytes, block_number: int, read: Callable[[Ask], Reading | None]
    ) -> Reading | None:
        return None

    def note_opening_shares(
        self, pool: bytes, holder: bytes, block_number: int, read: Callable[[Ask], int | None]
    ) -> None:
        """Keeps what a holder had before the pool's start block, for statements."""

    def last_block_before(self, seconds: int, low: Header, high: Header) -> tuple[Header, int] | None:
        """Returns the last block before this time, and the time of the block after it."""
        return None
