"""How a YOLO Games bet is placed and settled, whichever the game."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any, ClassVar

from msgspec.structs import replace

from verifier.casinos.yolo.mapping import FieldMapping
from verifier.casinos.yolo.settings import RuleHistory, Rules
from verifier.rules import (
    BPS,
    NATIVE,
    Abi,
    Amounts,
    Bet,
    Game,
    InvalidBetError,
    Option,
    Play,
    Refund,
    Settlement,
    kelly_fraction,
)

FEE_OPTIONS = {
    "lp_fee_bps": Option(
        "LP fee, bps", "the LP fee, in place of the configured or published one. 100 is 1%.", range(BPS + 1)
    ),
    "protocol_fee_bps": Option(
        "Protocol fee, bps", "the protocol fee, in place of the configured or published one. 100 is 1%.", range(BPS + 1)
    ),
}


def settle_round(stake: int, multiplier: int, lp_fee_bps: int, rules: Rules) -> tuple[int, int, int]:
    """Returns the payout, LP fee and protocol fee. Each fee is floored by itself: the player keeps the remainders."""
    unit = rules.multiplier_unit
    scaled_gross = stake * multiplier
    gross = scaled_gross // unit
    fee_base = scaled_gross if rules.fee_base == "exact" else gross * unit
    lp_fee = fee_base * lp_fee_bps // (unit * BPS)
    protocol_fee = fee_base * rules.protocol_fee_bps // (unit * BPS)
    return gross - lp_fee - protocol_fee, lp_fee, protocol_fee


@lru_cache(maxsize=20_000)  # Quantum has 9,491 chances to choose from, over and under.
def _terms(work_out: Callable[..., dict[str, Any]], rules: Rules, choice: Sequence[int]) -> dict[str, Any]:
    return work_out(rules, *choice)


class YoloGame(Game):
    books_edge_as_fee = True
    options: ClassVar = Game.options - {"links"} | {"rules", "events", "fields"}
    choice_names: ClassVar[Sequence[str]]

    def setup(self) -> None:
        self.history = RuleHistory(self.settings)
        ours = Abi(self.abi).events if self.settings.abi else self.events
        mapping = FieldMapping(self.settings, self.history, ours, self.events)
        self.pairs_by_player, self.id_is_block = mapping.pairs_by_player, mapping.id_is_block
        for role, event in mapping.events.items():
            self.listen(event, getattr(self, role), mapping.arranger(role))

    def placed(
        self, bet_id: int, player: bytes, rounds: int, stake: int, currency: bytes, gain: int, loss: int, *choice: int
    ) -> Bet:
        key = (bet_id, player) if self.pairs_by_player else bet_id
        stop_gain, stop_loss = gain or None, abs(loss) or None
        return Bet(
            key, player, currency, stake, rounds, choice=choice, stop_gain=stop_gain, stop_loss=stop_loss, loss=loss
        )

    def settled(
        self,
        bet_id: int,
        player: bytes | None,
        results: list[int],
        payouts: list[int],
        played: int,
        protocol_fee: int | None,
        lp_fee: int | None,
    ) -> Settlement:
        """A fee is None where the contract's event does not report it."""
        key = (bet_id, player) if self.pairs_by_player else bet_id
        payout, rules = sum(payouts), self.history.fixed or self.rules_for(self.bet(key))
        if rules.payouts == "gross":
            payout -= (lp_fee or 0) + (protocol_fee or 0)
        terms = {"rules": rules, "arrays": (results, payouts, played)}
        if played < len(results):
            results, payouts = results[:played], payouts[:played]
        fees = {"lp": lp_fee, "protocol": protocol_fee}
        placed_at = bet_id if self.id_is_block else None
        return Settlement(key, None, payout, results, payouts, fees, terms, player, placed_at=placed_at)

    def refunded(self, bet_id: int, player: bytes | None, amount: int) -> Refund:
        key = (bet_id, player) if self.pairs_by_player else bet_id
        return Refund(key, amount, player, bet_id if self.id_is_block else None)

    def rules_for(self, bet: Bet | None) -> Rules:
        block_number = self.log.block_number
        return self.history.fixed or self.history.at(bet.log.block_number if bet else block_number, block_number)

    def prepare(self, bet: Bet) -> None:
        terms = bet.__dict__
        if "rules" not in terms:  # It is still open.
            bet.rules = self.rules_for(bet)
        terms.update(_terms(self.terms, bet.rules, bet.choice))

    @staticmethod
    def terms(*rules_and_choice: Any, **_: Any) -> dict[str, Any]:
        """What a choice means under these rules: `unit`, `lp_fee_bps`, `chances`, and what `multiplier` needs."""
        raise NotImplementedError

    def check(self, bet: Bet, settlement: Settlement) -> None:
        results, payouts, played = bet.arrays
        if not bet.stake:
            raise InvalidBetError("no stake")
        if (bet.stop_gain or 0) < 0 or (bet.loss > 0 and bet.rules.stop_loss_sign == "negative"):
            raise InvalidBetError(f"a stop with the wrong sign (gain {bet.stop_gain or 0}, loss {bet.loss})")
        if played > bet.rounds:
            raise InvalidBetError(f"{played} rounds played of {bet.rounds}")
        entries = bet.rounds if bet.rules.arrays == "padded" else played
        if not len(results) == len(payouts) == entries:
            raise InvalidBetError(f"{len(results)} results and {len(payouts)} payouts for {entries} rounds")
        if played < entries and (any(results[played:]) or any(payouts[played:])):
            raise InvalidBetError(f"a result or payout after round {played}, the last one played")

    def chances(self, bet: Bet) -> Any:
        return bet.chances

    def amounts(self, bet: Bet, play: Play) -> Amounts:
        stake, rules, lp_fee_bps, multipliers = bet.stake, bet.rules, bet.lp_fee_bps, play.prizes
        reported, by_round = {0: 0}, []
        payout_due = lp_fee_due = protocol_fee_due = 0
        for multiplier in multipliers:
            if multiplier not in reported:
                payout, lp_fee, protocol_fee = settle_round(stake, multiplier, lp_fee_bps, rules)
                times = multipliers.count(multiplier)
                payout_due += times * payout
                lp_fee_due += times * lp_fee
                protocol_fee_due += times * protocol_fee
                reported[multiplier] = payout if rules.payouts == "net" else payout + lp_fee + protocol_fee
            by_round.append(reported[multiplier])
        if rules.stops_count != rules.payouts:
            rounds = [settle_round(stake, multiplier, lp_fee_bps, rules) for multiplier in multipliers]
            bet.counted = [amounts[0] if rules.stops_count == "net" else sum(amounts) for amounts in rounds]
        return Amounts(payout_due, {"lp": lp_fee_due, "protocol": protocol_fee_due}, by_round)

    def stops(self, bet: Bet, payouts: Sequence[int]) -> int | None:
        """Stops may count payouts on the other side of the fees than the event reports them."""
        return Game.stops(self, bet, payouts if bet.rules.stops_count == bet.rules.payouts else bet.counted)

    def max_stake(self, bet: Bet, assets: int) -> int | None:
        rules = self.rules_for(bet)
        if rules.max_bet_factor_bps is None:
            return None
        kelly = self._kelly(rules, bet.choice)
        return assets * kelly.numerator * rules.max_bet_factor_bps // (kelly.denominator * BPS)

    @lru_cache(maxsize=16_384)  # noqa: B019
    def _kelly(self, rules: Rules, choice: Sequence[int]) -> Fraction:
        return kelly_fraction(self, self.priced(rules, choice))

    def rules_of(self, options: Mapping[str, Any]) -> Rules:
        """Returns the calculator's rules: the latest configured rates and its options, in the units of `sample`."""
        given = {name: options[name] for name in FEE_OPTIONS if options[name] is not None}
        return replace(RuleHistory(self.settings).latest, multiplier_unit=BPS, laserblast_first_risk=1, **given)

    def priced(self, rules: Rules, choice: Sequence[int], **terms: Any) -> Bet:
        """Returns a bet for working out odds, with a stake of which every multiple and fee is whole."""
        return Bet(0, NATIVE, NATIVE, rules.multiplier_unit * BPS, rules=rules, choice=choice, **terms)

    def describe(self, bet: Bet) -> Mapping[str, Any]:
        return {
            "stop_gain": bet.stop_gain,
            "stop_loss": bet.loss,
            **dict(zip(self.choice_names, bet.choice, strict=True)),
        }
