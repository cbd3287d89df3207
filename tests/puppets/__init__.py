"""Contracts on anvil that do just what a test tells them to, for casinos of every shape."""

import json
from functools import cache
from pathlib import Path

from eth_abi.abi import encode

from countroom import toml
from countroom.devnet.compile import build
from countroom.devnet.transaction import Transaction
from tests.scripted.abi import signature_hash

ETH = 10**18
CALLS = "(address,uint256,bytes)[]"
RULE = """
from countroom.rules import *

TOKEN, SECOND = address("{token}"), address("{second}")


class Flip(Game):
    abi = (
        "event Placed(uint256 id, address player, uint256 stake)",
        "event Settled(uint256 id, uint256 won, uint256 payout)",
        "event Claimed(address player, uint256 amount)",
        "event Wagered(uint256 id)",
        "function wager(uint256 side)",
        "function held(address) returns (uint256)",
    )
    currency = TOKEN

    @on("Placed")
    def place(self, id, player, stake):
        return Bet(id, player, self.currency, stake)

    @on("Settled")
    def settle(self, id, won, payout):
        return Settlement(id, won, payout)

    def payout(self, bet, won):
        return 2 * bet.stake * won
"""


@cache
def _bytecode(name):
    return json.loads(build(Path(__file__).with_name(f"{name}.vy")))["bytecode"]


def _types(signature):
    inside = signature.partition("(")[2][:-1]
    return [f"({inside})"] if inside else []


def call_data(signature, *arguments):
    """A tuple with anything of a variable length in it is encoded after its offset, which a call leaves out."""
    encoded = encode(_types(signature), [arguments] if arguments else [])
    is_variable = "[]" in signature or "bytes," in signature or "bytes)" in signature
    return bytes.fromhex(signature_hash(signature)[2:10]) + encoded[32 * is_variable :]


def call(target, signature, *arguments, value=0):
    return target, value, call_data(signature, *arguments)


def pay(receiver, amount):
    return receiver, amount, b""


def emit(contract, signature, *values, indexed=0):
    """The first `indexed` values go into topics."""
    types = signature.partition("(")[2][:-1].split(",")
    words = [encode([kind], [value]) for kind, value in zip(types, values, strict=True)]
    topics = [bytes.fromhex(signature_hash(signature)[2:]), *words[:indexed]]
    return call(contract, "emit(bytes32[],bytes)", topics, b"".join(words[indexed:]))


class Stage:
    """A game of even odds that pays double, with two tokens and a player."""

    def __init__(self, anvil, project):
        self.anvil, self.project, self.bets = anvil, project, 0
        self.owner, self.player, self.lp, self.stranger = anvil.accounts[:4]
        self.token, self.second, self.game = self.deploy("Coupon"), self.deploy("Coupon"), self.deploy("Puppet")
        self.start_block = anvil.block_number
        with anvil.block():
            self.send(self.owner, pay(self.game, 100 * ETH))
            for token in self.token, self.second:
                for holder in self.player, self.lp, self.game:
                    self.send(self.owner, call(token, "mint(address,uint256)", holder, 1_000 * ETH))

    def deploy(self, name):
        return self.anvil.send(Transaction(self.owner, None, _bytecode(name), 0)).receipt["contractAddress"]

    def send(self, sender, step):
        target, value, data = step
        return self.anvil.send(Transaction(sender, target, "0x" + data.hex(), value))

    def act(self, *steps, by=None, on=None, value=0):
        """In one transaction, the game or another puppet takes these steps."""
        return self.send(by or self.owner, call(on or self.game, f"executeBatch({CALLS})", steps, value=value))

    def move(self, sender, receiver, amount, token=None):
        return call(token or self.token, "move(address,address,uint256)", sender, receiver, amount)

    def place(self, *steps, stake=ETH, value=0):
        self.bets += 1
        placed = emit(self.game, "Placed(uint256,address,uint256)", self.bets, self.player, stake)
        return self.act(*steps, placed, by=self.player, value=value)

    def settle(self, *steps, payout=2 * ETH, bet=None):
        return self.act(*steps, self.settlement(payout, bet))

    def settlement(self, payout=2 * ETH, bet=None):
        return emit(self.game, "Settled(uint256,uint256,uint256)", bet or self.bets, int(payout > 0), payout)

    def stake(self):
        return self.move(self.player, self.game, ETH)

    def winnings(self, amount=2 * ETH):
        return self.move(self.game, self.player, amount)

    def follow(self, rule="", *, url=None, tables=(), **settings):
        """`rule` goes on from the game's class. `tables` are the settings of further contracts."""
        (self.project.folder / "rules.py").write_text(RULE.format(token=self.token, second=self.second) + rule)
        own = {"kind": "rules.py:Flip", "address": self.game} | settings
        contracts = [{"chain": "local", "start_block": self.start_block} | each for each in (own, *tables)]
        self.project.config.write_text(
            f"database_url = {toml.value(self.project.database_url)}\n"
            + toml.table("[chains.local]", {"chain_id": 31337, "rpc": url or self.anvil.url})
            + "".join(toml.table("[[contracts]]", each) for each in contracts)
        )

    def sync(self):
        """Returns each finding's kind and transaction."""
        self.project.json("sync")
        return [(each["kind"], each["tx_hash"]) for each in self.project.json("findings")]

    def statuses(self):
        return [bet["status"] for bet in self.project.json("bets")]

    def owed(self):
        return {row["address"]: int(row["amount"]) for row in self.project.json("owed")}
