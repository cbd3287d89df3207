"""BetSwirl through the real commands. Expected values are real bets, worked examples, or the scripted contracts'."""

import csv
from dataclasses import replace
from unittest.mock import patch

import pytest

from tests.scripted import faults
from tests.scripted.abi import ZERO_ADDRESS, address_of, event
from tests.scripted.bank import ADDRESS as BANK
from tests.scripted.bank import Split
from tests.scripted.betswirl import ADDRESSES, AFFILIATE, PLAYER, BetSwirl
from tests.scripted.betswirl_games import CoinToss, Dice, Keno, Roulette, Weighted
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.records import expected
from tests.scripted.server import refusal

ETH = 10**18
GAMES = {game.__name__: game for game in ADDRESSES}


@pytest.fixture
def chain():
    return Chain()


@pytest.fixture
def casino(chain):
    return BetSwirl(chain)


@pytest.fixture
def node(chain):
    with Node(chain) as node:
        yield node


@pytest.fixture
def sync(project, chain, node):
    """Returns the counts of bets that are not zero."""
    return lambda **options: counts(project.follow(chain, node, **options).json("sync"))


def counts(status):
    """These tests are about amounts. The games have no coordinator, so a right bet with a draw is only partial."""
    bets = dict(status["bets"])
    bets["verified"] += bets.pop("partial")
    return {name: count for name, count in bets.items() if count}


def findings(project):
    kinds = {}
    for finding in project.json("findings"):
        kinds[finding["tx_hash"]] = sorted([*kinds.get(finding["tx_hash"], []), finding["kind"]])
    return kinds


def reasons(project):
    return {reason for (reason,) in project.sql("SELECT reason FROM bets WHERE reason IS NOT NULL")}


def win(casino, fault=None, **terms):
    return casino.settle(casino.place(CoinToss(), ETH, **terms), [True], fault)


def lose(casino):
    return casino.settle(casino.place(CoinToss(), ETH), [False])


def shift_word(transaction, log_number, word, change):
    log = transaction.logs[log_number]
    words = [int.from_bytes(log.data[start : start + 32]) for start in range(0, len(log.data), 32)]
    words[word] += change
    transaction.logs[log_number] = log._replace(data=b"".join(each.to_bytes(32) for each in words))


def assert_as_scripted(project, chain):
    truth = expected(chain)
    status = project.json("status")
    assert (status["bets"], status["rounds"]) == (truth.bets, truth.rounds)
    assert findings(project) == truth.findings
    for row in project.json("fees"):
        assert {name: int(row[name]) for name in truth.fees[row["currency"]]} == truth.fees[row["currency"]]


@pytest.mark.parametrize("change", [0, 1, -1])
def test_real_bets_verify_to_the_wei(project, chain, casino, sync, shared_data, change):
    """The rows have no Bank logs, so the Bank is not followed. A payout of 0 cannot be one wei less."""
    chain.contracts[BANK].kind = None
    rows = list(csv.DictReader(shared_data("betswirl_bets.csv").read_text().splitlines()))
    rows = [row for row in rows if int(row["payout"]) + change >= 0]
    rolls = []
    for row in rows:
        game, token = GAMES[row["game"]], row["token"]
        wager = game(bool(int(row["input"])) if game is CoinToss else int(row["input"]))
        casino.set_edge(game, int(row["house_edge"] or 100), token)
        bet = casino.place(wager, int(row["bet_amount"]), int(row["bet_count"]), currency=token)
        rolled = [bool(int(each)) if game is CoinToss else int(each) for each in row["rolled"].split(";")]
        amounts = {"totalBetAmount": int(row["total_bet_amount"]), "payout": int(row["payout"]) + change}
        key = {"id": bet.id, "receiver": PLAYER, "token": token}
        kind = f"betswirl.{row['game'].lower()}"
        rolls.append(
            chain.emit(event(kind, "Roll", ADDRESSES[game], rolled=rolled, **key, **amounts, **wager.fields()))
        )

    assert sync() == {"mismatched" if change else "verified": len(rows)}
    assert findings(project) == ({roll.hash: ["rounding"] for roll in rolls} if change else {})


