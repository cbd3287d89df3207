"""Runs the calculator for anyone. A rule file runs in a process of its own, with a limit on time and memory.

A rule is written for the terms that its contract accepts. Given others, such as a die of 10³⁰ sides, it might never
return, and that must not stop the daemon that pages people.
"""

import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from countroom.config import Config
from countroom.current_config import CurrentConfig
from countroom.reports.odds_games import GAMES, game_named
from indexer.sync.plan import Plan
from verifier.errors import CountroomError, InputError, ServiceError

T = TypeVar("T")
_SECONDS = 2
_MEMORY_BYTES = 2**30
_START = "import countroom.own_packages, countroom.server.pricer as pricer; pricer.serve()"


class Pricer:
    def __init__(self, current: CurrentConfig) -> None:
        self._current, self._lock = current, threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._rules: list[str] = []

    def run(self, calculate: Callable[..., T], typed: str, *arguments: object) -> T:
        """`calculate` takes a game's name and blueprint, and then the arguments."""
        name, blueprint = game_named(typed, self._current.config.plans.values())
        if name in GAMES:
            return calculate(name, blueprint, *arguments)
        if not self._lock.acquire(timeout=_SECONDS):
            raise ServiceError("The calculator is busy. Try again.")
        try:
            answer: T | CountroomError = self._ask((calculate, name, arguments))
        except (EOFError, OSError):
            self.close()
            raise InputError(f"{name} could not price this bet within {_SECONDS} s. Try smaller numbers.") from None
        finally:
            self._lock.release()
        if isinstance(answer, CountroomError):
            raise answer
        return answer

    def _ask(self, question: object) -> Any:
        config = self._current.config
        rules = [plan.rules_hash for plan in config.plans.values()]
        if not self._process or self._process.poll() is not None or rules != self._rules:
            self.close()
            command = [sys.executable, "-P", "-c", _START, str(config.path)]
            self._process, self._rules = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE), rules
        assert self._process.stdin and self._process.stdout
        pickle.dump(question, self._process.stdin)
        self._process.stdin.flush()
        return pickle.load(self._process.stdout)

    def close(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            with suppress(OSError):
                process.communicate()


def serve() -> None:
    """Ends when the server does, as its input closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # A rule may print.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    plans = None
    with suppress(EOFError):
        while True:
            calculate, name, arguments = pickle.load(sys.stdin.buffer)
            try:
                plans = plans or _plans(Path(sys.argv[1]))
                signal.alarm(_SECONDS)  # It ends the process, even inside one long operation.
                answer = calculate(*game_named(name, plans), *arguments)
            except CountroomError as error:
                answer = error
            signal.alarm(0)
            pickle.dump(answer, answers)
            answers.flush()


def _plans(path: Path) -> list[Plan]:
    try:
        return list(Config(path, contracts_only=True).plans.values())
    except InputError:  # Its message names the server's files.
        raise ServiceError("The rules are being edited, and cannot be read just now.") from None
