"""What deriving needs to know beyond the logs in hand."""

from collections.abc import Callable, Collection, Container, Mapping, Sequence
from typing import Any

from msgspec import Struct

from verifier.books.contract import Contract
from verifier.books.rows import BetRow
from verifier.evm.addresses import checksummed
from verifier.evm.evidence import Ids, Lookup, Search, Seen, Transfer
from verifier.evm.logs import Header, Log
from verifier.evm.tokens import NATIVE, UNKNOWN_TOKEN, Token
from verifier.rules.context import Ask, History

Reading = tuple[int, int]
"""A pool's assets and supply."""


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
            by_player = self._by_id.setdefault((bet.contract, bet.bet_id), {})
            for player in (bet.player, None):
                if bet.placed_block is not None or player not in by_player:
                    by_player[player] = EarlierBet(
                        bet.block_number, bet.player, bet.currency, bet.placed_block is not None
                    )

    def find(self, contract: Contract, bet_id: int, player: bytes | None) -> EarlierBet | None:
        return self._by_id.get((contract.address, bet_id), {}).get(player)


class Source(History):
    """For logs with no chain behind them, as in a file: nothing can be read, and any log may be missing.

    Throughout, None means "cannot be known".
    """

    is_dry_run = False
    """Whether it only notes what the rules ask, so that nothing else need be worked out."""
    keeps_tallies = False
    """Whether a batch's `resting_tallies` are stored."""
    is_asked_often = False
    """Whether this batch has had to ask several things one by one, so that `gather` would pay."""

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
        """With this id, and this player if given, from an earlier batch: the last that was paired, else the first."""
        return self._closed.find(contract, bet_id, player)

    def earlier_logs(self, addresses: Sequence[bytes], first: int, last: int, most: int) -> list[Log] | None:
        """All of these contracts' in blocks that are not followed. None if they are over `most`, or cost too much."""
        return None

    def logs_left_open(self, addresses: Sequence[bytes], before_block: int) -> list[Log]:
        """The transactions that placed the bets which were open when an earlier run of blocks ended."""
        return []

    def resting_tallies(self, players: Collection[bytes]) -> Mapping[bytes, bytes]:
        return {}

    def gather(self, dry_run: Callable[["Source"], object]) -> int:
        """Fetches, many at once, what `dry_run` asks of the source that it is given. Returns how many."""
        return 0

    def pool_reading(
        self, pool: bytes, currency: bytes, block_number: int, read: Callable[[Ask], Reading | None]
    ) -> Reading | None:
        return None

    def note_opening_shares(
        self, pool: bytes, holder: bytes, block_number: int, read: Callable[[Ask], int | None]
    ) -> None:
        """Keeps what a holder had before the pool's start block, for statements."""

    def last_block_before(self, seconds: int, low: Header, high: Header) -> tuple[Header, int] | None:
        """Also returns the next block's time."""
        return None

    def transfers(self, logs: Sequence[Log]) -> list[list[Transfer] | None]:
        """The token transfers of each log's transaction."""
        return [None] * len(logs)

    def stored_receipts(self, logs: Sequence[Log]) -> Collection[bytes]:
        """Those of the logs' transactions whose `transfers` cost no request."""
        return ()

    def search(
        self, search: Search, blocks: Mapping[bytes, Sequence[int]], *, may_fetch: bool
    ) -> tuple[list[Seen], set[tuple[bytes, int]]]:
        """`blocks` are in order, by contract. Also returns those that could not be searched."""
        return [], {(address, block) for address, numbers in blocks.items() for block in numbers}

    def search_from(
        self, search: Search, address: bytes, first: int, last: int, ids: Ids | None, *, may_fetch: bool
    ) -> tuple[list[Seen] | None, int]:
        """The logs of a run of blocks from `first`, and its last block. `ids` narrows the second topic."""
        return None, last

    def look_up(self, kind: Lookup, wanted: Sequence[tuple[int, bytes]]) -> Sequence[bytes | None]:
        """`wanted` is in order of block."""
        return [None] * len(wanted)

    def may_have(self, kind: Lookup, first_block: int, newest: tuple[int, bytes]) -> bool:
        """False if `look_up` would find nothing from this block up to that of `newest`, which it may try."""
        return False

    def has_node(self, block_number: int) -> bool:
        """If not, this block is derived again when there is one."""
        return False

    def kept(self, key: bytes, first_block: int, last_block: int) -> tuple[list[Any], Container[int]]:
        """The rows that `keep` was given, and the blocks that could not be read."""
        return [], ()

    def keep(self, key: bytes, rows: Sequence[Sequence[Any]], unread_blocks: Sequence[int]) -> None:
        """Each row begins with its block, and goes when that leaves the chain."""
