"""The recorded casinos' pools, against each recording's truth and the pools' own getters."""

import csv
import io
import re
from collections import Counter
from fractions import Fraction

import pytest

from tests.countroom.pools.test_statements import SIGNS
from tests.project.test_examples import example, findings_of
from tests.recordings.replay import Replay
from tests.scripted.abi import ZERO_ADDRESS
from tests.verifier.books.test_three_checks import betswirl
from verifier.evm.abi import function

POOLS = {"clawdice": "ClawdiceVault", "basedkeno": "HousePool", "vault777": "VaultLP"}


def read(replay, contract, signature, *addresses, block=None):
    """The reply's words."""
    data = function(signature).call_data(*(bytes.fromhex(each[2:]) for each in addresses))
    request = {"to": replay.data["addresses"][contract], "data": "0x" + data.hex()}
    reply = replay.call(request, None if block is None else hex(block))
    return [int(reply[at : at + 64], 16) for at in range(2, len(reply), 64)]


def value_by_getters(replay, name, lp, currency, block=None):
    pool = POOLS[name]
    if name == "vault777":
        principal = read(replay, pool, "userInfo(address,address)", currency, lp, block=block)[0]
        return principal if currency == ZERO_ADDRESS else principal // 10**12
    [shares], [supply] = (
        read(replay, pool, *call, block=block) for call in (("balanceOf(address)", lp), ("totalSupply()",))
    )
    if name == "basedkeno":
        shares += read(replay, pool, "withdrawals(address)", lp, block=block)[0]
    return (
        shares * read(replay, pool, "totalPool()" if name == "basedkeno" else "totalAssets()", block=block)[0] // supply
    )


def statements(project, lp, *options):
    entries = project.json("statement", lp, "--include-unfinalized", *options)["pools"]
    for entry in entries:
        assert sum(sign * int(entry[line]) for line, sign in SIGNS.items()) == int(entry["closing_value"])
    return entries


def lps_of(replay):
    return sorted({move["lp"] for move in replay.data["truth"]["lp_moves"]})


def total(entries, line):
    return sum(int(entry[line]) for entry in entries)


def assert_as_recorded(project, replay, name):
    for lp in lps_of(replay):
        entries = statements(project, lp)
        moves = [move["paid_in"] for move in replay.data["truth"]["lp_moves"] if move["lp"] == lp]
        assert total(entries, "deposits") == sum(move for move in moves if move > 0)
        assert total(entries, "withdrawals") == -sum(move for move in moves if move < 0)
        for entry in entries:
            assert int(entry["closing_value"]) == value_by_getters(replay, name, lp, entry["currency"])
            assert (entry["reconciled"], entry["transfers_in"], entry["transfers_out"]) == (True, "0", "0")
    assert findings_of(project) == []


@pytest.mark.parametrize("state_blocks", [None, 16])
@pytest.mark.parametrize("name", POOLS)
def test_each_lps_statement_matches_the_recording_and_the_pools_getters(project, name, state_blocks):
    replay = Replay(name, state_blocks=state_blocks)
    with example(project, name, replay):
        project.json("sync")
        assert_as_recorded(project, replay, name)


@pytest.mark.parametrize("state_blocks", [None, 16])
def test_the_standard_kind_finds_what_a_second_entry_point_took_and_paid(project, state_blocks):
    replay = Replay("clawdice", state_blocks=state_blocks)
    with example(project, "clawdice", replay):
        project.edit("rules.py:Vault", "erc4626")
        project.json("sync")
        assert_as_recorded(project, replay, "clawdice")


def test_the_standard_kind_refuses_a_pool_that_is_no_erc4626_vault(project):
    with example(project, "basedkeno", Replay("basedkeno")):
        project.edit("rules.py:HousePool", "erc4626")
        for command in "try", "sync":
            result = project.run(command)
            assert (result.status, "it lacks asset(), totalAssets()." in result.err) == (2, True)


def test_an_edge_in_the_odds_is_fee_income(project):
    replay = Replay("clawdice")
    with example(project, "clawdice", replay):
        project.json("sync")
        entries = [entry for lp in lps_of(replay) for entry in statements(project, lp)]
        halfway = [entry for lp in lps_of(replay) for entry in statements(project, lp, "--to-block", 200)]
    bets = replay.data["truth"]["bets"]
    staked, paid = (sum(bet[key] for bet in bets) for key in ("staked", "received"))
    assert abs(Fraction(total(entries, "fee_income"), staked) - Fraction(1, 100)) < Fraction(1, 10**12)
    assert total(entries, "edge_income") == total(entries, "fee_income")
    assert abs(total(entries, "fee_income") + total(entries, "luck") - (staked - paid)) <= 2
    assert total(entries, "fee_income_booked") == total(entries, "other") == total(halfway, "other") == 0
    assert 0 < total(halfway, "edge_income") < total(entries, "edge_income")


