"""Anvil, as a node that lacks some methods or answers in the way of another chain."""

import requests

from tests.recordings.replay import Replay, RpcError


class Proxy(Replay):
    def __init__(self, anvil, *, has_traces=True, edit=lambda _method, result: result):
        self.use({"blocks": []})
        self._url, self.has_traces, self._edit = anvil.url, has_traces, edit
        self._session = requests.Session()
        self._session.trust_env = False

    def result(self, method, params):
        if "trace" in method and not self.has_traces:
            raise RpcError(-32601, f"the method {method} does not exist/is not available")
        reply = self._session.post(self._url, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        if error := reply.json().get("error"):
            raise RpcError(error["code"], error["message"])
        return self._edit(method, reply.json()["result"])
