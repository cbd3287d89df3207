"""`self.call`: a bet whose terms are in its calldata is read however many wallets and routers came first."""

import pytest

from countroom.devnet.anvil import Anvil
from tests.puppets import CALLS, ETH, Stage, call, call_data, emit, pay
from tests.puppets.proxy import Proxy

pytestmark = pytest.mark.usefixtures("short_pauses")
RULE = """
    @on("Wagered")
    def wager(self, id):
        call = self.call
        require(call.function == "wager", "another function")
        return Bet(id, call.sender, NATIVE, call.value, side=call.args.side)

    def payout(self, bet, won):
        return 2 * bet.stake * bet.side
"""
OPERATION = "(address,uint256,bytes,bytes,bytes32,uint256,bytes32,bytes,bytes)"


@pytest.fixture
def stage(project):
    with Anvil() as anvil:
        stage = Stage(anvil, project)
        stage.entry_point, *stage.wallets = (stage.deploy("Puppet") for _ in range(3))
        for wallet in stage.wallets:
            stage.send(stage.owner, pay(wallet, 10 * ETH))
        yield stage


def wager(stage, side, stake):
    return call(stage.game, "wager(uint256)", side, value=stake)


def bundle(stage, *operations, function="executeBatch"):
    """Each operation is a wallet and its steps."""
    packed = [
        (wallet, 0, b"", call_data(f"{function}({CALLS})", steps), bytes(32), 0, bytes(32), b"", b"")
        for wallet, *steps in operations
    ]
    stage.send(stage.owner, call(stage.entry_point, f"handleOps({OPERATION}[],address)", packed, stage.owner))


def judged(stage, bets, *, has_traces):
    """Settles the bets, each a wallet, a side and a stake, as their terms say."""
    for number, (wallet, side, stake) in enumerate(bets, 1):
        settled = emit(stage.game, "Settled(uint256,uint256,uint256)", number, side, 2 * stake * side)
        stage.act(pay(wallet, 2 * stake * side), settled)
    with Proxy(stage.anvil, has_traces=has_traces).serving() as url:
        stage.follow(RULE, url=url)
        assert stage.sync() == []
    return [(bet["player"], int(bet["wagered"]), bet["checks"]["amounts"]) for bet in stage.project.json("bets")]


@pytest.mark.parametrize("has_traces", [True, False])
def test_each_bet_of_a_bundle_has_its_own_wallet_and_terms(stage, has_traces):
    first, second = stage.wallets
    bets = [(first, 1, ETH), (first, 0, 2 * ETH), (second, 1, 3 * ETH)]
    bundle(stage, (first, wager(stage, 1, ETH), wager(stage, 0, 2 * ETH)), (second, wager(stage, 1, 3 * ETH)))
    assert judged(stage, bets, has_traces=has_traces) == [(wallet, stake, "passed") for wallet, _, stake in bets]


@pytest.mark.parametrize("has_traces", [True, False])
def test_an_operation_that_reverted_is_never_taken_for_the_bet(stage, has_traces):
    first, second = stage.wallets
    bundle(stage, (first, wager(stage, 7, 5 * ETH)), (second, wager(stage, 1, ETH)))
    [(player, _, amounts)] = judged(stage, [(second, 1, ETH)], has_traces=has_traces)
    assert (player, amounts) == ((second, "passed") if has_traces else (None, "unchecked"))


@pytest.mark.parametrize("has_traces", [True, False])
def test_a_wallet_of_an_unknown_kind_needs_a_trace(stage, has_traces):
    wallet = stage.wallets[0]
    bundle(stage, (wallet, wager(stage, 1, ETH)), function="relay")
    [(player, _, amounts)] = judged(stage, [(wallet, 1, ETH)], has_traces=has_traces)
    assert (player, amounts) == ((wallet, "passed") if has_traces else (None, "unchecked"))


def test_a_direct_call_needs_none(stage):
    stage.send(stage.player, wager(stage, 1, ETH))
    assert judged(stage, [(stage.player, 1, ETH)], has_traces=False) == [(stage.player, ETH, "passed")]
