"""The application: routes, and errors as clear statuses."""

from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from countroom.server import api, monitoring, odds
from countroom.server.context import Context, status_of
from countroom.web import pages
from indexer.errors import CountroomError

MAX_BODY_BYTES = 64 * 1024
"""A body is read before its token is checked."""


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
    app.include_router(monitoring.router)
    app.include_router(api.router)
    app.include_router(odds.router)
    pages.install(app)
    return app


async def _refuse(_: Request, error: CountroomError) -> JSONResponse:
    return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, status_of(error))


async def _refuse_parameters(_: Request, error: RequestValidationError) -> JSONResponse:
    problems = [f"{problem['loc'][-1]}: {problem['msg']}." for problem in error.errors()]
    return JSONResponse({"detail": " ".join(problems).encode(errors="replace").decode()}, 422)
