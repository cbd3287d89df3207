"""The fairness tests, and the calculator, which needs no configuration and no database."""

from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from countroom.cli.options import Csv, config_path, open_report, report_command
from countroom.cli.options import Json as JsonFlag
from countroom.cli.output import emit, heading, table
from countroom.odds.questions import Fairness
from countroom.reports.shapes import Json
from verifier.errors import InputError

if TYPE_CHECKING:
    from verifier.rules.blueprint import Blueprint

app = typer.Typer()

_FIGURES = {
    "win_probability": ("Win probability", "Win chance"),
    "probability": ("Probability", "Probability"),
    "multiplier": ("Multiplier, before fees", "Before fees"),
    "max_multiplier": ("Highest multiplier, before fees", "Highest before fees"),
    "net_multiplier": ("The same, after fees and caps", "After fees"),
    "fee": ("Fees, of the payout", "Fees"),
    "expected_value": ("Expected value", "EV"),
    "standard_deviation": ("Standard deviation", "SD"),
    "kelly_fraction": ("Pool's Kelly fraction", "Kelly"),
    "max_stake": ("Largest stake for the bankroll", "Max stake"),
    "max_payout": ("Highest payout", "Payout"),
    "expected_profit": ("Expected profit", "Profit"),
    "max_uncapped_stake": ("Largest stake under the cap, $", "Uncapped to $"),
}
"""Each figure has two labels: one for a line of its own, and one for the head of a column."""
_PERCENTAGES = {"win_probability", "probability", "fee", "expected_value", "kelly_fraction"}
_MOST_FITS_SHOWN = 10


@report_command(app, Fairness)
def fairness(context: typer.Context, wanted: Fairness, json: JsonFlag = False, csv: Csv = False) -> None:
    from countroom.odds import views
    from countroom.odds.fairness import COLUMNS, fairness

    with open_report(context) as session:
        report = fairness(session, wanted.chain, wanted.player, wanted.limit)
    emit(report, views.fairness, json, csv, COLUMNS, report["games"] + report["players"])


class _WithGamesOptions(TyperCommand):
    """A game's options are its rule's, so they are looked up only when help is asked for."""

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        from countroom.odds.games import GAMES, help_by_option
        from countroom.odds.options import flag

        with formatter.section("Games"):
            formatter.write_text(", ".join(GAMES))
        with formatter.section("Their options"):
            formatter.write_dl([(f"{flag(name)} VALUE", text) for name, text in help_by_option().items()])


@app.command(cls=_WithGamesOptions, context_settings={"ignore_unknown_options": True})
def odds(
    context: typer.Context,
    words: Annotated[list[str], typer.Argument(metavar="GAME [--OPTION VALUE]...")],
    as_table: Annotated[
        bool, typer.Option("--table", help="List every value of the choices left out, or else the paytable.")
    ] = False,
    json: Annotated[bool, typer.Option("--json", help="Print JSON, with figures as decimal strings.")] = False,
    csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
) -> None:
    """Work out a bet's odds, and how much of it a pool should take.

    GAME is one of those below, or a rule such as rules.py:Dice that the configuration names. A rule's options are the
    fields and getters that it uses to place a bet, in base units. Only --stake is in whole tokens.

    `odds fit FILE` finds the house edge and rounding behind a table with the columns mines, tiles and multiplier.
    """
    from countroom.odds import calculator

    (game, *files), options = _parse(words)
    file = Path(files[0]) if files else None
    if game == "fit":
        if file is None or files[1:] or options or as_table:
            raise InputError(
                "`odds fit` takes a FILE with the columns mines, tiles and multiplier, and --json or --csv."
            )
        from countroom.odds.fit import ROW_COLUMNS, fit

        report = fit(file)
        emit(report, _show_fit, json, csv, ROW_COLUMNS, report["misfits"] + report["capped"])
    elif file is not None:
        raise InputError(f"{file} is one argument too many. A bet's terms are options: see `countroom odds --help`.")
    elif as_table:
        grid = calculator.odds_table(*_rule(context, game), options)
        emit(grid, _show_table, json, csv, list(grid[0]))
    else:
        report = calculator.odds(*_rule(context, game), options)
        emit(report, _show_bet, json, csv, [name for name in report if name not in ("outcomes", "notes")], [report])


def _parse(words: list[str]) -> tuple[list[str], dict[str, str]]:
    arguments, options, rest = [], {}, iter(words)
    for word in rest:
        if word.startswith("--"):
            name, has_value, value = word[2:].partition("=")
            options[name.replace("-", "_")] = value if has_value else next(rest, "")
            if not options[name.replace("-", "_")]:
                raise InputError(f"--{name[:40]} needs a value.")
        else:
            arguments.append(word)
    if not arguments:
        raise InputError("Name a game. `countroom odds --help` lists them.")
    return arguments, options


def _rule(context: typer.Context, typed: str) -> tuple[str, "Blueprint"]:
    from countroom.odds.games import game_named

    if not config_path(context).exists():
        return game_named(typed)
    from countroom.config import Config

    return game_named(typed, Config(config_path(context), contracts_only=True, needs_nodes=False).plans.values())


def _shown(name: str, value: object) -> str:
    """Formats a figure to at most four decimal places, or to as many as a small one needs to show three digits."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if name not in _FIGURES:
        return str(value)
    number = Decimal(str(value)) * (100 if name in _PERCENTAGES else 1)
    digits = f"{number:,.{max(4, 2 - number.adjusted())}f}".rstrip("0").rstrip(".")
    return f"{digits}%" if name in _PERCENTAGES else digits


def _worth_showing(row: Json) -> list[str]:
    repeated = "max_multiplier" if row.get("multiplier") else None
    return [name for name, value in row.items() if value is not None and name != repeated]


def _show_bet(report: Json) -> None:
    choices = list(report)[2 : list(report).index("win_probability")]
    heading(", ".join([report["title"], *(f"{name} {report[name]}" for name in choices)]))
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
