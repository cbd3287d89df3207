"""Which bet answers for wrong cash, and for how much. The game is a coin that pays 1.98 times its stake."""

from contextlib import contextmanager

import pytest

from tests.own_casino import ALICE, BOB, COIN, GAME, PLACED, SETTLED, bets_of, edited, log, write_rule
from tests.scripted.abi import address_of, declared_event
from tests.scripted.chain import Chain
from tests.scripted.full_betswirl import TRANSFER
from tests.scripted.node import Node
from tests.scripted.server import Reply

USD, STRANGER = address_of("USD"), address_of("stranger")
OPENING_BALANCE = 10**9


class CoinNode(Node):
    """Shows the coin's moves, by traces or else by balances. Gas is free, and only stakes are a player's own calls."""

    def __init__(self, table):
        super().__init__(table.chain)
        self.table = table

    def answer(self, call):
        moves = self.table.moves
        if call.method == "debug_traceTransaction" and self.table.evidence == "traces":
            calls = [{"type": "CALL", "from": a, "to": b, "value": hex(n)} for a, b, n in moves.get(call.params[0], [])]
            return Reply({"type": "CALL", "from": STRANGER, "to": GAME, "calls": calls})
        if call.method == "eth_getTransactionReceipt" and not self.table.has_receipts:
            return Reply(None)
        if call.method == "eth_getBalance":
            address, mined = call.params[0], self.chain.between(0, self.number(call.params[1]))
            gain = sum(n * ((b == address) - (a == address)) for each in mined for a, b, n in moves.get(each.hash, []))
            return Reply(hex(OPENING_BALANCE + gain))
        if call.method == "eth_getTransactionByHash":
            return Reply(self._transaction(call.params[0]))
        reply = super().answer(call)
        if call.method == "eth_getBlockByNumber" and call.params[1]:
            reply.result["transactions"] = list(map(self._transaction, reply.result["transactions"]))
        return reply

    def _transaction(self, tx_hash):
        stakes = [move for move in self.table.moves.get(tx_hash, []) if move[1] == GAME]
        sender, _, value = stakes[0] if stakes else (STRANGER, GAME, 0)
        return {"hash": tx_hash, "from": sender, "to": GAME, "value": hex(value), "input": "0x"}


class Table:
    def __init__(self, project, evidence):
        self.project, self.evidence, self.chain, self.moves = project, evidence, Chain(), {}
        self.has_receipts = True
        self.chain.deploy_token("USD", 6)
        self.chain.deploy(GAME, "rules.py:Coin")

    def send(self, sender, receiver, amount):
        with self.chain.transaction() as transaction:
            if self.evidence == "token":
                self.chain.emit(declared_event(TRANSFER, USD, **{"from": sender, "to": receiver, "value": amount}))
            else:
                self.moves.setdefault(transaction.hash, []).append((sender, receiver, amount))

    def place(self, bet_id, stake, *, sent=None, player=ALICE):
        with self.chain.transaction():
            self.send(player, GAME, stake if sent is None else sent)
            return self.chain.emit(log(PLACED, bet_id, player, stake, 1)).hash

    def settle(self, bet_id, payout, *, sent=None, player=ALICE):
        with self.chain.transaction():
            if amount := payout if sent is None else sent:
                self.send(GAME, player, amount)
            return self.chain.emit(log(SETTLED, bet_id, int(payout > 0), payout)).hash

    @contextmanager
    def serving(self):
        with CoinNode(self) as node:
            yield self.project.follow(self.chain, node)

    def sync(self, rule=COIN, **abis):
        if self.evidence == "token":
            rule = edited("player, NATIVE", f'player, bytes.fromhex("{USD[2:]}")', rule)
        with self.serving():
            write_rule(self.project.folder, rule, **abis)
            self.project.json("sync")

    def findings(self):
        return [(row["kind"], row["tx_hash"], row["expected"], row["actual"]) for row in self.project.json("findings")]

    def cash(self):
        """Of each bet, in order of id: whether it passed, or None if it is unchecked."""
        return [passed for (passed,) in self.project.sql("SELECT cash_ok FROM bets ORDER BY bet_id")]


