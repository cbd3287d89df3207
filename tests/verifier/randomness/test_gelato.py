"""The Gelato example, on a real EVM. Rolls are the contract's own, and signatures are quicknet's or py-ecc's."""

import json
import re
import runpy
import shutil
import sys
import threading
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from countroom.rules import known
from tests.harness import run
from tests.recordings.devnet_examples import ETH
from tests.recordings.replay import Replay
from tests.verifier.randomness.gelato_table import (
    EXAMPLE,
    REAL_BEACON,
    REAL_ROUND,
    REAL_SIGNATURE,
    REAL_TIME,
    STALE_ROUND,
    GelatoDice,
    early_anvil,
    lines_of,
    sign,
)

drand = runpy.run_path(str(EXAMPLE / "drand.py"))
REAL_PATH = f"/52db9ba70e0cc0f6eaf7803dd07447a1f5477735fd3f661792ba94600c84e971/public/{REAL_ROUND}"
REAL_REPLY = json.dumps({"round": REAL_ROUND, "randomness": REAL_BEACON, "signature": REAL_SIGNATURE})
BAD_SIGNATURES = {
    "another key's": sign(REAL_ROUND),
    "negated": "9" + REAL_SIGNATURE[1:],
    "one bit off": REAL_SIGNATURE[:-1] + "a",
    "infinity": "c0" + "00" * 47,
    "outside the subgroup": "80" + "00" * 47,
    "cut short": REAL_SIGNATURE[:-2],
    "with a byte more": REAL_SIGNATURE + "00",
    "not hexadecimal": "none",
}


@pytest.fixture(autouse=True)
def _no_ambient_relay(monkeypatch):
    monkeypatch.delenv("DRAND_RELAY", raising=False)


@contextmanager
def relay(body, status=200):
    """Yields its URL, and the paths that it was asked for. With no status, it hangs up."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            if status:
                self.send_response(status)
                self.end_headers()
                self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", asked
        finally:
            server.shutdown()


# Signatures


@pytest.fixture
def quicknet(tmp_path):
    def make(text=None, relay_url=None):
        if text is not None:
            (tmp_path / "signatures.txt").write_text(text)
        return drand["Drand"]("quicknet", drand["QUICKNET_KEY"], tmp_path / "signatures.txt", relay_url)

    return make


def test_a_real_signature_gives_quicknets_beacon(quicknet):
    assert quicknet(f"{REAL_ROUND} {REAL_SIGNATURE}").beacon(REAL_ROUND).hex() == REAL_BEACON


def test_a_real_signature_is_no_good_for_another_round(quicknet):
    assert not known(quicknet(f"{REAL_ROUND + 1} {REAL_SIGNATURE}").beacon(REAL_ROUND + 1))


@pytest.mark.parametrize("name", BAD_SIGNATURES)
def test_a_bad_signature_gives_no_beacon(quicknet, name):
    assert "does not fit quicknet's key" in quicknet(f"{REAL_ROUND} {BAD_SIGNATURES[name]}").beacon(REAL_ROUND).why


def test_bad_lines_do_not_hide_a_good_one(quicknet):
    text = f"# Notes\n\n{REAL_ROUND} 00\n{REAL_ROUND} {REAL_SIGNATURE}\n{REAL_ROUND} {REAL_SIGNATURE[:9]}"
    assert quicknet(text).beacon(REAL_ROUND).hex() == REAL_BEACON


@pytest.mark.parametrize("text", [None, f"{REAL_ROUND} b713"], ids=["no file", "a line cut short"])
def test_the_relay_is_asked_once_and_its_signature_is_kept(quicknet, text):
    with relay(REAL_REPLY) as (url, asked):
        network = quicknet(text, url)
        beacons = [network.beacon(REAL_ROUND), network.beacon(REAL_ROUND), quicknet(None, url).beacon(REAL_ROUND)]
    assert [each.hex() for each in beacons] == [REAL_BEACON] * 3
    assert asked == [REAL_PATH]


def test_a_lying_relay_is_not_believed_and_nothing_is_kept(quicknet, tmp_path):
    with relay(json.dumps({"randomness": REAL_BEACON, "signature": sign(REAL_ROUND)})) as (url, _):
        assert "does not fit" in quicknet(None, url).beacon(REAL_ROUND).why
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("body", "status", "calls"),
    [("", 404, 2), ("", 425, 2), ("", 500, 1), ("", None, 1), ("<html>", 200, 1), ("[]", 200, 1), ("{}", 200, 1)],
)
def test_a_relay_that_fails_is_left_alone_unless_it_only_lacks_the_round(quicknet, body, status, calls):
    with relay(body, status) as (url, asked):
        network = quicknet(None, url)
        assert all("the relay gave none" in network.beacon(number).why for number in (1, 2))
    assert len(asked) == calls


def test_the_relay_is_not_asked_for_a_round_that_is_still_to_come(quicknet):
    with relay(REAL_REPLY) as (url, asked):
        assert not known(quicknet(None, url).beacon(2**60))
    assert asked == []


def test_a_relay_with_no_scheme_is_refused(quicknet):
    with pytest.raises(ValueError, match="must begin with https://"):
        quicknet(None, "127.0.0.1")


# Bets


@pytest.fixture
def anvil():
    with early_anvil() as node:
        yield node


@pytest.fixture
def table(anvil):
    return GelatoDice(anvil)


@pytest.fixture
def sync(project, table):
    """Returns the counts of bets that are not zero. By default, the file has every round's signature."""
    shutil.copytree(EXAMPLE, project.folder, dirs_exist_ok=True)
    project.edit("[chains.local]", f"database_url = {json.dumps(project.database_url)}\n[chains.local]")
    project.edit("${RPC_URL}", table.anvil.url)

    def run_with(signatures=None, command="sync"):
        (project.folder / "recorded.txt").write_text(lines_of(table.signatures if signatures is None else signatures))
        project.json(command)
        return {status: count for status, count in project.json("status")["bets"].items() if count}

    return run_with


