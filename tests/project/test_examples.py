"""The example casinos, each on a recording of its own contracts and on a twin that overpays."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path

import pytest

from tests.harness import ROOT, run
from tests.indexing import assert_same_state, shorten_pauses, stored_state
from tests.recordings.replay import Replay

EXAMPLES = ["vault777", "overtime", "clawdice", "dice2win", "monadflip", "basedkeno", "arcade", "tote", "gelato"]
each_example = pytest.mark.parametrize("name", EXAMPLES)


@contextmanager
def example(project, name, replay):
    """Makes the project a copy of the example, which follows the recording."""
    shutil.copytree(ROOT / "examples" / name, project.folder, dirs_exist_ok=True)
    project.edit("[chains.local]", f"database_url = {json.dumps(project.database_url)}\n[chains.local]")
    with replay.serving() as url:
        project.edit("${RPC_URL}", url)
        yield project


def findings_of(project):
    """But for the warnings that the recorded casinos earn honestly, by changing keepers or risking their bankrolls."""
    routine = [("admin", "warning"), ("insolvent", "warning")]
    return [each for each in project.json("findings") if (each["kind"], each["severity"]) not in routine]


def statuses_due(replay):
    return Counter(
        "refunded" if bet["status"] == "refunded" else "verified" if bet["due"] == bet["received"] else "mismatched"
        for bet in replay.data["truth"]["bets"]
    )


def overpaid(replay):
    return [bet for bet in replay.data["truth"]["bets"] if bet["due"] != bet["received"]]


def test_every_example_is_tested_here():
    assert sorted(path.name for path in (ROOT / "examples").iterdir() if path.is_dir()) == sorted(EXAMPLES)


@each_example
def test_an_example_is_short_and_uses_the_public_interface_alone(name):
    text = (ROOT / "examples" / name / "rules.py").read_text()
    assert len(text.splitlines()) <= 150
    imported = set(re.findall(r"^(?:from|import) (\S+)", text, re.MULTILINE))
    beside = {path.stem for path in (ROOT / "examples" / name).glob("*.py")}
    assert imported - sys.stdlib_module_names - beside == {"countroom.rules"}
    assert "._" not in text


@each_example
def test_every_honest_bet_is_verified_or_refunded(project, name):
    replay = Replay(name)
    with example(project, name, replay):
        project.json("sync")
    assert set(statuses_due(replay)) <= {"verified", "refunded"}
    assert Counter(project.json("status")["bets"]) == statuses_due(replay)
    assert findings_of(project) == []


def test_a_fee_on_top_of_the_prize_is_in_no_multiplier(project):
    with example(project, "vault777", Replay("vault777-overpays")):
        project.json("sync")
    messages = [each["message"] for each in project.json("findings", "--kind", "multiplier")]
    assert any("paid 3.2563" in each and "(multiplier 1.99, not 1.98)" in each for each in messages)


@each_example
def test_just_the_overpaid_bets_are_flagged_with_their_sums(project, name):
    replay = Replay(f"{name}-overpays")
    with example(project, name, replay):
        project.json("sync")
    findings = findings_of(project)
    assert Counter(project.json("status")["bets"]) == statuses_due(replay)
    assert {finding["severity"] for finding in findings} == {"critical"}
    assert Counter(
        (f["tx_hash"], f["player"], f["currency"], int(f["actual"]["payout"]) - int(f["expected"]["payout"]))
        for f in findings
    ) == Counter((b["close_tx"], b["player"], b["currency"], b["received"] - b["due"]) for b in overpaid(replay))

    excess = Counter()
    for bet in overpaid(replay):
        excess[bet["currency"]] += bet["received"] - bet["due"]
    fees = project.json("fees", "--include-unfinalized")
    assert Counter({row["currency"]: int(row["paid"]) - int(row["paid_due"]) for row in fees}) == excess


@each_example
def test_restarts_and_reverify_with_no_node_give_what_one_sync_does(new_project, name):
    replay, whole, stepped = Replay(f"{name}-overpays"), new_project(), new_project()
    with example(whole, name, replay):
        whole.json("sync")
    clean = stored_state(whole.database_url)

    # Each stop is just after a placement, so that a bet is open across the restart.
    stops = [bet["place_block"] for bet in replay.data["truth"]["bets"][5::18]]
    with example(stepped, name, replay):
        for stop in [*sorted(stops), replay.head]:
            replay.head = stop
            stepped.json("sync")
    assert_same_state(stored_state(stepped.database_url), clean)

    stepped.json("reverify")
    assert_same_state(stored_state(stepped.database_url), clean)


def replace_head(replay):
    """A reorg, after which the last block is empty and has an empty one on top of it."""
    blocks = replay.data["blocks"]
    for number in (replay.head, replay.head + 1):
        block_hash = "0x" + sha256(f"fork {number}".encode()).hexdigest()
        del replay._numbers[blocks[number]["hash"]]
        replay._numbers[block_hash] = number
        blocks[number] |= {"hash": block_hash, "parentHash": blocks[number - 1]["hash"], "transactions": []}
    replay.head += 1


@pytest.mark.parametrize("name", ["vault777", "dice2win", "basedkeno"])
def test_a_reorg_that_drops_an_overpayment_opens_its_bet_again(new_project, name, monkeypatch):
    shorten_pauses(monkeypatch)
    replay, project, clean = Replay(f"{name}-overpays"), new_project(), new_project()
    tx_hash = overpaid(replay)[5]["close_tx"]
    replay.head = int(replay.data["receipts"][tx_hash]["blockNumber"], 16)
    with example(project, name, replay):
        project.json("sync")
        assert tx_hash in [finding["tx_hash"] for finding in findings_of(project)]
        pending = project.json("status")["bets"]["pending"]

        replace_head(replay)
        project.json("sync")
    assert tx_hash not in [finding["tx_hash"] for finding in findings_of(project)]
    assert project.json("status")["bets"]["pending"] == pending + 1

    with example(clean, name, replay):
        clean.json("sync")
    assert_same_state(stored_state(project.database_url), stored_state(clean.database_url))


@each_example
def test_explain_shows_what_was_due_with_no_node(project, name):
    replay = Replay(f"{name}-overpays")
    with example(project, name, replay):
        project.json("sync")
    bet = next(bet for bet in overpaid(replay) if bet.get("terms", {}).get("count", 1) == 1)
    result = project.run("explain", bet["close_tx"])
    [amounts] = re.findall(r"^payout +(\S+) +(\S+) +differs$", result.out, re.MULTILINE)
    assert "Status: mismatched" in result.out
    assert [int(re.sub(r"\D", "", amount)) for amount in amounts] == [bet["due"], bet["received"]]


@each_example
def test_the_command_in_an_examples_readme_verifies_its_bets(name):
    folder = ROOT / "examples" / name
    command, *_ = re.findall(r"```sh\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        command, shell=True, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert f"80 bets: {statuses_due(Replay(name))['verified']} verified" in result.stdout


@pytest.mark.parametrize(
    ("name", "bet", "expected_value"),
    [
        ("vault777", "CoinFlip --wager 1e18", "-0.01"),
        ("vault777", "CoinFlip --wager 1e18 --numBets 10", "-0.01"),
        ("overtime", "Dice --betType 0 --target 6 --amount 1e18 --houseEdge 3e16", "-0.03"),
        ("clawdice", "Clawdice --amount 1e18 --targetOddsE18 25e16 --houseEdgeE18 1e16", "-0.01"),
        ("dice2win", "Dice2Win --value 1e18 --betMask 1 --modulo 2", "-0.011"),
        ("monadflip", "CoinFlip --amount 1e18 --choice 1", "-0.05"),
        ("basedkeno", "Keno --betAmount 1e18 --numbers 7", "-0.05"),
    ],
)
def test_an_examples_rule_prices_its_bets(name, bet, expected_value):
    result = run("--config", ROOT / "examples" / name / "countroom.toml", "odds", *f"rules.py:{bet} --json".split())
    assert result.err == ""
    assert json.loads(result.out)["expected_value"] == expected_value


def verify_file(name, tmp_path):
    replay, file = Replay(name), tmp_path / "logs.json"
    file.write_text(json.dumps(replay.logs({"fromBlock": "earliest"})))
    config = ROOT / "examples" / name.removesuffix("-overpays") / "countroom.toml"
    return replay, run("--config", config, "verify", file, "--json")


def test_a_file_of_logs_is_enough_for_a_rule_that_needs_only_events(tmp_path):
    replay, result = verify_file("vault777-overpays", tmp_path)
    report = json.loads(result.out)
    assert (result.status, Counter(report["bets"])) == (1, statuses_due(replay))
    assert sorted(f["tx_hash"] for f in report["findings"]) == sorted(bet["close_tx"] for bet in overpaid(replay))


def test_in_a_file_a_bet_that_needs_a_getter_is_unverifiable_with_the_reason(tmp_path):
    replay, result = verify_file("overtime", tmp_path)
    report, reasons = json.loads(result.out), Counter()
    settled = [bet for bet in replay.data["truth"]["bets"] if bet["status"] == "settled"]
    for reason, count in report["unverifiable"].items():
        reasons[re.search("houseEdge|getPaytable", reason)[0]] += count
    assert reasons == {
        "houseEdge": sum(bet["game"] == "Dice" and bet["due"] > 0 for bet in settled),
        "getPaytable": sum(bet["game"] == "Plinko" for bet in settled),
    }
    assert (result.status, report["findings"]) == (0, [])
    assert report["bets"]["verified"] == sum(bet["game"] == "Dice" and bet["due"] == 0 for bet in settled)
