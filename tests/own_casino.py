"""A casino that countroom has never seen: any events on a scripted chain, and a rule file for them."""

import json
from textwrap import dedent

from eth_abi.abi import encode

from tests.scripted.abi import ZERO_ADDRESS, Log, address_of, signature_hash
from tests.scripted.records import Amounts, Placement, Settlement

GAME, ALICE, BOB = address_of("own game"), address_of("alice"), address_of("bob")
PLACED = "event Placed(uint256 indexed id, address player, uint256 stake, uint8 side)"
SETTLED = "event Settled(uint256 indexed id, uint8 result, uint256 payout)"
COIN_ABI = [PLACED, SETTLED, "function houseEdge() view returns (uint256)"]
COIN = """\
from countroom.rules import NATIVE, Bet, Game, Settlement, on


class Coin(Game):
    abi = "Coin.json"

    @on("Placed")
    def place(self, id, player, stake, side):
        return Bet(id, player, NATIVE, stake, side=side)

    @on("Settled")
    def settle(self, id, result, payout):
        return Settlement(id, result, payout)

    def payout(self, bet, result):
        return bet.stake * 198 // 100 if result == bet.side else 0

    def chances(self, bet):
        return [(1, self.payout(bet, bet.side)), (1, 0)]
"""


def inputs_of(declaration):
    """As a JSON ABI has them. There are no tuples here."""
    fields = [field.split() for field in declaration[declaration.index("(") + 1 : -1].split(",")]
    return [{"name": words[-1], "type": words[0], "indexed": "indexed" in words} for words in fields]


def log(declaration, *values, at=GAME):
    name, inputs = declaration.removeprefix("event ").partition("(")[0], inputs_of(declaration)
    pairs = list(zip(inputs, values, strict=True))
    topics = ["0x" + encode([each["type"]], [value]).hex() for each, value in pairs if each["indexed"]]
    plain = [(each["type"], value) for each, value in pairs if not each["indexed"]]
    topic = signature_hash(f"{name}({','.join(each['type'] for each in inputs)})")
    return Log(at, (topic, *topics), encode([kind for kind, _ in plain], [value for _, value in plain]))


def toss(chain, bet_id, *, result=1, payout=1_980, player=ALICE):
    """Stakes 1,000 on side 1. Returns the hash of the settlement."""
    chain.emit(log(PLACED, bet_id, player, 1_000, 1))
    return chain.emit(log(SETTLED, bet_id, result, payout)).hash


class EdgedCoin:
    """The coin, with an edge that an event changes. It leaves records, as the built-in casinos' builders do."""

    EDGE_SET = "event EdgeSet(uint256 bps)"
    RULE = (
        COIN.replace("Settlement, on", "Settlement, on, remember")
        .replace("side=side)", "side=side, edge_bps=self.edge_bps)")
        .replace("198 // 100", "2 * (10_000 - bet.edge_bps) // 10_000")
        + '\n    edge_bps = 100\n\n    @remember("EdgeSet")\n'
        + "    def set_edge(self, bps):\n        self.edge_bps = bps\n"
    )

    def __init__(self, chain, folder):
        self.chain, self._bets = chain, 0
        chain.deploy(GAME, "rules.py:Coin", check_transfers=False)
        write_rule(folder, self.RULE, Coin=[PLACED, SETTLED, self.EDGE_SET])

    def set_edge(self, bps):
        with self.chain.transaction():
            self.chain.emit(log(self.EDGE_SET, bps))
            self.chain.write((GAME, "edge"), bps)

    def win(self, *, extra=0):
        self._bets += 1
        due = 2 * (10_000 - (self.chain.state.read((GAME, "edge")) or 100))
        self.chain.emit(log(PLACED, self._bets, ALICE, 10_000, 1)).notes.append(Placement())
        settled = self.chain.emit(log(SETTLED, self._bets, 1, due + extra))
        amounts = Amounts(due, {"lp": 0}), Amounts(due + extra, {"lp": 0})
        settled.notes.append(
            Settlement(settled, GAME, ALICE, ZERO_ADDRESS, 1, 10_000, *amounts, extra and "multiplier")
        )
        return settled


def write_rule(folder, text=COIN, **abis):
    (folder / "rules.py").write_text(dedent(text))
    for name, entries in (abis or {"Coin": COIN_ABI}).items():
        (folder / f"{name}.json").write_text(json.dumps(entries))


def edited(old, new, text=COIN):
    assert text.count(old) == 1
    return text.replace(old, new)


def line_of(fragment, text):
    return text[: text.index(fragment)].count("\n") + 1


def bets_of(project):
    return {status: count for status, count in project.json("status")["bets"].items() if count}


def findings_of(project):
    """The kind, the transaction, and the payout as due and as paid."""
    return [
        (f["kind"], f["tx_hash"], f["expected"].get("payout"), f["actual"].get("payout"))
        for f in sorted(project.json("findings"), key=lambda each: (each["block_number"], each["log_index"]))
    ]
