"""Shares must be minted and burned for about what they are worth."""

from verifier.books.faults import Fault
from verifier.books.pools.audit import DEAREST_FEE
from verifier.books.pools.book import PoolBook
from verifier.books.pools.ledger import value_of
from verifier.evm.addresses import checksummed
from verifier.evm.logs import DAY, Log

_DUST_UNITS, _DUST_PART = 1_000, 10**6
_FREE_SHARES, _MONTH = b"free shares:", 30 * DAY


def check_price(pool: PoolBook, log: Log, holder: bytes, assets: int, shares: int) -> None:
    """Reports a deposit or withdrawal at a wrong share price. `assets` and `shares` are negative for a withdrawal.

    The ledger misses yield and donations, so the price must also be wrong by the readings around the block.
    """
    ledger, supply = pool.ledger, pool.supply_before(log)
    key, is_free = _FREE_SHARES + pool.key, shares > 0 and not assets
    if is_free:  # A month's free shares are judged together.
        since, earlier = pool.book.memory.get(key, tuple[int, int], (0, 0))
        since, earlier = (since, earlier) if log.block_time < since + _MONTH else (log.block_time, 0)
        shares, supply = shares + earlier, supply - earlier
        pool.book.memory.put(key, (since, shares))
    if supply <= 0 or (due := _wrong_worth(assets, shares, ledger.assets, supply)) is None:
        return
    before, after = pool.assets_before(log), pool.reading(log.block_number)
    totals = []
    if before is not None:
        totals.append((before, supply))
    if after and after[1] > shares:
        totals.append((after[0] - assets, after[1] - shares))
    if not totals:  # Yield only raises the price, and only a complete pool's ledger has all that lowers it.
        is_cheap = shares > 0 and assets < due
        if shares and not (is_cheap and pool.contract.settings.complete and pool.are_assets_current):
            return
    for total, all_shares in totals:
        if (due := _wrong_worth(assets, shares, total, all_shares)) is None:
            return
    paid, is_in, who = abs(assets), assets > 0 or shares > 0, checksummed(holder)
    template = f"took {{}} from {who} for shares" if is_in else f"paid {{}} to {who} for shares"
    loser = "holder" if (paid > due) == is_in else "pool"
    fault = Fault("share_price", f"{template} that were worth {{}}", (paid, due), {"assets": due}, {"assets": paid})
    fault.losses = {loser: abs(paid - due)}
    if is_free:
        fault.template, fault.amounts = f"gave away shares that were worth {{}}, the last of them to {who}", (due,)
        pool.book.memory.put(key, (0, 0))
    pool.book.report(pool.contract, log, fault, holder, pool.currency)


def _wrong_worth(assets: int, shares: int, total: int, supply: int) -> int | None:
    """What the shares were worth, if that is too far from what they cost. Free ones may be a manager's fee."""
    paid, worth = abs(assets), value_of(abs(shares), max(total, 0), supply)
    allowed = (max(paid, worth) if paid or shares < 0 else total) // DEAREST_FEE
    return worth if abs(paid - worth) > allowed + max(_DUST_UNITS, total // _DUST_PART) else None
