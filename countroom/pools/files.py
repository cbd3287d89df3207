"""A statement as a file: a plain table, an accountant's journal, or Koinly's."""

from collections.abc import Sequence

from countroom.pools import journal, koinly, statement
from countroom.pools.discretion import WITHHELD_LINES
from countroom.reports.session import Session
from countroom.reports.shapes import Json

FORMATS = ("journal", "koinly", "csv")


def table_of(
    session: Session, report: Json, format_: str, *, is_discreet: bool = False
) -> tuple[list[Json], Sequence[str]]:
    """Returns the rows and the columns of an `lp_report` in this format."""
    if format_ == "journal":
        return journal.journal(session, report), journal.COLUMNS
    if format_ == "koinly":
        return koinly.koinly(session, report, is_discreet=is_discreet), koinly.COLUMNS
    marks = dict.fromkeys(WITHHELD_LINES, "withheld")
    return [entry | marks if entry["withheld"] else entry for entry in report["pools"]], statement.COLUMNS


def name_of(format_: str, report: Json) -> str:
    """Returns the file's name. It holds no text from the chain, since it goes into an HTTP header."""
    times = [entry[end] for entry in report["pools"] for end in ("from_time", "to_time") if entry[end]]
    dates = f"-{min(times)[:10]}-to-{max(times)[:10]}" if times else ""
    return f"{'statement' if format_ == 'csv' else format_}-{report['address']}{dates}"
