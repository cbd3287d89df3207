"""A subscription to the followed contracts' logs. It only says when to look: the logs themselves come over HTTP."""

import logging
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

import msgspec
from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from indexer.http import proxy_for
from indexer.node.endpoint import MAX_REPLY_BYTES, safe
from indexer.node.meter import Meter
from indexer.secrets import without_host
from indexer.settings import ChainSettings
from indexer.threads import in_background
from verifier.errors import ServiceError
from verifier.evm.addresses import to_hex
from verifier.evm.logs import MAX_LOG_INDEX, Position

logger = logging.getLogger(__name__)

_WAKE_SECONDS = 0.5
_LATE_SECONDS = 3
"""A push may come this much later than HTTP shows its log."""
_FIRST_PAUSE_SECONDS, _MAX_PAUSE_SECONDS = 0.5, 300
_STEADY_SECONDS = 60
_PING_SECONDS = 10


@contextmanager
def subscribed(settings: ChainSettings, addresses: Collection[bytes], meter: Meter) -> Iterator[ClientConnection]:
    """Subscribes to these contracts' logs, or raises ServiceError. It sends the headers of an `rpc` on its host."""
    url = settings.ws or ""

    def call(method: str, *params: object) -> Any:
        meter.add({method: 1})
        socket.send(msgspec.json.encode({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), text=True)
        reply = msgspec.json.decode(socket.recv(settings.timeout_seconds))
        if not reply.get("result"):
            raise ValueError(f"{method}: {reply.get('error')}")
        return reply["result"]

    try:
        with connect(
            url,
            additional_headers=next(
                (rpc.headers for rpc in settings.rpc if urlsplit(rpc.url).hostname == urlsplit(url).hostname), None
            ),
            proxy=proxy_for("http" + url[2:]),
            open_timeout=settings.timeout_seconds,
            close_timeout=_WAKE_SECONDS,
            ping_interval=_PING_SECONDS,
            ping_timeout=settings.timeout_seconds,
            max_size=MAX_REPLY_BYTES,
            user_agent_header="countroom",
        ) as socket:
            if (chain_id := int(call("eth_chainId"), 16)) != settings.chain_id:
                raise ValueError(f"it serves chain {chain_id}, and not {settings.chain_id}")
            call("eth_subscribe", "logs", {"address": list(map(to_hex, addresses))})
            yield socket
    except (OSError, WebSocketException, ValueError, TypeError, AttributeError, KeyError) as error:
        reason = without_host(safe(str(error) or type(error).__name__), url)
        raise ServiceError(f"The WebSocket failed: {reason}") from None


class Doorbell:
    def __init__(
        self, name: str, settings: ChainSettings, addresses: Collection[bytes], meter: Meter, wake: threading.Event
    ) -> None:
        self._name, self._settings, self._addresses, self._meter, self._wake = name, settings, addresses, meter, wake
        self._subscription: object | None = None
        self._rung: list[Position] = []
        self._last_rung = -1
        self._missed_at: float | None = None
        self._silences = 0
        """This counts the subscriptions in a row that missed a log."""
        self._closed = threading.Event()
        in_background(self._keep_listening)

    @property
    def subscription(self) -> object | None:
        """Returns an object that identifies the current subscription, or None if that cannot be relied on.

        After two in a row have missed a log, the next is relied on only once it has pushed one.
        """
        return self._subscription if self._missed_at is None and self._silences < 2 else None

    def take(self) -> set[Position]:
        """Returns the positions of the logs that were pushed since the last call."""
        return {self._rung.pop() for _ in range(len(self._rung))}

    def expect(self, block_number: int) -> None:
        """Notes that this block proved to have a log. If no push follows soon, the subscription is replaced."""
        if block_number > self._last_rung:
            self._missed_at = self._missed_at or time.monotonic()

    def close(self) -> None:
        self._closed.set()

    def _keep_listening(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while not self._closed.is_set():
            started = time.monotonic()
            try:
                self._listen()
            except ServiceError as error:
                logger.warning("polling until the socket is back", extra={"chain": self._name, "reason": str(error)})
            finally:
                self._subscription = None
                self._wake.set()
            pause = _FIRST_PAUSE_SECONDS if time.monotonic() - started > _STEADY_SECONDS else pause
            self._closed.wait(pause)
            pause = min(2 * pause, _MAX_PAUSE_SECONDS)

    def _listen(self) -> None:
        with subscribed(self._settings, self._addresses, self._meter) as socket:
            self._subscription, self._missed_at = object(), None
            self._wake.set()
            while not self._closed.is_set():
                try:
                    push = msgspec.json.decode(socket.recv(_WAKE_SECONDS))
                except TimeoutError:
                    if (missed_at := self._missed_at) and time.monotonic() > missed_at + _LATE_SECONDS:
                        self._silences += 1
                        raise ValueError("it did not tell of a new log") from None
                    continue
                self._meter.add({"eth_subscription": 1})
                log = push["params"]["result"]
                self._last_rung = int(log["blockNumber"], 16)
                self._rung.append((self._last_rung, int(log.get("logIndex") or hex(MAX_LOG_INDEX), 16)))
                self._missed_at, self._silences = None, 0
                self._wake.set()
