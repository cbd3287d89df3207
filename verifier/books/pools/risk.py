"""Whether a pool's open bets, over all of its games, could well win more than it holds."""

from collections.abc import Callable

from msgspec import Struct

from verifier.books.faults import Fault
from verifier.books.pairing import Placement
from verifier.books.pools.book import PoolBook
from verifier.evm.logs import DAY
from verifier.odds import ruin

ONE_IN = 1_000
_PPM = 10**6
_HIGH_LOAD = _PPM // 20
"""From this load on, the node may be asked for the rates that the chances need."""
_FEW_BETS = 200
"""From that load on, up to this many open bets are weighed again after a smaller rise in the load."""

Chances = Callable[[Placement, bool], tuple[ruin.Round, int] | None]
"""Gives a bet's round and how many it has. It is told whether it may ask the node."""


class _Kept(Struct, omit_defaults=True):
    load: int = 0
    """The open stakes, in millionths of the assets: when they were last weighed, or the least since."""
    warned_at: int = -DAY


class Risk:
    """Warns when one pool's open bets could well ruin it.

    They are weighed again only once the load has grown by an eighth (by a 64th near the danger), so that a lottery
    costs little for each bet.
    """

    def __init__(self, pool: PoolBook) -> None:
        self._pool, self._key = pool, b"risk:" + pool.key
        self._kept = pool.book.memory.get(self._key, _Kept, _Kept())
        self._open: dict[Placement, tuple[Chances, int]] = {}
        self._staked = 0

    def add(self, placement: Placement, chances: Chances) -> None:
        """Adds an open bet, or updates its stake after a turn."""
        self._staked += placement.staked - self._open.get(placement, (None, 0))[1]
        self._open[placement] = chances, placement.staked

    def remove(self, placement: Placement) -> None:
        self._staked -= self._open.pop(placement, (None, 0))[1]
        if self._kept.load:
            self._kept.load = min(self._kept.load, self._load)

    @property
    def _load(self) -> int:
        return self._staked * _PPM // max(self._pool.ledger.assets, 1)

    def weigh(self, newest: Placement) -> None:
        """Warns if the open bets have over one chance in ONE_IN of winning more than the pool holds.

        Bets pay about their stakes on average, so by Markov's inequality a small load is no risk, and is skipped.
        """
        pool, kept, load, log = self._pool, self._kept, self._load, newest.log
        step = 64 if load >= _HIGH_LOAD and len(self._open) <= _FEW_BETS else 8
        if load * ONE_IN < _PPM or load <= kept.load + kept.load // step or log.block_time < kept.warned_at + DAY:
            return
        kept.load = load
        rounds = [found for each, (chances, _) in self._open.items() if (found := chances(each, load >= _HIGH_LOAD))]
        stakes = 0 if pool.rule.takes_stakes_at_placement else self._staked
        if not ruin.exceeds(rounds, pool.ledger.assets + stakes, ONE_IN):
            return
        # The ledger misses yield and top-ups.
        assets = pool.assets_before(log)
        is_ledger_reliable = pool.are_assets_current and (pool.has_shares or (pool.states_assets and pool.ledger.bets))
        if assets is None and not is_ledger_reliable:
            return
        assets = max(assets or 0, pool.ledger.assets)
        if ruin.exceeds(rounds, assets + stakes, ONE_IN):
            most = ruin.most_paid(rounds) - stakes
            chance = f"They have over one chance in {ONE_IN:,} of winning more than it holds"
            template = f"holds {{}}, and its open bets could win {{}}. {chance}"
            fault = Fault(
                "insolvent", template, (assets, most), {"assets": most}, {"assets": assets}, severity="warning"
            )
            pool.book.report(pool.contract, log, fault, currency=pool.currency)
            kept.warned_at = log.block_time

    def save(self) -> None:
        memory = self._pool.book.memory
        if self._kept != memory.get(self._key, _Kept, _Kept()):
            memory.put(self._key, self._kept)
