"""Why countroom might be missing faults right now."""

import time

from msgspec import Struct

from countroom.reports.session import Chain, Session, report
from indexer.settings import ChainSettings

UNVERIFIABLE_RUN = 10
_LAGS_PER_FINALITY = 30
"""Finality counts as frozen after this many times `max_lag_seconds`: an hour by default."""


class Problem(Struct):
    chain: Chain | None
    kind: str
    reason: str
    contract: bytes | None = None


@report
def problems(session: Session) -> list[Problem]:
    chains = {chain.name: chain for chain in session.all_chains()}
    found = []
    for name, plan in session.config.plans.items():
        if chain := chains.get(name):
            found += _progress(chain, plan.settings)
        else:
            found.append(Problem(None, "stalled", f"Nothing of {name} is indexed yet."))
    query = "SELECT chain, address, title, unverifiable_run FROM contracts WHERE unverifiable_run >= %s"
    by_id = {chain.id: chain for chain in chains.values() if chain.name in session.config.plans}
    for chain_id, address, title, run in session.connection.execute(query, [UNVERIFIABLE_RUN]).fetchall():
        if (chain := by_id.get(chain_id)) and not chain.has_ended:
            reason = f"{title} on {chain.name}: its last {run:,} bets were unverifiable. `countroom explain` says why."
            found.append(Problem(chain, "unverifiable", reason, address))
    return found


def age_seconds(chain: Chain) -> float:
    return time.time() - (chain.indexed_time or 0)


def _progress(chain: Chain, settings: ChainSettings) -> list[Problem]:
    name, limit = chain.name, settings.max_lag_seconds
    where = f"block {chain.indexed_block}" + (f" of {chain.head_block}" if chain.head_block else "")
    idle = (chain.now - chain.advanced_at).total_seconds()
    if chain.has_ended and not chain.is_stale:
        return []
    if idle > limit:
        return [Problem(chain, "stalled", f"{name} has stalled: no progress for {idle:,.0f} s, at {where}.")]
    if chain.is_stale:
        return [Problem(chain, "backfilling", f"{name} is backfilling: its contracts or rules have changed.")]
    age, blocks_behind = age_seconds(chain), (chain.head_block or 0) - chain.indexed_block
    # A follower at the head is often a step behind for a moment, which must not fail a probe.
    if chain.indexed_time is None or (
        chain.is_backfilling and (age > limit or blocks_behind > settings.finality_depth)
    ):
        return [Problem(chain, "backfilling", f"{name} is backfilling, at {where}.")]
    if age > limit:
        return [Problem(chain, "lagging", f"{name} is lagging: {where} is {age:,.0f} s old.")]
    frozen = (chain.now - chain.finalized_at).total_seconds()
    if frozen > _LAGS_PER_FINALITY * limit and chain.indexed_block - chain.final_block > settings.finality_depth:
        reason = f"The finalized block of {name} has stood at {chain.final_block} for {frozen:,.0f} s."
        return [Problem(chain, "finality", reason)]
    return []
