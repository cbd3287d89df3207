"""How old a live page's data is."""

import time

from countroom.on_call.health import lowest_limit, problems
from countroom.reports.session import Session
from countroom.reports.shapes import Json, iso_time


def freshness(session: Session, *, is_operator: bool) -> Json:
    """Returns the age of the chain that is furthest behind and, for an operator, the problems.

    A server that answers may yet be reading an index that has stopped.
    """
    chains = [chain for chain in session.all_chains() if chain.name in session.config.plans]
    following = [chain for chain in chains if not chain.has_ended]
    # While history loads, new blocks are read by the chain's lead.
    cursors = [session.lead(chain) or chain for chain in following or chains]
    oldest, now = min((cursor.indexed_time or 0 for cursor in cursors), default=0), int(time.time())
    age = {"now": iso_time(now), "block_time": iso_time(oldest), "block_age": max(now - oldest, 0)}
    age["is_current"] = now - oldest <= lowest_limit(session.config)
    return {"age": age, "problems": problems(session) if is_operator else []}
