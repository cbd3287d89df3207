"""Tries a node for `init` and `new`, chooses settings that fit a free plan, and says what they will cost."""

import re
from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import asdict

from countroom.config import expanded
from countroom.reports.shapes import Json
from indexer.node.capabilities import Capabilities, try_out
from indexer.node.client import Node
from indexer.settings import socket_url
from indexer.sync.pace import HISTORY_SHARE, Schedule
from verifier.evm.logs import DAY

FREE_CALLS_PER_DAY = 10_000
"""Infura's free plan, the smallest of the common ones, pays for 11,700 requests for logs."""
_UNLIMITED_SPAN = 1_000_000
_USUAL_IN_FLIGHT = 8
_SAMPLED_BLOCKS = 1_000


class NodePlan(Struct):
    settings: Json = {}
    """These settings go into the chain's table in the configuration."""
    facts: Json | None = None
    notes: list[str] = []


def given_node(rpc: list[str], ws: str | None) -> Json:
    """Turns --rpc and --ws into settings. A variable is expanded here, but is written to the file as it was given."""
    return {"rpc": [expanded(url, ".--rpc") for url in rpc]} | ({"ws": expanded(ws, ".--ws")} if ws else {})


def in_words_of_options(message: str, chain: str) -> str:
    return re.sub(rf"chains\.{chain}\.(rpc|ws)(\[\d+\])?", r"--\1", message)


def untried(ws: str | None) -> NodePlan:
    return NodePlan(({"ws": ws} if ws else {}) | {"requests_per_day": FREE_CALLS_PER_DAY})


def plan_for(node: Node, addresses: Collection[bytes], first_block: int, rpc: str, ws: str | None) -> NodePlan:
    """Tries the node, and chooses its settings. `rpc` and `ws` are as the user gave them, with any variables."""
    found, head = try_out(node, addresses, first_block), node.head()
    has_socket = found.socket_failure is None
    plan = untried(ws)
    if has_socket and not ws:
        plan.settings = {"ws": True if "$" in rpc else socket_url(rpc)} | plan.settings
    settings = node.settings.model_copy(update={"requests_per_day": FREE_CALLS_PER_DAY})
    schedule = Schedule(settings, 0, is_listening=has_socket)

    earlier = node.header(max(head.number - _SAMPLED_BLOCKS, 0))
    blocks_per_day = (head.number - earlier.number) * DAY // max(head.time - earlier.time, 1)
    least_calls = 2 * blocks_per_day // found.max_blocks if found.max_blocks else 0  # Each block is read twice.
    blocks = max(head.number - first_block, 0)
    backfill_calls = 2 * -(-blocks // (found.max_blocks or _UNLIMITED_SPAN))
    plan.facts = asdict(found) | {
        "calls_per_day": max(schedule.calls_per_day, least_calls),
        "delay_seconds": round(schedule.delay_seconds, 1),
        "backfill_blocks": blocks,
        "backfill_calls": backfill_calls,
        "calls_per_bet": _calls_per_bet(found),
    }
    plan.notes = [_abilities(found), _following(plan.facts, found), _backfill(blocks, backfill_calls, found)]
    plan.notes.append(_bets(plan.facts["calls_per_bet"]))
    return plan


def _abilities(found: Capabilities) -> str:
    return "The node serves logs, {}, {}, {} and {}.".format(
        f"{found.max_blocks:,} blocks a request" if found.max_blocks else "with no range limit met",
        "has old state" if found.state_blocks is None else f"keeps state for {found.state_blocks:,} blocks",
        "gives traces" if found.has_traces or found.searches_traces else "gives no traces",
        "has no WebSocket that answers" if found.socket_failure else "has a WebSocket",
    )


def _following(facts: Json, found: Capabilities) -> str:
    cost = f"Following takes about {round(facts['calls_per_day'], -2):,} calls a day while nobody bets."
    if facts["calls_per_day"] > FREE_CALLS_PER_DAY:
        cost += " The range limit allows no fewer: check that the plan covers them."
    if not found.socket_failure:
        return f"{cost} A new bet is seen at once."
    faster = "For less, set ws, or raise requests_per_day."
    return f"{cost} A new bet is seen within {facts['delay_seconds']:.0f} s. {faster}"


def _calls_per_bet(found: Capabilities) -> Json:
    """Returns the costs that `bench/calls.py` measures. `coin` is None if the node cannot show an old bet's coin."""
    by_balances = 1.2 if found.state_blocks is None else None
    return {
        "token": 0.1,
        "coin": 0.1 if found.searches_traces else 2.1 if found.has_traces else by_balances,
        "head": 12,
    }


def _bets(calls: Json) -> str:
    coin = f"and {calls['coin']:g} in the coin" if calls["coin"] else "and its cash in the coin cannot be checked"
    return (
        f"A bet of the history takes about {calls['token']:g} calls in a token, {coin}. A lone new bet takes about "
        f"{calls['head']}. A rule that reads a bet's call, storage or block hash adds one for each. `countroom try` "
        "and `countroom status` measure it for yours."
    )


def _backfill(blocks: int, calls: int, found: Capabilities) -> str:
    if not blocks:
        return "There is no history to backfill."
    seconds = calls * found.request_seconds / _USUAL_IN_FLIGHT
    length = (
        f"The backfill of {blocks:,} blocks takes at least {calls:,} calls, about {_duration(seconds)} with `sync`."
    )
    days = calls / (HISTORY_SHARE * FREE_CALLS_PER_DAY)
    if days <= 1:
        return length
    return (
        f"{length} `run` checks new bets first, and keeps the history to {HISTORY_SHARE:.0%} of requests_per_day, "
        f"which makes it {_duration(days * DAY)}. A later start_block shortens it."
    )


def _duration(seconds: float) -> str:
    for unit, size in ("days", DAY), ("hours", 3_600), ("minutes", 60):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"
