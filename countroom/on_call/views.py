"""Incidents, as people read them in a terminal."""

from collections.abc import Sequence

from countroom.cli.output import sentence, styled
from countroom.on_call.incident_text import details
from countroom.reports.shapes import Json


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
