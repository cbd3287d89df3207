"""Thefts in which every sum is right: somebody acted on a known result, or the pool's own terms were bent."""

from itertools import count
from math import comb

import pytest
from eth_abi.abi import encode

from bench import honest_year
from countroom.devnet.anvil import Anvil
from tests.puppets import ETH, Stage, call, emit
from tests.scripted.abi import ZERO_ADDRESS, signature_hash
from tests.verifier.cash.test_cash_shapes import open_vault, report
from verifier.odds import ruin

pytestmark = pytest.mark.usefixtures("short_pauses")
CHANCES = """
    def chances(self, bet):
        return [(1, 2 * bet.stake), (1, 0)]
"""
BY_HASH = """
    randomness = block_hash

    @on("Placed")
    def place(self, id, player, stake):
        return Bet(id, player, TOKEN, stake, side=1, seed_block=self.log.block_number + {ahead})

    @on("Wagered")
    def change_sides(self, id):
        return Turn(id, side=0)

    @on("Claimed")
    def cancel(self, amount):
        return Refund(amount)

    def draw(self, bet, words):
        return int(words[0] % 2 == bet.side)
"""


@pytest.fixture
def stage(project):
    with Anvil() as anvil:
        yield Stage(anvil, project)


def is_odd(stage, block):
    return int(stage.anvil.rpc("eth_getBlockByNumber", hex(block), False)["hash"], 16) % 2


def found(stage):
    stage.sync()
    return [(each["kind"], each["severity"]) for each in stage.project.json("findings")]


def open_bet(stage, *, wins):
    """One on its own block's hash. Those that go the other way are settled as they should be."""
    while is_odd(stage, stage.place(stage.stake()).block_number) != wins:
        stage.settle(*[stage.winnings()] * (not wins), payout=2 * ETH * (not wins))


# Timing.


def test_a_seed_from_before_the_bet_is_found_at_the_first_win(stage):
    while not is_odd(stage, stage.anvil.block_number):
        stage.anvil.mine()
    stage.place(stage.stake())
    won = stage.settle(stage.winnings())
    stage.follow(BY_HASH.format(ahead=-1))
    assert (stage.sync(), found(stage)) == ([("timing", won.hash)], [("timing", "critical")])
    assert stage.project.json("bets")[0]["checks"]["draw"] == "failed"
    assert stage.player in stage.project.json("findings")[0]["message"].lower()


@pytest.mark.parametrize("through", ["a contract", "nothing"])
def test_a_contract_that_stakes_and_wins_at_once_could_have_reverted_a_loss(stage, through):
    placed = emit(stage.game, "Placed(uint256,address,uint256)", 1, stage.player, ETH)
    steps = [
        stage.stake(),
        placed,
        stage.winnings(),
        emit(stage.game, "Settled(uint256,uint256,uint256)", 1, 1, 2 * ETH),
    ]
    stage.act(*steps, by=stage.player, on=stage.deploy("Puppet") if through == "a contract" else stage.game)
    stage.follow()
    assert found(stage) == [("timing", "critical")] * (through == "a contract")


def test_a_turn_that_gains_from_a_public_result_is_found(stage):
    open_bet(stage, wins=False)
    stage.act(emit(stage.game, "Wagered(uint256)", stage.bets))
    won = stage.settle(stage.winnings())
    stage.follow(BY_HASH.format(ahead=0))
    assert stage.sync() == [("timing", won.hash)]
    assert stage.project.sql("SELECT losses ->> 'pool' FROM findings") == [(str(2 * ETH),)]


REMEMBERED_CUT = """
    cut = 0

    @remember("Wagered")
    def change_sides(self, id):
        self.cut = id

    def payout(self, bet, won):
        return (2 * bet.stake - self.cut) * won
"""
READ_CUT = """
    def payout(self, bet, won):
        return (2 * bet.stake - self.read("held", self.address)) * won
"""


@pytest.mark.parametrize("rule", [REMEMBERED_CUT, READ_CUT], ids=["remembered", "read"])
@pytest.mark.parametrize("is_late", [True, False])
def test_a_rate_that_is_cut_once_a_win_is_public_is_found(stage, rule, is_late):
    def cut():
        stage.act(emit(stage.game, "Wagered(uint256)", 5), call(stage.game, "hold(address,uint256)", stage.game, 5))

    stage.follow(BY_HASH.format(ahead=0).replace("change_sides", "_").replace('@on("Wagered")', "") + rule)
    open_bet(stage, wins=True)
    stage.settle(stage.winnings())
    if not is_late:
        cut()
    while not is_odd(stage, stage.place(stage.stake()).block_number):
        stage.settle(payout=0)
    if is_late:
        cut()
    assert stage.sync() == []
    won = stage.settle(stage.winnings(2 * ETH - 5), payout=2 * ETH - 5)
    assert (stage.sync(), stage.owed()) == (([("timing", won.hash)], {stage.player: 5}) if is_late else ([], {}))


