"""The application: routes, and errors as clear statuses."""

import re
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from countroom.bets import routes as bets
from countroom.odds import routes as odds
from countroom.on_call import monitoring
from countroom.on_call import routes as on_call
from countroom.pools import routes as pools
from countroom.server.context import Context, status_of
from countroom.web import pages
from verifier.errors import CountroomError

MAX_BODY_BYTES = 64 * 1024
"""Bodies are limited, since one is read before its token is checked."""


def create_app(context: Context) -> FastAPI:
    app = FastAPI(
        title="countroom",
        version=version("countroom"),
        description="Bodies are the commands' JSON. Amounts are decimal strings in base units, and times are UTC.",
        docs_url=None,  # Those pages load scripts from another host.
        redoc_url=None,
        max_body_size=MAX_BODY_BYTES,
        exception_handlers={CountroomError: _refuse, RequestValidationError: _refuse_parameters},
    )
    app.state.context = context
    app.add_middleware(_options_as_typed)
    for router in monitoring.router, pools.router, bets.router, on_call.router, odds.router, odds.calculator_router:
        app.include_router(router)
    pages.install(app)
    return app


def _options_as_typed(app: ASGIApp) -> ASGIApp:
    """`to-block`, as on the command line, means `to_block`. Ignoring it would answer for the wrong period."""

    async def respelt(scope: Scope, receive: Receive, send: Send) -> None:
        query = re.sub(rb"(^|&)[^&=]*", lambda key: key[0].replace(b"-", b"_"), scope.get("query_string", b""))
        await app({**scope, "query_string": query}, receive, send)

    return respelt


async def _refuse(_: Request, error: CountroomError) -> JSONResponse:
    return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, status_of(error))


async def _refuse_parameters(_: Request, error: RequestValidationError) -> JSONResponse:
    problems = [f"{problem['loc'][-1]}: {problem['msg']}." for problem in error.errors()]
    return JSONResponse({"detail": " ".join(problems).encode(errors="replace").decode()}, 422)
