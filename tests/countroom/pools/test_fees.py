"""`fees`, against sums of the settlements that the scripts made."""

import csv
import io
from collections import Counter, defaultdict
from datetime import UTC, datetime
from random import Random

import pytest

from tests.harness import OPS_TOKEN
from tests.scripted.abi import ZERO_ADDRESS
from tests.scripted.betswirl import BetSwirl
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import Flipper

RUN = 16_384
JANUARY_30 = int(datetime(2026, 1, 30, tzinfo=UTC).timestamp())
SUMS = "bets", "wagered", "paid", "lp_fee", "protocol_fee", "paid_due", "lp_fee_due", "protocol_fee_due"


def sync(project, chain):
    with Node(chain) as node:
        project.follow(chain, node).json("sync")


def block_of(bet):
    return bet.transaction.block_number


def key_of(chain, bet, by):
    day = datetime.fromtimestamp(chain.blocks.timestamp(block_of(bet)), UTC).date().isoformat()
    return (bet.currency, *({"day": day, "month": day[:7], "game": bet.game}[name] for name in by))


def summed(chain, bets, by=()):
    sums = defaultdict(Counter)
    for bet in bets:
        amounts = [(side.payout, side.fees["lp"], side.other_fees) for side in (bet.booked, bet.due)]
        sums[key_of(chain, bet, by)].update(dict(zip(SUMS, (1, bet.wagered, *amounts[0], *amounts[1]), strict=True)))
    return {key: dict(each) for key, each in sums.items()}


def reported(rows, by=()):
    sums = {(row["currency"], *(row[name] for name in by)): {name: int(row[name]) for name in SUMS} for row in rows}
    assert len(sums) == len(rows)
    return sums


