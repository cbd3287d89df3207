"""What an LP and their accountant are told: the gain, a loss by name, what is missing, and the exported files."""

import csv
import io
from collections import Counter
from fractions import Fraction

import pytest

from tests.countroom.pools.test_statements import ALICE, BOB, CAROL, ETH, SIGNS
from tests.countroom.pools.test_statements import world as world
from tests.harness import OPS_TOKEN, READ_TOKEN
from tests.project.test_examples import example
from tests.recordings.replay import Replay
from tests.scripted.abi import ZERO_ADDRESS, address_of
from tests.verifier.books.test_three_checks import betswirl
from tests.verifier.pools.test_example_pools import POOLS, lps_of, value_by_getters

DAY_BLOCKS = 1_440


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def exported(world, format, *options, lp=ALICE):
    result = world.project.run("statement", lp, "--format", format, *options)
    assert result.status == 0, result.err
    return rows_of(result.out)


def last_hash(world):
    return world.chain.transactions[-1].hash


def mine_to(world, block_number):
    world.chain.mine(block_number - world.chain.head)


def two_lps(world):
    """Alice owns three quarters."""
    pool = world.open()
    pool.deposit(ALICE, 300 * ETH)
    pool.deposit(BOB, 100 * ETH)
    return pool


def test_the_gain_and_return_come_first_with_whose_they_are_and_when(world):
    two_lps(world)
    world.flip(8 * ETH, wins=False)
    mine_to(world, DAY_BLOCKS + 90)
    world.sync()
    entry = world.statement(ALICE)
    assert (int(entry["gain"]), entry["return"]) == (6 * ETH, "0.02")
    whose, _, _, headline, *_ = world.project.run("statement", ALICE).out.splitlines()
    assert ALICE in whose.lower()
    assert headline == "Gain 6 ETH, a return of 2.00%, from 2026-01-29 00:11 UTC to 2026-01-30 01:30 UTC"


def test_a_return_counts_capital_only_while_it_was_in_the_pool(world):
    pool = world.open()
    pool.deposit(BOB, 100 * ETH)
    mine_to(world, 99)
    pool.deposit(ALICE, 100 * ETH)
    mine_to(world, 199)
    pool.deposit(ALICE, 200 * ETH)
    world.flip(8 * ETH, wins=False)
    mine_to(world, 299)
    pool.withdraw(ALICE)
    mine_to(world, 1_000)
    world.sync()
    # 6 ETH, on 100 ETH for 200 blocks and 200 ETH for the second half of them.
    assert world.statement(ALICE)["return"] == "0.03"


def test_a_theft_is_named_within_other_for_those_who_held_shares_then(world):
    pool = two_lps(world)
    pool.earn(4 * ETH)
    mine_to(world, DAY_BLOCKS + 10)
    world.sync()
    pool.steal(40 * ETH)
    world.sync()
    mine_to(world, 2 * DAY_BLOCKS + 10)
    pool.transfer(ALICE, CAROL, 100 * ETH)
    world.sync()
    entry = world.statement(ALICE)
    assert (int(entry["pool_balance_loss"]), int(entry["other"])) == (-30 * ETH, -27 * ETH)
    assert [int(day["pool_balance_loss"]) for day in world.statements(ALICE, "--by", "day")] == [0, -30 * ETH, 0]
    assert world.statement(CAROL)["pool_balance_loss"] == "0"
    assert "as in a theft. Your part, 30 ETH" in world.project.run("statement", ALICE).out
    assert "theft" not in world.project.run("statement", ALICE, "--to", "2026-01-29").out
    other = [(row["amount"], "Loss" in row["note"]) for row in exported(world, "journal") if row["line"] == "other"]
    assert other == [("-30", True), ("3", False)]
    assert [row["Amount"] for row in exported(world, "koinly") if "loss" in row["Description"]] == ["-30"]

    # A reader is told of the loss by day, which `other` shows anyway, and cannot narrow it to a block.
    server = world.project.start("serve")
    for query, loss in ("to=2026-01-30", str(-30 * ETH)), (f"to_block={DAY_BLOCKS + 11}", None):
        [entry] = server.get(f"/api/v1/lps/{ALICE}/statement?{query}", READ_TOKEN).json()["pools"]
        assert entry["pool_balance_loss"] == loss


