"""BetSwirl's games. A bet takes its rules at placement, and its fee split from the Bank's logs before its Roll."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

from verifier.books.book import Book
from verifier.books.records import Placement
from verifier.books.verdict import MAX_ROUNDS, Verdict
from verifier.casinos import betswirl, betswirl_games
from verifier.casinos.protocols.base import Handler
from verifier.casinos.protocols.betswirl_bank import BetSwirlBank
from verifier.casinos.protocols.betswirl_rules import GameRules, Table
from verifier.evm import abi
from verifier.evm.logs import Log
from verifier.settings import ContractSettings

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
    "SetMaxColors(uint8,uint8)",
    "SetRefundTime(uint64,uint64)",
    "SetVRFCallbackGasBase(address,uint32,uint32)",
    "SetVRFSubId(address,uint256,uint256)",
    "Unpaused(address)",
)


class BetSwirlGame(Handler):
    TITLES: ClassVar = dict(zip(_GAMES, ["CoinToss", "Dice", "Roulette", "Keno", "The weighted game"], strict=True))
    OPTIONS: ClassVar = {"check_transfers"}

    def __init__(self, settings: ContractSettings, book: Book) -> None:
        super().__init__(settings, book)
        self._game = _GAMES[settings.kind]
        self._banks: list[BetSwirlBank] = []
        self._rules = rules = GameRules(self.contract, book.source)
        events = abi.packaged_events(settings.kind)
        self._choice_name = events["Roll"]["inputs"][4]["name"]
        self.route(events["PlaceBet"], self._place, is_placement=True)
        self.route(events["Roll"], self._roll)
        self.route(events["BetRefunded"], self._refund)
        self._route_rule(events["SetHouseEdge"], rules.set_token_edge)
        self._route_rule(events["SetAffiliateHouseEdge"], rules.set_affiliate_edge)
        for name in events.keys() & {"TokenConfigUpdated", "GameConfigAdded"}:
            self._route_rule(events[name], rules.set_table)
        self.ignore(*_ADMIN_EVENTS)

    def _route_rule(self, event: abi.Event, apply: Callable[..., None]) -> None:
        def handle(log: Log, *values: Any) -> None:
            self.remember(log)
            apply(log, *values)

        self.route(event, handle)

    def meet(self, others: Sequence[Handler]) -> None:
        self._banks = [other for other in others if isinstance(other, BetSwirlBank)]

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
        in_force = self._rules.edge(log, bet_id, token, affiliate), self._table(log, token, choice)
        placement = Placement(self.contract, log, bet_id, player, token, stake * rounds, (terms, *in_force))
        self.book.place((self.contract.address, bet_id, None), placement)

    def _table(self, log: Log, token: bytes, choice: int) -> Table | None:
        if self._game is betswirl_games.keno:
            return self._rules.keno_table(log, token)
        if self._game is betswirl_games.weighted:
            return self._rules.weighted_table(log, choice)
        return ()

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
        bank, entry = self._take_bank_entry(log, token)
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
            rates_bps = bank.rates(log, token) if bank else None
            verdict = betswirl.verify(partial(self._game, table=table), terms, roll, entry, edge_bps, rates_bps)
            if not entry and self._should_have_entry(log):
                verdict.reason = "the Bank logged nothing for it"
        self.book.settle(log, placement, verdict, fees_are_sent=False)

    def _take_bank_entry(self, log: Log, token: bytes) -> tuple[BetSwirlBank | None, betswirl.BankEntry | None]:
        """Also makes that Bank the bet's pool: a bet that no Bank booked has moved no bankroll."""
        for bank in self._banks:
            if entry := bank.take_entry(log, token):
                self.book.pools[self.contract.address, token] = bank
                return bank, entry
        self.book.pools.pop((self.contract.address, token), None)
        return None, None

    def _should_have_entry(self, log: Log) -> bool:
        is_followed = any(bank.contract.settings.start_block <= log.block_number for bank in self._banks)
        return is_followed and self.book.source.is_gapless

    def _refund(self, log: Log, bet_id: int, player: bytes, amount: int) -> None:
        self.book.refund(self.contract, log, (self.contract.address, bet_id, None), player, amount, None)

    def describe(self, terms: tuple[betswirl.Terms, int | None, Table]) -> dict[str, Any]:
        bet, edge_bps, _ = terms
        choice = {self._choice_name: bet.choice, "houseEdge": edge_bps}
        return {"stake": bet.stake, "stop_gain": bet.stop_gain, "stop_loss": bet.stop_loss, "choice": choice}