@pytest.fixture(params=["token", "traces", "balances"])
def table(request, project):
    return Table(project, request.param)


def test_a_stake_that_is_one_base_unit_short_fails_its_bet(table):
    table.place(1, 1_000)
    short = table.place(2, 1_000, sent=999)
    table.settle(1, 1_980)
    table.settle(2, 1_980)
    table.sync()
    assert table.findings() == [("transfer", short, {"stake": "1000"}, {"stake": "999"})]
    assert table.cash() == [True, False]


@pytest.mark.parametrize("sent", [1_979, 1_981])
def test_a_payment_that_is_one_base_unit_out_fails_its_bet(table, sent):
    table.place(1, 1_000)
    table.place(2, 1_000, player=BOB)
    with table.chain.block():
        table.settle(1, 1_980)
        wrong = table.settle(2, 1_980, sent=sent, player=BOB)
    table.sync()
    assert table.findings() == [("transfer", wrong, {"payout": "1980"}, {"payout": str(sent)})]
    assert table.cash() == [True, False]


def test_a_payment_and_another_players_stake_in_one_block_both_pass(table):
    table.place(1, 1_000)
    with table.chain.block():
        table.settle(1, 1_980)
        table.place(2, 5_000, player=BOB)
    table.settle(2, 0, player=BOB)
    table.sync()
    assert (table.findings(), table.cash()) == ([], [True, True])


def test_of_a_players_wins_that_are_paid_together_the_one_whose_amount_is_missing_is_blamed(table):
    for bet_id, stake in enumerate([1_000, 2_000, 4_000]):
        table.place(bet_id, stake)
    with table.chain.transaction() as transaction:
        table.settle(0, 1_980)
        table.settle(1, 3_960, sent=0)
        table.settle(2, 7_920)
    table.sync()
    assert table.findings() == [("transfer", transaction.hash, {"payout": "13860"}, {"payout": "9900"})]
    assert table.cash() == [None, False, None]


UNKNOWN_RATE = edited("198", '(200 - self.read("houseEdge"))')


def test_a_payout_that_cannot_be_worked_out_must_still_be_sent_as_reported(table):
    table.place(1, 1_000)
    table.place(2, 1_000)
    table.settle(1, 1_980)
    short = table.settle(2, 1_980, sent=1_000)
    table.sync(UNKNOWN_RATE)
    assert table.findings() == [("transfer", short, {"payout": "1980"}, {"payout": "1000"})]
    assert bets_of(table.project) == {"unverifiable": 1, "mismatched": 1}


@pytest.mark.parametrize("syncs_between", [False, True])
def test_a_short_stake_fails_a_bet_whose_payout_is_not_known_at_all(project, syncs_between):
    table = Table(project, "token")
    rule = edited("Settlement(id, result, payout)", "Settlement(id, result)", UNKNOWN_RATE)
    table.place(1, 1_000)
    short = table.place(2, 1_000, sent=900)
    if syncs_between:
        table.sync(rule)
    table.settle(1, 1_980)
    table.settle(2, 1_980)
    table.sync(rule)
    assert table.findings() == [("transfer", short, {"stake": "1000"}, {"stake": "900"})]
    assert (table.cash(), bets_of(project)) == ([None, False], {"unverifiable": 1, "mismatched": 1})


@pytest.mark.parametrize(("passed_on", "cash"), [(2_500, True), (2_501, False)])
def test_a_game_with_no_pool_may_pass_on_all_that_came_in_and_no_more(project, passed_on, cash):
    table = Table(project, "traces")
    with table.chain.transaction():
        table.place(1, 1_000, sent=2_500)
        table.send(GAME, STRANGER, passed_on)
        table.settle(1, 0)
    table.sync()
    assert (len(table.findings()), table.cash()) == (1 - cash, [cash])
