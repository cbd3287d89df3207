"""JSON-RPC over HTTP on loopback, with every reply open to tampering."""

import json
import socket
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from random import Random
from socketserver import ThreadingTCPServer
from threading import Event, Lock, Thread
from typing import Any, BinaryIO, NamedTuple, Self

API_KEY = "k3y-9f2c41d7e8b05a63"


class FileSlice(NamedTuple):
    file: BinaryIO
    offset: int
    size: int


class Rendered(tuple[bytes | FileSlice, ...]):
    """A result that is JSON text already, in pieces that are sent without being parsed or joined."""


@dataclass(frozen=True)
class Call:
    method: str
    params: list[Any]
    id: Any = None
    batch_size: int = 0  # Zero outside a batch.


@dataclass(frozen=True)
class Reply:
    """In a batch, the fields after `error` apply to the whole HTTP response."""

    result: Any = None
    error: dict[str, Any] | None = None
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes | None = None  # Sent in place of the JSON.
    delay_seconds: float = 0
    drop_after_bytes: int | None = None  # Closes the connection this far into the body; at 0, before the headers.


Hook = Callable[[Call, Reply], Reply | None]
"""Gets a call and the reply about to be sent. Returns another reply, or None to let that one stand."""


def refusal(code: int, message: str, status: int = 200, **more: Any) -> Reply:
    return Reply(error={"code": code, "message": message, **more}, status=status)


class RpcServer:
    """Serves while it is entered, and keeps its port when it is entered again."""

    def __init__(self, *hooks: Hook, latency_seconds: float = 0) -> None:
        self.hooks = list(hooks)
        self.latency_seconds = latency_seconds
        self.calls: Counter[str] = Counter()
        self.http_requests = 0
        self.last_request: tuple[str, dict[str, str]] = ("", {})  # Its target and headers.
        self.in_flight = self.most_in_flight = 0
        self.port = 0
        self._counting = Lock()
        self._shuffle = Random(0).shuffle

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/v2/{API_KEY}"

    def answer(self, call: Call) -> Reply:
        raise NotImplementedError

    def __enter__(self) -> Self:
        self._listener = _Listener(self)
        self.port = self._listener.server_address[1]
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.stop()

    @contextmanager
    def busy(self) -> Iterator[None]:
        with self._counting:
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            yield
        finally:
            with self._counting:
                self.in_flight -= 1

    def exchange(self, request: Any) -> tuple[list[Reply], list[bytes | FileSlice]]:
        """The replies to one HTTP request, and the pieces of the body that holds them."""
        batched = isinstance(request, list)
        entries = request if batched else [request]
        calls = [Call(one["method"], one.get("params") or [], one.get("id"), batched * len(entries)) for one in entries]
        with self._counting:
            self.http_requests += 1
            self.calls.update(call.method for call in calls)
        answered = [(call, self._tampered(call)) for call in calls]
        self._shuffle(answered)
        replies = [reply for _, reply in answered]
        if bodies := [reply.body for reply in replies if reply.body is not None]:
            return replies, [bodies[0]]
        pieces = [piece for call, reply in answered for piece in (b",", *_render(call, reply))][1:]
        return replies, [b"[", *pieces, b"]"] if batched else pieces

    def _tampered(self, call: Call) -> Reply:
        reply = self.answer(call)
        for hook in list(self.hooks):
            reply = hook(call, reply) or reply
        return reply


def _render(call: Call, reply: Reply) -> tuple[bytes | FileSlice, ...]:
    if isinstance(reply.result, Rendered):
        return b'{"jsonrpc":"2.0","id":%s,"result":' % json.dumps(call.id).encode(), *reply.result, b"}"
    outcome = {"error": reply.error} if reply.error else {"result": reply.result}
    return (json.dumps({"jsonrpc": "2.0", "id": call.id, **outcome}, separators=(",", ":")).encode(),)


class _Listener(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 512

    def __init__(self, rpc: RpcServer) -> None:
        super().__init__(("127.0.0.1", rpc.port), _Connection)
        self.rpc = rpc
        self.stopping = Event()
        self.connections: set[socket.socket] = set()
        self._thread = Thread(target=self._accept, daemon=True)
        self._thread.start()

    def stop(self) -> None:
        self.stopping.set()
        socket.create_connection(("127.0.0.1", self.server_address[1])).close()  # Wakes the thread without polling.
        self._thread.join()
        self.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        while not self.stopping.is_set():
            self.handle_request()


class _Connection(BaseHTTPRequestHandler):
    server: _Listener
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 65536

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(OSError):  # Clients time out and get killed, as they are meant to.
            if not self.server.stopping.is_set():
                super().handle()
        self.server.connections.discard(self.connection)

    def finish(self) -> None:
        with suppress(OSError):
            super().finish()

    def do_POST(self) -> None:
        length = int(self.headers["Content-Length"])
        if len(request := self.rfile.read(length)) < length:
            raise ConnectionResetError
        self.server.rpc.last_request = self.path, {name.lower(): value for name, value in self.headers.items()}
        with self.server.rpc.busy():
            self._reply(*self.server.rpc.exchange(json.loads(request)))

    def _reply(self, replies: list[Reply], pieces: list[bytes | FileSlice]) -> None:
        delay = self.server.rpc.latency_seconds + max((reply.delay_seconds for reply in replies), default=0)
        drop_after = next((reply.drop_after_bytes for reply in replies if reply.drop_after_bytes is not None), None)
        if self.server.stopping.wait(delay) or drop_after == 0:
            self.close_connection = True
            return
        size = sum(len(piece) if isinstance(piece, bytes) else piece.size for piece in pieces)
        headers = {"Content-Type": "application/json", "Content-Length": str(size)}
        headers |= {name: value for reply in replies for name, value in reply.headers.items()}
        self.send_response_only(max((reply.status for reply in replies), default=200))
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if drop_after is not None:
            pieces = [b"".join(piece for piece in pieces if isinstance(piece, bytes))[: min(drop_after, size - 1)]]
            self.close_connection = True
        for piece in pieces:
            if isinstance(piece, bytes):
                self.wfile.write(piece)
            else:
                self.wfile.flush()
                self.connection.sendfile(*piece)

    def log_message(self, format: str, *args: Any) -> None:
        pass
