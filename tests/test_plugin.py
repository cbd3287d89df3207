"""The pytest plugin, as a contract team uses it."""

import pytest

from countroom.devnet.bets import Fault, Flipper
from countroom.devnet.coin import Coin


def test_honest_bets_pass_until_the_contract_overpays(anvil, assert_settled_correctly):
    coin = Coin.deploy(anvil)
    with pytest.raises(pytest.fail.Exception, match="no bet was recognised"):
        assert_settled_correctly(coin.contracts_toml())

    bet_id = coin.place(anvil.accounts[1], 10**18)
    with pytest.raises(pytest.fail.Exception, match="No bet could be verified"):
        assert_settled_correctly(coin.contracts_toml())

    coin.settle(bet_id, landed_heads=True)
    assert assert_settled_correctly(coin.contracts_toml())["bets"]["verified"] == 1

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
