"""Work on the side. Unlike an executor's, these threads never hold up the exit while a request hangs."""

import gc
import sys
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


def in_background(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work(*args, **kwargs))
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future


def tune_interpreter(switch_seconds: float = 0.0002) -> None:
    """Makes garbage collection rare, since our records hold no cycles, and gives waiting threads their turn sooner."""
    gc.freeze()
    gc.set_threshold(2_000_000)
    sys.setswitchinterval(switch_seconds)
