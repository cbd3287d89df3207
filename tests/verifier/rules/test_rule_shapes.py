"""Shapes of casino that the examples do not have. Each is synced a block at a time, and again in one go."""

import pytest

from tests.indexing import assert_same_state, stored_state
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
    findings_of,
    log,
    toss,
    write_rule,
)
from tests.scripted.abi import ZERO_ADDRESS, address_of
from tests.scripted.chain import Chain
from tests.scripted.node import Node
from tests.scripted.pool import Pool

OWNED = "event OwnershipTransferred(address indexed previous, address indexed owner)"
CORE = address_of("core")
EVERYTHING = "from countroom.rules import *\n"


@pytest.fixture
def chain():
    chain = Chain()
    chain.deploy(GAME, "rules.py:Coin", {"houseEdge()": ("uint256", 2)}, check_transfers=False)
    return chain


@pytest.fixture
def synced(new_project, chain):
    def sync(rule, **abis):
        whole, stepped = new_project(), new_project()
        with Node(chain) as node:
            for project in (whole, stepped):
                write_rule(project.follow(chain, node).folder, EVERYTHING + rule, **abis)
            whole.json("sync")
            for node.lag_blocks in reversed(range(chain.head - chain.contracts[GAME].first_block)):
                stepped.json("sync")
        clean = stored_state(whole.database_url)
        assert_same_state(stored_state(stepped.database_url), clean)
        stepped.json("reverify")
        assert_same_state(stored_state(stepped.database_url), clean)
        return whole

    return sync


def test_one_event_can_both_place_and_settle(chain, synced):
    flipped = "event Flipped(address player, uint256 stake, bool won, uint256 payout)"
    rule = """
class Coin(Game):
    abi = "Coin.json"

    @on("Flipped")
    def flip(self, player, stake, won, payout):
        return [Bet(player, player, NATIVE, stake), Settlement(player, won, payout)]

    def payout(self, bet, won):
        return 2 * bet.stake * won
"""
    chain.emit(log(flipped, ALICE, 500, True, 1_000), log(flipped, ALICE, 700, False, 0))
    paid_a_loser = chain.emit(log(flipped, ALICE, 300, False, 600))
    project = synced(rule, Coin=[flipped])
    assert bets_of(project) == {"verified": 2, "mismatched": 1}
    assert findings_of(project) == [("outcome", paid_a_loser.hash, "0", "600")]


def test_one_event_can_hold_several_bets(chain, synced):
    flipped = "event Flipped(uint256 id, address player, uint256[] stakes, uint256[] payouts)"
    rule = """
class Coin(Game):
    abi = "Coin.json"

    @on("Flipped")
    def flip(self, id, player, stakes, payouts):
        for place, stake in enumerate(stakes):
            yield Bet((id, place), player, NATIVE, stake)
            yield Settlement((id, place), payouts[place] > 0, payouts[place])

    def payout(self, bet, won):
        return 2 * bet.stake * won
"""
    tx_hash = chain.emit(log(flipped, 1, ALICE, [100, 200, 300, 400], [200, 0, 700, 900])).hash
    project = synced(rule, Coin=[flipped])
    assert bets_of(project) == {"verified": 2, "mismatched": 2}
    assert sorted(findings_of(project)) == [
        ("multiplier", tx_hash, "600", "700"),
        ("multiplier", tx_hash, "800", "900"),
    ]


