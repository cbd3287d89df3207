"""The pytest plugin, as a contract team uses it."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from countroom.devnet.anvil import Anvil
from countroom.devnet.bets import Fault, Flipper
from countroom.devnet.coin import Coin
from countroom.devnet.contract import artifact_path
from tests.harness import free_port


def test_honest_bets_pass_until_the_contract_overpays(anvil, assert_settled_correctly):
    coin = Coin.deploy(anvil)
    with pytest.raises(pytest.fail.Exception, match="No bet was recognised"):
        assert_settled_correctly(coin.contracts_toml())

    bet_id = coin.place(anvil.accounts[1], 10**18)
    with pytest.raises(pytest.fail.Exception, match="No bet could be verified"):
        assert_settled_correctly(coin.contracts_toml())

    coin.settle(bet_id, landed_heads=True)
    assert assert_settled_correctly(coin.contracts_toml())["bets"]["verified"] == 1

    unsettled = coin.place(anvil.accounts[1], 10**18)
    with pytest.raises(pytest.fail.Exception, match=r"(?s)1 pending.*strict=False"):
        assert_settled_correctly(coin.contracts_toml())
    assert assert_settled_correctly(coin.contracts_toml(), strict=False)["bets"]["pending"] == 1
    coin.settle(unsettled, landed_heads=False)

    coin.set_overpaying(True)
    overpaid = coin.settle(coin.place(anvil.accounts[1], 10**18), landed_heads=True)
    with pytest.raises(pytest.fail.Exception, match=rf"multiplier in {overpaid.hash}: .*multiplier 2\.2, not 2"):
        assert_settled_correctly(coin.contracts_toml())


def test_a_whole_configuration_file_catches_one_wei(casino, assert_settled_correctly, tmp_path):
    config = tmp_path / "countroom.toml"
    config.write_text(casino.config())
    casino.settle(casino.place(casino.players[0], Flipper(is_gold=True), stake=10**17), results=[1])
    assert assert_settled_correctly(config)["findings"] == []

    bet = casino.place(casino.players[0], Flipper(is_gold=True), stake=10**17)
    casino.settle(bet, results=[1], fault=Fault.ROUNDING)
    with pytest.raises(pytest.fail.Exception, match="rounding in 0x"):
        assert_settled_correctly(config)


def test_web3_deploys_from_the_first_account_with_free_gas(anvil, web3):
    artifact = json.loads(artifact_path("Coin").read_text())
    coin = web3.eth.contract(abi=artifact["abi"], bytecode=artifact["bytecode"])
    receipt = web3.eth.wait_for_transaction_receipt(coin.constructor().transact({"value": 7}))
    assert web3 is anvil.web3
    assert (receipt["from"].lower(), receipt["status"]) == (anvil.accounts[0], 1)
    assert web3.eth.get_balance(receipt["from"]) == 10**24 - 7


def test_no_thread_uses_a_proxy_from_the_environment(anvil, monkeypatch):
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}")
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with Anvil("--chain-id", "7") as started_later, ThreadPoolExecutor() as threads:
        assert list(threads.map(lambda node: node.web3.eth.chain_id, [anvil, started_later])) == [31337, 7]


def test_an_unverifiable_bet_fails_the_test_unless_it_is_allowed(anvil, assert_settled_correctly, tmp_path):
    coin = Coin.deploy(anvil)
    for landed_heads in (True, False):
        coin.settle(coin.place(anvil.accounts[1], 10**18), landed_heads=landed_heads)
    (tmp_path / "rules.py").write_text(f"""
from countroom.rules import Bet, Game, Settlement, on, todo

class Coin(Game):
    abi = {str(artifact_path("Coin"))!r}

    @on("BetPlaced")
    def place(self, betId, bettor, token, stake, heads):
        return Bet(betId, bettor, token, stake, heads=heads)

    @on("BetSettled")
    def settle(self, betId, landedHeads, payout):
        return Settlement(betId, landedHeads, payout)

    def payout(self, bet, result):
        return todo("the prize") if result == bet.heads else 0
""")
    config = tmp_path / "countroom.toml"
    config.write_text(f"""
        [[contracts]]
        chain = "devnet"
        kind = "rules.py:Coin"
        address = "{coin.contract.address}"
        start_block = 0
    """)
    with pytest.raises(pytest.fail.Exception, match=r"allow_unverifiable=True\.\n1 unverifiable, as .*the prize"):
        assert_settled_correctly(config, strict=False)
    with pytest.raises(pytest.fail.Exception, match=r"1 unverifiable, as .*the prize"):
        assert_settled_correctly(config)
    bets = assert_settled_correctly(config, allow_unverifiable=True)["bets"]
    assert (bets["verified"], bets["unverifiable"]) == (1, 1)
