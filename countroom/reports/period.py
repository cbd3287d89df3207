"""The stretch of a chain that a report covers."""

import re
from datetime import UTC, date, datetime, timedelta

from msgspec import Struct

from verifier.errors import InputError, require_choice
from verifier.evm.logs import DAY, MAX_BLOCK

_NAME_LENGTHS = {"day": len("2026-03-31"), "month": len("2026-03")}


class Period(Struct, frozen=True):
    from_time: int | None = None
    before_time: int | None = None
    from_block: int | None = None
    to_block: int | None = None
    include_unfinalized: bool = False
    partial: bool = False


WHOLE = Period()


def parse_period(
    start: str | None = None,
    end: str | None = None,
    from_block: int | None = None,
    to_block: int | None = None,
    include_unfinalized: bool = False,
    partial: bool = False,
) -> Period:
    """A last day or block is included. A last time is not, so that one period can end where the next begins."""
    from_time = _seconds(start, "from", 0) if start else None
    before_time = _seconds(end, "to", DAY) if end else None
    for name, seconds, block in (("from", from_time, from_block), ("to", before_time, to_block)):
        if seconds is not None and block is not None:
            raise InputError(f"Give --{name} or --{name}-block, not both.")
        if block is not None and not 0 <= block < MAX_BLOCK:
            raise InputError(f"--{name}-block is {block}, which is no block's number.")
    if from_time is not None and before_time is not None and from_time >= before_time:
        raise InputError(f"The period ends ({end}) before it begins ({start}).")
    if from_block is not None and to_block is not None and from_block > to_block:
        raise InputError(f"The period ends (block {to_block}) before it begins (block {from_block}).")
    return Period(from_time, before_time, from_block, to_block, include_unfinalized, partial)


def _seconds(text: str, option: str, into_day: int) -> int:
    try:
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return (date.fromisoformat(text) - date(1970, 1, 1)).days * DAY + into_day
        if re.match(r"\d{4}-\d\d-\d\d[T ]", text):
            moment = datetime.fromisoformat(text)
            return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()) + bool(moment.microsecond)
    except (ValueError, OverflowError):
        pass
    raise InputError(
        f"--{option} is {text[:40]!r}. Write a date such as 2026-03-31, or a time such as 2026-03-31T12:00Z."
    )


def parse_calendar_unit(by: str | None) -> str | None:
    return require_choice("grouping", by, _NAME_LENGTHS) if by else None


def calendar_name(seconds: int, unit: str | None) -> str | None:
    """Returns the name of the day or month that holds this time, such as 2026-03-31 or 2026-03."""
    return (date(1970, 1, 1) + timedelta(seconds // DAY)).isoformat()[: _NAME_LENGTHS[unit]] if unit else None
