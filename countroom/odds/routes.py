"""The API's routes for the calculator, which is open to anyone, and for the fairness tests."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from countroom.odds.calculator import odds, odds_table
from countroom.odds.fairness import fairness
from countroom.odds.games import GAMES, game_named, help_by_option
from countroom.odds.questions import Fairness
from countroom.server.api import MAX_PAGE, OPERATOR, Limit, asked, documented, documented_errors, new_router, reply
from countroom.server.context import Ctx

_ERRORS = {
    400: "An option is missing, out of range, or not one of this game's.",
    404: "There is no such game.",
    422: "`table`, `limit` or `after` has the wrong type or range.",
}

router, calculator_router = new_router(), APIRouter(prefix="/api/v1")


@router.get("/fairness", description=Fairness.__doc__, dependencies=[OPERATOR], responses=documented("fairness"))
def get_fairness(context: Ctx, wanted: Annotated[Fairness, asked(Fairness)]) -> Response:
    with context.session() as session:
        return reply(fairness(session, wanted.chain, wanted.player, wanted.limit))


@calculator_router.get(
    "/odds/{game}",
    responses={
        200: {"content": {"application/json": {"example": odds(*game_named(next(iter(GAMES))), {})}}},
        **documented_errors(_ERRORS),
    },
    # The report checks these itself, so that the command, the API and the dashboard give the same answers.
    openapi_extra={
        "parameters": [
            {"name": name, "in": "query", "description": meaning, "schema": {"type": "string"}}
            for name, meaning in help_by_option().items()
        ]
    },
)
def get_odds(
    request: Request,
    context: Ctx,
    game: Annotated[str, Path(description=f"One of {', '.join(GAMES)}, or a configured rule.", examples=["flipper"])],
    table: Annotated[
        bool, Query(description="List every value of the choices left out, or else the paytable.")
    ] = False,
    limit: Limit = MAX_PAGE,
    after: Annotated[int, Query(ge=0, le=10**6, description="How many of the table's rows to skip.")] = 0,
) -> Response:
    """A bet's win probability, multiplier, expected value after fees, standard deviation and Kelly fraction."""
    # A misspelt fee option is refused, since ignoring it would give a plausible wrong answer.
    options = {k.replace("-", "_"): v for k, v in request.query_params.items() if k not in ("table", "limit", "after")}
    if not table:
        return reply(context.pricer.run(odds, game, options))
    rows = context.pricer.run(odds_table, game, options, slice(after, after + limit + 1))
    return reply(rows[:limit], request, after + limit if len(rows) > limit else None)
