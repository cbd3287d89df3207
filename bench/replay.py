"""A node in its own process that serves a recorded history, and leaves the CPU to the indexer under test."""

import json
import subprocess
import sys
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import takewhile
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple

from bench.history import ALL, History, Tape, load
from tests.scripted.chain import Json
from tests.scripted.node import LogFilter, Node
from tests.scripted.server import FileSlice, Rendered

LIMIT = 10_000  # Blocks, and logs, in one request.


class ReplayNode(Node):
    def __init__(self, history: History, files: dict[str, BinaryIO], latency_seconds: float, max_blocks: int) -> None:
        super().__init__(history.chain(), latency_seconds=latency_seconds, max_blocks=max_blocks, max_results=LIMIT)
        self._tapes, self._transactions = history.tapes, history.transactions
        self._files = files
        self._texts = {name: mmap(file.fileno(), 0, access=ACCESS_READ) for name, file in files.items()}

    def logs(self, wanted: LogFilter) -> Rendered:
        """A reply that is a whole stretch of one tape goes from the page cache to the socket, without being read."""
        emitters = wanted.addresses & self._tapes.keys()
        name = emitters.pop() if len(emitters) == 1 else ALL
        tape = self._tapes[name]
        places = _places(tape, wanted)
        self.check_result_count(len(places))
        offsets, text = tape.offsets, self._texts[name]
        if places and places[-1] - places[0] + 1 == len(places):
            start, end = offsets[places[0]], offsets[places[-1] + 1] - 1
            return Rendered((b"[", FileSlice(self._files[name], start, end - start), b"]"))
        return Rendered((b"[", b",".join([text[offsets[place] : offsets[place + 1] - 1] for place in places]), b"]"))

    def _receipt(self, transaction_hash: str) -> Json | None:
        transaction_hash = transaction_hash.lower()
        if (first := self._transactions.get(transaction_hash)) is None:
            return None
        offsets, text = self._tapes[ALL].offsets, self._texts[ALL]
        onwards = (
            json.loads(text[offsets[place] : offsets[place + 1] - 1]) for place in range(first, len(offsets) - 1)
        )
        logs = list(takewhile(lambda log: log["transactionHash"] == transaction_hash, onwards))
        position = ("transactionHash", "transactionIndex", "blockNumber", "blockHash")
        return {key: logs[0][key] for key in position} | {"status": "0x1", "logs": logs}


def _places(tape: Tape, wanted: LogFilter) -> Sequence[int]:
    """Of the logs that match, in order. They are found in the tape's indexes, and no log is parsed."""
    start = bisect_left(tape.block_numbers, wanted.first_block)
    end = bisect_right(tape.block_numbers, wanted.last_block)
    matching: set[int] | None = None
    for position, topics in enumerate(wanted.topics[1:], 1):
        if topics:
            found: set[int] = set()
            for topic in topics:
                having = tape.places.get((position, topic), ())
                found.update(having[bisect_left(having, start) : bisect_left(having, end)])
            matching = found if matching is None else matching & found
    places = range(start, end) if matching is None else sorted(matching)

    by_event = replace(wanted, topics=wanted.topics[:1])
    streams = {number for stream, number in tape.streams.items() if by_event.matches(*stream)}
    if len(streams) == len(tape.streams):
        return places
    return [place for place in places if tape.stream_numbers[place] in streams]


class Usage(NamedTuple):
    http_requests: int
    calls: dict[str, int]
    cpu_seconds: float


@dataclass
class Replay:
    url: str
    _questions: IO[str]
    _answers: IO[str]

    def usage(self) -> Usage:
        """Since this was last asked."""
        print(file=self._questions, flush=True)
        return Usage(*json.loads(self._answers.readline()))


@contextmanager
def replay(history: History, *, latency_seconds: float = 0, max_blocks: int = LIMIT) -> Iterator[Replay]:
    command = [sys.executable, "-m", "bench.replay", str(history.folder), str(latency_seconds), str(max_blocks)]
    checkout = Path(__file__).parents[1]
    with subprocess.Popen(command, cwd=checkout, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdin and process.stdout
        if not (url := process.stdout.readline().strip()):
            raise RuntimeError("The replay node did not start.")
        yield Replay(url, process.stdin, process.stdout)


def _serve(history: History, latency_seconds: float, max_blocks: int) -> None:
    """Reports its usage for each line of input. It stops when the input ends, so it cannot outlive its parent."""
    with ExitStack() as stack:
        files: dict[str, BinaryIO] = {
            name: stack.enter_context((history.folder / name).open("rb")) for name in history.tapes
        }
        for file in files.values():
            while file.read(1 << 20):  # Into the page cache, or the first contender would wait for the disk.
                pass
        node = stack.enter_context(ReplayNode(history, files, latency_seconds, max_blocks))
        print(node.url, flush=True)
        since = time.process_time()
        for _ in sys.stdin:
            print(json.dumps(Usage(node.http_requests, node.calls, time.process_time() - since)), flush=True)
            node.http_requests, since = 0, time.process_time()
            node.calls.clear()


if __name__ == "__main__":
    _serve(load(Path(sys.argv[1])), float(sys.argv[2]), int(sys.argv[3]))
