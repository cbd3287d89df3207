"""A scripted node's WebSocket, which pushes each new log to those who have subscribed."""

import json
from contextlib import suppress
from threading import Event, Thread

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from tests.scripted.server import API_KEY


class SocketServer:
    """Serves while it is entered, and keeps its port when it is entered again."""

    def __init__(self, chain):
        self.chain = chain
        self.is_silent = False
        self.subscriptions = self.pushes = self.port = 0

    @property
    def url(self):
        return f"ws://127.0.0.1:{self.port}/ws/{API_KEY}"

    def __enter__(self):
        self._stopping, self._server = Event(), serve(self._talk, "127.0.0.1", self.port)
        self.port = self._server.socket.getsockname()[1]
        Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._server.shutdown()

    def _talk(self, socket):
        stopping, addresses = self._stopping, None
        with suppress(ConnectionClosed):
            while addresses is None:
                call = json.loads(socket.recv())
                if call["method"] == "eth_subscribe":
                    addresses, told = set(call["params"][1]["address"]), set(self.chain.transactions)
                result = hex(self.chain.chain_id) if call["method"] == "eth_chainId" else "0x5ab"
                socket.send(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": result}))
            self.subscriptions += 1
            while not stopping.wait(0.005):
                with self.chain.lock:
                    new = [each for each in self.chain.transactions if each not in told]
                    logs = [log for each in new for log in self.chain.logs_of(each) if log["address"] in addresses]
                told.update(new)
                for log in [] if self.is_silent else logs:
                    self.pushes += 1
                    push = {"subscription": "0x5ab", "result": log}
                    socket.send(json.dumps({"jsonrpc": "2.0", "method": "eth_subscription", "params": push}))
