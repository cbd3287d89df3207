"""Templates, the headers of every page, and errors as pages."""

from collections.abc import Callable, Coroutine
from importlib.metadata import version
from typing import Any
from urllib.parse import urlencode

from fastapi import HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import Environment, PackageLoader, StrictUndefined

from countroom.server.context import status_of
from countroom.web.formats import FILTERS
from countroom.web.visitor import visitor_of
from verifier.errors import CountroomError

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

_templates = Environment(
    loader=PackageLoader("countroom.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= FILTERS
_templates.globals["version"] = version("countroom")


def render(request: Request, template: str, status_code: int = 200, /, **values: object) -> Response:
    def link(path: str = "", **changes: object) -> str:
        """Keeps this page's query, with changes. None drops a parameter."""
        query = urlencode({name: value for name, value in {**request.query_params, **changes}.items() if value})
        return (path or request.url.path) + (f"?{query}" if query else "")

    common = {"visitor": visitor_of(request), "path": request.url.path, "query": request.query_params, "error": None}
    page = _templates.get_template(template).render(common | values, link=link)
    return HTMLResponse(page.encode(errors="replace"), status_code, HEADERS)


def redirect(path: str) -> Response:
    return RedirectResponse(path, 303, HEADERS)


def error_page(request: Request, status_code: int, message: str) -> Response:
    return render(request, "error.html", status_code, status_code=status_code, error=message)


class Page(APIRoute):
    """A route whose failures are pages too."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_explain(request: Request) -> Response:
            try:
                return await handle(request)
            except CountroomError as error:
                return error_page(request, status_of(error), str(error))
            except RequestValidationError as error:
                problems = [f"{problem['loc'][-1]}: {problem['msg']}." for problem in error.errors()]
                return error_page(request, 400, " ".join(problems))
            except HTTPException as error:
                if error.status_code != 401:
                    return error_page(request, error.status_code, error.detail)
                wanted = f"{request.url.path}?{urlencode(request.query_params)}".rstrip("?")
                return redirect(f"/sign-in?{urlencode({'next': wanted})}")

        return handle_or_explain