def test_random_play_gives_exactly_the_planted_findings(project, chain, sync):
    casino = BetSwirl(chain, currencies=(ZERO_ADDRESS, chain.deploy_token("BETS")))
    settlements = casino.play(600, fault_rate=0.1)
    casino.refund(casino.place(Dice(), rounds=3))
    casino.refund(casino.place(Dice(), ETH, rounds=3), amount=ETH)
    casino.settle(casino.place(Roulette(), rounds=4), fault="stop_rule")
    casino.place(Keno())
    sync()

    assert len({settlement.game for settlement in settlements}) == 5
    assert_as_scripted(project, chain)


def test_a_worked_example_shows_in_fees_and_explain(project, casino, sync):
    """1 ETH at 2× and 3% is a fee of 0.06, split 20, 30, 25, 15 and 10%. The second win's goes 60% and 4 × 10%."""
    bet = casino.place(CoinToss(), ETH)
    first = win(casino)
    casino.bank.set_split(ZERO_ADDRESS, Split(6_000, 1_000, 1_000, 1_000, 1_000))
    casino.settle(bet, [True])
    assert sync() == {"verified": 2}

    [explained] = project.json("explain", first.tx_hash)["bets"]
    milli = {"payout": 1_940, "lp": 12, "dividend": 18, "affiliate": 15, "treasury": 9, "team": 6}
    assert explained["expected"] == explained["actual"] == {name: str(n * 10**15) for name, n in milli.items()}
    assert explained["choice"] == {"face": "1", "houseEdge": "300"}
    rows = project.json("fees", "--by", "recipient")
    milli = {"lp": 48, "dividend": 24, "affiliate": 21, "treasury": 15, "team": 12}
    assert {r["recipient"]: (int(r["booked"]), int(r["due"])) for r in rows} == {
        name: (n * 10**15,) * 2 for name, n in milli.items()
    }


def test_a_finding_reads_as_a_sentence(project, casino, sync):
    win(casino, "multiplier")
    sync()
    [finding] = project.json("findings")
    assert finding["message"].startswith("CoinToss paid 2.134")
    assert "(multiplier 2.2, not 2)" in finding["message"]


def test_stops_end_play_exactly_when_reached(project, casino, sync):
    casino.settle(casino.place(CoinToss(), ETH, 5, stop_gain=2 * ETH), [1, 1])
    casino.settle(casino.place(CoinToss(), ETH, 5, stop_loss=2 * ETH), [0, 0])
    casino.settle(casino.place(CoinToss(), ETH, 3, stop_gain=2 * ETH + 1), [1, 1, 0])
    ignored = casino.settle(replace(casino.place(CoinToss(), ETH, 3, stop_gain=2 * ETH), stop_gain=0), [1, 1, 0])
    assert sync() == {"verified": 3, "mismatched": 1}
    assert findings(project) == {ignored.tx_hash: ["stop_rule"]}


@pytest.mark.parametrize("change", [0, 1, -1])
def test_a_win_is_capped_at_the_bankroll(project, chain, sync, change):
    casino = BetSwirl(chain, bankroll=10 * ETH)
    capped = casino.settle(casino.place(Dice(99), ETH), [100])
    shift_word(capped.transaction, -1, 3, change)
    assert capped.due.payout == 1_067 * ETH // 100
    assert sync() == {"mismatched" if change else "verified": 1}
    assert findings(project) == ({capped.tx_hash: ["rounding"]} if change else {})


def change_edges_around_bets(chain, casino):
    other = address_of("another affiliate")
    bets = [casino.place(CoinToss()), casino.place(CoinToss(), affiliate=ZERO_ADDRESS)]
    for change in (
        lambda: casino.set_edge(CoinToss, 400),
        lambda: casino.set_affiliate_edge(CoinToss, 700),
        lambda: casino.set_edge(CoinToss, 200),
        lambda: casino.set_affiliate_edge(CoinToss, 0),
        lambda: casino.set_edge(CoinToss, 0),
    ):
        with chain.block():
            bets += [casino.place(CoinToss()), casino.place(CoinToss(), affiliate=other)]
            change()
            bets += [casino.place(CoinToss()), casino.place(CoinToss(), affiliate=other)]
        bets.append(casino.place(CoinToss(), affiliate=other))
    return bets