def cancel(stage):
    return stage.act(stage.winnings(ETH), emit(stage.game, "Claimed(address,uint256)", stage.player, stage.bets))


def test_a_player_who_has_each_loss_refunded_is_named_by_the_third_time(stage):
    stage.follow(BY_HASH.format(ahead=0) + CHANCES)
    for time in count(1):
        open_bet(stage, wins=False)
        refund = cancel(stage)
        if time == 3:
            break
        assert stage.sync() == []
    assert stage.sync() == [("timing", refund.hash)]
    [finding] = stage.project.json("findings")
    assert (finding["severity"], finding["player"], "3.0000 CPN" in finding["message"]) == (
        "warning",
        stage.player,
        True,
    )


def test_a_win_whose_hash_is_public_cannot_be_refunded(stage):
    open_bet(stage, wins=True)
    refund = cancel(stage)
    stage.follow(BY_HASH.format(ahead=0))
    assert stage.sync() == [("refund", refund.hash)]


def test_a_draw_by_a_hash_that_has_expired_says_so(stage):
    open_bet(stage, wins=False)
    stage.anvil.mine(256)
    stage.settle(stage.winnings())
    stage.follow(BY_HASH.format(ahead=0))
    assert found(stage) == [("draw", "critical")]
    assert "hash had expired" in stage.project.json("findings")[0]["message"]


class Vault:
    """Keeps a puppet's getters and tokens in step with its logs."""

    def __init__(self, stage, assets=100 * ETH):
        self._stage, (self.address, self.table) = stage, open_vault(stage, assets)
        self.assets = self.supply = self._first = assets

    def _act(self, assets, shares, *steps):
        self.assets, self.supply = self.assets + assets, self.supply + shares
        stated = report(self._stage, self.address, self.assets, self.supply, shares=self._first)
        return self._stage.act(*steps, stated, on=self.address)

    def deposit(self, holder, assets, shares=None):
        shares = assets * self.supply // self.assets if shares is None else shares
        minted = call(self._stage.token, "mint(address,uint256)", holder, assets)
        logged = emit(
            self.address, "Deposit(address,address,uint256,uint256)", holder, holder, assets, shares, indexed=2
        )
        self._act(assets, shares, minted, self._stage.move(holder, self.address, assets), logged)
        return shares

    def redeem(self, holder, shares, assets=None):
        assets = shares * self.assets // self.supply if assets is None else assets
        event = "Withdraw(address,address,address,uint256,uint256)"
        logged = emit(self.address, event, holder, holder, holder, assets, shares, indexed=3)
        self._act(-assets, -shares, self._stage.move(self.address, holder, assets), logged)

    def donate(self, assets):
        self._act(assets, 0, call(self._stage.token, "mint(address,uint256)", self.address, assets))

    def take_loss(self):
        """Settles the last bet, which has lost."""
        self.assets += ETH
        stated = report(self._stage, self.address, self.assets, self.supply, shares=self._first)
        return self._stage.settle(self._stage.move(self._stage.game, self.address, ETH), stated, payout=0)


