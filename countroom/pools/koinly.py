"""A statement in Koinly's simple CSV format. The rows add up to the closing value less the opening value."""

from collections.abc import Iterator

from msgspec import Struct

from countroom.pools.holding import Holding, Movement
from countroom.pools.lines import EARNINGS, LOSS
from countroom.pools.statement import restated
from countroom.reports.session import Session, report
from countroom.reports.shapes import Json, hex_or_none, iso_time, token_of
from verifier.errors import InputError
from verifier.evm.addresses import checksummed

COLUMNS = ("Koinly Date", "Amount", "Currency", "Label", "TxHash", "Description")
_LABELS = dict.fromkeys(EARNINGS, "realized gain") | {"fee_income": "reward"}


class _Row(Struct):
    time: str
    line: str
    amount: int
    tx_hash: str = ""


@report
def koinly(session: Session, result: Json, *, is_discreet: bool = False) -> list[Json]:
    """Turns an `lp_report` with one entry a pool into rows. Earnings are by day, or by month if `is_discreet`."""
    rows = [row for whole in result["pools"] for row in _pool_rows(session, result["address"], whole, is_discreet)]
    return sorted(rows, key=lambda row: row["Koinly Date"])


def _pool_rows(session: Session, address: str, whole: Json, is_discreet: bool) -> Iterator[Json]:
    if whole["decimals"] is None:
        raise InputError(
            f"The decimals of {checksummed(whole['currency'])} are unknown, and Koinly would take its base units for "
            "whole tokens. Use the journal, which names its units."
        )
    token = token_of(whole)
    parts = [] if whole["withheld"] else restated(session, address, whole, "month" if is_discreet else "day")
    rows = [*map(_moved, Holding(session, address, [whole]).movements()), *_earnings(whole, parts)]
    _fold_in_dust(rows, whole)
    for row in rows:
        if row.amount:
            time = row.time.replace("T", " ").replace("Z", " UTC")
            description = _description(row, whole)
            cells = time, token.exact(row.amount), token.symbol, _LABELS.get(row.line, ""), row.tx_hash, description
            yield dict(zip(COLUMNS, cells, strict=True))


def _description(row: _Row, whole: Json) -> str:
    if row.line == "other" and row.amount < 0 and int(whole[LOSS] or 0):
        return "other, with a loss of assets from the pool"
    if row.line == "unverified" and whole["withheld"]:
        return "the result of bets, whose division into fee income and luck is withheld for now"
    return row.line


def _moved(move: Movement) -> _Row:
    return _Row(iso_time(move.time) or "", move.line, move.amount, hex_or_none(move.tx_hash) or "")


def _earnings(whole: Json, parts: list[Json]) -> Iterator[_Row]:
    """Each part is rounded by itself, so a line's last row takes up the difference from the statement."""
    end = whole["to_time"] or ""
    # The last part closes with the statement's own reading, which the pool may no longer have stored.
    unread = int(whole["closing_value"]) - int(parts[-1]["closing_value"]) if parts else 0
    for line in EARNINGS:
        if line == "dust":
            continue
        rows = [_Row(part["to_time"], line, int(part[line])) for part in parts[:-1] if int(part[line])]
        is_in_last_part = parts and (int(parts[-1][line]) or (line == "other" and unread))
        if is_in_last_part or not rows:
            rows.append(_Row(end, line, 0))
        rows[-1].amount += int(whole[line]) - sum(row.amount for row in rows)
        yield from (row for row in rows if row.amount)


def _fold_in_dust(rows: list[_Row], whole: Json) -> None:
    """Adds the dust to the largest gain or loss. Fee income and movements take it only where there is none."""
    if not rows:
        rows.append(_Row(whole["to_time"] or "", "other", 0))
    largest = max(rows, key=lambda row: (row.line in EARNINGS, row.line != "fee_income", abs(row.amount)))
    largest.amount += int(whole["dust"])
