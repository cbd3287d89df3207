"""Law 4: each excuse prevents a false page, and a thief cannot use it."""

import pytest

from tests.own_casino import (
    ALICE,
    BOB,
    COIN,
    COIN_ABI,
    GAME,
    PLACED,
    SETTLED,
    bets_of,
    edited,
    log,
    toss,
    write_rule,
)
from tests.scripted import faults
from tests.scripted.abi import ZERO_ADDRESS, address_of
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.pool import Pool
from tests.verifier.cash.test_cash_blame import Table
from tests.verifier.rules.test_rule_shapes import (
    DRAWN,
    EVERYTHING,
    LEFT,
    POT,
    ROUNDS,
    ROUNDS_ABI,
    ROUNDS_PLACED,
    ROUNDS_SETTLED,
)

pytestmark = pytest.mark.usefixtures("short_pauses")
DAY = 86_400


@pytest.fixture
def chain():
    chain = Chain()
    chain.deploy(GAME, "rules.py:Coin", check_transfers=False, currency=ZERO_ADDRESS)
    return chain


def sync(project, chain, *hooks, rule=COIN, abi=COIN_ABI, **options):
    """On a node with no old state. Returns the kinds of the findings."""
    chain.mine(20)
    with Node(chain, *hooks, state_depth=options.pop("state_depth", 5)) as node:
        write_rule(project.follow(chain, node, **options).folder, EVERYTHING + rule, Coin=abi)
        project.json("sync")
    return [finding["kind"] for finding in project.json("findings") if finding["kind"] != "stuck"]


def paid_by(pool, *logs, change):
    with pool.chain.transaction():
        pool.chain.emit(*logs)
        pool.add("totalAssets", amount=change)


# Bets that may have been placed before the first block read.


def test_the_earlier_logs_tell_an_old_bet_from_one_that_was_never_placed(project, chain):
    chain.emit(log(PLACED, 1, ALICE, 1_000, 1))
    chain.mine(5_000, seconds=600)
    start_block = chain.head
    chain.emit(log(SETTLED, 1, 1, 1_980))
    forged = chain.emit(log(SETTLED, 2, 1, 1_980))
    assert sync(project, chain, start_block=start_block) == ["orphan"]
    assert project.json("findings")[0]["tx_hash"] == forged.hash
    assert project.json("reverify")["findings"]["critical"] == 1


@pytest.mark.parametrize(
    ("result", "payout", "kinds"), [(1, 1_980, []), (1, 10**6, ["multiplier"]), (0, 1_980, ["outcome"])]
)
def test_an_old_bet_that_the_earlier_logs_show_is_excused_only_what_it_won(project, chain, result, payout, kinds):
    chain.emit(log(PLACED, 1, ALICE, 1_000, 1))
    chain.mine(5)
    start_block = chain.head
    chain.emit(log(SETTLED, 1, result, payout))
    assert sync(project, chain, start_block=start_block) == kinds
    assert bets_of(project) == {"mismatched" if kinds else "unverifiable": 1}


@pytest.mark.parametrize("payouts", [(1_980, 19_800), (19_800, 1_980), (0, 19_800), (1_980, 19_800, 19_800)])
def test_an_old_bet_may_share_its_key_with_one_that_was_seen(project, chain, payouts):
    chain.emit(log(PLACED, 7, ALICE, 1_000, 1))
    chain.mine(5)
    start_block = chain.head
    chain.emit(log(PLACED, 7, ALICE, 10_000, 1))
    for payout in payouts:
        chain.emit(log(SETTLED, 7, int(payout > 0), payout))
    assert sync(project, chain, start_block=start_block) == ["double_settlement"] * (len(payouts) - 2)


def test_an_old_bet_that_was_paid_before_the_start_cannot_be_paid_again(project, chain):
    toss(chain, 1)
    start_block = chain.head + 1
    chain.emit(log(SETTLED, 1, 1, 1_980))
    assert sync(project, chain, start_block=start_block) == ["orphan"]


@pytest.mark.parametrize(
    ("days", "attribute", "kinds"), [(6, "", []), (8, "", ["orphan"]), (8, "    longest_open_days = 30\n", [])]
)
def test_with_no_earlier_logs_an_unseen_bet_is_excused_for_a_stated_time(project, chain, days, attribute, kinds):
    chain.mine(10)
    start_block = chain.head
    chain.mine(days, seconds=DAY)
    chain.emit(log(SETTLED, 2, 1, 1_980))
    assert sync(project, chain, faults.publicnode(start_block), rule=COIN + attribute, start_block=start_block) == kinds
    assert [row["amount"] for row in project.json("status")["unchecked_paid"]] == ["1980"]


