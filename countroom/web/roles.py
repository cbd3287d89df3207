"""What an address is to the casino."""

from msgspec import Struct

from countroom.bets.listing import list_bets
from countroom.bets.questions import Bets
from countroom.pools.figures import stored_pools
from countroom.reports.session import Session, report
from countroom.reports.shapes import Json
from indexer.store.database import fetch_value
from verifier.evm.addresses import to_hex

_HAS_HELD = "SELECT EXISTS (SELECT FROM share_moves WHERE (chain, pool, holder) = (%(chain)s, %(pool)s, %(holder)s))"


class Roles(Struct):
    pools: list[Json] = []
    """These are the pools at this address, each with `chain`, `pool` and its currency."""
    is_lp: bool = False
    is_contract: bool = False
    is_player: bool = False


@report
def roles_of(session: Session, address: bytes, *, is_operator: bool) -> Roles:
    """Only an operator learns who has played."""
    roles = Roles()
    for chain in session.chains():
        for pool, _, _ in stored_pools(session, chain):
            if pool.address == address:
                roles.pools.append(
                    {"chain": chain.name, "pool": to_hex(address), **session.currency(chain.id, pool.currency)}
                )
            roles.is_lp |= fetch_value(session.connection, _HAS_HELD, pool.scope(holder=address))
    if is_operator:
        roles.is_contract = any(address in plan.followed for plan in session.config.plans.values())
        roles.is_player = any(list_bets(session, Bets(player=to_hex(address), newest_first=True)))
    return roles
