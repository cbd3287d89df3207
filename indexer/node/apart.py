"""Reads a long run of final blocks in a second process, since parsing replies is a third of a backfill's work."""

import os
import pickle
import subprocess
import sys
from collections.abc import Generator
from typing import IO

import msgspec

from indexer.node.client import Node
from indexer.node.ranges import Starts
from indexer.node.steps import Step, StepReader
from indexer.settings import ChainSettings
from indexer.threads import in_background, tune_interpreter
from verifier.errors import CountroomError, ServiceError
from verifier.evm.logs import Header, PackedLogs

WORTH_IT_FROM_BLOCKS = 20_000
_MALLOC = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "30000000", "MALLOC_TRIM_THRESHOLD_": "100000000"}
"""Has glibc reuse one reply's memory for the next, in whichever thread, instead of faulting in new pages."""
_STEP, _ERROR = b"s", b"e"


def is_worth_it(node: Node, blocks: int) -> bool:
    """Two processes could not keep to one rate, and at a set rate parsing is not what takes the time."""
    return blocks > WORTH_IT_FROM_BLOCKS and not node.settings.max_requests_per_second


def steps_apart(node: Node, starts: Starts, cursor: Header, anchor: Header) -> Generator[Step, None, None]:
    """The steps up to `anchor`. The job goes by pipe, so that the URLs stay out of the process list."""
    has_omitted_logs = any(endpoint.has_omitted_logs for endpoint in node.endpoints)
    # In the order that has proved best, so that an endpoint which hangs or lags is not the first one asked.
    settings = node.settings.model_dump() | {"rpc": [endpoint.url for endpoint in node.endpoints]}
    first = cursor.number + 1
    command = [sys.executable, "-P", "-m", "countroom.own_packages", __name__]
    environment = os.environ | _MALLOC
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, pipesize=2**20, env=environment, start_new_session=True
    ) as reader:
        assert reader.stdin and reader.stdout
        pickle.dump((node.name, settings, has_omitted_logs, starts, cursor, anchor), reader.stdin)
        reader.stdin.flush()
        while first <= anchor.number:
            kind, size = reader.stdout.read(1), int.from_bytes(reader.stdout.read(8))
            payload = reader.stdout.read(size)
            if not size or len(payload) < size:
                raise ServiceError(f"The process that reads the logs of {node.name} ended early. Try again.")
            if kind == _ERROR:
                raise pickle.loads(payload)
            step = Step(*msgspec.msgpack.decode(payload, type=tuple[PackedLogs, Header]))
            first = step.end.number + 1
            yield step


def _send(output: IO[bytes], kind: bytes, payload: bytes) -> None:
    output.write(kind + len(payload).to_bytes(8))
    output.write(payload)
    output.flush()


def _read_steps() -> None:
    name, settings, has_omitted_logs, starts, cursor, anchor = pickle.load(sys.stdin.buffer)
    # Standard input closes when the parent stops listening, or dies.
    in_background(os.read, 0, 1).add_done_callback(lambda _: os._exit(0))
    tune_interpreter(switch_seconds=0.005)
    os.nice(10)  # It runs ahead, and the parent is the one to wait for.
    node = Node(name, ChainSettings.model_validate(settings))
    for endpoint in node.endpoints:
        endpoint.has_omitted_logs = has_omitted_logs
    try:
        try:
            reader = StepReader(node)
            for step in reader.steps(starts, cursor.number + 1, anchor.number, anchor, is_final=True, also=cursor):
                _send(sys.stdout.buffer, _STEP, msgspec.msgpack.encode((PackedLogs.of(list(step.logs)), step.end)))
        except CountroomError as error:
            _send(sys.stdout.buffer, _ERROR, pickle.dumps(error))
    except BrokenPipeError:
        os._exit(0)


if __name__ == "__main__":
    _read_steps()
