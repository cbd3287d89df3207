"""What a rule's author gets wrong, or could not write: each is refused with its cause, or works."""

import json

import pytest
from eth_abi.abi import encode

from countroom import toml
from countroom.cli import slow_rules
from countroom.rules import NATIVE, InputError, abi_decode, abi_encode, encode_packed, keccak256, known, unknown
from countroom.testing import Scenario
from tests.harness import wait_for
from tests.own_casino import ALICE, COIN, COIN_ABI, GAME, bets_of, edited, line_of, log, toss, write_rule
from tests.scripted.abi import ZERO_ADDRESS, Log, signature_hash
from tests.scripted.node import Node

PAYS = "        return bet.stake * 198"


@pytest.fixture
def load(tmp_path):
    def loaded(text, abi=COIN_ABI):
        write_rule(tmp_path, text, Coin=abi)
        return Scenario(f"{tmp_path / 'rules.py'}:Coin")

    return loaded


@pytest.fixture
def follow(project, chain):
    with Node(chain) as node:

        def following(text, abi=COIN_ABI, getters=None, **settings):
            chain.deploy(GAME, "rules.py:Coin", getters, **{"check_transfers": False} | settings)
            write_rule(project.follow(chain, node).folder, text, Coin=abi)
            return project

        yield following


def won(scenario, key=1):
    scenario.emit("Placed", id=key, player=ALICE, stake=1_000, side=1)
    scenario.emit("Settled", id=key, result=1, payout=1_980)
    return [bet.status for bet in scenario.verify().bets]


def test_a_rule_may_import_the_usual_libraries(follow, chain):
    project = follow(f"import eth_abi.packed\nimport eth_utils\nfrom web3 import Web3\n{COIN}")
    toss(chain, 1)
    assert project.start("serve").get("/api/v1/odds/coin?side=1&stake=1").json()["multiplier"] == "1.98"


@pytest.mark.parametrize(
    ("addition", "words"),
    [
        ("def amount(self, bet, play):\n        return bet.amount", 'nothing uses "amount". Did you mean "amounts"'),
        ("def maxStake(self, bet, assets):\n        return 1", 'Did you mean "max_stake"'),
        ("player_settle = True", 'Did you mean "player_settles"'),
        ('randomness = "chainlink"', "randomness must be a function"),
        ("def refund(self, id):\n        return Settlement(id, 0, 0)", 'nothing uses "refund". If it handles an event'),
        ("def place(self, id):\n        return None", '"place" replaces an earlier handler'),
        ('@on("Settled")\n    def end(self, id):\n        Settlement(id, 0, 0)', "Settlement is made and dropped"),
        ("from countroom.rules import chainlink as randomnes", 'rules.py: Coin: nothing uses "randomnes"'),
        ("bankroll = 5", "bankroll must be a class"),
    ],
)
def test_a_slip_in_a_class_is_refused_with_its_cause(load, addition, words):
    with pytest.raises(InputError, match=words):
        load(f"{COIN}\n    {addition}\n")


def test_a_method_that_the_rule_calls_is_no_misspelling(load):
    text = (
        edited("bet.stake * 198", "self.amount(bet) * 198") + "\n    def amount(self, bet):\n        return bet.stake\n"
    )
    assert won(load(text)) == ["verified"]


@pytest.mark.parametrize(
    ("top", "line"),
    [
        ("COUNT = 0", "global COUNT"),
        ("SEEN = []", "SEEN.append(bet)"),
        ("SEEN = {}", "SEEN[bet.key] = 1"),
        ("KEYS = iter(range(9))", "next(KEYS)"),
        ("", "Coin.last = bet"),
        ("", "type(self).last = bet"),
    ],
)
def test_state_in_a_global_or_a_class_is_refused(load, top, line):
    text = f"{top}\n" + edited(PAYS, f"        {line}\n{PAYS}")
    with pytest.raises(InputError, match=f"line {line_of(line, text)}: .* is shared by every contract"):
        load(text)


def test_an_abi_may_be_a_path_object(load):
    text = "from pathlib import Path\n" + edited('"Coin.json"', 'Path(__file__).parent / "Coin.json"')
    assert won(load(text)) == ["verified"]