def test_long_after_a_skip_only_a_bet_that_was_open_before_it_is_excused(project, chain):
    chain.emit(log(PLACED, 1, ALICE, 1_000, 1))
    sync(project, chain)
    first = chain.head + 1
    chain.mine(300)
    last = chain.head
    chain.mine(8, seconds=DAY)
    chain.emit(log(SETTLED, 1, 1, 1_980))
    forged = chain.emit(log(SETTLED, 2, 1, 1_980))
    with Node(chain) as node:
        project.follow(chain, node).json("skip", "--from-block", first, "--to-block", last)
    assert sync(project, chain, faults.publicnode(last + 1)) == ["orphan"]
    assert project.json("findings", "--kind", "orphan")[0]["tx_hash"] == forged.hash


# A pool's audit, beside bets that it could not book.


@pytest.mark.parametrize("names_currency", [True, False])
@pytest.mark.parametrize("payout", [0, 1_980])
def test_an_unseen_bet_excuses_its_own_payout_and_no_other_loss(project, chain, payout, names_currency):
    if not names_currency:
        del chain.contracts[GAME].settings["currency"]
    pool = Pool(chain)
    pool.deposit(BOB, 1_000_000)
    assert sync(project, chain, state_depth=None) == []
    paid_by(pool, log(SETTLED, 9, int(payout > 0), payout), change=-payout)
    assert sync(project, chain) == ["orphan"]
    paid_by(pool, log(SETTLED, 10, int(payout > 0), payout), change=-payout)
    pool.steal(1)
    assert sorted(sync(project, chain)) == ["orphan", "orphan", "pool_balance"]


@pytest.mark.parametrize(("stolen", "severity"), [(100_000, "warning"), (100_001, "critical"), (1_000_000, "critical")])
def test_a_fall_of_over_a_tenth_is_critical_in_a_pool_that_is_not_complete(project, chain, stolen, severity):
    pool = Pool(chain)
    pool.deposit(BOB, 1_000_000)
    pool.steal(stolen)
    sync(project, chain, state_depth=None)
    assert [(each["kind"], each["severity"]) for each in project.json("findings")] == [("pool_balance", severity)]


MISSPELT = edited("Settlement(id, result, payout)", "Settlement(id, result, payuot=payout)")


@pytest.mark.parametrize(("stolen", "kinds"), [(0, {"rule_error"}), (5_000, {"rule_error", "pool_balance"})])
def test_a_settlement_that_its_rule_cannot_read_excuses_what_its_bet_could_win(project, chain, stolen, kinds):
    pool = Pool(chain, complete=True)
    pool.deposit(BOB, 100_000)
    for bet_id in range(39):
        chain.emit(log(PLACED, bet_id, ALICE, 1_000, 1))
        paid_by(pool, log(SETTLED, bet_id, 1, 1_980), change=-980 - stolen * (bet_id == 20))
    assert set(sync(project, chain, rule=MISSPELT, state_depth=None)) == kinds
    assert bets_of(project) == {"unverifiable": 39}


# Logs that the rule could not read.

FAILS_TO_PLACE = edited("side=side", "side=side // (id - 1)")


def test_a_placement_that_its_rule_cannot_read_excuses_one_settlement(project, chain):
    toss(chain, 1)
    forged = chain.emit(log(SETTLED, 2, 1, 1_980))
    assert sync(project, chain, rule=FAILS_TO_PLACE) == ["rule_error", "orphan"]
    assert project.json("findings", "--kind", "orphan")[0]["tx_hash"] == forged.hash


def test_a_placement_that_its_rule_cannot_read_excuses_no_other_open_bet(project, chain):
    chain.emit(log(PLACED, 2, BOB, 1_000, 1))
    toss(chain, 1)
    chain.emit(log(SETTLED, 2, 1, 5_000))
    assert sync(project, chain, rule=FAILS_TO_PLACE) == ["rule_error", "multiplier"]


def test_a_turn_whose_handler_fails_accuses_nobody_and_excuses_one_settlement(project, chain):
    raised = "event Raised(uint256 indexed id, uint256 more)"
    handler = '\n    @on("Raised")\n    def raise_(self, id, more):\n        return Turn(id, stake=more // 0)\n'
    chain.emit(log(PLACED, 1, ALICE, 1_000, 1))
    chain.emit(log(raised, 1, 500))
    chain.emit(log(SETTLED, 1, 1, 2_970))
    options = {"rule": COIN + handler, "abi": [*COIN_ABI, raised]}
    assert sync(project, chain, **options) == ["rule_error"]
    chain.emit(log(SETTLED, 1, 1, 2_970))
    assert sync(project, chain, **options) == ["rule_error", "double_settlement"]


