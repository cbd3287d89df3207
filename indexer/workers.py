"""Work in a process of its own. Its input goes by pipe, so that no URL is in the list of processes."""

import ctypes
import multiprocessing
import os
import signal
from collections.abc import Callable
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import suppress
from importlib import import_module
from typing import ParamSpec, Self, TypeVar

from indexer.threads import in_background

P = ParamSpec("P")
T = TypeVar("T")

_FIRST_IMPORT = "countroom.own_packages"
"""This import puts our packages before any of the user's that have the same names."""
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
"""These are parameters of glibc's `mallopt`."""


class Worker:
    """One process, which takes its jobs in order. A job whose process dies raises BrokenProcessPool."""

    def __init__(self) -> None:
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), import_module, (_FIRST_IMPORT,))
        self._pid = self._pool.submit(_settle_in)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def submit(self, job: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return self._pool.submit(job, *args, **kwargs)

    def close(self) -> None:
        """Kills the process without waiting for its job, since a request may hang."""
        pid = None if self._pid.exception() else self._pid.result()
        for child in multiprocessing.active_children():
            if child.pid == pid:
                child.kill()
        self._pool.shutdown(cancel_futures=True)


def _settle_in() -> int:
    """Makes the worker end when its parent does and leave Ctrl-C to the parent. Returns its process id."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if parent := multiprocessing.parent_process():
        in_background(parent.join).add_done_callback(lambda _: os._exit(0))
    return os.getpid()


def reuse_memory() -> None:
    """Has glibc reuse one reply's memory for the next, in whichever thread, instead of faulting in new pages."""
    with suppress(AttributeError):
        for parameter, value in (_ARENA_MAX, 1), (_MMAP_THRESHOLD, 30_000_000), (_TRIM_THRESHOLD, 100_000_000):
            ctypes.CDLL(None).mallopt(parameter, value)