def test_open_stakes_and_shares_in_escrow_keep_their_value_and_only_yield_is_other(project):
    replay = Replay("basedkeno")
    with example(project, "basedkeno", replay):
        project.json("sync")
        for block in 21, 36, 240:  # One stake is open, then two, and then shares are in escrow.
            for lp in lps_of(replay):
                [entry] = statements(project, lp, "--to-block", block)
                assert int(entry["closing_value"]) == value_by_getters(replay, "basedkeno", lp, None, block)
                assert block == 240 or entry["other"] == "0"
        entries = [entry for lp in lps_of(replay) for entry in statements(project, lp)]
    won = sum(bet["staked"] - bet["received"] for bet in replay.data["truth"]["bets"])
    assert abs(total(entries, "fee_income") + total(entries, "luck") - won) <= 2


def test_a_theft_from_a_pool_that_lends_is_found_to_the_base_unit(project):
    replay = Replay("basedkeno")
    readings = replay.data["getters"][replay.data["addresses"]["HousePool"]]
    changes = readings["0x" + function("totalPool()").call_data().hex()]
    changes.append([245, f"0x{int(changes[-1][1], 16) - 1:064x}"])
    with example(project, "basedkeno", replay):
        project.json("sync")
    assert [
        (f["kind"], f["block_number"], int(f["expected"]["assets"]) - int(f["actual"]["assets"]))
        for f in findings_of(project)
    ] == [("pool_balance", 245, 1)]


def test_two_currencies_that_are_drained_in_one_block_are_two_findings(project):
    replay = Replay("overtime")
    tokens, dice = [replay.data["addresses"][name] for name in ("USDC", "WETH")], replay.data["addresses"]["Dice"]
    for token in tokens:
        call = function("balanceOf(address)").call_data(bytes.fromhex(dice[2:]))
        replay.data["getters"][token]["0x" + call.hex()].append([replay.head, "0x" + "00" * 32])
    with example(project, "overtime", replay):
        project.json("sync")
    assert sorted((f["kind"], f["currency"]) for f in findings_of(project)) == [
        ("pool_balance", each) for each in tokens
    ]


def test_lps_who_redeem_at_principal_have_no_luck_and_earn_what_they_claim(project):
    replay = Replay("vault777")
    with example(project, "vault777", replay):
        project.json("sync")
        entries = [entry for lp in lps_of(replay) for entry in statements(project, lp)]
    assert Counter(entry["decimals"] for entry in entries) == {18: 2, 6: 2}
    assert {entry[line] for entry in entries for line in ("luck", "fee_income", "dust")} == {"0"}
    assert sorted(int(entry["other"]) for entry in entries) == [0, 0, 0, 294_000]


@pytest.mark.parametrize(("name", "start_block"), [("vault777", 18), ("basedkeno", 11)])
def test_a_pool_that_is_followed_late_opens_at_its_getters(project, name, start_block):
    replay = Replay(name)
    with example(project, name, replay):
        before, _, after = project.config.read_text().rpartition(f"start_block = {start_block}")
        project.config.write_text(f"{before}start_block = 100{after}")
        project.json("sync")
        for lp in lps_of(replay):
            for entry in statements(project, lp):
                assert int(entry["opening_value"]) == value_by_getters(replay, name, lp, entry["currency"], 99) > 0
                assert int(entry["closing_value"]) == value_by_getters(replay, name, lp, entry["currency"])
    assert findings_of(project) == []


def test_a_bankrolls_provider_has_a_statement_of_all_of_it(project):
    replay = Replay("betswirl")
    provider, usdc = "0xf39fd6e51aad88f6f4ce6ab8827279cfffb92266", replay.data["addresses"]["USDC"]
    with betswirl(project, replay):
        project.json("sync")
        entries = {entry["currency"]: entry for entry in statements(project, provider)}
    for currency in ZERO_ADDRESS, usdc:
        assert [int(entries[currency]["closing_value"])] == read(replay, "Bank", "getBalance(address)", currency)
        assert (entries[currency]["edge_income"], entries[currency]["transfers_in"]) == ("0", "0")
        assert int(entries[currency]["fee_income"]) > 0
    topics = [f"0x{function('Deposit(address,uint256)').topic.hex()}", f"0x{usdc[2:]:0>64}"]
    deposited = sum(int(log["data"], 16) for log in replay.logs({"fromBlock": "earliest", "topics": topics}))
    assert (entries[usdc]["deposits"], entries[usdc]["other"]) == (str(deposited), "0")


