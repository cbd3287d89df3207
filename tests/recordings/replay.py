"""Serves a recorded chain over JSON-RPC on loopback. Needs only the standard library.

    replay.py [--port 8545] [--state-blocks 128] [--no-traces] overtime [COMMAND...]
    replay.py --show abi | addresses | truth  overtime

A command is run with the node in RPC_URL. With none, the node serves until it is interrupted.
"""

import argparse
import json
import lzma
import os
import subprocess
import sys
import threading
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

FINALITY_DEPTH = 2


class RpcError(Exception):
    """Takes a code and a message."""


class Replay:
    """Change `head` to play the history block by block, and `data` to plant a fault."""

    def __init__(self, name: str, *, state_blocks: int | None = None, has_traces: bool = True) -> None:
        self.use(json.loads(lzma.decompress(Path(__file__).with_name(f"{name}.json.xz").read_bytes())))
        self.state_blocks, self.has_traces = state_blocks, has_traces

    def use(self, data: dict[str, Any]) -> None:
        self.data, self.head = data, len(data["blocks"]) - 1
        self.calls: Counter[str] = Counter()
        self._numbers = {block["hash"]: number for number, block in enumerate(self.data["blocks"])}

    def number(self, tag: Any) -> int:
        if isinstance(tag, dict):
            return self.number(tag.get("blockHash") or tag["blockNumber"])
        if tag in (None, "latest", "pending"):
            return self.head
        if tag in ("safe", "finalized"):
            return max(self.head - FINALITY_DEPTH, 0)
        if tag == "earliest":
            return 0
        return self._numbers.get(tag, self.head + 1) if len(tag) == 66 else int(tag, 16)

    def state_block(self, tag: Any) -> int:
        number = self.number(tag)
        if number > self.head:
            raise RpcError(-32000, "header not found")
        if self.state_blocks is not None and number < self.head - self.state_blocks:
            raise RpcError(-32000, "missing trie node")
        return number

    def hashes(self, number: int) -> list[str]:
        return self.data["blocks"][number]["transactions"] if number <= self.head else []

    def mined(self, table: str, tx_hash: str) -> Any:
        receipt = self.data["receipts"].get(tx_hash.lower())
        return self.data[table][tx_hash.lower()] if receipt and int(receipt["blockNumber"], 16) <= self.head else None

    def block(self, tag: str, is_full: bool = False) -> Any:
        if (number := self.number(tag)) > self.head:
            return None
        block = self.data["blocks"][number]
        return (
            block | {"transactions": [self.mined("transactions", tx) for tx in self.hashes(number)]}
            if is_full
            else block
        )

    def logs(self, query: dict[str, Any]) -> list[Any]:
        def fits(wanted: Any, value: str | None) -> bool:
            return not wanted or value in [each.lower() for each in ([wanted] if isinstance(wanted, str) else wanted)]

        first, last = (self.number(query.get("blockHash") or query.get(key)) for key in ("fromBlock", "toBlock"))
        if query.get("blockHash") and first > self.head:
            raise RpcError(-32000, "unknown block")
        return [
            log
            for number in range(first, min(last, self.head) + 1)
            for tx in self.hashes(number)
            for log in self.data["receipts"][tx]["logs"]
            if fits(query.get("address"), log["address"])
            and all(fits(*pair) for pair in zip(query.get("topics") or [], [*log["topics"], *[None] * 4], strict=False))
        ]

    def is_deployed(self, address: str, number: int) -> bool:
        return number >= self.data["deployed"].get(address.lower(), number + 1)

    def call(self, request: dict[str, str], tag: Any = None) -> str:
        number, address = self.state_block(tag), request["to"].lower()
        data = (request.get("data") or request["input"]).lower()
        if not self.is_deployed(address, number):
            return "0x"
        changes = self.data["getters"].get(address, {}).get(data)
        if changes is None and data[:10] in self.data["selectors"].get(address, ()):
            raise RpcError(-32000, "this call is not in the recording")
        if (reply := value_at(changes or [], number)) is None:
            raise RpcError(3, "execution reverted")
        return reply

    def result(self, method: str, params: list[Any]) -> Any:
        match method:
            case "eth_chainId":
                return hex(self.data["chain_id"])
            case "eth_blockNumber":
                return hex(self.head)
            case "eth_getBlockByNumber" | "eth_getBlockByHash":
                return self.block(*params)
            case "eth_getLogs":
                return self.logs(params[0])
            case "eth_getTransactionByHash":
                return self.mined("transactions", params[0])
            case "eth_getTransactionReceipt":
                return self.mined("receipts", params[0])
            case "eth_getBlockReceipts":
                return [self.mined("receipts", tx) for tx in self.hashes(self.number(params[0]))]
            case "eth_call":
                return self.call(*params[:2])
            case "eth_getCode":
                return "0x00" if self.is_deployed(params[0], self.state_block(params[1])) else "0x"
            case "eth_getStorageAt":
                return "0x" + "00" * 32
            case "eth_getBalance":
                return value_at(self.data["balances"].get(params[0].lower(), []), self.state_block(params[1])) or "0x0"
            case "debug_traceTransaction" if self.has_traces:
                return self.mined("traces", params[0])
            case "debug_traceBlockByNumber" | "debug_traceBlockByHash" if self.has_traces:
                return [
                    {"txHash": tx, "result": self.mined("traces", tx)} for tx in self.hashes(self.number(params[0]))
                ]
        raise RpcError(-32601, f"the method {method} does not exist/is not available")

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        self.calls[request["method"]] += 1
        reply = {"jsonrpc": "2.0", "id": request.get("id")}
        try:
            return reply | {"result": self.result(request["method"], request.get("params") or [])}
        except RpcError as error:
            return reply | {"error": dict(zip(("code", "message"), error.args, strict=True))}

    @contextmanager
    def serving(self, port: int = 0) -> Iterator[str]:
        """Yields the URL."""
        answer = self.answer

        class Handler(BaseHTTPRequestHandler):
            protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

            def do_POST(self) -> None:
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                body = json.dumps(list(map(answer, request)) if isinstance(request, list) else answer(request)).encode()
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: Any) -> None:
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 128

        with Server(("127.0.0.1", port), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            try:
                yield f"http://127.0.0.1:{server.server_port}"
            finally:
                server.shutdown()


def value_at(changes: list[list[Any]], number: int) -> Any:
    """`changes` pairs each block at which a value changed with its new value."""
    index = bisect_right(changes, number, key=lambda change: change[0])
    return changes[index - 1][1] if index else None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recording")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    parser.add_argument("--port", type=int, help="8545, or any free one for a command")
    parser.add_argument("--state-blocks", type=int, help="keep state for only this many blocks, as most nodes do")
    parser.add_argument("--no-traces", action="store_true", help="refuse debug_trace*, as most providers do")
    parser.add_argument("--show", choices=["abi", "addresses", "truth"], help="print this and exit")
    options = parser.parse_args()
    replay = Replay(options.recording, state_blocks=options.state_blocks, has_traces=not options.no_traces)
    if options.show:
        print(json.dumps(replay.data[options.show], indent=1))
    else:
        with replay.serving(options.port or (0 if options.command else 8545)) as url:
            if options.command:
                sys.exit(subprocess.call(options.command, env=os.environ | {"RPC_URL": url}))
            print(f"export RPC_URL={url}", flush=True)
            threading.Event().wait()
