"""BetSwirl's games. Their rules come from their own events, or from their getters when indexing starts late."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

from indexer import abi
from indexer.book import Book
from indexer.logs import Log
from indexer.protocols.base import Handler
from indexer.protocols.betswirl_bank import BetSwirlBank
from indexer.records import Placement
from indexer.settings import ContractSettings
from verifier import betswirl, betswirl_games
from verifier.verdict import MAX_ROUNDS, Verdict

_GAMES: dict[str, Any] = {
    "betswirl.cointoss": betswirl_games.cointoss,
    "betswirl.dice": betswirl_games.dice,
    "betswirl.roulette": betswirl_games.roulette,
    "betswirl.keno": betswirl_games.keno,
    "betswirl.weighted": betswirl_games.weighted,
}
_ADMIN_EVENTS = (
    "CoordinatorSet(address)",
    "DistributeTokenVRFFees(address,uint256)",
    "OwnershipTransferRequested(address,address)",
    "OwnershipTransferred(address,address)",
    "Paused(address)",
    "SetChainlinkConfig(uint16,bytes32,address,uint32,bool)",
    "SetMaxCallGas(uint256,uint256)",
    "SetRefundTime(uint64,uint64)",
    "SetVRFCallbackGasBase(address,uint32,uint32)",
    "SetVRFSubId(address,uint256,uint256)",
    "Unpaused(address)",
)
_NO_AFFILIATE = bytes(20)
_EDGE_IN_BET = 5
"""The word of `bets(id)` that holds the edge."""

Table = tuple[Any, ...]
"""What a game needs beyond the bet: Keno's balls and draws, or a weighted game's weights and multipliers."""


class BetSwirlGame(Handler):
    TITLES: ClassVar = dict(zip(_GAMES, ["CoinToss", "Dice", "Roulette", "Keno", "The weighted game"], strict=True))
    OPTIONS: ClassVar = {"check_transfers"}

    def __init__(self, settings: ContractSettings, book: Book) -> None:
        super().__init__(settings, book)
        self._game = _GAMES[settings.kind]
        self._banks: list[BetSwirlBank] = []
        self._token_edges: dict[bytes, tuple[int, int]] = {}
        """By token: the edge, and the block that set it."""
        self._affiliate_edges: dict[tuple[bytes, bytes], int] = {}
        self._seen_from_first_edge: set[bytes] = set()
        self._tables: dict[bytes | int, Table] = {}
        events = abi.packaged_events(settings.kind)
        self._choice_name = events["Roll"]["inputs"][4]["name"]
        self.route(events["PlaceBet"], self._place, is_placement=True)
        for name, handle in {
            "Roll": self._roll,
            "BetRefunded": self._refund,
            "SetHouseEdge": self._set_token_edge,
            "SetAffiliateHouseEdge": self._set_affiliate_edge,
            "TokenConfigUpdated": self._set_table,
            "GameConfigAdded": self._set_table,
        }.items():
            if name in events:
                self.route(events[name], handle)  # type: ignore[arg-type]
        self.ignore(*_ADMIN_EVENTS)

    def meet(self, others: Sequence[Handler]) -> None:
        self._banks = [other for other in others if isinstance(other, BetSwirlBank)]

    def _set_token_edge(self, log: Log, token: bytes, previous_bps: int, edge_bps: int) -> None:
        self.remember(log)
        if not previous_bps:
            self._seen_from_first_edge.add(token)
        self._token_edges[token] = edge_bps, log.block_number

    def _set_affiliate_edge(self, log: Log, token: bytes, affiliate: bytes, _previous_bps: int, edge_bps: int) -> None:
        self.remember(log)
        self._affiliate_edges[token, affiliate] = edge_bps

    def _set_table(self, log: Log, token_or_config_id: bytes | int, first: Any, second: Any, *_: int) -> None:
        self.remember(log)
        self._tables[token_or_config_id] = first, second

    def _place(
        self,
        log: Log,
        bet_id: int,
        player: bytes,
        token: bytes,
        stake: int,
        _vrf_cost: int,
        choice: int,
        affiliate: bytes,
        rounds: int,
        stop_gain: int,
        stop_loss: int,
    ) -> None:
        """Rules are read now, since a node keeps a block's state for only a few minutes."""
        terms = betswirl.Terms(stake, rounds, stop_gain, stop_loss, choice, affiliate)
        in_force = self._edge(log, bet_id, token, affiliate), self._table(log, token, choice)
        placement = Placement(self.contract, log, bet_id, player, token, stake * rounds, (terms, *in_force))
        self.book.place((self.contract.address, bet_id, None), placement)

    def _edge(self, log: Log, bet_id: int, token: bytes, affiliate: bytes) -> int | None:
        source, start_block = self.book.source, self.contract.settings.start_block
        affiliate_edge = self._affiliate_edges.get((token, affiliate))
        if affiliate_edge:
            return affiliate_edge
        token_edge, set_in_block = self._token_edges.get(token, (None, start_block - 1))
        if source.starts_at_deployment(self.contract):
            return token_edge or 0
        # A file that holds a token's first edge is taken to hold the later ones.
        is_whole_story = not source.is_gapless and token in self._seen_from_first_edge
        if affiliate_edge == 0 or affiliate == _NO_AFFILIATE or is_whole_story:
            if token_edge is not None:
                return token_edge
            return abi.word_at(self._read(log, start_block - 1, "tokens(address)", token))
        if set_in_block < log.block_number:
            return abi.word_at(
                self._read(log, set_in_block, "getAffiliateHouseEdge(address,address)", affiliate, token)
            )
        # The token's edge changed earlier in this block, so the block before says nothing of the edge in force.
        bet = source.call(self.contract.address, abi.call_data("bets(uint256)", bet_id), set_in_block, set_in_block)
        return abi.word_at(bet, _EDGE_IN_BET)

    def _table(self, log: Log, token: bytes, choice: int) -> Table | None:
        since = self.contract.settings.start_block - 1
        if self._game is betswirl_games.keno:
            return self._tables.get(token) or _keno_table(self._read(log, since, "tokenConfigurations(address)", token))
        if self._game is betswirl_games.weighted:
            if choice not in self._tables and (
                table := _weighted_table(self._read(log, 0, "gameConfigs(uint32)", choice))
            ):
                self._tables[choice] = table
            return self._tables.get(choice)
        return ()

    def _read(self, log: Log, since: int, signature: str, *arguments: int | bytes) -> bytes | None:
        data = abi.call_data(signature, *arguments)
        return self.book.source.call(self.contract.address, data, log.block_number - 1, since)

    def _roll(
        self,
        log: Log,
        bet_id: int,
        player: bytes,
        token: bytes,
        wagered: int,
        choice: int,
        rolled: list[int],
        payout: int,
    ) -> None:
        roll = betswirl.Roll(wagered, choice, rolled, payout)
        banks = [bank for bank in self._banks if bank.contract.settings.start_block <= log.block_number]
        bank, entry = next(((bank, entry) for bank in banks if (entry := bank.take_entry(log, token))), (None, None))
        if bank:
            self.book.pools[self.contract.address, token] = bank
        else:
            self.book.pools.pop((self.contract.address, token), None)
        verdict = Verdict(min(len(rolled), MAX_ROUNDS), wagered, betswirl.booked_amounts(roll, entry))
        key = self.contract.address, bet_id, None
        placement = self.book.take(key)
        if placement is None:
            self.book.settle_unpaired(self.contract, log, key, player, token, verdict, None)
            return

        terms, edge_bps, table = placement.terms
        if (player, token) != (placement.player, placement.currency):
            verdict.faults = [betswirl.changed_hands()]
        elif table is None:
            verdict.reason = "the game's configuration is unknown"
        else:
            rates_bps = bank.rates(log, token) if bank and payout else None
            verdict = betswirl.verify(partial(self._game, table=table), terms, roll, entry, edge_bps, rates_bps)
            if banks and not entry and self.book.source.is_gapless:
                verdict.reason = "the Bank logged nothing for it"
        self.book.settle(log, placement, verdict, fees_are_sent=False)

    def _refund(self, log: Log, bet_id: int, player: bytes, amount: int) -> None:
        self.book.refund(self.contract, log, (self.contract.address, bet_id, None), player, amount, None)

    def describe(self, terms: tuple[betswirl.Terms, int | None, Table]) -> dict[str, Any]:
        bet, edge_bps, _ = terms
        choice = {self._choice_name: bet.choice, "houseEdge": edge_bps}
        return {"stake": bet.stake, "stop_gain": bet.stop_gain, "stop_loss": bet.stop_loss, "choice": choice}


def _keno_table(reply: bytes | None) -> Table | None:
    balls, draws = abi.word_at(reply, 0), abi.word_at(reply, 1)
    return None if draws is None else (balls, draws)


def _weighted_table(reply: bytes | None) -> Table | None:
    """The getter gives running totals of the weights."""
    try:
        [[totals, multipliers, _, _]] = abi.decode_values(["(uint72[],uint64[],uint64,uint32)"], reply or b"")
    except abi.UndecodableError:
        return None
    weights = [total - before for before, total in zip([0, *totals], totals, strict=False)]
    return (weights, multipliers) if min(weights, default=0) >= 0 else None
