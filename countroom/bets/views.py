"""Bets, findings, debts, changes and the status, as people read them in a terminal."""

from collections.abc import Sequence

from countroom.cli.figures import bet_counts, check_counts
from countroom.cli.output import sentence, styled, table
from countroom.reports.shapes import Json, token_of, totals_owed
from countroom.reports.wording import coverage_notes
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
    stake, paid = (row["wagered"], row["arrived"] or row["paid"]) if has_played else (row["staked"], row["refunded"])
    return [
        row["time"],
        row["chain"],
        row["title"],
        row["player"] and checksummed(row["player"]),
        stake and token.short(int(stake)),
        paid and token.short(int(paid)),
        row["status"],
        *row["checks"].values(),
        row["tx_hash"],
    ]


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
        print(f"{row['time'] or 'to come'}  {row['chain']} block {row['block_number']}  {row['title']}  {row['kind']}")
        sentence(f"{row['name']}: {row['old'] or 'none'} → {row['new'] or 'none'}")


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
        games = [row for row in report["unchecked_by_game"] if row["reason"] == reason and row["title"]]
        where = ", ".join(f"{row['title']} {row['bets']:,}" for row in games)
        print(f"  {count:,} did not, as {reason.rstrip('.')}." + (f" By game: {where}." if where else ""))
    if paid := [f"{token_of(row).short(int(row['amount']))} on {row['chain']}" for row in report["unchecked_paid"]]:
        print(f"Paid on partial and unverifiable bets: {', '.join(paid)}. `countroom bets --status STATUS` lists them.")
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
