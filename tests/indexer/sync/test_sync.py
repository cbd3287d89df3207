"""`sync` over a scripted chain: pairing, malformed logs, and rules that change."""

import csv
import json
from dataclasses import replace
from random import Random

import pytest

from tests.harness import DATA
from tests.scripted.abi import Log, address_of
from tests.scripted.chain import Chain
from tests.scripted.config import chain_tables
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.scripted.records import expected
from tests.scripted.yolo import Yolo
from tests.scripted.yolo_games import Flipper, LaserBlast


@pytest.fixture
def chain():
    return Chain(31337, head=100, finality_depth=0)


@pytest.fixture
def casino(chain):
    return Yolo(chain, seed=1)


@pytest.fixture
def node(chain):
    with Node(chain) as node:
        yield node


def counts(status):
    return {name: count for name, count in status["bets"].items() if count}


def found(project):
    return [(finding["kind"], finding["tx_hash"]) for finding in project.json("findings")]


def test_logs_from_a_separate_implementation_give_its_answers(project, chain, casino, node):
    chain.add_logs(json.loads((DATA / "yolo_logs.json").read_text()))
    answers = json.loads((DATA / "yolo_expected.json").read_text())
    status = project.follow(chain, node).json("sync")
    assert (counts(status), status["rounds"]) == (answers["bets"], answers["rounds"])
    assert sorted(found(project)) == sorted((kind, tx_hash) for tx_hash, kind in answers["findings"].items())
    fees = {row["currency"]: row for row in project.json("fees")}
    assert {
        currency: {key: fees[currency][key] for key in sums} for currency, sums in answers["fees"].items()
    } == answers["fees"]
    assert len(fees) == 2


def test_bets_pair_across_restarts(project, chain, casino, node):
    casino.play(120, fault_rate=0.2)
    project.follow(chain, node)
    for block in range(105, chain.head, 37):
        assert project.json("sync", "--to-block", block)["bets"] == expected(chain, block).bets
    assert project.json("sync")["bets"] == expected(chain).bets
    assert {tx_hash: [kind] for kind, tx_hash in found(project)} == expected(chain).findings


@pytest.mark.parametrize("restart", [False, True])
def test_a_second_settlement_is_found_and_its_money_is_counted(project, chain, casino, node, restart):
    first = casino.settle(casino.place(Flipper(True)), [1])
    project.follow(chain, node)
    if restart:
        project.json("sync")
    again = casino.settle_again(first)
    assert counts(project.json("sync")) == {"verified": 1, "unverifiable": 1}
    assert found(project) == [("double_settlement", again.hash)]
    [fees] = project.json("fees")
    assert (fees["wagered"], fees["paid"], fees["unverified_bets"]) == (str(10**17), str(2 * 196 * 10**15), 1)


def test_refunds(project, chain, casino, node):
    casino.refund(casino.place(Flipper(), rounds=3))
    short = casino.refund(casino.place(Flipper(), rounds=3), 10**17)
    bet = casino.place(Flipper(True))
    casino.settle(bet, [0])
    late = casino.refund(bet)
    assert counts(project.follow(chain, node).json("sync")) == {
        "refunded": 1,
        "mismatched": 1,
        "verified": 1,
        "unverifiable": 1,
    }
    assert found(project) == [("refund", short.hash), ("double_settlement", late.hash)]
    refund, again = project.json("findings")
    assert (refund["expected"], refund["actual"]) == ({"payout": str(3 * 10**17)}, {"payout": str(10**17)})
    assert again["actual"]["payout"] == str(10**17)


def test_only_a_bet_that_we_would_have_seen_placed_is_an_orphan(project, chain, casino, node):
    with chain.block():
        early = [casino.place(Flipper()) for _ in range(2)]
    chain.mine(5)
    start_block = chain.head
    for bet in early:
        casino.settle(bet)
    orphan = casino.settle_orphan()
    assert counts(project.follow(chain, node, start_block=start_block).json("sync")) == {"unverifiable": 3}
    assert found(project) == [("orphan", orphan.hash)]


