"""What deriving needs to know beyond the logs in hand."""

from collections.abc import Sequence

from msgspec import Struct

from verifier.books.records import BetRow, Contract
from verifier.evm.addresses import checksummed
from verifier.evm.logs import Header, Log
from verifier.evm.tokens import NATIVE, UNKNOWN_TOKEN, Token

Transfer = tuple[bytes, bytes, bytes, int]
"""Token, sender, receiver and amount."""


class EarlierBet(Struct, gc=False):
    block_number: int
    player: bytes | None
    currency: bytes | None
    was_placed: bool = True
    """Whether its placement was seen."""


class ClosedBets:
    def __init__(self) -> None:
        self._by_id: dict[tuple[bytes, int], dict[bytes | None, EarlierBet]] = {}

    def add(self, bets: Sequence[BetRow]) -> None:
        for bet in bets:
            earlier = EarlierBet(bet.block_number, bet.player, bet.currency, bet.placed_block is not None)
            self._by_id.setdefault((bet.contract, bet.bet_id), {}).setdefault(bet.player, earlier)

    def first(self, contract: Contract, bet_id: int, player: bytes | None) -> EarlierBet | None:
        by_player = self._by_id.get((contract.address, bet_id), {})
        return by_player.get(player) if player else next(iter(by_player.values()), None)


class Source:
    """For logs with no chain behind them, as in a file: nothing can be read, and any log may be missing.

    Throughout, None means "cannot be known".
    """

    is_gapless = False
    """Whether the logs are all that the contracts emitted from their `start_block` on."""

    def __init__(self, native_symbol: str = "ETH") -> None:
        self.tokens = {NATIVE: Token(native_symbol, 18)}
        self._closed = ClosedBets()

    def token(self, currency: bytes | None) -> Token:
        if currency is None:
            return UNKNOWN_TOKEN
        return self.tokens.get(currency) or Token(f"base units of {checksummed(currency)}", 0)

    def note_closed(self, bets: Sequence[BetRow]) -> None:
        self._closed.add(bets)

    def earlier_bet(self, contract: Contract, bet_id: int, player: bytes | None, before: Log) -> EarlierBet | None:
        """The first with this id, and this player if given, that an earlier batch closed."""
        return self._closed.first(contract, bet_id, player)

    def starts_at_deployment(self, contract: Contract) -> bool:
        return False

    def call(self, address: bytes, data: bytes, block_number: int, since: int) -> bytes | None:
        """A getter's reply at the end of a block. The caller knows that it has not changed from block `since` on."""
        return None

    def pool_reading(self, pool: bytes, block_number: int) -> tuple[int, int] | None:
        """`totalAssets` and `totalSupply`."""
        return None

    def last_block_before(self, seconds: int, low: Header, high: Header) -> tuple[Header, int] | None:
        """Also returns the next block's time."""
        return None

    def transfers(self, logs: Sequence[Log]) -> list[list[Transfer] | None]:
        """The token transfers of each log's transaction."""
        return [None] * len(logs)
