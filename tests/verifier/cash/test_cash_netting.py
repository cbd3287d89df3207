"""Law 2: dues against moves, by party and net. The game is a coin that pays 1.98 times its stake."""

import pytest

from tests.own_casino import ALICE, BOB, COIN, COIN_ABI, GAME, PLACED, SETTLED, bets_of, log
from tests.scripted.abi import ZERO_ADDRESS, address_of
from tests.scripted.pool import Pool
from tests.verifier.cash.test_cash_blame import STRANGER, USD, Table
from tests.verifier.rules.test_rule_shapes import EVERYTHING

pytestmark = pytest.mark.usefixtures("short_pauses")
ROUTER, SPONSOR = address_of("router"), address_of("sponsor")


@pytest.fixture
def table(project):
    return Table(project, "token")


def settle(table, *transfers, bet_id=1, payout=1_980):
    with table.chain.transaction() as transaction:
        for each in transfers:
            table.send(*each)
        table.chain.emit(log(SETTLED, bet_id, int(payout > 0), payout))
    return transaction.hash


def test_a_win_that_is_paid_and_pulled_back_is_not_paid(table):
    table.place(1, 1_000)
    pulled = settle(table, (GAME, ALICE, 1_980), (ALICE, GAME, 1_980))
    table.sync()
    assert table.findings() == [("transfer", pulled, {"payout": "1980"}, {"payout": "0"})]
    assert "once what it took back is counted" in table.project.json("findings")[0]["message"]


def test_a_payment_from_a_stranger_never_passes_for_the_houses(table):
    table.place(1, 1_000)
    settle(table, (STRANGER, ALICE, 1_980))
    table.sync()
    assert (table.findings(), table.cash(), bets_of(table.project)) == ([], [None], {"partial": 1})


@pytest.mark.parametrize(("passed_on", "cash"), [(1_980, True), (1_979, False)])
def test_a_router_that_passes_on_all_of_a_payout_nets_to_nothing(table, passed_on, cash):
    table.place(1, 1_000)
    settle(table, (GAME, ROUTER, 1_980), (ROUTER, BOB, passed_on), (BOB, ALICE, passed_on), (ALICE, STRANGER, 500))
    table.sync()
    assert (table.cash(), len(table.findings())) == ([cash], 1 - cash)


@pytest.mark.parametrize(("paid", "cash"), [(1_000, True), (999, False), (1_001, False)])
def test_anyone_may_pay_a_stake_but_just_that(table, paid, cash):
    with table.chain.transaction():
        table.send(SPONSOR, GAME, paid)
        table.chain.emit(log(PLACED, 1, ALICE, 1_000, 1))
    table.settle(1, 0)
    table.sync()
    assert table.cash() == [cash]


def test_one_players_short_payment_does_not_pay_anothers_stake(table):
    table.place(1, 1_000)
    with table.chain.transaction():
        table.settle(1, 1_980, sent=980)
        table.chain.emit(log(PLACED, 2, BOB, 1_000, 1))
    table.sync()
    assert sorted((*expected, *actual.values()) for _, _, expected, actual in table.findings()) == [
        ("payout", "980"),
        ("stake", "0"),
    ]


@pytest.mark.parametrize(("passed_on", "cash"), [(1_000, True), (1_001, False)])
def test_with_no_pool_a_game_may_pass_on_its_stake_and_no_more(table, passed_on, cash):
    table.place(1, 1_000)
    settle(table, (GAME, STRANGER, passed_on), payout=0)
    table.sync()
    assert table.cash() == [cash]


@pytest.mark.parametrize(
    ("limit", "extra", "cash"), [(None, 10**16, True), (None, 10**16 + 1, None), (500, 500, True), (500, 501, False)]
)
def test_a_stake_of_the_coin_may_carry_a_fee_for_randomness_up_to_its_limit(project, limit, extra, cash):
    table = Table(project, "traces")
    table.chain.contracts[GAME].settings |= {"max_randomness_fee": limit} if limit else {}
    table.place(1, 1_000, sent=1_000 + extra)
    table.settle(1, 0)
    table.sync()
    assert table.cash() == [cash]


@pytest.mark.parametrize("evidence", ["traces", "balances"])
def test_with_no_pool_coin_from_elsewhere_never_passes_for_a_payout(project, evidence):
    table = Table(project, evidence)
    table.place(1, 1_000)
    settle(table, (STRANGER, ALICE, 1_980))
    table.sync()
    assert table.cash() == [None]


TEAM, REFERRER = address_of("team"), address_of("referrer")
TWO_FEES = f"""
    @on("Credited")
    def credit(self, id, team, referrer):
        return Settlement(id, 0, 0, credited={{"team": team, "referrer": referrer}})

    def amounts(self, bet, play):
        return Amounts(play.won, {{"team": 10, "referrer": 20}})

    def recipients(self, bet):
        return {{"team": address("{TEAM}"), "referrer": address("{REFERRER}")}}
"""
CREDITED = "event Credited(uint256 indexed id, address team, address referrer)"


@pytest.mark.parametrize("by", ["its transfers", "its event"])
def test_two_fees_of_one_bet_that_go_astray_are_two_findings(table, by):
    table.place(1, 1_000)
    if by == "its event":
        table.chain.contracts[GAME].settings["check_transfers"] = False
        tx_hash = table.chain.emit(log(CREDITED, 1, STRANGER, STRANGER)).hash
    else:
        tx_hash = settle(table, (GAME, STRANGER, 30), payout=0)
    table.sync(EVERYTHING + COIN + TWO_FEES, Coin=[*COIN_ABI, CREDITED])
    found = table.project.json("findings")
    assert sorted((each["expected"] for each in found), key=str) == [{"referrer": "20"}, {"team": "10"}]
    assert sorted(table.project.json("explain", tx_hash)["bets"][0]["findings"]) == sorted(each["id"] for each in found)
    table.project.json("reverify")
    assert table.project.json("findings") == found


