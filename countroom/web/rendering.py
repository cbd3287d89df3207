"""Templates, the headers of every page, and errors as pages."""

from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from hashlib import sha256
from importlib.metadata import version
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from starlette.exceptions import HTTPException

from countroom.reports.session import StaleError
from countroom.reports.shapes import Json
from countroom.server.context import status_of
from countroom.web.formats import FILTERS
from countroom.web.visitor import is_from_our_page, visitor_of
from indexer.store.incidents import MAX_NOTE_LENGTH
from verifier.errors import CountroomError, InputError
from verifier.evm.addresses import parse_address

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

_templates = Environment(
    loader=ChoiceLoader([PackageLoader(f"countroom.{each}") for each in ("web", "bets", "pools", "odds", "on_call")]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= FILTERS
_templates.globals |= {"version": version("countroom"), "max_note_length": MAX_NOTE_LENGTH}
_templates.globals["static"] = {  # A browser keeps each file until its content changes.
    file.name: f"/static/{file.name}?v={sha256(file.read_bytes()).hexdigest()[:8]}"
    for file in (files("countroom.web") / "static").iterdir()
}


def render(request: Request, template: str, status_code: int | None = None, /, **values: object) -> Response:
    """Renders a template. By default, a page that has an `error` gets the status 400."""

    def link(path: str = "", **changes: object) -> str:
        """Keeps this page's query, with changes. None drops a parameter."""
        query = urlencode({name: value for name, value in {**request.query_params, **changes}.items() if value})
        return (path or request.url.path) + (f"?{query}" if query else "")

    def title_of(chain: str, address: str) -> str:
        plan = request.app.state.context.current.config.plans.get(chain)
        contract = plan and plan.followed.get(parse_address(address))
        return contract.title if contract else "Contract"

    common = {"visitor": visitor_of(request), "path": request.url.path, "query": request.query_params, "error": None}
    page = _templates.get_template(template).render(common | values, link=link, title_of=title_of)
    return HTMLResponse(page.encode(errors="replace"), status_code or (400 if values.get("error") else 200), HEADERS)


@contextmanager
def refused_in_place(values: Json) -> Iterator[None]:
    """Puts bad input's message among a page's values, so that its form is shown again with what was typed."""
    try:
        yield
    except StaleError:
        raise
    except InputError as error:
        values["error"] = str(error)


def redirect(path: str) -> Response:
    return RedirectResponse(path, 303, HEADERS)


def error_page(request: Request, status_code: int, message: str, note: str = "") -> Response:
    """`note` is what was typed into a form that is refused. The page offers to send it again."""
    recovers = request.method == "GET" and status_code in (409, 503)
    return render(
        request, "error.html", status_code, status_code=status_code, error=message, note=note, recovers=recovers
    )


async def _typed_note(request: Request) -> str:
    """Returns the note of a refused form. Another site's form gives none, or its words would stand in one of ours."""
    if request.method != "POST" or not is_from_our_page(request):
        return ""
    try:
        return str((await request.form()).get("note", ""))
    except (HTTPException, RuntimeError):  # The body itself was refused.
        return ""


class Page(APIRoute):
    """A route whose failures are pages too."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_or_explain(request: Request) -> Response:
            try:
                return await handle(request)
            except CountroomError as error:
                status_code, message = status_of(error), str(error)
            except RequestValidationError as error:
                status_code, message = 400, " ".join(f"{each['loc'][-1]}: {each['msg']}." for each in error.errors())
            except HTTPException as error:
                status_code, message = error.status_code, error.detail
            note = await _typed_note(request)
            if status_code != 401:
                return error_page(request, status_code, message, note)
            wanted = f"{request.url.path}?{urlencode(request.query_params)}".rstrip("?")
            if note:
                return render(request, "sign_in.html", 401, next=wanted, note=note)
            return redirect(f"/sign-in?{urlencode({'next': wanted})}")

        return handle_or_explain
