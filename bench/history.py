"""A scripted chain's logs, rendered as JSON once and kept in the user's cache."""

import fcntl
import json
import os
import pickle
import sys
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from indexer.store.conda import cache_dir
from tests.scripted.abi import ZERO_ADDRESS
from tests.scripted.blocks import Blocks
from tests.scripted.chain import Chain, Json
from tests.scripted.records import Expected
from tests.scripted.state import Contract, State
from tests.scripted.yolo import YOLO_TOKEN, Yolo
from tests.scripted.yolo_games import Flipper, LaserBlast, Quantum

VERSION = 4  # Raise it when the builders or the files change, so that cached histories are made again.
FIRST_BLOCK = 1_000
BLAST = 81457
ALL = "all"
GAMES = Flipper, Quantum, LaserBlast


@dataclass
class Tape:
    """The index of a file that holds each log followed by a comma, so that any run of logs is one slice of it."""

    streams: dict[tuple[str, tuple[str, ...]], int] = field(default_factory=dict)  # Numbers each (address, event).
    # One entry a log, and one more offset for the end of the file.
    block_numbers: "array[int]" = field(default_factory=lambda: array("Q"))
    stream_numbers: "array[int]" = field(default_factory=lambda: array("H"))
    offsets: "array[int]" = field(default_factory=lambda: array("Q", [0]))
    # The places of the logs that have a topic, by its position from 1 and its value.
    places: dict[tuple[int, str], "array[int]"] = field(default_factory=dict)

    def add(self, log: Json, size: int) -> None:
        stream = log["address"], tuple(log["topics"][:1])
        for parameter in enumerate(log["topics"][1:], 1):
            self.places.setdefault(parameter, array("I")).append(len(self.block_numbers))
        self.stream_numbers.append(self.streams.setdefault(stream, len(self.streams)))
        self.block_numbers.append(int(log["blockNumber"], 16))
        self.offsets.append(self.offsets[-1] + size)


@dataclass
class History:
    """Each log is on two tapes, its contract's and ALL, so that asking either way costs the node the same."""

    folder: Path
    tapes: dict[str, Tape] = field(default_factory=dict)  # By file name.
    expected: Expected = field(default_factory=Expected)
    # The place on ALL of each transaction's first log, if the node is to serve receipts.
    transactions: dict[str, int] = field(default_factory=dict)
    chain_parts: tuple[Blocks, dict[str, Contract], State, int] | None = None

    def __len__(self) -> int:
        return len(self.tapes[ALL].block_numbers)

    @property
    def first_block(self) -> int:
        return self.tapes[ALL].block_numbers[0]

    @property
    def last_block(self) -> int:
        """The last that holds a log."""
        return self.tapes[ALL].block_numbers[-1]

    def chain(self) -> Chain:
        """The headers, contracts and state, without the transactions."""
        assert self.chain_parts
        chain = Chain(self.chain_parts[0].chain_id)
        chain.blocks, chain.contracts, chain.state, chain.finality_depth = self.chain_parts
        return chain


def load(folder: Path) -> History:
    history: History = pickle.loads((folder / "index").read_bytes())
    history.folder = folder
    return history


def record(name: str, script: Iterable[Chain], *, timestamps: bool = True, receipts: bool = False) -> History:
    """The history cached under `name`, for which `script` is run if there is none.

    The script yields its chain whenever the transactions so far may be written out and forgotten, which keeps memory
    flat. For a finished chain, pass `[chain]`. Without `timestamps`, the logs carry no `blockTimestamp`.
    `receipts` adds an index of transactions, which a history that needs no receipt is spared.
    """
    suffix = "" if timestamps else "-unstamped"
    return cached(name + suffix, lambda history: _write(history, script, timestamps, receipts))


def cached(name: str, write: Callable[[History], None]) -> History:
    """`write` is given an empty history, to fill with tapes and their files."""
    folder = cache_dir() / "bench" / f"{name}-v{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "index").exists():
            print(f"Generating {folder}, once.", file=sys.stderr)
            write(history := History(folder))
            (folder / "index.part").write_bytes(pickle.dumps(history))
            os.sync()  # Or the first contender would share the disk with these writes.
            (folder / "index.part").rename(folder / "index")
    return load(folder)


def yolo_history(logs: int, *, gap_blocks: int = 0, timestamps: bool = True, games: Sequence[type] = GAMES) -> History:
    """Two logs a bet and about ten rounds a bet, with one bet in 1,000 faulty. A log every `gap_blocks + 1` blocks."""

    def script() -> Iterator[Chain]:
        chain = Chain(BLAST, head=FIRST_BLOCK - 1, finality_depth=100)
        currencies = (ZERO_ADDRESS, ZERO_ADDRESS, chain.deploy_token("YOLO", 18, YOLO_TOKEN))
        casino = Yolo(chain, games=games, currencies=currencies, players=2_000)
        for played in range(0, logs // 2, 5_000):
            casino.play(min(logs // 2 - played, 5_000), fault_rate=0.001, gap_blocks=gap_blocks)
            yield chain
        chain.mine(1_000)  # So that every indexer takes every log as final.
        yield chain

    name = "yolo" if games == GAMES else "-".join(game.__name__.lower() for game in games)
    return record(f"{name}-{logs}-gap{gap_blocks}", script(), timestamps=timestamps)


def _write(history: History, script: Iterable[Chain], timestamps: bool, receipts: bool) -> None:
    files: dict[str, BinaryIO] = {}
    with ExitStack() as stack:
        for chain in script:
            for log in chain.logs():
                if not timestamps:
                    del log["blockTimestamp"]
                text = json.dumps(log, separators=(",", ":")).encode() + b","
                for name in ALL, log["address"]:
                    if name not in files:
                        files[name] = stack.enter_context((history.folder / name).open("wb"))
                        history.tapes[name] = Tape()
                    history.tapes[name].add(log, files[name].write(text))
                if receipts:
                    history.transactions.setdefault(log["transactionHash"], len(history) - 1)
            history.expected.add(chain.transactions)
            history.chain_parts = chain.blocks, chain.contracts, chain.state, chain.finality_depth
            chain.transactions.clear()
