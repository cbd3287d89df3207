"""Adds the dashboard to the application."""

from fastapi import FastAPI, Request, Response
from fastapi.exception_handlers import http_exception_handler
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from countroom.bets import finding_pages
from countroom.bets import pages as bets
from countroom.odds import pages as odds
from countroom.on_call import pages as on_call
from countroom.pools import pages as pools
from countroom.pools import statement_page
from countroom.web import overview, search, sign_in
from countroom.web.rendering import error_page


def install(app: FastAPI) -> None:
    for module in (sign_in, overview, search, on_call, finding_pages, bets, pools, statement_page, odds):
        app.include_router(module.router, include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[("countroom.web", "static")]))
    app.exception_handler(404)(_not_found)


async def _not_found(request: Request, error: HTTPException) -> Response:
    if "text/html" in request.headers.get("accept", "") and not request.url.path.startswith("/api/"):
        return error_page(request, 404, "There is no page at this address.")
    return await http_exception_handler(request, error)
