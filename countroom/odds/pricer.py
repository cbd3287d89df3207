"""Runs the calculator for anyone. A rule file runs in a process of its own, with a limit on time and memory.

A rule is written for the terms that its contract accepts. Given others, such as a die of 10³⁰ sides, it might never
return, and that must not stop the daemon that pages people.
"""

import os
import resource
import signal
import threading
from collections.abc import Callable, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from countroom.config import Config
from countroom.current_config import CurrentConfig
from countroom.odds.games import GAMES, game_named
from indexer.sync.plan import Plan
from indexer.workers import Worker
from verifier.errors import InputError, ServiceError

T = TypeVar("T")
_SECONDS = 2
_MEMORY_BYTES = 2**30


class Pricer:
    def __init__(self, current: CurrentConfig) -> None:
        self._current, self._lock = current, threading.Lock()
        self._worker: Worker | None = None
        self._rules: list[str] = []

    def run(self, calculate: Callable[..., T], typed: str, *arguments: object) -> T:
        """Calls `calculate` with the game's name, its blueprint and the arguments. A rule file's runs in the worker."""
        config = self._current.config
        name, blueprint = game_named(typed, config.plans.values())
        if name in GAMES:
            return calculate(name, blueprint, *arguments)
        if not self._lock.acquire(timeout=_SECONDS):
            raise ServiceError("The calculator is busy. Try again.")
        try:
            return self._current_worker().submit(_price, config.path, calculate, name, arguments).result()
        except BrokenProcessPool:
            self.close()
            raise InputError(f"{name} could not price this bet within {_SECONDS} s. Try smaller numbers.") from None
        finally:
            self._lock.release()

    def _current_worker(self) -> Worker:
        rules = [plan.rules_hash for plan in self._current.config.plans.values()]
        if not self._worker or rules != self._rules:
            self.close()
            self._worker, self._rules = Worker(), rules
            self._worker.submit(_confine)
        return self._worker

    def close(self) -> None:
        if worker := self._worker:
            self._worker = None
            worker.close()


def _confine() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # A rule may print.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))


def _price(config: Path, calculate: Callable[..., T], name: str, arguments: Sequence[object]) -> T:
    plans = _plans(config)
    signal.alarm(_SECONDS)  # It ends the process, even inside one long operation.
    try:
        return calculate(*game_named(name, plans), *arguments)
    except MemoryError:
        raise InputError(f"{name} could not price this bet in the memory that it has. Try smaller numbers.") from None
    finally:
        signal.alarm(0)


@cache
def _plans(path: Path) -> list[Plan]:
    try:
        return list(Config(path, contracts_only=True, needs_nodes=False).plans.values())
    except InputError:  # Its message names the server's files.
        raise ServiceError("The rules are being edited, and cannot be read just now.") from None
