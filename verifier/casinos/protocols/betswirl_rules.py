"""A BetSwirl game's rules through time: from its own events, or from its getters where no event has told.

Getters are read at the block before a bet's, since a rule may change later in the bet's own block.
"""

from itertools import pairwise
from typing import Any

from verifier.books.records import Contract
from verifier.books.source import Source
from verifier.evm import abi
from verifier.evm.logs import Log

_NO_AFFILIATE = bytes(20)
_ID_IN_BET, _EDGE_IN_BET = 3, 5
"""Words of the reply to `bets(id)`."""

Table = tuple[Any, ...]
"""What a game needs beyond the bet: Keno's balls and draws, or a weighted game's weights and multipliers."""


class GameRules:
    """Throughout, None means "cannot be known"."""

    def __init__(self, contract: Contract, source: Source) -> None:
        self._contract, self._source = contract, source
        self._before_start = contract.settings.start_block - 1
        self._token_edges: dict[bytes, int] = {}
        self._token_edge_blocks: dict[bytes, int] = {}
        self._affiliate_edges: dict[tuple[bytes, bytes], int] = {}
        self._seen_from_first_edge: set[bytes] = set()
        self._tables: dict[bytes | int, Table] = {}

    def set_token_edge(self, log: Log, token: bytes, previous_bps: int, edge_bps: int) -> None:
        if not previous_bps:
            self._seen_from_first_edge.add(token)
        self._token_edges[token], self._token_edge_blocks[token] = edge_bps, log.block_number

    def set_affiliate_edge(self, _log: Log, token: bytes, affiliate: bytes, _previous_bps: int, edge_bps: int) -> None:
        self._affiliate_edges[token, affiliate] = edge_bps

    def set_table(self, _log: Log, token_or_config_id: bytes | int, first: Any, second: Any, *_: int) -> None:
        self._tables[token_or_config_id] = first, second

    def edge(self, log: Log, bet_id: int, token: bytes, affiliate: bytes) -> int | None:
        """For the bet that `log` places: the affiliate's edge if it is not 0, else the token's."""
        affiliate_edge = self._affiliate_edges.get((token, affiliate))
        if affiliate_edge is None and not self._would_have_seen(token, affiliate):
            affiliate_edge = self._read_edge(log, bet_id, token, affiliate)
            if affiliate_edge is None and not self._source.starts_at_deployment(self._contract):
                return None
        return affiliate_edge or self._token_edge(log, token)

    def _would_have_seen(self, token: bytes, affiliate: bytes) -> bool:
        """Whether an edge of this affiliate's would be among the logs."""
        if affiliate == _NO_AFFILIATE:
            return True
        if not self._source.is_gapless:  # A file that holds a token's first edge is taken to hold the later ones.
            return token in self._seen_from_first_edge
        # A bet in a token that no event gave an edge suggests a node that has dropped old logs without saying so.
        return token in self._token_edges and self._source.starts_at_deployment(self._contract)

    def _read_edge(self, log: Log, bet_id: int, token: bytes, affiliate: bytes) -> int | None:
        """The getter falls back on the token's edge, so its reply holds only until that changes."""
        since = self._token_edge_blocks.get(token, self._before_start)
        if since < log.block_number:
            return abi.word_at(self._read(log, since, "getAffiliateHouseEdge(address,address)", affiliate, token))
        # It changed earlier in this very block. Only the stored bet shows the edge in force between two transactions.
        bet = self._source.call(self._contract.address, abi.call_data("bets(uint256)", bet_id), since, since)
        return abi.word_at(bet, _EDGE_IN_BET) if abi.word_at(bet, _ID_IN_BET) == bet_id else None

    def _token_edge(self, log: Log, token: bytes) -> int | None:
        if token in self._token_edges:
            return self._token_edges[token]
        edge = abi.word_at(self._read(log, self._before_start, "tokens(address)", token))
        return 0 if edge is None and self._source.starts_at_deployment(self._contract) else edge

    def keno_table(self, log: Log, token: bytes) -> Table | None:
        if token in self._tables:
            return self._tables[token]
        reply = self._read(log, self._before_start, "tokenConfigurations(address)", token)
        balls, draws = abi.word_at(reply, 0), abi.word_at(reply, 1)
        return None if draws is None else (balls, draws)

    def weighted_table(self, log: Log, config_id: int) -> Table | None:
        """A configuration never changes once it is added."""
        if config_id not in self._tables:
            table = _decode_game_config(self._read(log, self._before_start, "gameConfigs(uint32)", config_id))
            if table is None:
                return None
            self._tables[config_id] = table
        return self._tables[config_id]

    def _read(self, log: Log, since: int, signature: str, *arguments: int | bytes) -> bytes | None:
        data = abi.call_data(signature, *arguments)
        return self._source.call(self._contract.address, data, log.block_number - 1, since)


def _decode_game_config(reply: bytes | None) -> Table | None:
    """The getter gives running totals of the weights."""
    if not reply:
        return None
    try:
        [[totals, multipliers, _, _]] = abi.decode_values(["(uint72[],uint64[],uint64,uint32)"], reply)
    except abi.UndecodableError:
        return None
    weights = [total - before for before, total in pairwise([0, *totals])]
    return (weights, multipliers) if min(weights, default=0) >= 0 else None
