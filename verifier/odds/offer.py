"""What a bet is worth to its player and to the pool, from the same game functions that verify settlements."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import isqrt

from verifier.casinos import betswirl_games, mines, yolo_games
from verifier.casinos.yolo_games import Rules
from verifier.odds.chances import BPS, Chances
from verifier.odds.kelly import kelly_fraction

_ROOT_SCALE = 10**24


@dataclass(frozen=True)
class Offer:
    """One round of a bet. Fees are shares of the gross payout, and figures are per unit staked."""

    chances: Chances
    fee_bps: int = 0
    lp_fee_bps: int | Fraction = 0
    """The part of `fee_bps` that stays in the pool."""

    def net(self, multiplier: Fraction) -> Fraction:
        return multiplier * (BPS - self.fee_bps) / BPS

    def prizes(self) -> dict[Fraction, Fraction]:
        """The probability of each multiplier that can occur, other than 0."""
        weights: Counter[int] = Counter()
        for multiplier, weight in self.chances.outcomes:
            weights[multiplier] += weight
        total = weights.total()
        return {Fraction(m, self.chances.unit): Fraction(weight, total) for m, weight in weights.items() if m * weight}

    def expected_value(self) -> Fraction:
        return self.net(self._moment(1)) - 1

    def standard_deviation(self) -> Fraction:
        variance = self._moment(2) - self._moment(1) ** 2
        return self.net(Fraction(isqrt(int(variance * _ROOT_SCALE**2)), _ROOT_SCALE))

    def kelly_fraction(self) -> Fraction:
        """Bypasses the cache, which is the indexer's: strangers can ask for any number of different bets."""
        return kelly_fraction.__wrapped__(self.chances, self.lp_fee_bps)

    def capped(self, highest: Fraction) -> "Offer":
        unit, scale = self.chances.unit, highest.denominator
        outcomes = tuple((min(m * scale, highest.numerator * unit), weight) for m, weight in self.chances.outcomes)
        return replace(self, chances=Chances(unit * scale, outcomes))

    def _moment(self, power: int) -> Fraction:
        outcomes = self.chances.outcomes
        total = sum(weight for _, weight in outcomes)
        return Fraction(sum(m**power * weight for m, weight in outcomes), total * self.chances.unit**power)


def flipper(rules: Rules) -> Offer:
    return _yolo(yolo_games.flipper, rules, 1)


def quantum(rules: Rules, chance_bps: int) -> Offer:
    return _yolo(yolo_games.quantum, rules, 0, yolo_games.quantum_multiplier(chance_bps, rules.multiplier_unit))


def dontfallin(rules: Rules, lava_count: int, tiles: int) -> Offer:
    return _yolo(yolo_games.dontfallin, rules, lava_count, _any(tiles))


def laserblast(rules: Rules, risk: str, rows: int) -> Offer:
    return _yolo(yolo_games.laserblast, rules, rules.laserblast_first_risk + yolo_games.RISKS.index(risk), rows)


def roobet_mines(mine_count: int, tiles: int) -> Offer:
    """There is no fee: the house edge is in the multiplier."""
    multiplier, chance = mines.multiplier(mine_count, tiles), mines.win_probability(mine_count, tiles)
    return Offer(Chances.win_or_lose(*multiplier.as_integer_ratio(), *chance.as_integer_ratio()))


@dataclass(frozen=True)
class BetSwirl:
    house_edge_bps: int
    lp_share_bps: int
    """The bankroll's share of the house edge."""

    def cointoss(self) -> Offer:
        return self._offer(betswirl_games.cointoss(1, ()))

    def dice(self, cap: int) -> Offer:
        return self._offer(betswirl_games.dice(cap, ()))

    def roulette(self, numbers: int) -> Offer:
        return self._offer(betswirl_games.roulette(_any(numbers), ()))

    def keno(self, balls: int, draws: int, picks: int) -> Offer:
        return self._offer(betswirl_games.keno(_any(picks), (), (balls, draws)))

    def weighted(self, weights: Sequence[int], multipliers_bps: Sequence[int]) -> Offer:
        return self._offer(betswirl_games.weighted(0, (), (weights, multipliers_bps)))

    def _offer(self, play: betswirl_games.Play) -> Offer:
        return Offer(play[0], self.house_edge_bps, Fraction(self.house_edge_bps * self.lp_share_bps, BPS))


def _yolo(game: yolo_games.Game, rules: Rules, *choice: int) -> Offer:
    chances, _, lp_fee_bps = game(rules, choice, ())
    return Offer(chances, lp_fee_bps + rules.protocol_fee_bps, lp_fee_bps)


def _any(count: int) -> int:
    """A mask of so many tiles or numbers. Which ones they are does not change the odds."""
    return (1 << count) - 1
