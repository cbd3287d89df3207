"""Each chain's progress and counts, and the fairness tests."""

from countroom.cli.output import heading, styled, table
from countroom.cli.views.figures import bet_counts, check_counts, percent
from countroom.reports.shapes import Json, token_of
from countroom.reports.wording import coverage_notes
from verifier.evm.addresses import checksummed


def status(report: Json) -> None:
    columns = ("name", "chain_id", "indexed_block", "final_block", "head_block", "indexed_time")
    table(
        ["Chain", "Id>", "Indexed>", "Final>", "Head>", "Block time"],
        ([c[k] for k in columns] for c in report["chains"]),
    )
    print(f"\n{bet_counts(report['bets'])}. {report['rounds']:,} rounds.")
    if lines := check_counts(report["checks"]):
        print("Checks:", *lines, sep="\n")
        print(f"{report['all_three']:,} passed all three.")
    for reason, count in report["unchecked"].items():
        print(f"  {count:,} did not, as {reason.rstrip('.')}.")
    if paid := [f"{token_of(row).short(int(row['amount']))} on {row['chain']}" for row in report["unchecked_paid"]]:
        print(f"Paid on partial and unverifiable bets: {', '.join(paid)}. `countroom bets --status` lists them.")
    for title, key, command in ("Findings", "findings", "findings"), ("Live incidents", "live_incidents", "incidents"):
        if counts := ", ".join(f"{count:,} {styled(name)}" for name, count in reversed(report[key].items()) if count):
            print(f"{title}: {counts}. `countroom {command}` lists them.")
    for chain in report["chains"]:
        if chain["stale"]:
            print(f"The verdicts for {chain['name']} are stale: its rules have changed. Run `countroom reverify`.")
        for line in filter(None, [*coverage_notes(chain), _calls(chain), _cost(chain), _delay(chain), chain["error"]]):
            print(f"{chain['name']}: {line}")


def _calls(chain: Json) -> str | None:
    by_method = ", ".join(f"{count:,} {method}" for method, count in chain["calls_per_day"].items())
    return by_method and f"{sum(chain['calls_per_day'].values()):,} calls in the last day: {by_method}."


def _cost(chain: Json) -> str | None:
    cost = chain["calls_per_bet"]
    return None if cost is None else f"Its latest bets have cost {cost:g} calls each, with their logs and evidence."


def _delay(chain: Json) -> str | None:
    if (delay := chain["delay_seconds"]) is None:
        return None
    when = f"within {delay:g} s" if delay else "as soon as the WebSocket tells of it"
    return f"`run` sees a new bet {when}, for about {round(chain['idle_calls_per_day'], -2):,} calls a day when idle."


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
