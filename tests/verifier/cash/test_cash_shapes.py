"""Casinos that move their cash in other ways than a plain transfer: each is verified if honest, and found if not."""

import json

import pytest
from msgspec import convert

from countroom.devnet.anvil import Anvil
from indexer.node.replies import REQUESTS
from tests.puppets import CALLS, ETH, Stage, call, emit, pay
from tests.puppets.proxy import Proxy
from tests.scripted.abi import ZERO_ADDRESS
from verifier.evm.evidence import REFUSED, Kind, Question, unpack_transfers

pytestmark = pytest.mark.usefixtures("short_pauses")
each_honesty = pytest.mark.parametrize("missing", [0, 1], ids=["honest", "one wei short"])
IN_THE_COIN = "\n    currency = NATIVE\n"


@pytest.fixture
def stage(project):
    with Anvil() as anvil:
        yield Stage(anvil, project)


def assert_judged(stage, transaction, missing):
    assert stage.sync() == [("transfer", transaction.hash)] * missing
    assert stage.statuses()[-1] == ("mismatched" if missing else "verified")
    assert stage.owed() == ({stage.player: 1} if missing else {})


# What a rule can say.

PAID_LATER = """
    @on("Claimed")
    def claim(self, player, amount):
        return Payment(Account("winnings", player), player, amount, TOKEN)

    def payments(self, bet, due):
        return due.replace(receiver=Account("winnings", bet.player)) if due.line == "payout" else due

    def held(self, account, currency):
        return self.read("held", account.holder)
"""


def hold(stage, amount, holder=None, on=None):
    return call(on or stage.game, "hold(address,uint256)", holder or stage.player, amount)


def claim(stage, amount, sent, left=0):
    claimed = emit(stage.game, "Claimed(address,uint256)", stage.player, amount)
    return stage.act(stage.winnings(sent), hold(stage, left), claimed)


@each_honesty
def test_winnings_are_paid_in_a_later_transaction(stage, missing):
    stage.place(stage.stake())
    stage.settle(hold(stage, 2 * ETH))
    claimed = claim(stage, 2 * ETH, 2 * ETH - missing)
    stage.follow(PAID_LATER)
    assert stage.sync() == [("transfer", claimed.hash)] * missing
    assert (stage.statuses(), stage.owed()) == (["verified"], {stage.player: 1} if missing else {})


def test_winnings_that_are_claimed_twice_are_found_from_the_logs_alone(stage):
    stage.place(stage.stake())
    stage.settle()
    claim(stage, 2 * ETH, 2 * ETH)
    again = claim(stage, 2 * ETH, 2 * ETH)
    stage.follow(PAID_LATER.partition("    def held")[0])
    assert stage.sync() == [("transfer", again.hash)]
    [bet] = stage.project.json("bets")
    assert (bet["status"], bet["reason"].endswith("Define `held`")) == ("partial", True)


@pytest.mark.parametrize("repaid", [ETH, ETH + 1])
def test_a_repayment_may_be_a_credit_with_an_event_of_its_own(stage, repaid):
    stage.place(stage.stake())
    short = stage.settle(hold(stage, ETH))
    credit = stage.act(hold(stage, ETH + repaid), emit(stage.game, "Claimed(address,uint256)", stage.player, repaid))
    repayment = 'Payment(self.address, Account("winnings", player), amount, TOKEN, line="repayment")'
    stage.follow(PAID_LATER.replace('Payment(Account("winnings", player), player, amount, TOKEN)', repayment))
    assert stage.sync() == [("transfer", each.hash) for each in [short, *[credit] * (repaid > ETH)]]
    assert stage.owed() == {}


def test_a_win_that_is_both_credited_and_sent_is_found(stage):
    stage.place(stage.stake())
    settled = stage.settle(hold(stage, 2 * ETH), stage.winnings())
    stage.follow(PAID_LATER)
    assert stage.sync() == [("transfer", settled.hash)]