def test_a_linked_contract_closes_bets_and_holds_the_rate(chain, synced):
    paid = "event Paid(address game, uint256 id, uint8 result, uint256 payout)"
    rule = """
class Coin(Game):
    abi = "Coin.json"
    links = {"core": "Core.json"}

    @on("Placed")
    def place(self, id, player, stake, side):
        return Bet(id, player, NATIVE, stake, side=side)

    @on("core.Paid")
    def settle(self, game, id, result, payout):
        return Settlement(id, result, payout) if game == self.address else None

    def payout(self, bet, result):
        return bet.stake * self.read("core.percent") // 100 if result == bet.side else 0
"""
    chain.deploy(CORE, getters={"percent()": ("uint256", 190)})
    chain.contracts[GAME].settings["links"] = {"core": CORE}
    chain.emit(log(PLACED, 1, ALICE, 1_000, 1), log(PLACED, 2, BOB, 1_000, 1))
    chain.emit(log(paid, address_of("another game"), 1, 1, 77, at=CORE))
    chain.emit(log(paid, GAME, 1, 1, 1_900, at=CORE))
    overpaid = chain.emit(log(paid, GAME, 2, 1, 1_950, at=CORE))
    project = synced(rule, Coin=[PLACED], Core=[paid, "function percent() view returns (uint256)"])
    assert bets_of(project) == {"verified": 1, "mismatched": 1}
    assert findings_of(project) == [("multiplier", overpaid.hash, "1900", "1950")]

    project.edit("core =", "cor =")
    result = project.run("status")
    assert (result.status, "contracts[0].links" in result.err, "core" in result.err) == (2, True, True)


def test_a_bet_placed_before_an_upgrade_is_settled_by_the_new_event(chain, synced):
    upgraded = "event Settled(uint256 indexed id, uint8 result, uint256 payout, uint256 bonus)"
    rule = edited('"Coin.json"', '["V1.json", "V2.json"]')
    rule = edited("def settle(self, id, result, payout)", "def settle(self, id, result, payout, bonus=0)", rule)
    rule = edited("Settlement(id, result, payout)", "Settlement(id, result, payout - bonus)", rule)
    toss(chain, 1)
    chain.emit(log(PLACED, 2, ALICE, 1_000, 1), log(PLACED, 3, BOB, 1_000, 1))
    chain.emit(log(upgraded, 2, 1, 2_000, 20))
    overpaid = chain.emit(log(upgraded, 3, 1, 2_100, 20))
    project = synced(rule, V1=COIN_ABI, V2=[PLACED, upgraded])
    assert bets_of(project) == {"verified": 2, "mismatched": 1}
    assert findings_of(project) == [("multiplier", overpaid.hash, "1980", "2080")]

    write_rule(project.folder, edited("bonus=0", "bonus", rule))
    assert "Give that parameter a default" in project.run("status").err


def test_turns_raise_the_stake_of_an_open_bet(chain, synced):
    raised = "event Raised(uint256 indexed id, uint256 more)"
    handler = """
    @on("Raised")
    def raise_(self, id, more):
        return Turn(id, stake=self.bet(id).stake + more)
"""
    chain.emit(log(PLACED, 1, ALICE, 1_000, 1), log(PLACED, 2, BOB, 1_000, 1))
    chain.emit(log(raised, 1, 500), log(raised, 2, 1_000))
    chain.emit(log(raised, 1, 1_500))
    chain.emit(log(SETTLED, 1, 1, 5_940))
    forgot_the_raise = chain.emit(log(SETTLED, 2, 1, 1_980))
    project = synced(COIN + handler, Coin=[*COIN_ABI, raised])
    assert findings_of(project) == [("multiplier", forgot_the_raise.hash, "3960", "1980")]
    assert [row["wagered"] for row in project.json("fees")] == ["5000"]
    assert "Status: mismatched" in project.run("explain", forgot_the_raise.hash).out


def test_a_remembered_rate_holds_from_its_event_on(chain, synced):
    changed = "event PercentChanged(uint256 percent)"
    handler = """
    percent = 198

    @remember("PercentChanged")
    def set_percent(self, percent):
        self.percent = percent
"""
    toss(chain, 1)
    chain.emit(log(changed, 150))
    toss(chain, 2, payout=1_500)
    at_the_old_rate = toss(chain, 3)
    project = synced(edited("198", "self.percent") + handler, Coin=[*COIN_ABI, changed])
    assert findings_of(project) == [("multiplier", at_the_old_rate, "1500", "1980")]


