"""What a reader is not shown while a critical incident is live.

Amounts as booked are on the chain for anyone to add up. It is an amount due, set beside them, that says where the bug
is. Two long periods that end a block apart give that away as surely as one short one, so the test is where a period is
cut, and not how long it is.
"""

from collections.abc import Callable
from datetime import UTC, datetime

from countroom.pools.lines import BET_RESULTS, LOSS, LOSS_OF_FINDING, MEMOS
from countroom.reports.period import Period
from countroom.reports.session import Chain, Session
from countroom.reports.shapes import Json
from indexer.store.database import fetch_value
from verifier.evm.logs import DAY

_IS_LIVE = "SELECT EXISTS (SELECT FROM incidents WHERE state IN ('open', 'acknowledged') AND severity = 'critical')"
_FROM_AMOUNTS_DUE = tuple(line for line in (*BET_RESULTS, *MEMOS) if not line.endswith("_booked"))
WITHHELD_LINES = tuple(line for line in _FROM_AMOUNTS_DUE if line != "unverified")
"""A withheld statement's JSON has 0 for these, so that its lines add up. People are shown that they are withheld."""
_REVEALING_KEYS = {*_FROM_AMOUNTS_DUE, "fee_apr", "unverified_bets", "due", "low", "high", LOSS}
_YEAR_9999 = int(datetime(9999, 1, 1, tzinfo=UTC).timestamp())
WITHHELD_NOTE = (
    "Fee income and luck are withheld. For now, the result of bets is divided into fee income, luck and errors only "
    "for whole calendar months, the month so far, and all time. Here all of it is under “Unverified bets”. Your values "
    "and your gain are exact."
)


def is_needed(session: Session, *, is_operator: bool) -> bool:
    return not is_operator and bool(fetch_value(session.connection, _IS_LIVE))


def is_all_time(period: Period) -> bool:
    return period in (Period(), Period(partial=True))


def without_amounts_due(rows: list[Json]) -> list[Json]:
    """Blanks the amounts due in rows of `fees` or `pools`.

    Honest rows lose them too, or the blanks would point at the others.
    """
    return [{key: None if key in _REVEALING_KEYS or key.endswith("_due") else row[key] for key in row} for row in rows]


def of_sums(session: Session, rows: list[Json], period: Period, *, is_grouped: bool, is_operator: bool) -> list[Json]:
    """Returns rows of `fees` or `pools` as this caller may see them."""
    is_narrowed = is_grouped or not is_all_time(period)
    return without_amounts_due(rows) if is_narrowed and is_needed(session, is_operator=is_operator) else rows


def withhold(entries: list[Json], period: Period, by: str | None, chain: Chain, start_block: int) -> None:
    """Removes from one pool's statement what could locate a bug.

    A loss is still named if the period is cut at whole days, since each day's closing value shows it anyway.
    """

    def is_cut_at(is_boundary: Callable[[int], bool]) -> bool:
        start, end = period.from_time, period.before_time
        begins = entries[0]["from_block"] <= start_block or (start is not None and is_boundary(start))
        has_ended = end is not None and end <= (chain.final_time or 0) and is_boundary(end)
        return begins and (has_ended or entries[-1]["to_block"] == chain.final_block)

    is_by_months, is_by_days = by != "day" and is_cut_at(_begins_a_month), is_cut_at(_begins_a_day)
    for entry in entries:
        if not is_by_months:  # The bets' whole result goes on one line, so that the lines still add up.
            result = sum(int(entry[line]) for line in BET_RESULTS)
            entry |= dict.fromkeys(_FROM_AMOUNTS_DUE, "0") | {"unverified": str(result), "withheld": True}
        if not is_by_days:
            entry |= dict.fromkeys(LOSS_OF_FINDING.values())


def _begins_a_day(seconds: int) -> bool:
    return seconds % DAY == 0


def _begins_a_month(seconds: int) -> bool:
    return _begins_a_day(seconds) and 0 <= seconds < _YEAR_9999 and datetime.fromtimestamp(seconds, UTC).day == 1
