"""How values appear in JSON, for reports with or without a database."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from verifier.books.checks import CHECK_RESULTS, CHECKS, NO_CASH, NO_DRAW
from verifier.evm.addresses import checksummed, to_hex
from verifier.evm.logs import FIRST_OWN_INDEX
from verifier.evm.tokens import UNKNOWN_TOKEN, Token

if TYPE_CHECKING:
    from verifier.books.findings import Finding

Json = dict[str, Any]

FINDING_COLUMNS = (
    "id chain block_number tx_hash log_index contract game player currency kind severity expected actual message time "
    "incident"
).split()


def no_checks() -> dict[str, dict[str, int]]:
    return {check: dict.fromkeys(CHECK_RESULTS.values(), 0) for check in CHECKS}


def checks_of(draw: bool | None, amounts: bool | None, cash: bool | None) -> dict[str, str]:
    return {check: CHECK_RESULTS[result] for check, result in zip(CHECKS, (draw, amounts, cash), strict=True)}


def verdict_fields(row: Mapping[str, Any]) -> Json:
    """Returns a closed bet's verdict.

    `reason` explains its status, and `unchecked` has the reason for each check that was not made.
    """
    reasons = {
        "draw": row["draw_reason"] or NO_DRAW.reason,
        "amounts": row["reason"] or "its terms are outside the rules",
        "cash": row["cash_reason"] or NO_CASH.reason,
    }
    return {
        "status": row["status"],
        "reason": (row["cash_reason"] or row["draw_reason"]) if row["status"] == "partial" else row["reason"],
        "checks": checks_of(row["draw_ok"], row["amounts_ok"], row["cash_ok"]),
        "unchecked": {check: reason for check, reason in reasons.items() if row[f"{check}_ok"] is None},
    }


def hex_or_none(value: bytes | None) -> str | None:
    return to_hex(value) if value else None


def log_index_or_none(log_index: int) -> int | None:
    return log_index if log_index < FIRST_OWN_INDEX else None


def amounts(by_name: Mapping[str, int]) -> dict[str, str]:
    return {name: str(amount) for name, amount in by_name.items()}


def decimal(value: Fraction, places: int = 18) -> str:
    return Token("", places).exact(round(value * 10**places))


def iso_time(moment: datetime | int | None) -> str | None:
    if isinstance(moment, int) and moment:
        moment = datetime.fromtimestamp(moment, UTC)
    return moment.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ") if isinstance(moment, datetime) else None


def currency_fields(currency: bytes | None, token: Token | None) -> Json:
    """`symbol` and `decimals` are null where they could not be read."""
    is_known = token is not None and not token.symbol.startswith(UNKNOWN_TOKEN.symbol)
    return {
        "currency": hex_or_none(currency),
        "symbol": token.symbol if token and is_known else None,
        "decimals": token.decimals if token and is_known else None,
    }


def token_of(row: Mapping[str, Any]) -> Token:
    """Returns the token in which to show the amounts of a row that has `currency_fields`."""
    if row["symbol"] is not None:
        return Token(row["symbol"], row["decimals"])
    return Token(f"base units of {checksummed(row['currency'])}", 0) if row["currency"] else UNKNOWN_TOKEN


def place_fields(chain: str | None, row: Mapping[str, Any]) -> Json:
    """Returns the fields that say where and when a stored row happened."""
    return {
        "chain": chain,
        "block_number": row["block_number"],
        "log_index": log_index_or_none(row["log_index"]),
        "time": iso_time(row["block_time"]),
        "tx_hash": hex_or_none(row["tx_hash"]),
        "contract": to_hex(row["contract"]),
    }


def stored_finding(chain: str | None, row: Mapping[str, Any]) -> Json:
    return {
        "id": row["id"].hex(),
        **place_fields(chain, row),
        "game": row["game"],
        "player": hex_or_none(row["player"]),
        "currency": hex_or_none(row["currency"]),
        "kind": row["kind"],
        "severity": row["severity"],
        "expected": amounts(row["expected"]),
        "actual": amounts(row["actual"]),
        "message": row["message"],
        "incident": row.get("incident"),
    }


def derived_finding(chain: str | None, finding: "Finding") -> Json:
    return stored_finding(chain, finding.row())


def totals_owed(rows: Sequence[Json]) -> list[Json]:
    """Sums the debts by chain and currency."""
    found: dict[tuple[str, str], Json] = {}
    for row in rows:
        total = found.setdefault((row["chain"], row["currency"]), row | {"amount": "0", "creditors": 0})
        total["amount"], total["creditors"] = str(int(total["amount"]) + int(row["amount"])), total["creditors"] + 1
    return list(found.values())
