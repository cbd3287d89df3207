"""Connections to other hosts: through the environment's proxy, and never held for ever by a reply that trickles."""

import http.client
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any
from urllib.parse import unquote
from urllib.request import getproxies, proxy_bypass

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from indexer.secrets import hide_url
from verifier.errors import InputError

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")
_WATCH_SECONDS = 0.25


def proxy_for(url: str) -> str | None:
    """Returns the proxy that HTTPS_PROXY, HTTP_PROXY and NO_PROXY choose. Plain HTTP to this machine uses none."""
    target = urllib3.util.parse_url(url)
    proxy = getproxies().get(target.scheme or "")
    if not proxy or proxy_bypass(target.netloc or "") or (target.scheme == "http" and target.host in _LOOPBACK):
        return None
    if "://" not in proxy:
        proxy = f"http://{proxy}"
    hide_url(proxy)
    return proxy


def pool_for(url: str, **options: Any) -> urllib3.PoolManager:
    manager = _manager_for(url, options)
    manager.pool_classes_by_scheme = {"http": _Pool, "https": _SecurePool}
    return manager


def _manager_for(url: str, options: dict[str, Any]) -> urllib3.PoolManager:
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
    """Returns the headers of a JSON request, with any credentials that the URL holds."""
    auth = urllib3.util.parse_url(url).auth
    headers = urllib3.make_headers(user_agent="countroom", basic_auth=auth and unquote(auth))
    return headers | {"content-type": "application/json"}


class _Deadline:
    def __init__(self, seconds: float) -> None:
        self.at = time.monotonic() + seconds
        self.socket: Any = None
        self.has_cut = False


@contextmanager
def cut_off_after(seconds: float) -> Iterator[None]:
    """Limits the whole time of a request that this thread makes through `pool_for`, and raises TimeoutError."""
    deadlines, deadline = _deadlines(), _Deadline(seconds)
    deadlines[threading.get_ident()] = deadline
    try:
        yield
    finally:
        del deadlines[threading.get_ident()]
        if deadline.has_cut:  # Headers that were cut off can look whole.
            raise TimeoutError


@cache
def _deadlines() -> dict[int, _Deadline]:
    """Returns each thread's deadline, and on first use starts one thread that enforces them all.

    A timer for each reply would cost as much as reading it.
    """
    deadlines: dict[int, _Deadline] = {}

    def watch() -> None:
        while True:
            time.sleep(_WATCH_SECONDS)
            for deadline in deadlines.copy().values():
                if deadline.socket and time.monotonic() > deadline.at:
                    deadline.has_cut = True
                    with suppress(OSError):  # It has just ended.
                        deadline.socket.shutdown(socket.SHUT_RDWR)

    threading.Thread(target=watch, daemon=True).start()
    return deadlines


class _Reply(http.client.HTTPResponse):
    """A socket's own timeout starts again with each byte, so a reply hands its socket to the deadline before any."""

    def __init__(self, sock: Any, *arguments: Any, **options: Any) -> None:
        super().__init__(sock, *arguments, **options)
        if deadline := _deadlines().get(threading.get_ident()):
            deadline.socket = getattr(sock, "socket", sock)  # TLS through a proxy with TLS wraps the real one.


class _Connection(HTTPConnection):
    response_class = _Reply


class _SecureConnection(HTTPSConnection):
    response_class = _Reply


class _Pool(urllib3.HTTPConnectionPool):
    ConnectionCls = _Connection


class _SecurePool(urllib3.HTTPSConnectionPool):
    ConnectionCls = _SecureConnection
