"""Groups ranges of logs into the steps that are committed, each checked against block headers."""

import time
from collections.abc import Generator, Iterator
from concurrent.futures import Future
from typing import Any

from msgspec import Struct

from indexer.node.client import ChainMovedError, Node
from indexer.node.ranges import LOGS_PER_REPLY, IsEnough, LogReader, Starts, Topics
from indexer.threads import in_background
from verifier.evm.logs import LATEST_TIME, Header, Log, Logs

_MAX_STEP_SECONDS = 1


class Step(Struct):
    logs: Logs
    end: Header
    evidence: list[Any] = []
    """These are the answers that were fetched ahead for this step."""
    calls: dict[str, int] = {}
    """This counts the calls that a worker made for this step, by method."""


class StepReader:
    def __init__(self, node: Node, topics: Topics = ()) -> None:
        self.node = node
        self.logs = LogReader(node, topics)
        self._last_log_hash: bytes | None = None
        """This is the hash of the block that holds the last step's last log."""

    def steps(
        self,
        starts: Starts,
        first: int,
        last: int,
        anchor: Header,
        *,
        is_final: bool,
        also: Header | None = None,
        is_enough: IsEnough | None = None,
    ) -> Generator[Step, None, None]:
        """Yields steps that lie on one chain with `anchor` and `also`. Raises ChainMovedError if the node leaves it."""
        anchors = [anchor, also] if also and also.hash else [anchor]
        is_next_block = not is_final and first == anchor.number and also and also.hash == anchor.parent_hash
        # A log of the block before shows that block's hash, which saves asking for its header.
        overlaps = is_enough and not is_enough([]) and not is_next_block and also and also.hash == self._last_log_hash
        groups = self._groups(self.logs.ranges(starts, first - bool(overlaps), last, anchor, is_enough), last)

        def next_step() -> Step | None:
            if not (group := next(groups, None)):
                return None
            logs, end = group
            is_linked = is_next_block or (overlaps and logs and logs[0].block_hash == self._last_log_hash)
            logs = [log for log in logs if log.block_number >= first] if overlaps else logs
            if end < first:
                return next_step()
            self._last_log_hash = logs[-1].block_hash if logs else None
            is_sure = is_next_block or (not is_final if logs else is_enough and is_enough(logs))
            if end != anchor.number or not is_sure or any(log.block_hash != anchor.hash for log in logs):
                return self.checked(logs, end, anchors, is_final=is_final)
            # The head's own header says all that another request could, and the next step compares its hash.
            self.node.confirm([] if is_linked else anchors[1:])
            for log in logs:
                log.block_time = anchor.time
            return Step(logs, anchor)

        ahead: Future[Step | None] = in_background(next_step)
        while step := ahead.result():
            del anchors[1:]  # Once seen on one chain with the anchor, it stays on it.
            ahead = in_background(next_step)
            yield step

    def _groups(self, ranges: Iterator[tuple[int, list[Log]]], last: int) -> Iterator[tuple[list[Log], int]]:
        logs: list[Log] = []
        deadline = time.monotonic() + _MAX_STEP_SECONDS
        for end, found in ranges:
            logs += found
            if end == last or len(logs) >= LOGS_PER_REPLY * 7 // 4 or time.monotonic() > deadline:
                yield logs, end
                logs, deadline = [], time.monotonic() + _MAX_STEP_SECONDS

    def checked(self, logs: list[Log], end: int, anchors: list[Header], *, is_final: bool) -> Step:
        """Makes a step of these logs, once they are dated and checked against headers.

        Among final blocks the last log's hash vouches for the earlier ones. Near the head, each is compared.
        """
        compared = logs[-1:] if is_final else logs
        undated = [log for log in logs if not 0 < log.block_time < LATEST_TIME]
        if undated and self._date_by_block_time(undated):
            undated = []
        headers = self.node.confirm(anchors, [end, *(log.block_number for log in compared + undated)])
        for log in compared + undated:
            header = headers[log.block_number]
            if header.hash != log.block_hash:
                raise ChainMovedError(
                    f"The node of chains.{self.node.name} gives logs and a header that disagree on the hash of "
                    f"block {header.number}."
                )
        for log in undated:
            log.block_time = headers[log.block_number].time
        return Step(logs, headers[end])

    def _date_by_block_time(self, logs: list[Log]) -> bool:
        """Dates the logs by the chain's fixed block time, if it has one that fits both ends. Returns whether it did."""
        block_seconds = self.node.settings.block_seconds
        if block_seconds is None:
            return False
        headers = self.node.headers([logs[0].block_number, logs[-1].block_number])
        first, last = headers[logs[0].block_number], headers[logs[-1].block_number]
        if last.time - first.time != (last.number - first.number) * block_seconds:
            return False
        for log in logs:
            log.block_time = first.time + (log.block_number - first.number) * block_seconds
        return True
