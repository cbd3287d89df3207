"""Hooks that make a node misbehave as real ones do, in the providers' own words.

    node.hooks.append(times(2, empty))

Other faults need no hook: `Chain.reorg`, `Node.lag_blocks`, a range past the head, a token's symbol.
"""

import json
from collections.abc import Callable
from dataclasses import replace
from random import Random
from threading import Lock

from tests.scripted.chain import Json
from tests.scripted.node import Node
from tests.scripted.server import API_KEY, Call, Hook, Reply, refusal

# When a hook strikes

UNSTRUCK: set[Hook] = set()
"""The hooks given to `times` that have changed no reply yet. A test that leaves one has tested nothing, and fails."""


def times(count: int, hook: Hook) -> Hook:
    """Lets the hook change `count` replies, and no more."""
    lock = Lock()

    def limited(call: Call, reply: Reply) -> Reply | None:
        nonlocal count
        with lock:
            changed = hook(call, reply) if count else None
            count -= changed is not None
        if changed is not None:
            UNSTRUCK.discard(limited)
        return changed

    UNSTRUCK.add(limited)
    return limited


def only(method: str, hook: Hook) -> Hook:
    return lambda call, reply: hook(call, reply) if call.method == method else None


def always(replacement: Reply) -> Hook:
    return lambda _call, _reply: replacement


def on_logs(change: Callable[[list[Json]], list[Json]]) -> Hook:
    """Rewrites the `eth_getLogs` replies that hold any log."""

    def hook(call: Call, reply: Reply) -> Reply | None:
        if call.method != "eth_getLogs" or not reply.result:
            return None
        logs = change(reply.result)
        return None if logs == reply.result else replace(reply, result=logs)

    return hook


def on_range(refuse: Callable[[int, int, list[Json]], Reply | None]) -> Hook:
    """Shows `refuse` the first block, last block and logs of each `eth_getLogs` call with numeric bounds."""

    def hook(call: Call, reply: Reply) -> Reply | None:
        query = call.params[0] if call.method == "eth_getLogs" else {}
        bounds = [int(query[bound], 16) for bound in ("fromBlock", "toBlock") if query.get(bound, "").startswith("0x")]
        return refuse(bounds[0], bounds[1], reply.result or []) if len(bounds) == 2 else None

    return hook


# Providers' limits


def alchemy(max_blocks: int = 10) -> Hook:
    def refuse(first: int, last: int, _logs: list[Json]) -> Reply | None:
        message = (
            f"Under the Free tier plan, you can make eth_getLogs requests with up to a {max_blocks} block range. "
            f"Based on your parameters, this block range should work: [{first:#x}, {first + max_blocks - 1:#x}]. "
            "Upgrade to PAYG for expanded block range."
        )
        return refusal(-32600, message, 400) if last - first >= max_blocks else None

    return on_range(refuse)


def infura(max_results: int = 10_000) -> Hook:
    def refuse(first: int, _last: int, logs: list[Json]) -> Reply | None:
        if len(logs) <= max_results:
            return None
        last = max(first, _block(logs[max_results]) - 1)
        message = f"query returned more than {max_results} results. Try with this block range [{first:#x}, {last:#x}]."
        return refusal(-32005, message, data={"from": hex(first), "to": hex(last), "limit": max_results})

    return on_range(refuse)


def infura_rate_limit(seconds: float = 1) -> Hook:
    rate = {"allowed_rps": 10, "backoff_seconds": seconds, "current_rps": 13.3}
    return always(refusal(-32005, "project ID request rate exceeded", 429, data={"rate": rate}))


def quicknode(max_blocks: int = 10_000) -> Hook:
    too_wide = refusal(-32614, f"eth_getLogs is limited to a {max_blocks:,} range", 413)
    return on_range(lambda first, last, _logs: too_wide if last - first >= max_blocks else None)


def drpc(max_blocks: int = 1_000) -> Hook:
    """Names a limit of 10,000 blocks, whatever the real one is."""
    too_wide = refusal(35, "ranges over 10000 blocks are not supported on freetier", 400)
    limit_range = on_range(lambda first, last, _logs: too_wide if last - first >= max_blocks else None)
    message = (
        "Batch of more than 3 requests are not allowed on free tier, to use this feature register paid account at "
        "drpc.org"
    )
    return lambda call, reply: refusal(31, message, 500) if call.batch_size > 3 else limit_range(call, reply)


def publicnode(oldest_block: int) -> Hook:
    message = "Archive requests require a personal token. Get one at: https://www.allnodes.com/publicnode"
    return on_range(lambda first, _last, _logs: refusal(-32602, message, 403) if first < oldest_block else None)


def ankr_rate_limit(wait: str = "1s") -> Hook:
    """The wait is a Go duration, such as "10s" or "10m0s"."""
    return always(refusal(-32090, f"Too many requests, reason: call rate limit exhausted, retry in {wait}", 429))


def retry_after(seconds: int = 1) -> Hook:
    return always(Reply(status=429, headers={"Retry-After": str(seconds)}, body=b"Too Many Requests"))


def reth(max_results: int = 20_000) -> Hook:
    def refuse(first: int, last: int, logs: list[Json]) -> Reply | None:
        if len(logs) <= max_results or first == last:
            return None
        last = max(first, _block(logs[max_results]) - 1)
        return refusal(-32602, f"query exceeds max results {max_results}, retry with the range {first}-{last}")

    return on_range(refuse)