@pytest.mark.parametrize(("receiver", "kinds"), [(BOB, []), (STRANGER, ["transfer"])])
def test_a_withdrawal_must_go_to_the_receiver_that_its_event_names(table, receiver, kinds):
    pool = Pool(table.chain, USD)
    pool.deposit(BOB, 10_000)
    with table.chain.transaction():
        table.send(pool.address, receiver, pool.withdraw(BOB))
    table.sync()
    assert [kind for kind, *_ in table.findings()] == kinds


@pytest.mark.parametrize(("sent", "kinds"), [(9_000, []), (8_999, ["transfer"]), (1, ["transfer"])])
def test_a_withdrawal_may_lack_a_fee_of_a_tenth_and_no_more(table, sent, kinds):
    pool = Pool(table.chain, USD)
    pool.deposit(BOB, 10_000)
    with table.chain.transaction():
        assert pool.withdraw(BOB) == 10_000
        table.send(pool.address, BOB, sent)
    table.sync()
    assert [kind for kind, *_ in table.findings()] == kinds


def kept_back(table):
    """Bob's withdrawal of 10,000 is logged, and nothing is sent."""
    pool = Pool(table.chain, USD)
    pool.deposit(BOB, 10_000)
    with table.chain.transaction() as transaction:
        assert pool.withdraw(BOB) == 10_000
    return pool, transaction.hash


def wait(table, days, *, syncs=True):
    table.chain.mine(1, days * 86_400)
    if syncs:
        table.sync()


@pytest.mark.parametrize("syncs_between", [False, True])
@pytest.mark.parametrize(
    ("payments", "arrived"),
    [
        ([(BOB, 10_000)], None),
        ([(BOB, 4_000), (BOB, 5_000)], None),
        ([(BOB, 8_999)], 8_999),
        ([(STRANGER, 10_000)], 0),
        ([], 0),
    ],
)
def test_a_withdrawal_that_is_kept_back_must_reach_its_receiver_within_14_days(table, payments, arrived, syncs_between):
    pool, withdrawal = kept_back(table)
    wait(table, 1, syncs=syncs_between)
    for receiver, amount in payments:
        table.send(pool.address, receiver, amount)
    wait(table, 12)
    assert table.findings() == []

    wait(table, 1)
    expected = [] if arrived is None else [("transfer", withdrawal, {"assets": "10000"}, {"assets": str(arrived)})]
    assert table.findings() == expected
    found = table.project.json("findings")
    assert all(each["severity"] == "warning" for each in found)
    table.project.json("reverify")
    assert table.project.json("findings") == found


@pytest.mark.parametrize("ending", ["claimed", "paid with no event", "claimed and not paid", "never paid"])
def test_shares_that_are_burned_with_no_withdrawal_must_be_paid_for_within_14_days(table, ending):
    pool = Pool(table.chain, USD)
    pool.deposit(ALICE, 30_000)
    pool.deposit(BOB, 10_000)
    shares = pool.shares(BOB)
    with table.chain.transaction() as unpaid:
        pool.move_shares(BOB, ZERO_ADDRESS, shares)
    wait(table, 3)
    if ending != "never paid":
        with table.chain.transaction() as unpaid:
            pool.add("totalAssets", amount=-10_000)
            if ending.startswith("claimed"):
                pool.emit("Withdraw", sender=BOB, receiver=SPONSOR, owner=BOB, assets=10_000, shares=shares)
            if ending != "claimed and not paid":
                table.send(pool.address, SPONSOR if ending == "claimed" else BOB, 10_000)
    wait(table, 14)
    finding = "transfer", unpaid.hash, {"assets": "10000"}, {"assets": "0"}
    assert table.findings() == ([finding] if ending in ("never paid", "claimed and not paid") else [])


def test_a_later_withdrawal_does_not_pay_for_one_that_was_kept_back(table):
    pool, first = kept_back(table)
    pool.deposit(BOB, 10_000)
    with table.chain.transaction():
        table.send(pool.address, BOB, pool.withdraw(BOB))
    wait(table, 14)
    assert table.findings() == [("transfer", first, {"assets": "10000"}, {"assets": "0"})]


def test_an_earlier_payment_does_not_pay_for_a_withdrawal_that_is_kept_back(table):
    pool, _ = kept_back(table)
    table.send(pool.address, BOB, 20_000)
    pool.deposit(BOB, 10_000)
    with table.chain.transaction() as second:
        pool.withdraw(BOB)
    wait(table, 14)
    assert [(kind, tx_hash) for kind, tx_hash, *_ in table.findings()] == [("transfer", second.hash)]


@pytest.mark.parametrize(("sent", "cash"), [(1_980, True), (990, False)])
def test_with_no_receipts_the_houses_own_transfers_decide_and_the_finding_says_so(table, sent, cash):
    table.has_receipts = False
    table.place(1, 1_000)
    table.settle(1, 1_980, sent=sent)
    table.sync()
    assert table.cash() == [cash]
    assert all(
        each["message"].endswith("no receipt that could confirm this.") for each in table.project.json("findings")
    )
