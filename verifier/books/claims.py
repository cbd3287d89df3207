"""Collects what a batch's logs say of tokens moved, and holds it against the transactions' receipts."""

from collections.abc import Collection, Iterator, Sequence

from verifier.books.cash import Claim, compare
from verifier.books.records import BetRow
from verifier.books.source import Source
from verifier.books.verdict import Fault


def check_claims(
    claims: Sequence[Claim], bets: Sequence[BetRow], source: Source, house: Collection[bytes]
) -> Iterator[tuple[Claim, Fault]]:
    """A bet whose stake or payment could not be checked is marked unverifiable."""
    if not claims:
        return
    groups: dict[tuple[bytes, bytes], list[Claim]] = {}
    for claim in claims:
        groups.setdefault((claim.log.tx_hash, claim.currency), []).append(claim)
    checked = [group for group in groups.values() if any(claim.contract.settings.check_transfers for claim in group)]
    closed = [(c.bet, c.row) for c in claims if c.bet and c.row and c.contract.settings.check_transfers]
    logs = [group[0].log for group in checked] + [bet.placement.log for bet, _ in closed if bet.placement]
    receipts = {log.tx_hash: transfers for log, transfers in zip(logs, source.transfers(logs), strict=True)}

    # A bet whose terms we do not know moves tokens that no claim covers.
    has_unknown_bet = {bet.tx_hash for bet in bets if bet.placed_block is None}
    unchecked = {tx_hash for tx_hash, transfers in receipts.items() if transfers is None}
    for group in checked:
        tx_hash = group[0].log.tx_hash
        faults = [] if tx_hash in unchecked else list(compare(group, receipts[tx_hash] or [], house))
        if faults and tx_hash in has_unknown_bet:
            unchecked.add(tx_hash)
        else:
            yield from faults

    for bet, row in closed:
        is_stake_unchecked = bet.placement and receipts[bet.placement.log.tx_hash] is None
        if row.status == "verified" and (bet.log.tx_hash in unchecked or is_stake_unchecked):
            row.status = "unverifiable"
            row.reason = "its amounts are right, but its token transfers could not be checked"
