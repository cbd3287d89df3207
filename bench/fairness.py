"""False alarms and detection delays of the fairness tests, by seeded simulation: `python -m bench.fairness`."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from random import Random
from typing import NamedTuple

from countroom.cli.output import heading, table
from countroom.odds.games import game_named
from verifier.books.waiting import Waiting
from verifier.odds import fairness
from verifier.rules.blueprint import unattached

FAIR_RUNS, FAIR_ROUNDS = 1_000, 2_000
LONG_RUNS, LONG_ROUNDS = 20, 500_000
RIGGED_RUNS, MOST_ROUNDS = 21, 200_000
LOWERED_ONE_IN = 10


class Chances(NamedTuple):
    unit: int
    outcomes: tuple[tuple[int, int], ...]
    """Pairs of ways and multiplier."""

    def distribution(self) -> list[tuple[Fraction, Fraction]]:
        total = sum(ways for ways, _ in self.outcomes)
        return [(Fraction(multiplier, self.unit), Fraction(ways, total)) for ways, multiplier in self.outcomes]


def chances_of(name: str, **options: object) -> Chances:
    game = unattached(game_named(name)[1])
    bet = game.sample(dict.fromkeys(game.calculator.options) | options)
    game.prepare(bet)
    return Chances(bet.unit, game.chances(bet))


FLIPPER = chances_of("flipper")
QUANTUM_100 = chances_of("quantum", chance=100)
QUANTUM_1000 = chances_of("quantum", chance=10)
LASERBLAST = chances_of("laserblast", risk="high", rows=16)
NAMES = {
    FLIPPER: "Flipper",
    QUANTUM_100: "Quantum 100×",
    QUANTUM_1000: "Quantum 1000×",
    LASERBLAST: "LaserBlast high 16",
}


@dataclass
class Dealer:
    """Draws a game's outcomes with these weights, which need not be the game's own."""

    chances: Chances
    weights: list[float]

    def rounds_to_alarm(self, watch: fairness.Watch, random: Random, most: int, tally: int | None = None) -> int | None:
        return self.play(watch, random, most, watch.empty if tally is None else tally)[0]

    def play(self, watch: fairness.Watch, random: Random, most: int, tally: int) -> tuple[int | None, int]:
        """Every round is a bet of its own, so the test is looked at as often as it can be."""
        scores = [fairness.scores(self.chances.outcomes, self.chances.unit)[m] for _, m in self.chances.outcomes]
        add = watch.add
        for start in range(0, most, 1_000):
            for number, score in enumerate(random.choices(scores, self.weights, k=1_000), start + 1):
                tally, alarm = add(tally, score)
                if alarm:
                    return number, tally
        return None, tally

    def mean_return(self) -> float:
        paid = sum(m * weight for (_, m), weight in zip(self.chances.outcomes, self.weights, strict=True))
        return paid / sum(self.weights) / self.chances.unit


def fair(chances: Chances) -> Dealer:
    return Dealer(chances, [float(chance) for _, chance in chances.distribution()])


def rigged(chances: Chances, factor: float, is_affected: Callable[[Fraction], bool] = bool) -> Dealer:
    """The affected multipliers come up `factor` times as often, at the expense of the others."""
    outcomes = chances.distribution()
    affected = sum(chance for multiplier, chance in outcomes if is_affected(multiplier))
    rest = float((1 - factor * affected) / (1 - affected))
    return Dealer(
        chances, [float(chance) * (factor if is_affected(multiplier) else rest) for multiplier, chance in outcomes]
    )


def lowered(watch: fairness.Watch) -> fairness.Watch:
    return fairness.Watch(watch._gamblers, watch._lanes.bit_length(), LOWERED_ONE_IN)


def false_alarms(random: Random) -> None:
    trials = [
        (lowered(fairness.PLAYER), FAIR_RUNS, FAIR_ROUNDS),
        (lowered(fairness.CONTRACT), FAIR_RUNS, FAIR_ROUNDS),
        (fairness.CONTRACT, LONG_RUNS, LONG_ROUNDS),
        (fairness.PLAYER, LONG_RUNS, LONG_ROUNDS),
    ]
    rows = []
    for chances, name in NAMES.items():
        dealer, row = fair(chances), [name]
        for watch, runs, rounds in trials:
            alarms = sum(dealer.rounds_to_alarm(watch, random, rounds) is not None for _ in range(runs))
            row.append(f"{alarms} of {runs:,}")
        rows.append(row)
    heading("Fair runs with an alarm")
    print(
        f"Lowered: a bound of 1 in {LOWERED_ONE_IN}, {FAIR_ROUNDS:,} rounds a run. Real: {LONG_ROUNDS:,} rounds a run."
    )
    table(["Game", "Player, lowered>", "Contract, lowered>", "Contract, real>", "Player, real>"], rows)


def delays(random: Random) -> None:
    riggings = [
        *(
            (f"wins {rate:.0%}", rigged(FLIPPER, 2 * rate), 0)
            for rate in (1, 0.9, 0.6, 0.55, 0.52, 0.51, 0.49, 0.45, 0)
        ),
        *((f"wins {rate:.0%}", rigged(FLIPPER, 2 * rate), 1_000_000) for rate in (0.9, 0.55)),
        *((f"wins {factor} times as often", rigged(QUANTUM_100, factor), 0) for factor in (2, 1.25, 0.5)),
        *((f"wins {factor} times as often", rigged(QUANTUM_1000, factor), 0) for factor in (10, 3, 2, 0)),
        *(
            (f"prizes of 2× up, {factor} times as often", rigged(LASERBLAST, factor, lambda m: m >= 2), 0)
            for factor in (1.5, 0.8)
        ),
        *(
            (f"prizes of 100× up, {factor} times as often", rigged(LASERBLAST, factor, lambda m: m >= 100), 0)
            for factor in (10, 0)
        ),
    ]
    watch, rows = fairness.CONTRACT, []
    for what, dealer, history in riggings:
        _, tally = fair(dealer.chances).play(watch, random, history, watch.empty)
        runs = [dealer.rounds_to_alarm(watch, random, MOST_ROUNDS, tally) for _ in range(RIGGED_RUNS)]
        caught = sorted(filter(None, runs))
        ranks = (RIGGED_RUNS // 2, RIGGED_RUNS - 1)
        rows.append(
            [
                NAMES[dealer.chances],
                what + (f", after {history:,} fair rounds" if history else ""),
                f"{dealer.mean_return():.0%}",
                f"{len(caught)} of {RIGGED_RUNS}",
                *(f"{caught[rank]:,}" if rank < len(caught) else "" for rank in ranks),
            ]
        )
    heading(f"\nRounds until a contract's alarm, within {MOST_ROUNDS:,}")
    table(["Game", "Rigging", "Return>", "Caught>", "Median>", "Slowest>"], rows)


def rounds_to_alarm_in_waves(
    watch: fairness.Watch, random: Random, win_rate: float, wave: int, are_winners_first: bool, most: int
) -> int | None:
    """A game that should be won one time in five. `wave` bets are placed, and then all end, sorted by their result."""
    scores = fairness.scores(((1, 5), (4, 0)), 1, False)
    waiting, tally = Waiting(watch), watch.empty
    for start in range(0, most, wave):
        bets = [(5 * (random.random() < win_rate), (start + number, 0, 0)) for number in range(wave)]
        for _, place in bets:
            waiting.open(place, 1)
        for number, (multiplier, place) in enumerate(sorted(bets, reverse=are_winners_first), start + 1):
            waiting.close(place)
            tally, alarm = waiting.add(tally, scores[multiplier], place, 0)
            if alarm:
                return number
    return None


def waves(random: Random) -> None:
    rows, watch, lowered_watch = [], fairness.CONTRACT, lowered(fairness.CONTRACT)
    for wave, are_winners_first in [(1, True), (100, True), (100, False), (1_000, True), (1_000, False)]:
        order = wave, are_winners_first
        alarms = [rounds_to_alarm_in_waves(lowered_watch, random, 0.2, *order, FAIR_ROUNDS) for _ in range(FAIR_RUNS)]
        caught = [rounds_to_alarm_in_waves(watch, random, 0.3, *order, MOST_ROUNDS) for _ in range(RIGGED_RUNS)]
        first = "" if wave == 1 else "winners" if are_winners_first else "losers"
        delay = f"{sorted(caught)[RIGGED_RUNS // 2]:,}" if all(caught) else "not always caught"
        rows.append([f"{wave:,}", first, f"{sum(map(bool, alarms))} of {FAIR_RUNS:,}", delay])
    heading("\nGames open at once")
    table(["Open>", "First to end", "Fair runs with an alarm, lowered>", "Median rounds to catch 30% wins>"], rows)


if __name__ == "__main__":
    false_alarms(Random(1))
    delays(Random(2))
    waves(Random(3))
