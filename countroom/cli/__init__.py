"""The commands. Each imports what it needs when it runs, so that `--help` and the offline ones start quickly."""

from pathlib import Path
from typing import Annotated

import typer

from countroom.bets import commands as bets
from countroom.bets import verify_commands
from countroom.cli import indexing
from countroom.odds import commands as odds
from countroom.on_call import commands as on_call
from countroom.pools import commands as pools

app = typer.Typer(
    help="Indexes on-chain casino games, verifies every payout, and accounts for LP fees to the wei.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 120, "terminal_width": 120},
)
for module in (indexing, bets, verify_commands, pools, on_call, odds):
    app.add_typer(module.app)


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        print(version("countroom"))
        raise typer.Exit


@app.callback()
def choose_config(
    context: typer.Context,
    config: Annotated[
        Path | None, typer.Option(envvar="COUNTROOM_CONFIG", metavar="FILE", help="In place of ./countroom.toml.")
    ] = None,
    _version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    context.obj = config