def test_a_table_may_be_built_at_import_and_a_local_may_share_its_name(load):
    top = "RATES = {}\n\ndef fill():\n    RATES[1] = 198\n\nfill()\nSEEN = []\n"
    assert won(
        load(top + edited(PAYS, "        SEEN = []\n        SEEN.append(1)\n        return bet.stake * RATES[1]"))
    ) == ["verified"]


def test_a_string_key_that_only_one_event_indexes_is_explained_and_then_pairs(load):
    abi = [
        COIN_ABI[0].replace("uint256 indexed id", "string id"),
        COIN_ABI[1].replace("uint256 indexed", "string indexed"),
    ]
    with pytest.raises(InputError, match=r"id is indexed in Settled.*Write keccak256\(id\)"):
        load(COIN, abi)
    hashed = edited("Bet(id,", "Bet(keccak256(id),").replace("Settlement, on", "Settlement, keccak256, on")
    assert won(load(hashed, abi), "first") == ["verified"]


def test_a_structs_field_may_be_named_count_or_index(load):
    abi = ["event Placed(uint256 id, address player, (uint256 count, uint8 index) terms)", COIN_ABI[1]]
    text = edited("stake, side):", "terms):").replace("stake, side=side", "terms.count, side=terms.index")
    scenario = load(text, abi)
    scenario.emit("Placed", id=1, player=ALICE, terms={"count": 1_000, "index": 1})
    [bet] = scenario.verify().open_bets
    assert repr(bet) == f"Bet(key=1, player={ALICE}, currency={ZERO_ADDRESS}, stake=1000, rounds=1, side=1)"


@pytest.mark.parametrize(("cut", "statuses"), [(27, {"verified": 1}), (28, {"unverifiable": 1})])
def test_a_string_with_no_padding_is_read_and_one_that_is_cut_short_is_not(follow, chain, cut, statuses):
    project = follow(COIN, [COIN_ABI[0], "event Settled(uint256 id, uint8 result, uint256 payout, string note)"])
    chain.emit(log(COIN_ABI[0], 1, ALICE, 1_000, 1))
    data = encode(["uint256", "uint8", "uint256", "string"], [1, 1, 1_980, "lucky"])
    chain.emit(Log(GAME, (signature_hash("Settled(uint256,uint8,uint256,string)"),), data[:-cut]))
    project.json("sync")
    assert [f["kind"] for f in project.json("findings")] == ([] if cut == 27 else ["undecodable"])
    assert bets_of(project).get("verified") == statuses.get("verified")


BANKROLL = """
class Till(Pool):
    abi = ("function till() returns (uint256)",)

    def assets(self):
        return self.read("till")

"""


def test_a_bankroll_needs_currencies_and_may_have_its_own_abi_and_no_events(follow, chain):
    text = COIN.replace("\n\nclass Coin(Game):", f"{BANKROLL}\nclass Coin(Game):\n    bankroll = Till")
    project = follow(text.replace("Game, S", "Game, Pool, S"), getters={"till()": ("uint256", 5_000)})
    toss(chain, 1, result=0, payout=0)
    assert "contracts[0].currencies is missing" in project.run("sync").err
    project.edit("check_transfers", f'currencies = ["{ZERO_ADDRESS}"]\ncheck_transfers')
    project.json("sync")
    assert [(row["assets"], row["bets"]) for row in project.json("pools", "--include-unfinalized")] == [("5000", 1)]


def test_a_pool_with_no_events_loads(tmp_path):
    write_rule(tmp_path, "from countroom.rules import Pool\n" + BANKROLL)
    assert Scenario(f"{tmp_path / 'rules.py'}:Till", currency=NATIVE).verify().findings == []


