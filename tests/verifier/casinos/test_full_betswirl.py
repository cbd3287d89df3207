"""The history behind the benchmark of all three checks, and the node that replays it."""

import json
from collections import Counter
from urllib.request import urlopen

from bench import history as histories
from bench.replay import replay
from countroom.config import chain_settings
from indexer.node.client import Node as Client
from indexer.node.searches import Order, Searcher, logs_in
from tests.scripted.betswirl import ADDRESSES
from tests.scripted.betswirl_games import CoinToss
from tests.scripted.chain import Chain
from tests.scripted.full_betswirl import PLANTS, FullBetSwirl
from tests.scripted.node import Node
from tests.scripted.records import expected
from verifier.evm.evidence import Search


def played(bets):
    chain = Chain()
    casino = FullBetSwirl(chain, currencies=(chain.deploy_token("BETS"), chain.deploy_token("WETH")))
    casino.play(bets)
    return chain, casino


def test_each_planted_fault_fails_its_own_check_and_all_else_passes(project):
    chain, casino = played(100)
    for plant in PLANTS:
        # The first word of seed 0 is keccak-256 of 64 zero bytes, 0xad32…5fb5. It is odd, so the toss is won.
        casino.fulfil(casino.place(CoinToss(face=True), currency=casino.currencies[0]), 0, plant)
    with Node(chain) as node:
        project.follow(chain, node).json("sync")

    assert project.json("status")["checks"] == expected(chain).checks
    assert expected(chain).checks == {
        "draw": {"passed": 105, "failed": 1, "unchecked": 0},
        "amounts": {"passed": 104, "failed": 2, "unchecked": 0},
        "cash": {"passed": 103, "failed": 3, "unchecked": 0},
    }
    findings = project.json("findings")
    assert Counter(each["kind"] for each in findings) == {"draw": 1, "multiplier": 1, "fee_split": 1, "transfer": 3}
    assert {each["tx_hash"]: [each["kind"]] for each in findings} == expected(chain).findings


def test_a_search_that_is_repeated_finds_the_fulfilments_of_requests_made_before_and_since_its_order():
    chain, casino = played(0)
    before = casino.place(CoinToss(), currency=casino.currencies[0])
    ordered_at = chain.head
    since = casino.place(CoinToss(), currency=casino.currencies[0])
    first_block = chain.head + 1
    within = casino.place(CoinToss(), currency=casino.currencies[0])
    for bet in before, since, within:
        casino.fulfil(bet, 0)
    logs = [log for log in chain.logs() if log["address"] == casino.coordinator.address]
    requests = Search(((bytes.fromhex(logs[0]["topics"][0][2:]),),))
    fulfilments = Search(((bytes.fromhex(logs[-1]["topics"][0][2:]),),), ids_from=requests)
    with Node(chain) as node, Client("test", chain_settings("test", {"chain_id": 31337, "rpc": node.url})) as client:
        searcher = Searcher(client)
        searcher.add_orders(
            {fulfilments: Order([bytes.fromhex(logs[0]["address"][2:])], ordered_at, [before.id.to_bytes(32)])}
        )
        *_, answer = searcher.repeat(range(first_block, chain.head + 1))
    assert [int.from_bytes(log.topics[32:64]) for log in logs_in(answer)] == [before.id, since.id, within.id]


def test_the_replay_node_answers_from_its_indexes_as_the_plain_node_does(tmp_path, monkeypatch):
    chain, casino = played(20)
    logs = chain.logs()
    transfer = next(log for log in logs if log["address"] in casino.currencies)["topics"][0]
    house = ["0x" + address[2:].zfill(64) for address in (casino.bank.address, ADDRESSES[CoinToss])]
    fulfilments = [
        log["topics"] for log in logs if log["address"] == casino.coordinator.address and len(log["topics"]) == 3
    ]
    tokens, coordinator = list(casino.currencies), casino.coordinator.address
    filters = [
        {},
        {"address": coordinator},
        {"address": tokens, "topics": [transfer, house]},
        {"address": tokens[0], "topics": [transfer, None, house]},
        {"topics": [None, house, house]},
        {"address": coordinator, "topics": [None, None, None, house]},
        {"address": coordinator, "topics": [fulfilments[0][0], [topics[1] for topics in fulfilments[::2]]]},
        {"address": coordinator, "topics": [transfer]},
    ]
    blocks = {"fromBlock": hex(chain.head - 20), "toBlock": hex(chain.head - 3)}
    calls = [("eth_getLogs", blocks | each) for each in filters]
    calls += [("eth_getTransactionReceipt", tx_hash) for tx_hash in (logs[-1]["transactionHash"], "0x" + "00" * 32)]
    with Node(chain) as node:
        due = [ask(node.url, *call) for call in calls]
    assert [bool(result) for result in due] == [*[True] * 7, False, True, False]

    monkeypatch.setattr(histories, "cache_dir", lambda: tmp_path)
    with replay(histories.record("test", [chain], receipts=True)) as node:
        assert [ask(node.url, *call) for call in calls] == due


def ask(url, method, parameter):
    request = json.dumps({"id": 1, "method": method, "params": [parameter]}).encode()
    with urlopen(url, request, timeout=30) as response:
        return json.load(response)["result"]