@pytest.fixture
def played(project):
    """Three days over a month's end, in two currencies, with bets on both sides of each run's and day's edge."""
    chain = Chain(genesis_time=JANUARY_30, finality_depth=3_000)
    casino = Yolo(chain, currencies=[ZERO_ADDRESS, chain.deploy_token("USD", 6)])
    bets = []
    for edge in sorted([*range(RUN, 8 * RUN, RUN), 43_200, 86_400, 129_600]):
        bets += casino.play(8, fault_rate=0.3, gap_blocks=(edge - chain.head) // 20)
        waiting = [casino.place_random() for _ in range(3)]
        chain.mine(edge - 2 - chain.head)
        bets += [casino.settle(bet) for bet in waiting]
        casino.refund(casino.place_random())
    sync(project, chain)
    return chain, bets


def test_each_grouping_sums_what_was_booked_and_what_was_due(project, played):
    chain, bets = played
    for by in (), ("day",), ("month",), ("game",), ("day", "month", "game"):
        rows = project.json("fees", "--include-unfinalized", *(["--by", ",".join(by)] if by else []))
        assert reported(rows, by) == summed(chain, bets, by)
    assert any(bet.booked != bet.due for bet in bets)

    text = project.run("fees", "--include-unfinalized", "--by", "day", "--csv").out
    assert reported(list(csv.DictReader(io.StringIO(text))), ["day"]) == summed(chain, bets, ["day"])


def test_periods_that_cut_runs_and_days(project, played):
    chain, bets = played
    server, random = project.start("serve"), Random(0)
    edges = [edge + step for edge in (RUN, 2 * RUN, 43_200, 5 * RUN, 86_400) for step in (-1, 0, 1)]
    edges += [0, *(block_of(bet) for bet in random.sample(bets[:-20], 8))]

    def iso(block, seconds=0):
        return datetime.fromtimestamp(chain.blocks.timestamp(block) + seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def over_http(query):
        return reported(server.get(f"/api/v1/fees?by=day&{query}", OPS_TOKEN).json(), ["day"])

    for first, last in [*((edge, edge) for edge in edges[:6]), *(sorted(random.sample(edges, 2)) for _ in range(30))]:
        expected = summed(chain, [bet for bet in bets if first <= block_of(bet) <= last], ["day"])
        assert over_http(f"from_block={first}&to_block={last}") == expected
        assert over_http(f"from={iso(first)}&to={iso(last, 1)}") == expected
    second_day = [bet for bet in bets if 43_200 <= block_of(bet) < 86_400]
    assert over_http("from=2026-01-31&to=2026-01-31") == summed(chain, second_day, ["day"])
    assert over_http("to=2020-01-01") == over_http("from=2030-01-01") == over_http(f"from_block={10**9}") == {}


def test_only_final_blocks_count_unless_asked(project, played):
    chain, bets = played
    final = [bet for bet in bets if block_of(bet) <= chain.finalized]
    assert 0 < len(final) < len(bets)
    assert reported(project.json("fees")) == summed(chain, final)
    for end in ("--to-block", chain.head), ("--to", "2026-02-01"):
        refused = project.run("fees", *end)
        assert refused.status == 2
        assert f"final to block {chain.finalized}" in refused.err
        assert reported(project.json("fees", *end, "--partial")) == summed(chain, final)
    assert reported(project.json("fees", "--to-block", chain.head, "--include-unfinalized")) == summed(chain, bets)


@pytest.mark.parametrize("casino", [Yolo, BetSwirl])
def test_each_recipients_fees(project, casino):
    chain = Chain(genesis_time=JANUARY_30)
    casino, bets = casino(chain), []
    for _ in range(4):
        bets += casino.play(25, fault_rate=0.2)
        chain.mine(RUN - 30)
    sync(project, chain)
    first, last = block_of(bets[10]), block_of(bets[90])
    expected = Counter()
    for bet in bets[10:91]:
        for side in "booked", "due":
            fees = getattr(bet, side).fees
            expected.update({(*key_of(chain, bet, ["day"]), name, side): fee for name, fee in fees.items()})
    rows = project.json("fees", "--by", "recipient,day", "--from-block", first, "--to-block", last)
    sums = {(r["currency"], r["day"], r["recipient"], side): int(r[side]) for r in rows for side in ("booked", "due")}
    assert +Counter(sums) == +expected


def test_sums_are_exact_past_a_word(project):
    chain = Chain()
    casino, bets = Yolo(chain), []
    for number in range(40):
        bets.append(casino.settle(casino.place(Flipper(), 2**254 + number), [True]))
        chain.mine(RUN // 10)
    sync(project, chain)
    [row] = project.json("fees", "--from-block", 1)
    assert int(row["wagered"]) == 10 * 2**256 + 780
    assert reported([row]) == summed(chain, bets)
    assert project.sql("SELECT sum(paid)::text FROM v_daily_fees") == [(row["paid"],)]


def test_an_unverifiable_bet_counts_as_booked_in_both_columns(project):
    chain = Chain()
    casino = Yolo(chain)
    bet = casino.place(Flipper(), 10_000)
    casino.settle(bet, [True])
    with Node(chain) as node:
        project.follow(chain, node, start_block=chain.head).json("sync")
    [row] = project.json("fees")
    assert (row["bets"], row["unverified_bets"], row["symbol"]) == (1, 1, "ETH")
    assert [row[name] for name in SUMS[2:]] == ["19600", "200", "200"] * 2


def test_the_sql_views_agree_with_the_chain(project, played):
    chain, bets = played
    sums = ", ".join(f"sum({name})::text AS {name}" for name in SUMS)
    day = "(time AT TIME ZONE 'UTC')::date AS day"
    for view in "v_daily_fees", f"(SELECT *, {day}, 1 AS bets FROM v_bets WHERE status <> 'refunded') AS settled":
        rows = project.sql(f"SELECT currency, day::text, game, {sums} FROM {view} GROUP BY 1, 2, 3")
        named = [dict(zip(("currency", "day", "game", *SUMS), row, strict=True)) for row in rows if row[3] != "0"]
        assert reported(named, ["day", "game"]) == summed(chain, bets, ["day", "game"])
    findings = set(project.sql("SELECT tx_hash, kind FROM v_findings"))
    assert findings == {(bet.tx_hash, bet.finding) for bet in bets if bet.finding}


def test_the_pool_history_view_has_each_days_closing_assets(project):
    chain = Chain(genesis_time=JANUARY_30)
    pool = Pool(chain)
    pool.deposit(ZERO_ADDRESS[:-1] + "1", 10**21)
    Yolo(chain, pools=[pool]).play(10, gap_blocks=5_000)
    sync(project, chain)
    history = dict(project.sql("SELECT block_number, assets::text FROM v_pool_history"))
    assert [int(history[block]) for block in (43_199, 86_399)] == [pool.assets(43_199), pool.assets(86_399)]
