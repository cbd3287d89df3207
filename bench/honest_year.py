"""Derives a simulated year of honest play, and counts its findings: `python -m bench.honest_year [BETS [SEED]]`.

A die is drawn by Chainlink VRF against an ERC-4626 pool. Most blocks have a bet, of up to a hundredth of the pool at
even odds. For each hundred bets an LP moves up to a tenth of the pool, anywhere in a block. One request in 500 is never
fulfilled and is refunded a day later, as is a loser whose callback failed. The edge changes about once a month.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from random import Random

from verifier.books.contract import Contract
from verifier.books.derive import Deriver
from verifier.books.source import Source
from verifier.casinos import KINDS
from verifier.evm.abi import function
from verifier.evm.addresses import keccak
from verifier.evm.evidence import Found, Ids, Search, Seen
from verifier.evm.logs import DAY, Header, Log
from verifier.rules import NATIVE, Bet, Chances, Game, Refund, Settlement, Words, chainlink, on, remember
from verifier.rules.blueprint import built_in
from verifier.settings import ContractSettings

GAME, POOL, COORDINATOR = (bytes([number]) * 20 for number in (1, 2, 3))
_BLOCK_SECONDS, _BATCH_BLOCKS, _ETH = 28, 5_000, 10**18
_REQUESTED = "RandomWordsRequested(bytes32,uint256,uint256,uint64,uint16,uint32,uint32,address)"


class Die(Game):
    abi = (
        "event Placed(uint256 id, address player, uint256 stake, uint256 chance)",
        "event Settled(uint256 id, uint256 roll, uint256 payout)",
        "event Refunded(uint256 id)",
        "event Returns(uint256 percent)",
    )
    randomness = chainlink
    percent = 98

    @remember("Returns")
    def set_rate(self, percent: int) -> None:
        self.percent = percent

    @on("Placed")
    def place(self, id: int, player: bytes, stake: int, chance: int) -> Bet:
        return Bet(id, player, NATIVE, stake, request_id=id, chance=chance, prize=stake * self.percent // chance)

    @on("Settled")
    def settle(self, id: int, roll: int, payout: int) -> Settlement:
        return Settlement(id, roll, payout)

    @on("Refunded")
    def refund(self, id: int) -> Refund:
        return Refund(id)

    def draw(self, bet: Bet, words: Words) -> int:
        return words[0] % 100

    def payout(self, bet: Bet, result: int) -> int:
        return int(bet.prize) if result < bet.chance else 0

    def chances(self, bet: Bet) -> Chances:
        return (bet.chance, bet.prize), (100 - bet.chance, 0)


class Year(Source):
    """Plays the chain, and serves the coordinator's logs of the last few days."""

    is_gapless = True

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._random, self._later = Random(seed), defaultdict[int, list[Callable[[], None]]](list)
        self.bets = self._block = self._index = self._assets = 0
        self._percent, self._shares = 98, Counter[bytes]()
        self._logs: list[Log] = []
        self._drawn: list[Seen] = []
        self._topics: dict[str, bytes] = {}
        self._deposit(bytes([4]) * 20, 1_000 * _ETH)

    def starts_at_deployment(self, address: bytes, start_block: int) -> bool:
        return True

    def logs(
        self, search: Search, blocks: Mapping[bytes, Sequence[int]], ids: Ids | None = None, *, may_fetch: bool = True
    ) -> Found:
        searched = range(blocks[COORDINATOR][0], max(blocks[COORDINATOR][-1], self._block) + 1)
        logs = [log for log in self._drawn if log.block_number in searched and log.topics[:32] in search.topics[0]]
        return Found(logs, {COORDINATOR: [searched]})

    def batches(self, bets: int) -> Iterator[tuple[list[Log], Header]]:
        random = self._random
        while self.bets < bets:
            self._drawn = [log for log in self._drawn if log.block_number > self._block - DAY // _BLOCK_SECONDS - 9]
            for _ in range(min(_BATCH_BLOCKS, bets - self.bets)):
                self._block, self._index = self._block + 1, 0
                chances = (self._bet, 0.9), (self._move_capital, 0.009), (self._set_rate, 1e-5)
                steps = self._later.pop(self._block, []) + [
                    step for step, chance in chances if random.random() < chance
                ]
                for step in random.sample(steps, len(steps)):
                    step()
            logs, self._logs = self._logs, []
            yield logs, Header(self._block, b"", self._block * _BLOCK_SECONDS)

    def _transaction(self, *events: tuple[bytes, str, Sequence[int], Sequence[int]]) -> None:
        tx_hash = (self._block << 32 | self._index).to_bytes(32)
        for address, signature, indexed, values in events:
            topic = self._topics.get(signature) or self._topics.setdefault(signature, function(signature).topic)
            topics, data = (b"".join(each.to_bytes(32) for each in words) for words in (indexed, values))
            time, self._index = self._block * _BLOCK_SECONDS, self._index + 1
            log = Log(self._block, self._index, b"", time, tx_hash, address, topic + topics, data)
            self._drawn.append(Seen.of(log)) if address == COORDINATOR else self._logs.append(log)

    def _bet(self) -> None:
        random, self.bets = self._random, self.bets + 1
        bet, chance = self.bets, random.randint(5, 90)
        stake = self._assets * chance // (100 - chance) * min(int(random.lognormvariate(5, 1.5)) + 1, 10_000) // 10**6
        self._transaction(
            (COORDINATOR, _REQUESTED, (0, 0, int.from_bytes(GAME)), (bet, 0, 0, 0, 1)),
            (GAME, "Placed(uint256,address,uint256,uint256)", (), (bet, random.randrange(5_000), stake, chance)),
        )
        if random.random() < 1 / 500:
            self._refund_later(bet)
        else:
            draw = partial(self._draw, bet, stake, chance, stake * self._percent // chance)
            self._later[self._block + random.randint(1, 3)].append(draw)

    def _refund_later(self, bet: int) -> None:
        refund = partial(self._transaction, (GAME, "Refunded(uint256)", (), (bet,)))
        self._later[self._block + DAY // _BLOCK_SECONDS].append(refund)

    def _draw(self, bet: int, stake: int, chance: int, prize: int) -> None:
        seed = self._random.getrandbits(256)
        roll = int.from_bytes(keccak(seed.to_bytes(32) + bytes(32))) % 100
        payout, has_failed = prize * (roll < chance), roll >= chance and self._random.random() < 1 / 20_000
        drawn = COORDINATOR, "RandomWordsFulfilled(uint256,uint256,uint96,bool)", (bet,), (seed, 0, not has_failed)
        if has_failed:
            self._transaction(drawn)
            self._refund_later(bet)
        else:
            self._transaction((GAME, "Settled(uint256,uint256,uint256)", (), (bet, roll, payout)), drawn)
            self._assets += stake - payout

    def _set_rate(self) -> None:
        self._percent = self._random.randint(97, 99)
        self._transaction((GAME, "Returns(uint256)", (), (self._percent,)))

    def _move_capital(self) -> None:
        random = self._random
        holder = (100 + random.randrange(300)).to_bytes(20)
        assets = self._assets * min(int(random.lognormvariate(4, 1.5)) + 1, 1_000) // 10_000
        if not (held := self._shares[holder]) or random.random() < 0.4:
            return self._deposit(holder, assets)
        supply, who = self._shares.total(), int.from_bytes(holder)
        shares = min(held, supply // 10)
        assets = shares * self._assets // supply
        self._shares[holder], self._assets = held - shares, self._assets - assets
        event = "Withdraw(address,address,address,uint256,uint256)"
        return self._transaction((POOL, event, (who,) * 3, (assets, shares)))

    def _deposit(self, holder: bytes, assets: int) -> None:
        shares = assets * self._shares.total() // self._assets if self._assets else assets
        self._shares[holder], self._assets = self._shares[holder] + shares, self._assets + assets
        event = "Deposit(address,address,uint256,uint256)"
        self._transaction((POOL, event, (int.from_bytes(holder),) * 2, (assets, shares)))


def counts(bets: int, seed: int) -> tuple[Counter[str], Counter[str]]:
    """The bets by status, and the findings by severity and kind."""
    game = ContractSettings(
        chain="", kind="", address=GAME, start_block=0, check_transfers=False, coordinator=[COORDINATOR]
    )
    pool = ContractSettings(chain="", kind="erc4626", address=POOL, start_block=0, currency=NATIVE, complete=True)
    year, statuses, findings = Year(seed), Counter[str](), Counter[str]()
    deriver = Deriver(31337, [Contract.of(game, built_in(Die)), Contract.of(pool, built_in(KINDS["erc4626"]))], year)
    for logs, end in year.batches(bets):
        batch = deriver.derive(logs, end)
        statuses.update(row.status for row in batch.rows)
        findings.update(f"{row['severity']} {row['kind']}" for row in (each.row() for each in batch.findings))
    return statuses, findings


if __name__ == "__main__":
    numbers = list(map(int, sys.argv[1:]))
    print(*map(dict, counts(*numbers, *[1_000_000, 0][len(numbers) :])), sep="\n")
