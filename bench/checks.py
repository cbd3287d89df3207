"""Races `countroom sync`, checking every bet's draw, amounts and cash, against Envio indexing the same logs."""

import argparse
import sys
from collections.abc import Iterator
from heapq import merge

from bench.contenders import CONTENDERS, ENVIO_VERSION, Job, a_row_for_each_log, start_envio
from bench.envio_project import TABLE_PREFIX, Source, write_project
from bench.history import FIRST_BLOCK, History, record
from bench.measure import Command
from bench.race import add_options, run_races
from bench.replay import LIMIT
from indexer.store.conda import cache_dir
from tests.scripted.abi import declared_entry, packaged_events
from tests.scripted.chain import Chain
from tests.scripted.coordinator import FULFILLED, REQUESTED
from tests.scripted.full_betswirl import PLANTS, TRANSFER, FullBetSwirl

BETS_AT_A_TIME = 2_000
LEAST_BETS = 1_000


def full_history(bets: int) -> History:
    """CoinToss and the weighted game in two tokens, at about nine logs and ten rolls a bet.

    About one bet in 1,000 is faulty, or more where that would leave a kind of fault out.
    """

    def script() -> Iterator[Chain]:
        chain = Chain(head=FIRST_BLOCK - 1, finality_depth=100)
        tokens = chain.deploy_token("BETS"), chain.deploy_token("WETH")
        casino = FullBetSwirl(chain, currencies=tokens, players=2_000)
        for played in range(0, bets, BETS_AT_A_TIME):
            casino.play(min(bets - played, BETS_AT_A_TIME), fault_rate=max(0.001, 3 * len(PLANTS) / bets))
            yield chain
        chain.mine(1_000)  # So that every indexer takes every log as final.
        yield chain

    history = record(f"betswirl-full-{bets}", script(), receipts=True)
    if not all(counts["failed"] for counts in history.expected.checks.values()):
        raise RuntimeError(f"The history lacks a fault for one of the checks: {history.expected.checks}")
    return history


def _sources(history: History) -> list[Source]:
    """Every contract that has a log. All of the tokens' transfers are the casino's, so Envio needs no filter."""
    sources, tokens = [], []
    for address, contract in history.chain().contracts.items():
        if contract.kind:
            sources.append(Source(contract.kind.partition(".")[2].title(), [address], packaged_events(contract.kind)))
        elif "symbol()" in contract.getters:
            tokens.append(address)
        else:
            sources.append(Source("Coordinator", [address], [declared_entry(REQUESTED), declared_entry(FULFILLED)]))
    return [*sources, Source("Token", tokens, [declared_entry(TRANSFER)])]


def _widest_interval(history: History, sources: list[Source]) -> int:
    """The most blocks that the node never refuses for one source, since Envio pauses after each refusal."""
    widest = LIMIT - 1_000
    for source in sources:
        blocks = list(merge(*(history.tapes[address].block_numbers for address in source.addresses)))
        widest = min([widest, *(last - first for first, last in zip(blocks, blocks[LIMIT:], strict=False))])
    return widest


def _envio(job: Job) -> Command:
    history, project = job.history, cache_dir() / "bench" / f"envio-{ENVIO_VERSION}-checks"
    sources = _sources(history)
    write_project(project, sources, history.chain().chain_id, history.first_block, _widest_interval(history, sources))
    return start_envio(job, project)


def main() -> int:
    contenders = {
        "envio": CONTENDERS["envio"]._replace(command=_envio, check=a_row_for_each_log(f"{TABLE_PREFIX}%")),
        "countroom": CONTENDERS["countroom"],
    }
    parser = argparse.ArgumentParser(prog="python -m bench.checks", description=__doc__)
    parser.add_argument("--bets", type=int, nargs="+", default=[12_000, 120_000], help="each has about nine logs")
    add_options(parser, contenders)
    options = parser.parse_args()
    if min(options.bets) < LEAST_BETS or options.runs < 1:
        parser.error(f"--bets must be at least {LEAST_BETS:,}, and --runs at least 1")
    return run_races([full_history(bets) for bets in options.bets], contenders, options)


if __name__ == "__main__":
    sys.exit(main())
