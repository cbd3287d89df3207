"""Commands that set up, index and serve."""

import signal
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

import typer

from countroom.cli.options import Chain, Json, config_path, load_config, open_database
from countroom.cli.output import emit, table
from countroom.cli.signals import stop_on
from verifier.errors import InputError

app = typer.Typer()

Block = typer.Option(min=0, max=2**62, metavar="N")
Rpc = Annotated[list[str], typer.Option(metavar="URL", help="The node. Give it again for each spare.")]
Ws = Annotated[str | None, typer.Option(metavar="URL", help="Its WebSocket, if that is not at the same address.")]


@app.command()
def demo(
    live: Annotated[bool, typer.Option("--live", help="Keep playing, and serve the dashboard.")] = False,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where --live serves.")] = "127.0.0.1:8600",
    json: Json = False,
) -> None:
    """Play honest and faulty games on a local chain, index them, and show what was found."""
    from countroom.demo import run_demo

    raise typer.Exit(0 if run_demo(listen if live else None, json) else 1)


@app.command()
def init(
    context: typer.Context,
    preset: Annotated[
        str, typer.Argument(help="yolo-blast, or betswirl-bnb, -base, -polygon, -arbitrum or -avalanche.")
    ],
    rpc: Rpc,
    ws: Ws = None,
    start_block: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="In place of each contract's first.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    json: Json = False,
) -> None:
    """Try the node, and write a commented countroom.toml for a known deployment."""
    from countroom.init import write_config

    result = write_config(config_path(context), preset, rpc, ws, start_block, force=force)
    next_step = "Next: `countroom run`, or `countroom sync`."
    emit(result, lambda r: print(f"Wrote {r['path']}. {r['start']}", *r["notes"], next_step, sep="\n"), json)


@app.command()
def new(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER")],
    abi: Annotated[Path, typer.Option(metavar="FILE", help="As a compiler, a framework or an explorer saves it.")],
    address: Annotated[
        str | None, typer.Option("--address", metavar="ADDRESS", help="The game's contract, if it is deployed.")
    ] = None,
    rpc: Annotated[
        list[str] | None, typer.Option(metavar="URL", help="Its node, by default a local one. Repeat it for spares.")
    ] = None,
    ws: Ws = None,
    json: Json = False,
) -> None:
    """Write a rule file and a countroom.toml to start from, for any casino's contract."""
    from countroom.new import write_project

    result = write_project(folder, abi, address, rpc or [], ws)
    next_step = f"Next: fill each todo() in rules.py, and run `countroom try` in {folder}."
    emit(result, lambda r: print("\n".join([f"Wrote {', '.join(r['files'])}.", *r["notes"], next_step])), json)


@app.command()
def sync(
    context: typer.Context,
    to_block: Annotated[int | None, typer.Option(min=0, metavar="N", help="Stop here, and not at the head.")] = None,
    chain: Chain = None,
    json: Json = False,
) -> None:
    """Index and verify up to the head, then exit. Alerts are queued, and sent by `run`."""
    from countroom.bets import views
    from countroom.sync import sync

    config = load_config(context)
    with open_database(config) as database:
        emit(sync(config, database, chain, to_block), views.status, json)


@app.command()
def reverify(context: typer.Context, chain: Chain = None, json: Json = False) -> None:
    """Derive all verdicts again from the stored logs, by the rules now configured. Needs no node."""
    from countroom.bets import views
    from countroom.sync import reverify

    config = load_config(context, needs_nodes=False)
    with open_database(config) as database:
        emit(reverify(config, database, chain), views.status, json)


@app.command()
def repair(
    context: typer.Context,
    from_block: Annotated[int, Block],
    to_block: Annotated[int, Block],
    chain: Chain = None,
    json: Json = False,
) -> None:
    """Fetch a range of blocks again, add any log that was missing, and report what changed."""
    from countroom.sync import repair

    config = load_config(context)
    chain = _chain_of_range(config.plans, chain, from_block, to_block)
    with open_database(config) as database:
        changes = repair(config, database, chain, from_block, to_block)
    lines = {key.replace("_", " ").capitalize(): value for key, value in changes.items() if key != "bets"}
    lines |= {f"Bets {name}": f"{change:+}" for name, change in changes["bets"].items() if change}
    emit(changes, lambda _: table(["", ">"], lines.items()), json)


@app.command()
def skip(
    context: typer.Context,
    from_block: Annotated[int, Block],
    to_block: Annotated[int, Block],
    chain: Chain = None,
    json: Json = False,
) -> None:
    """Record a gap: blocks that no node will serve, and that `sync` and `run` then pass over. `repair` fills it."""
    from countroom.sync import skip

    config = load_config(context)
    chain = _chain_of_range(config.plans, chain, from_block, to_block)
    with open_database(config) as database:
        result = skip(config, database, chain, from_block, to_block)
    spans = " and ".join(f"{gap['from_block']} to {gap['to_block']}" for gap in result["gaps"])
    later = "`countroom repair` with an archive node fills the gap."
    emit(result, lambda _: print(f"Blocks {spans} of {chain} will be passed over, unchecked. {later}"), json)


def _chain_of_range(chains: Collection[str], chain: str | None, from_block: int, to_block: int) -> str:
    if from_block > to_block:
        raise InputError(f"--from-block ({from_block}) is after --to-block ({to_block}).")
    if chain is None and len(chains) > 1:
        raise InputError(f"Say which chain with --chain: {', '.join(chains)}.")
    return chain or next(iter(chains))


@app.command()
def run(context: typer.Context) -> None:
    """Run the daemon: follow every chain, send alerts, and serve the API and the dashboard."""
    _until_stopped(context, should_follow=True)


@app.command()
def serve(context: typer.Context) -> None:
    """Serve the API and the dashboard alone, with no node."""
    _until_stopped(context, should_follow=False)


def _until_stopped(context: typer.Context, *, should_follow: bool) -> None:
    stop_on(signal.SIGTERM, exit_status=0)  # Until the daemon is up, and takes over.
    from countroom.daemon import Daemon

    config = load_config(context, needs_nodes=should_follow)
    with open_database(config) as database:
        Daemon(config, database).run(should_follow=should_follow)
