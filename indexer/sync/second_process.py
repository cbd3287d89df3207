"""Reads a long run of final blocks in a second process, which also decodes the logs, makes their rows, and scouts."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Generator
from contextlib import suppress
from queue import SimpleQueue
from types import SimpleNamespace
from typing import Any

from indexer import secrets
from indexer.node.client import Node
from indexer.node.ranges import Starts
from indexer.node.searches import Searcher
from indexer.node.steps import Step, StepReader
from indexer.store.log_rows import LogsWithRows, copy_data
from indexer.threads import in_background, tune_interpreter
from verifier.errors import CountroomError, ServiceError
from verifier.evm.decoding import Layouts, decode_ahead
from verifier.evm.logs import Header, PackedLogs

WORTH_IT_FROM_BLOCKS = 20_000
_LEARNT = ("has_omitted_logs", "is_chain_checked", "head_block")
"""Of each endpoint."""
_MALLOC = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "30000000", "MALLOC_TRIM_THRESHOLD_": "100000000"}
"""Has glibc reuse one reply's memory for the next, in whichever thread, instead of faulting in new pages."""


def is_worth_it(node: Node, blocks: int) -> bool:
    """Two processes could not keep to one rate, and at a set rate parsing is not what takes the time."""
    return blocks > WORTH_IT_FROM_BLOCKS and not node.settings.max_requests_per_second


def steps(
    node: Node,
    chain: int,
    layouts: Layouts,
    starts: Starts,
    cursor: Header,
    anchor: Header,
    take_orders: Callable[[], object],
) -> Generator[Step, None, None]:
    """The steps up to `anchor`. The job goes by pipe, so that the URLs stay out of the process list."""
    # In the order that has proved best, so that an endpoint which hangs or lags is not the first one asked.
    rpc = [SimpleNamespace(**endpoint.rpc.model_dump()) for endpoint in node.endpoints]
    settings = SimpleNamespace(**node.settings.model_dump() | {"rpc": rpc})
    learnt = [{name: getattr(endpoint, name) for name in _LEARNT} for endpoint in node.endpoints]
    command = [sys.executable, "-P", "-m", "countroom.own_packages", __name__]
    pipe, environment = subprocess.PIPE, os.environ | _MALLOC
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, pipesize=2**20, env=environment, start_new_session=True
    ) as reader:
        assert reader.stdin and reader.stdout
        pickle.dump(
            (node.name, settings, secrets.known(), learnt, chain, layouts, starts, cursor, anchor), reader.stdin
        )
        reader.stdin.flush()
        ahead, last_block = in_background(pickle.load, reader.stdout), cursor.number
        try:
            while last_block < anchor.number:
                try:
                    step = ahead.result()
                except (EOFError, pickle.UnpicklingError):
                    raise ServiceError(
                        f"The process that reads the logs of {node.name} ended early. Try again."
                    ) from None
                if isinstance(step, CountroomError):
                    raise step
                ahead, last_block = in_background(pickle.load, reader.stdout), step.end.number
                node.meter.add(step.calls)
                yield step
                if last_block < anchor.number and (orders := take_orders()):
                    with suppress(BrokenPipeError):  # It may have sent its last step already.
                        pickle.dump(orders, reader.stdin)
                        reader.stdin.flush()
        finally:
            with suppress(BrokenPipeError):
                reader.stdin.close()


def _send(message: object) -> None:
    pickle.dump(message, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def _listen(orders: SimpleQueue[Any]) -> None:
    while True:
        orders.put(pickle.load(sys.stdin.buffer))


def _read_steps(
    name: str,
    settings: Any,
    hidden: list[str],
    learnt: list[dict[str, Any]],
    chain: int,
    layouts: Layouts,
    starts: Starts,
    cursor: Header,
    anchor: Header,
) -> None:
    orders: SimpleQueue[Any] = SimpleQueue()
    # Standard input closes when the parent stops listening, or dies.
    in_background(_listen, orders).add_done_callback(lambda _: os._exit(0))
    tune_interpreter(switch_seconds=0.005)
    for secret in hidden:
        secrets.hide(secret)
    node, decode, first_block = Node(name, settings), decode_ahead(layouts), cursor.number + 1
    searcher = Searcher(node)
    for endpoint, facts in zip(node.endpoints, learnt, strict=True):
        vars(endpoint).update(facts)
    try:
        try:
            for step in StepReader(node).steps(
                starts, cursor.number + 1, anchor.number, anchor, is_final=True, also=cursor
            ):
                while not orders.empty():
                    searcher.add_orders(orders.get())
                logs = list(step.logs)
                rows, log_count = copy_data(chain, logs), len(logs)
                step.logs = LogsWithRows(PackedLogs.of(logs, decode).chunks, rows)
                del logs, rows
                if log_count < 200:
                    searcher.orders.clear()
                step.evidence, first_block = (
                    searcher.repeat(range(first_block, step.end.number + 1)),
                    step.end.number + 1,
                )
                step.calls = node.meter.take()
                _send(step)
                step.logs = ()
        except CountroomError as error:
            _send(error)
    except BrokenPipeError:
        pass
    os._exit(0)  # A thread is still reading standard input, which an orderly exit would trip over.


if __name__ == "__main__":
    _read_steps(*pickle.load(sys.stdin.buffer))