def test_a_rate_that_changes_with_no_event_is_taken_at_placement(chain, synced):
    rule = edited("198", "(200 - bet.edge)", edited("side=side", 'side=side, edge=self.read("houseEdge")'))
    chain.emit(log(PLACED, 1, ALICE, 1_000, 1))
    chain.write((GAME, "houseEdge"), 10)
    chain.emit(log(SETTLED, 1, 1, 1_980))
    at_the_old_rate = toss(chain, 2)
    assert findings_of(synced(rule)) == [("multiplier", at_the_old_rate, "1900", "1980")]


def test_among_bets_that_share_a_key_a_settlement_takes_the_oldest_that_it_fits(chain, synced):
    for stake in (1_000, 2_000, 3_000):
        chain.emit(log(PLACED, 7, ALICE, stake, 1))
    chain.emit(log(SETTLED, 7, 1, 3_960))
    chain.emit(log(SETTLED, 7, 1, 1_980))
    fits_none = chain.emit(log(SETTLED, 7, 1, 6_000))
    project = synced(COIN)
    assert bets_of(project) == {"verified": 2, "mismatched": 1}
    assert findings_of(project) == [("multiplier", fits_none.hash, "5940", "6000")]


def test_a_result_that_its_randomness_does_not_give_is_a_draw_finding(chain, synced):
    draw = """
    randomness = block_hash

    def draw(self, bet, words):
        return words[0] % 2
"""
    hashes = []
    for bet_id, is_rigged in enumerate([False, True, False]):
        placed = chain.emit(log(PLACED, bet_id, ALICE, 1_000, 1))
        result = (int(chain.blocks.hash(placed.block_number), 16) + is_rigged) % 2
        hashes.append(chain.emit(log(SETTLED, bet_id, result, 1_980 * result)).hash)
    project = synced(COIN + draw)
    assert [finding[:2] for finding in findings_of(project)] == [("draw", hashes[1])]
    assert bets_of(project) == {"verified": 2, "mismatched": 1}


POT = """
class Coin(Game):
    abi = "Coin.json"

    @on("Placed")
    def place(self, id, player, stake, side):
        return Bet(id, player, NATIVE, stake, side=side, group=0)

    @on("Left")
    def leave(self, id):
        return Refund(id)

    @on("Drawn")
    def drawn(self, side):
        pot = sum(bet.stake for bet in self.bets(0))
        backing = sum(bet.stake for bet in self.bets(0) if bet.side == side)
        for bet in self.bets(0):
            yield Turn(bet.key, pot=pot, backing=backing)
            yield Outcome(bet.key, side)

    @on("Settled")
    def claim(self, id, payout):
        return Claim(id, payout)

    def payout(self, bet, result):
        return bet.stake * bet.pot // bet.backing if result == bet.side else 0
"""
LEFT, DRAWN = "event Left(uint256 id)", "event Drawn(uint8 side)"


def test_a_share_of_a_pot_outlasts_restarts_and_its_groups_other_bets(chain, synced):
    for bet_id, stake, side in (1, 600, 0), (2, 100, 1), (3, 5_000, 1), (4, 300, 1):
        chain.emit(log(PLACED, bet_id, ALICE, stake, side))
    chain.emit(log(LEFT, 3))
    chain.emit(log(DRAWN, 1))
    chain.emit(log(SETTLED, 2, 1, 250))
    last = chain.emit(log(SETTLED, 4, 1, 750))
    project = synced(POT, Coin=[*COIN_ABI, LEFT, DRAWN])
    assert (bets_of(project), findings_of(project)) == ({"verified": 3, "refunded": 1}, [])
    assert project.json("explain", last.hash)["bets"][0]["expected"] == {"payout": "750"}