def test_dates_before_a_late_start_are_named_first_and_no_shares_is_not_claimed_for_them(world):
    pool = two_lps(world)
    pool.withdraw(BOB)
    mine_to(world, 2 * DAY_BLOCKS - 1)
    world.flip(ETH, wins=False)
    world.sync(start_block=2 * DAY_BLOCKS)
    missing = "The dates from 2026-01-29 00:00 UTC to 2026-01-31 00:00 UTC are missing"
    assert world.project.run("statement", ALICE, "--from", "2026-01-29").out.splitlines()[1].startswith(missing)
    assert exported(world, "journal", "--from", "2026-01-29")[0]["note"].startswith(missing)
    assert missing in world.project.run("statement", ALICE, "--from", "2026-01-29", "--csv").err
    assert "Blocks 5 to 2879 are missing" in world.project.run("statement", ALICE, "--from-block", 5).out
    assert world.project.json("statement", ALICE, "--from", "2026-01-31")["missing"] == []

    for lp, *period in (ALICE, "--to", "2026-01-29"), (ALICE, "--to-block", 100), (BOB,):
        said = world.project.run("statement", lp, *period).out
        assert ("does not know" in said, "start_block" in said, "held no shares" in said) == (True, True, False)
    server = world.project.start("serve")
    refusal = server.get(f"/api/v1/lps/{BOB}/statement?format=journal")
    assert (refusal.status, "does not know" in refusal.text) == (400, True)


def test_nothing_is_missing_from_before_a_pool_was_deployed(world):
    two_lps(world)
    world.sync()
    assert world.project.json("statement", ALICE, "--from", "2020-01-01")["missing"] == []
    assert "held no shares" in world.project.run("statement", CAROL).out


def test_what_lies_beyond_the_final_data_is_unknown(world):
    world.chain.finality_depth = 20
    pool = two_lps(world)
    world.project.follow(world.chain, world.node)
    assert "Nothing of test is indexed" in world.project.run("statement", ALICE).out
    mine_to(world, 100)
    pool.deposit(CAROL, ETH)
    world.sync()
    said = world.project.run("statement", CAROL).out
    assert ("not yet final" in said, "does not know" in said) == (True, True)
    for period in ("--from", "2026-03-01"), ("--to", "2026-03-01", "--partial"):
        for lp in ALICE, address_of("stranger"):
            said = world.project.run("statement", lp, *period).out
            assert "dates after 2026-01-29 01:21 UTC are missing" in said
            assert "held no shares" not in said


def test_the_journal_has_a_row_and_hash_for_each_movement_in_token_units(world):
    pool, hashes = world.open(world.chain.deploy_token("=USD", 6)), []
    pool.deposit(BOB, 100 * 10**6)
    for move in (
        lambda: pool.deposit(ALICE, 300 * 10**6 + 1),
        lambda: pool.transfer(BOB, ALICE, 5 * 10**6),
        lambda: pool.transfer(ALICE, BOB, 2 * 10**6),
        lambda: pool.withdraw(ALICE, 1_500_000),
    ):
        move()
        hashes.append(last_hash(world))
    world.sync()
    rows = exported(world, "journal")
    assert list(rows[0])[:8] == ["date", "chain", "pool", "address", "line", "amount", "symbol", "tx_hash"]
    assert [(row["line"], row["amount"], row["tx_hash"]) for row in rows] == [
        ("opening_value", "0", ""),
        ("deposits", "300.000001", hashes[0]),
        ("transfers_in", "5", hashes[1]),
        ("transfers_out", "-2", hashes[2]),
        ("withdrawals", "-1.5", hashes[3]),
        ("closing_value", "301.500001", ""),
    ]
    assert {(row["date"], row["chain"], row["pool"], row["address"], row["symbol"]) for row in rows} == {
        ("2026-01-29", "test", pool.address, ALICE, "'=USD")
    }
    served = world.project.start("serve").get(f"/api/v1/lps/{ALICE}/statement?format=journal")
    assert rows_of(served.text) == rows
    assert f'"journal-{ALICE}-2026-01-29-to-2026-01-29.csv"' in served.headers["Content-Disposition"]


