"""Bets: all of them, a player's or a contract's, and one bet's working."""

from fastapi import APIRouter, Request, Response

from countroom.bets import listing as bets
from countroom.bets.explain import explain_indexed
from countroom.bets.questions import Bets, Findings
from countroom.bets.timeline import timeline
from countroom.odds.fairness import fairness
from countroom.odds.games import configured_games
from countroom.pools.lines import LINE_LABELS
from countroom.reports.session import Session
from countroom.reports.shapes import Json
from countroom.server.context import Ctx
from countroom.web.queries import PAGE_SIZE, as_labels, asked, choices_of, given, shown
from countroom.web.rendering import Page, refused_in_place, render
from countroom.web.roles import roles_of
from countroom.web.visitor import OPERATOR
from verifier.books.checks import CHECKS, STATUSES
from verifier.errors import NotFoundError
from verifier.evm.addresses import parse_address, to_hex

router = APIRouter(route_class=Page, dependencies=[OPERATOR])
_EVENTS_SHOWN = 3


@router.get("/bets")
def list_bets(request: Request, context: Ctx) -> Response:
    with context.session() as session, session.snapshot():
        return _listed(request, session, "bets.html", {})


@router.get("/players/{address}")
def show_player(request: Request, context: Ctx, address: str) -> Response:
    player = to_hex(parse_address(address))
    with context.session() as session, session.snapshot():
        values: Json = {"totals": [], "luck": [], "events": []}
        if not any(request.query_params.values()):  # A narrowed list stands alone, as the sums are of all their bets.
            values["totals"] = bets.player_totals(session, player)
            values["luck"] = fairness(session, None, player)["players"]
            values["events"], _ = timeline(session, Findings(player=player), _EVENTS_SHOWN)
        return _listed(request, session, "player.html", values, player=player)


@router.get("/contracts/{address}")
def show_contract(request: Request, context: Ctx, address: str) -> Response:
    wanted = parse_address(address)
    with context.session() as session, session.snapshot():
        plans = session.config.plans.values()
        if not (contracts := [plan.followed[wanted] for plan in plans if wanted in plan.followed]):
            raise NotFoundError("No followed contract has this address.")
        kind = contracts[0].settings.kind
        values = {
            "contracts": contracts,
            "odds": next((name for name, each in configured_games(plans).items() if each.settings.kind == kind), None),
            "pools": roles_of(session, wanted, is_operator=False).pools,
            "events": timeline(session, Findings(contract=address), _EVENTS_SHOWN)[0],
        }
        return _listed(request, session, "contract.html", values, contract=to_hex(wanted))


def _listed(request: Request, session: Session, template: str, values: Json, **fixed: str) -> Response:
    choices = choices_of(session.config) | {"status": as_labels(STATUSES), "unchecked": as_labels(CHECKS)}
    if "contract" in fixed:
        del choices["game"]
    with refused_in_place(values):
        wanted = asked(request, Bets, **fixed)
        values["shown"] = shown(session, wanted.period, is_final=False)
        values["rows"], values["older"] = bets.latest_bets(session, wanted, PAGE_SIZE, given(request, "after"))
    return render(request, template, choices=choices, fixed=fixed, **values)


@router.get("/bets/{tx}")
def show_bet(request: Request, context: Ctx, tx: str) -> Response:
    with context.session() as session:
        return render(request, "bet.html", report=explain_indexed(session, tx), labels=LINE_LABELS)
