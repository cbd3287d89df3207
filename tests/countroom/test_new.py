"""`countroom new`, on the recorded casinos' ABIs."""

import json
import re
import tomllib

import pytest

from tests.harness import ROOT, run
from tests.own_casino import PLACED, SETTLED
from tests.recordings.replay import Replay

DICE_ABI, DICE = ROOT / "examples/overtime/Dice.json", "0xc6e7df5e7b4f2a278906862b61205850344d4e7d"
IMPLEMENTATION = "0x5FbDB2315678afecb367f032d93F642f64180aa3"
IMPLEMENTATION_SLOT = 0x360894A13BA1A3210667C828492DB98DCA3E2076CC3735A920A3CA505D382BBC  # From EIP-1967.
GAMES = [
    ("vault777", "CoinFlip"),
    ("overtime", "Dice"),
    ("clawdice", "Clawdice"),
    ("dice2win", "Dice2Win"),
    ("monadflip", "CoinFlipV2"),
    ("basedkeno", "BasedKeno"),
]


class Proxied(Replay):
    def result(self, method, params):
        if method == "eth_getStorageAt" and int(params[1], 16) == IMPLEMENTATION_SLOT:
            return "0x" + IMPLEMENTATION[2:].lower().zfill(64)
        return super().result(method, params)


def new(folder, replay, abi=DICE_ABI, address=DICE):
    with replay.serving() as url:
        return run("new", folder, "--abi", abi, "--address", address, "--rpc", url)


@pytest.mark.parametrize(("name", "game"), GAMES)
def test_the_begun_rule_loads_and_verifies_no_bet_until_its_gaps_are_filled(tmp_path, name, game):
    replay, example, config = Replay(name), ROOT / "examples" / name, tmp_path / "countroom.toml"
    address = tomllib.loads((example / "countroom.toml").read_text())["contracts"][0]["address"]
    with replay.serving() as url:
        assert run("new", tmp_path, "--abi", example / f"{game}.json", "--address", address, "--rpc", url).status == 0
        trial = run("--config", config, "try")

    written = tomllib.loads(config.read_text())
    assert written["chains"]["main"]["chain_id"] == 31337
    assert written["contracts"][0]["start_block"] == replay.data["deployed"][address]
    assert trial.status != 0
    assert re.search("has a gap to fill|No bet was recognised", trial.out + trial.err)
    assert "todo(" in (tmp_path / "rules.py").read_text().partition("def payout")[2]
    assert not re.search(r"\d (verified|mismatched)|critical|rule_error", trial.out)
    events = re.findall(r"event (\w+\()", (example / f"{game}.json").read_text())
    assert events
    assert [event for event in events if f"    {event}" not in (tmp_path / "rules.py").read_text()] == []


def test_only_functions_that_change_nothing_are_listed_as_getters(tmp_path):
    def function(name, **flags):
        return {"type": "function", "name": name, "inputs": [], "outputs": [{"name": "", "type": "uint256"}], **flags}

    abi = tmp_path / "Dice.json"
    entries = [
        "event BetPlaced(uint256 id)",
        function("edge", stateMutability="view"),
        function("faces", stateMutability="pure"),
        function("oldEdge", constant=True),
        "function maxBet(address token) external view returns (uint256)",
        function("placeBet", stateMutability="payable"),
        function("claim", stateMutability="nonpayable"),
        function("oldClaim", constant=False),
        "function viewAndRoll(uint256 view_) external returns (uint256)",
    ]
    abi.write_text(json.dumps(entries))
    assert new(tmp_path, Replay("overtime"), abi).status == 0
    assert "self.read():\n    edge(), faces(), oldEdge(), maxBet(address)\n" in (tmp_path / "rules.py").read_text()


def test_an_event_named_settled_is_begun_as_the_settlement(tmp_path):
    abi = tmp_path / "Coin.json"
    abi.write_text(json.dumps(["event SetLimit(uint256 id)", PLACED, SETTLED]))
    assert new(tmp_path, Replay("overtime"), abi).status == 0
    rules = (tmp_path / "rules.py").read_text()
    assert re.findall(r'@on\("(\w+)"\)\n    def (\w+)', rules) == [("Placed", "place"), ("Settled", "settle")]


def test_a_proxy_is_followed_to_its_implementation(tmp_path):
    result = new(tmp_path, Proxied("overtime"))
    assert (result.status, f"proxy for {IMPLEMENTATION}" in result.out + result.err) == (0, True)
    assert tomllib.loads((tmp_path / "countroom.toml").read_text())["contracts"][0]["address"].lower() == DICE


def test_a_proxys_own_abi_is_refused_with_the_address_to_look_up(tmp_path):
    abi = tmp_path / "Proxy.json"
    abi.write_text('["event Upgraded(address indexed implementation)"]')
    result = new(tmp_path / "dice", Proxied("overtime"), abi)
    assert (result.status, f"its implementation, {IMPLEMENTATION}" in result.err) == (2, True)
    assert not (tmp_path / "dice").exists()


def test_a_node_with_no_old_state_leaves_the_first_block_to_be_set(tmp_path):
    assert new(tmp_path, Replay("overtime", state_blocks=16)).status == 0
    config = (tmp_path / "countroom.toml").read_text()
    assert (tomllib.loads(config)["contracts"][0]["start_block"], "Set start_block" in config) == (0, True)


def test_an_address_with_no_contract_is_refused(tmp_path):
    result = new(tmp_path / "dice", Replay("overtime"), address="0x" + "12" * 20)
    assert (result.status, "no contract at" in result.err, (tmp_path / "dice").exists()) == (2, True, False)


def test_no_file_is_overwritten(tmp_path):
    (tmp_path / "rules.py").write_text("mine")
    result = new(tmp_path, Replay("overtime"))
    assert (result.status, "already exists" in result.err) == (2, True)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("rules.py", "mine")]


@pytest.mark.parametrize("file_name", ["abi.json", "Settlement.json", "2-dice.abi.json", "NATIVE.json", "Refund.json"])
def test_any_name_of_file_gives_a_class_that_loads(tmp_path, file_name):
    abi = tmp_path / file_name
    abi.write_bytes(DICE_ABI.read_bytes())
    with Replay("overtime").serving() as url:
        run("new", tmp_path / "dice", "--abi", abi, "--address", DICE, "--rpc", url)
        trial = run("--config", tmp_path / "dice" / "countroom.toml", "try")
    assert (trial.status, "has a gap to fill" in trial.err) == (2, True), trial.err