def findings(project):
    return sorted((each["kind"], each["severity"], each["tx_hash"]) for each in project.json("findings"))


def test_honest_bets_pass_the_draw_in_any_order_and_across_a_restart(project, table, sync):
    bets = [table.place(seconds=seconds) for seconds in (3, 1, 1, 1, 1, 1, 1, 1)]
    assert sync() == {"pending": 8}
    for bet in reversed(bets):
        table.deliver(bet)
    assert {bet["received"] for bet in bets} == {0, 2 * ETH}
    assert sync() == {"verified": 8}
    assert project.json("status")["checks"]["draw"]["passed"] == 8
    assert findings(project) == []
    assert f"round {bets[0]['round']} of the test network" in project.run("explain", bets[0]["close_tx"]).out


def test_quicknets_real_round_from_a_relay_verifies_one_bet_and_convicts_another(project, table, sync, monkeypatch):
    project.edit("rules.py:RecordedDice", "rules.py:Dice")
    (project.folder / "quicknet.txt").unlink()
    table.now = REAL_TIME - 3
    honest, forged = table.place(seconds=1), table.place(seconds=1)
    assert honest["round"] == forged["round"] == REAL_ROUND
    table.deliver(honest, int(REAL_BEACON, 16))
    table.deliver(forged, int(REAL_BEACON, 16) + 1)
    assert forged["roll"] != table.roll(forged, int(REAL_BEACON, 16))
    with relay(REAL_REPLY) as (url, asked):
        monkeypatch.setenv("DRAND_RELAY", url)
        assert sync({}) == {"verified": 1, "mismatched": 1}
    monkeypatch.delenv("DRAND_RELAY")
    assert sync({}, "reverify") == {"verified": 1, "mismatched": 1}
    assert (asked, findings(project)) == ([REAL_PATH], [("draw", "critical", forged["close_tx"])])


@pytest.mark.parametrize(("wins", "loser"), [(True, "pool"), (False, "player")])
def test_a_forged_delivery_is_a_critical_draw_finding_with_its_cost(project, table, sync, wins, loser):
    bet = table.forge(table.place_until(wins=not wins), wins=wins)
    assert sync()["mismatched"] == 1
    assert findings(project) == [("draw", "critical", bet["close_tx"])]
    assert f"The {loser} lost 2.0000 ETH." in project.json("findings")[0]["message"]


