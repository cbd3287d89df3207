"""Races `countroom sync` against other indexers, on one replay node and one Postgres."""

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Column, Table

from bench.contenders import CONTENDERS, Contender, Job
from bench.history import History, yolo_history
from bench.measure import Cost, RunError, hardware, measure
from bench.postgres import MAJOR_VERSION, Database, postgres
from bench.replay import Replay, Usage, replay

Contenders = dict[str, Contender]


class Lap(NamedTuple):
    cost: Cost
    node: Usage


def run_lap(contender: Contender, history: History, node: Replay, server: Database) -> Lap:
    with server.fresh() as database, TemporaryDirectory() as folder:
        job = Job(history, node.url, database, Path(folder))
        command = contender.command(job)
        node.usage()
        lap = Lap(measure(command), node.usage())
        contender.check(job)
    return lap


def race(
    history: History, contenders: Contenders, options: argparse.Namespace, server: Database
) -> dict[str, list[Lap]]:
    """Each contender's laps, of which one that failed has none."""
    laps: dict[str, list[Lap]] = defaultdict(list)
    running = [name for name in options.peers if len(history) <= (contenders[name].max_logs or len(history))]
    with replay(history, latency_seconds=options.latency_ms / 1000) as node:
        # In turns, so that a machine whose speed drifts treats all alike.
        for name in running * options.runs:
            if name not in running:
                continue
            try:
                lap = run_lap(contenders[name], history, node, server)
            except RunError as error:
                print(f"{name} failed on {len(history):,} logs: {error}", file=sys.stderr)
                running.remove(name)
                laps[name] = []
            else:
                print(f"{name}: {len(history):,} logs in {lap.cost.seconds:.2f} s, {lap.node.calls}", file=sys.stderr)
                laps[name].append(lap)
    return laps


def report(results: dict[int, dict[str, list[Lap]]], contenders: Contenders) -> Table:
    figures = ("Logs", "Seconds", "Logs/s", "Speed ÷ Envio's", "Peak MB", "CPU s", "Node CPU s", "Requests", "Calls")
    table = Table("Indexer", *(Column(heading, justify="right") for heading in figures), box=box.MARKDOWN)
    for logs, by_name in results.items():
        seconds = {name: median(lap.cost.seconds for lap in laps) for name, laps in by_name.items() if laps}
        for name, laps in by_name.items():
            if not laps:
                table.add_row(contenders[name].title, f"{logs:,}", "failed")
                continue
            table.add_row(
                contenders[name].title,
                f"{logs:,}",
                f"{seconds[name]:.2f}",
                f"{logs / seconds[name]:,.0f}",
                f"{seconds['envio'] / seconds[name]:.2f}" if "envio" in seconds else "",
                f"{max(lap.cost.peak_bytes for lap in laps) / 1e6:,.0f}",
                f"{median(lap.cost.cpu_seconds for lap in laps):.1f}",
                f"{median(lap.node.cpu_seconds for lap in laps):.1f}",
                f"{median(lap.node.http_requests for lap in laps):,.0f}",
                f"{median(sum(lap.node.calls.values()) for lap in laps):,.0f}",
            )
    return table


def add_options(parser: argparse.ArgumentParser, contenders: Contenders) -> None:
    parser.add_argument("--peers", nargs="+", choices=contenders, default=list(contenders), help="who runs")
    parser.add_argument("--runs", type=int, default=1, help="how many times; the median is shown")
    parser.add_argument("--latency-ms", type=float, default=0, help="the node's delay before each reply")


def run_races(histories: list[History], contenders: Contenders, options: argparse.Namespace) -> int:
    """Prints the table, and returns the exit status."""
    with postgres() as server:
        results = {len(history): race(history, contenders, options, server) for history in histories}
    Console(width=160).print(report(results, contenders))
    print(f"{hardware()}, Postgres {MAJOR_VERSION}. Runs of each: {options.runs}.")
    return int(not all(laps for by_name in results.values() for laps in by_name.values()))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m bench.race", description=__doc__)
    parser.add_argument("--logs", type=int, nargs="+", default=[100_000, 1_000_000], help="sizes of history")
    add_options(parser, CONTENDERS)
    parser.add_argument("--gap-blocks", type=int, default=0, help="empty blocks after each log")
    parser.add_argument("--no-timestamps", action="store_true", help="logs carry no blockTimestamp")
    parser.add_argument("--sparse", action="store_true", help="20,000 logs in 10 million blocks, from 80 ms away")
    if parser.parse_args().sparse:
        parser.set_defaults(logs=[20_000], gap_blocks=499, latency_ms=80, peers=["envio", "countroom"])
    options = parser.parse_args()
    if min(options.logs) < 2 or options.runs < 1:
        parser.error("--logs must be at least 2, and --runs at least 1")

    shape = {"gap_blocks": options.gap_blocks, "timestamps": not options.no_timestamps}
    return run_races([yolo_history(logs, **shape) for logs in options.logs], CONTENDERS, options)


if __name__ == "__main__":
    sys.exit(main())
