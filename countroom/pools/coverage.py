"""The parts of a period about which the index knows nothing."""

from collections.abc import Iterator

from countroom.pools.figures import stored_pools
from countroom.pools.holding import first_times
from countroom.reports.period import Period
from countroom.reports.session import Chain, Session
from countroom.reports.shapes import Json, iso_time
from countroom.reports.wording import readable_time
from indexer import presets
from indexer.store.database import fetch_value
from indexer.store.ledgers import StoredPool, last_header
from verifier.evm.addresses import checksummed, to_hex

_CODE_AT = "SELECT data FROM answers WHERE (chain, kind, subject, last_block) = (%s, 'code', %s, %s) ORDER BY data"
_HAS_LATER_MOVES = """
SELECT EXISTS (SELECT FROM share_moves WHERE chain = %s AND block_number > %s AND holder = %s)
"""
_MOST_BLOCKS_BEHIND = 1_000
"""An index that follows the head is always a little behind it, and is not said to miss anything."""


def missing(session: Session, period: Period, chain_name: str | None) -> list[Json]:
    """Lists the stretches of the period that the index lacks.

    Each has its `chain`, its `pool` if it is one pool's, its ends where they are known, and a `message`.
    """
    covered = session.chains_covering(period, chain_name)
    unindexed = ({chain_name} if chain_name else session.config.plans.keys()) - {chain.name for chain, _ in covered}
    stretches = [_stretch(name, f"Nothing of {name} is indexed yet.") for name in sorted(unindexed)]
    has_pools = False
    for chain, last_block in covered:
        pools = stored_pools(session, chain)
        has_pools |= bool(pools)
        for pool, start_block in {pool.address: (pool, start_block) for pool, _, start_block in pools}.values():
            stretches += _before_start(session, period, chain, pool, start_block)
        stretches += _skipped(session, period, chain, last_block)
        stretches += _after_end(period, chain, last_block)
    return stretches if stretches or has_pools else [_stretch(chain_name, "No pool is indexed.")]


def not_yet_final(session: Session, holder: bytes, period: Period, chain_name: str | None) -> list[Json]:
    """Lists the chains on which the holder's shares moved in blocks that are not yet final.

    It is for a holder who seems to have had no shares, since a new LP looks for their deposit before it is final.
    """
    if period.include_unfinalized or period.to_block is not None or period.before_time is not None:
        return []
    return [
        _stretch(
            chain.name,
            f"This address has shares on {chain.name} only after block {last_block}, in blocks that are not yet final.",
            from_block=last_block + 1,
        )
        for chain, last_block in session.chains_covering(period, chain_name)
        if fetch_value(session.connection, _HAS_LATER_MOVES, [chain.id, last_block, holder])
    ]


def _before_start(session: Session, period: Period, chain: Chain, pool: StoredPool, start_block: int) -> Iterator[Json]:
    if (period.from_block or 0) >= start_block or _starts_at_deployment(chain, pool, start_block):
        return
    [start_time] = first_times(session, chain.id, [start_block])
    start_time = start_time or chain.indexed_time or 0
    if period.from_time is not None and period.from_time >= start_time:
        return
    before_time = min(start_time, period.before_time or start_time)
    to_block = start_block - 1 if period.to_block is None else min(period.to_block, start_block - 1)
    if period.from_block is not None or to_block < start_block - 1:
        stretch = f"Blocks {period.from_block or 0} to {to_block} are"
    elif period.from_time is not None and period.from_time > 0:
        stretch = f"The dates from {_moment(period.from_time)} to {_moment(before_time)} are"
    else:
        stretch = f"The dates before {_moment(before_time)} are"
    yield _stretch(
        chain.name,
        f"{stretch} missing: pool {checksummed(pool.address)} on {chain.name} is indexed only from its start_block, "
        f"{start_block} ({_moment(start_time)}).",
        pool=to_hex(pool.address),
        from_time=iso_time(max(period.from_time or 0, 0)),
        to_time=iso_time(before_time),
        from_block=period.from_block,
        to_block=to_block,
    )


def _starts_at_deployment(chain: Chain, pool: StoredPool, start_block: int) -> bool:
    """Says whether the pool is indexed from its deployment, in which case nothing earlier is missing."""
    if start_block == 0 or presets.is_first_block(chain.chain_id, pool.address, start_block):
        return True
    return bool(fetch_value(pool.connection, _CODE_AT, [chain.id, pool.address, start_block - 1]) == b"")


def _skipped(session: Session, period: Period, chain: Chain, last_block: int) -> Iterator[Json]:
    """Yields the gaps up to the period's end. One before its start counts too, since shares may have moved in it."""
    for first, last in session.gaps(chain):
        before = last_header(session.connection, chain.id, first - 1)
        is_later = period.before_time is not None and before is not None and before.time >= period.before_time
        if first <= min(last_block, last_block if period.to_block is None else period.to_block) and not is_later:
            message = (
                f"Blocks {first} to {last} are missing: they were skipped on {chain.name}. So are the bets, deposits, "
                "withdrawals and transfers in them, until `countroom repair` fills the gap."
            )
            yield _stretch(chain.name, message, from_block=first, to_block=last)


def _after_end(period: Period, chain: Chain, last_block: int) -> Iterator[Json]:
    last_time = (chain.indexed_time if period.include_unfinalized else chain.final_time) or 0
    is_beyond = max(period.from_block or 0, period.to_block or 0) > last_block
    is_beyond |= max(period.from_time or 0, (period.before_time or 0) - 1) > last_time
    is_open_ended = period.to_block is None and period.before_time is None and not chain.has_ended
    is_behind = (chain.head_block or 0) - chain.indexed_block > _MOST_BLOCKS_BEHIND
    if is_beyond or (is_open_ended and is_behind):
        state = "indexed" if last_block == chain.indexed_block else "final"
        stretch = f"The dates after {_moment(last_time)} are" if last_time else "All dates are"
        message = f"{stretch} missing: {chain.name} is {state} only to block {last_block}."
        yield _stretch(chain.name, message, from_time=iso_time(last_time), from_block=last_block + 1)


def _stretch(chain: str | None, message: str, **known: object) -> Json:
    ends = dict.fromkeys(("pool", "from_time", "to_time", "from_block", "to_block"))
    return {"chain": chain, **ends, **known, "message": message}


def _moment(seconds: int) -> str:
    return readable_time(iso_time(seconds if seconds > 0 else None))
