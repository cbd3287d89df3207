"""One JSON-RPC URL, and what we have learnt about it. Any part of the URL may be a key, so none is ever shown."""

import threading
import time
from collections.abc import Hashable, Sequence
from contextlib import closing
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import msgspec
import urllib3
from urllib3.exceptions import HTTPError, NewConnectionError, ProxyError, ReadTimeoutError

from indexer.http import cut_off_after, json_headers, pool_for
from indexer.node.ceiling import Ceiling
from indexer.node.meter import Meter
from indexer.node.refusals import PUSHING_BACK, Cause, RefusalError, classify
from indexer.node.state_check import StateCheck
from indexer.node.window import MOST_IN_FLIGHT, Window
from indexer.secrets import scrub, without_host
from verifier.evm.tokens import plain_text

if TYPE_CHECKING:  # A worker starts sooner without pydantic.
    from indexer.settings import ChainSettings, Rpc

T = TypeVar("T")

MAX_REPLY_BYTES = 24 * 2**20
MAX_BLOCK_REPLY_BYTES = 256 * 2**20
"""This limit is for the logs of one block, which cannot be asked for in parts."""
_MEANINGS = {"-32601": "method not found", "3": "reverted"}
"""These are the only error codes on whose meaning providers agree."""
_TIMEOUTS_PER_REPLY = 6
"""A reply that keeps trickling in is given this many times `timeout_seconds`."""


class _Reply(msgspec.Struct, Generic[T]):
    id: Any = None
    result: T | None = None
    error: Any = None


@cache
def _reply_decoder(result_type: Any) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(_Reply[result_type] | list[_Reply[result_type]])


class _RateLimiter:
    def __init__(self) -> None:
        self._next_at, self._lock = 0.0, threading.Lock()

    def wait(self, seconds_apart: float) -> None:
        with self._lock:
            turn = max(self._next_at, time.monotonic())
            self._next_at = turn + seconds_apart
        time.sleep(max(turn - time.monotonic(), 0))


@cache
def _rate_limiter_for(url: str) -> _RateLimiter:
    """Returns the URL's one rate limiter, so that a daemon's history and its lead share the rate."""
    return _RateLimiter()