@pytest.mark.parametrize("secret", [None, 7], ids=["missing", "bad"])
def test_with_no_valid_signature_nobody_is_verified_or_accused_until_it_comes(project, table, sync, secret):
    honest, forged = table.deliver(table.place()), table.place()
    table.forge(forged, wins=not table.wins(forged))
    assert sync({number: sign(number, secret) for number in table.signatures if secret}) == {"partial": 2}
    assert findings(project) == []
    assert ("does not fit" if secret else "has no signature") in project.run("explain", honest["close_tx"]).out

    assert sync(command="reverify") == {"verified": 1, "mismatched": 1}
    assert findings(project) == [("draw", "critical", forged["close_tx"])]


def test_a_forged_signature_that_fits_a_forged_delivery_does_not_verify_it(project, table, sync):
    bet = table.place()
    forged = sign(bet["round"], 7)
    table.deliver(bet, int.from_bytes(sha256(bytes.fromhex(forged)).digest()))
    assert sync({bet["round"]: forged}) == {"partial": 1}


@pytest.mark.parametrize("has_signatures", [True, False])
def test_a_win_on_a_round_that_was_already_public_is_a_timing_finding(project, table, sync, has_signatures):
    """Each of these bets is placed in its round's very second."""
    table.set_faults(STALE_ROUND)
    won, lost = table.deliver(table.place_until(wins=True)), table.deliver(table.place_until(wins=False))
    assert sync(None if has_signatures else {})["mismatched"] == 1
    assert lost["received"] == 0 and findings(project) == [("timing", "critical", won["close_tx"])]
    [finding] = project.json("findings")
    assert f"had been public since block {won['place_block']}," in finding["message"]
    assert "The pool lost 1.0000 ETH." in finding["message"]


@pytest.mark.parametrize(("seconds", "is_theft"), [(2, False), (3, True), (60, True)])
def test_to_refund_a_win_is_a_finding_from_its_rounds_second_on(project, table, sync, seconds, is_theft):
    refund = table.cancel(table.place_until(wins=True), seconds)
    sync()
    assert findings(project) == [("refund", "critical", refund.hash)] * is_theft


# The example itself


def test_in_a_file_of_logs_a_bet_with_no_signature_is_not_verified(tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    (tmp_path / "logs.json").write_text(json.dumps(Replay("gelato").logs({"fromBlock": "earliest"})))
    (tmp_path / "recorded.txt").write_text("\n".join((EXAMPLE / "recorded.txt").read_text().splitlines()[5:]))
    report = json.loads(run("--config", tmp_path / "countroom.toml", "verify", tmp_path / "logs.json", "--json").out)
    assert (report["bets"]["verified"], report["bets"]["unverifiable"], report["findings"]) == (75, 5, [])


def test_a_bet_whose_request_is_not_in_the_logs_is_neither_verified_nor_accused(tmp_path):
    logs = [log for log in Replay("gelato").logs({"fromBlock": "earliest"}) if len(log["topics"]) > 1]
    (tmp_path / "logs.json").write_text(json.dumps(logs))
    report = json.loads(run("--config", EXAMPLE / "countroom.toml", "verify", tmp_path / "logs.json", "--json").out)
    assert (report["bets"]["unverifiable"], report["findings"]) == (80, [])


def test_just_the_forged_bets_of_the_recording_are_found_in_the_readmes_words(monkeypatch):
    replay = Replay("gelato-forged")
    with replay.serving() as url:
        monkeypatch.setenv("RPC_URL", url)
        found = json.loads(run("--config", EXAMPLE / "countroom.toml", "try", "--json").out)["findings"]
    forged = [bet["close_tx"] for bet in replay.data["truth"]["bets"] if bet["due"] != bet["received"]]
    assert [(each["kind"], each["tx_hash"]) for each in found] == [("draw", tx_hash) for tx_hash in forged]
    assert found[0]["message"] in (EXAMPLE / "README.md").read_text()


def test_the_provider_uses_the_public_interface_alone():
    text = (EXAMPLE / "gelato.py").read_text() + (EXAMPLE / "drand.py").read_text()
    modules = re.findall(r"^(?:from|import) (\S+)", text, re.MULTILINE)
    others = {each for each in modules if each.partition(".")[0] not in sys.stdlib_module_names}
    assert others == {"countroom.rules", "drand", "py_arkworks_bls12381"}
    assert not re.search(r"(?<!self)\._", text)
