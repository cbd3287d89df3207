"""Connections to other hosts: through the environment's proxy, and never held for ever by a reply that trickles."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3

from indexer.secrets import hide_url
from verifier.errors import InputError

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_WATCH_SECONDS = 0.25


def proxy_for(url: str) -> str | None:
    """By HTTPS_PROXY, HTTP_PROXY and NO_PROXY. A plain URL on this machine is never sent through one."""
    target = urllib3.util.parse_url(url)
    proxy = getproxies().get(target.scheme or "")
    if not proxy or proxy_bypass(target.netloc or "") or (target.scheme == "http" and target.host in _LOOPBACK):
        return None
    hide_url(proxy := proxy if "://" in proxy else f"http://{proxy}")
    return proxy


def pool_for(url: str, **options: Any) -> urllib3.PoolManager:
    if not (proxy := proxy_for(url)):
        return urllib3.PoolManager(retries=False, **options)
    try:
        auth = urllib3.util.parse_url(proxy).auth
        headers = urllib3.make_headers(proxy_basic_auth=auth and unquote(auth))
        return urllib3.ProxyManager(proxy, proxy_headers=headers, retries=False, **options)
    except ValueError:
        name = f"{url.partition(':')[0]}_proxy".upper()
        raise InputError(f"{name} is not a URL that begins with http:// or https://.") from None


def json_headers(url: str) -> dict[str, str]:
    """With any credentials that the URL holds."""
    auth = urllib3.util.parse_url(url).auth
    headers = urllib3.make_headers(user_agent="countroom", basic_auth=auth and unquote(auth))
    return headers | {"content-type": "application/json"}


@contextmanager
def cut_off_after(seconds: float, response: urllib3.BaseHTTPResponse) -> Iterator[None]:
    deadlines = _deadlines()
    deadlines[response] = time.monotonic() + seconds
    try:
        yield
    finally:
        del deadlines[response]


@cache
def _deadlines() -> dict[urllib3.BaseHTTPResponse, float]:
    """One thread watches them all, since a timer for each reply would cost as much as reading it."""
    deadlines: dict[urllib3.BaseHTTPResponse, float] = {}

    def watch() -> None:
        while True:
            time.sleep(_WATCH_SECONDS)
            for response, deadline in deadlines.copy().items():
                if time.monotonic() > deadline:
                    with suppress(OSError, ValueError, RuntimeError):  # It has just ended.
                        response.shutdown()

    threading.Thread(target=watch, daemon=True).start()
    return deadlines
