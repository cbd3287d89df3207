"""Findings, the incidents that gather them, the debts that they leave, and changes to the rules."""

from collections.abc import Sequence

from countroom.cli.output import sentence, styled, table
from countroom.reports.incident_text import details
from countroom.reports.shapes import Json, token_of, totals_owed
from verifier.evm.addresses import checksummed


def findings(rows: Sequence[Json]) -> None:
    if not rows:
        print("No findings.")
    for row in rows:
        where = " ".join(filter(None, [row["chain"], f"block {row['block_number']}"]))
        player = f"  player {checksummed(row['player'])}" if row["kind"] == "improbable" else ""
        print(f"{styled(row['severity'])}  {row['kind']}  {where}{player}")
        if row["tx_hash"]:
            sentence(row["tx_hash"])
        sentence(row["message"])


def owed(rows: Sequence[Json]) -> None:
    if not rows:
        print("Nobody is owed anything.")
        return

    def amount(row: Json) -> str:
        token = token_of(row)
        return f"{token.exact(int(row['amount']))} {token.symbol}"

    def cells(row: Json) -> list[object]:
        address = checksummed(row["address"]) if row["address"] else "not known: set `fee_recipient`"
        return [row["chain"], address, ", ".join(row["roles"]), amount(row), len(row["findings"])]

    table(["Chain", "Address", "As", "Owed>", "Findings>"], map(cells, rows))
    for total in totals_owed(rows):
        print(f"In all, {amount(total)} on {total['chain']}.")


def changes(rows: Sequence[Json]) -> None:
    if not rows:
        print("No changes.")
    for row in rows:
        print(f"{row['time']}  {row['chain']} block {row['block_number']}  {row['title']}  {row['kind']}")
        sentence(f"{row['name']}: {row['old'] or 'none'} → {row['new'] or 'none'}")


def incidents(rows: Sequence[Json]) -> None:
    if not rows:
        print("No incidents.")
    for row in rows:
        print(
            f"#{row['id']}  {styled(row['state'])}  {styled(row['severity'])}  {row['kind']}  since {row['opened_at']}"
        )
        for text in row["summary"], *details(row):
            sentence(text)
        for entry in row["notes"]:
            print(f"  {entry['time']} {entry['state']}{': ' + entry['note'] if entry['note'] else ''}")