def geth_batch_limit(max_calls: int = 1_000) -> Hook:
    def hook(call: Call, _reply: Reply) -> Reply | None:
        answer = [{"jsonrpc": "2.0", "id": call.id, "error": {"code": -32600, "message": "batch too large"}}]
        return Reply(body=json.dumps(answer).encode()) if call.batch_size > max_calls else None

    return hook


def capped(max_blocks: int, refuse: Reply) -> Hook:
    return on_range(lambda first, last, _logs: refuse if last - first >= max_blocks else None)


def empty_heights(node: Node, heights: set[int], answer: Reply | None) -> Hook:
    """As Filecoin's null rounds. With no `answer`, the block before is given in its place."""

    def made_before(number: int) -> int:
        return made_before(number - 1) if number in heights else number

    def hook(call: Call, reply: Reply) -> Reply | None:
        if call.method != "eth_getBlockByNumber" or not reply.result:
            return None
        number = int(reply.result["number"], 16)
        if number in heights and answer and call.params[0].startswith("0x"):
            return answer
        header = node.answer(Call(call.method, [hex(made_before(number)), False])).result
        return Reply(header | {"parentHash": node.chain.blocks.hash(made_before(made_before(number) - 1))})

    return hook


# Wrong answers with no error

empty = on_logs(lambda logs: [])
cut_short = on_logs(lambda logs: logs[: len(logs) // 2])
repeated = on_logs(lambda logs: [*logs, logs[-1]])
shared_log_index = on_logs(lambda logs: [{**log, "logIndex": "0x0"} for log in logs])
removed_log = on_logs(lambda logs: [{**logs[0], "transactionHash": "0x" + "de" * 32, "removed": True}, *logs])
null = always(Reply(result=None))


def lagging_replica(its_head: int) -> Hook:
    """Logs come from a replica that has not seen the blocks after `its_head`."""
    return on_logs(lambda logs: [log for log in logs if _block(log) <= its_head])


def overlapping(node: Node) -> Hook:
    """Also returns the logs of the block before the range."""

    def hook(call: Call, reply: Reply) -> Reply | None:
        if call.method != "eth_getLogs" or reply.result is None:
            return None
        wanted = node.log_filter(call.params[0])
        earlier = node.logs(replace(wanted, first_block=wanted.first_block - 1, last_block=wanted.first_block - 1))
        return replace(reply, result=earlier + reply.result) if earlier else None

    return hook


def zero_bloom(call: Call, reply: Reply) -> Reply | None:
    if call.method.startswith("eth_getBlockBy") and reply.result:
        return replace(reply, result={**reply.result, "logsBloom": "0x" + "00" * 256})
    return None


def frozen_finality(node: Node, block_number: int) -> Hook:
    frozen = Call("eth_getBlockByNumber", [hex(block_number), False])
    return lambda call, _reply: node.answer(frozen) if call.params[:1] == ["finalized"] else None


# Failures

hang = always(Reply(delay_seconds=3600, drop_after_bytes=0))
disconnect = always(Reply(drop_after_bytes=0))
bad_gateway = always(Reply(status=502, headers={"Content-Type": "text/html"}, body=b"<h1>502 Bad Gateway</h1>"))
key_in_error = always(refusal(-32000, f"upstream request to /v2/{API_KEY} failed for key {API_KEY}", 500))


def no_finality(call: Call, _reply: Reply) -> Reply | None:
    return refusal(-32000, "finalized block not found") if call.params[:1] == ["finalized"] else None


def broken_body(_call: Call, reply: Reply) -> Reply:
    return replace(reply, drop_after_bytes=20)


def slow(seconds: float) -> Hook:
    return lambda _call, reply: replace(reply, delay_seconds=seconds)


class Chaos:
    """Spoils a share of the replies at random, but hides the logs of any one block at most once.

    Nodes that share one Chaos share that promise.
    """

    def __init__(self, seed: int, rate: float = 0.2, *, faults: tuple[Hook, ...] = ()) -> None:
        self.rate = rate
        self.strikes = 0
        self.lied_about: set[int] = set()
        self._random = Random(seed)
        self._lock = Lock()
        cut_anywhere = on_logs(lambda logs: logs[: self._random.randrange(len(logs))])
        refusals = (infura_rate_limit(0), bad_gateway, disconnect, broken_body)
        self._faults = faults or (empty, empty, cut_anywhere, cut_anywhere, repeated, slow(0.02), null, *refusals)

    def __call__(self, call: Call, reply: Reply) -> Reply | None:
        with self._lock:
            # Thinned in a batch, or a large one would never get through.
            if self._random.random() * max(call.batch_size, 1) >= self.rate:
                return None
            spoiled = self._random.choice(self._faults)(call, reply)
            if spoiled and isinstance(reply.result, list) and isinstance(spoiled.result, list):
                hidden = {block for block, _ in _places(reply.result) - _places(spoiled.result)}
                if hidden & self.lied_about:
                    return None
                self.lied_about |= hidden
            self.strikes += spoiled is not None
            return spoiled


def _block(log: Json) -> int:
    return int(log["blockNumber"], 16)


def _places(logs: list[Json]) -> set[tuple[int, str]]:
    return {(_block(log), log["logIndex"]) for log in logs}
