"""YOLO Games, and any contract that has the same games under other names."""

from typing import Any, ClassVar

from verifier.books.book import Book
from verifier.books.records import Placement
from verifier.books.verdict import MAX_ROUNDS, Verdict
from verifier.casinos import yolo, yolo_games
from verifier.casinos.protocols.base import Handler
from verifier.casinos.protocols.yolo_mapping import Mapping
from verifier.casinos.protocols.yolo_rules import RuleHistory
from verifier.evm.logs import Log
from verifier.odds.chances import InvalidBetError
from verifier.odds.kelly import kelly_fraction
from verifier.settings import ContractSettings

GAMES: dict[str, yolo_games.Game] = {
    "yolo.flipper": yolo_games.flipper,
    "yolo.quantum": yolo_games.quantum,
    "yolo.dontfallin": yolo_games.dontfallin,
    "yolo.laserblast": yolo_games.laserblast,
}
_ONE_TILE = 1
"""A Don't Fall In bet does not say how far the player will go, so its stake is held to the most lenient cap."""


class YoloGame(Handler):
    TITLES: ClassVar = dict(zip(GAMES, ["Flipper", "Quantum", "Don't Fall In", "LaserBlast"], strict=True))
    OPTIONS: ClassVar = {"check_transfers", "fee_recipient", "rules", "abi", "events", "fields", "currency"}

    def __init__(self, settings: ContractSettings, book: Book) -> None:
        super().__init__(settings, book)
        self.rules = RuleHistory(settings)
        self._game = GAMES[settings.kind]
        self._mapping = mapping = Mapping(settings, self.rules)
        self._address = settings.address
        self._pairs_by_player = mapping.pairs_by_player
        self.route(mapping.placed, mapping.adapt(mapping.placed, self._place), is_placement=True)
        settle = self._settle_tiles if self._game is yolo_games.dontfallin else self._settle
        self.route(mapping.settled, mapping.adapt(mapping.settled, settle))
        if mapping.refunded:
            self.route(mapping.refunded, mapping.adapt(mapping.refunded, self._refund))
        self.ignore(*mapping.other_signatures)

    def _place(
        self,
        log: Log,
        bet_id: int,
        player: bytes,
        rounds: int,
        stake: int,
        currency: bytes,
        stop_gain: int,
        stop_loss: int,
        *choice: int,
    ) -> None:
        terms = yolo.Terms(stake, rounds, stop_gain, stop_loss, choice)
        placement = Placement(self.contract, log, bet_id, player, currency, stake * rounds, terms)
        self.book.place((self._address, bet_id, player if self._pairs_by_player else None), placement)
        if self.rules.caps_stakes:
            self._check_stake(placement, terms)

    def _check_stake(self, placement: Placement, terms: yolo.Terms) -> None:
        rules = self.rules.at(placement.log.block_number, placement.log.block_number)
        choice = (*terms.choice, _ONE_TILE) if self._game is yolo_games.dontfallin else terms.choice
        try:
            chances, _, lp_fee_bps = self._game(rules, choice, [])
        except InvalidBetError:
            return  # Its settlement will be reported.
        if rules.max_bet_factor_bps is not None:
            self.book.check_stake(placement, terms.stake, kelly_fraction(chances, lp_fee_bps), rules.max_bet_factor_bps)

    def _settle_tiles(
        self, log: Log, bet_id: int, player: bytes | None, lava: list[int], revealed: list[int], *rest: Any
    ) -> None:
        payouts, played, protocol_fee, lp_fee = rest
        self._settle(log, bet_id, player, lava, payouts, played, protocol_fee, lp_fee, revealed)

    def _settle(
        self,
        log: Log,
        bet_id: int,
        player: bytes | None,
        results: list[int],
        payouts: list[int],
        played: int,
        protocol_fee: int | None,
        lp_fee: int | None,
        revealed: list[int] | None = None,
    ) -> None:
        settlement = yolo.Settlement(results, payouts, played, lp_fee, protocol_fee)
        key = self._address, bet_id, player if self._pairs_by_player else None
        placement = self.book.take(key)
        if placement is None:
            booked = yolo.booked_amounts(self.rules.at(log.block_number, log.block_number), settlement)
            verdict = Verdict(min(played, len(results), MAX_ROUNDS), 0, booked)
            currency = self.contract.settings.currency
            self.book.settle_unpaired(self.contract, log, key, player, currency, verdict, self._placed_at(bet_id))
            return

        terms = placement.terms
        if revealed is not None:
            tiles = revealed[0] if len(revealed) == 1 == terms.rounds else 0
            terms = yolo.Terms(terms.stake, terms.rounds, terms.stop_gain, terms.stop_loss, (*terms.choice, tiles))
        rules = self.rules.at(placement.log.block_number, log.block_number)
        self.book.settle(log, placement, yolo.verify(self._game, rules, terms, settlement))

    def _refund(self, log: Log, bet_id: int, player: bytes, amount: int) -> None:
        key = self._address, bet_id, player if self._pairs_by_player else None
        self.book.refund(self.contract, log, key, player, amount, self._placed_at(bet_id))

    def _placed_at(self, bet_id: int) -> int | None:
        return bet_id if self._mapping.id_is_block else None

    def describe(self, terms: yolo.Terms) -> dict[str, Any]:
        choice = dict(zip(self._mapping.choice_names, terms.choice, strict=True))
        return {"stake": terms.stake, "stop_gain": terms.stop_gain, "stop_loss": terms.stop_loss, "choice": choice}
