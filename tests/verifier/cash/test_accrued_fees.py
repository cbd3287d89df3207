"""Fees that wait in BetSwirl's Bank.

A toss of 100 tokens that wins grosses 200. The edge of 3% is 6, of which the dividend is 30%: 1.8 tokens.
"""

import pytest

from tests.scripted.abi import declared_event
from tests.scripted.betswirl_games import CoinToss
from tests.scripted.chain import Chain
from tests.scripted.full_betswirl import THIEF, TRANSFER, FullBetSwirl
from tests.scripted.node import Node

TOKEN = 10**18
DIVIDEND = 18 * TOKEN // 10


@pytest.fixture
def casino():
    chain = Chain()
    return FullBetSwirl(chain, currencies=[chain.deploy_token("BETS")])


def win(casino, *, skimmed=0):
    """Seed 0 wins. `skimmed` is added to the accrued dividends, with no event."""
    bet = casino.place(CoinToss(face=True), 100 * TOKEN, currency=casino.currencies[0])
    with casino.chain.transaction() as transaction:
        casino.fulfil(bet, 0)
        add_dividends(casino, skimmed)
    return transaction.hash


def add_dividends(casino, amount):
    key = casino.bank.address, "tokens", casino.currencies[0]
    *settings, split = casino.chain.state.read(key)
    casino.chain.write(key, (*settings, (*split[:5], max(split[5] + amount, 0), *split[6:])))


def withdraw_dividends(casino, amount):
    chain, bank, [token] = casino.chain, casino.bank.address, casino.currencies
    with chain.transaction() as transaction:
        add_dividends(casino, -amount)
        chain.emit(declared_event(TRANSFER, token, **{"from": bank, "to": THIEF, "value": amount}))
        withdrawn = "WithdrawDividend(address indexed token, uint256 amount)"
        chain.emit(declared_event(withdrawn, bank, token=token, amount=amount))
    return transaction.hash


def findings(project, casino):
    with Node(casino.chain) as node:
        project.follow(casino.chain, node).json("sync")
    return project.json("findings")


def figures(finding):
    return finding["tx_hash"], int(finding["expected"]["dividend"]), int(finding["actual"]["dividend"])


def test_fees_may_be_withdrawn_in_parts_and_not_one_base_unit_more(project, casino):
    win(casino)
    withdraw_dividends(casino, TOKEN)
    withdraw_dividends(casino, DIVIDEND - TOKEN)
    assert findings(project, casino) == []
    beyond = withdraw_dividends(casino, 1)
    [finding] = findings(project, casino)
    assert figures(finding) == (beyond, 0, 1)
    assert "had accrued" in finding["message"]


def test_the_pool_loses_what_is_withdrawn_beyond_the_accrued_fees(project, casino):
    win(casino)
    beyond = withdraw_dividends(casino, 10 * TOKEN)
    [finding] = findings(project, casino)
    assert (finding["kind"], finding["severity"]) == ("transfer", "critical")
    assert figures(finding) == (beyond, DIVIDEND, 10 * TOKEN)
    assert finding["message"].endswith("The pool lost 8.2000 BETS.")


def test_fees_that_accrue_wrongly_fail_the_bet_of_that_block_alone(project, casino):
    _, wrong, _ = (win(casino, skimmed=skimmed) for skimmed in (0, TOKEN, 0))
    [finding] = findings(project, casino)
    assert figures(finding) == (wrong, DIVIDEND, DIVIDEND + TOKEN)
    assert finding["message"].endswith("The pool lost 1.0000 BETS.")
    assert project.sql("SELECT cash_ok FROM bets ORDER BY block_number") == [(True,), (False,), (True,)]
