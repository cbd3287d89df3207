"""A statement in Koinly's simple CSV format. The rows add up to the closing value less the opening value."""

from collections.abc import Iterator

from countroom.reports.period import Period
from countroom.reports.session import Session, report
from countroom.reports.shapes import Json, token_of
from countroom.reports.statement import statement
from verifier.books.statement import FLOWS

COLUMNS = ("Koinly Date", "Amount", "Currency", "Label", "TxHash", "Description")
_LABELS = {
    **dict.fromkeys(FLOWS, ""),
    "fee_income": "reward",
    **dict.fromkeys(("luck", "settlement_errors", "unverified", "other", "dust"), "realized gain"),
}


@report
def koinly(session: Session, address: str, period: Period, chain_name: str | None = None) -> list[Json]:
    days = statement(session, address, period, "day", chain_name)["pools"]
    rows: list[Json] = []
    for whole in statement(session, address, period, None, chain_name)["pools"]:
        rows += _rows(whole, [day for day in days if (day["chain"], day["pool"]) == (whole["chain"], whole["pool"])])
    return sorted(rows, key=lambda row: row["Koinly Date"])


def _rows(whole: Json, days: list[Json]) -> Iterator[Json]:
    """Each day is rounded by itself, so the last takes up the difference from the statement."""
    token, currency = token_of(whole), whole["symbol"] or whole["currency"]
    for line, label in _LABELS.items():
        amounts = [int(day[line]) for day in days[:-1]]
        amounts.append(int(whole[line]) - sum(amounts))
        for day, amount in zip(days, amounts, strict=True):
            if amount:
                time = day["to_time"].replace("T", " ").replace("Z", " UTC")
                cells = time, token.exact(FLOWS.get(line, 1) * amount), currency, label, "", line
                yield dict(zip(COLUMNS, cells, strict=True))