@each_honesty
def test_winnings_are_minted(stage, missing):
    stage.place(stage.stake())
    settled = stage.settle(call(stage.token, "mint(address,uint256)", stage.player, 2 * ETH - missing))
    stage.follow("""
    def payments(self, bet, due):
        return due.replace(sender=MINT) if due.line == "payout" else due
""")
    assert_judged(stage, settled, missing)


@each_honesty
def test_a_reward_comes_in_a_second_token(stage, missing):
    stage.place(stage.stake())
    settled = stage.settle(stage.winnings(), stage.move(stage.game, stage.player, ETH // 10 - missing, stage.second))
    stage.follow("""
    def payments(self, bet, due):
        reward = Payment(self.address, bet.player, bet.stake // 10, SECOND)
        return [due, reward] if due.line == "payout" else due
""")
    assert_judged(stage, settled, missing)


@each_honesty
def test_a_token_takes_a_fee_on_each_transfer(stage, missing):
    stage.send(stage.owner, call(stage.token, "configure(uint256,bool)", 100, False))
    stage.place(stage.stake())
    settled = stage.settle(stage.winnings(2 * ETH - 2 * missing))
    stage.follow("""
    def payments(self, bet, due):
        fee = due.amount // 100
        return [due.replace(amount=due.amount - fee), Payment(due.sender, TOKEN, fee)]
""")
    assert set(stage.sync()) == ({("transfer", settled.hash)} if missing else set())
    assert stage.statuses() == ["mismatched" if missing else "verified"]


QUEUE = """

class Vault(Pool):
    abi = (
        "event Queued(address holder, uint256 amount)",
        "event Entered(address holder, uint256 amount)",
        "function held(address) returns (uint256)",
        "function totalAssets() returns (uint256)",
        "function totalSupply() returns (uint256)",
        "function balanceOf(address) returns (uint256)",
    )

    @on("Queued")
    def queue(self, holder, amount):
        return Payment(holder, Account("queue", holder), amount)

    @on("Entered")
    def enter(self, holder, amount):
        return Deposit(amount, holder, amount, payer=Account("queue", holder), mints=True)

    def held(self, account, currency):
        return self.read("held", account.holder)

    def assets(self):
        return self.read("totalAssets")

    def supply(self):
        return self.read("totalSupply")

    def shares(self, holder):
        return self.read("balanceOf", holder)
"""


def report(stage, vault, assets, supply=None, holder=None, shares=None):
    supply = assets if supply is None else supply
    figures = stage.token, assets, supply, holder or stage.lp, supply if shares is None else shares
    return call(vault, "report(address,uint256,uint256,address,uint256)", *figures)


@pytest.mark.parametrize("entered", [50 * ETH, 51 * ETH])
def test_a_deposit_waits_in_a_queue(stage, entered):
    vault = stage.deploy("Puppet")
    queued = emit(vault, "Queued(address,uint256)", stage.lp, 50 * ETH)
    stage.act(stage.move(stage.lp, vault, 50 * ETH), hold(stage, 50 * ETH, stage.lp, vault), queued, on=vault)
    steps = hold(stage, 0, stage.lp, vault), report(stage, vault, entered)
    entry = stage.act(*steps, emit(vault, "Entered(address,uint256)", stage.lp, entered), on=vault)
    stage.follow(QUEUE, tables=[{"kind": "rules.py:Vault", "address": vault, "currency": stage.token}])
    assert stage.sync() == [("transfer", entry.hash)] * (entered > 50 * ETH)
    assert [pool["assets"] for pool in stage.project.json("pools", "--include-unfinalized")] == [str(entered)]


@pytest.mark.parametrize(
    ("returned", "words"),
    [
        ("5", "payments must return a Payment"),
        ("due.replace(amount=-1)", "the amount of a Payment"),
        ("due.replace(sender='alice')", "an address or an Account"),
        ("due.replace(receiver=Account('a', 5))", "an address or an Account"),
    ],
)
def test_a_payment_that_makes_no_sense_is_the_rules_fault_and_accuses_nobody(stage, returned, words):
    stage.place(stage.stake())
    stage.settle(stage.winnings())
    stage.follow(f"\n    def payments(self, bet, due):\n        return {returned}\n")
    assert {kind for kind, _ in stage.sync()} == {"rule_error"}
    assert words in stage.project.json("findings")[0]["message"]
    assert stage.statuses() == ["partial"]


# Honest cash that was accused, and dishonest cash that passed.


@each_honesty
def test_a_game_of_the_wrapped_token_wraps_a_stake_and_unwraps_a_payout(stage, missing):
    stage.send(stage.lp, call(stage.token, "deposit()", value=10 * ETH))
    stage.place(call(stage.token, "deposit()", value=ETH), value=ETH)
    settled = stage.settle(call(stage.token, "withdraw(uint256)", 2 * ETH), pay(stage.player, 2 * ETH - missing))
    stage.follow()
    assert_judged(stage, settled, missing)


@each_honesty
def test_a_game_of_the_coin_keeps_it_wrapped(stage, missing):
    stage.send(stage.lp, call(stage.token, "deposit()", value=10 * ETH))
    stage.place(call(stage.token, "deposit()", value=ETH), value=ETH)
    settled = stage.settle(call(stage.token, "withdraw(uint256)", 2 * ETH), pay(stage.player, 2 * ETH - missing))
    stage.follow(IN_THE_COIN)
    assert_judged(stage, settled, missing)


def test_the_house_cannot_wrap_its_own_coin_to_pass_for_a_stake(stage):
    placed = stage.place(call(stage.token, "deposit()", value=ETH))
    stage.settle(stage.winnings())
    stage.follow()
    assert stage.sync() == [("transfer", placed.hash)]


def test_with_no_traces_a_wrapped_stake_is_neither_accused_nor_verified(stage):
    stage.place(call(stage.token, "deposit()", value=ETH), value=ETH)
    stage.settle(stage.winnings())
    with Proxy(stage.anvil, has_traces=False).serving() as url:
        stage.follow(url=url)
        assert (stage.sync(), stage.statuses()) == ([], ["partial"])


def open_vault(stage, assets=100 * ETH, to_nobody=0):
    """An ERC-4626 vault, whose `totalAssets` is its bookkeeping."""
    vault, shares = stage.deploy("Puppet"), assets - to_nobody
    minted = [(ZERO_ADDRESS, to_nobody)] * bool(to_nobody) + [(stage.lp, shares)]
    stage.act(
        stage.move(stage.lp, vault, assets),
        report(stage, vault, assets, shares=shares),
        *(emit(vault, "Transfer(address,address,uint256)", ZERO_ADDRESS, *each, indexed=2) for each in minted),
        emit(vault, "Deposit(address,address,uint256,uint256)", stage.lp, stage.lp, assets, shares, indexed=2),
        on=vault,
    )
    return vault, {"kind": "erc4626", "address": vault, "currency": stage.token, "complete": True}


@each_honesty
def test_a_payout_goes_through_a_router_with_the_pool_followed(stage, missing):
    (vault, pool), router = open_vault(stage), stage.deploy("Puppet")
    stage.place(stage.stake())
    onward = stage.move(vault, router, 2 * ETH), stage.move(router, stage.player, 2 * ETH - missing)
    settled = stage.settle(stage.move(stage.game, vault, ETH), *onward, report(stage, vault, 99 * ETH, 100 * ETH))
    stage.follow(tables=[pool])
    assert set(stage.sync()) == ({("transfer", settled.hash)} if missing else set())
    assert stage.statuses() == ["mismatched" if missing else "verified"]


SET_ASIDE = """
    abi = (*abi, "event Drawn(uint256 id, uint256 won, uint256 prize)", "event Collected(uint256 id, uint256 prize)")

    @on("Drawn")
    def decide(self, id, won, prize):
        return Outcome(id, won), Payment(self.address, Account("winnings", self.bet(id).player), prize, TOKEN)

    @on("Collected")
    def claim(self, id, prize):
        return Claim(id, prize)

    def payments(self, bet, due):
        return due.replace(sender=Account("winnings", bet.player)) if due.line == "payout" else due

    def held(self, account, currency):
        return self.read("held", account.holder)
"""


@pytest.mark.parametrize("stolen", [0, 1], ids=["honest", "one wei more"])
def test_a_pool_sends_a_win_to_its_game_before_it_is_claimed(stage, stolen):
    vault, pool = open_vault(stage)
    stage.place(stage.stake())
    set_aside = stage.move(vault, stage.game, 2 * ETH + stolen), hold(stage, 2 * ETH)
    drawn = emit(stage.game, "Drawn(uint256,uint256,uint256)", 1, 1, 2 * ETH)
    stage.act(*set_aside, report(stage, vault, 98 * ETH - stolen, 100 * ETH), drawn)
    stage.follow(SET_ASIDE, tables=[pool])
    assert stage.sync() == [("pool_balance", None)] * stolen

    paid = stage.move(stage.game, vault, ETH), stage.winnings(), hold(stage, 0)
    collected = emit(stage.game, "Collected(uint256,uint256)", 1, 2 * ETH)
    stage.act(*paid, report(stage, vault, 99 * ETH - stolen, 100 * ETH), collected)
    assert stage.sync() == [("pool_balance", None)] * stolen
    assert stage.statuses() == ["verified"]
    [statement] = stage.project.json("statement", stage.lp, "--include-unfinalized")["pools"]
    assert (int(statement["luck"]), int(statement["other"])) == (-ETH, -stolen)


def test_on_zksync_a_call_that_reverted_has_a_reason_and_no_error(stage):
    def as_on_zksync(method, trace):
        for each in trace["calls"] if method == "debug_traceTransaction" else ():
            each |= {"error": None, "revertReason": "refused" if each["to"] == stage.player else None}
        return trace

    stage.place(value=ETH)
    settled = stage.settle(pay(stage.player, 2 * ETH))
    with Proxy(stage.anvil, edit=as_on_zksync).serving() as url:
        stage.follow(IN_THE_COIN, url=url)
        assert stage.sync() == [("transfer", settled.hash)]


def test_no_payment_is_read_from_a_real_zksync_trace_that_reverted(shared_data):

    trace, request = json.loads(shared_data("real/zksync_reverted_trace.json").read_text()), REQUESTS[Kind.TRACE]
    trace = trace.get("result", trace) | {"value": "0x1"}
    reply = request.answer(Question(Kind.TRACE, b"", 1), convert(trace, request.result_type))
    assert {currency for currency, *_ in unpack_transfers(reply)} == {REFUSED}


@each_honesty
@pytest.mark.parametrize(
    ("fields", "cost"),
    [
        ({"blobGasUsed": hex(131_072), "blobGasPrice": hex(10**9)}, 131_072 * 10**9),
        ({"operatorFeeScalar": hex(5 * 10**6), "operatorFeeConstant": hex(700)}, 21_000 * 5 + 700),
        ({"operatorFeeScalar": "0x5", "operatorFeeConstant": "0x0", "daFootprintGasScalar": "0x1"}, 21_000 * 500),
    ],
    ids=["blob gas", "operator fee", "operator fee since Jovian"],
)
def test_a_paid_player_also_pays_other_fees_in_that_block(stage, fields, cost, missing):
    """Anvil charges none of them, so the player sends as much away, and the node calls that a fee."""

    def as_a_fee(method, result):
        for each in result["transactions"] if method == "eth_getBlockByNumber" and result else ():
            if isinstance(each, dict) and each["hash"] == spent.hash:
                each["value"] = "0x0"
        is_it = method == "eth_getTransactionReceipt" and result["transactionHash"] == spent.hash
        return result | fields if is_it else result

    stage.place(value=ETH)
    with stage.anvil.block():
        settled = stage.settle(pay(stage.player, 2 * ETH - missing * ETH))
        spent = stage.send(stage.player, pay(stage.stranger, cost))
    with Proxy(stage.anvil, has_traces=False, edit=as_a_fee).serving() as url:
        stage.follow(IN_THE_COIN, url=url)
        assert stage.sync() == [("transfer", settled.hash)] * missing
    assert stage.statuses() == ["mismatched" if missing else "verified"]


@pytest.mark.parametrize(("sent", "status"), [("nothing", "mismatched"), ("and passed on", "partial")])
def test_a_wallet_that_delegates_is_judged_by_balances_too(stage, sent, status):
    stage.place(value=ETH)
    stage.anvil.rpc("anvil_setCode", stage.player, "0xef0100" + stage.deploy("Puppet")[2:])
    passing_on = call(stage.player, f"executeBatch({CALLS})", [pay(stage.stranger, 2 * ETH)], value=2 * ETH)
    settled = stage.settle(*[passing_on] * (sent != "nothing"))
    with Proxy(stage.anvil, has_traces=False).serving() as url:
        stage.follow(IN_THE_COIN, url=url)
        assert stage.sync() == [("transfer", settled.hash)] * (sent == "nothing")
    assert stage.statuses() == [status]


@pytest.mark.parametrize(("sent", "status"), [(2 * ETH, "verified"), (ETH, "partial"), (0, "mismatched")])
def test_a_token_that_logs_in_a_way_of_its_own_is_asked_for_its_balances(stage, sent, status):
    stage.send(stage.owner, call(stage.token, "configure(uint256,bool)", 0, True))
    stage.place(stage.stake())
    settled = stage.settle(stage.winnings(sent))
    stage.follow()
    assert (stage.sync(), stage.statuses()) == ([("transfer", settled.hash)] * (not sent), [status])


@pytest.mark.parametrize("is_watched", [False, True], ids=["in one sync", "after an earlier one"])
def test_tokens_are_taken_from_a_vault_that_reports_its_bookkeeping(stage, is_watched):
    vault, pool = open_vault(stage)
    stage.anvil.mine(40)
    stage.follow(tables=[pool])
    assert not is_watched or stage.sync() == []
    stage.anvil.mine(5)
    theft = stage.send(stage.owner, stage.move(vault, stage.stranger, ETH))
    stage.anvil.mine(30)
    assert stage.sync() == [("pool_balance", None)]
    stage.anvil.mine()
    stage.project.json("reverify")
    assert stage.sync() == [("pool_balance", None)]
    [found] = stage.project.json("findings")
    assert (found["block_number"], found["severity"]) == (theft.block_number, "critical")
    assert (found["expected"], found["actual"]) == ({"assets": str(100 * ETH)}, {"assets": str(99 * ETH)})


def test_a_vault_that_has_always_invested_its_tokens_is_not_accused(stage):
    vault = stage.deploy("Puppet")
    deposit = emit(vault, "Deposit(address,address,uint256,uint256)", stage.lp, stage.lp, ETH, ETH, indexed=2)
    onward = stage.move(stage.lp, vault, ETH), report(stage, vault, ETH), deposit
    with stage.anvil.block():
        stage.act(*onward, on=vault)
        stage.send(stage.owner, stage.move(vault, stage.stranger, ETH))
    stage.anvil.mine(20)
    stage.follow(tables=[{"kind": "erc4626", "address": vault, "currency": stage.token}])
    assert stage.sync() == []


def test_first_shares_that_are_minted_to_the_zero_address_are_nobodys(stage):
    _, pool = open_vault(stage, to_nobody=1_000)
    stage.anvil.mine(3)
    stage.follow(tables=[pool])
    assert stage.sync() == []
    period = "--from-block", 0, "--to-block", stage.anvil.block_number, "--include-unfinalized"
    [own] = stage.project.json("statement", stage.lp, *period)["pools"]
    assert int(own["closing_value"]) == int(own["closing_shares"]) == 100 * ETH - 1_000


def test_a_shared_pools_payout_for_another_game_clears_no_debt(stage):
    (vault, pool), other_game = open_vault(stage), stage.deploy("Puppet")
    stage.place(stage.move(stage.player, vault, ETH))
    stage.settle(stage.move(vault, stage.player, ETH), report(stage, vault, 100 * ETH))
    won_there = emit(other_game, "Won(address)", stage.player)
    stage.act(stage.move(vault, stage.player, ETH // 2), won_there, on=other_game)
    stage.follow(tables=[pool | {"complete": False}])
    stage.sync()
    assert stage.owed() == {stage.player: ETH}
