"""LPs' statements and pools' figures, against bet-by-bet sums in exact fractions."""

import csv
import io
from collections import Counter
from datetime import UTC, datetime
from fractions import Fraction
from itertools import pairwise
from random import Random

import pytest

from tests.harness import OPS_TOKEN
from tests.scripted.abi import ZERO_ADDRESS, address_of, event
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.pool import Pool, Shared
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import Flipper, Quantum

ALICE, BOB, CAROL, ROUTER = map(address_of, ("alice", "bob", "carol", "router"))
LPS = ALICE, BOB, CAROL
ETH, DAY = 10**18, 86_400
JANUARY_29 = int(datetime(2026, 1, 29, tzinfo=UTC).timestamp())
EARNINGS = "fee_income", "luck", "settlement_errors"
SIGNS = {"opening_value": 1, "deposits": 1, "withdrawals": -1, "transfers_in": 1, "transfers_out": -1}
SIGNS |= dict.fromkeys((*EARNINGS, "unverified", "other", "dust"), 1)


class World:
    """A scripted casino with one pool, and a project that follows it. Blocks are a minute apart."""

    def __init__(self, project, chain, node):
        self.project, self.chain, self.node = project, chain, node

    def open(self, currency=ZERO_ADDRESS):
        self.pool = Pool(self.chain, currency, complete=True)
        self.casino = Yolo(self.chain, pools=[self.pool])
        return self.pool

    def flip(self, stake, *, wins, fault=None):
        bet = self.casino.place(Flipper(), stake, currency=self.pool.currency)
        return self.casino.settle(bet, [wins], fault)

    def trade(self, days, *, unit=ETH, has_yield=False):
        """Bets, with every kind of move by an LP among them."""
        random, pool = Random(1), self.pool
        for lp in LPS:
            pool.deposit(lp, random.randint(100 * unit, 900 * unit))
        for _ in range(days * 4):
            self.casino.play(12, fault_rate=0.1)
            lp, other = random.sample(LPS, 2)
            pool.transfer(lp, other, pool.shares(lp) // 7)
            pool.deposit(lp, random.randint(unit, 90 * unit), sender=ROUTER)
            pool.withdraw(other, pool.shares(other) // 9, receiver=ROUTER)
            if has_yield:
                pool.earn(random.randint(1, unit))
            self.chain.mine(6 * 60 - self.chain.head % (6 * 60))

    def sync(self, **options):
        self.project.follow(self.chain, self.node, **options)
        self.project.json("sync")

    def statements(self, lp, *options):
        entries = self.project.json("statement", lp, *options)["pools"]
        for entry in entries:
            assert sum(sign * int(entry[line]) for line, sign in SIGNS.items()) == int(entry["closing_value"])
        return entries

    def statement(self, lp, *options):
        [entry] = self.statements(lp, *options)
        return entry

    def assert_exact(self, lp, entry, pool=None, inexact=()):
        pool = pool or self.pool
        exact = pool.statement(lp, entry["from_block"], entry["to_block"])
        for line in (*EARNINGS, "fee_income_booked", "opening_value", "closing_value", "deposits", "withdrawals"):
            assert line in inexact or abs(int(entry[line]) - exact[line]) < 1, line
        assert int(entry["closing_shares"]) == pool.shares(lp, entry["to_block"])
        return exact


@pytest.fixture
def world(project):
    chain = Chain(head=0, block_seconds=60, genesis_time=JANUARY_29)
    chain.mine(10)
    with Node(chain) as node:
        yield World(project, chain, node)


def test_a_statement_worked_by_hand(world):
    pool = world.open()
    pool.deposit(ALICE, 300 * ETH)
    pool.deposit(BOB, 100 * ETH)
    world.flip(10 * ETH, wins=False)
    world.flip(10 * ETH, wins=False)
    world.flip(10 * ETH, wins=True)
    world.flip(10 * ETH, wins=True, fault="multiplier")  # Pays 21.56 and 0.22, where 19.6 and 0.2 are due.
    pool.earn(2 * ETH)
    world.sync()
    entry = world.statement(ALICE)
    ether = {"deposits": "300", "fee_income": "0.3", "settlement_errors": "-1.485", "other": "1.5"}
    ether |= {"closing_value": "300.315", "fee_income_booked": "0.315"}
    assert {line: Fraction(int(entry[line]), ETH) for line in (*SIGNS, *ether)} == {
        line: Fraction(ether.get(line, 0)) for line in (*SIGNS, *ether)
    }
    assert entry["reconciled"]
    assert entry["to_block_hash"] == world.chain.blocks.hash(world.chain.head)
    assert "300.315" in world.project.run("statement", ALICE).out


@pytest.mark.parametrize("decimals", [18, 6])
def test_transfers_routers_and_faults_leave_every_line_within_a_base_unit(world, decimals):
    world.open(world.chain.deploy_token("USD", decimals))
    world.trade(days=3, unit=10**decimals)
    world.sync()
    for lp in LPS:
        for period in (), ("--from-block", 400, "--to-block", 2_181):
            entry = world.statement(lp, *period)
            exact = world.assert_exact(lp, entry)
            assert all(0 <= exact[line] - int(entry[line]) < 12 for line in ("transfers_in", "transfers_out"))
            assert (entry["other"], entry["decimals"], entry["reconciled"]) == ("0", decimals, True)
            assert int(entry["settlement_errors"])
    assert world.statements(ROUTER) == []


def test_a_deposit_earns_only_the_bets_after_it_in_its_block(world):
    pool = world.open()
    pool.deposit(ALICE, 100 * ETH)
    bets = [world.casino.place(Flipper(), ETH) for _ in range(3)]
    with world.chain.block():
        world.casino.settle(bets[0], [False])
        pool.deposit(BOB, 101 * ETH)
        world.casino.settle(bets[1], [True])
        pool.withdraw(BOB)
        world.casino.settle(bets[2], [False])
    world.sync()
    assert [int(world.statement(lp)["luck"]) for lp in (ALICE, BOB)] == [3 * ETH // 2, -ETH // 2]
    for lp in ALICE, BOB:
        world.assert_exact(lp, world.statement(lp))


def test_a_pool_that_empties_and_refills_gives_each_lp_their_own_bets(world):
    pool = world.open()
    pool.deposit(ALICE, 100 * ETH)
    world.flip(ETH, wins=False)
    pool.withdraw(ALICE)
    world.flip(100, wins=False)  # With no shares, this is nobody's, and no return.
    pool.steal(pool.assets())
    world.chain.mine(24 * 60)
    pool.deposit(BOB, 50 * ETH)
    world.flip(ETH, wins=False)
    world.sync()
    for lp in ALICE, BOB:
        entry = world.statement(lp)
        world.assert_exact(lp, entry)
        assert int(entry["luck"]) == ETH
    assert Fraction(world.project.json("pools")[0]["realised_return"]) == Fraction("1.01") * Fraction("1.02") - 1


def test_silent_yield_is_other(world):
    world.open()
    world.trade(days=2, has_yield=True)
    world.sync()
    for lp in LPS:
        entry = world.statement(lp)
        exact = world.assert_exact(lp, entry)
        # Shares change hands at the ledger's price, which lacks the day's yield. That difference is `other` too.
        unseen = sum(SIGNS[line] * (exact[line] - int(entry[line])) for line in ("transfers_in", "transfers_out"))
        assert abs(int(entry["other"]) - exact["other"] - unseen) < 50
        assert entry["dust"] == "0"
    assert {row["kind"] for row in world.project.json("findings")}.isdisjoint({"pool_balance"})


@pytest.mark.parametrize("change", [3, -3])
def test_the_smallest_yield_or_theft_is_not_dust(world, change):
    pool = world.open(world.chain.deploy_token("USD", 6))
    pool.deposit(ALICE, 10**9)
    for _ in range(20):
        pool.deposit(ALICE, 10**6)
    pool.earn(change)
    world.sync()
    entry = world.statement(ALICE)
    assert (int(entry["other"]), entry["dust"]) == (change, "0")


def test_what_an_inflated_share_price_rounds_away_is_not_dust(world):
    pool = world.open()
    pool.deposit(BOB, 1)
    pool.earn(20 * ETH)
    world.chain.mine(24 * 60)
    pool.deposit(ALICE, 19 * ETH)  # For one share of two.
    pool.deposit(CAROL, 9 * ETH)  # For none.
    world.sync()
    entry = world.statement(CAROL, "--from", "2026-01-30")
    assert (int(entry["other"]), entry["dust"], entry["closing_value"]) == (-9 * ETH, "0", "0")


def test_dilution_by_free_shares_is_not_dust_however_busy_the_pool(world):
    pool = world.open(world.chain.deploy_token("USD", 6))
    pool.deposit(BOB, 999 * 10**6)
    pool.deposit(ALICE, 10**6)
    for _ in range(150):
        pool.withdraw(CAROL, pool.deposit(CAROL, 10**6))
    pool.mint(CAROL, 100_000)
    world.sync()
    entry = world.statement(ALICE)
    assert (entry["other"], entry["dust"]) == ("-100", "0")


def test_a_vault_with_a_decimals_offset(world):
    world.open().virtual_shares = 10**12
    world.trade(days=1)
    world.sync()
    for lp in LPS:
        entry = world.statement(lp)
        world.assert_exact(lp, entry)
        assert entry["other"] == "0"


def test_amounts_near_the_top_of_a_word(world):
    pool = world.open()
    pool.deposit(ALICE, 2**255 - 19)
    pool.deposit(BOB, 2**254 + 7)
    for number in range(300):
        world.flip(2**240 + number, wins=number % 2 == 0)
    world.sync()
    for lp in ALICE, BOB:
        world.assert_exact(lp, world.statement(lp))


def test_two_pools_of_one_currency_each_get_their_own_games(world):
    pools = [Pool(world.chain, name=name) for name in ("first", "second")]
    for pool, game in zip(pools, (Flipper, Quantum), strict=True):
        casino = Yolo(world.chain, games=[game], pools=[pool])
        world.chain.contracts[pool.address].settings["games"] = list(casino.addresses.values())
        pool.deposit(ALICE, 70 * ETH)
        pool.deposit(BOB, 20 * ETH)
        casino.play(30)
    world.sync()
    entries = {entry["pool"]: entry for entry in world.statements(ALICE)}
    for pool in pools:
        world.assert_exact(ALICE, entries[pool.address], pool)


def test_the_lps_fees_add_up_to_the_pools_less_the_stated_dust(world):
    world.open()
    world.trade(days=2)
    world.sync()
    *holders, rest = world.project.json("pools", "--holders")
    [fees] = world.project.json("fees")
    assert {row["holder"]: row["fee_income"] for row in holders} == {
        lp: world.statement(lp)["fee_income"] for lp in LPS
    }
    assert sum(int(row["fee_income"]) for row in holders) + int(rest["fee_income"]) == int(fees["lp_fee_due"])
    assert (rest["holder"], rest["shares"]) == (None, "0")
    assert abs(int(rest["fee_income"])) <= 1


def test_one_periods_closing_value_is_the_next_ones_opening_value(world):
    world.open()
    world.trade(days=5, has_yield=True)
    world.sync()
    noon = "2026-01-31T12:10:30Z"
    for earlier, later, last_block in [
        (("--to", "2026-01-31"), ("--from", "2026-02-01"), 3 * 1_440 - 1),
        (("--to", noon), ("--from", noon), 2 * 1_440 + 730),
        (("--to", "2026-01-31T14:00+02:00"), ("--from", "2026-01-31T12:00Z"), 2 * 1_440 + 719),
        (("--to-block", 1_815), ("--from-block", 1_816), 1_815),
    ]:
        first, second = world.statement(ALICE, *earlier), world.statement(ALICE, *later)
        assert (first["to_block"], second["from_block"]) == (last_block, last_block + 1)
        assert first["closing_value"] == second["opening_value"]
        assert first["to_block_hash"] == world.chain.blocks.hash(last_block)
        for entry in first, second:
            world.assert_exact(ALICE, entry)
            assert entry["reconciled"]

    months, days = (world.statements(ALICE, "--by", by) for by in ("month", "day"))
    assert [month["period"] for month in months] == ["2026-01", "2026-02"]
    assert [day["period"][5:] for day in days] == ["01-29", "01-30", "01-31", "02-01", "02-02", "02-03"]
    assert months[0] == world.statement(ALICE, "--to", "2026-01-31") | {"period": "2026-01"}
    for entries in months, days:
        assert all(one["closing_value"] == other["opening_value"] for one, other in pairwise(entries))
        for entry in entries:
            world.assert_exact(ALICE, entry)


def test_a_closed_period_outlasts_more_blocks_a_reorg_and_reverifying(world):
    world.chain.finality_depth = 50
    world.open()
    world.trade(days=2, has_yield=True)
    world.sync()
    periods = ("--to", "2026-01-29"), ("--to", "2026-01-30T06:10Z"), ("--to-block", world.chain.finalized)
    closed = [world.statement(ALICE, *period) for period in periods]
    world.casino.play(10)
    world.sync()
    world.chain.reorg(15)
    world.trade(days=1, has_yield=True)
    world.sync()
    world.project.json("reverify")
    world.node.state_depth = 0
    assert [world.statement(ALICE, *period) for period in periods] == closed

    world.project.edit('kind = "yolo.flipper"', 'kind = "yolo.flipper"\nrules = [{ from_block = 0, lp_fee_bps = 50 }]')
    assert "stale" in world.project.run("statement", ALICE).err
    world.project.json("reverify")
    assert world.statement(ALICE, *periods[0])["rules"] != closed[0]["rules"]


def test_csv_has_the_jsons_figures_and_koinlys_rows_add_up_to_them(world):
    world.open(world.chain.deploy_token("USD", 6))
    world.trade(days=4, unit=10**6, has_yield=True)
    world.sync()
    period = "--from", "2026-01-30", "--to", "2026-02-01"
    entry = world.statement(ALICE, *period)
    [row] = csv.DictReader(io.StringIO(world.project.run("statement", ALICE, *period, "--csv").out))
    assert all(row[line] == entry[line] for line in (*SIGNS, "closing_value", "to_block_hash", "rules"))

    rows = list(csv.DictReader(io.StringIO(world.project.run("statement", ALICE, *period, "--format", "koinly").out)))
    sums = Counter()
    for row in rows:
        sums[row["Description"]] += Fraction(row["Amount"]) * 10**6
    assert all(sums[line] == sign * int(entry[line]) for line, sign in SIGNS.items() if line != "opening_value")
    day_ends = {f"2026-{day} 23:59:00 UTC" for day in ("01-30", "01-31", "02-01")}
    assert {row["Koinly Date"] for row in rows if not row["TxHash"]} == day_ends
    assert {row["Currency"] for row in rows} == {"USD"}


def test_periods_beyond_before_and_between_the_blocks(world):
    world.chain.finality_depth = 20
    world.open().deposit(ALICE, 100 * ETH)
    world.flip(ETH, wins=False)
    world.chain.mine(1, seconds=3 * DAY)
    world.chain.mine(30)
    world.flip(ETH, wins=False)
    world.sync()
    for end in ("--to", "2026-02-01"), ("--to-block", world.chain.head):
        refused = world.project.run("statement", ALICE, *end)
        assert refused.status == 2
        assert f"final to block {world.chain.finalized}" in refused.err
        assert world.statement(ALICE, *end, "--partial")["luck"] == str(ETH)
    unfinalized = world.statement(ALICE, "--include-unfinalized")
    assert (unfinalized["luck"], unfinalized["final"]) == (str(2 * ETH), False)

    assert world.statements(ALICE, "--to", "2025-12-31") == world.statements(ALICE, "--to-block", 5) == []
    assert world.statement(ALICE, "--from", "1969-01-01") == world.statement(ALICE)
    for empty in (
        ("--from", "2026-01-30", "--to", "2026-01-30"),
        ("--from", "2026-01-29T00:13:01Z", "--to", "2026-01-29T00:13:59Z"),
    ):
        entry = world.statement(ALICE, *empty)
        assert entry["opening_value"] == entry["closing_value"] == str(101 * ETH)
        assert entry["from_block"] == entry["to_block"] + 1


def test_a_node_with_no_old_state_gives_exact_earnings_and_says_what_is_not_reconciled(world):
    world.open()
    world.trade(days=2)
    world.node.state_depth = 5
    world.sync()
    for period, is_reconciled in ((), True), (("--to", "2026-01-29"), False), (("--from", "2026-01-30"), False):
        entry = world.statement(ALICE, *period)
        world.assert_exact(ALICE, entry)
        assert entry["reconciled"] is is_reconciled
    assert "Not reconciled" in world.project.run("statement", ALICE, "--to", "2026-01-29").out


def test_a_statement_needs_neither_a_node_nor_a_database_that_it_can_write_to(world):
    world.open().deposit(ALICE, 100 * ETH)
    world.flip(ETH, wins=False)
    world.sync()
    whole = world.statement(ALICE)
    [[name]] = world.project.sql("SELECT current_database()")
    world.project.sql(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    assert world.statement(ALICE) == whole
    world.project.edit(f'rpc = ["{world.node.url}"]', "")
    assert world.statement(ALICE) == whole


def late_start(world):
    world.open().deposit(ROUTER, 50 * ETH)  # Never moves again.
    world.trade(days=1)
    start_block = world.chain.head - 100
    world.trade(days=1)
    return start_block


def test_a_late_start_reads_the_opening_balances(world):
    world.sync(start_block=(start_block := late_start(world)))
    for lp in *LPS, ROUTER:
        entry = world.statement(lp)
        world.assert_exact(lp, entry)
        assert (entry["from_block"], entry["reconciled"], entry["other"]) == (start_block, True, "0")
    *holders, rest = world.project.json("pools", "--holders")
    assert {row["holder"]: int(row["shares"]) for row in holders} == {lp: world.pool.shares(lp) for lp in LPS}
    assert int(rest["shares"]) == world.pool.shares(ROUTER)


def test_a_pool_that_has_been_quiet_since_a_late_start_shows_its_opening_balances(world):
    world.open().deposit(ALICE, 300 * ETH)
    world.chain.mine(10)
    world.sync(start_block=world.chain.head - 5)
    assert [int(figures["assets"]) for figures in world.project.json("pools")] == [300 * ETH]


def test_a_late_start_with_no_old_state_says_what_is_missing_until_it_is_repaired(world):
    start_block = late_start(world)
    world.node.state_depth = 5
    world.sync(start_block=start_block)
    for command in ("statement", ALICE), ("statement", ALICE, "--to-block", start_block + 1), ("pools", "--holders"):
        refused = world.project.run(*command)
        assert refused.status == 2
        assert "opening balances" in refused.err
    [figures] = world.project.json("pools")
    assert (int(figures["assets"]), figures["fee_apr"], figures["realised_return"]) == (world.pool.assets(), None, None)
    assert "pool_balance" not in {row["kind"] for row in world.project.json("findings")}

    world.node.state_depth = None
    world.project.json("repair", "--from-block", start_block, "--to-block", world.chain.head)
    world.assert_exact(ALICE, world.statement(ALICE))


def test_http_gives_the_commands_statement_and_never_reaches_a_node(world):
    world.open()
    world.trade(days=2, has_yield=True)
    world.pool.earn(ETH)
    world.sync()
    server, path = world.project.start("serve"), f"/api/v1/lps/{ALICE}/statement"

    def over_http(query):
        requests = world.node.http_requests
        [entry] = server.get(f"{path}?{query}", OPS_TOKEN).json()["pools"]
        assert world.node.http_requests == requests
        return entry

    assert over_http("from=2026-01-30&to=2026-01-30") == world.statement(
        ALICE, "--from", "2026-01-30", "--to", "2026-01-30"
    )
    # After this time comes only yield, which a stand-in for its block must not let in.
    late = "2026-01-30T23:00Z"
    for query, option in ("to_block=2000", ("--to-block", 2_000)), (f"to={late}", ("--to", late)):
        carried = over_http(query)
        world.assert_exact(ALICE, carried, inexact=["closing_value"])
        assert not carried["reconciled"]
        read = world.statement(ALICE, *option)
        assert all(carried[line] == read[line] for line in EARNINGS)
        assert int(carried["closing_value"]) < int(read["closing_value"])
        assert over_http(query) == read
    assert over_http("to=2026-01-30T03:00Z")["closing_value"] == over_http("from=2026-01-30T03:00Z")["opening_value"]
    assert server.get(f"{path}?to=2030-01-01").status == 400
    assert server.get("/api/v1/pools").json() == world.project.json("pools")


def test_a_settlement_with_no_amounts_due_is_unverified(world):
    pool = world.open()
    pool.deposit(ALICE, 100 * ETH)
    world.casino.settle_again(world.flip(ETH, wins=True))
    pool.steal(ETH * 198 // 100)  # The second payout and protocol fee.
    world.sync()
    entry = world.statement(ALICE)
    assert (int(entry["unverified"]), entry["other"]) == (-ETH * 198 // 100, "0")


def test_transfers_of_nothing_and_to_oneself_change_nothing(world):
    pool = world.open()
    pool.deposit(ALICE, 100 * ETH)
    for receiver, shares in (ALICE, ETH), (BOB, 0):
        world.chain.emit(event("erc4626", "Transfer", pool.address, **{"from": ALICE, "to": receiver, "value": shares}))
    world.sync()
    entry = world.statement(ALICE)
    assert (entry["transfers_in"], entry["transfers_out"], entry["closing_value"]) == ("0", "0", str(100 * ETH))


def test_a_pools_figures_follow_its_share_price_bet_by_bet(world):
    pool, chain = world.open(), world.chain
    world.trade(days=3)
    world.sync()
    [figures] = world.project.json("pools")

    bets = [(tx.block_number, note) for tx in chain.transactions for note in tx.notes if isinstance(note, Shared)]
    prices = [Fraction(1), *(Fraction(pool.assets(block), pool.supply(block)) for block, _ in bets)]
    fee_yield = sum(Fraction(note.lines["fee_income"], pool.assets(block - 1)) for block, note in bets)
    years = Fraction((chain.head - chain.transactions[0].block_number) * 60, 365 * DAY)
    expected = {
        "share_price": Fraction(pool.assets(), pool.supply()),
        "fee_apr": fee_yield / years,
        "realised_return": prices[-1] - 1,
        "realised_apr": (prices[-1] - 1) / years,
        "worst_drawdown": max(1 - price / max(prices[: place + 1]) for place, price in enumerate(prices)),
    }
    for name, value in expected.items():
        assert value
        assert abs(Fraction(figures[name]) - value) < Fraction(1, 10**15), name
    assert (int(figures["assets"]), figures["bets"]) == (pool.assets(), len(bets))
    assert figures["volume"] == world.project.json("fees")[0]["wagered"]


def test_yield_counts_towards_the_return_of_all_who_earned_it_though_most_have_left(world):
    pool = world.open()
    pool.deposit(ALICE, 999 * ETH)
    pool.deposit(BOB, ETH)
    pool.earn(ETH)
    pool.withdraw(ALICE)
    world.sync()
    [figures] = world.project.json("pools")
    assert abs(Fraction(figures["realised_return"]) - Fraction(1, 1_000)) < Fraction(1, 10**15)
    assert Fraction(figures["worst_drawdown"]) == 0
