"""The scripted chain is the other tests' yardstick, so it is checked against outside data where there is some."""

import csv
import json
import tomllib
import urllib.request
from fractions import Fraction
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError

import pytest
from eth_abi import decode, encode

from tests.scripted import faults
from tests.scripted.abi import ZERO_ADDRESS, address_of, signature_hash
from tests.scripted.betswirl import ADDRESSES, AFFILIATE, BetSwirl
from tests.scripted.betswirl_games import CoinToss, Dice, Keno, Roulette, Weighted
from tests.scripted.chain import Chain
from tests.scripted.config import write_config
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.records import AMOUNT_FAULTS, expected
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import DontFallIn, Flipper, LaserBlast, Quantum

ETHER = 10**18
ALICE, BOB = address_of("alice"), address_of("bob")


def shared_data(name):
    path = Path(__file__).parents[3] / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is outside data that is not on this machine")
    return path.read_text()


def post(node, body):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(node.url, json.dumps(body).encode(), timeout=0.5) as response:
            return json.load(response)
    except HTTPError as error:
        with error:
            return {"status": error.code, **json.load(error)}


def rpc(node, method, *params):
    reply = post(node, {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    return reply.get("result", reply)


def get_logs(node, first, last):
    return rpc(node, "eth_getLogs", {"fromBlock": hex(first), "toBlock": hex(last)})


def call(node, address, signature, returns, *arguments, block="latest"):
    types = signature[:-1].partition("(")[2].split(",") if arguments else []
    data = signature_hash(signature)[:10] + encode(types, arguments).hex()
    return decode(returns, bytes.fromhex(rpc(node, "eth_call", {"to": address, "data": data}, block)[2:]))


def test_betswirl_pays_what_real_bets_were_paid():
    casino = BetSwirl(Chain(), bankroll=10**30)
    wagers = {"CoinToss": lambda face: CoinToss(bool(face))} | {g.__name__: g for g in (Dice, Roulette, Keno, Weighted)}
    for row in csv.DictReader(shared_data("betswirl_bets.csv").splitlines()):
        wager = wagers[row["game"]](int(row["input"]))
        rolled = [int(result) for result in row["rolled"].split(";")]
        casino.set_edge(type(wager), int(row["house_edge"] or 0))
        bet = casino.settle(casino.place(wager, int(row["bet_amount"]), len(rolled)), rolled)
        assert (bet.wagered, bet.booked.payout) == (int(row["total_bet_amount"]), int(row["payout"])), row["roll_tx"]


def test_yolo_writes_the_same_logs_as_a_separate_implementation():
    logs = json.loads(shared_data("yolo_logs.json"))
    answers = json.loads(shared_data("yolo_expected.json"))
    casino = Yolo(Chain())
    games = {address: game for game, address in casino.addresses.items()}
    choices = {Flipper: ["bool"], Quantum: ["bool", "uint256"], LaserBlast: ["uint256", "uint256"]}
    terms = ["uint256", "address", "uint256", "uint256", "address", "int256", "int256"]
    waiting, different = {}, set()
    for log in logs:
        game, data = games[log["address"]], bytes.fromhex(log["data"][2:])
        key = game, data[:64]
        if key not in waiting:
            _, player, rounds, stake, currency, gain, loss, *choice = decode(terms + choices[game], data)
            options = {"player": player, "currency": currency, "stop_gain": gain, "stop_loss": loss}
            waiting[key] = casino.place(game(*choice), stake, rounds, **options)
        else:
            casino.settle(waiting.pop(key), decode(["uint256", "address", "uint256[]"], data)[2])
        ours = casino.chain.transactions[-1].logs[0]
        if (list(ours.topics), ours.data[32:]) != (log["topics"], data[32:]):
            different.add(log["transactionHash"])
    assert different == set(answers["findings"])


def test_dont_fall_in_pays_the_inverse_of_its_chance():
    assert DontFallIn(3, 0b11111).pays_bps(0b111 << 5) == 20_175
    assert DontFallIn(3, 0b11111).pays_bps(0b111 << 4) == 0


@pytest.mark.parametrize("builder", [Yolo, BetSwirl])
def test_random_play_plants_every_kind_and_nothing_else(builder):
    chain = Chain()
    bets = builder(chain, seed=1).play(200, fault_rate=0.2)
    assert all((bet.due != bet.booked) == bool(bet.finding) for bet in bets)
    conclusions = expected(chain)
    assert {kind for kinds in conclusions.findings.values() for kind in kinds} == set(AMOUNT_FAULTS)
    assert sum(conclusions.bets[status] for status in ("verified", "partial", "mismatched")) == 200


def test_a_win_is_capped_at_the_bankroll():
    casino = BetSwirl(Chain(), bankroll=ETHER, edge_bps=100)
    bet = casino.settle(casino.place(Dice(99), ETHER), [100])
    assert bet.booked.payout == 198 * ETHER // 100
    assert casino.bank.balance(ZERO_ADDRESS) == bet.booked.fees["lp"] == 4 * ETHER // 1000


def test_loaded_logs_are_served_unchanged():
    logs = json.loads(shared_data("yolo_logs.json"))
    chain = Chain()
    chain.add_logs(logs)
    with Node(chain) as node:
        assert get_logs(node, 0, 10**6) == logs
        assert rpc(node, "eth_getLogs", {"blockHash": logs[0]["blockHash"]}) == logs[:2]
        assert rpc(node, "eth_getBlockByNumber", hex(1001), False)["parentHash"] == logs[0]["blockHash"]


def test_headers_link_up_across_a_sparse_history_in_any_batch_order():
    chain = Chain(head=30_000_000, finality_depth=10)
    chain.mine(5, seconds=60)
    numbers = range(29_999_990, 30_000_007)
    with Node(chain) as node:
        replies = post(node, [{"id": n, "method": "eth_getBlockByNumber", "params": [hex(n), False]} for n in numbers])
        assert int(rpc(node, "eth_getBlockByNumber", "finalized", False)["number"], 16) == 29_999_995
    assert [reply["id"] for reply in replies] != list(numbers)
    headers = {reply["id"]: reply["result"] for reply in replies}
    assert headers.pop(30_000_006) is None
    assert all(headers[n]["parentHash"] == headers[n - 1]["hash"] for n in numbers[1:-1])
    assert int(headers[30_000_005]["timestamp"], 16) - int(headers[29_999_999]["timestamp"], 16) == 302
    assert (node.http_requests, node.calls["eth_getBlockByNumber"]) == (2, 18)


@pytest.mark.parametrize("remine", [False, True])
def test_state_and_expectations_follow_a_reorg(remine):
    chain = Chain()
    pool = Pool(chain)
    casino = Yolo(chain, pools=[pool])
    pool.deposit(ALICE, 10 * ETHER)
    bet = casino.settle(casino.place(Flipper(True), ETHER), [False], fault="outcome")
    height, old_hash = chain.head, chain.blocks.hash(chain.head)
    chain.reorg(1, remine=remine)
    chain.mine()
    with Node(chain) as node:
        assert rpc(node, "eth_getBlockByNumber", hex(height), False)["hash"] != old_hash
        assert call(node, pool.address, "totalAssets()", ["uint256"], block=hex(height)) == (10 * ETHER,)
        assert call(node, pool.address, "totalAssets()", ["uint256"]) == ((902 if remine else 1000) * ETHER // 100,)
        assert bool(rpc(node, "eth_getTransactionReceipt", bet.tx_hash)) == remine
    assert expected(chain).findings == ({bet.tx_hash: ["outcome"]} if remine else {})


def test_a_deposit_later_in_the_block_earns_none_of_a_bet():
    chain = Chain()
    pool = Pool(chain)
    casino = Yolo(chain, pools=[pool])
    pool.deposit(ALICE, 10 * ETHER)
    with chain.block():
        casino.settle(casino.place(Flipper(True), ETHER), [True])
        pool.deposit(BOB, 10 * ETHER)
    assert (pool.statement(ALICE)["fee_income"], pool.statement(ALICE)["luck"]) == (Fraction(ETHER, 50), -ETHER)
    assert pool.statement(BOB)["fee_income"] == 0
    casino.play(50, fault_rate=0.2)
    pool.transfer(ALICE, BOB, ETHER)
    pool.earn(ETHER)
    pool.withdraw(BOB)
    assert all(abs(pool.statement(owner)["dust"]) < 5 for owner in (ALICE, BOB))


def test_getters_give_the_rules_of_each_block_until_it_is_pruned():
    chain = Chain()
    casino = BetSwirl(chain, edge_bps=300)
    for edge_bps in 500, 0:
        casino.set_affiliate_edge(Dice, edge_bps)
    getter = ADDRESSES[Dice], "getAffiliateHouseEdge(address,address)", ["uint16"], AFFILIATE, ZERO_ADDRESS
    with Node(chain, state_depth=2) as node:
        assert [call(node, *getter, block=hex(chain.head - back))[0] for back in (2, 1, 0)] == [300, 500, 300]
        assert call(node, ADDRESSES[Keno], "tokenConfigurations(address)", ["uint128"] * 2, ZERO_ADDRESS) == (15, 5)
        [config] = call(node, ADDRESSES[Weighted], "gameConfigs(uint32)", ["(uint72[],uint64[],uint64,uint32)"], 0)
        assert config[0] == tuple(range(1, 11))
        assert "missing trie node" in rpc(node, "eth_getCode", ADDRESSES[Dice], hex(chain.head - 3))["error"]["message"]


@pytest.mark.parametrize(
    ("hook", "words"),
    [
        (faults.alchemy(), "[0x65, 0x6e]"),
        (faults.infura(5), "[0x65, 0x69]"),
        (faults.reth(5), "101-105"),
        (faults.quicknode(10), "limited to a 10 range"),
        (faults.drpc(10), "over 10000 blocks"),
        (faults.publicnode(110), "Archive"),
        (faults.ankr_rate_limit("10m0s"), "retry in 10m0s"),
    ],
)
def test_providers_refuse_in_their_own_words(hook, words):
    chain = Chain()
    Yolo(chain).play(10)
    with Node(chain, faults.times(1, hook)) as node:
        assert words in get_logs(node, 101, 120)["error"]["message"]
        assert len(get_logs(node, 101, 120)) == 20


@pytest.mark.parametrize("hook", [faults.hang, faults.disconnect, faults.broken_body])
def test_a_request_can_go_unanswered(hook):
    with Node(Chain(), faults.times(1, hook)) as node:
        with pytest.raises((OSError, HTTPException)):
            rpc(node, "eth_blockNumber")
        assert rpc(node, "eth_blockNumber") == "0x64"


def test_chaos_hides_each_block_at_most_once():
    chain = Chain()
    Yolo(chain).play(10)
    with Node(chain, faults.Chaos(seed=1, rate=1, faults=(faults.empty,))) as node:
        assert [len(get_logs(node, first, first + 4)) for first in (101, 101, 105, 111)] == [0, 5, 5, 0]


def test_the_configuration_lists_what_was_deployed(tmp_path):
    chain = Chain()
    chain.deploy_token("USD", 6)
    Yolo(chain, games=[LaserBlast], pools=[Pool(chain, complete=True)]).set_fees(LaserBlast, 150, 50)
    config = tomllib.loads(write_config(tmp_path / "c.toml", chain, "http://node", "embedded", end_block=5).read_text())
    assert config["chains"] == {"test": {"chain_id": 31337, "rpc": ["http://node"], "end_block": 5}}
    pool, game = config["contracts"]
    assert (pool["kind"], pool["complete"], game["start_block"]) == ("erc4626", True, 100)
    assert game["rules"][0]["lp_fee_bps"]["high"] == 150