OWNER = "0xf39fd6e51aad88f6f4ce6ab8827279cfffb92266"


def held(replay, pool, currency, block):
    if currency != ZERO_ADDRESS:
        token = next(name for name, address in replay.data["addresses"].items() if address == currency)
        return read(replay, token, "balanceOf(address)", pool, block=block)[0]
    return int(replay.result("eth_getBalance", [pool, hex(block)]), 16)


@pytest.mark.parametrize(("name", "pools", "funded_by"), [("overtime", 4, 52), ("dice2win", 1, 5), ("monadflip", 1, 2)])
def test_an_owners_bankroll_has_a_statement_that_closes_at_its_balance(project, name, pools, funded_by):
    replay = Replay(name)
    with example(project, name, replay):
        project.json("sync")
        entries = statements(project, OWNER)
    assert len(entries) == pools
    fees = read(replay, "CoinFlipV2", "houseFees()")[0] if name == "monadflip" else 0
    for entry in entries:
        place = replay, entry["pool"], entry["currency"]
        assert int(entry["deposits"]) == held(*place, funded_by)
        assert int(entry["closing_value"]) == held(*place, replay.head) - fees
        assert entry["reconciled"]
    bets = replay.data["truth"]["bets"]
    losers_wei = sum(bet["received"] == 1 for bet in bets)
    assert total(entries, "other") + total(entries, "dust") == -losers_wei
    won = sum(bet["staked"] - bet["received"] for bet in bets) + losers_wei - fees
    assert total(entries, "fee_income") + total(entries, "luck") == won
    assert findings_of(project) == []


@pytest.mark.parametrize("name", ["overtime", "dice2win", "monadflip"])
def test_a_bankroll_on_a_node_with_no_old_state_calls_no_capital_a_gain(project, name):
    replay = Replay(name, state_blocks=16)
    with example(project, name, replay):
        project.json("sync")
        result = project.run("statement", OWNER)
        assert (result.status, "What the owner put into" in result.err) == (2, True)
        assert {pool["realised_return"] for pool in project.json("pools")} == {None}
        replay.state_blocks = None
        project.json("repair", "--from-block", 0, "--to-block", replay.head)
        assert abs(total(statements(project, OWNER), "other")) < 100
    assert findings_of(project) == []


@pytest.mark.parametrize("name", ["overtime", "dice2win", "monadflip"])
def test_a_bankroll_that_is_followed_late_opens_at_its_balance_and_has_lost_nothing(project, name):
    replay = Replay(name)
    with example(project, name, replay):
        project.config.write_text(re.sub(r"start_block = \d+", "start_block = 100", project.config.read_text()))
        project.json("sync")
        entries = statements(project, OWNER)
        assert project.run("try", "--last", replay.head - 99).status == 0
    fees = read(replay, "CoinFlipV2", "houseFees()", block=99)[0] if name == "monadflip" else 0
    for entry in entries:
        assert int(entry["opening_value"]) == held(replay, entry["pool"], entry["currency"], 99) - fees
        assert entry["transfers_in"] == "0"
    assert entries and findings_of(project) == []


@pytest.mark.parametrize(("change", "findings"), [(10**18, []), (-(10**18), [("pool_balance", 423)])])
def test_a_top_up_is_no_finding_and_coin_that_leaves_with_no_log_is_one(project, change, findings):
    replay = Replay("dice2win")
    balances = replay.data["balances"][replay.data["addresses"]["Dice2Win"]]
    balances.append([423, hex(int(balances[-1][1], 16) + change)])
    with example(project, "dice2win", replay):
        project.json("sync")
    assert [(finding["kind"], finding["block_number"]) for finding in findings_of(project)] == findings


@pytest.mark.parametrize("name", [*POOLS, "overtime", "dice2win", "monadflip"])
def test_each_pools_journal_adds_up_to_its_closing_value(project, name):
    replay = Replay(name)
    with example(project, name, replay):
        project.json("sync")
        for lp in lps_of(replay) or [OWNER]:
            rows = list(csv.DictReader(io.StringIO(project.run("statement", lp, "--format", "journal").out)))
            sums = Counter()
            for row in rows:
                sums[row["pool"], row["currency"]] += Fraction(row["amount"]) * (
                    -1 if row["line"] == "closing_value" else 1
                )
            assert set(sums.values()) == {0}
            assert lp == OWNER or all(row["tx_hash"] for row in rows if row["line"] in ("deposits", "withdrawals"))
