"""Times a lottery whose tickets all stay open until one draw, and a small reorg while they are."""

import argparse
import time
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

from bench.contenders import Job, countroom
from bench.measure import Command, hardware, measure
from bench.postgres import Database, postgres
from countroom.config import Config
from indexer.store.database import Database as Store
from indexer.sync.follower import Follower
from tests.scripted.abi import address_of, declared_event
from tests.scripted.chain import Chain
from tests.scripted.config import write_config
from tests.scripted.node import Node

LOTTERY = address_of("lottery")
BOUGHT = "Bought(uint256 id, uint256 round, address player, uint256 stake, uint256 pick)"
PAID = "Paid(uint256 id, uint256 number, uint256 payout)"
RULE = f"""
from countroom.rules import NATIVE, Bet, Game, Settlement, on


class Lottery(Game):
    abi = ("event {BOUGHT}", "event {PAID}")
    player_settles = True

    @on("Bought")
    def buy(self, id, round, player, stake, pick):
        return Bet(id, player, NATIVE, stake, pick=pick, group=round)

    @on("Paid")
    def pay(self, id, number, payout):
        return Settlement(id, number, payout)

    def payout(self, bet, number):
        return 90 * bet.stake * (number == bet.pick)

    def chances(self, bet):
        return [(1, 90 * bet.stake), (99, 0)]
"""
_PER_BLOCK = 20


def _buy(chain: Chain, tickets: range) -> None:
    for first in tickets[::_PER_BLOCK]:
        with chain.block():
            for id_ in range(first, min(first + _PER_BLOCK, tickets.stop)):
                ticket = {"id": id_, "round": 1, "player": address_of(f"{id_ % 5_000}"), "pick": id_ % 100}
                chain.emit(declared_event(BOUGHT, LOTTERY, stake=10**16, **ticket))


def _pay(chain: Chain, tickets: range) -> None:
    for first in tickets[::_PER_BLOCK]:
        with chain.block():
            for id_ in range(first, min(first + _PER_BLOCK, tickets.stop)):
                chain.emit(declared_event(PAID, LOTTERY, id=id_, number=7, payout=90 * 10**16 * (id_ % 100 == 7)))


def _row(count: int, server: Database) -> str:
    chain = Chain(finality_depth=20)
    chain.deploy(LOTTERY, "rules.py:Lottery", check_transfers=False)
    _buy(chain, range(count))
    with server.fresh() as database, TemporaryDirectory() as name, Node(chain, max_results=10_000) as node:
        job = Job(None, node.url, database, folder := Path(name))
        (folder / "rules.py").write_text(RULE)
        config = write_config(folder / "countroom.toml", chain, node.url, database.url)
        buying = measure(Command(countroom(job, "sync"), folder))

        with Follower(Config(config).plan("test"), Store(database.url, folder)) as follower:
            seconds, peak_bytes = 0.0, 0
            for is_traced in False, True:
                _buy(chain, range(count, count := count + 3 * _PER_BLOCK))
                follower.converge()
                chain.reorg(2, remine=True)
                if is_traced:
                    tracemalloc.start()
                started = time.perf_counter()
                follower.converge(is_polling=True)
                seconds, peak_bytes = seconds or time.perf_counter() - started, tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        _pay(chain, range(count))
        paying = measure(Command(countroom(job, "sync"), folder))
    syncs = " | ".join(f"{each.seconds:.1f} s, {each.peak_bytes / 1e6:.0f} MB" for each in (buying, paying))
    return f"| {count - 6 * _PER_BLOCK:,} | {syncs} | {seconds:.2f} s, {peak_bytes / 1e6:.0f} MB |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.growth", description=__doc__)
    parser.add_argument("--bets", type=int, nargs="+", default=[25_000, 50_000, 100_000], help="that are open at once")
    print("| Open bets | Placing them | Settling them | A reorg of 2 blocks |\n| ---: | ---: | ---: | ---: |")
    with postgres() as server:
        for count in parser.parse_args().bets:
            print(_row(count, server), flush=True)
    print(f"{hardware()}.")


if __name__ == "__main__":
    main()
