"""The daemon's duties that are overdue. /healthz, the pages and the heartbeat all follow from this one list."""

import time
from collections.abc import Iterator

from msgspec import Struct

from countroom.config import Config
from countroom.on_call.names import receiver_id, receiver_name
from countroom.reports.session import Chain, Session, report
from countroom.reports.shapes import iso_time
from indexer.settings import ChainSettings
from indexer.store import duties
from indexer.store.database import Row, fetch_value
from verifier.evm.logs import DAY
from verifier.rules.running import running_rules

UNVERIFIABLE_RUN = 10
FOLLOWING = "following"
_LAGS_PER_FINALITY = 30
"""Finality counts as frozen after this many times `max_lag_seconds`: an hour by default."""
_LESSER_DUTIES = {
    "finality": ("finality", "warning"),
    "stuck bets": ("blind", "warning"),
    "silent ends": ("blind", "warning"),
    "token names": ("blind", "warning"),
}
"""These duties' incidents have this kind and severity. While they fail, a new critical fault is still paged."""
_BLINDNESS = "SELECT address, title, unverifiable_run, differences FROM contracts WHERE chain = %s"
_IS_ACCEPTED = """
SELECT true FROM incidents
WHERE (chain, contract, kind, state) = (%s, %s, 'unverifiable', 'resolved') AND strpos(detail, %s) > 0
"""


class Problem(Struct):
    chain: Chain | None
    duty: str
    kind: str
    severity: str
    reason: str
    error: str | None = None
    """This is kept out of `reason`, which anyone may read."""
    contract: bytes | None = None
    receiver: str | None = None


def lag_limit(settings: ChainSettings) -> float:
    """An idle chain's cursor moves only when it is polled, so one poll that comes late is no stall."""
    return max(settings.max_lag_seconds, 2 * settings.poll_seconds)


def lowest_limit(config: Config) -> float:
    """Returns the lowest lag limit of any chain, which applies to the duties that belong to no one chain."""
    return min(plan.settings.max_lag_seconds for plan in config.plans.values())


@report
def problems(session: Session) -> list[Problem]:
    chains = {chain.name: chain for chain in session.all_chains()}
    failing = duties.failing(session.connection)
    found: list[Problem] = []
    for name, plan in session.config.plans.items():
        if not (chain := chains.get(name)):
            found.append(Problem(None, FOLLOWING, "stalled", "critical", f"Nothing of {name} is indexed yet."))
            continue
        if not chain.has_ended or chain.is_stale:
            if behind := _behind(chain, plan.settings):
                found.append(Problem(chain, FOLLOWING, behind[0], "critical", behind[1], chain.error))
            else:
                found += _frozen_finality(chain, plan.settings)
            found += _unverifiable(session, chain)
        for duty in failing:
            if duty["chain"] == chain.id and duty["seconds"] >= plan.settings.max_lag_seconds:
                kind, severity = _LESSER_DUTIES.get(duty["name"], ("blind", "critical"))
                reason = f'On {name}, the duty "{duty["name"]}" {_keeps_failing(duty)}'
                found.append(Problem(chain, duty["name"], kind, severity, reason, duty["error"]))
    names = {receiver_id(each): receiver_name(index, each) for index, each in enumerate(session.config.alerts)}
    for duty in failing:
        if duty["chain"] is None and duty["name"] in names and duty["seconds"] >= lowest_limit(session.config):
            reason = f"Delivery to {names[duty['name']]} {_keeps_failing(duty)}"
            found.append(
                Problem(None, "delivery", "undelivered", "critical", reason, duty["error"], receiver=duty["name"])
            )
    return found


def _keeps_failing(duty: Row) -> str:
    last = f"It last succeeded at {iso_time(duty['succeeded_at'])}." if duty["succeeded_at"] else ""
    return f"has kept failing for {duty['seconds']:,.0f} s. {last}".rstrip()


def age_seconds(chain: Chain) -> float:
    """Returns how old the indexed data is. A chain that makes no blocks is as current as the last sight of its head."""
    return chain.idle_seconds if chain.excuse == duties.RESTING else time.time() - (chain.indexed_time or 0)


def is_far_behind(chain: Chain, settings: ChainSettings) -> bool:
    """A follower at the head is often a step behind for a moment, which must not fail a probe."""
    return chain.is_backfilling and (chain.head_block or 0) - chain.indexed_block > settings.finality_depth


def _behind(chain: Chain, settings: ChainSettings) -> tuple[str, str] | None:
    """Returns the kind of problem and its reason if the chain is behind, and None if it is current."""
    name, limit, age = chain.name, lag_limit(settings), age_seconds(chain)
    where = f"block {chain.indexed_block}" + (f" of {chain.head_block}" if chain.head_block else "")
    if chain.idle_seconds > limit:
        causes = "".join(f" A rule is still running at {line}, and may never end." for line in running_rules().values())
        return "stalled", f"{name} has stalled: no progress for {chain.idle_seconds:,.0f} s, at {where}.{causes}"
    if chain.is_stale:
        return "backfilling", f"{name} is backfilling: its contracts or rules have changed."
    if chain.excuse == duties.DERIVING:
        return "backfilling", f"{name} is backfilling: its verdicts are being derived again."
    if chain.indexed_time is None or is_far_behind(chain, settings) or (chain.is_backfilling and age > limit):
        return "backfilling", f"{name} is backfilling, at {where}."
    how_old = f"{age:,.0f} s" if age < 2 * DAY else f"{age // DAY:,.0f} days"
    return ("lagging", f"{name} is lagging: {where} is {how_old} old.") if age > limit else None


def _frozen_finality(chain: Chain, settings: ChainSettings) -> Iterator[Problem]:
    frozen, depth = (chain.now - chain.finalized_at).total_seconds(), chain.indexed_block - chain.final_block
    if frozen > _LAGS_PER_FINALITY * lag_limit(settings) and depth > settings.finality_depth:
        reason = f"The finalized block of {chain.name} has stood at {chain.final_block} for {frozen:,.0f} s."
        yield Problem(chain, "finality", "finality", "warning", reason)


def _unverifiable(session: Session, chain: Chain) -> Iterator[Problem]:
    for address, title, run, differences in session.connection.execute(_BLINDNESS, [chain.id]).fetchall():
        if run >= UNVERIFIABLE_RUN:
            reason = f"{title} on {chain.name}: the last {run:,} bets that it paid each lack a check."
            reason += " `countroom status` says why."
            yield Problem(chain, "verifying", "unverifiable", "warning", reason, contract=address)
        if differences:
            count, sums = _differences(session, chain, differences)
            reason = f"{title} on {chain.name} has bets that differ from today's rates: {count:,}."
            # They stay so until a repair, which takes an archive node. To resolve the incident accepts them.
            if not fetch_value(session.connection, _IS_ACCEPTED, [chain.id, address, reason]):
                advice = "The node lacks the rates of their own time. `countroom repair` on an archive node decides."
                yield Problem(chain, reason, "unverifiable", "warning", reason, f"{sums} {advice}", address)


def _differences(session: Session, chain: Chain, by_currency: dict[str, list[int]]) -> tuple[int, str]:
    """Returns how many bets differ from today's rates, and a sentence with their sums."""
    parts = [
        f"{session.token(chain.id, bytes.fromhex(currency)).short(amount)} too {direction}"
        for currency, (_, *amounts) in by_currency.items()
        for amount, direction in zip(amounts, ("much", "little"), strict=True)
        if amount
    ]
    sums = f"By those it paid {' and '.join(parts)}." if parts else "By those it split its fees wrongly."
    return sum(bets for bets, _, _ in by_currency.values()), sums