def test_a_turn_that_a_failing_handler_lost_accuses_nobody_and_opens_no_bet(chain, synced):
    handler = """
    @on("Drawn")
    def switch(self, side):
        assert side != 0
        if side == 9:
            return Bet(9, NATIVE, NATIVE, 1, side=1)
        return [Turn(key, side=side) for key in (1, 2)]
"""
    chain.emit(log(PLACED, 1, ALICE, 1_000, 1))
    chain.emit(log(DRAWN, 0))
    chain.emit(log(SETTLED, 1, 0, 1_980))
    overpaid = toss(chain, 2, payout=5_000)
    project = synced(COIN + handler, Coin=[*COIN_ABI, DRAWN])
    assert bets_of(project) == {"unverifiable": 1, "mismatched": 1}
    assert [kind for kind, *_ in findings_of(project)] == ["rule_error", "multiplier"]
    assert findings_of(project)[1][1] == overpaid


def changes_of(project):
    return [(row["kind"], row["name"], row["old"], row["new"]) for row in project.json("changes")]


def kinds_of(project):
    return [(finding["kind"], finding["severity"]) for finding in project.json("findings")]


def test_keepers_are_listed_and_raise_admin_once_there_are_bets(chain, synced):
    role = b"\7" * 32
    chain.emit(log(OWNED, ZERO_ADDRESS, ALICE), log("event Upgraded(address indexed code)", ALICE))
    toss(chain, 1)
    chain.emit(log(OWNED, ALICE, BOB), log("event Upgraded(address indexed code)", BOB))
    chain.emit(log("event RoleGranted(bytes32 indexed role, address indexed to, address indexed by)", role, BOB, BOB))
    chain.emit(log("event CoordinatorSet(address coordinator)", BOB))
    project = synced(COIN)
    assert changes_of(project) == [
        ("owner", "owner", ZERO_ADDRESS, ALICE),
        ("implementation", "implementation", None, ALICE),
        ("owner", "owner", ALICE, BOB),
        ("implementation", "implementation", ALICE, BOB),
        ("role", f"role 0x{role.hex()}", None, BOB),
        ("coordinator", "coordinator", None, BOB),
    ]
    assert kinds_of(project) == [("admin", "warning")] * 4
    assert bets_of(project) == {"verified": 1}


def test_an_owner_that_changes_with_no_event_is_noticed_within_the_hour(chain, synced):
    chain.contracts[GAME].getters["owner()"] = ("address", ALICE)
    toss(chain, 1)
    chain.write((GAME, "owner"), BOB)
    changed_at = chain.head
    chain.mine(2, seconds=1_800)
    toss(chain, 2)
    project = synced(COIN, Coin=[*COIN_ABI, "function owner() view returns (address)"])
    assert changes_of(project) == [("owner", "owner", ALICE, BOB)]
    assert project.json("changes")[0]["block_number"] == changed_at
    assert kinds_of(project) == [("admin", "warning")]


def test_what_a_rule_remembers_is_listed_and_is_no_finding(chain, synced):
    tabled = "event Tabled(uint8 risk, uint256 percent)"
    handler = """
    percent = 198
    tables = {}

    @remember("Tabled")
    def set_table(self, risk, percent):
        self.percent, self.tables[risk] = percent, [0, percent]
"""
    toss(chain, 1)
    chain.emit(log(tabled, 1, 190))
    chain.emit(log(tabled, 1, 180))
    project = synced(edited("198", "self.percent") + handler, Coin=[*COIN_ABI, tabled])
    assert sorted(changes_of(project), key=str) == [
        ("rate", "percent", "190", "180"),
        ("rate", "percent", "198", "190"),
        ("table", "tables[1]", "[0, 190]", "[0, 180]"),
        ("table", "tables[1]", None, "[0, 190]"),
    ]
    assert kinds_of(project) == []


def test_a_rate_that_changes_in_a_bets_block_may_be_either_value(chain, synced):
    with chain.block():
        toss(chain, 1, payout=1_980)
        chain.write((GAME, "houseEdge"), 10)
        toss(chain, 2, payout=1_900)
        neither = toss(chain, 3, payout=1_950)
    project = synced(edited("198", '(200 - self.read("houseEdge"))'))
    assert [finding[:2] for finding in findings_of(project)] == [("multiplier", neither)]
    assert bets_of(project) == {"verified": 2, "mismatched": 1}