class Endpoint:
    def __init__(self, name: str, rpc: "Rpc", settings: "ChainSettings", meter: Meter) -> None:
        parts = urllib3.util.parse_url(rpc.url)
        self.name, self.rpc = name, rpc
        """`name` is the endpoint's place in the configuration, and `rpc` is what stands there."""
        self.window = Window()
        self.is_chain_checked = False
        self.head_block = -1
        self.has_omitted_logs = False
        self.block_hash_refusals = 0
        """This counts the refusals in a row of requests for one block's logs by its hash."""
        self.batch_size = Ceiling(100, patience=16)
        self.failures = 0
        self.is_rate_limited = False
        self.ready_at = 0.0
        self.shunned_until = 0.0
        """This is set when it hangs or its allowance is spent. Until then it is asked only if all others are down."""
        self._settings, self._meter = settings, meter
        self._state_check = StateCheck(lambda method, params: self._batch(method, [params], str, MAX_REPLY_BYTES)[0])
        self._url = parts._replace(auth=None, fragment=None).url
        self._headers = urllib3.make_headers(accept_encoding="gzip") | json_headers(rpc.url) | rpc.headers
        self._pool = pool_for(rpc.url, maxsize=MOST_IN_FLIGHT, timeout=settings.timeout_seconds)
        self._rate_limiter = _rate_limiter_for(rpc.url)

    def close(self) -> None:
        self._pool.clear()

    def call(self, method: str, params: Sequence[Any], result_type: type[T], max_bytes: int = MAX_REPLY_BYTES) -> T:
        return self.batch(method, [params], result_type, max_bytes)[0]

    def batch(
        self,
        method: str,
        calls: Sequence[Sequence[Any]],
        result_type: type[T],
        max_bytes: int = MAX_REPLY_BYTES,
        *,
        may_fail: bool = False,
    ) -> list[T]:
        """Makes the calls in one request.

        A null result is a refusal: it never means "nothing". With `may_fail`, a call that fails alone gives None.
        """
        with self.window.slot() as sent_at:
            try:
                results = self._batch(method, calls, result_type, max_bytes, may_fail)
            except RefusalError as refusal:
                refusal.args = (without_host(str(refusal), self.rpc.url),)
                if refusal.cause in PUSHING_BACK:
                    self.window.narrow(sent_at)
                raise
            if time.monotonic() - sent_at < self._settings.timeout_seconds / 4:
                self.window.widen()
        return self._state_check.vetted(method, calls, results, may_fail=may_fail)

    def _batch(
        self, method: str, calls: Sequence[Sequence[Any]], result_type: type[T], max_bytes: int, may_fail: bool = False
    ) -> list[T]:
        self._meter.add({method: len(calls)})
        requests = [
            {"jsonrpc": "2.0", "id": n, "method": method, "params": params} for n, params in enumerate(calls, 1)
        ]
        status, retry_after, body = self._post(requests if len(requests) > 1 else requests[0], max_bytes)
        try:
            decoded = _reply_decoder(cast(Hashable, result_type)).decode(body)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            if status == 200:
                raise RefusalError(Cause.OTHER, safe(f"a malformed reply ({error})")) from None
            raise classify(status, _page_text(body), retry_after) from None

        replies = decoded if isinstance(decoded, list) else [decoded]
        may_fail &= len(replies) == len(calls)
        for reply in replies:
            if reply.error is not None:
                refusal = classify(status, safe(_error_text(reply.error)), retry_after)
                if not may_fail or refusal.cause is Cause.RATE_LIMIT:
                    raise refusal
        if status != 200:
            raise classify(status, _page_text(body), retry_after)
        results = {str(reply.id): reply.result for reply in replies}
        ordered = [results.get(str(request["id"])) for request in requests]
        if not may_fail and any(result is None for result in ordered):
            raise RefusalError(Cause.UNKNOWN_BLOCK if len(results) == len(calls) else Cause.OTHER, "no result")
        return ordered  # type: ignore[return-value]

    def _post(self, payload: object, max_bytes: int) -> tuple[int, str, bytes]:
        if rate := self._settings.max_requests_per_second:
            self._rate_limiter.wait(1 / rate)
        request, longest_seconds = msgspec.json.encode(payload), _TIMEOUTS_PER_REPLY * self._settings.timeout_seconds
        try:
            with cut_off_after(longest_seconds):
                response = self._pool.urlopen(
                    "POST", self._url, False, body=request, headers=self._headers, preload_content=False
                )
                with closing(response):
                    body = _read(response, max_bytes)
        except TimeoutError:
            raise RefusalError(Cause.TIMEOUT, f"no whole reply within {longest_seconds:g} s") from None
        except ReadTimeoutError:
            raise RefusalError(Cause.TIMEOUT, f"no reply within {self._settings.timeout_seconds:g} s") from None
        except NewConnectionError as error:
            raise RefusalError(Cause.UNREACHABLE, f"could not connect ({error.__cause__})") from None
        except ProxyError as error:
            reason = error.original_error.__cause__ or error.original_error
            raise RefusalError(Cause.UNREACHABLE, safe(f"could not connect through the proxy ({reason})")) from None
        except (HTTPError, OSError) as error:
            raise RefusalError(Cause.DROPPED, safe(f"the connection failed ({error})")) from None
        return response.status, response.headers.get("retry-after", ""), body


def _read(response: urllib3.BaseHTTPResponse, max_bytes: int) -> bytes:
    """Reads the body in one call, which costs a third as much as reading it in chunks."""
    is_oversized = (response.length_remaining or 0) > max_bytes
    body = b"" if is_oversized else response.read(max_bytes + 1)
    if is_oversized or len(body) > max_bytes:
        raise RefusalError(Cause.TOO_MANY_LOGS, f"a reply of more than {max_bytes >> 20} MiB")
    return body


def _error_text(error: Any) -> str:
    if not isinstance(error, dict):
        return str(error)
    details = _MEANINGS.get(str(error.get("code")), error.get("data"))
    if isinstance(details, dict) and isinstance(rate := details.get("rate"), dict):  # Infura's way to name a wait.
        details = f"retry in {rate.get('backoff_seconds', 1)}s"
    return f"{error.get('message')}{f' ({details})' if isinstance(details, str) else ''}"


def _page_text(body: bytes) -> str:
    """Returns an error page's text. Secrets are scrubbed before it is cut to length, or half a key could remain."""
    return safe(body[:65_536].decode(errors="replace"))


def safe(text: str) -> str:
    return plain_text(" ".join(scrub(text).split()), 400)
