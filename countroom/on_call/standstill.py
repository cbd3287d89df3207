"""Looks for a good reason why a chain's cursor stands still, before anyone is paged for it."""

import math
import time
from concurrent.futures import Future
from contextlib import suppress
from itertools import pairwise

from countroom.on_call.health import lag_limit
from countroom.reports.session import Chain
from indexer.node.client import Node
from indexer.settings import ChainSettings
from indexer.store import duties
from indexer.store.database import Connection
from indexer.threads import in_background
from verifier.errors import CountroomError

_ANSWER_SECONDS = 5
"""A page waits this long for the node to say whether the chain is resting."""
_BLOCKS_SAMPLED = 32
_UNEVEN = 4
"""A pause of over this many times the shortest is too long to be a few missed slots."""
_PAUSES_PER_REST = 30
_SAMPLE_SECONDS = 86_400


class Standstill:
    """Watches one chain's cursor."""

    def __init__(self, name: str, settings: ChainSettings) -> None:
        self._name, self._settings = name, settings
        self._every_seconds = lag_limit(settings) * 2 / 3
        self._asking: Future[bool] | None = None
        self._asked_at = self._sampled_at = -math.inf
        self._rest_seconds, self._sampled_block = 0.0, -1

    @property
    def is_undecided(self) -> bool:
        return (
            self._asking is not None and time.monotonic() - self._asked_at < self._every_seconds / 2 + _ANSWER_SECONDS
        )

    def review(self, connection: Connection, chain: Chain) -> None:
        """Records the reason, if there is one. It holds for as long as a new block would."""
        if self._asking and self._asking.done():
            answer, self._asking = self._asking, None
            if answer.result():
                duties.excuse(connection, chain.id, duties.RESTING)
            return
        is_due = chain.idle_seconds > self._every_seconds
        # Deriving is excused to its very end, so that the follower then has its whole limit in which to catch up.
        if chain.error or not (is_due or chain.excuse == duties.DERIVING):
            return
        may_ask = not (self._asking or chain.has_ended) and time.monotonic() - self._asked_at > self._every_seconds
        if duties.is_being_written(connection, chain.id, self._every_seconds / 2):
            duties.excuse(connection, chain.id, duties.DERIVING)
        elif is_due and may_ask:
            self._asking, self._asked_at = in_background(self._is_resting, chain), time.monotonic()

    def _is_resting(self, chain: Chain) -> bool:
        """Says whether the chain has simply made no new block.

        A node that has frozen shows the same head too, so the chain must also be known to make blocks on demand.
        """
        with suppress(CountroomError), Node(self._name, self._settings) as node:
            head = node.head()
            if (head.number, head.time) != (chain.indexed_block, chain.indexed_time):
                return False
            rested = (chain.now - chain.advanced_at).total_seconds()
            is_in_doubt = rested > self._rest_seconds or time.monotonic() - self._sampled_at > _SAMPLE_SECONDS
            if is_in_doubt and head.number != self._sampled_block:
                self._rest_seconds = _longest_rest(node, head.number)
                self._sampled_block, self._sampled_at = head.number, time.monotonic()
            return rested <= self._rest_seconds
        return False


def _longest_rest(node: Node, head: int) -> float:
    """Returns the longest pause between blocks that would be no surprise on this chain, in seconds.

    anvil and Hardhat say that they mine on demand. On other chains, uneven block times show it.
    """
    if node.lookup("hardhat_getAutomine", [], bool):
        return math.inf
    headers = node.headers(range(max(head - _BLOCKS_SAMPLED, 1), head + 1))
    pauses = sorted(headers[later].time - headers[earlier].time for earlier, later in pairwise(sorted(headers)))
    # The longest may have been an outage.
    is_uneven = len(pauses) > 2 and pauses[-2] > _UNEVEN * max(pauses[0], 1)
    return _PAUSES_PER_REST * pauses[-2] if is_uneven else 0