def test_a_rate_that_falls_with_no_event_is_listed_at_its_block(chain, synced):
    toss(chain, 1)
    chain.mine(3)
    chain.write((GAME, "houseEdge"), 1)
    changed_at = chain.head
    chain.mine(3)
    toss(chain, 2, payout=1_990)
    project = synced(edited("198", '(200 - self.read("houseEdge"))'))
    assert changes_of(project) == [("rate", "houseEdge", "2", "1")]
    assert project.json("changes")[0]["block_number"] == changed_at


ROUNDS_PLACED = "event Placed(uint256 indexed id, address player, uint256 stake, uint256 rounds)"
ROUNDS_SETTLED = "event Settled(uint256 indexed id, uint8[] results, uint256 payout)"
RETURNED = "event Returned(uint256 indexed id, uint256 amount)"
ROUNDS_ABI = [ROUNDS_PLACED, ROUNDS_SETTLED, RETURNED]
ROUNDS = """
class Coin(Game):
    abi = "Coin.json"

    @on("Placed")
    def place(self, id, player, stake, rounds):
        return Bet(id, player, NATIVE, stake, rounds)

    @on("Settled")
    def settle(self, id, results, payout):
        return Settlement(id, results=results, payout=payout)

    @on("Returned")
    def refund(self, id, amount):
        return Refund(id, amount)

    def payout(self, bet, won):
        return 2 * bet.stake * won
"""


@pytest.fixture
def one_of_two_lost(chain):
    """Two rounds of 1,000 and two of 3,000 share a key. A loss closes one of those bets, and could be either's."""
    chain.emit(log(ROUNDS_PLACED, 7, ALICE, 1_000, 2), log(ROUNDS_PLACED, 7, ALICE, 3_000, 2))
    chain.emit(log(ROUNDS_SETTLED, 7, [0, 0], 0))


@pytest.mark.parametrize(("amount", "kinds"), [(2_000, []), (6_000, []), (500, ["refund"])])
def test_after_a_loss_that_fits_two_bets_either_stake_may_be_refunded(chain, synced, one_of_two_lost, amount, kinds):
    chain.emit(log(RETURNED, 7, amount))
    assert [kind for kind, *_ in findings_of(synced(ROUNDS, Coin=ROUNDS_ABI))] == kinds


def test_after_a_loss_that_fits_two_bets_either_may_win_and_each_stake_counts_once(chain, synced, one_of_two_lost):
    chain.emit(log(ROUNDS_SETTLED, 7, [1, 1], 4_000))
    project = synced(ROUNDS, Coin=ROUNDS_ABI)
    assert bets_of(project) == {"verified": 2}
    assert [(row["wagered"], row["paid"]) for row in project.json("fees")] == [("8000", "4000")]


def test_a_bet_may_have_65_535_rounds_and_no_more(chain, synced):
    chain.emit(log(ROUNDS_PLACED, 1, ALICE, 10, 65_535), log(ROUNDS_PLACED, 2, ALICE, 10, 65_536))
    chain.emit(log(ROUNDS_SETTLED, 1, [1], 20))
    too_long = chain.emit(log(ROUNDS_SETTLED, 2, [1], 20))
    project = synced(edited("stake, rounds)\n", "stake, rounds, stop_gain=1)\n", ROUNDS), Coin=ROUNDS_ABI)
    assert [finding[:2] for finding in findings_of(project)] == [("invalid_bet", too_long.hash)]


def test_a_bet_with_several_rigged_rounds_is_one_finding_that_names_the_first(chain, synced):
    draw = """
    def randomness(self, bet):
        return [0, 1, 1]

    def draw(self, bet, words):
        yield from words
"""
    chain.emit(log(ROUNDS_PLACED, 1, ALICE, 1_000, 3))
    chain.emit(log(ROUNDS_SETTLED, 1, [0, 0, 0], 0))
    [finding] = synced(ROUNDS + draw, Coin=ROUNDS_ABI).json("findings")
    assert (finding["kind"], finding["expected"], finding["actual"]) == ("draw", {"payout": "4000"}, {"payout": "0"})
    assert "the result 0 in round 2, where its randomness gives 1" in finding["message"]


