"""The calculator. It needs no configuration and no database."""

from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

import typer

from countroom.cli.output import emit, heading, table
from countroom.reports.odds_options import HELP, flag
from countroom.reports.shapes import Json
from verifier.errors import InputError

app = typer.Typer()

_FIGURES = {
    "win_probability": ("Win probability", "Win chance"),
    "probability": ("Probability", "Probability"),
    "multiplier": ("Multiplier", "Multiplier"),
    "net_multiplier": ("Paid", "Paid"),
    "max_multiplier": ("Highest multiplier", "Highest"),
    "fee": ("Fees, of the payout", "Fees"),
    "expected_value": ("Expected value", "EV"),
    "standard_deviation": ("Standard deviation", "SD"),
    "kelly_fraction": ("Pool's Kelly fraction", "Kelly"),
    "max_stake": ("Largest stake for the bankroll", "Max stake"),
    "max_payout": ("Highest payout", "Payout"),
    "expected_profit": ("Expected profit", "Profit"),
    "max_uncapped_stake": ("Largest stake under the cap, $", "Uncapped to $"),
}
"""Each figure's label on a line of its own, and at the head of a column."""
_PERCENTAGES = {"win_probability", "probability", "fee", "expected_value", "kelly_fraction"}
_MOST_FITS_SHOWN = 10


def _option(name: str, metavar: str = "N") -> Any:
    return typer.Option(flag(name), metavar=metavar, help=HELP[name])


@app.command()
def odds(
    context: typer.Context,
    game: Annotated[str, typer.Argument(metavar="GAME")],
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="For fit.")] = None,
    chance: Annotated[str | None, _option("chance", "PERCENT")] = None,
    mines: Annotated[str | None, _option("mines")] = None,
    tiles: Annotated[str | None, _option("tiles")] = None,
    risk: Annotated[str | None, _option("risk", "LEVEL")] = None,
    rows: Annotated[str | None, _option("rows")] = None,
    cap: Annotated[str | None, _option("cap")] = None,
    numbers: Annotated[str | None, _option("numbers")] = None,
    balls: Annotated[str | None, _option("balls")] = None,
    draws: Annotated[str | None, _option("draws")] = None,
    picks: Annotated[str | None, _option("picks")] = None,
    weights: Annotated[str | None, _option("weights", "LIST")] = None,
    multipliers: Annotated[str | None, _option("multipliers", "LIST")] = None,
    lp_fee_bps: Annotated[str | None, _option("lp_fee_bps")] = None,
    protocol_fee_bps: Annotated[str | None, _option("protocol_fee_bps")] = None,
    house_edge_bps: Annotated[str | None, _option("house_edge_bps")] = None,
    lp_share_bps: Annotated[str | None, _option("lp_share_bps")] = None,
    bankroll: Annotated[str | None, _option("bankroll", "AMOUNT")] = None,
    stake: Annotated[str | None, _option("stake", "AMOUNT")] = None,
    as_table: Annotated[
        bool, typer.Option("--table", help="List every value of the choices left out, or else the paytable.")
    ] = False,
    json: Annotated[bool, typer.Option("--json", help="Print JSON, with figures as decimal strings.")] = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
) -> None:
    """Work out a bet's odds, and how much of it a pool should take.

    GAME is flipper, quantum, dontfallin or laserblast (YOLO Games); roobet-mines; or cointoss, dice, roulette, keno or
    weighted (BetSwirl).

    `odds fit FILE` finds the house edge and rounding behind a table with the columns mines, tiles and multiplier.
    """
    from countroom.reports import odds as calculator

    options = {name: context.params[name] for name in HELP if context.params[name] is not None}
    if game == "fit":
        if file is None or options or as_table:
            raise InputError(
                "`odds fit` takes a FILE with the columns mines, tiles and multiplier, and --json or --csv."
            )
        from countroom.reports.fit import ROW_COLUMNS, fit

        report = fit(file)
        emit(report, _show_fit, json, csv, ROW_COLUMNS, report["misfits"] + report["capped"])
    elif file is not None:
        raise InputError(f"{file} is one argument too many. A bet's terms are options: see `countroom odds --help`.")
    elif as_table:
        grid = calculator.odds_table(game, options)
        emit(grid, _show_table, json, csv, list(grid[0]))
    else:
        report = calculator.odds(game, options)
        emit(report, _show_bet, json, csv, [name for name in report if name not in ("outcomes", "notes")], [report])


def _shown(name: str, value: object) -> str:
    """Four decimal places at most, or as many as three digits of a small figure need."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if name not in _FIGURES:
        return str(value)
    number = Decimal(str(value)) * (100 if name in _PERCENTAGES else 1)
    digits = f"{number:,.{max(4, 2 - number.adjusted())}f}".rstrip("0").rstrip(".")
    return digits + "%" * (name in _PERCENTAGES)


def _worth_showing(row: Json) -> list[str]:
    repeated = "max_multiplier" if row.get("multiplier") else None
    return [name for name, value in row.items() if value is not None and name != repeated]


def _show_bet(report: Json) -> None:
    from countroom.reports.odds import GAMES

    heading(", ".join([report["title"], *(f"{name} {report[name]}" for name in GAMES[report["game"]].choices)]))
    names = [name for name in _FIGURES if name in _worth_showing(report)]
    table(["", ">"], ([_FIGURES[name][0], _shown(name, report[name])] for name in names))
    for note in report["notes"]:
        print(note)


def _show_table(rows: Sequence[Json]) -> None:
    names = [name for name in rows[0] if any(name in _worth_showing(row) for row in rows)]
    headers = [_FIGURES[name][1] if name in _FIGURES else name.removeprefix("is_").capitalize() for name in names]
    cells = ([None if row[name] is None else _shown(name, row[name]) for name in names] for row in rows)
    table([f"{header}>" for header in headers], cells)


def _show_fit(report: Json) -> None:
    heading(f"{report['explained']:,} of {report['rows']:,} rows are explained by")
    edges = ("house_edge", "house_edge_low", "house_edge_high")
    table(
        ["Rounding", "Places>", "House edge>", "From>", "To>"],
        (
            [fit["rounding"].replace("_", " "), fit["places"]]
            + [f"{Decimal(fit[edge]):.8%}"[:-1].rstrip("0").rstrip(".") + "%" for edge in edges]
            for fit in report["fits"][:_MOST_FITS_SHOWN]
        ),
    )
    if (more := len(report["fits"]) - _MOST_FITS_SHOWN) > 0:
        print(f"and {more:,} more, which --json lists.")
    if not report["conclusive"]:
        print("Too few rows agree to trust this. Add rows, and check that all come from one casino.")
    if report["capped"]:
        print(f"\n{len(report['capped']):,} more rows are explained by a cap of {report['cap']} on the multiplier.")
    if report["misfits"]:
        heading("\nRows that do not fit")
        columns = ("line", "mines", "tiles", "multiplier", "expected", "reason")
        table(
            ["Line>", "Mines>", "Tiles>", "Multiplier>", "Expected>", ""],
            ([row[column] for column in columns] for row in report["misfits"]),
        )