@pytest.mark.parametrize("is_late", [False, True])
def test_the_edge_is_the_one_at_placement(project, chain, casino, sync, is_late):
    casino.set_affiliate_edge(CoinToss, 900, affiliate=address_of("another affiliate"))
    start_block = chain.head + 1 if is_late else None
    bets = change_edges_around_bets(chain, casino)
    assert {bet.edge_bps for bet in bets} == {0, 200, 300, 400, 700, 900}
    assert sync(start_block=start_block) == {"pending": len(bets)}
    for bet in bets:
        casino.settle(bet, [True])
    assert sync(start_block=start_block) == {"verified": len(bets)}

    project.edit('rpc = ["http', '# rpc = ["http')
    assert counts(project.json("reverify")) == {"verified": len(bets)}


def test_each_roll_of_a_transaction_gets_its_own_bank_entry(project, chain, casino, sync):
    bets = [casino.place(CoinToss(), stake) for stake in (ETH, 2 * ETH, 3 * ETH)]
    with chain.transaction():
        casino.settle_other_game(ETH, 5 * ETH)
        casino.settle(bets[0], [False])
        casino.settle(bets[1], [True], "fee_split")
        casino.settle_other_game(ETH, ETH // 2)
        casino.settle(bets[2], [True])
        casino.settle_other_game(ETH, 0)
    assert sync() == {"verified": 2, "mismatched": 1}
    assert_as_scripted(project, chain)


def test_gaps_in_the_banks_logs_are_never_verified(project, chain, casino, sync):
    no_allocation, wrong_amount = win(casino), lose(casino)
    del no_allocation.transaction.logs[0]
    shift_word(wrong_amount.transaction, 0, 1, -ETH // 2)
    bets = [casino.place(CoinToss(), ETH) for _ in range(2)]
    with chain.transaction() as no_entry:
        for bet in bets:
            casino.settle(bet, [False])
    del no_entry.logs[2]

    assert sync() == {"mismatched": 2, "verified": 1, "unverifiable": 1}
    assert reasons(project) == {"the Bank logged nothing for it"}
    assert findings(project) == {
        no_allocation.tx_hash: ["multiplier", "pool_balance"],
        wrong_amount.tx_hash: ["transfer"],
    }


def test_a_theft_of_one_wei_shows_at_the_next_balance(project, chain, casino, sync):
    for settle in (win, lose, lambda _: casino.settle_other_game(ETH, 0)):
        casino.bank.steal(ZERO_ADDRESS, 1)
        settle(casino)
        win(casino)
    casino.bank.steal(ZERO_ADDRESS, ETH)
    win(casino)
    sync()
    assert_as_scripted(project, chain)
    found = project.json("findings")
    assert [int(f["expected"]["assets"]) - int(f["actual"]["assets"]) for f in found] == [1, 1, 1, ETH]
    assert {f["severity"] for f in found} == {"warning"}


def test_a_theft_with_no_bet_after_it_is_found_once_and_in_its_block(project, chain, casino, sync):
    def losses():
        return [
            (f["block_number"], int(f["expected"]["assets"]) - int(f["actual"]["assets"]))
            for f in project.json("findings")
        ]

    win(casino)
    chain.mine(300)
    casino.bank.steal(ZERO_ADDRESS, 7 * ETH)
    theft = [(chain.head, 7 * ETH)]
    chain.mine(200)
    sync()
    assert losses() == theft
    [pool] = [each for each in project.json("pools", "--include-unfinalized") if each["currency"] == ZERO_ADDRESS]
    assert int(pool["assets"]) == casino.bank.balance(ZERO_ADDRESS)
    win(casino)
    sync()
    project.json("reverify")
    assert losses() == theft


def test_repair_takes_back_a_banks_loss_that_a_node_made_up(project, chain, casino, node, sync):
    win(casino)
    chain.mine(100)
    sync()
    chain.mine(1)
    read = chain.state.read
    with patch.object(chain.state, "read", lambda key, block=None: 1 if key[1] == "getBalance" else read(key, block)):
        sync()
    assert {each["kind"] for each in project.json("findings")} == {"pool_balance"}
    project.json("repair", "--from-block", 0, "--to-block", chain.head)
    assert project.json("findings") == []


def test_pools_follows_the_bankroll(project, chain, sync):
    casino = BetSwirl(chain, bankroll=100 * ETH)
    win(casino)
    sync()
    casino.bank.deposit(ZERO_ADDRESS, 7 * ETH)
    casino.bank.withdraw(ZERO_ADDRESS, 2 * ETH)
    lose(casino)
    sync()
    [pool] = project.json("pools")
    assert (pool["bets"], int(pool["fee_income"]), int(pool["luck"])) == (2, 12 * 10**15, 0)
    history = [int(assets) // 10**15 for (assets,) in project.sql("SELECT assets FROM ledger ORDER BY block_number")]
    assert history == [100_000, 99_012, 106_012, 104_012, 105_012]
    assert int(pool["assets"]) == casino.bank.balance(ZERO_ADDRESS)
    assert findings(project) == {}


@pytest.mark.parametrize("is_late", [False, True])
def test_rules_follow_a_reorg(project, chain, casino, sync, is_late):
    chain.finality_depth = 50
    start_block = chain.head + 1 if is_late else None
    chain.mine(5)
    fork = chain.head
    for edge_bps in (500, 800):
        chain.reorg(chain.head - fork)
        if edge_bps == 500:
            casino.set_affiliate_edge(CoinToss, 900)
            casino.bank.set_split(ZERO_ADDRESS, Split(0, 2_500, 2_500, 2_500, 2_500))
            casino.set_keno(20, 6)
        casino.set_edge(Keno, edge_bps)
        win(casino)
        casino.settle(casino.place(Keno()))
        chain.mine(edge_bps // 100)
        assert sync(start_block=start_block) == {"verified": 2}
        assert findings(project) == {}


def test_a_late_start_reads_each_rule_once(project, chain, casino, node, sync):
    casino.set_affiliate_edge(Dice, 800)
    start_block = chain.head + 1
    casino.play(300, fault_rate=0.05)
    sync(start_block=start_block)
    assert_as_scripted(project, chain)
    # Games × affiliates, Keno's table, three others and the split. Two games are asked twice for a coordinator.
    assert node.calls["eth_call"] <= 5 * 2 + 1 + 3 + 1 + 2 * 2 * 3


def test_a_pruned_node_is_not_asked_about_each_old_bet(project, chain, casino, node, sync):
    start_block = chain.head + 1
    casino.play(200)
    chain.mine(200)
    recent = win(casino)
    node.state_depth = 128
    sync(start_block=start_block)
    assert node.calls["eth_call"] + node.calls["eth_getCode"] < 60
    assert project.json("explain", recent.tx_hash)["bets"][0]["checks"]["amounts"] == "passed"
    assert findings(project) == {}


@pytest.mark.parametrize("has_old_logs", [True, False], ids=["from earlier events", "from the state at the head"])
def test_rates_are_found_with_no_old_state(has_old_logs, project, chain, casino, node, sync):
    start_block = chain.head + 1
    win(casino)
    lose(casino)
    casino.settle(casino.place(Weighted()))
    faulty = win(casino, "fee_total")
    chain.mine(200)
    node.state_depth = 128
    node.hooks.append(faults.publicnode(0 if has_old_logs else start_block))
    assert sync(start_block=start_block) == {"verified": 3, "mismatched": 1}
    assert findings(project) == {faulty.tx_hash: ["fee_total"]}


def test_a_rate_that_has_changed_since_is_not_taken_from_the_head(project, chain, casino, node, sync):
    start_block = chain.head + 1
    win(casino)
    casino.bank.set_split(ZERO_ADDRESS, Split(5_000, 500, 1_500, 2_000, 1_000))
    chain.mine(200)
    node.state_depth = 128
    node.hooks.append(faults.publicnode(start_block))
    assert sync(start_block=start_block) == {"unverifiable": 1}

    node.state_depth = None
    project.json("repair", "--from-block", start_block, "--to-block", chain.head)
    assert counts(project.json("status")) == {"verified": 1}
    assert findings(project) == {}


def test_old_state_refused_in_unknown_words_does_not_stop_the_sync(chain, casino, node, sync):
    start_block = chain.head + 1
    casino.place(CoinToss())
    node.hooks.append(faults.only("eth_call", lambda call, _: refusal(1, "no") if call.params[1] != "latest" else None))
    assert sync(start_block=start_block) == {"pending": 1}


def test_a_node_that_lost_the_rule_events_causes_no_false_finding(project, chain, casino, node, sync):
    casino.set_affiliate_edge(CoinToss, 700)
    oldest_block = chain.head + 1
    win(casino)
    node.hooks.append(faults.on_logs(lambda logs: [log for log in logs if int(log["blockNumber"], 16) >= oldest_block]))
    assert sync() == {"verified": 1}


@pytest.mark.parametrize("is_late", [False, True])
def test_a_roll_with_no_placement_is_an_orphan_unless_that_came_before_the_start(project, chain, casino, sync, is_late):
    bet = casino.place(CoinToss())
    if not is_late:
        chain.transactions[-1].logs.clear()
    start_block = chain.head + 1 if is_late else None
    roll = casino.settle(bet, [True])
    assert sync(start_block=start_block) == {"unverifiable": 1}
    assert findings(project) == ({} if is_late else {roll.tx_hash: ["orphan"]})


def test_a_bet_closed_twice_is_reported(project, casino, sync):
    bet = casino.place(CoinToss())
    casino.refund(bet)
    again = casino.settle(bet, [True])
    sync()
    assert findings(project) == {again.tx_hash: ["double_settlement"]}


def test_results_outside_the_rules_are_invalid(project, casino, sync):
    zero_weight = casino.add_weighted_config([1, 0], [10_000, 10_000])
    cases = [(Dice(), 101), (Roulette(), 37), (Keno(), 0b111), (Weighted(zero_weight), 1)]
    rolls = [casino.settle(casino.place(wager), [rolled]) for wager, rolled in cases]
    rolls.append(casino.settle(replace(casino.place(Dice()), player=AFFILIATE)))
    rolls.append(casino.settle(replace(casino.place(Dice(50)), wager=Dice(10))))
    sync()
    assert findings(project) == {roll.tx_hash: ["invalid_bet"] for roll in rolls}


@pytest.mark.parametrize(("weights", "multipliers"), [([1, 1], [20_000]), ([1], [20_000, 0])])
def test_a_bet_on_a_table_whose_lists_differ_in_length_is_invalid(project, casino, sync, weights, multipliers):
    table = {"configId": 0, "gameId": 1, "weights": weights, "multipliers": multipliers}
    casino.chain.emit(event("betswirl.weighted", "GameConfigAdded", ADDRESSES[Weighted], **table))
    roll = casino.settle(casino.place(Weighted()), [0])
    sync()
    assert findings(project) == {roll.tx_hash: ["invalid_bet"]}


def test_malformed_rule_events_do_not_stop_the_sync(project, chain, casino, sync):
    rule_logs = [log for log in chain.transactions[0].logs if log.address != BANK]
    garbled = chain.emit(*(log._replace(data=log.data[:-1]) for log in rule_logs))
    win(casino)
    tables = [([], []), ([1], [1, 2]), ([0, 0], [1, 1]), ([1], [0]), ([2**64 - 1, 1], [2**64 - 1, 0])]
    for weights, multipliers in tables:
        table = {"weights": weights, "multipliers": multipliers}
        chain.emit(event("betswirl.weighted", "GameConfigAdded", ADDRESSES[Weighted], configId=0, gameId=1, **table))
        casino.settle(casino.place(Weighted()), [0])
    for size in (0, 2**128 - 1):
        table = {"token": ZERO_ADDRESS, "newBiggestNumber": size, "newMaxNumbers": size}
        chain.emit(event("betswirl.keno", "TokenConfigUpdated", ADDRESSES[Keno], **table))
        casino.settle(casino.place(Keno()))
    casino.set_edge(Dice, 3_501)
    casino.settle(casino.place(Dice()))
    rates = dict.fromkeys(Split._fields, 65_535)
    chain.emit(event("betswirl.bank", "SetTokenHouseEdgeSplit", BANK, token=ZERO_ADDRESS, **rates))
    win(casino)

    assert sync() == {"verified": 2, "mismatched": 8}
    assert findings(project)[garbled.hash] == ["undecodable"] * len(rule_logs)
