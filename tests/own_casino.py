"""A casino that countroom has never seen: any events on a scripted chain, and a rule file for them."""

import json
from textwrap import dedent

from eth_abi.abi import encode

from tests.scripted.abi import Log, address_of, signature_hash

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
