"""The periods that charts offer. They count back from the data, so a chain that has stopped shows its last weeks."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Literal

from countroom.reports.period import Period
from countroom.reports.session import Session

Span = Literal["30d", "90d", "12m", "all"]


def days_of(session: Session, span: Span) -> tuple[date | None, date]:
    """The first and the last."""
    last_day = datetime.fromtimestamp(max((c.final_time or 0 for c in session.chains()), default=0), UTC).date()
    first_days = {
        "30d": last_day - timedelta(29),
        "90d": last_day - timedelta(89),
        "12m": (last_day.replace(day=15) - timedelta(335)).replace(day=1),
    }
    return first_days.get(span), last_day


def since(first_day: date | None) -> Period:
    return Period(int(datetime.combine(first_day, time(), UTC).timestamp()) if first_day else None)
