"""What a page's address asks for. Every page takes any dates, and cuts them to the data."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Literal, TypeVar

from fastapi import Request
from msgspec.structs import replace

from countroom.config import Config
from countroom.pools.holding import first_times
from countroom.reports.parameters import Parameter, ask, parameters_of
from countroom.reports.period import Period, parse_period
from countroom.reports.session import Session
from countroom.reports.shapes import Json, iso_time
from verifier.errors import InputError

Q = TypeVar("Q")
Span = Literal["30d", "90d", "12m", "all"]
PAGE_SIZE = 25


def given(request: Request, name: str) -> str | None:
    """Returns a query parameter, or None if it is blank, since a form sends its empty fields too."""
    return request.query_params.get(name, "").strip() or None


def asked(request: Request, question: type[Q], **fixed: object) -> Q:
    """Builds a question from the page's query. `fixed` has the parameters that the page's path decides."""
    values = {each.keyword: _value(request, each) for each in parameters_of(question) if given(request, each.name)}
    return ask(question, values | {f"{name}_": value for name, value in (fixed | {"partial": True}).items()})


def _value(request: Request, parameter: Parameter) -> Any:
    text = given(request, parameter.name) or ""
    if not parameter.bounds:
        return text not in ("false", "0") if parameter.type is bool else text
    least, most = parameter.bounds
    if not (text.isascii() and text.isdigit() and len(text) < 20 and least <= int(text) <= most):
        raise InputError(f"{parameter.name} must be a whole number from {least} to {most}.")
    return int(text)


def period_of(request: Request, session: Session, span: Span) -> Period:
    """Returns the dates that are given, or else the span. A span counts back from the data, which may have stopped."""
    period = parse_period(given(request, "from"), given(request, "to"), partial=True)
    if period.from_time is not None or period.before_time is not None or span == "all":
        return period
    last_day = day_of(max((chain.final_time or 0 for chain in session.chains()), default=0))
    first_day = {
        "30d": last_day - timedelta(29),
        "90d": last_day - timedelta(89),
        "12m": (last_day.replace(day=15) - timedelta(335)).replace(day=1),
    }[span]
    return replace(period, from_time=int(datetime.combine(first_day, time(), UTC).timestamp()))


def day_of(seconds: int) -> date:
    return datetime.fromtimestamp(seconds, UTC).date()


def shown(session: Session, period: Period, *, is_final: bool = True) -> Json:
    """Returns the `first` and `last` moments of the period for which the page has data."""
    chains = session.chains()
    starts = [start for chain in chains for start in first_times(session, chain.id, [0]) if start]
    end = max(((chain.final_time if is_final else chain.indexed_time) or 0 for chain in chains), default=0)
    first = max(min(starts, default=end + 1), period.from_time or 0)
    last = end if period.before_time is None else min(end, period.before_time - 1)
    return {"first": iso_time(first), "last": iso_time(last)} if first <= last else {"first": None, "last": None}


def dates_for_links(request: Request, period: Period) -> dict[str, str]:
    """Returns the query that gives another page the same period."""
    dates = {name: text for name in ("from", "to") if (text := given(request, name))}
    if not dates and period.from_time is not None:
        dates["from"] = str(day_of(period.from_time))
    return dates


def choices_of(config: Config) -> dict[str, dict[str, str]]:
    """Returns each form field's values with their labels. A chain is offered only where there are several."""
    contracts = [contract for plan in config.plans.values() for contract in plan.contracts]
    games = {each.settings.kind: each.title for each in contracts if not each.blueprint.is_pool}
    return ({"chain": as_labels(config.plans)} if len(config.plans) > 1 else {}) | {"game": games}


def as_labels(words: Iterable[str]) -> dict[str, str]:
    return {word: word for word in words}
