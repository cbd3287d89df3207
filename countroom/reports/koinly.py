"""A statement in Koinly's simple CSV format. The rows add up to the closing value less the opening value."""

from countroom.reports.period import Period
from countroom.reports.session import Session, report
from countroom.reports.shapes import Json, token_of
from countroom.reports.statement import statement
from verifier.statement import FLOWS

COLUMNS = ("Koinly Date", "Amount", "Currency", "Label", "TxHash", "Description")
_LABELS = {
    **dict.fromkeys(FLOWS, ""),
    "fee_income": "reward",
    **dict.fromkeys(("luck", "settlement_errors", "unverified", "other", "dust"), "realized gain"),
}


@report
def koinly(session: Session, address: str, period: Period, chain_name: str | None = None) -> list[Json]:
    days = statement(session, address, period, "day", chain_name)["pools"]
    rows = []
    for whole in statement(session, address, period, None, chain_name)["pools"]:
        own = [day for day in days if (day["chain"], day["pool"]) == (whole["chain"], whole["pool"])]
        token = token_of(whole)
        left = {line: int(whole[line]) for line in _LABELS}
        for day in own:
            for line, label in _LABELS.items():
                # Each day is rounded by itself, so the last takes up the difference from the statement.
                amount = left[line] if day is own[-1] else int(day[line])
                left[line] -= amount
                if amount:
                    cells = (
                        day["to_time"].replace("T", " ").replace("Z", " UTC"),
                        token.exact(FLOWS.get(line, 1) * amount),
                    )
                    currency = whole["symbol"] or whole["currency"]
                    rows.append(dict(zip(COLUMNS, (*cells, currency, label, "", line), strict=True)))
    return sorted(rows, key=lambda row: row["Koinly Date"])