@pytest.mark.parametrize("rounds", ['unknown("it is secret")', "rounds // 0"])
def test_a_bet_whose_rounds_are_unknown_is_not_accused_of_returning_its_unplayed_stakes(project, rounds):
    table = Table(project, "token")
    with table.chain.transaction():
        table.send(ALICE, GAME, 3_000)
        table.chain.emit(log(ROUNDS_PLACED, 1, ALICE, 1_000, 3))
    with table.chain.transaction():
        table.send(GAME, ALICE, 2_000)
        table.chain.emit(log(ROUNDS_SETTLED, 1, [0], 0))
    table.sync(EVERYTHING + ROUNDS.replace("stake, rounds)\n", f"stake, {rounds}, stop_loss=1)\n"), Coin=ROUNDS_ABI)
    assert bets_of(project) == {"unverifiable": 1}
    assert {kind for kind, *_ in table.findings()} <= {"rule_error"}


# Groups that the first block cuts in two.


def play_pot(chain, first_id, *, extra=0):
    """Of 1,000 in the pot, 400 back the winning side. Returns the block of its second bet."""
    stakes = (600, 0), (100, 1), (300, 1)
    placed = [chain.emit(log(PLACED, first_id + n, ALICE, *each)) for n, each in enumerate(stakes)]
    chain.emit(log(DRAWN, 1))
    chain.emit(log(SETTLED, first_id + 1, 1, 250))
    chain.emit(log(SETTLED, first_id + 2, 1, 750 + extra))
    return placed[1].block_number


BY_ROUND = {
    "rule": POT.replace("group=0", "group=id // 10").replace(
        "self.bets(0)", "self.bets(self.log.block_number // 1000)"
    ),
    "abi": [*COIN_ABI, LEFT, DRAWN],
}


@pytest.mark.parametrize("has_earlier_logs", [True, False])
def test_a_pot_that_the_first_block_cuts_in_two_is_unverifiable(project, chain, has_earlier_logs):
    start_block = play_pot(chain, 1)
    hooks = [] if has_earlier_logs else [faults.publicnode(start_block)]
    assert sync(project, chain, *hooks, start_block=start_block, **BY_ROUND) == []
    assert bets_of(project) == {"unverifiable": 2}


@pytest.mark.parametrize("has_earlier_logs", [True, False])
def test_a_later_pot_is_whole_and_is_judged(project, chain, has_earlier_logs):
    start_block = play_pot(chain, 1)
    chain.mine(1_000, seconds=2 if has_earlier_logs else 700)
    play_pot(chain, 11, extra=50)
    hooks = [] if has_earlier_logs else [faults.publicnode(start_block)]
    assert sync(project, chain, *hooks, start_block=start_block, **BY_ROUND) == ["multiplier"]


# Whether the rule is to blame, and what a rule's links bring.


def test_an_event_of_a_link_is_followed_however_the_rule_names_it(project, chain):
    core, bonus = address_of("core"), "event Bonus(uint256 amount)"
    rule = edited("Settlement(id, result, payout)", "Settlement(id, result, payout - self.bonus())")
    rule += f"""
    links = {{"core": ["{bonus}"]}}

    def bonus(self):
        return sum(event.args.amount for event in self.earlier(BONUS))


BONUS = "core.Bonus"
"""
    chain.deploy(core)
    chain.contracts[GAME].settings["links"] = {"core": core}
    chain.emit(log(PLACED, 1, ALICE, 1_000, 1))
    chain.emit(log(bonus, 20, at=core), log(SETTLED, 1, 1, 2_000))
    assert (sync(project, chain, rule=rule), bets_of(project)) == ([], {"verified": 1})


def is_rule_suspect(project):
    return ["the rule is the first suspect" in each["summary"] for each in project.json("incidents")]


@pytest.mark.parametrize(("losses", "is_suspect"), [(2, True), (30, False)])
def test_a_fraud_after_many_right_draws_is_not_put_down_to_the_rule(project, chain, losses, is_suspect):
    for bet_id in range(losses):
        toss(chain, bet_id, result=0, payout=0)
    toss(chain, 99, result=0, payout=1_980)
    sync(project, chain)
    assert any(is_rule_suspect(project)) == is_suspect


def test_cash_that_is_wrong_is_not_put_down_to_the_rule(project):
    table = Table(project, "token")
    for bet_id in range(4):
        table.place(bet_id, 1_000)
        table.settle(bet_id, 1_980, sent=1_000)
    table.place(9, 1_000)
    table.settle(9, 5_000)
    table.sync()
    assert is_rule_suspect(project) == [False, False]
    with table.serving():
        assert "first suspect" not in project.run("try").out
