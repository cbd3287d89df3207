"""The application: routes, and errors as clear statuses."""

from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from countroom.reports.session import StaleError
from countroom.server import api, monitoring
from countroom.server.context import Context
from indexer.errors import CountroomError, NotFoundError, ServiceError


def create_app(context: Context) -> FastAPI:
    app = FastAPI(
        title="countroom",
        version=version("countroom"),
        description="Bodies are the commands' JSON. Amounts are decimal strings in base units, and times are UTC.",
        docs_url=None,  # Those pages load scripts from another host.
        redoc_url=None,
        exception_handlers={CountroomError: _refuse, RequestValidationError: _refuse_parameters},
    )
    app.state.context = context
    app.include_router(monitoring.router)
    app.include_router(api.router)
    return app


def status_of(error: CountroomError) -> int:
    return {NotFoundError: 404, StaleError: 409}.get(type(error), 503 if isinstance(error, ServiceError) else 400)  # type: ignore[arg-type]


async def _refuse(_: Request, error: CountroomError) -> JSONResponse:
    return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, status_of(error))


async def _refuse_parameters(_: Request, error: RequestValidationError) -> JSONResponse:
    problems = [f"{problem['loc'][-1]}: {problem['msg']}." for problem in error.errors()]
    return JSONResponse({"detail": " ".join(problems).encode(errors="replace").decode()}, 422)