@pytest.mark.parametrize("restart", [False, True])
def test_bets_that_share_a_key_pair_in_order_and_raise_no_false_finding(project, chain, casino, node, restart):
    other = address_of("other")
    with chain.block():
        in_order = [casino.place(Flipper(True), stake) for stake in (10**17, 10**18)]
        swapped = [casino.place(Flipper(True), stake, player=other) for stake in (10**17, 10**18)]
    for bet in [*in_order, swapped[1]]:
        casino.settle(bet, [1])
    project.follow(chain, node)
    if restart:
        project.json("sync")
    casino.settle(swapped[0], [1])
    assert counts(project.json("sync")) == {"verified": 4}
    assert found(project) == []


@pytest.mark.parametrize("restart", [False, True])
def test_a_loss_that_fits_either_bet_does_not_frame_the_other(project, chain, casino, node, restart):
    with chain.block():
        small, large = [casino.place(Flipper(True), stake) for stake in (10**18, 2 * 10**18)]
    casino.settle(large, [0])
    if restart:
        project.follow(chain, node).json("sync")
    casino.settle(small, [1])
    assert counts(project.follow(chain, node).json("sync")) == {"verified": 2}
    assert [(row["wagered"], row["paid"]) for row in project.json("fees")] == [(str(3 * 10**18), str(196 * 10**16))]


def test_a_payout_that_fits_no_pairing_is_held_against_the_nearest(project, chain, casino, node):
    with chain.block():
        small, large = [casino.place(Flipper(True), stake) for stake in (10**18, 2 * 10**18)]
    wrong = casino.settle(replace(large, stake=100 * 10**18), [1])
    casino.settle(small, [1])
    assert counts(project.follow(chain, node).json("sync")) == {"verified": 1, "mismatched": 1}
    [finding] = project.json("findings")
    assert (finding["tx_hash"], finding["severity"]) == (wrong.tx_hash, "critical")
    assert (finding["actual"]["payout"], finding["expected"]["payout"]) == (str(196 * 10**18), str(392 * 10**16))


def test_identical_bets_that_share_a_key_are_still_checked(project, chain, casino, node):
    with chain.block():
        bets = [casino.place(Flipper(True)) for _ in range(2)]
    wrong = casino.settle(bets[0], [1], fault="multiplier")
    assert counts(project.follow(chain, node).json("sync")) == {"mismatched": 1, "pending": 1}
    assert found(project) == [("multiplier", wrong.tx_hash)]


def test_an_undecodable_placement_is_flagged_and_its_settlement_is_no_orphan(project, chain, casino, node):
    with chain.transaction() as transaction:
        bet = casino.place(Flipper())
        transaction.logs[0] = transaction.logs[0]._replace(data=transaction.logs[0].data[:-1])
    casino.settle(bet)
    assert counts(project.follow(chain, node).json("sync")) == {"unverifiable": 1}
    assert found(project) == [("undecodable", transaction.hash)]


def test_a_contract_that_emits_only_unknown_events_is_flagged_once(project, chain, casino, node):
    unknown = Log(casino.addresses[Flipper], ("0x" + "ab" * 32,), b"")
    for _ in range(3):
        for _ in range(9):
            chain.emit(unknown)
        casino.settle(casino.place(Flipper()))
    project.follow(chain, node).json("sync")
    assert found(project) == []
    for _ in range(4):
        for _ in range(7):
            chain.emit(unknown)
        project.json("sync")
    assert [kind for kind, _ in found(project)] == ["unrecognised"]


@pytest.mark.parametrize("seed", range(3))
def test_no_log_however_malformed_stops_the_sync_or_is_dropped(project, chain, node, seed):
    pool, random = Pool(chain), Random(seed)
    casino = Yolo(chain, seed, pools=[pool])
    pool.deposit(address_of("lp"), 10**24)
    for game in casino.addresses.values():
        chain.contracts[game].settings["rules"] = [{"max_bet_factor_bps": 10_000}]

    def damaged(log):
        words = [log.data[start : start + 32] for start in range(0, len(log.data), 32)]
        extreme = random.choice([0, 1, 2, 24, 65_536, 2**31, 2**63, 2**160 - 1, 2**255, 2**256 - 1])
        words[random.randrange(len(words))] = extreme.to_bytes(32)
        shapes = [{"data": log.data[: random.randrange(len(log.data))]}, {"topics": ()}, {"topics": log.topics[:1] * 4}]
        return log._replace(**random.choice(shapes + [{"data": b"".join(words)}] * 12))

    def spoiling(act, *arguments):
        with chain.transaction() as transaction:
            result = act(*arguments)
            transaction.logs[:] = [damaged(log) if random.random() < 0.5 else log for log in transaction.logs]
        return result

    for _ in range(400):
        spoiling(random.choice([casino.settle] * 5 + [casino.refund]), spoiling(casino.place_random))
        spoiling(pool.deposit, address_of("lp"), 10**18)
    project.follow(chain, node).json("sync")
    assert project.sql("SELECT count(*) FROM logs") == [(len(chain.logs()),)]
    for command in ("status", "findings", "fees", "pools", "fairness", "incidents", "reverify"):
        assert project.run(command).status == 0
    for finding in random.sample([each for each in project.json("findings") if each["tx_hash"]], 25):
        assert project.run("explain", finding["tx_hash"]).status == 0


