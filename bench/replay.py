"""A node in its own process that serves a recorded history, and leaves the CPU to the indexer under test."""

import json
import os
import subprocess
import sys
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple

from bench.history import ALL, History, load
from tests.scripted.node import LogFilter, Node
from tests.scripted.server import FileSlice, Rendered

LIMIT = 10_000  # Blocks, and logs, in one request.


class ReplayNode(Node):
    def __init__(self, history: History, files: dict[str, BinaryIO], latency_seconds: float, max_blocks: int) -> None:
        super().__init__(history.chain(), latency_seconds=latency_seconds, max_blocks=max_blocks, max_results=LIMIT)
        self._tapes = history.tapes
        self._files = files

    def logs(self, wanted: LogFilter) -> Rendered:
        """A reply that is a whole stretch of one tape goes from the page cache to the socket, without being read."""
        emitters = wanted.addresses & self._tapes.keys()
        name = emitters.pop() if len(emitters) == 1 else ALL
        tape, file = self._tapes[name], self._files[name]
        start, end = (
            bisect_left(tape.block_numbers, wanted.first_block),
            bisect_right(tape.block_numbers, wanted.last_block),
        )
        by_event = replace(wanted, topics=wanted.topics[:1])
        streams = {number for stream, number in tape.streams.items() if by_event.matches(*stream)}
        by_parameter = any(wanted.topics[1:])

        def stretch(first: int, stop: int) -> FileSlice:
            return FileSlice(file, tape.offsets[first], tape.offsets[stop] - tape.offsets[first] - 1)

        if start < end and len(streams) == len(tape.streams) and not by_parameter:
            self.check_result_count(end - start)
            return Rendered((b"[", stretch(start, end), b"]"))
        chosen = (stretch(place, place + 1) for place in range(start, end) if tape.stream_numbers[place] in streams)
        logs = [os.pread(file.fileno(), size, offset) for _, offset, size in chosen]
        if by_parameter:
            logs = [text for text in logs if wanted.matches((log := json.loads(text))["address"], log["topics"])]
        self.check_result_count(len(logs))
        return Rendered((b"[", b",".join(logs), b"]"))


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
