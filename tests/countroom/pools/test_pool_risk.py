"""What a pool stands to lose, against simulated months."""

from random import Random

import pytest

from tests.scripted.abi import address_of
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import Flipper
from verifier.odds.bad_month import loss_exceeded

ETH, DAY = 10**18, 86_400
MONTHS = 20_000
MIXES = {
    "flips": [(400, 1, 0.5, 1.96)],
    "flips, and a few whales": [(300, 1, 0.5, 1.96), (20, 25, 0.5, 1.96)],
    "long shots": [(200, 1, 0.01, 97)],
    "a jackpot that falls in one month of twenty": [(300, 1, 0.5, 1.96), (50, 1, 0.001, 950)],
    "a jackpot that is too rare to count": [(300, 1, 0.5, 1.96), (10, 1, 0.0001, 9_500)],
    "dice": [(100, 3, 0.1, 9.8), (100, 5, 0.3, 3.25), (100, 10, 0.9, 1.08)],
}
"""Each kind of bet: how many a month has, and its stake, chance and multiplier."""


def simulated(mix):
    """The 99th percentile of a month's loss."""
    random = Random(1)
    losses = [0.0] * MONTHS
    for count, stake, chance, multiplier in mix:
        weights = [(1 - chance) ** count]
        for wins in range(count):
            weights.append(weights[-1] * (count - wins) / (wins + 1) * chance / (1 - chance))
        months = random.choices(range(count + 1), weights, k=MONTHS)
        losses = [loss + stake * (wins * multiplier - count) for loss, wins in zip(losses, months, strict=True)]
    return sorted(losses)[MONTHS * 99 // 100]


@pytest.mark.parametrize("mix", MIXES.values(), ids=MIXES)
def test_the_bad_month_is_near_that_of_simulated_months(mix):
    income = sum(count * stake * (1 - chance * times) for count, stake, chance, times in mix)
    variance = sum(count * (stake * times) ** 2 * chance * (1 - chance) for count, stake, chance, times in mix)
    jumps = [(stake * (times - 1), count * chance) for count, stake, chance, times in mix]
    assert loss_exceeded(income, variance, jumps) == pytest.approx(simulated(mix), rel=0.1)


def test_a_pool_that_is_sure_to_gain_has_no_bad_month():
    assert loss_exceeded(10_000, 1_000_000, [(1, 500_000)]) == 0


def test_pools_gives_the_risk_of_the_last_thirty_days_of_bets(project):
    chain = Chain(head=0, finality_depth=0)
    pool = Pool(chain)
    pool.deposit(address_of("alice"), 1_000 * ETH)
    yolo = Yolo(chain, games=(Flipper,), pools=[pool])
    yolo.settle(yolo.place(Flipper(), 50 * ETH), [False])  # It is too old to count.
    chain.mine(1, seconds=40 * DAY)
    for _ in range(29):
        yolo.settle(yolo.place(Flipper(), ETH, 10), [True, False] * 5)
        chain.mine(1, seconds=DAY)
    with Node(chain) as node:
        project.follow(chain, node).json("sync")
    [row] = project.json("pools")
    assets = pool.assets() / ETH
    assert float(row["risk"]["largest_payout"]) == pytest.approx(20 / assets)
    # A win costs the pool 1.98 stakes, since it keeps its own fee.
    assert float(row["risk"]["bad_month"]) == pytest.approx(simulated([(290, 1, 0.5, 1.98)]) / assets, rel=0.1)
    assert "Fall that one month in 100 exceeds" in project.run("pools").out
    assert project.run("pools", "--csv").out.splitlines()[0].endswith("largest_payout,bad_month")