def test_a_log_that_is_not_even_hexadecimal_is_kept_and_flagged(project, chain, casino, node):
    def garble(call, reply):
        if call.method == "eth_getLogs":
            return replace(reply, result=[log | {"data": "0x12z"} for log in reply.result])
        return reply

    casino.place(Flipper())
    node.hooks = [garble]
    project.follow(chain, node).json("sync")
    assert [kind for kind, _ in found(project)] == ["undecodable"]


def test_fees_change_at_a_block(project, chain, casino, node):
    straddling = casino.place(LaserBlast(2, 8))
    casino.set_fees(LaserBlast, 300, 50)
    late = casino.settle(straddling)
    casino.settle(casino.place(LaserBlast(2, 8)))
    assert counts(project.follow(chain, node).json("sync")) == {"verified": 2}

    project.edit("lp_fee_bps", 'applies_at = "placement", lp_fee_bps')
    assert counts(project.json("reverify")) == {"verified": 1, "mismatched": 1}
    assert found(project) == [("fee_total", late.tx_hash)]


@pytest.mark.parametrize("command", ["sync", "reverify"])
def test_stale_verdicts_are_never_shown_as_current(project, chain, casino, node, command):
    settlement = casino.settle(casino.place(Flipper(True)), [1])
    project.follow(chain, node).json("sync")
    project.edit('kind = "yolo.flipper"', 'kind = "yolo.flipper"\nrules = [{ lp_fee_bps = 200 }]')

    status = project.json("status")
    assert (status["chains"][0]["stale"], counts(status)) == (True, {"unverifiable": 1})
    for arguments in (["findings"], ["fees"], ["fairness"], ["pools"], ["explain", settlement.tx_hash]):
        result = project.run(*arguments)
        assert (result.status, result.out, "reverify" in result.err) == (2, "", True)

    assert counts(project.json(command)) == {"mismatched": 1}
    project.edit("lp_fee_bps = 200", "lp_fee_bps = 100")
    assert counts(project.json(command)) == {"verified": 1}
    assert [incident["state"] for incident in project.json("incidents")] == ["retracted"]


def test_several_chains_share_a_database(project, chain, casino, node):
    second = Chain(8453, head=100, finality_depth=0)
    Yolo(second, seed=2).play(30, fault_rate=0.2)
    casino.play(20, fault_rate=0.2)
    with Node(second) as other:
        project.follow(chain, node, extra=chain_tables(second, other.url, name="second")).json("sync")
    for name, each in (("test", chain), ("second", second)):
        assert {row["tx_hash"] for row in project.json("findings", "--chain", name)} == set(expected(each).findings)
        [fees] = project.json("fees", "--chain", name)
        assert int(fees["paid"]) == expected(each).fees[fees["currency"]]["paid"]


def test_findings_can_be_narrowed_and_their_csv_is_exact(project, chain, casino, node):
    settlements = [each for each in casino.play(80, fault_rate=0.5) if each.finding]
    project.follow(chain, node).json("sync")
    one = settlements[0]
    for options, fits in [
        (["--kind", one.finding], lambda each: each.finding == one.finding),
        (["--severity", "info"], lambda each: each.finding == "rounding"),
        (["--game", one.game], lambda each: each.game == one.game),
        (["--player", one.player.upper()], lambda each: each.player == one.player),
        (["--to-block", one.transaction.block_number], lambda each: each is one),
    ]:
        assert [row["tx_hash"] for row in project.json("findings", *options)] == [
            s.tx_hash for s in settlements if fits(s)
        ]
    row = next(csv.DictReader(project.run("findings", "--csv").out.splitlines()))
    assert json.loads(row["expected"]) == {
        name: str(n) for name, n in ({"payout": one.due.payout} | one.due.fees).items()
    }
