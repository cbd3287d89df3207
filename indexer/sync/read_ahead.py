"""Reads a long run of final blocks in a worker, which also decodes the logs, makes their rows, and searches ahead."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures.process import BrokenProcessPool
from types import SimpleNamespace
from typing import Any

from msgspec import Struct

from indexer import secrets
from indexer.node.ceiling import Ceiling
from indexer.node.client import Node
from indexer.node.ranges import Starts
from indexer.node.searches import Order, Searcher
from indexer.node.steps import Step, StepReader
from indexer.store.log_rows import LogsWithRows, copy_data
from indexer.threads import tune_interpreter
from indexer.workers import Worker, reuse_memory
from verifier.errors import ServiceError
from verifier.evm.decoding import Layouts, decode_ahead
from verifier.evm.evidence import Search
from verifier.evm.logs import Header, PackedLogs

WORTH_IT_FROM_BLOCKS = 20_000
_SEARCHED_FROM_LOGS = 200
"""Searches are made ahead only for a step with this many logs. A thinner one may need no search at all."""
_STEPS_AHEAD = 2
_ENDPOINT_FACTS = ("has_omitted_logs", "is_chain_checked", "head_block")

Orders = dict[Search, Order]


class Run(Struct):
    """The blocks after `cursor`, up to `anchor`."""

    chain: int
    layouts: Layouts
    starts: Starts
    cursor: Header
    anchor: Header


class _Learnt(Struct):
    """What one process has learnt about the node, so that the other need not find it out again."""

    span_cap: Ceiling
    window_sizes: dict[str, int]
    facts: dict[str, dict[str, Any]]
    """This and `window_sizes` are by the endpoint's name, in the order in which the endpoints are tried."""

    @staticmethod
    def about(node: Node) -> "_Learnt":
        window_sizes = {each.name: each.window.size for each in node.endpoints}
        facts = {each.name: {fact: getattr(each, fact) for fact in _ENDPOINT_FACTS} for each in node.endpoints}
        return _Learnt(node.span_cap, window_sizes, facts)

    def tell(self, node: Node) -> None:
        """Adds this to what the node's client knows. Where the two differ on a fact, the higher value stands."""
        vars(node.span_cap).update(vars(self.span_cap))
        for endpoint in node.endpoints:
            endpoint.window.size = self.window_sizes[endpoint.name]
            for fact, value in self.facts[endpoint.name].items():
                setattr(endpoint, fact, max(value, getattr(endpoint, fact)))


def is_worth_it(node: Node, blocks: int) -> bool:
    """Says whether to read in a worker.

    Two processes could not keep to one rate, and at a set rate parsing is not what takes the time.
    """
    return blocks > WORTH_IT_FROM_BLOCKS and not node.settings.max_requests_per_second


def steps(node: Node, run: Run, take_orders: Callable[[], Orders]) -> Generator[Step, None, None]:
    """Yields the run's steps from a worker.

    `take_orders` gives the searches that the last step needed, which the worker then makes for later ones.
    """
    # In the order that has proved best, so that an endpoint which hangs or lags is not the first one asked.
    rpc = [SimpleNamespace(**endpoint.rpc.model_dump()) for endpoint in node.endpoints]
    settings = SimpleNamespace(**node.settings.model_dump() | {"rpc": rpc})
    with Worker() as worker:
        try:
            started = worker.submit(_start, node.name, settings, secrets.known(), _Learnt.about(node), run)
            ahead = deque(worker.submit(_next_step, {}) for _ in range(_STEPS_AHEAD))
            started.result()
            while step := ahead.popleft().result():
                node.meter.add(step.calls)
                yield step
                ahead.append(worker.submit(_next_step, take_orders()))
            worker.submit(_learnt).result().tell(node)
        except BrokenProcessPool:
            raise ServiceError(f"The process that reads the logs of {node.name} ended early. Try again.") from None


class _Reader:
    """Reads the run's steps inside the worker."""

    current: "_Reader"

    def __init__(self, node: Node, run: Run) -> None:
        self.node, self._chain, self._searcher = node, run.chain, Searcher(node)
        self._decode, self._first_block = decode_ahead(run.layouts), run.cursor.number + 1
        reader, anchor = StepReader(node), run.anchor
        self._steps = reader.steps(run.starts, self._first_block, anchor.number, anchor, is_final=True, also=run.cursor)

    def next_step(self, orders: Orders) -> Step | None:
        if not (read := next(self._steps, None)):
            return None
        logs, read.logs = list(read.logs), ()
        rows, blocks = copy_data(self._chain, logs), range(self._first_block, read.end.number + 1)
        step = Step(LogsWithRows(PackedLogs.of(logs, self._decode).chunks, rows), read.end)
        self._searcher.add_orders(orders)
        if len(logs) < _SEARCHED_FROM_LOGS:
            self._searcher.orders.clear()
        del logs
        step.evidence = self._searcher.repeat(blocks)
        step.calls = self.node.meter.take()
        self._first_block = blocks.stop
        return step


def _start(name: str, settings: Any, hidden: list[str], learnt: _Learnt, run: Run) -> None:
    reuse_memory()
    tune_interpreter(switch_seconds=0.005)
    for secret in hidden:
        secrets.hide(secret)
    node = Node(name, settings)
    for endpoint, place in zip(node.endpoints, learnt.facts, strict=True):
        endpoint.name = place  # They came in another order than the configuration's.
    learnt.tell(node)
    _Reader.current = _Reader(node, run)


def _next_step(orders: Orders) -> Step | None:
    return _Reader.current.next_step(orders)


def _learnt() -> _Learnt:
    return _Learnt.about(_Reader.current.node)
