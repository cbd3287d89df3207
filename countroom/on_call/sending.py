"""One attempt to reach a receiver or the heartbeat's service, which ends in time however they behave."""

import math
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from http import HTTPStatus

import urllib3

from indexer.http import cut_off_after, json_headers, pool_for
from indexer.secrets import scrub
from indexer.threads import in_background
from verifier.errors import InputError

TIMEOUT_SECONDS = 15
_MAX_WAIT_SECONDS = 3_600
_MAX_UNFINISHED = 8


class DeliveryError(Exception):
    def __init__(self, reason: str, *, status: int | None = None, wait_seconds: float = 0) -> None:
        super().__init__(scrub(reason))
        self.status, self.wait_seconds = status, wait_seconds


class Attempts:
    """Runs each attempt in a thread that can be abandoned, since neither Apprise nor a DNS look-up can be cut off."""

    def __init__(self) -> None:
        self._unfinished: list[Future[None]] = []

    def make(self, attempt: Callable[[], None]) -> None:
        self._unfinished = [each for each in self._unfinished if not each.done()]
        if len(self._unfinished) >= _MAX_UNFINISHED:
            raise DeliveryError(f"it has yet to finish its last {_MAX_UNFINISHED} answers")
        self._unfinished.append(started := in_background(attempt))
        try:
            started.result(TIMEOUT_SECONDS)
        except TimeoutError:
            raise DeliveryError(f"no answer within {TIMEOUT_SECONDS} s") from None


def request(method: str, url: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> None:
    """Raises DeliveryError unless the status is 2xx. Redirects are not followed, and the reply's body is not read."""
    try:
        headers = json_headers(url) | (headers or {})
        with pool_for(url, timeout=TIMEOUT_SECONDS) as pool, cut_off_after(TIMEOUT_SECONDS):
            response = pool.request(method, url, body=body, headers=headers, redirect=False, preload_content=False)
            response.close()
    except TimeoutError:
        raise DeliveryError(f"no answer within {TIMEOUT_SECONDS} s") from None
    except (urllib3.exceptions.HTTPError, OSError) as error:
        cause = error.__cause__ if isinstance(error.__cause__, OSError) else type(error).__name__
        raise DeliveryError(f"no answer ({cause})") from None
    except InputError as error:
        raise DeliveryError(str(error).rstrip(".")) from None
    status, wait_seconds = response.status, 0.0
    if status == HTTPStatus.GONE:
        raise DeliveryError("HTTP 410: it says that it is gone for good", status=status, wait_seconds=math.inf)
    if not 200 <= status < 300:
        with suppress(urllib3.exceptions.InvalidHeader, ValueError):
            wait_seconds = min(urllib3.Retry().get_retry_after(response) or 0, _MAX_WAIT_SECONDS)
        raise DeliveryError(f"HTTP {status}", status=status, wait_seconds=wait_seconds)
