"""Plays honest and faulty games on anvil, and runs the real indexer over them."""

import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from countroom import toml
from countroom.bets import views as bet_views
from countroom.bets.findings import list_findings
from countroom.bets.questions import Findings
from countroom.cli.figures import bet_counts
from countroom.cli.options import open_database
from countroom.cli.output import emit, heading, note
from countroom.config import Config
from countroom.devnet import errors as devnet_errors
from countroom.devnet.anvil import Anvil
from countroom.devnet.casino import Casino
from countroom.devnet.dice import Dice
from countroom.devnet.traffic import Planted, Traffic
from countroom.pools import views as pool_views
from countroom.pools.fees import fees
from countroom.pools.lp_report import lp_report
from countroom.reports.paging import rows_of
from countroom.reports.period import Period
from countroom.reports.session import Session
from countroom.reports.shapes import Json
from countroom.sync import sync
from indexer.store.database import Database
from indexer.threads import in_background
from verifier.errors import ServiceError

_BETS, _DAYS, _SEED = 500, 30, 1
_LIVE_FAULT_RATE = 0.005
_LIVE_PAUSE_SECONDS = 2


def run_demo(listen: str | None, as_json: bool) -> bool:
    """Returns whether exactly the planted faults were found. With `listen`, goes on playing and serves there."""
    try:
        return _run(listen, as_json)
    except devnet_errors.ServiceError as error:
        raise ServiceError(str(error)) from None


def _run(listen: str | None, as_json: bool) -> bool:
    note("Starting anvil, and deploying the casino.")
    options = "--slots-in-an-epoch", "1", "--prune-history", "400"
    with tempfile.TemporaryDirectory(prefix="countroom-demo-") as folder, Anvil(*options, days_ago=_DAYS) as anvil:
        casino = Casino.deploy(anvil)
        dice = Dice.deploy(casino)
        path = Path(folder, "countroom.toml")
        path.parent.chmod(0o711)  # Under root, Postgres may have to run as another user.
        server = toml.table("[server]", {"listen": listen or "127.0.0.1:0"})
        path.write_text(casino.config(beside=dice.contracts_toml()) + server)
        config = Config(path)
        with open_database(config) as database:
            postgres = in_background(database.conninfo)  # It starts while the bets are played.
            note(f"Playing {_BETS} bets over {_DAYS} days, and planting one of each fault.")
            traffic = Traffic(casino, seed=_SEED, dice=dice)
            traffic.play(_BETS, 0, until=time.time())
            traffic.plant_each()
            traffic.plant_robberies(dice)
            anvil.mine(2)

            note("Starting Postgres, and indexing.")
            postgres.result()
            report = _index(config, database, traffic)
            emit(report, _show, as_json)
            if listen:
                _keep_playing(config, database, traffic)
    return not (report["missed"] or report["unexpected"])


def _index(config: Config, database: Database, traffic: Traffic) -> Json:
    report = {"status": sync(config, database)}
    with database.connect() as connection:
        session = Session(connection, config)
        with session.snapshot():
            found = list(rows_of(list_findings(session, Findings())))
        sums = {"fees": fees(session, Period()), "statement": lp_report(session, traffic.lps[0], Period())}
    planted = _tally(traffic.planted)
    seen = _tally(Planted(row["kind"], row["tx_hash"], row["block_number"]) for row in found)
    differences = {"missed": sorted((planted - seen).elements()), "unexpected": sorted((seen - planted).elements())}
    return report | {"findings": found, **sums, "planted": planted.total(), **differences}


def _tally(faults: Iterable[Planted]) -> Counter[str]:
    return Counter(f"{fault.kind} in {fault.tx_hash or f'block {fault.block_number}'}" for fault in faults)


def _show(report: Json) -> None:
    heading("\nFindings")
    bet_views.findings(report["findings"])
    print()
    pool_views.fees([row for row in report["fees"] if row["currency"]])
    print(f"\n{bet_counts(report['status']['bets'])}.")
    for difference in ("missed", "unexpected"):
        for fault in report[difference]:
            print(f"{difference.capitalize()}: {fault}")
    if not (report["missed"] or report["unexpected"]):
        print(f"Found all {report['planted']} planted faults, and nothing else.")
    print()
    pool_views.statement(report["statement"] | {"pools": report["statement"]["pools"][:1]})


def _keep_playing(config: Config, database: Database, traffic: Traffic) -> None:
    from countroom.daemon import Daemon

    def play(stop: threading.Event) -> None:
        while not stop.wait(_LIVE_PAUSE_SECONDS):
            traffic.play(3, _LIVE_FAULT_RATE)

    def announce(link: str) -> None:
        print(f"\nDashboard: {link}\nAn LP to look up: {traffic.lps[0]}")
        print(f"For the commands: export COUNTROOM_CONFIG={config.path}\nPress Ctrl-C to stop.", flush=True)

    Daemon(config, database).run(also=[play], announce=announce)
