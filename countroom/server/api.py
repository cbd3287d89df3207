"""What the JSON API's routes share. Bodies are the commands' JSON, and query parameters are their options."""

import inspect
import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from countroom.reports.parameters import Parameter, ask, parameters_of
from countroom.reports.shapes import Json
from countroom.server.access import Role
from countroom.server.context import Ctx
from countroom.spreadsheet import to_csv

MAX_PAGE = 1_000
EXAMPLES = json.loads((files("countroom.server") / "examples.json").read_bytes())
_ERRORS = {
    400: "A parameter is wrong, or the period ends beyond the data.",
    401: "The token is missing or unknown.",
    403: "This needs the ops token.",
    404: "There is no such thing.",
    409: "The verdicts are stale: the rules have changed since.",
    422: "A parameter has the wrong type or range.",
    503: "The database cannot be reached, or took too long.",
}
_ERROR_SCHEMA = {"type": "object", "properties": {"detail": {"type": "string"}}, "required": ["detail"]}
_bearer = HTTPBearer(auto_error=False)


def documented_errors(meanings: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    content = {"application/json": {"schema": _ERROR_SCHEMA}}
    return {code: {"description": meaning, "content": content} for code, meaning in meanings.items()}


def new_router() -> APIRouter:
    return APIRouter(prefix="/api/v1", responses=documented_errors(_ERRORS))


def _needs(role: Role) -> Any:
    async def check(context: Ctx, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]) -> None:
        held = context.access.role_of(given.credentials) if given else Role.ANYONE
        if max(held, context.access.public_role) < role:
            if held:
                raise HTTPException(403, _ERRORS[403])
            raise HTTPException(401, "Send a valid token as `Authorization: Bearer`.", {"WWW-Authenticate": "Bearer"})

    return Depends(check)


async def _is_operator(context: Ctx, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]) -> bool:
    return given is not None and context.access.role_of(given.credentials) == Role.OPERATOR


READER, OPERATOR = _needs(Role.READER), _needs(Role.OPERATOR)
IsOperator = Annotated[bool, Depends(_is_operator)]


def documented(name: str, *, has_csv: bool = False) -> dict[int | str, dict[str, Any]]:
    content: Json = {"application/json": {"example": EXAMPLES[name]}}
    return {200: {"content": content | ({"text/csv": {}} if has_csv else {})}}


def reply(body: object, request: Request | None = None, after: object = None) -> Response:
    headers = {"Cache-Control": "no-store"}
    if request and after:
        # Behind a proxy, the address that the request came to is not the one that clients use.
        base = request.app.state.context.current.config.server.public_url or str(request.base_url)
        url = request.url.include_query_params(after=after)
        headers["Link"] = f'<{base.rstrip("/")}{url.path}?{url.query}>; rel="next"'
    return Response(msgspec.json.encode(body), media_type="application/json", headers=headers)


def csv_reply(rows: Sequence[Json], columns: Sequence[str], name: str) -> Response:
    headers = {"Cache-Control": "no-store", "Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(to_csv(rows, columns), media_type="text/csv", headers=headers)


Format = Literal["json", "csv"]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE, description="The next page's URL is in the Link header.")]


def asked(question: type[Any]) -> Any:
    """Returns a dependency that builds this question from the query parameters that it declares."""

    async def read(**given: Any) -> Any:
        return ask(question, given)

    vars(read)["__signature__"] = inspect.Signature(list(map(_query, parameters_of(question))))
    return Depends(read)


def _query(declared: Parameter) -> inspect.Parameter:
    least, most = declared.bounds or (None, None)
    query = Query(alias=declared.name, description=declared.help, ge=least, le=most)
    annotation = Annotated[declared.type, query]  # type: ignore[name-defined]
    return inspect.Parameter(
        declared.keyword, inspect.Parameter.KEYWORD_ONLY, default=declared.default, annotation=annotation
    )