@pytest.mark.parametrize("movers", ["one", "many", "a block early"])
def test_an_lp_who_deposits_just_ahead_of_each_loss_is_found(stage, movers):
    vault, times = Vault(stage), 40 if movers == "many" else 3
    for number in range(times):
        sniper = stage.stranger if movers != "many" else f"0x{number + 1_000:040x}"
        stage.place(stage.stake())
        shares = vault.deposit(sniper, 9 * vault.assets) if movers == "a block early" else 0
        with stage.anvil.block():
            shares = shares or vault.deposit(sniper, 9 * vault.assets)
            vault.take_loss()
        vault.redeem(sniper, shares)
    stage.follow(CHANCES, tables=[vault.table])
    stage.sync()
    timing = stage.project.json("findings", "--kind", "timing")
    assert [each["severity"] for each in timing] == ["warning"] * (movers != "a block early")
    if movers == "one":
        assert (timing[0]["player"], "2.7000 CPN" in timing[0]["message"]) == (sniper, True)
        period = "--from-block", 0, "--to-block", stage.anvil.block_number, "--include-unfinalized"
        assert stage.project.json("statement", stage.lp, *period)["pools"][0]["timing_loss"] == str(-27 * ETH // 10)
        assert "acting when a bet's result could be known" in stage.project.run("statement", stage.lp, *period).out


def test_honest_play_with_busy_lps_and_late_refunds_raises_nothing():
    statuses, findings = honest_year.counts(10_000, seed=1)
    assert (set(statuses), findings) == ({"verified", "refunded"}, {})


# The pool.


@pytest.mark.parametrize(
    ("move", "is_found"),
    [
        (lambda vault, who: vault.deposit(who, 10 * ETH, 0), True),
        (lambda vault, who: vault.deposit(who, 10 * ETH, 9 * ETH), False),
        (lambda vault, who: vault.deposit(who, 10 * ETH, 89 * ETH // 10), True),
        (lambda vault, who: vault.deposit(who, 10_000 * ETH, 10**9 * ETH), True),
        (lambda vault, who: vault.redeem(who, vault.deposit(who, ETH), 50 * ETH), True),
        (lambda vault, who: vault.deposit(who, 0, 9 * ETH), False),
        (lambda vault, who: [vault.deposit(who, 0, 9 * ETH) for _ in range(2)], True),
        (lambda vault, who: (vault.donate(50 * ETH), vault.deposit(who, 10 * ETH)), False),
    ],
    ids=[
        "no shares",
        "a fee of a tenth",
        "a higher fee",
        "nearly all shares",
        "too dear a redemption",
        "a manager's fee",
        "two of those",
        "after yield",
    ],
)
def test_shares_must_cost_what_they_are_worth(stage, move, is_found):
    vault = Vault(stage)
    move(vault, stage.stranger)
    stage.follow(tables=[vault.table])
    assert found(stage) == [("share_price", "critical")] * is_found


def test_a_statement_names_what_a_false_share_price_cost(stage):
    vault = Vault(stage)
    vault.deposit(stage.stranger, 10 * ETH, 5 * ETH)
    stage.follow(tables=[vault.table])
    stage.sync()
    entries = [
        stage.project.json("statement", holder, "--include-unfinalized")["pools"][0]
        for holder in (stage.stranger, stage.lp)
    ]
    assert [entry["share_price_loss"] for entry in entries] == [str(-5 * ETH), "0"]
    assert "at a false price" in stage.project.run("statement", stage.stranger, "--include-unfinalized").out


@pytest.mark.parametrize(
    ("chances", "stake", "bets", "is_found"),
    [
        ("[(1, 2 * bet.stake), (1, 0)]", 60 * ETH, 2, True),
        ("[(1, 2 * bet.stake), (1, 0)]", 60 * ETH, 1, False),
        ("[(1, 196 * bet.stake // 100), (1, 0)]", 12 * ETH, 9, True),
        ("[(1, 10**6 * bet.stake), (10**6, 0)]", ETH, 20, False),
        ("[(1, 10**4 * bet.stake), (10**4, 0)]", ETH, 20, True),
    ],
    ids=["two large bets", "one that it can pay", "one chance in 512", "remote jackpots", "likelier jackpots"],
)
def test_open_bets_that_could_well_empty_the_pool_are_a_warning(stage, chances, stake, bets, is_found):
    vault = Vault(stage)
    for _ in range(bets):
        stage.place(stage.move(stage.player, stage.game, stake), stake=stake)
    stage.follow(f"\n    def chances(self, bet):\n        return {chances}\n", tables=[vault.table])
    assert found(stage) == [("insolvent", "warning")] * is_found


@pytest.mark.parametrize(("flips", "wins"), [(10, 8), (50, 35), (400, 230)])
def test_the_chance_of_ruin_is_about_the_binomials(flips, wins):
    exact = sum(comb(flips, each) for each in range(wins + 1, flips + 1)) / 2**flips
    chance = ruin.chance_above([([(1, 1_000), (1, 0)], flips)], wins * 1_000 + 500)
    assert exact / 2 < chance < 4 * exact


def _slot(name):
    return hex(int(signature_hash(f"eip1967.proxy.{name}"), 16) - 1)


@pytest.mark.parametrize("role", ["beacon", "admin", "link", "diamond"])
def test_a_change_in_whatever_controls_the_game_is_listed_and_found_once(stage, role):
    other, new = stage.deploy("Puppet"), stage.stranger
    if role in ("beacon", "admin"):
        stage.anvil.rpc("anvil_setStorageAt", stage.game, _slot(role), "0x" + other[2:].rjust(64, "0"))
    stage.place(stage.stake())
    stage.settle(stage.winnings())
    if role == "diamond":
        cut = encode(["(address,uint8,bytes4[])[]", "address", "bytes"], [[(new, 1, [])], ZERO_ADDRESS, b""])
        topic = bytes.fromhex(signature_hash("DiamondCut((address,uint8,bytes4[])[],address,bytes)")[2:])
        step = call(stage.game, "emit(bytes32[],bytes)", [topic], cut)
    elif role == "beacon":
        step = emit(other, "Upgraded(address)", new)
    else:
        step = emit(other, "OwnershipTransferred(address,address)", stage.owner, new, indexed=2)
    change = stage.send(stage.owner, step)
    stage.follow('\n    links = {"bank": []}\n', links={"bank": other}) if role == "link" else stage.follow()
    assert stage.sync() == [("admin", change.hash)]
    stage.project.json("repair", "--from-block", 0, "--to-block", stage.anvil.block_number)
    assert stage.sync() == [("admin", change.hash)]
    [listed] = stage.project.json("changes")
    assert new in listed["new"]
