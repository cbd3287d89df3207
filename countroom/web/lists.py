"""What the lists of bets and findings share: their filters' form."""

from collections.abc import Iterable

from fastapi import Request

from countroom.config import Config
from countroom.reports.period import Period, parse_period

PAGE_SIZE = 25


def given(request: Request, name: str) -> str | None:
    return request.query_params.get(name, "").strip() or None


def period_of(request: Request, *, partial: bool = False) -> Period:
    return parse_period(given(request, "from"), given(request, "to"), partial=partial)


def choices_of(config: Config) -> dict[str, dict[str, str]]:
    """By field, each value with its label. A chain is offered only where there are several."""
    contracts = [contract for plan in config.plans.values() for contract in plan.contracts]
    games = {each.settings.kind: each.title for each in contracts if not each.blueprint.is_pool}
    return ({"chain": as_labels(config.plans)} if len(config.plans) > 1 else {}) | {"game": games}


def as_labels(words: Iterable[str]) -> dict[str, str]:
    return {word: word for word in words}
