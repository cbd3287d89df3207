"""Block hashes and times, computed from the block's number so that empty blocks take no memory."""

import time
from bisect import bisect_right
from hashlib import sha256
from typing import NamedTuple


class Run(NamedTuple):
    """Evenly spaced blocks of one fork, up to the next run."""

    first_block: int
    timestamp: int
    seconds: int
    fork: int


class Blocks:
    def __init__(self, chain_id: int, genesis_time: int, block_seconds: int) -> None:
        self.chain_id = chain_id
        self.block_seconds = block_seconds
        self.head = 0
        self.live = False  # Stamp new blocks with the real time, for a daemon that watches its lag.
        self.given_hashes: dict[int, str] = {}
        self._runs = [Run(0, genesis_time, block_seconds, 0)]
        self._fork = 0

    def hash(self, number: int) -> str:
        if number < 0:
            return "0x" + "00" * 32
        seed = f"{self.chain_id} {self._run(number).fork} {number}"
        return self.given_hashes.get(number) or f"0x{sha256(seed.encode()).hexdigest()[:54]}{number:010x}"

    def number_of(self, block_hash: str) -> int | None:
        given = (number for number, known in self.given_hashes.items() if known == block_hash)
        number = next(given, int(block_hash[-10:], 16))
        return number if number <= self.head and self.hash(number) == block_hash else None

    def timestamp(self, number: int) -> int:
        run = self._run(number)
        return run.timestamp + (number - run.first_block) * run.seconds

    def extend(self, count: int, seconds: int | None) -> None:
        if count < 1:
            return
        previous = self.timestamp(self.head)
        if seconds is None and self.live:
            run = Run(self.head + 1, max(previous, int(time.time())), 0, self._fork)
        else:
            seconds = self.block_seconds if seconds is None else seconds
            run = Run(self.head + 1, previous + seconds, seconds, self._fork)
        last = self._runs[-1]
        if (run.timestamp, run.seconds, run.fork) != (previous + last.seconds, last.seconds, last.fork):
            self._runs.append(run)
        self.head += count

    def drop(self, depth: int) -> None:
        self.head -= depth
        self._fork += 1
        self._runs = [run for run in self._runs if run.first_block <= self.head]
        self.given_hashes = {number: known for number, known in self.given_hashes.items() if number <= self.head}

    def _run(self, number: int) -> Run:
        return self._runs[bisect_right(self._runs, number, key=lambda run: run.first_block) - 1]
