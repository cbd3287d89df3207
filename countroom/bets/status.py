"""Progress and counts."""

from collections import Counter

from countroom.reports.session import Chain, Session, report
from countroom.reports.shapes import Json, hex_or_none, iso_time, no_checks
from indexer.store import usage
from indexer.store.database import fetch
from indexer.store.sql import statements
from indexer.sync.plan import Plan
from verifier.books.checks import NO_CASH, NO_DRAW, SETTLED, STATUSES
from verifier.books.faults import SEVERITIES

SQL = statements(__file__)
USUAL_LACKS = {"no draw": NO_DRAW.reason, "no cash": NO_CASH.reason}
"""`totals` keeps these two reasons short."""
CHAIN_COLUMNS = ("name", "chain_id", "indexed_block", "final_block", "head_block", "indexed_time", "stale", "error")


@report
def status(session: Session) -> Json:
    """Reports each chain's progress, and counts bets and findings.

    A verdict under rules that have since changed counts as unverifiable.
    """
    stored = session.all_chains()
    chains = {
        name: dict.fromkeys(CHAIN_COLUMNS)
        | {"name": name, "chain_id": plan.settings.chain_id, "stale": False}
        | _following(plan)
        | {"calls_per_day": {}, "calls_per_bet": None, "gaps": [], "recent_from_block": None, "recent_to_block": None}
        for name, plan in session.config.plans.items()
    }
    bets, rounds = dict.fromkeys(STATUSES, 0), 0
    checks, all_three = no_checks(), 0
    by_game: list[Json] = []
    unchecked_paid: list[Json] = []
    for chain in stored:
        [counts] = fetch(session.connection, SQL["counts"], {"chain": chain.id})
        rounds += counts["rounds"] or 0
        all_three += 0 if chain.is_stale else counts["all_three"] or 0
        by_game += _lacks(session, chain, sum(counts[name] or 0 for name in SETTLED))
        unchecked_paid += [
            {"chain": chain.name, **session.currency(chain.id, row["currency"]), "amount": str(row["amount"])}
            for row in fetch(session.connection, SQL["unchecked_paid"], [chain.id])
        ]
        for check, tally in checks.items():
            passed, failed = (
                0 if chain.is_stale else counts[f"{check}_{result}"] or 0 for result in ("passed", "failed")
            )
            settled = sum(counts[name] or 0 for name in SETTLED)
            for result, count in zip(tally, (passed, failed, settled - passed - failed), strict=True):
                tally[result] += count
        for name in STATUSES:
            is_stale_verdict = chain.is_stale and name in SETTLED
            bets["unverifiable" if is_stale_verdict else name] += counts[name] or 0
        chains[chain.name] = {
            "name": chain.name,
            "chain_id": chain.chain_id,
            "indexed_block": chain.indexed_block,
            "final_block": chain.final_block,
            "head_block": chain.head_block,
            "indexed_time": iso_time(chain.indexed_time),
            "stale": chain.is_stale,
            "error": chain.error,
            **_following(session.config.plans.get(chain.name)),
            "calls_per_day": usage.last_day(session.connection, chain.id),
            "calls_per_bet": usage.calls_per_bet(session.connection, chain.id),
            **coverage(session, chain),
        }
    live, findings = dict.fromkeys(SEVERITIES, 0), dict.fromkeys(SEVERITIES, 0)
    current = [chain.id for chain in stored if not chain.is_stale]
    for severity, live_count, finding_count in session.connection.execute(SQL["incidents"], [current]):
        live[severity], findings[severity] = live_count, finding_count or 0
    unchecked = Counter[str]()
    for row in by_game:
        unchecked[row["reason"]] += row["bets"]
    return {
        "chains": list(chains.values()),
        "bets": bets,
        "checks": checks,
        "all_three": all_three,
        "unchecked": dict(unchecked.most_common()),
        "unchecked_by_game": sorted(by_game, key=lambda row: -row["bets"]),
        "unchecked_paid": unchecked_paid,
        "rounds": rounds,
        "findings": findings,
        "live_incidents": live,
    }


def _lacks(session: Session, chain: Chain, settled: int) -> list[Json]:
    """Counts the bets that lack a check, by reason. Each is counted once, and one that failed a check is left out."""
    if chain.is_stale:
        rows = [("its rules have changed since it was judged", None, settled)] if settled else []
    else:
        rows = session.connection.execute(SQL["lacks"], [chain.id]).fetchall()
    titles = {address: title for address, _, title in session.contracts(chain)}
    return [
        {
            "chain": chain.name,
            "contract": hex_or_none(contract),
            "title": titles.get(contract or b""),
            "reason": USUAL_LACKS.get(lack) or lack,
            "bets": count,
        }
        for lack, contract, count in rows
    ]


def coverage(session: Session, chain: Chain) -> Json:
    lead = session.lead(chain)
    return {
        "indexed_block": chain.indexed_block,
        "gaps": [{"from_block": first, "to_block": last} for first, last in session.gaps(chain)],
        "recent_from_block": lead and lead.first_block,
        "recent_to_block": lead and lead.indexed_block,
    }


def _following(plan: Plan | None) -> Json:
    """Returns the delay and the daily calls that the settings give on a chain where nobody bets."""
    schedule = plan and plan.schedule(is_listening=plan.settings.ws is not None)
    return {
        "delay_seconds": schedule and round(schedule.delay_seconds, 2),
        "idle_calls_per_day": schedule and schedule.calls_per_day,
    }
