"""A list of bets."""

from collections.abc import Sequence

from countroom.cli.output import table
from countroom.reports.shapes import Json, token_of
from verifier.books.checks import CHECKS
from verifier.evm.addresses import checksummed


def bets(rows: Sequence[Json]) -> None:
    if not rows:
        print("No bets.")
        return
    headers = ["Time", "Chain", "Game", "Player", "Stake>", "Paid>", "Status", *map(str.capitalize, CHECKS)]
    extras = [name for name in ("owed", "reason") if any(row[name] for row in rows)]
    cells = ([*_cells(row), *(_extra(row, name) for name in extras)] for row in rows)
    table([*headers, "Transaction", *map(str.capitalize, extras)], cells)


def _extra(row: Json, name: str) -> str | None:
    value: str | None = row[name]
    return token_of(row).short(int(value)) if value and name == "owed" else value


def _cells(row: Json) -> list[str | None]:
    token, has_played = token_of(row), row["rounds"] > 0
    stake = row["wagered"] if has_played else row["staked"]
    return [
        row["time"],
        row["chain"],
        row["title"],
        row["player"] and checksummed(row["player"]),
        stake and token.short(int(stake)),
        token.short(int(row["arrived"] or row["paid"])) if has_played else None,
        row["status"],
        *row["checks"].values(),
        row["tx_hash"],
    ]