def test_a_rule_that_exits_has_a_rule_error_and_what_it_prints_spoils_no_json(follow, chain):
    text = "import sys\nprint('loaded')\n" + edited(
        PAYS, f"        sys.stdout.write('judged')\n        sys.exit()\n{PAYS}"
    )
    project = follow(text)
    toss(chain, 1)
    result = project.run("try", "--json")
    assert (result.status, result.err.count("loaded"), "judged" in result.err) == (1, 1, True)
    [finding] = json.loads(result.out)["findings"]
    assert (finding["kind"], f"line {line_of('sys.exit', text)}" in finding["message"]) == ("rule_error", True)


def test_a_rule_that_never_returns_pages_with_its_line(follow, chain, inbox):
    text = edited(PAYS, f"        while True: pass\n{PAYS}")
    project = follow(text)
    project.json("sync")
    project.edit("chain_id", "max_lag_seconds = 3\nchain_id")
    project.append(inbox.webhook())
    toss(chain, 1)
    project.start()
    words = f"still running at rules.py, line {line_of('while True', text)}"
    wait_for(lambda: words in json.dumps(inbox.taken("hook")))


def test_a_command_names_the_line_of_a_slow_rule(follow, chain, monkeypatch, caplog):
    monkeypatch.setattr(slow_rules, "PATIENCE_SECONDS", 0.05)
    text = "import time\n" + edited("        return Bet(", "        time.sleep(1)\n        return Bet(")
    project = follow(text)
    toss(chain, 1)
    assert project.run("try").status == 0
    assert f"rules.py, line {line_of('time.sleep', text)}. It may never end." in caplog.text


def test_strict_does_not_pass_while_one_of_its_contracts_is_not_there(follow, chain):
    project, elsewhere = follow(COIN), "0x" + "12" * 20
    toss(chain, 1)
    table = {"chain": "test", "kind": "rules.py:Coin", "address": elsewhere, "start_block": 0}
    project.append(toml.table("[[contracts]]", table))
    assert project.json("try")["absent"] == [elsewhere]
    result = project.run("try", "--strict")
    assert (result.status, elsewhere in result.err) == (2, True)


def test_a_rule_that_no_longer_loads_keeps_nobody_from_answering_a_page(follow, chain):
    project = follow(COIN)
    toss(chain, 1, payout=5_000)
    project.json("sync")
    write_rule(project.folder, COIN + "def (", Coin=COIN_ABI)
    assert [project.json(command, "1")["state"] for command in ("ack", "resolve")] == ["acknowledged", "resolved"]


def test_strict_exits_with_2_unless_every_bet_is_verified_or_refunded(follow, chain, tmp_path):
    project, file = follow(COIN), tmp_path / "logs.json"

    def statuses():
        file.write_text(json.dumps(chain.logs()))
        return [project.run(*command, "--strict").status for command in (["try"], ["verify", file])]

    toss(chain, 1)
    assert statuses() == [0, 0]
    chain.emit(log(COIN_ABI[0], 2, ALICE, 1_000, 1))
    assert (statuses(), project.run("try").status) == ([2, 2], 0)
    assert "1 pending" in project.run("try", "--strict").err
    toss(chain, 3, payout=5_000)
    assert statuses() == [1, 1]


def test_hashing_and_encoding_are_soliditys():
    """The packed values are the example in Solidity's specification of the ABI."""
    assert keccak256(b"").hex() == "c5d2460186f7233c927e7db2dcc703c0e500b653ca82273b7bfad8045d85a470"
    packed = encode_packed(["int16", "bytes1", "uint16", "string"], [-1, b"\x42", 3, "Hello, world!"])
    assert packed.hex() == "ffff42000348656c6c6f2c20776f726c6421"
    assert encode_packed(["bool", "uint8[]", "uint"], [1, [1, 2], 3]) == b"\1" + b"".join(
        n.to_bytes(32) for n in (1, 2, 3)
    )
    types, player = ["address", "bool", "string", "(uint8,uint256[])"], bytes.fromhex(ALICE[2:])
    data = encode(types, [ALICE, True, "hi", (1, [2])])
    assert abi_encode(types, [player, 1, b"hi", (1, [2])]) == data
    assert abi_decode(types, data) == (player, 1, b"hi", (1, (2,)))
    assert not known(keccak256(encode_packed(["uint256"], [unknown("it is gone")])))
