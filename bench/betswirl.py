"""Times `countroom sync` on a history of BetSwirl bets, and checks its verdicts."""

import argparse
from collections.abc import Iterator
from statistics import median

from bench.contenders import CONTENDERS
from bench.history import FIRST_BLOCK, History, record
from bench.measure import hardware
from bench.postgres import postgres
from bench.race import run_lap
from bench.replay import replay
from tests.scripted.abi import ZERO_ADDRESS
from tests.scripted.betswirl import BetSwirl
from tests.scripted.chain import Chain

BETS_AT_A_TIME = 2_000


def betswirl_history(bets: int) -> History:
    """All five games in two tokens, at about four logs and ten rolls a bet, with one bet in 1,000 faulty."""

    def script() -> Iterator[Chain]:
        chain = Chain(head=FIRST_BLOCK - 1, finality_depth=100)
        casino = BetSwirl(chain, currencies=(ZERO_ADDRESS, chain.deploy_token("BETS")), players=2_000)
        for played in range(0, bets, BETS_AT_A_TIME):
            casino.play(min(bets - played, BETS_AT_A_TIME), fault_rate=0.001)
            yield chain
        chain.mine(1_000)
        yield chain

    return record(f"betswirl-{bets}", script())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.betswirl", description=__doc__)
    parser.add_argument("--bets", type=int, default=27_000, help="the default gives about 100,000 logs")
    parser.add_argument("--runs", type=int, default=3, help="how many times; the median is shown")
    options = parser.parse_args()

    history = betswirl_history(options.bets)
    with postgres() as server, replay(history) as node:
        laps = [run_lap(CONTENDERS["countroom"], history, node, server) for _ in range(options.runs)]
    seconds = median(lap.cost.seconds for lap in laps)
    print(
        f"{len(history):,} logs in {seconds:.2f} s: {len(history) / seconds:,.0f} a second, "
        f"{median(lap.cost.cpu_seconds for lap in laps):.2f} s of CPU, "
        f"{max(lap.cost.peak_bytes for lap in laps) / 1e6:.0f} MB at the peak. Calls: {laps[-1].node.calls}.\n"
        f"{hardware()}. Runs: {options.runs}."
    )


if __name__ == "__main__":
    main()
