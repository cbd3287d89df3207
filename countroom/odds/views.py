"""The fairness tests, as people read them in a terminal."""

from countroom.cli.figures import percent
from countroom.cli.output import heading, table
from countroom.reports.shapes import Json
from verifier.evm.addresses import checksummed


def fairness(report: Json) -> None:
    def figures(row: Json) -> list[str]:
        interval = f"{percent(row['low'], 1)} to {percent(row['high'], 1)}"
        returns = [percent(row[key], 1) for key in ("observed_return", "expected_return")]
        return [f"{row['rounds']:,}", *returns, interval, "improbable" if row["improbable"] else ""]

    if not report["games"]:
        print("No rounds have been played in a game whose rule gives its `chances`.")
        return
    headers = ["Rounds>", "Observed>", "Expected>", "Usual range>", ""]
    heading("Return per round, before fees")
    table(["Chain", "Game", *headers], ([row["chain"], row["title"], *figures(row)] for row in report["games"]))
    heading("\nOutcomes")
    outcomes = [
        [g["title"], o["pays"], f"{o['seen']:,}", o["expected"]] for g in report["games"] for o in g["outcomes"]
    ]
    table(["Game", "Pays", "Seen>", "Expected>"], outcomes)
    heading("\nPlayers, by standard deviations above the expected return")
    table(["Player", *headers], ([checksummed(row["player"]), *figures(row)] for row in report["players"]))
