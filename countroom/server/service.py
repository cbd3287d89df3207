"""Runs the HTTP server in a thread of its own."""

import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Self
from urllib.parse import urlencode

import psycopg
import uvicorn

from countroom.bets.transactions import prepare_lookups
from countroom.current_config import CurrentConfig
from countroom.on_call.courier import Courier
from countroom.server.app import create_app
from countroom.server.context import Context
from indexer.store.database import Database
from verifier.errors import InputError, ServiceError


class Service:
    def __init__(self, current: CurrentConfig, database: Database, couriers: Sequence[Courier]) -> None:
        self._context = Context(current, database, couriers)
        listen = current.config.server.listen
        host, _, port = listen.rpartition(":")
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listener = socket.create_server((host.strip("[]"), int(port)), family=family)
        except OSError as error:
            raise InputError(
                f"Cannot listen on {listen}: {str(error.strerror).partition(' (')[0]}. Change server.listen."
            ) from None
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        current.config.server.listen = f"{host}:{listener.getsockname()[1]}"
        # No access log: a sign-in link holds a token.
        options = uvicorn.Config(
            create_app(self._context),
            log_config=None,
            access_log=False,
            server_header=False,
            ws="none",
            lifespan="off",
            timeout_graceful_shutdown=1,
        )
        self._server = uvicorn.Server(options)
        self._thread = threading.Thread(target=self._server.run, args=[[listener]], daemon=True)

    def __enter__(self) -> Self:
        self._context.pool.open()
        self._thread.start()
        threading.Thread(target=self._prepare_searches, daemon=True).start()
        return self

    def _prepare_searches(self) -> None:
        """Brings the search indexes up to date. If the database is a replica or is down, vacuum does it later."""
        with suppress(ServiceError, psycopg.Error), self._context.session() as session:
            prepare_lookups(session.connection)

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self._thread.join(2)
        self._context.pricer.close()
        self._context.pool.close(0.5)

    def sign_in_link(self) -> str:
        query = urlencode({"token": self._context.access.ops_token})
        return f"{self._context.current.config.public_url}/sign-in?{query}"