@pytest.mark.parametrize("has_yield", [False, True])
def test_the_journal_and_koinlys_rows_add_up_to_the_wei_and_koinly_gets_no_dust(world, has_yield):
    pool = world.open()
    world.trade(days=4, has_yield=has_yield)
    world.sync()
    period = "--from", "2026-01-30", "--to", "2026-02-01"
    opening, closing = (int(pool.value(ALICE, days * DAY_BLOCKS - 1)) for days in (1, 4))
    entry = world.statement(ALICE, *period)
    for by in (), ("--by", "month"), ("--by", "day"):
        *rows, last = exported(world, "journal", *period, *by)
        assert (rows[0]["line"], last["line"]) == ("opening_value", "closing_value")
        assert sum(Fraction(row["amount"]) for row in rows) == Fraction(last["amount"]) == Fraction(closing, ETH)
    sums = Counter()
    for row in exported(world, "journal", *period):
        sums[row["line"]] += Fraction(row["amount"]) * ETH
    assert all(sums[line] == sign * int(entry[line]) for line, sign in SIGNS.items())

    rows = exported(world, "koinly", *period)
    assert sum(Fraction(row["Amount"]) for row in rows) * ETH == closing - opening
    assert min(abs(Fraction(row["Amount"])) for row in rows) * ETH > 10**6
    dates = {tx.hash: tx.block_number // DAY_BLOCKS for tx in world.chain.transactions}
    moves = [row for row in rows if not row["Label"]]
    assert "withdrawals" in {row["Description"] for row in moves}
    for row in moves:
        assert row["Koinly Date"][5:10] == ("01-29", "01-30", "01-31", "02-01")[dates[row["TxHash"]]]


@pytest.mark.parametrize("name", POOLS)
def test_a_recorded_pools_journal_has_its_true_movements_and_sums_to_its_getters(project, name):
    replay = Replay(name)
    with example(project, name, replay):
        project.json("sync")
        for lp in lps_of(replay):
            options = "statement", lp, "--include-unfinalized"
            journal, koinly = (rows_of(project.run(*options, "--format", form).out) for form in ("journal", "koinly"))
            moves = Counter()  # The truth adds up a transaction's currencies.
            for entry in project.json(*options)["pools"]:
                *rows, last = [row for row in journal if row["currency"] == entry["currency"]]
                unit, value = 10 ** entry["decimals"], value_by_getters(replay, name, lp, entry["currency"])
                assert sum(Fraction(row["amount"]) for row in rows) * unit == Fraction(last["amount"]) * unit == value
                assert sum(Fraction(r["Amount"]) for r in koinly if r["Currency"] == entry["symbol"]) * unit == value
                for row in rows:
                    if row["tx_hash"]:
                        moves[row["date"], row["tx_hash"]] += Fraction(row["amount"]) * unit
            truth = [move["paid_in"] for move in replay.data["truth"]["lp_moves"] if move["lp"] == lp]
            assert sorted(moves.values()) == sorted(filter(None, truth))
        assert project.json("pools", "--by", "day", "--include-unfinalized")


def test_a_bankrolls_owner_has_a_journal_with_hashes(project):
    replay = Replay("betswirl")
    with betswirl(project, replay):
        project.json("sync")
        owner = "0xf39fd6e51aad88f6f4ce6ab8827279cfffb92266"
        journal = rows_of(project.run("statement", owner, "--include-unfinalized", "--format", "journal").out)
    for currency in ZERO_ADDRESS, replay.data["addresses"]["USDC"]:
        *rows, last = [row for row in journal if row["currency"] == currency]
        assert sum(Fraction(row["amount"]) for row in rows) == Fraction(last["amount"]) > 0
        assert {bool(row["tx_hash"] and row["date"]) for row in rows if row["line"] == "deposits"} == {True}


def test_koinly_is_never_given_base_units(world):
    world.open(world.chain.deploy_token("USD", 6)).deposit(ALICE, 2_500_000)
    world.sync()
    assert [row["Amount"] for row in exported(world, "koinly")] == ["2.5"]
    world.project.sql("UPDATE tokens SET symbol = NULL, decimals = NULL")
    refused = world.project.run("statement", ALICE, "--format", "koinly")
    assert (refused.status, "decimals" in refused.err) == (2, True)
    assert exported(world, "journal")[-1]["symbol"].startswith("base units of")


def test_pools_have_a_history_by_day_and_figures_for_a_period(world):
    two_lps(world)
    world.flip(100 * ETH, wins=False)  # 500 ETH.
    mine_to(world, DAY_BLOCKS)
    world.flip(50 * ETH, wins=True)  # 451 ETH, with a fee of 1.
    mine_to(world, 3 * DAY_BLOCKS + 5)
    world.sync()
    days = world.project.json("pools", "--by", "day")
    assert [
        (day["period"], day["bets"], Fraction(int(day["assets"]), ETH), day["realised_return"]) for day in days
    ] == [
        ("2026-01-29", 1, 500, "0.25"),
        ("2026-01-30", 1, 451, "-0.098"),
        ("2026-01-31", 0, 451, "0"),
        ("2026-02-01", 0, 451, "0"),
    ]
    assert days[1]["fee_apr"] == "0.73"  # A 500th in a day.
    assert [row["period"] for row in world.project.json("pools", "--by", "month")] == ["2026-01", "2026-02"]
    period = "--from", "2026-01-30", "--to", "2026-01-31"
    [row] = world.project.json("pools", *period)
    assert (int(row["volume"]), int(row["fee_income"]), int(row["luck"])) == (50 * ETH, ETH, -50 * ETH)
    assert (row["fee_apr"], row["realised_apr"], row["worst_drawdown"]) == ("0.365", "-17.885", "0.098")
    assert "From 2026-01-30 00:00 UTC to 2026-02-01 00:00 UTC" in world.project.run("pools", *period).out
    assert "-9.80%" in world.project.run("pools", "--by", "day").out
    assert world.project.json("pools", "--to", "2025-01-01") == []
    assert world.project.run("pools", "--holders", *period).status == 2
    assert world.project.start("serve").get("/api/v1/pools?by=day").json() == days


def test_a_reader_cannot_locate_a_live_bug_and_still_has_true_totals(world):
    pool = two_lps(world)
    world.flip(10 * ETH, wins=False)
    block = world.flip(10 * ETH, wins=True, fault="multiplier").transaction.block_number  # Costs the pool 1.98 ETH.
    mine_to(world, 3 * DAY_BLOCKS + 5)
    world.sync()
    server = world.project.start("serve", "public_reports = true")
    statement = f"/api/v1/lps/{ALICE}/statement"
    narrow = [f"from_block={block}&to_block={block}", f"to_block={block}", f"from_block={block}", "by=day"]
    narrow += ["to=2026-01-29", "from=2026-01-29T00:13Z"]

    def telling(token):
        """The requests whose reply tells what was due from what was booked."""
        paths = [f"/api/v1/fees?{query}" for query in (*narrow, "by=game", "by=recipient")]
        paths += [f"{path}?{query}" for path in ("/api/v1/pools", statement) for query in narrow]
        found = set()
        for path in paths:
            body = server.get(path, token).json()
            for row in body if isinstance(body, list) else body["pools"]:
                pairs = [(row.get(key), row.get(f"{key}_due")) for key in ("paid", "lp_fee", "protocol_fee")]
                pairs += [(row.get("booked"), row.get("due")), ("0", row.get("settlement_errors"))]
                if not row.get("withheld"):
                    pairs += [(row.get("fee_income_booked"), row.get("fee_income"))]
                found |= {path for booked, due in pairs if due not in (None, booked)}
        return found, set(paths)

    found, paths = telling(OPS_TOKEN)
    assert found == paths
    assert telling(None)[0] == telling(READ_TOKEN)[0] == set()

    [entry] = server.get(f"{statement}?to_block={block}", None).json()["pools"]
    assert (entry["withheld"], entry["fee_income"], entry["luck"]) == (True, "0", "0")
    closing = int(pool.value(ALICE, block))
    assert sum(sign * int(entry[line]) for line, sign in SIGNS.items()) == int(entry["closing_value"]) == closing
    assert int(entry["gain"]) == closing - 300 * ETH
    for format in "journal", "koinly":
        assert "settlement_errors" not in server.get(f"{statement}?to_block={block}&format={format}", None).text
    koinly = rows_of(server.get(f"{statement}?format=koinly", None).text)
    assert [row["Koinly Date"][:10] for row in koinly if row["Description"] == "settlement_errors"] == ["2026-01-31"]
    for query in "", "from=2026-01-01&to=2026-01-31", "by=month":
        errors = server.get(f"{statement}?{query}", None).json()["pools"][0]["settlement_errors"]
        assert int(errors) == -1_485 * ETH // 1_000

    for incident in server.get("/api/v1/incidents").json():
        server.get(f"/api/v1/incidents/{incident['id']}/resolve", body={})
    assert telling(None)[0] == paths
