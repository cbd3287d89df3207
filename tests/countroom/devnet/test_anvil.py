"""The EVM as an independent check: the reference contracts share no code with the verifier."""

import json
import os
import subprocess
from pathlib import Path

from countroom.devnet.anvil import Anvil
from countroom.devnet.casino import Casino
from countroom.devnet.traffic import Traffic
from tests.harness import COMMAND, run


def test_thousands_of_random_bets_give_every_planted_fault_and_nothing_else(project):
    with Anvil("--prune-history", "1500") as anvil:
        casino = Casino.deploy(anvil)
        traffic = Traffic(casino, seed=7)
        traffic.play(3000, 0.05)
        traffic.plant_each()
        project.config.write_text(casino.config(project.database_url))
        project.json("sync")
    found = [(row["block_number"], row["tx_hash"] or "", row["kind"]) for row in project.json("findings")]
    assert sorted(found) == sorted((each.block_number, each.tx_hash or "", each.kind) for each in traffic.planted)
    assert len(found) > 100


def processes_with(marker):
    def has_marker(process):
        try:
            return marker.encode() in (process / "environ").read_bytes() + (process / "cmdline").read_bytes()
        except OSError:
            return False

    return [process.name for process in Path("/proc").glob("[0-9]*") if has_marker(process)]


def test_the_demo_finds_what_it_planted_and_leaves_nothing_behind(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    demo = subprocess.run([*COMMAND, "demo", "--json"], capture_output=True, env=environment, cwd=tmp_path)
    assert demo.returncode == 0, demo.stderr
    report = json.loads(demo.stdout)
    assert {row["kind"] for row in report["findings"]} == {
        *("outcome", "multiplier", "fee_total", "fee_split", "rounding", "invalid_bet", "stop_rule", "refund"),
        *("double_settlement", "orphan", "transfer", "pool_balance", "over_max_bet", "draw"),
        *("timing", "share_price", "insolvent"),
    }
    assert report["status"]["bets"]["verified"] > 300
    assert report["status"]["checks"]["draw"]["passed"] > 50
    assert any(row["message"].startswith("Dice sent the player 0.0000 ETH") for row in report["findings"])
    assert all(pool["reconciled"] for pool in report["statement"]["pools"])
    assert (processes_with(str(tmp_path)), list(tmp_path.iterdir())) == ([], [])


def test_the_demo_says_why_anvil_failed(tmp_path, monkeypatch):
    (tmp_path / "anvil").write_text("#!/bin/sh\necho Out of memory; exit 1\n")
    (tmp_path / "anvil").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    demo = run("demo")
    assert demo.status == 3
    assert demo.err.endswith("anvil exited at start-up. It said:\nOut of memory\n")