def test_a_bet_is_not_verified_while_nothing_shows_what_it_paid(chain, synced):
    toss(chain, 1)
    project = synced(edited("Settlement(id, result, payout)", "Settlement(id, result)"))
    assert (bets_of(project), findings_of(project)) == ({"unverifiable": 1}, [])


TAXED = "event Taxed(uint256 indexed id, uint256 payout, uint256 fee, address receiver)"
TAX = f"""
    @on("Taxed")
    def tax(self, id, payout, fee, receiver):
        return Settlement(id, 1, payout, fees={{"lp": None, "team": fee}}, credited={{"team": receiver}})

    def amounts(self, bet, play):
        fee = bet.stake // 100
        return Amounts(play.won - 2 * fee, {{"lp": fee, "team": fee}})

    def recipients(self, bet):
        return {{"team": address("{BOB}")}}
"""


def test_a_fee_that_is_not_reported_passes_and_one_credited_to_a_stranger_is_lost_whole(chain, synced):
    chain.emit(log(PLACED, 1, ALICE, 100_000, 1), log(PLACED, 2, ALICE, 100_000, 1))
    chain.emit(log(TAXED, 1, 196_000, 1_000, BOB))
    diverted = chain.emit(log(TAXED, 2, 196_000, 1_000, CORE))
    project = synced(COIN + TAX, Coin=[*COIN_ABI, TAXED])
    assert [(row["kind"], row["tx_hash"], row["expected"], row["actual"]) for row in project.json("findings")] == [
        ("transfer", diverted.hash, {"team": "1000"}, {"team": "0"})
    ]
    assert bets_of(project) == {"verified": 1, "mismatched": 1}


def test_bets_that_end_with_no_event_in_one_block_are_all_closed(project, chain):
    ends = """
    def ended_silently(self, bet):
        return Refund(bet.key) if self.stored("isRefunded", bet.key) else None
"""
    chain.contracts[GAME].getters["isRefunded(uint256)"] = ("bool", False)
    chain.emit(*(log(PLACED, bet_id, ALICE, 1_000, 1) for bet_id in (1, 2, 3)))
    with chain.block():
        chain.write((GAME, "isRefunded", 1), True)
        chain.write((GAME, "isRefunded", 3), True)
    with Node(chain) as node:
        abi = [*COIN_ABI, "function isRefunded(uint256) view returns (bool)"]
        write_rule(project.follow(chain, node).folder, EVERYTHING + COIN + ends, Coin=abi)
        project.json("sync")
    assert bets_of(project) == {"refunded": 2, "pending": 1}


def test_a_finding_late_in_a_full_block_keeps_its_log_index(chain, synced):
    chain.emit(log(PLACED, 1, ALICE, 1_000, 1))
    chain.emit(log(SETTLED, 1, 1, 5_000)._replace(log_index=100_000))
    assert [finding["log_index"] for finding in synced(COIN).json("findings")] == [100_000]


def test_a_pool_books_a_bet_whose_fee_is_unknown_as_unverified(chain, synced):
    fee = """
    def amounts(self, bet, play):
        return Amounts(play.won - unknown("its fee is secret"))
"""
    pool = Pool(chain)
    pool.deposit(BOB, 10_000)
    with chain.transaction():
        toss(chain, 1)
        pool.add("totalAssets", amount=-980)
    project = synced(COIN + fee)
    assert (bets_of(project), findings_of(project)) == ({"unverifiable": 1}, [])
    [entry] = project.json("statement", BOB)["pools"]
    assert (entry["unverified"], entry["luck"], entry["closing_value"]) == ("-980", "0", "9020")
