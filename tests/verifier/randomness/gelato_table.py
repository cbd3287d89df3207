"""Plays GelatoDice as its players, its operator and drand. Run this module to make the example's recordings again.

It signs with py-ecc, which shares no code with the library that the example checks with.
"""

import json
import lzma
from functools import cache
from hashlib import sha256
from itertools import count

from eth_abi import decode, encode
from eth_utils import keccak
from py_ecc.bls.hash_to_curve import hash_to_G1
from py_ecc.bls.point_compression import compress_G1, compress_G2
from py_ecc.optimized_bls12_381 import G2, multiply

from countroom.devnet.anvil import Anvil
from countroom.devnet.bets import NATIVE
from countroom.devnet.contract import Contract, artifact_path
from tests.harness import ROOT
from tests.recordings.devnet_examples import ETH, OVERPAYS, Table
from tests.recordings.record_devnet import BETS, _declared, record

EXAMPLE = ROOT / "examples" / "gelato"
STALE_ROUND = 2
SECRET = int.from_bytes(b"countroom's test network")
# A round of quicknet itself.
REAL_ROUND, REAL_TIME = 657_413, 1_694_775_603
REAL_SIGNATURE = "b713718a38ae728dfd477991af2822e08d2f305e47718cef9f7848ce4050e7be41076862b98fad56e91a6b85b89cd97b"
REAL_BEACON = "fc1873a13f3545aeade8401532ef5519920652eee6b0d2b19ca12643b87b3587"


def public_key():
    return "".join(half.to_bytes(48).hex() for half in compress_G2(multiply(G2, SECRET)))


@cache
def sign(round_number, secret=SECRET):
    message = sha256(round_number.to_bytes(8)).digest()
    point = hash_to_G1(message, b"BLS_SIG_BLS12381G1_XMD:SHA-256_SSWU_RO_NUL_", sha256)
    return compress_G1(multiply(point, secret)).to_bytes(48).hex()


def beacon_of(round_number):
    return int.from_bytes(sha256(bytes.fromhex(sign(round_number))).digest())


def lines_of(signatures):
    return "".join(f"{round_number} {signature}\n" for round_number, signature in sorted(signatures.items()))


def early_anvil():
    """Its clock starts ten minutes before the real round."""
    return Anvil(f"--timestamp={REAL_TIME - 600}")


class GelatoDice(Table):
    """Each of its blocks comes a stated number of seconds after the last, whatever the machine's speed."""

    currency = NATIVE

    def __init__(self, anvil):
        super().__init__(anvil)
        self.operator, self.now = anvil.accounts[1], REAL_TIME - 300
        self.game = Contract.deploy(anvil, "GelatoDice", self.owner, self.operator, value=1_000 * ETH)

    def block(self, seconds):
        self.now += seconds
        return self.anvil.block(self.now)

    def set_faults(self, faults):
        with self.block(3):
            super().set_faults(faults)

    def place(self, chance=49, stake=ETH, player=None, seconds=3):
        """After whole periods, it falls on a round's own second, and the next round is 3 s away."""
        player = player or self.players[0]
        with self.block(seconds):
            transaction = self.game.send(player, "place", chance, value=stake)
        round_number, data = decode(["uint256", "bytes"], bytes.fromhex(transaction.receipt["logs"][0]["data"][2:]))
        terms = {"id": len(self.bets), "chance": chance, "round": round_number, "data": data.hex()}
        return self._placed(player, stake, transaction, **terms)

    def roll(self, bet, beacon):
        fields = [beacon, self.game.address, self.anvil.chain_id, bet["id"]]
        return int.from_bytes(keccak(encode(["uint256", "address", "uint256", "uint256"], fields))) % 100

    def wins(self, bet):
        return self.roll(bet, beacon_of(bet["round"])) < bet["chance"]

    def place_until(self, *, wins):
        """The bets before the one that it returns stay open."""
        return next(bet for bet in iter(self.place, None) if self.wins(bet) == wins)

    def deliver(self, bet, beacon=None, seconds=3):
        beacon = beacon_of(bet["round"]) if beacon is None else beacon
        request = encode(["uint256", "bytes"], [bet["round"], bytes.fromhex(bet["data"])])
        with self.block(seconds):
            transaction = self.game.send(self.operator, "fulfillRandomness", beacon, request)
        roll, paid = decode(["uint256", "uint256"], bytes.fromhex(transaction.receipt["logs"][-1]["data"][2:]))
        assert roll == self.roll(bet, beacon)
        due = bet["staked"] * 98 // bet["chance"] if self.wins(bet) else 0
        bet.update(close_tx=transaction.hash, status="settled", roll=roll, due=due, received=paid)
        return bet

    def forge(self, bet, *, wins=True):
        """The operator tries numbers until it has one that it likes."""
        return self.deliver(bet, next(n for n in count() if (self.roll(bet, n) < bet["chance"]) == wins))

    def cancel(self, bet, seconds):
        with self.block(seconds):
            return self.game.send(self.owner, "cancel", bet["id"])

    def play(self, bets, *, forges=False):
        """A forging operator turns one player's losses into wins."""
        for _ in range(bets):
            chance, stake = self.random.randint(25, 75), self.random.randint(ETH // 10, 3 * ETH)
            bet = self.place(chance, stake, self.random.choice(self.players))
            if forges and bet["player"] == self.players[0] and not self.wins(bet):
                self.forge(bet)
            else:
                self.deliver(bet)

    @property
    def signatures(self):
        return {bet["round"]: sign(bet["round"]) for bet in self.bets}


def main():
    signatures = {}
    for name in "gelato", "gelato-overpays", "gelato-forged":
        with early_anvil() as anvil:
            table = GelatoDice(anvil)
            table.set_faults(OVERPAYS if name == "gelato-overpays" else 0)
            table.play(BETS, forges=name == "gelato-forged")
            anvil.mine(3)
            data = record(anvil, {"GelatoDice": table.game.address}, [])
        abi = json.loads(artifact_path("GelatoDice").read_text())["abi"]
        data["abi"] = {"GelatoDice": [_declared(each) for each in abi if each["type"] == "event"]}
        data["truth"] = {"bets": table.bets}
        (ROOT / "tests" / "recordings" / f"{name}.json.xz").write_bytes(lzma.compress(json.dumps(data).encode()))
        signatures |= table.signatures
    (EXAMPLE / "recorded.txt").write_text(lines_of(signatures))


if __name__ == "__main__":
    main()
